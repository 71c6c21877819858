//! What the typical nucleus of a volume looks like, judged from the blobs in its windows.

use std::f64::consts::PI;

use rayon::prelude::*;

use super::blobs::{self, Blob};
use super::convexity::convexity;
use crate::common::linear::quantile;
use crate::common::volume::Volume;

/// Blobs within this factor of the typical radius are taken for nuclei.
const SIZE_RANGE: f64 = 2.1;
/// A blob whose radius is more than this share of the window is taken for uneven light.
const MAX_SHARE_OF_WINDOW: f64 = 0.2;
/// But a nucleus may fill a small image, so a blob with an outline counts up to this radius.
const MAX_OUTLINED_RADIUS: f64 = 50.0;
/// Blobs within this factor of the nuclei's radius, and with this share of their contrast, are nuclei too.
const LIKE_SIZE: f64 = 1.5;
const FAINTEST: f64 = 0.08;
/// The blur under which edges are judged, as a share of the radius.
const EDGE_SIGMA: f64 = 1.0 / 6.0;
/// The gaps in a crowd have corners, and so are less convex than this.
const MAX_CONVEXITY_OF_GAPS: f64 = 0.6;
/// A smaller gap looks round whatever its shape.
const MIN_RADIUS_FOR_CORNERS: f64 = 5.5;
const MIN_CROWD: usize = 12;
/// Noise that is cut off at its middle has peaks of up to this clarity, which cover up to this
/// share of a window.
const MAX_CLARITY_OF_CLIPPED_NOISE: f64 = 9.0;
const MAX_COVER_OF_CLIPPED_NOISE: f64 = 0.2;
/// Patches that are wider than this many µm and pixels, and weaker than this many times the noise and
/// the other structure of their size, are a camera's bands or the edge of a well. Such large nuclei are clearer.
const MAX_FAINT_DIAMETER: [f64; 2] = [100.0, 32.0];
const FAINT: f64 = 6.0;
const SAMPLES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Appearance {
    /// In pixels of the finest axis.
    pub radius: f64,
    /// Against the surroundings. Positive also for dark nuclei.
    pub contrast: f64,
    /// The standard deviation of a voxel's noise.
    pub noise: f64,
    /// Their height in standard deviations of all structure of their size.
    clarity: f64,
    /// The median voxel.
    pub median: f64,
    pub is_dark: bool,
}

impl Appearance {
    /// For a plan, which reads no pixels.
    pub fn assumed(radius: f64) -> Self {
        Self { radius, contrast: 1.0, noise: 0.0, clarity: 0.0, median: 0.0, is_dark: false }
    }

    /// Whether these are too wide and faint to be nuclei, with `pixel_size` µm in a pixel of the finest axis.
    pub fn is_uneven_light(&self, pixel_size: f64) -> bool {
        let [microns, pixels] = MAX_FAINT_DIAMETER;
        2.0 * self.radius > pixels.max(microns / pixel_size)
            && self.contrast < FAINT * self.noise
            && self.clarity < FAINT
    }
}

/// What is known beforehand.
pub struct Survey {
    pub steps: [f64; 3],
    pub radius: Option<f64>,
    pub dark: Option<bool>,
    pub is_whole_numbers: bool,
}

impl Survey {
    /// None for an empty field. Call it within `host::in_pool`.
    pub fn appearance(&self, windows: &[Volume]) -> Option<Appearance> {
        let values = finite_sample(windows);
        let magnitude = values.iter().map(|value| value.abs()).reduce(f64::max)?;
        let median = quantile(values.iter().copied(), 0.5);
        // Rounding is noise too.
        let min_noise = (1e-5 * magnitude).max(if self.is_whole_numbers { 0.29 } else { 0.0 });
        let find = |window: &Volume| blobs::find(window, self.steps, median as f32, min_noise);
        let found: Vec<_> = windows.par_iter().map(find).collect();

        let [_, height, width] = windows[0].shape.map(|length| length as f64);
        let widest = MAX_SHARE_OF_WINDOW * (height * self.steps[1]).max(width * self.steps[2]);
        let widest = self.radius.map_or(widest, |radius| widest.max(SIZE_RANGE * radius));
        let population = |is_dark: bool, is_cut: bool| {
            let all = found.iter().flat_map(|own| if is_dark { &own.dark } else { &own.bright });
            let blobs = all.filter(|blob| {
                let is_outlined = blob.is_sharp && blob.radius <= MAX_OUTLINED_RADIUS;
                let is_whole_and_small = !is_cut && blob.radius <= widest;
                !blob.is_speck && blob.is_cut == is_cut && (is_whole_and_small || is_outlined)
            });
            Population::of(&blobs.copied().collect::<Vec<_>>(), self.radius)
        };
        let [bright, dark] = [false, true].map(|is_dark| population(is_dark, false));
        let is_dark = self.dark.unwrap_or_else(|| {
            let convexity = |sigma| convexity(windows, self.steps, median as f32, sigma);
            are_dark(bright.as_ref(), dark.as_ref(), convexity)
        });
        let (nuclei, gaps) = if is_dark { (dark?, bright) } else { (bright?, dark) };
        // If the border of a small image cuts all nuclei, the whole blobs are only their texture.
        let is_small = widest < MAX_OUTLINED_RADIUS;
        let cut = population(is_dark, true).filter(|cut| {
            is_small && cut.radius > 1.9 * nuclei.radius && cut.energy > 2.0 * nuclei.energy
        });
        let nuclei = cut.unwrap_or(nuclei);
        // Subtracting too much background leaves only the peaks of the noise, and makes it seem low.
        let is_clipped =
            values.iter().all(|&value| if is_dark { value <= median } else { value >= median });
        let voxels: usize = windows.iter().map(|window| window.values.len()).sum();
        let axes = (0..3).filter(|&axis| windows[0].shape[axis] > 1);
        let voxel_size: f64 = axes.map(|axis| self.steps[axis]).product();
        let cover = nuclei.size / (voxels as f64 * voxel_size);
        if is_clipped
            && nuclei.clarity < MAX_CLARITY_OF_CLIPPED_NOISE
            && cover < MAX_COVER_OF_CLIPPED_NOISE
        {
            return None;
        }
        // In a crowd all but the outermost seem faint, and the gaps between them are clearer.
        let is_crowd = gaps.is_some_and(|gaps| gaps.contrast > nuclei.contrast);
        Some(Appearance {
            radius: self.radius.unwrap_or(nuclei.radius),
            contrast: if is_crowd { nuclei.contrast } else { nuclei.usual_contrast },
            noise: quantile(found.iter().map(|own| own.noise), 0.5),
            clarity: nuclei.clarity,
            median,
            is_dark,
        })
    }
}

/// Whether the dark blobs are the nuclei, and not the spaces between them. The way that edges curve
/// decides. Where that is unclear, as with a few nuclei in much noise, the stronger blobs do.
fn are_dark(
    bright: Option<&Population>,
    dark: Option<&Population>,
    convexity: impl Fn(f64) -> f64,
) -> bool {
    let energy = |blobs: Option<&Population>| blobs.map_or(0.0, |blobs| blobs.energy);
    let Some(stronger) = (if energy(dark) > energy(bright) { dark } else { bright }) else {
        return false;
    };
    let convexity = convexity((EDGE_SIGMA * stronger.radius).max(1.0));
    let are_gaps = bright.zip(dark).is_some_and(|(crowd, gaps)| gaps.are_gaps_in(crowd, convexity));
    let strength = (energy(bright) / energy(dark)).ln().clamp(-3.0, 3.0);
    !are_gaps && convexity + 0.2 * strength < 0.0
}

/// The blobs of the typical size, either bright or dark.
struct Population {
    radius: f64,
    contrast: f64,
    /// That of most of them, where a few bright ones hold most of the light.
    usual_contrast: f64,
    clarity: f64,
    count: usize,
    /// About the area or volume of them all.
    size: f64,
    /// The sum of their weights.
    energy: f64,
}

impl Population {
    fn of(blobs: &[Blob], radius: Option<f64>) -> Option<Self> {
        let mut blobs = weighted(blobs);
        let typical = radius.or_else(|| weighted_median(&blobs, |blob| blob.radius))?;
        let is_typical =
            |(blob, _): &(Blob, f64)| (blob.radius / typical).ln().abs() < SIZE_RANGE.ln();
        if blobs.iter().any(is_typical) {
            blobs.retain(is_typical);
        }
        let total: f64 = blobs.iter().map(|blob| blob.1).sum();
        let log_radius: f64 = blobs.iter().map(|(blob, weight)| blob.radius.ln() * weight).sum();
        let (radius, contrast) =
            ((log_radius / total).exp(), weighted_median(&blobs, |blob| blob.contrast)?);
        let alike = blobs.iter().map(|blob| blob.0).filter(|blob| {
            (blob.radius / radius).ln().abs() < LIKE_SIZE.ln()
                && blob.contrast > FAINTEST * contrast
        });
        let by_count = quantile(alike.map(|blob| blob.contrast), 0.5);
        let usual_contrast = if by_count < 0.5 * contrast { by_count } else { contrast };
        let clarity = weighted_median(&blobs, |blob| blob.clarity)?;
        let size = blobs.iter().map(|(blob, _)| PI * blob.radius.powf(blob.dimensions)).sum();
        Some(Self {
            radius,
            contrast,
            usual_contrast,
            clarity,
            size,
            count: blobs.len(),
            energy: total,
        })
    }

    /// Whether these dark blobs are the gaps in a sheet of bright nuclei, which shows edges only
    /// around its gaps. They are then smaller than the nuclei, somewhat clearer, and about as many.
    fn are_gaps_in(&self, crowd: &Self, convexity: f64) -> bool {
        let ratio = crowd.radius / self.radius;
        let is_tiny = ratio > 1.35 && self.radius < MIN_RADIUS_FOR_CORNERS;
        let has_corners = ratio > 1.7 && convexity > -MAX_CONVEXITY_OF_GAPS;
        (is_tiny || has_corners)
            && (1.0..3.0).contains(&(self.contrast / crowd.contrast))
            && crowd.count >= MIN_CROWD.max(self.count / 4)
    }
}

/// Some thousands of the windows' finite values.
pub fn finite_sample(windows: &[Volume]) -> Vec<f64> {
    let of_windows = windows
        .iter()
        .flat_map(|window| window.values.iter().step_by((window.values.len() / SAMPLES) | 1));
    of_windows.filter(|value| value.is_finite()).map(|&value| f64::from(value)).collect()
}

/// A blob weighs a little less than its energy, so that neither many faint grains nor a few large
/// patches decide.
fn weighted(blobs: &[Blob]) -> Vec<(Blob, f64)> {
    let dimensions = blobs.iter().map(|blob| blob.dimensions).sum::<f64>() / blobs.len() as f64;
    let weigh = |weight: &dyn Fn(&Blob) -> f64| -> Vec<_> {
        let size = |blob: &Blob| blob.radius.powf(dimensions - 0.25);
        blobs.iter().map(|blob| (*blob, weight(blob) * size(blob))).collect()
    };
    // The brightest tenth may be debris, and count as no brighter than the rest. But if several of
    // them hold most of the light, it is the rest that are grains.
    let mut contrasts: Vec<_> = blobs.iter().map(|blob| blob.contrast).collect();
    contrasts.sort_by(|a, b| b.total_cmp(a));
    let ranked = |rank: usize| contrasts.get(rank).copied().unwrap_or(0.0);
    let of_light = weighted_median(&weigh(&|blob| blob.contrast), |blob| blob.contrast);
    let highest = ranked(blobs.len() / 10).max(of_light.unwrap_or(0.0).min(ranked(2)));
    weigh(&|blob| blob.contrast.min(highest).powi(2))
}

fn weighted_median(blobs: &[(Blob, f64)], value: impl Fn(&Blob) -> f64) -> Option<f64> {
    let mut pairs: Vec<_> = blobs.iter().map(|(blob, weight)| (value(blob), *weight)).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = pairs.iter().map(|pair| pair.1).sum::<f64>() / 2.0;
    pairs.into_iter().find_map(|(value, weight)| {
        rest -= weight;
        (rest <= 0.0).then_some(value)
    })
}
