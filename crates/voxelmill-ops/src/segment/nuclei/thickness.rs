//! The radius of the nuclei in a mask, from the largest discs that fit in it.
//!
//! Blobs misjudge a lobe, a clump and a nucleus that the border cuts. Among many nuclei those errors
//! cancel. Among a few, the discs are the better guide.

use crate::common::volume::{Volume, indices};

/// What is nowhere deeper than this many pixels is a speck.
const MIN_DEPTH: f32 = 1.5;

/// The geometric mean of the discs' radii, weighted by their areas within the plane. `depths` is a plane of distances
/// from the background.
pub fn radius(depths: &Volume, steps: [f64; 3]) -> Option<f64> {
    let [_, height, width] = depths.shape;
    let is_peak = |&([_, y, x], depth): &([usize; 3], f32)| {
        let beside = |[_, dy, dx]: [usize; 3]| {
            let near = |at: usize, length: usize| at.saturating_sub(1).min(length - 1);
            depths.values[depths.index([0, near(y + dy, height), near(x + dx, width)])]
        };
        depth > MIN_DEPTH && indices([1, 3, 3]).all(|step| beside(step) <= depth)
    };
    let all = indices(depths.shape).zip(depths.values.iter().copied());
    let mut peaks: Vec<_> = all.filter(is_peak).collect();
    peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut discs = Vec::<([usize; 3], f64)>::new();
    for (place, depth) in peaks {
        let covers = |(centre, radius): &([usize; 3], f64)| {
            let [y, x] = [1, 2].map(|axis| centre[axis].abs_diff(place[axis]) as f64 * steps[axis]);
            y.hypot(x) <= *radius
        };
        if !discs.iter().any(covers) {
            discs.push((place, depth.into()));
        }
    }
    let visible_area = |(centre, radius): &([usize; 3], f64)| {
        let [height, width] = [1, 2].map(|axis| {
            let room = [centre[axis], depths.shape[axis] - 1 - centre[axis]];
            room.into_iter().map(|voxels| radius.min(voxels as f64 * steps[axis])).sum::<f64>()
        });
        height * width
    };
    let area: f64 = discs.iter().map(visible_area).sum();
    let logs: f64 = discs.iter().map(|disc| visible_area(disc) * disc.1.ln()).sum();
    (area > 0.0).then(|| (logs / area).exp())
}
