//! From a volume and the appearance of its nuclei to their labels.
//!
//! Lengths are multiples of the typical radius, and brightnesses of the typical contrast.

use std::array::from_fn;
use std::ops::RangeInclusive;

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::appearance::Appearance;
use super::levels::noise_gain;
use super::{kept_if_small, lengths, sizes, splitting, thickness};
use crate::api::{Affine, Bin, Dilation, FillHoles, Gaussian, Opening, ThresholdMethod};
use crate::common::linear::{quantile, spread};
use crate::common::volume::Volume;
use crate::declare::Operation;
use crate::params::{Edge, Footprint, Interpolation};
use crate::pointwise::{formula, formula_with};
use crate::segment::distance::{Metric, distances_within};
use crate::slice::relabel;
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;
use crate::statistics::threshold_bin;

/// The background is what a box of this half width fits under.
const BACKGROUND_REACH: f64 = 2.0;
/// The same while the radius is a first guess, which may be that of a lobe.
const WIDE_BACKGROUND_REACH: f64 = 5.0;
/// A voxel is compared with the brightest part within this reach, which is that of its nucleus.
const PEAK_REACH: f64 = 0.75;
/// The blur that evens out the texture of a nucleus.
const TEXTURE_SIGMA: f64 = 1.0 / 3.0;
/// The outlines are blurred until the contrast is this many times the noise.
const CONTRAST_TO_NOISE: f64 = 20.0;
/// Nothing fainter belongs to a nucleus.
const MIN_CONTRAST: f64 = 0.2;
/// Within these bounds, a nucleus is somewhere this many times as bright as the bumps on bands and edges.
const MIN_PEAK: RangeInclusive<f64> = 0.25..=0.6;
const BUMP_MARGIN: f64 = 3.0;
/// What is nowhere this far from the background is a speck or a fibre.
const MIN_DEPTH: f64 = 1.0 / 3.0;
const MAX_DEPTH: f64 = 3.0;
/// The dip in height that parts two nuclei.
const MIN_DIP: f64 = 0.03;
/// The integer steps in a height of one.
const HEIGHT_STEPS: f64 = 16384.0;
const MAX_SAMPLES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Outlining {
    /// The spacing along z, y and x, in pixels of the finest axis.
    pub steps: [f64; 3],
    pub metric: Metric,
}

impl Outlining {
    pub fn labels(self, volume: &Image, appearance: Appearance) -> Result<Query<Image>> {
        let scene = Scene::new(self, volume, appearance)?;
        if appearance.is_rough {
            let volume = volume.clone();
            return scene.measured_radius()?.then(move |radius| {
                self.labels(&volume, Appearance { radius, is_rough: false, ..appearance })
            });
        }
        let (background, coarse) = scene.background(BACKGROUND_REACH)?;
        let counts = lengths(&coarse);
        let mut steps = [1; 3];
        let sampled =
            |steps: [usize; 3]| from_fn::<_, 3, _>(|axis| counts[axis].div_ceil(steps[axis]));
        while sampled(steps).iter().product::<usize>() > MAX_SAMPLES {
            let lengths = sampled(steps);
            steps[(0..3).max_by_key(|&axis| lengths[axis]).unwrap_or(0)] *= 2;
        }
        let summary = sample(&coarse, steps)?;
        let shape = summary.shape;
        Ok(Query::ask(vec![summary], move |values| {
            let haze = haze_level(&assembled(values[0], shape, 1)?);
            scene.labels(&background, haze).map(Query::Answered)
        }))
    }

    /// An image that takes as much memory as the labels do.
    pub fn stand_in(self, volume: &Image, appearance: Appearance) -> Result<Image> {
        let scene = Scene::new(self, volume, appearance)?;
        scene.labels(&scene.background(BACKGROUND_REACH)?.0, 0.0)
    }
}

/// How far the background's own texture rises, as that of a tissue does: three deviations above the
/// median of Otsu's lower class, but not above his threshold.
fn haze_level(signal: &[f32]) -> f64 {
    const BINS: usize = 256;
    let values = || signal.iter().map(|&value| f64::from(value));
    let width = quantile(values(), 0.99) / BINS as f64;
    if !width.is_normal() || width < 0.0 {
        return 0.0;
    }
    let mut counts = [0; BINS];
    values().for_each(|value| counts[((value / width) as usize).min(BINS - 1)] += 1);
    counts[0] = counts[0].max(1);
    let threshold = (threshold_bin(ThresholdMethod::Otsu, &counts) + 1.0) * width;
    let lower = || values().filter(|&value| value <= threshold);
    let median = quantile(lower(), 0.5);
    threshold.min(median + 3.0 * spread(lower().map(|value| value - median)))
}

fn outlined(grade: &Image) -> Result<Image> {
    formula("grade == 2", [("grade", grade)])
}

#[derive(Clone)]
struct Scene {
    outlining: Outlining,
    /// Finite, with bright nuclei of about one.
    light: Image,
    radius: f64,
    /// Both as shares of the contrast.
    noise: f64,
    bumps: f64,
}

impl Scene {
    fn new(outlining: Outlining, volume: &Image, appearance: Appearance) -> Result<Self> {
        let Appearance { radius, contrast, noise, bumps, median, is_dark, .. } = appearance;
        let light = formula_with(
            "where(isfinite(image), (image - median) * gain, 0.0)",
            &[("image", volume)],
            &[("median", median), ("gain", if is_dark { -1.0 } else { 1.0 } / contrast)],
        )?;
        Ok(Self { outlining, light, radius, noise: noise / contrast, bumps: bumps / contrast })
    }

    /// A length in pixels as voxels along each axis. It never exceeds what the volume has room for.
    fn voxels(&self, length: f64) -> [f64; 3] {
        let lengths = lengths(&self.light);
        from_fn(|axis| (length / self.outlining.steps[axis]).min((lengths[axis] - 1) as f64))
    }

    fn blurred(&self, image: &Image, sigma: f64) -> Result<Image> {
        Gaussian::new(sizes(self.voxels(sigma))).mode(Edge::Reflect).truncate(3.0).apply(image)
    }

    /// The voxels that are averaged before the background is found.
    fn bins(&self) -> [f64; 3] {
        self.voxels(self.radius / 2.0).map(|voxels| voxels.round().max(1.0))
    }

    /// The background, and the signal above it on the coarse grid on which it is found.
    fn background(&self, reach: f64) -> Result<(Image, Image)> {
        let bins = self.bins();
        let in_bins = |radii: f64| {
            let voxels = self.voxels(radii * self.radius);
            from_fn::<_, 3, _>(|axis| voxels[axis] / bins[axis])
        };
        let coarse = kept_if_small(&Bin::new(sizes(bins)).apply(&self.light)?)?;
        let reach = sizes(in_bins(reach).map(f64::round));
        let opened = Opening::new(reach).footprint(Footprint::Box).apply(&coarse)?;
        let smooth = Gaussian::new(sizes(in_bins(1.0))).truncate(3.0).apply(&opened)?;
        // A blur alone would sink beside a black margin, which would then be outlined.
        let low = formula("maximum(opened, smooth)", [("opened", &opened), ("smooth", &smooth)])?;
        let low = kept_if_small(&low)?;
        let row = |row: usize| (0..3).map(move |column| f64::from(row == column) / bins[row]);
        let background = Affine::new((0..3).map(row))
            .offset(sizes(bins.map(|bin| 0.5 / bin - 0.5)))
            .output_shape(sizes(lengths(&self.light).map(|length| length as f64)))
            .order(Interpolation::Linear)
            .mode(Edge::Nearest)
            .apply(&low)?;
        let signal = formula("coarse - low", [("coarse", &coarse), ("low", &low)])?;
        Ok((relabel(&background, self.light.info().clone())?, signal))
    }

    /// The radius that the outlines in a small plane show.
    fn measured_radius(self) -> Result<Query<f64>> {
        let [grade, ..] = self.graded(&self.background(WIDE_BACKGROUND_REACH)?.0, 0.0)?;
        let depths = self.depths(&FillHoles::new().apply(&outlined(&grade)?)?, &grade)?;
        let summary = sample(&depths, [1; 3])?;
        let shape = summary.shape;
        Ok(Query::ask(vec![summary], move |values| {
            let values = assembled(values[0], shape, 1)?;
            let depths = Volume { shape: lengths(&self.light), values };
            let radius = thickness::radius(&depths, self.outlining.steps);
            Ok(Query::Answered(radius.unwrap_or(self.radius)))
        }))
    }

    fn labels(&self, background: &Image, haze: f64) -> Result<Image> {
        let [grade, even, peak] = self.graded(background, haze)?;
        let scene = self.clone();
        let heights = move |filled: &Image, images: &[Image]| {
            scene.heights(filled, from_fn(|nth| &images[nth]))
        };
        let dip = (MIN_DIP * HEIGHT_STEPS).round();
        splitting::labels(&outlined(&grade)?, [&grade, &even, &peak], heights, dip)
    }

    /// The grade, the signal without its texture, and the peak of that nearby.
    /// The grade is 2 within the outlines, and 1 where a hole in them is a nucleolus and not a gap.
    fn graded(&self, background: &Image, haze: f64) -> Result<[Image; 3]> {
        let radius = self.radius;
        let noise_after = |sigma: f64| self.noise * noise_gain(self.voxels(sigma));
        let mut sigma = (radius / 10.0).max(1.0);
        while CONTRAST_TO_NOISE * noise_after(sigma) > 1.0 && sigma < TEXTURE_SIGMA * radius {
            sigma *= 1.1;
        }
        let smooth = self.blurred(&self.light, sigma)?;
        // An opening follows the troughs of the noise, two deviations below its mean.
        let bias = 2.0 * self.noise / self.bins().iter().product::<f64>().sqrt();
        let images = [("smooth", &smooth), ("low", background)];
        let signal = formula_with("smooth - low - bias", &images, &[("bias", bias)])?;
        let even = self.blurred(&signal, TEXTURE_SIGMA * radius)?;
        let reach = sizes(self.voxels(PEAK_REACH * radius).map(f64::round));
        let peak = Dilation::new(reach).footprint(Footprint::Box).apply(&even)?;
        let peak = self.blurred(&peak, TEXTURE_SIGMA * radius)?;

        let least = (BUMP_MARGIN * self.bumps).clamp(*MIN_PEAK.start(), *MIN_PEAK.end());
        let grade = formula_with(
            "uint8(where((signal > maximum(peak / 2, faint)) & (peak > least), 2, signal > peak / 4))",
            &[("signal", &signal), ("peak", &peak)],
            &[("faint", MIN_CONTRAST.max(haze - bias).max(5.0 * noise_after(sigma))), ("least", least)],
        )?.cached()?;
        Ok([grade, even, peak])
    }

    /// The distances from the background. `filled` is what is outlined, without any holes.
    fn depths(&self, filled: &Image, grade: &Image) -> Result<Image> {
        let mask = formula("filled & (grade > 0)", [("filled", filled), ("grade", grade)])?;
        distances_within(&mask, self.outlining.metric, MAX_DEPTH * self.radius)
    }

    /// Zero outside the nuclei. Within, it rises with the distance from the outline and with the
    /// brightness, so that both a neck and a dim line part two nuclei. It is odd where it is deep
    /// enough for a seed.
    fn heights(&self, filled: &Image, [grade, even, peak]: [&Image; 3]) -> Result<Image> {
        let radius = self.radius;
        let depth = self.depths(filled, grade)?;
        let rounded = self.blurred(&depth, (radius / 8.0).max(0.7))?;
        let heights = formula_with(
            "clip(rounded / radius + 0.5 * even / maximum(peak, least), 0.01, 3.99) * (steps / 2)",
            &[("rounded", &rounded), ("even", even), ("peak", peak)],
            &[("radius", radius), ("least", MIN_CONTRAST), ("steps", HEIGHT_STEPS)],
        )?;
        formula_with(
            "uint16(where(depth > 0, 2 * floor(heights) + (depth > deep), 0))",
            &[("heights", &heights), ("depth", &depth)],
            &[("deep", MIN_DEPTH * radius)],
        )
    }
}
