//! Estimating lateral drift from a movie, and correcting it.

mod blocks;
mod estimator;
mod pairs;
mod pattern;
mod register;
mod shift;
mod spikes;
mod track;
mod view;

use voxelmill_core::{Error, Result, Table};
use voxelmill_engine::{Correction, Evaluator, Image};

use self::estimator::{Estimator, quality_warning};
use self::pairs::Reference;
use self::track::Track;
use self::view::moved_back;
use crate::common::movie::movie;
use crate::declare::{Analysis, Call, Choice, Findings, Operation, operation};
use crate::figure::{Body, Figure, Ink, Plot, Series, Stroke, length};
use crate::params::{Channel, Drift, Scalar};
use crate::spectra::planes;

const CORRECTION: Correction = Correction {
    key: "drift of the specimen",
    reason: "how drift is measured and taken out of light-sheet stacks, jumps and fixed patterns",
};

const IN_DEPTH: Correction = Correction {
    key: "drift along z",
    reason: "the drift of a stack, which now counts along z too",
};

const TABLE_CORRECTION: Correction =
    Correction { key: "drift table", reason: "how drift is measured" };

/// Move every frame back onto the first, and give float32.
///
/// Interpolation is Catmull-Rom. What moves in from outside repeats the frame's edge, or is `cval`.
///
/// # Input
/// A bare 3D array is ``tyx``. All channels and planes of a frame move together.
///
/// # Examples
/// ```python
/// >>> movie = np.array([[[0, 5, 0, 0]], [[0, 0, 5, 0]]])
/// >>> vm.correct_drift(movie, [(0, 0), (0, 1)])[1].tolist()
/// [[0.0, 5.0, 0.0, 0.0]]
/// ```
#[operation(
    input = "stack",
    takes_movie,
    keeps_range,
    spans_time,
    menus = &["esrrf"],
    title = "Correct drift",
)]
pub struct CorrectDrift {
    /// The result of `estimate_drift`, or the (y, x) or (z, y, x) of each frame in pixels. ``"auto"`` estimates
    /// it with the defaults, when the result is computed.
    #[param(default = Drift::Auto, positional)]
    pub drift: Drift,
    /// The value for what a frame did not see, such as 0 or NaN. By default its edge is repeated, which
    /// spares eSRRF a step at the border.
    #[param(label = "Value outside", advanced)]
    pub cval: Option<Scalar>,
}

impl Operation for CorrectDrift {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        if self.drift == Drift::Ignored {
            return Err(call.refuse("drift", "\"auto\", or a finite (y, x) for each frame"));
        }
        let movie = movie(image, call.operation())?;
        without_drift(&movie, Some(&self.drift), self.cval.map(Scalar::to_f64), call.operation())
    }
}

/// What each block of frames is compared with.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftReference {
    /// Several earlier blocks. Comparisons that disagree are dropped.
    Redundant,
    /// The block before it.
    Previous,
    /// The first block.
    First,
}

/// Measure how far the sample has moved in each frame, to a fraction of a pixel.
///
/// The movie may be of any length. The means of blocks of frames are cross-correlated (Wang et al.,
/// Optics Express 22, 15982, 2014), and a smooth curve through the blocks' positions gives each
/// frame's.
///
/// # Input
/// A bare 3D array is ``tyx``. Planes along ``z`` are averaged, after deskewing if the image is a
/// raw light-sheet stack. With 16 planes or more, the view from the side gives the drift along ``z``.
///
/// # Examples
/// ```python
/// >>> scene = vm.gaussian(np.random.default_rng(0).random((64, 64)), 1)
/// >>> movie = np.stack([scene, np.roll(scene, (2, -3), (0, 1))])
/// >>> vm.estimate_drift(movie).shifts[1].round(1).tolist()
/// [2.0, -3.0]
/// ```
#[operation(
    input = "stack",
    takes_movie,
    draws_figure,
    gives_lengths,
    tables = &[("frames", "The drift of each frame, in pixels"), ("blocks", "What was measured for each block")],
)]
pub struct EstimateDrift {
    /// Enough for the blinking to average out, and at most half of the movie. By default, long
    /// blocks for a slow drift, and the shortest that can be registered if there are jumps.
    #[param(min = 1)]
    pub frames_per_block: Option<usize>,
    /// What each block is compared with. ``redundant`` takes several earlier blocks, and drops
    /// comparisons that disagree. ``previous`` suits a sample that changes.
    #[param(default = DriftReference::Redundant)]
    pub reference: DriftReference,
    /// The most pixels between blocks that are compared. Give it for a periodic sample.
    #[param(above = 0, max = f64::INFINITY)]
    pub max_drift: Option<f64>,
    /// The channel to follow; by default the mean of all.
    pub channel: Option<Channel>,
}

impl Analysis for EstimateDrift {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        let movie =
            planes::chosen_channel(&movie(image, call.operation())?, self.channel.as_ref())?;
        let mut estimator = Estimator::new(&movie, call.operation())?;
        estimator.reference = match self.reference {
            DriftReference::Redundant => Reference::Redundant,
            DriftReference::Previous => Reference::Previous,
            DriftReference::First => Reference::First,
        };
        let half = movie.info().shape[0] / 2;
        if self.frames_per_block.is_some_and(|frames| frames > half) {
            return Err(
                call.refuse("frames_per_block", &format!("a whole number from 1 to {half}"))
            );
        }
        estimator.frames_per_block = self.frames_per_block;
        estimator.max_drift = self.max_drift.unwrap_or(f64::INFINITY);
        let track = measure(estimator, evaluator)?;

        let of_frames = |axis: usize| track.frames.iter().map(|at| at[axis]).collect::<Vec<_>>();
        let mut frames = Table::default()
            .with("frame", (0..track.frames.len() as i64).collect::<Vec<_>>())
            .with("y", of_frames(0))
            .with("x", of_frames(1));
        if movie.info().shape[2] > 1 {
            frames = frames.with("z", track.shifts().iter().map(|by| by[0]).collect::<Vec<_>>());
        }
        let of_knots =
            |value: fn(&track::Knot) -> f64| track.knots.iter().map(value).collect::<Vec<_>>();
        let blocks = Table::default()
            .with("frame", of_knots(|knot| knot.frame))
            .with("y", of_knots(|knot| knot.position[0]))
            .with("x", of_knots(|knot| knot.position[1]))
            .with("correlation", of_knots(|knot| knot.correlation))
            .with("uncertainty", of_knots(|knot| knot.uncertainty));
        let figure = figure(&track, planes::pixel_size(movie.info(), call).ok().flatten());
        Ok(Findings::with_figure(vec![("frames", frames), ("blocks", blocks)], figure))
    }

    fn correction(image: &Image) -> Option<Correction> {
        let [frames, _, planes, ..] = image.info().shape;
        Some(if frames > 1 && planes > 1 { IN_DEPTH } else { TABLE_CORRECTION })
    }
}

/// `movie`, which has its time along `t`, with `drift` taken out. What a frame did not see is
/// `outside`, or else its edge.
pub fn without_drift(
    movie: &Image,
    drift: Option<&Drift>,
    outside: Option<f64>,
    operation: &str,
) -> Result<Image> {
    let moved = move |floats: &Image, shifts: &[[f64; 3]]| match outside {
        Some(value) => view::moved_back_onto(floats, shifts, value),
        None => moved_back(floats, shifts),
    };
    let frames = movie.info().shape[0];
    let given = |shifts: &[[f64; 3]]| {
        check_shifts(shifts, frames, operation)?;
        let moved = moved(&planes::as_float(movie)?, shifts)?;
        let is_raw = movie.info().raw_geometry().is_some();
        Ok(if is_raw { moved.corrected(CORRECTION) } else { moved })
    };
    match drift {
        None | Some(Drift::Ignored) => Ok(movie.clone()),
        Some(Drift::Shifts(shifts)) => {
            given(&shifts.iter().map(|&[y, x]| [0.0, y, x]).collect::<Vec<_>>())
        }
        Some(Drift::InDepth(shifts)) => {
            movie.info().require_axis(voxelmill_core::Axis::Z, "drift")?;
            given(shifts)
        }
        Some(Drift::Auto) => {
            let floats = planes::as_float(movie)?;
            let inputs = [floats.clone()];
            let placeholder = moved(&floats, &vec![[0.0; 3]; frames])?;
            let still = Estimator::new(&floats, operation)?.track()?.map(move |track| {
                Ok(quality_warning(&track)
                    .into_iter()
                    .fold(moved(&floats, &track.shifts())?, Image::with_notice))
            })?;
            let still = still.into_image(&inputs, placeholder)?.corrected(CORRECTION);
            let is_deep =
                movie.info().shape[2] >= planes::MIN_SIDE || movie.info().raw_geometry().is_some();
            Ok(if is_deep { still.corrected(IN_DEPTH) } else { still })
        }
    }
}

/// As `without_drift`, but the drift is estimated at once, for an analysis that reads the movie
/// many times.
pub fn without_drift_now(
    movie: &Image,
    drift: Option<&Drift>,
    operation: &str,
    evaluator: &mut dyn Evaluator,
) -> Result<Image> {
    if drift != Some(&Drift::Auto) {
        return without_drift(movie, drift, None, operation);
    }
    let track = measure(Estimator::new(movie, operation)?, evaluator)?;
    moved_back(&planes::as_float(movie)?, &track.shifts())
}

fn check_shifts(shifts: &[[f64; 3]], frames: usize, operation: &str) -> Result<()> {
    if shifts.len() != frames {
        return Err(Error::input(format!(
            "{operation}: drift has {} rows, but the movie has {frames} frames. Estimate it on these frames, or slice both alike.",
            shifts.len()
        )));
    } else if !shifts.iter().flatten().all(|shift| shift.is_finite()) {
        return Err(Error::input(format!(
            "{operation}: drift must be a finite (y, x) for each frame."
        )));
    }
    Ok(())
}

fn measure(estimator: Estimator, evaluator: &mut dyn Evaluator) -> Result<Track> {
    let track = estimator.track()?.answer(evaluator)?;
    quality_warning(&track)
        .into_iter()
        .try_for_each(|quality_warning| evaluator.notice(quality_warning))?;
    Ok(track)
}

fn figure(track: &Track, pixel_size: Option<f64>) -> Figure {
    let blocks = track.blocks;
    let (scale, unit) = pixel_size.map_or((1.0, "pixels"), |size| (1000.0 * size, "nm"));
    let mut over_time = Vec::new();
    for (axis, name, ink) in [(1, "x", Ink::First), (0, "y", Ink::Second)] {
        let curve =
            track.frames.iter().enumerate().map(|(frame, at)| [frame as f64, scale * at[axis]]);
        let measured = track.knots.iter().map(|knot| [knot.frame, scale * knot.position[axis]]);
        over_time.push(Series::new(name, ink, Stroke::Bold, curve));
        // More markers than this would hide the curve.
        if track.knots.len() <= 60 {
            over_time.push(Series::new("", ink, Stroke::Dots, measured));
        }
    }
    let depths = track.depths.iter().enumerate().map(|(frame, &by)| [frame as f64, by]);
    let in_depth = (!track.depths.is_empty()).then(|| Plot {
        labels: ["Frame".into(), "Drift along z (planes)".into()],
        is_map: false,
        series: vec![Series::new("", Ink::Plain, Stroke::Bold, depths)],
    });
    let places = || track.frames.iter().map(|&[y, x]| [scale * x, scale * y]);
    let path = vec![
        Series::new("", Ink::Plain, Stroke::Bold, places()),
        Series::new("Start", Ink::Faint, Stroke::Dots, places().next()),
        Series::new("End", Ink::Plain, Stroke::Dots, places().next_back()),
    ];
    let furthest = track.frames.iter().map(|[y, x]| y.hypot(*x)).fold(0.0, f64::max);
    Figure {
        title: format!("Drift: up to {} in {} frames", length(furthest, pixel_size), blocks.frames),
        subtitle: format!(
            "Measured on {} of {} blocks of {} frames, each to about {} or better",
            track.knots.len(),
            blocks.count(),
            blocks.length,
            length(track.uncertainty(), pixel_size)
        ),
        body: Body::Plots(
            [
                Plot {
                    labels: ["Frame".into(), format!("Drift ({unit})")],
                    is_map: false,
                    series: over_time,
                },
                Plot {
                    labels: [format!("x ({unit})"), format!("y ({unit})")],
                    is_map: true,
                    series: path,
                },
            ]
            .into_iter()
            .chain(in_depth)
            .collect(),
        ),
    }
}
