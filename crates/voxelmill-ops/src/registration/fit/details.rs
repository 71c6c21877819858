//! What is left of an image without the marks of its camera and optics, which two images share
//! whatever they show.

use std::array::from_fn;

use voxelmill_core::{Axis, DType, Result};
use voxelmill_engine::Image;

use crate::common::linear::Affine;
use crate::common::volume::{Volume, indices};
use crate::declare::Operation;
use crate::filter::rank::Percentile;
use crate::params::Footprint;
use crate::pointwise::calculate;

/// Repairs hot and dead pixels: those beyond their neighbours by four times the neighbours' range.
/// A spot with a deviation of 0.7 pixels or more never is.
pub fn without_spikes(image: &Image) -> Result<Image> {
    if image.info().dtype == DType::Bool {
        return Ok(image.clone());
    }
    let ranked = |percent: u32| {
        Percentile::new([(Axis::Y, 1), (Axis::X, 1)], percent)
            .footprint(Footprint::Box)
            .apply(image)
    };
    let (low, high) = (ranked(25)?, ranked(75)?);
    let range = "(float32(high) - low)";
    let beyond = "maximum(float32(image) - high, float32(low) - image)";
    calculate(
        &format!("where(({range} > 0) & ({beyond} > 4 * {range}), low, image)"),
        &[("image", image.into()), ("low", (&low).into()), ("high", (&high).into())],
    )
}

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

fn without_shading(mut volume: Volume) -> Volume {
    let finite = || volume.values.iter().filter(|value| value.is_finite());
    let count = finite().count();
    let mean = (finite().map(|&value| f64::from(value)).sum::<f64>() / count as f64) as f32;
    volume.values.iter_mut().for_each(|value| *value -= mean);
    // Gaps count as no departure from the trend so far, so it takes some rounds to bridge them.
    for _ in 0..if count == volume.values.len() { 1 } else { 4 } {
        let known = |&value: &f32| if value.is_finite() { value } else { 0.0 };
        let values = volume.values.iter().map(known).collect();
        let trend = trend(Volume { shape: volume.shape, values });
        volume.values.iter_mut().zip(trend.values).for_each(|(value, trend)| *value -= trend);
    }
    volume
}

/// What two images of one specimen share. Across modalities, that is where they have detail.
pub fn details(volume: Volume, active: [bool; 3], is_multimodal: bool) -> Volume {
    let gaps: Vec<_> = volume.values.iter().map(|value| !value.is_finite()).collect();
    let with_gaps = |mut volume: Volume, change: &dyn Fn(f32) -> f32| {
        for (value, &is_gap) in volume.values.iter_mut().zip(&gaps) {
            *value = if is_gap { f32::NAN } else { change(*value) };
        }
        volume
    };
    let volume = without_shading(volume);
    let lowest =
        volume.values.iter().filter(|value| value.is_finite()).fold(f32::MAX, |a, &b| a.min(b));
    let details = with_gaps(volume, &|value| (value - lowest).sqrt()).high_passed(active);
    if is_multimodal { with_gaps(details, &f32::abs).high_passed(active) } else { details }
}

/// `volume` through `map`, by linear interpolation and with zero outside.
pub fn sampled(volume: &Volume, map: &Affine, shape: [usize; 3]) -> Volume {
    let value = |at: [usize; 3]| {
        let place = map.map(at.map(|index| index as f64));
        if (0..3).any(|axis| !(-0.5..volume.shape[axis] as f64 - 0.5).contains(&place[axis])) {
            return 0.0;
        }
        let place = place.map(|at| at.max(0.0));
        let corner = |far: [usize; 3]| {
            let weight: f64 = (0..3)
                .map(|axis| [1.0 - place[axis].fract(), place[axis].fract()][far[axis]])
                .product();
            let at = from_fn(|axis| (place[axis] as usize + far[axis]).min(volume.shape[axis] - 1));
            weight as f32 * volume.values[volume.index(at)]
        };
        indices([volume.shape[0].min(2), 2, 2]).map(corner).sum()
    };
    Volume { shape, values: indices(shape).map(value).collect() }
}

/// The correlation of the fixed details with the moving ones through `map`, where they overlap.
pub fn agreement([fixed, moving]: &[Volume; 2], map: &Affine) -> f64 {
    let mut map = *map;
    if moving.shape[0] == 1 {
        (map.matrix[0], map.offset[0]) = ([0.0; 3], 0.0);
    }
    let moved = sampled(moving, &map, fixed.shape);
    let mut sums = [0.0; 3];
    for (&a, b) in fixed.values.iter().zip(moved.values).filter(|(a, b)| **a * b != 0.0) {
        sums = from_fn(|nth| sums[nth] + f64::from([a * b, a * a, b * b][nth]));
    }
    sums[0] / (sums[1] * sums[2]).sqrt().max(f64::MIN_POSITIVE)
}
