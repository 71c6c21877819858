//! The local maxima of the score, on the host. `peaks.cl` finds the same ones.

use std::array::from_fn;

use voxelmill_core::{Cancel, Region, Result};

use super::size::Size;

/// Indices along z, y and x, in the whole image.
pub type Place = [usize; 3];

/// How many times a peak moves to the middle of its flat top, along each axis in turn.
pub const CENTRING_ROUNDS: usize = 2;
/// A peak whose centre lies within this many sigmas of a higher one's is the same spot.
const SAME_SPOT: f64 = 1.5;
/// The nearest peaks within this many sigmas are fitted together with a spot.
const OVERLAPPING: f64 = 5.0;
const MAX_NEIGHBOURS: usize = 5;

/// A box of an image.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub region: Region,
    pub values: &'a [f32],
}

impl Block<'_> {
    /// The voxels of the block within `radius` of `place` along one axis.
    fn around(&self, place: Place, radius: [usize; 3], axis: usize) -> std::ops::Range<usize> {
        let range = self.region.range(2 + axis);
        place[axis].saturating_sub(radius[axis]).max(range.start)
            ..range.end.min(place[axis] + radius[axis] + 1)
    }

    fn index(&self, place: Place) -> usize {
        let Region { start, shape } = self.region;
        (0..3).fold(0, |index, axis| index * shape[2 + axis] + place[axis] - start[2 + axis])
    }

    fn at(&self, place: Place) -> f32 {
        self.values[self.index(place)]
    }

    /// The voxels around `centre` that a spot is fitted to, with NaN beyond the block.
    pub fn window(&self, centre: Place, size: &Size, to: &mut [f32]) {
        let radius = size.window();
        let [_, height, width] = size.window_shape();
        let [planes, rows, columns] = from_fn(|axis| self.around(centre, radius, axis));
        to.fill(f32::NAN);
        for place in planes.flat_map(|z| rows.clone().map(move |y| [z, y, columns.start])) {
            let [z, y, x] = from_fn(|axis| place[axis] + radius[axis] - centre[axis]);
            to[(z * height + y) * width + x..][..columns.len()]
                .copy_from_slice(&self.values[self.index(place)..][..columns.len()]);
        }
    }

    /// Whether no neighbour is higher, and none that comes earlier is as high.
    fn is_peak(&self, place: Place, step: [usize; 3]) -> bool {
        let own = self.index(place);
        let score = self.values[own];
        let columns = self.around(place, step, 2);
        self.around(place, step, 0).all(|z| {
            self.around(place, step, 1).all(|y| {
                let first = self.index([z, y, columns.start]);
                let mut others = self.values[first..][..columns.len()].iter().zip(first..);
                !others
                    .any(|(&other, index)| if index < own { other >= score } else { other > score })
            })
        })
    }

    /// The middle of the voxels around `peak` that equal it. The score of a saturated spot has its
    /// peaks on a ring, and this brings them together.
    fn centre(&self, peak: Place, reach: [usize; 3]) -> Place {
        let level = self.at(peak).to_bits();
        let mut centre = peak;
        for axis in (0..CENTRING_ROUNDS).flat_map(|_| (0..3).rev()) {
            let range = self.around(peak, reach, axis);
            let is_level = |&index: &usize| {
                let mut place = centre;
                place[axis] = index;
                self.at(place).to_bits() == level
            };
            let before = (range.start..centre[axis]).rev().take_while(is_level).count();
            let after = (centre[axis] + 1..range.end).take_while(is_level).count();
            centre[axis] = (2 * centre[axis] + after - before) / 2;
        }
        centre
    }
}

#[derive(Clone, Copy)]
pub struct Peak {
    pub place: Place,
    /// The middle of its flat top, if it has one.
    pub centre: Place,
    pub score: f32,
}

/// The peaks in `region` whose score is above `threshold`, in C order.
pub fn find(
    [scores, values]: [Block<'_>; 2],
    region: &Region,
    size: &Size,
    threshold: f32,
    cancel: &Cancel,
) -> Result<Vec<Peak>> {
    const CHUNK: usize = 32;
    let step = size.step();
    let mut peaks = Vec::new();
    for [z, y] in region.range(2).flat_map(|z| region.range(3).map(move |y| [z, y])) {
        cancel.check()?;
        let row = &scores.values[scores.index([z, y, region.start[4]])..][..region.shape[4]];
        for (chunk, first) in row.chunks(CHUNK).zip(region.range(4).step_by(CHUNK)) {
            if chunk.iter().map(|&score| u32::from(score > threshold)).sum::<u32>() == 0 {
                continue;
            }
            for (&score, x) in chunk.iter().zip(first..) {
                let place = [z, y, x];
                // Most voxels above the threshold lie on a slope along x.
                let within = x - region.start[4];
                let is_lower = |at: usize| row.get(at).is_some_and(|&other| other > score);
                let is_on_slope =
                    || step[2] > 0 && (is_lower(within + 1) || is_lower(within.wrapping_sub(1)));
                if score > threshold && !is_on_slope() && scores.is_peak(place, step) {
                    peaks.push(Peak { place, centre: values.centre(place, size.reach()), score });
                }
            }
        }
    }
    Ok(peaks)
}

/// Where the spots that overlap `own` lie, from its centre. None if `own` is a lower peak of
/// another's spot. `peaks` are in C order, and include all within reach.
pub fn neighbours(own: &Peak, peaks: &[Peak], size: &Size) -> Option<Vec<[f64; 3]>> {
    let reach = size.reach();
    let low: Place = from_fn(|axis| own.place[axis].saturating_sub(reach[axis]));
    let high: Place = from_fn(|axis| own.place[axis] + reach[axis]);
    let offset = |from: &Peak, to: &Peak| -> [f64; 3] {
        from_fn(|axis| to.centre[axis] as f64 - from.centre[axis] as f64)
    };
    let is_hidden_by = |one: &Peak, other: &Peak| {
        let offset = offset(one, other);
        (other.score, other.place) > (one.score, one.place)
            && (size.distance(offset) < SAME_SPOT || offset.iter().all(|step| step.abs() <= 1.0))
    };
    let mut near = Vec::new();
    let mut rest = &peaks[peaks.partition_point(|peak| peak.place < low)..];
    // Each search skips to the next row of the box that has a peak at or beyond the box's left side.
    while let Some(peak) = rest.first().filter(|peak| peak.place <= high) {
        let [z, y, x] = peak.place;
        let next = if y < low[1] {
            [z, low[1], low[2]]
        } else if y > high[1] {
            [z + 1, low[1], low[2]]
        } else if x < low[2] {
            [z, y, low[2]]
        } else if x > high[2] {
            [z, y + 1, low[2]]
        } else {
            near.push(peak);
            [z, y, x + 1]
        };
        rest = &rest[rest.partition_point(|peak| peak.place < next)..];
    }
    if near.iter().any(|other| is_hidden_by(own, other)) {
        return None;
    }
    let is_other = |peak: &&&Peak| {
        peak.place != own.place && !near.iter().any(|other| is_hidden_by(peak, other))
    };
    let mut offsets: Vec<_> = near.iter().filter(is_other).map(|peak| offset(own, peak)).collect();
    offsets.retain(|&offset| size.distance(offset) <= OVERLAPPING);
    offsets.sort_by(|&a, &b| size.distance(a).total_cmp(&size.distance(b)));
    offsets.truncate(MAX_NEIGHBOURS);
    Some(offsets)
}
