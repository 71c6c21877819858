//! Smooth shading, such as vignetting. It stays with the optics, so a place of the specimen lies on
//! another slope of it in each image, and the difference pulls a dim specimen aside.

use std::array::from_fn;

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::details::{Products, sampled};
use super::pyramid::{Binned, Level};
use crate::common::linear::Affine;
use crate::common::volume::{Volume, indices};
use crate::geometry::Warping;
use crate::params::Interpolation;
use crate::pointwise::calculate;

/// Trends are shading if no more than this share of the images' mismatch is left without them.
const MISMATCH_LEFT: f64 = 0.95;
/// A trend is continued by this many voxels, since finer levels reach further than the coarsest.
const MARGIN: usize = 2;

/// Orthonormal polynomials on a line of voxels, up to a degree of four on a long one.
fn polynomials(length: usize) -> Vec<Vec<f32>> {
    let mut found: Vec<Vec<f32>> = Vec::new();
    for degree in 0..=(length / 8).min(4) {
        let power = |at: usize| (2.0 * at as f32 / length as f32 - 1.0).powi(degree as i32);
        let mut next: Vec<_> = (0..length).map(power).collect();
        for lower in &found {
            let share: f32 = lower.iter().zip(&next).map(|(a, b)| a * b).sum();
            next.iter_mut().zip(lower).for_each(|(value, lower)| *value -= share * lower);
        }
        let norm = next.iter().map(|value| value * value).sum::<f32>().sqrt();
        found.push(next.into_iter().map(|value| value / norm).collect());
    }
    found
}

/// The nearest product of such polynomials.
fn trend(mut volume: Volume) -> Volume {
    for axis in 0..3 {
        let (basis, length) = (polynomials(volume.shape[axis]), volume.shape[axis]);
        let stride: usize = volume.shape[axis + 1..].iter().product();
        for start in indices(from_fn(|each| if each == axis { 1 } else { volume.shape[each] })) {
            let first = volume.index(start);
            let line = &mut volume.values[first..];
            let share = |term: &Vec<f32>| (0..length).map(|at| term[at] * line[at * stride]).sum();
            let shares: Vec<f32> = basis.iter().map(share).collect();
            for at in 0..length {
                line[at * stride] =
                    basis.iter().zip(&shares).map(|(term, share)| term[at] * share).sum();
            }
        }
    }
    volume
}

/// The volume less its trend, and the trend.
pub fn without_trend(mut volume: Volume) -> (Volume, Volume) {
    let finite = || volume.values.iter().filter(|value| value.is_finite());
    let count = finite().count();
    let mean = (finite().map(|&value| f64::from(value)).sum::<f64>() / count as f64) as f32;
    volume.values.iter_mut().for_each(|value| *value -= mean);
    let mut total = Volume { shape: volume.shape, values: vec![mean; volume.values.len()] };
    // Gaps count as no departure from the trend so far, so it takes some rounds to bridge them.
    for _ in 0..if count == volume.values.len() { 1 } else { 4 } {
        let known = |&value: &f32| if value.is_finite() { value } else { 0.0 };
        let values = volume.values.iter().map(known).collect();
        let trend = trend(Volume { shape: volume.shape, values });
        for ((value, total), trend) in
            volume.values.iter_mut().zip(&mut total.values).zip(trend.values)
        {
            *value -= trend;
            *total += trend;
        }
    }
    (volume, total)
}

/// The levels without the trends of the coarsest `volumes`, if those match better through `map`
/// without them. A trend that is the specimen's own moves with it, and stays. `parts` is what
/// [`without_trend`] gives for each volume.
pub fn levelled(
    levels: &[Level],
    volumes: &[Volume; 2],
    parts: [(Volume, Volume); 2],
    map: &Affine,
) -> Result<Vec<Level>> {
    let [(fixed, fixed_trend), (moving, moving_trend)] = parts;
    let mut levels = levels.to_vec();
    if mismatch(&[fixed, moving], map) < MISMATCH_LEFT * mismatch(volumes, map) {
        let coarsest = levels[0].clone();
        let [fixed_trend, moving_trend] = [fixed_trend, moving_trend].map(continued);
        for level in &mut levels {
            subtract(&mut level.fixed, &fixed_trend, &coarsest.fixed)?;
            subtract(&mut level.moving, &moving_trend, &coarsest.moving)?;
        }
    }
    Ok(levels)
}

/// How much of the fixed image's slopes within planes the moving one's do not explain.
fn mismatch([fixed, moving]: &[Volume; 2], map: &Affine) -> f64 {
    let moved = sampled(moving, map, fixed.shape).values;
    let mut sums = Products::default();
    for (index, at) in indices(fixed.shape).enumerate() {
        for (axis, stride) in [(1, fixed.shape[2]), (2, 1)] {
            // Slopes over several voxels have less noise.
            let other = index + 4 * stride;
            if at[axis] + 4 < fixed.shape[axis] && moved[index] != 0.0 && moved[other] != 0.0 {
                sums.add(fixed.values[other] - fixed.values[index], moved[other] - moved[index]);
            }
        }
    }
    sums.unexplained()
}

/// With a margin along y and x in which it keeps its slope.
fn continued(trend: Volume) -> Volume {
    [1, 2].into_iter().fold(trend, |trend, axis| {
        let last = trend.shape[axis] - 1;
        let mut shape = trend.shape;
        shape[axis] += 2 * MARGIN;
        let value = |at: [usize; 3]| {
            let own = |index: usize| {
                let mut at = at;
                at[axis] = index.min(last);
                trend.values[trend.index(at)]
            };
            let place = at[axis] as f32 - MARGIN as f32;
            let before = (place as usize).min(last.saturating_sub(1));
            own(before) + (place - before as f32) * (own(before + 1) - own(before))
        };
        Volume { shape, values: indices(shape).map(value).collect() }
    })
}

/// Takes the continued `trend` of the `coarsest` level from `binned`.
fn subtract(binned: &mut Binned, trend: &Volume, coarsest: &Binned) -> Result<()> {
    let mut info = binned.image.info().clone();
    info.shape[2..].copy_from_slice(&trend.shape);
    let affine = binned
        .to_image()
        .then(&coarsest.to_image().inverse())
        .then(&Affine::scaling([1.0; 3], [0.0, MARGIN as f64, MARGIN as f64]));
    let dtype = info.dtype;
    let shading = Warping { affine, field: None, shape: binned.shape, outside: None }
        .apply(
            "shading",
            &Image::of_values(info, trend.values.clone()),
            Interpolation::Linear,
            dtype,
        )?
        .with_info(binned.image.info().clone())?;
    let values = [("image", (&binned.image).into()), ("shading", (&shading).into())];
    binned.image = calculate("image - shading", &values)?;
    Ok(())
}
