//! The search for eSRRF's radius and sensitivity, by a score of quality and resolution (Laine et al., Nature Methods 20,
//! 1949, 2023).

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use voxelmill_core::{Axis, Error, HostBuffer, Notice, NoticeKind, Result};
use voxelmill_engine::{Analysis, Args, Evaluator, Fallback, Image, Param};

use super::decorrelation::Curves;
use super::figure::Preview;
use super::fit::Cosines;
use super::frc::Rings;
use super::planes::{self, Bench, CHANNEL};
use super::scores::{Trial, figure, scores, table};
use super::{DRIFT, Findings, drift};
use crate::common::{elements, elements_mut};
use crate::esrrf::{self, Method, Temporal, Timeline, Variant};

pub const ESRRF_SWEEP: Analysis = Analysis {
    name: "esrrf_sweep",
    summary: "Score eSRRF's radii and sensitivities by fidelity and resolution",
    inputs: 1,
    images: &[],
    params: &[
        Param {
            name: "radii",
            help: "The radii to try, in pixels",
            fallback: Fallback::Text("1,1.5,2,2.5,3"),
        },
        Param {
            name: "sensitivities",
            help: "The sensitivities to try",
            fallback: Fallback::Text("1,2,3,4"),
        },
        Param {
            name: "resolution",
            help: "How to measure it: frc (of even and odd frames) or decorrelation",
            fallback: Fallback::Text("frc"),
        },
        esrrf::MAGNIFICATION,
        esrrf::INTENSITY_WEIGHTING,
        esrrf::TEMPORAL,
        esrrf::PATTERN_CORRECTION,
        esrrf::VARIANT,
        DRIFT,
        CHANNEL,
    ],
    tables: &[("scores", "The scores of each pair")],
    run: |inputs, args, evaluator| Ok(investigate(inputs, args, evaluator)?.tables),
};

const MOST_VALUES: usize = 16;
/// The side of the detail that the picture shows of each reconstruction.
const DETAIL: usize = 400;

struct Sweep<'a> {
    movie: Image,
    reference: Cosines<'a>,
    shape: [usize; 2],
    detail: [[usize; 2]; 2],
    uses_frc: bool,
    corrects_pattern: bool,
    /// Trials so far, and in all.
    progress: [usize; 2],
}

pub fn investigate(
    inputs: &[Image],
    args: &Args<'_>,
    evaluator: &mut dyn Evaluator,
) -> Result<Findings> {
    let radii = numbers(args, "radii", &esrrf::RADII)?;
    let sensitivities = numbers(args, "sensitivities", &esrrf::SENSITIVITIES)?;
    let uses_frc = args.choice("resolution", &[("frc", true), ("decorrelation", false)])?;
    let corrects_pattern = args.switch(esrrf::PATTERN_CORRECTION.name)?;
    let mut method = Method {
        magnification: esrrf::read_magnification(args)?,
        radius: radii[0],
        sensitivities: Vec::new(),
        intensity_weighting: args.switch(esrrf::INTENSITY_WEIGHTING.name)?,
        temporal: Temporal::read(args)?,
        variant: Variant::read(args)?,
    };
    let movie = planes::chosen_channel(&esrrf::movie(&inputs[0], args.operation())?, args)?;
    planes::require_single(movie.info(), &[Axis::C, Axis::Z], args)?;
    let (frames, small) = (movie.info().shape[0], planes::frame_shape(movie.info(), args)?);
    let least =
        if uses_frc { 2 } else { 1 } * if method.temporal == Temporal::Average { 1 } else { 2 };
    if frames < least {
        return Err(Error::input(format!(
            "esrrf_sweep needs at least {least} frames with these options, but there are {frames}. Give a movie."
        )));
    }
    let pixel_size =
        planes::pixel_size(movie.info(), args)?.map(|size| size / method.magnification as f64);
    let shape = small.map(|side| side * method.magnification);

    // Two halves and their spectra, and the reference.
    let mut bench = Bench::reserve(evaluator, args, 5, shape)?;
    let movie = drift::settled(&movie, args, bench.evaluator)?;
    bench.evaluator.tick(0.0)?;
    let mut mean = bench.read(&planes::mean_along(&movie, Axis::T)?, "the mean of the movie")?;
    let mean = elements_mut(&mut mean);
    let detail = liveliest(mean, small, DETAIL / method.magnification)
        .map(|pair| pair.map(|pixels| pixels * method.magnification));
    let reference = bench.work(0.0, |crew| Cosines::new(crew, mean, small))?;
    let progress = [0, radii.len() * sensitivities.len()];
    let mut sweep = Sweep { movie, reference, shape, detail, uses_frc, corrects_pattern, progress };
    let mut trials = Vec::new();
    for &radius in &radii {
        for together in sensitivities.chunks(1 + bench.spare_planes / 3) {
            (method.radius, method.sensitivities) = (radius, together.into());
            trials.extend(sweep.try_out(&method, &mut bench)?);
        }
    }

    let unresolved = trials.iter().filter(|trial| trial.resolution.is_nan()).count();
    if unresolved > 0 {
        let message = format!(
            "{unresolved} of {} reconstructions have no measurable resolution, and so no QnR. This is usually the camera's grid showing through. Try larger radii, or the other measure of resolution.",
            trials.len()
        );
        evaluator.notice(Notice::new(NoticeKind::Quality, message))?;
    }
    let scores = scores(&trials);
    let tables = vec![("scores", table(&trials, &scores, pixel_size))];
    let figure = figure(trials, &scores, [&radii, &sensitivities], detail[1][1], pixel_size);
    Ok(Findings { tables, figure, map: None })
}

/// A number, a list, or text with commas.
fn numbers(args: &Args<'_>, name: &str, range: &RangeInclusive<f64>) -> Result<Vec<f64>> {
    let numbers: Option<Vec<f64>> = match &*args.value(name)? {
        Value::Array(values) => values.iter().map(Args::as_number).collect(),
        Value::String(text) => text.split(',').map(|part| part.trim().parse().ok()).collect(),
        value => value.as_f64().map(|number| vec![number]),
    };
    let is_valid = |numbers: &Vec<f64>| {
        (1..=MOST_VALUES).contains(&numbers.len()) && numbers.iter().all(|n| range.contains(n))
    };
    numbers.filter(is_valid).ok_or_else(|| {
        args.refuse(
            name,
            &format!("1 to {MOST_VALUES} numbers from {} to {}", range.start(), range.end()),
        )
    })
}

/// The window of at most `side` pixels in which the image varies most: its corner and its shape.
fn liveliest(image: &[f32], shape: [usize; 2], side: usize) -> [[usize; 2]; 2] {
    let extent = shape.map(|length| length.min(side));
    let starts = |axis: usize| (0..=shape[axis] - extent[axis]).step_by(extent[axis] / 2);
    let variation = |[top, left]: [usize; 2]| {
        let rows = (top..top + extent[0]).map(|y| &image[y * shape[1] + left..][..extent[1]]);
        rows.flat_map(|row| row.windows(2))
            .map(|pair| f64::from(pair[1] - pair[0]).abs())
            .sum::<f64>()
    };
    let corners = starts(0).flat_map(|top| starts(1).map(move |left| [top, left]));
    let best = corners.map(|corner| (variation(corner), corner)).max_by(|a, b| a.0.total_cmp(&b.0));
    [best.map_or([0; 2], |(_, corner)| corner), extent]
}

impl Sweep<'_> {
    /// One trial per sensitivity, all from the same passes over the movie.
    fn try_out(&mut self, method: &Method, bench: &mut Bench<'_>) -> Result<Vec<Trial>> {
        let (shape, area) = (self.shape, self.shape[0] * self.shape[1]);
        let fraction = |[done, all]: [usize; 2]| done as f64 / all as f64;
        let mut by_frc = Vec::new();
        if self.uses_frc {
            let mut half = |first: usize| {
                let frames = planes::sliced(&self.movie, Axis::T, json!([first, null, 2]))?;
                self.reconstruct(&frames, method, bench)
            };
            let (even, odd) = (half(0)?, half(1)?);
            let pairs = elements(&even).chunks(area).zip(elements(&odd).chunks(area));
            by_frc = bench.work(fraction(self.progress), |crew| {
                pairs.map(|pair| Ok(Rings::new(crew, pair.into(), shape)?.resolution())).collect()
            })?;
        }
        let mut whole = self.reconstruct(&self.movie, method, bench)?;
        let mut trials = Vec::new();
        for (index, plane) in elements_mut::<f32>(&mut whole).chunks_mut(area).enumerate() {
            trials.push(bench.work(fraction(self.progress), |crew| {
                let resolution = match by_frc.get(index) {
                    Some(&resolution) => resolution,
                    None => Curves::new(crew, plane, shape)?.resolution(),
                };
                let preview = Preview::new(plane, shape[1], self.detail, DETAIL);
                let fit = Cosines::new(crew, plane, shape)?.fit(crew, &self.reference)?;
                let (radius, sensitivity) = (method.radius, method.sensitivities[index]);
                Ok(Trial { radius, sensitivity, fit, resolution, preview })
            })?);
            self.progress[0] += 1;
        }
        Ok(trials)
    }

    fn reconstruct(
        &self,
        movie: &Image,
        method: &Method,
        bench: &mut Bench<'_>,
    ) -> Result<HostBuffer> {
        let mut image = esrrf::reconstruct(movie, method, Timeline::whole(movie.info().shape[0]))?;
        if self.corrects_pattern {
            image = esrrf::correct_pattern(&image, method)?;
        }
        bench.read(&image, &format!("the reconstruction with radius {}", method.radius))
    }
}
