//! What the typical nucleus of a volume looks like, judged from the blobs in its windows.

use rayon::prelude::*;

use super::blobs::{self, Blob};
use crate::common::linear::quantile;
use crate::common::volume::Volume;

/// Blobs within this factor of the typical radius are taken for nuclei.
const SIZE_RANGE: f64 = 2.1;
/// A blob whose radius is more than this share of the window is taken for uneven light.
const MAX_SHARE_OF_WINDOW: f64 = 0.2;
/// Blobs within this factor of the nuclei's radius, and with this share of their contrast, are nuclei too.
const LIKE_SIZE: f64 = 1.5;
const FAINTEST: f64 = 0.08;
const SAMPLES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Appearance {
    /// In pixels of the finest axis.
    pub radius: f64,
    /// Against the surroundings. Positive also for dark nuclei.
    pub contrast: f64,
    /// The standard deviation of a voxel's noise.
    pub noise: f64,
    /// The median voxel.
    pub median: f64,
    pub is_dark: bool,
}

impl Appearance {
    /// For a plan, which reads no pixels.
    pub fn assumed(radius: f64) -> Self {
        Self { radius, contrast: 1.0, noise: 0.0, median: 0.0, is_dark: false }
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
        let [bright, dark] = [false, true].map(|is_dark| {
            let all = found.iter().flat_map(|own| if is_dark { &own.dark } else { &own.bright });
            let blobs = all.filter(|blob| !blob.is_speck && blob.radius <= widest);
            Population::of(&blobs.copied().collect::<Vec<_>>(), self.radius)
        });
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let is_dark = self.dark.unwrap_or(match (&bright, &dark) {
            (Some(bright), Some(dark)) => dark.outweighs(bright, mean < median),
            (None, _) => mean < median,
            (_, None) => false,
        });
        let (nuclei, gaps) = if is_dark { (dark?, bright) } else { (bright?, dark) };
        // In a crowd all but the outermost seem faint, and the gaps between them are clearer.
        let is_crowd = gaps.is_some_and(|gaps| gaps.contrast > nuclei.contrast);
        Some(Appearance {
            radius: self.radius.unwrap_or(nuclei.radius),
            contrast: if is_crowd { nuclei.contrast } else { nuclei.usual_contrast },
            noise: quantile(found.iter().map(|own| own.noise), 0.5),
            median,
            is_dark,
        })
    }
}

/// The blobs of the typical size, either bright or dark.
struct Population {
    radius: f64,
    contrast: f64,
    /// That of most of them, where a few bright ones hold most of the light.
    usual_contrast: f64,
    count: usize,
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
        Some(Self { radius, contrast, usual_contrast, count: blobs.len() })
    }

    /// Whether these dark blobs are the nuclei. The spaces between nuclei are blobs too, but fainter
    /// ones. Only in a crowd are they clearer, and then they are small and about as many.
    fn outweighs(&self, bright: &Self, has_dark_tail: bool) -> bool {
        let are_gaps = SIZE_RANGE * self.radius < bright.radius
            && bright.contrast > 0.15 * self.contrast
            && 4 * bright.count > self.count;
        let margin = if has_dark_tail { 1.2 } else { 3.0 };
        !are_gaps && self.contrast > margin * bright.contrast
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
