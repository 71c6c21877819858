//! The blobs of a window, at every size: the extrema of differences of Gaussians (Lindeberg, 1998;
//! Lowe, 2004) that stand clear of the noise and are neither ridges nor edges.

use std::array::from_fn;

use rayon::prelude::*;

use crate::common::linear::{quantile, spread};
use crate::common::volume::{Volume, indices};

/// The ratio of the two sigmas.
const RATIO: f64 = 1.6;
/// The response to a disc or a ball of the best size, for a contrast of one.
const RESPONSE: f64 = 0.33;
/// In standard deviations of the response to noise.
const SIGNIFICANCE: f64 = 6.0;
/// The least `4 det / trace²` of the curvatures in the plane. This allows them a ratio of nine.
const ROUNDNESS: f64 = 0.35;
/// A blob does not hide those that are this many times smaller, since it may be uneven light.
const MAX_HIDDEN_RATIO: f64 = 6.0;
/// In noise, the two tails of the response differ by less than this factor.
const MAX_NOISE_SKEW: f64 = 1.25;
/// An outline is judged at the level whose sigma is a quarter of the blob's.
const LEVELS_TO_OUTLINE: usize = 4;
/// The least fall of that level's response across an outline, as a share of the blob's own
/// response. It is about 0.7 for a disc, and at most 0.28 for a dome of light.
const MIN_SHARPNESS: f64 = 0.31;
const MAX_BLOBS_PER_LEVEL: usize = 1500;
const NOISE_SAMPLES: usize = 1 << 14;

/// Lengths are in pixels of the finest axis.
#[derive(Clone, Copy)]
pub struct Blob {
    /// Less what noise may have added.
    pub contrast: f64,
    pub radius: f64,
    /// Its height in standard deviations of all responses of its size.
    pub clarity: f64,
    /// From 2 for a disc or a column to 3 for a ball.
    pub dimensions: f64,
    /// Whether it is strongest at the finest level, as a speck is.
    pub is_speck: bool,
    /// Whether it has an outline, which a dome of uneven light lacks. The smallest all count as sharp.
    pub is_sharp: bool,
    /// Whether its centre lies on the window's border in the plane.
    pub is_cut: bool,
    centre: [f64; 3],
    response: f64,
}

pub struct Blobs {
    pub bright: Vec<Blob>,
    pub dark: Vec<Blob>,
    /// The standard deviation of a voxel's noise.
    pub noise: f64,
}

/// The share of white noise that a Gaussian blur leaves. `sigmas` are in voxels.
pub fn noise_gain(sigmas: [f64; 3]) -> f64 {
    let width = |sigma: f64| (2.0 * std::f64::consts::PI.sqrt() * sigma).max(1.0);
    sigmas.map(width).iter().product::<f64>().sqrt().recip()
}

/// Voxels that are not finite count as `fill`, and not for the noise, which is at least `min_noise`.
pub fn find(window: &Volume, steps: [f64; 3], fill: f32, min_noise: f64) -> Blobs {
    let width = (window.shape[1] as f64 * steps[1]).max(window.shape[2] as f64 * steps[2]);
    let count = 2 + (2.0 * (width / 6.0).log2()).max(0.0) as i32;
    let level = |nth| Level::of(window, steps, fill, 2_f64.sqrt().powi(nth));
    let levels: Vec<_> = (0..count).into_par_iter().map(level).collect();
    let mut noise = levels[0].spread / levels[0].gain;
    // Small, crowded nuclei fill even the finest level.
    if levels.iter().take(3).any(|level| level.is_skewed) {
        noise = noise.min(1.5 * pixel_noise(window));
    }
    let noise = noise.max(min_noise);
    let [bright, dark] = [1.0, -1.0].map(|sign| {
        let of_level = |(nth, level): (usize, &Level)| {
            let mut blobs = level.extrema(sign, noise, min_noise);
            if let Some(finer) = nth.checked_sub(LEVELS_TO_OUTLINE).map(|nth| &levels[nth]) {
                for blob in &mut blobs {
                    blob.is_sharp = finer.shows_outline(blob, sign, noise);
                }
            }
            blobs
        };
        strongest(levels.par_iter().enumerate().flat_map_iter(of_level).collect())
    });
    Blobs { bright, dark, noise }
}

/// The noise that differs from one pixel to the next (Immerkær, 1996).
fn pixel_noise(window: &Volume) -> f64 {
    let width = window.shape[2];
    let curvature = |at: &[f32]| f64::from(at[0] - 2.0 * at[1] + at[2]);
    let patches = window.values.windows(2 * width + 3);
    let patches = patches.step_by((window.values.len() / NOISE_SAMPLES) | 1);
    let responses = patches.map(|patch| {
        curvature(patch) - 2.0 * curvature(&patch[width..]) + curvature(&patch[2 * width..])
    });
    // A median would miss noise that is clipped at zero.
    let sizes: Vec<_> = responses.filter(|response| response.is_finite()).map(f64::abs).collect();
    std::f64::consts::FRAC_PI_2.sqrt() * sizes.iter().sum::<f64>() / (6 * sizes.len().max(1)) as f64
}

/// Drops each blob that shares its place with a stronger one. Cut and whole blobs do not compete.
fn strongest(mut blobs: Vec<Blob>) -> Vec<Blob> {
    blobs.sort_by(|a, b| b.contrast.total_cmp(&a.contrast));
    let mut kept = Vec::<Blob>::new();
    for blob in blobs {
        let hides = |other: &Blob| {
            let square: f64 = (0..3).map(|a| (blob.centre[a] - other.centre[a]).powi(2)).sum();
            square < blob.radius.max(other.radius).powi(2)
                && other.is_cut == blob.is_cut
                && other.radius < MAX_HIDDEN_RATIO * blob.radius
        };
        if !kept.iter().any(hides) {
            kept.push(blob);
        }
    }
    kept
}

/// A window on a grid that is as coarse as a blur allows.
pub struct Means {
    volume: Volume,
    /// The window's voxels in one of these.
    bins: [usize; 3],
    /// The size of one, in pixels of the finest axis.
    pub voxel: [f64; 3],
}

impl Means {
    /// The values are less `fill`, and zero where they are not finite.
    pub fn of(window: &Volume, steps: [f64; 3], fill: f32, sigma: f64) -> Self {
        let bins: [_; 3] = from_fn(|axis| {
            let most = (sigma / steps[axis] / 1.4) as usize;
            (1 << most.max(1).ilog2()).min(window.shape[axis])
        });
        let shape = from_fn(|axis| window.shape[axis] / bins[axis]);
        let volume = Volume::of_cells([0; 3], shape, bins, |start, sums| {
            for (sum, value) in sums.iter_mut().zip(&window.values[window.index(start)..]) {
                *sum += if value.is_finite() { value - fill } else { 0.0 };
            }
        });
        Self { volume, bins, voxel: from_fn(|axis| bins[axis] as f64 * steps[axis]) }
    }

    pub fn blurred(&self, sigma: f64) -> Volume {
        let axes = (0..3).filter(|&axis| self.volume.shape[axis] > 1);
        axes.fold(self.volume.clone(), |volume, axis| {
            volume.blurred(sigma / self.voxel[axis], [0.0; 3], from_fn(|other| other == axis))
        })
    }
}

/// The index before `at`, `at` itself or that after it, for a `step` of 0, 1 or 2. The ends mirror.
fn mirrored(at: usize, step: usize, length: usize) -> usize {
    let index = (at + step).abs_diff(1);
    if index < length { index } else { length - 2 }
}

/// Eight directions in the plane, as steps of one along z, y and x.
fn directions() -> [[f64; 3]; 8] {
    from_fn(|nth| {
        let (sine, cosine) = (nth as f64 * std::f64::consts::FRAC_PI_4).sin_cos();
        [0.0, sine, cosine]
    })
}

struct Level {
    sigma: f64,
    /// The size of its voxels, which are means of the window's.
    voxel: [f64; 3],
    response: Volume,
    /// The robust standard deviation of the response.
    spread: f64,
    /// Whether one tail of the response is longer than noise allows, or they are too few to tell.
    is_skewed: bool,
    /// The response to white noise of one.
    gain: f64,
}

impl Level {
    fn of(window: &Volume, steps: [f64; 3], fill: f32, sigma: f64) -> Self {
        let means = Means::of(window, steps, fill, sigma);
        let Means { bins, voxel, .. } = means;
        let shape = means.volume.shape;
        let mut response = means.blurred(sigma);
        let wide = means.blurred(RATIO * sigma);
        response.values.iter_mut().zip(wide.values).for_each(|(own, wide)| *own -= wide);

        let places =
            (0..response.values.len()).step_by((response.values.len() / NOISE_SAMPLES) | 1);
        let has_data = |&index: &usize| {
            let place =
                [index / shape[2] / shape[1], index / shape[2] % shape[1], index % shape[2]];
            window.values[window.index(from_fn(|axis| place[axis] * bins[axis]))].is_finite()
        };
        let responses: Vec<_> =
            places.filter(has_data).map(|index| f64::from(response.values[index])).collect();
        let [low, middle, high] =
            [0.05, 0.5, 0.95].map(|share| quantile(responses.iter().copied(), share));
        let skew = ((high - middle) / (middle - low)).ln().abs();
        let is_skewed = responses.len() <= 1000 || skew > MAX_NOISE_SKEW.ln();
        let spread = spread(responses);
        let sigmas = from_fn(|axis| (sigma / steps[axis]).min(window.shape[axis] as f64 / 3.6));
        // The wider blur takes away part of the noise that the narrower one leaves.
        let gain = noise_gain(sigmas) * if window.shape[0] > 1 { 0.7 } else { 0.55 };
        Self { sigma, voxel, response, spread, is_skewed, gain }
    }

    fn extrema(&self, sign: f32, noise: f64, min_noise: f64) -> Vec<Blob> {
        // A crowd widens the spread, and smoothing makes the finest level underrate the noise.
        let deviation = self.spread.min(2.0 * noise * self.gain).max(min_noise * self.gain);
        let least = (SIGNIFICANCE * deviation) as f32;
        let [depth, height, width] = self.response.shape;
        let mut blobs = Vec::new();
        for [z, y, _] in indices([depth, height, 1]).filter(|_| height.min(width) >= 3) {
            let row = self.response.row([z, y, 0], width);
            for (x, &value) in row.iter().enumerate() {
                let own = sign * value;
                if own > least
                    && own > sign * row[mirrored(x, 0, width)]
                    && own >= sign * row[mirrored(x, 2, width)]
                {
                    blobs.extend(self.blob_at([z, y, x], sign, least.into(), noise));
                }
            }
        }
        blobs.sort_by(|a, b| b.contrast.total_cmp(&a.contrast));
        blobs.truncate(MAX_BLOBS_PER_LEVEL);
        blobs
    }

    fn blob_at(&self, place: [usize; 3], sign: f32, least: f64, noise: f64) -> Option<Blob> {
        let shape = self.response.shape;
        let at = |step: [usize; 3]| {
            let beside = from_fn(|axis| match axis {
                0 => (place[0] + step[0]).saturating_sub(1).min(shape[0] - 1),
                _ => mirrored(place[axis], step[axis], shape[axis]),
            });
            f64::from(sign * self.response.values[self.response.index(beside)])
        };
        let own = at([1; 3]);
        if indices([3; 3]).any(|step| at(step) > own) {
            return None;
        }
        // A dome of uneven light raises the response around a blob as much as within it.
        let centre = from_fn(|axis| (place[axis] as f64 + 0.5) * self.voxel[axis]);
        let around =
            directions().map(|towards| self.beside(centre, towards, 2.5 * self.sigma, sign));
        let height = own - quantile(around, 0.5).max(0.0);
        let [zz, yy, xx] = from_fn(|axis| {
            let side = |side| at(from_fn(|other| if other == axis { side } else { 1 }));
            (2.0 * own - side(0) - side(2)) / self.voxel[axis].powi(2)
        });
        let twist = at([1, 0, 0]) + at([1, 2, 2]) - at([1, 0, 2]) - at([1, 2, 0]);
        let yx = twist / (4.0 * self.voxel[1] * self.voxel[2]);
        let mean = yy.midpoint(xx);
        let dimensions = 2.0 + (zz / mean).min(1.0);
        let contrast = (height - 4.0 * noise * self.gain) / RESPONSE;
        let is_round = yy * xx - yx * yx > ROUNDNESS * mean * mean;
        (is_round && height > least && contrast > 0.0).then(|| Blob {
            contrast,
            radius: self.sigma * (RATIO * dimensions).sqrt(),
            clarity: height / self.spread,
            dimensions,
            is_speck: self.sigma <= 1.0,
            is_sharp: true,
            is_cut: (1..3).any(|axis| place[axis] == 0 || place[axis] + 1 == shape[axis]),
            centre,
            response: own,
        })
    }

    /// The response at a distance from `centre`, or at the nearest place within the window.
    fn beside(&self, centre: [f64; 3], towards: [f64; 3], distance: f64, sign: f32) -> f64 {
        let place = from_fn(|axis| {
            let at = (centre[axis] + towards[axis] * distance) / self.voxel[axis];
            (at as usize).min(self.response.shape[axis] - 1)
        });
        f64::from(sign * self.response.values[self.response.index(place)])
    }

    /// Whether the response falls steeply near the blob's radius, in three of eight directions.
    /// Neighbours and the window's border may hide the rest of an outline.
    fn shows_outline(&self, blob: &Blob, sign: f32, noise: f64) -> bool {
        let least = MIN_SHARPNESS * blob.response + 3.0 * noise * self.gain;
        let has_fall = |towards: &[f64; 3]| {
            let mut highest = f64::NEG_INFINITY;
            (4..=16).any(|tenths| {
                let distance = f64::from(tenths) / 10.0 * blob.radius;
                let response = self.beside(blob.centre, *towards, distance, sign);
                highest = highest.max(response);
                highest - response > least
            })
        };
        directions().into_iter().filter(has_fall).count() >= 3
    }
}
