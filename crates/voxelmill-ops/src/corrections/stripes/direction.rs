//! The direction along which fine detail keeps its sign.

use rayon::prelude::*;
use voxelmill_core::{Axis, Result, host};
use voxelmill_engine::Image;

use super::valleys::are_shadows;
use crate::common::linear::quantile;
use crate::common::volume::{Volume, dot, indices};
use crate::declare::Operation;
use crate::slice::Slice;
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;

const SIDE: usize = 512;
const CROPS: usize = 6;
/// All directions are tried over this many lines, and those near the best one over all.
const SHORT: usize = 128;
/// How many times the usual direction's score the stripes must have.
const STANDS_OUT: f64 = 1.5;

/// In degrees, from crops that lie along a diagonal of the image. None if none has shadows.
pub fn measured(logs: &Image) -> Result<Query<Option<f64>>> {
    let info = logs.info();
    let region = |nth: usize| {
        [1, 1, 1, SIDE, SIDE].into_iter().zip(Axis::ALL).map(move |(most, axis)| {
            let length = info.shape[axis.index()].min(most);
            let room = info.shape[axis.index()] - length;
            let start = (room * (2 * nth + 1) + CROPS) / (2 * CROPS);
            (axis, start..start + length)
        })
    };
    let mut regions: Vec<Vec<_>> = (0..CROPS).map(|nth| region(nth).collect()).collect();
    regions.dedup();
    let crop = |region: Vec<_>| {
        let ranges = region.into_iter().filter(|(axis, _)| info.axes.contains(*axis));
        sample(
            &ranges
                .fold(Slice::new(), |slice, (axis, range)| slice.and(axis, range))
                .apply(logs)?,
            [1; 3],
        )
    };
    let crops: Vec<_> = regions.into_iter().map(crop).collect::<Result<_>>()?;
    let shape = crops[0].shape;
    Ok(Query::ask(crops, move |found| {
        let judge = |bytes: &&[u8]| {
            Ok(best(Volume { shape: [1, shape[3], shape[4]], values: assembled(bytes, shape, 1)? }))
        };
        let mut judged: Vec<_> =
            host::in_pool(|| found.par_iter().map(judge).collect::<Result<_>>())?;
        judged.retain(|direction| direction.clarity > STANDS_OUT);
        judged.sort_by(|a, b| b.clarity.total_cmp(&a.clarity));
        let clearest = judged.iter().find(|each| are_shadows(&each.logs, each.slope));
        Ok(Query::Answered(clearest.map(|direction| direction.angle)))
    }))
}

/// The direction of a crop.
struct Direction {
    /// How many times the usual direction's score it has.
    clarity: f64,
    angle: f64,
    /// The crop, transposed if need be so that its stripes move `slope` columns a row.
    logs: Volume,
    slope: f64,
}

fn transposed(plane: &Volume) -> Volume {
    let [_, height, width] = plane.shape;
    let values = indices([1, width, height]).map(|[_, x, y]| plane.values[y * width + x]).collect();
    Volume { shape: [1, width, height], values }
}

fn best(plane: Volume) -> Direction {
    let mut signs = plane.clone().blurred(2.0, [0.0; 3], [false, true, true]);
    for (low, value) in signs.values.iter_mut().zip(&plane.values) {
        *low = f32::from(value - *low > 1e-4) - f32::from(*low - value > 1e-4);
    }
    let views = [transposed(&signs), signs];
    let slopes = (-48..=48).map(|step| f64::from(step) / 48.0);
    let tried: Vec<_> = (0..2)
        .flat_map(|view| slopes.clone().map(move |slope| (view, slope)))
        .map(|(view, slope)| (coherence(&views[view], slope, SHORT), view, slope))
        .collect();
    let usual = quantile(tried.iter().map(|each| each.0), 0.5);
    let (score, view, rough) =
        tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let near = (-12..=12).map(|step| rough + f64::from(step) / 768.0);
    let near = near.map(|slope| (coherence(&views[view], slope, SIDE), slope));
    let (finest, slope) = near.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    // Stripes that fan out about an axis are best taken along it.
    let is_upright = slope.abs() < 0.06 && coherence(&views[view], 0.0, SIDE) > 0.5 * finest;
    let slope = if is_upright { 0.0 } else { slope };
    let tilt = slope.atan().to_degrees();
    let (angle, logs) = if view == 0 { (-tilt, transposed(&plane)) } else { (90.0 + tilt, plane) };
    Direction { clarity: score / usual.max(1e-9), angle, logs, slope }
}

/// The energy of the sums down lines that move `slope` columns a row, over runs of `rows`.
fn coherence(signs: &Volume, slope: f64, rows: usize) -> f64 {
    let width = signs.shape[2];
    let energy = |run: &[f32]| {
        let mut sums = vec![0.0; width + 4 * rows];
        for (y, row) in run.chunks(width).enumerate() {
            let first = (2.0 * rows as f64 - slope * y as f64).round() as usize;
            sums[first..].iter_mut().zip(row).for_each(|(sum, sign)| *sum += sign);
        }
        dot(&sums, &sums)
    };
    signs.values.chunks(rows * width).map(energy).sum()
}
