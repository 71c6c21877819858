//! Whether the edges in a window curve around what is bright or around what is dark.
//!
//! Nuclei are convex, and the spaces between them are not. That holds for few nuclei and for many,
//! so it tells them from their background where the histogram cannot.

use std::array::from_fn;

use super::levels::Means;
use crate::common::linear::quantile;
use crate::common::volume::{Volume, indices};

/// Nine in ten of the squared slopes of noise are less than this many times their lower quartile.
const NOISE_QUARTILES: f64 = 8.0;

/// From -1 if all edges curve around the dark to 1 if all curve around the bright, after a blur of
/// `sigma`. An edge counts by the square of its slope, less that of the noise. Voxels that are not
/// finite count as `fill`.
pub fn convexity(windows: &[Volume], steps: [f64; 3], fill: f32, sigma: f64) -> f64 {
    let mut edges = Vec::new();
    for window in windows {
        let means = Means::of(window, steps, fill, sigma);
        let smooth = means.blurred(sigma);
        let [depth, height, width] = smooth.shape;
        for [z, y, _] in indices([depth, height.saturating_sub(2), 1]) {
            let rows: [_; 3] = from_fn(|nth| smooth.row([z, y + nth, 0], width));
            for x in 0..width.saturating_sub(2) {
                let at = |dy: usize, dx: usize| f64::from(rows[dy][x + dx]);
                let along_y = (at(2, 1) - at(0, 1)) / 2.0;
                let along_x = (at(1, 2) - at(1, 0)) / 2.0;
                let yy = at(0, 1) + at(2, 1) - 2.0 * at(1, 1);
                let xx = at(1, 0) + at(1, 2) - 2.0 * at(1, 1);
                let yx = (at(0, 0) + at(2, 2) - at(0, 2) - at(2, 0)) / 4.0;
                // This has the sign of the curvature of the contour line.
                let bend =
                    2.0 * along_y * along_x * yx - yy * along_x.powi(2) - xx * along_y.powi(2);
                let weight =
                    (along_y / means.voxel[1]).powi(2) + (along_x / means.voxel[2]).powi(2);
                edges.push((weight, bend));
            }
        }
    }
    let noise = NOISE_QUARTILES * quantile(edges.iter().map(|edge| edge.0), 0.25);
    let mut votes = 0.0;
    let mut total = f64::MIN_POSITIVE;
    for (weight, bend) in edges.into_iter().filter(|edge| edge.0 > noise) {
        votes += if bend == 0.0 { 0.0 } else { (weight - noise).copysign(bend) };
        total += weight - noise;
    }
    votes / total
}
