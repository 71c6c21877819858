//! Squared Euclidean distances as whole numbers, so that every comparison is exact.

use std::array::from_fn;

use voxelmill_core::{Axis, Error, ImageInfo, Result};

use crate::declare::Call;
use crate::params::{Sizes, Unit};
use crate::segment::{Z, dimensions};

/// The cost from corner to corner stays below two to this power.
const COST_BITS: f64 = 62.0;
/// The most that rounding may change a weight.
const TOLERANCE: f64 = 1e-6;

/// A cost is the sum over z, y and x of a weight times the squared offset.
#[derive(Clone, Copy)]
pub struct Metric {
    pub weights: [u64; 3],
    /// The squared distance that a cost of one stands for.
    pub unit: f64,
    /// The relative error of the weights from rounding.
    error: f64,
    lengths: [usize; 3],
}

impl Metric {
    pub fn new(
        sampling: Option<&Sizes>,
        unit: Unit,
        info: &ImageInfo,
        call: &Call<'_>,
    ) -> Result<Self> {
        dimensions(call, info)?;
        Self::of_steps(call, info, steps(sampling, unit, info, call)?)
    }

    /// From the distance between neighbours along z, y and x.
    pub fn of_steps(call: &Call<'_>, info: &ImageInfo, steps: [f64; 3]) -> Result<Self> {
        let lengths: [_; 3] = from_fn(|axis| info.shape[Z + axis]);
        let finest =
            (0..3).filter(|&axis| lengths[axis] > 1).map(|axis| steps[axis]).reduce(f64::min);
        let finest = finest.unwrap_or(1.0);
        let ratios: [_; 3] =
            from_fn(|axis| if lengths[axis] > 1 { (steps[axis] / finest).powi(2) } else { 1.0 });
        let diagonal: f64 =
            (0..3).map(|axis| ratios[axis] * (lengths[axis].max(1) as f64).powi(2)).sum();
        // A power of two, so that whole ratios stay exact.
        let scale = (COST_BITS - diagonal.log2()).floor().exp2();
        let weights = ratios.map(|ratio| (ratio * scale).round() as u64);
        let errors = (0..3).map(|axis| (weights[axis] as f64 / (ratios[axis] * scale) - 1.0).abs());
        let error = errors.fold(0.0, f64::max);
        let unit = finest * finest / scale;
        if scale >= 1.0 && error <= TOLERANCE && unit.is_normal() {
            return Ok(Self { weights, unit, error, lengths });
        }
        Err(Error::input(format!(
            "{}: the image is too long, or its spacing too extreme, for exact distances. Check the spacing, or work on a part of the image.",
            call.operation()
        )))
    }

    /// The highest cost within `distance`. A cost that exceeds it only through rounding counts as
    /// within.
    pub fn cost_of(&self, distance: f64) -> u64 {
        (distance * distance / self.unit * (1.0 + self.error + 1e-12)).min(COST_BITS.exp2()) as u64
    }

    /// The longest offset along each axis that costs no more than `cost`.
    pub fn reach(&self, cost: u64) -> [usize; 3] {
        from_fn(|axis| {
            ((cost / self.weights[axis]).isqrt() as usize).min(self.lengths[axis].saturating_sub(1))
        })
    }
}

/// The distance between neighbours along z, y and x.
fn steps(
    sampling: Option<&Sizes>,
    unit: Unit,
    info: &ImageInfo,
    call: &Call<'_>,
) -> Result<[f64; 3]> {
    let in_microns = unit == Unit::Microns;
    let given = match (sampling, in_microns) {
        (Some(_), true) => {
            return Err(call.refuse(
                "sampling",
                "left out when unit is \"um\", which uses the image's spacing",
            ));
        }
        (Some(sampling), false) => Some(sampling.in_pixels(unit, info, call.blame("sampling"))?),
        (None, _) => None,
    };
    let mut steps = [1.0; 3];
    for (at, axis) in Axis::SPATIAL.into_iter().enumerate() {
        if !info.axes.contains(axis) {
            continue;
        }
        if let Some(given) = given {
            if given[at] == 0.0 {
                return Err(call.refuse(
                    "sampling",
                    &format!("positive along each of the axes \"{}\"", info.axes.spatial()),
                ));
            }
            steps[at] = given[at];
        } else if in_microns && info.shape[axis.index()] > 1 {
            steps[at] = info.spacing[axis.index()].ok_or_else(|| {
                Error::input(format!(
                    "{}: distances in µm need the spacing along {axis}, which is unknown. Give spacing to open or lazy (--spacing), or use pixels.",
                    call.operation()
                ))
            })?;
        }
    }
    Ok(steps)
}
