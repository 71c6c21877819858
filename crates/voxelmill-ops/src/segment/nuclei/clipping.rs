//! Whether an image shows only the peaks of its noise, because a subtraction cut off the rest.
//!
//! Those peaks are islands in a flat ground, and seem far above the noise. But their heights are
//! about exponential, down to nothing. Nuclei have a typical height, or else tower over the islands.

use std::ops::Range;

use super::population::Population;
use crate::common::linear::quantile;
use crate::common::volume::Volume;

/// The lower quartile of the heights over the upper one. It is 0.21 if they are exponential.
const QUARTILE_RATIO: Range<f64> = 0.07..0.36;
/// The blobs of noise have at most this many times the upper quartile as their contrast.
const MAX_CONTRAST: f64 = 2.5;
/// And at most this radius, after a blur with a sigma of three pixels.
const MAX_RADIUS: f64 = 4.5;
const MIN_ISLANDS: usize = 10;

/// The islands rise from `ground`, or sink from it if `sign` is -1. `quantum` is the step between values.
pub fn is_noise(
    blobs: &Population,
    windows: &[Volume],
    ground: f32,
    sign: f32,
    quantum: f64,
) -> bool {
    if blobs.radius > MAX_RADIUS {
        return false;
    }
    let heights = windows.iter().flat_map(|window| island_heights(window, ground, sign));
    let heights: Vec<_> = heights.map(|height| f64::from(height) - quantum / 2.0).collect();
    let [lower, upper] = [0.25, 0.75].map(|share| quantile(heights.iter().copied(), share));
    heights.len() >= MIN_ISLANDS
        && QUARTILE_RATIO.contains(&(lower / upper))
        && blobs.contrast < MAX_CONTRAST * upper
}

/// The height of each connected part of the window that is off the ground. Where those of a stack
/// join into one, they are taken plane by plane.
fn island_heights(window: &Volume, ground: f32, sign: f32) -> Vec<f32> {
    let mut found = islands(window, ground, sign, 0);
    let all: usize = found.iter().map(|island| island.voxels).sum();
    if window.shape[0] > 1 && found.iter().any(|island| 2 * island.voxels > all) {
        found = islands(window, ground, sign, 1);
    }
    found.into_iter().map(|island| island.height).collect()
}

#[derive(Default)]
struct Island {
    height: f32,
    voxels: usize,
}

/// They are connected along `first_axis` and those after it.
fn islands(window: &Volume, ground: f32, sign: f32, first_axis: usize) -> Vec<Island> {
    let [_, height, width] = window.shape;
    let strides = [height * width, width, 1];
    let mut unseen: Vec<_> = window.values.iter().map(|value| sign * (value - ground)).collect();
    let mut islands = Vec::new();
    let mut front = Vec::new();
    for start in 0..unseen.len() {
        let mut island = Island::default();
        front.push(start);
        while let Some(index) = front.pop() {
            let own = std::mem::take(&mut unseen[index]);
            if own > 0.0 {
                island = Island { height: island.height.max(own), voxels: island.voxels + 1 };
                for (stride, length) in strides.into_iter().zip(window.shape).skip(first_axis) {
                    let at = index / stride % length;
                    front.extend((at > 0).then(|| index - stride));
                    front.extend((at + 1 < length).then_some(index + stride));
                }
            }
        }
        islands.extend((island.voxels > 0).then_some(island));
    }
    islands
}
