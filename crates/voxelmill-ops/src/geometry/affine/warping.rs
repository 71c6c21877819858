//! Resampling for other families, through a map that may bend.

use std::sync::Arc;

use voxelmill_core::{DType, Result};
use voxelmill_engine::Image;

use super::Sampling;
use super::field::Field;
use super::maps::Map;
use crate::common::edge::Edge;
use crate::common::linear::Affine;
use crate::convert::converted;
use crate::params::Interpolation;
use crate::pointwise::calculate;

#[derive(Clone, Copy)]
pub struct Outside {
    pub value: f64,
    /// How far beyond the middles of its outer voxels the image still counts.
    pub margin: [f64; 3],
}

/// The voxel `o` of the result takes the input's value at `affine(o) + field(o)`.
pub struct Warping {
    pub affine: Affine,
    pub field: Option<Arc<Field>>,
    pub shape: [usize; 3],
    /// Without it, the input is mirrored.
    pub outside: Option<Outside>,
}

impl Warping {
    pub fn apply(
        &self,
        name: &'static str,
        image: &Image,
        order: Interpolation,
        result: DType,
    ) -> Result<Image> {
        let sampling = Sampling {
            name,
            order: order as usize,
            edge: Edge::Reflect,
            outside: self.outside.map_or(0.0, |outside| outside.value),
            margin: self.outside.map(|outside| outside.margin),
            field: self.field.clone(),
            result,
        };
        sampling.resample(
            image,
            &Map { matrix: self.affine.matrix, offset: self.affine.offset, shape: self.shape },
        )
    }

    /// In the image's own type, with as little blur as can be. Labels and masks take the nearest voxel.
    pub fn apply_to_values(&self, name: &'static str, image: &Image) -> Result<Image> {
        let info = image.info();
        if info.is_labels || info.dtype == DType::Bool {
            return self.apply(name, image, Interpolation::Nearest, info.dtype);
        }
        // A spline would carry NaN, and the step to an empty corner, far into the data.
        let is_plain = !info.dtype.is_float() && info.coverage.is_none();
        let order = if is_plain { Interpolation::Cubic } else { Interpolation::Linear };
        saturated(&self.apply(name, image, order, DType::F32)?, info.dtype)
    }
}

impl Field {
    /// The displacements as the linear part of `affine` maps them.
    pub fn through_matrix(mut self, affine: &Affine) -> Self {
        let linear = Affine { offset: [0.0; 3], ..*affine };
        for by in &mut self.values {
            *by = linear.map(by.map(f64::from)).map(|by| by as f32);
        }
        self
    }
}

/// As `converted`, for floats that may overshoot the type a little, which is not worth a warning.
fn saturated(image: &Image, to: DType) -> Result<Image> {
    if to.is_float() {
        return converted(image, to);
    }
    let bits = 8 * to.size() as i32 - i32::from(to.is_signed_integer());
    let high = (2_f64.powi(bits) as f32).next_down().floor();
    let low = if to.is_signed_integer() { -high - 1.0 } else { 0.0 };
    let values =
        [("image", image.into()), ("low", f64::from(low).into()), ("high", f64::from(high).into())];
    converted(&calculate("minimum(maximum(image, low), high)", &values)?, to)
}
