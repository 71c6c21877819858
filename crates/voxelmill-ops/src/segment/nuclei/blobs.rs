//! The blobs of a window, at every size: the extrema of differences of Gaussians (Lindeberg, 1998;
//! Lowe, 2004) that stand clear of the noise and are neither ridges nor edges.

use std::array::from_fn;

use rayon::prelude::*;

use super::levels::{Level, NOISE_SAMPLES, RATIO, along, directions};
use super::shapes::Shape;
use crate::common::linear::quantile;
use crate::common::volume::{Volume, indices};

/// The response to a disc or a ball of the best size, for a contrast of one.
pub const RESPONSE: f64 = 0.33;
/// In standard deviations of the response to noise.
const SIGNIFICANCE: f64 = 6.0;
/// The same for the noise around a blob, which is less well known.
const LOCAL_SIGNIFICANCE: f64 = 5.5;
/// That noise is at most this many times the usual, and is measured in a box of this shape.
const MAX_NOISE_RATIO: f64 = 4.0;
const NOISE_BOX: [usize; 3] = [1, 24, 24];
/// The least `4 det / trace²` of the curvatures in the plane. This allows them a ratio of nine.
const ROUNDNESS: f64 = 0.35;
/// A blob does not hide those that are this many times smaller, since it may be uneven light.
const MAX_HIDDEN_RATIO: f64 = 6.0;
const SHAPES_JUDGED: usize = 40;
const MAX_BLOBS_PER_LEVEL: usize = 1500;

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
    /// Among many blobs, only the strongest, the largest and a sample of the rest are judged.
    pub shape: Option<Shape>,
    /// Whether its centre lies on the window's border in the plane.
    pub is_cut: bool,
    pub centre: [f64; 3],
    /// The index of the level at which it was found, and its response there.
    pub level: usize,
    pub response: f64,
    /// That of the image at its centre.
    pub brightness: f64,
    /// Its height in standard deviations of the window's noise.
    significance: f64,
}

impl Blob {
    pub fn is_object(&self) -> bool {
        self.shape.is_some_and(|shape| shape.is_object)
    }

    pub fn squared_distance(&self, other: &Self) -> f64 {
        (0..3).map(|axis| (self.centre[axis] - other.centre[axis]).powi(2)).sum()
    }
}

pub struct Blobs {
    pub bright: Vec<Blob>,
    pub dark: Vec<Blob>,
    /// The standard deviation of a voxel's noise.
    pub noise: f64,
}

/// Voxels that are not finite count as `fill`, and not for the noise, which is at least `min_noise`.
pub fn find(window: &Volume, steps: [f64; 3], fill: f32, min_noise: f64) -> Blobs {
    let width = (window.shape[1] as f64 * steps[1]).max(window.shape[2] as f64 * steps[2]);
    let count = 2 + (2.0 * (width / 6.0).log2()).max(0.0) as usize;
    let level = |nth| Level::of(window, steps, fill, nth);
    let levels: Vec<_> = (0..count).into_par_iter().map(level).collect();
    let usual = pixel_noise(window).max(min_noise);
    let mut noise = levels[0].spread / levels[0].gain;
    let fine_noise = noise.min(1.5 * usual).max(min_noise);
    // Small, crowded nuclei fill even the finest level.
    if levels.iter().take(3).any(|level| level.is_skewed) {
        noise = fine_noise;
    }
    let noise = noise.max(min_noise);
    let [bright, dark] = [1.0, -1.0].map(|sign| {
        let extrema =
            levels.par_iter().flat_map_iter(|level| level.extrema(sign, noise, min_noise));
        let mut blobs = strongest(extrema.collect());
        // Shot noise grows with the light, so a bright part of the window has more than the usual.
        blobs.retain(|blob| {
            blob.significance > MAX_NOISE_RATIO * SIGNIFICANCE
                || blob.significance * usual
                    > LOCAL_SIGNIFICANCE * noise_around(window, steps, blob)
        });
        let stride = blobs.len() / SHAPES_JUDGED + 1;
        blobs.par_iter_mut().enumerate().for_each(|(rank, blob)| {
            let is_large = blob.radius > width / 10.0;
            if rank < SHAPES_JUDGED || rank % stride == 0 || is_large {
                let needs_edges = is_large || blob.is_cut;
                blob.shape = Some(Shape::of(blob, &levels, sign, fine_noise, needs_edges));
            }
            blob.brightness = levels[blob.level.saturating_sub(2)].brightness(blob.centre);
        });
        blobs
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

/// The pixel noise in the plane around a blob.
fn noise_around(window: &Volume, steps: [f64; 3], blob: &Blob) -> f64 {
    let shape: [_; 3] = from_fn(|axis| NOISE_BOX[axis].min(window.shape[axis]));
    let [z, y, x] = from_fn(|axis| {
        let centre = (blob.centre[axis] / steps[axis]) as usize;
        centre.saturating_sub(shape[axis] / 2).min(window.shape[axis] - shape[axis])
    });
    let rows = (y..y + shape[1]).flat_map(|y| window.row([z, y, x], shape[2]));
    pixel_noise(&Volume { shape, values: rows.copied().collect() })
}

/// Drops each blob that shares its place with a stronger one. Cut and whole blobs do not compete.
fn strongest(mut blobs: Vec<Blob>) -> Vec<Blob> {
    blobs.sort_by(|a, b| b.contrast.total_cmp(&a.contrast));
    let mut kept = Vec::<Blob>::new();
    for blob in blobs {
        let hides = |other: &Blob| {
            blob.squared_distance(other) < blob.radius.max(other.radius).powi(2)
                && other.is_cut == blob.is_cut
                && other.radius < MAX_HIDDEN_RATIO * blob.radius
        };
        if !kept.iter().any(hides) {
            kept.push(blob);
        }
    }
    kept
}

/// The index before `at`, `at` itself or that after it, for a `step` of 0, 1 or 2. The ends mirror.
fn mirrored(at: usize, step: usize, length: usize) -> usize {
    let index = (at + step).abs_diff(1);
    if index < length { index } else { length - 2 }
}

impl Level {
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
            f64::from(sign) * self.response_at(beside)
        };
        let own = at([1; 3]);
        if indices([3; 3]).any(|step| at(step) > own) {
            return None;
        }
        // A dome of uneven light raises the response around a blob as much as within it.
        let centre = from_fn(|axis| (place[axis] as f64 + 0.5) * self.voxel[axis]);
        let around = directions::<8>().map(|towards| {
            f64::from(sign) * self.response_at(self.place(along(centre, towards, 2.5 * self.sigma)))
        });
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
            shape: None,
            is_cut: (1..3).any(|axis| place[axis] == 0 || place[axis] + 1 == shape[axis]),
            centre,
            level: self.nth,
            response: own,
            brightness: 0.0,
            significance: SIGNIFICANCE * height / least,
        })
    }
}
