//! Morphological reconstruction, and the maxima of a given height that follow from it.

use voxelmill_core::{DType, ImageInfo, Result};
use voxelmill_engine::Image;

use super::flood::{Flood, Rule};
use super::{connectivity, on_grid_of};
use crate::common::keys::Order;
use crate::convert::converted;
use crate::declare::{Call, Choice, Operation, operation};
use crate::fill::{Fill, filled, with_fill_of};
use crate::pointwise::{self, by_volume, calculate, common_type, limits};
use crate::slice::relabel;
use crate::statistics::{Quantity, with_quantities};

/// Which way a reconstruction goes.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReconstructionMethod {
    /// High values spread, but never above the mask.
    Dilation,
    /// Low values spread, but never below the mask.
    Erosion,
}

/// Spread the values of a seed image as far as a mask allows, as scikit-image does.
///
/// The result has a type that holds both images. Nothing spreads through NaN in the mask.
///
/// # Input
/// The values that spread. Where one lies beyond the mask, it starts from the mask's value.
///
/// # Examples
/// ```python
/// >>> vm.reconstruction(np.array([0, 4, 0, 0, 0]), np.array([3, 5, 5, 1, 6])).tolist()
/// [3, 4, 4, 1, 1]
/// ```
#[operation(by_timepoint, input = "seed")]
pub struct Reconstruction {
    /// Of the same shape: the limit of each voxel.
    #[param(role = Alike)]
    pub mask: Image,
    /// Whether high or low values spread.
    #[param(default = ReconstructionMethod::Dilation, positional)]
    pub method: ReconstructionMethod,
    /// Along how many axes at once two neighbours may differ; all by default.
    #[param(min = 1, advanced)]
    #[param(expected = "a whole number from 1 to the number of spatial axes")]
    pub connectivity: Option<usize>,
}

impl Operation for Reconstruction {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let mask = on_grid_of(("the seed", image), ("the mask", &self.mask), call)?;
        let dtype = common_type(image.info().dtype, mask.info().dtype);
        let is_labels = image.info().is_labels && dtype == image.info().dtype;
        let result = ImageInfo { is_labels, ..image.info().with_dtype(dtype) };
        let [lowest, highest] = limits(dtype);
        let (order, barrier) = match self.method {
            ReconstructionMethod::Dilation => (Order::descending(dtype), lowest),
            ReconstructionMethod::Erosion => (Order::ascending(dtype), highest),
        };
        // Nothing spreads through the empty corners of either image.
        let mask = filled(&converted(&mask, dtype)?, barrier.clone())?;
        let mask = match result.coverage {
            Some(_) => filled(&relabel(&mask, result.clone())?, barrier)?,
            None => mask,
        };
        let connectivity = connectivity(self.connectivity, &result, call)?;
        let name = call.operation();
        let flood = Flood { name, rule: Rule::Reconstruction, dtype, order, connectivity, result };
        let spread = flood.apply(&[mask, converted(image, dtype)?])?;
        with_fill_of(image, &spread, Fill::Zero)
    }
}

/// Mark the peaks that stand `h` or more above the pass to a higher one, as scikit-image does.
///
/// The highest peak counts if the image's range is at least `h`. Peaks of equal height all count.
///
/// # Input
/// The result is a boolean mask of the same shape.
///
/// # Examples
/// ```python
/// >>> vm.h_maxima(np.array([0, 5, 4, 6, 1, 4, 0]), 3).tolist()
/// [False, False, False, True, False, True, False]
/// ```
#[operation(by_timepoint, menus = &["segmentation"], title = "Prominent maxima")]
pub struct HMaxima {
    /// The least height of a peak above its pass.
    #[param(above = 0, start = 10)]
    pub h: f64,
    /// Along how many axes at once two neighbours may differ; all by default.
    #[param(min = 1, advanced)]
    #[param(expected = "a whole number from 1 to the number of spatial axes")]
    pub connectivity: Option<usize>,
}

impl Operation for HMaxima {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let connectivity = connectivity(self.connectivity, image.info(), call)?;
        let image = image.uploaded_once()?;
        let peaks = prominent(&image, self.h, connectivity)?;
        let h = self.h;
        let inputs = [image.clone(), peaks.clone()];
        with_quantities(&inputs, &[Quantity::Minimum, Quantity::Maximum], move |values| {
            let ranges = values[0].iter().zip(&values[1]).map(|(low, high)| high - low);
            let counts = by_volume(image.info(), ranges.map(|range| f64::from(range >= h)));
            calculate("peaks & (counts > 0)", &[("peaks", (&peaks).into()), ("counts", counts)])
        })
    }
}

/// The voxels that lie `h` above the reconstruction of `image` less `h`.
pub fn prominent(image: &Image, h: f64, connectivity: usize) -> Result<Image> {
    let dtype = match image.info().dtype {
        DType::Bool => DType::U8,
        DType::F16 => DType::F32,
        dtype => dtype,
    };
    let image = &converted(image, dtype)?;
    // An integer is at least h exactly if it is at least h rounded up.
    let h = if dtype.is_float() { h } else { h.ceil() };
    let height = pointwise::scalar(h, dtype).unwrap_or(h.into());
    let [lowest, _] = limits(dtype);
    // As in scikit-image, floats go a little lower, so that rounding cannot lose a peak.
    let (lowered, margin) = match dtype {
        DType::F32 => ("image - h - margin * abs(image)", 2e-6),
        DType::F64 => ("image - h - margin * abs(image)", 2e-15),
        _ => ("maximum(image - h, lowest)", 0.0),
    };
    let terms = [
        ("image", image.into()),
        ("h", height.clone()),
        ("margin", margin.into()),
        ("lowest", lowest),
    ];
    let seed = converted(&calculate(lowered, &terms)?, dtype)?;
    let spread = Reconstruction::new(image.clone()).connectivity(connectivity).apply(&seed)?;
    let terms = [("image", image.into()), ("spread", (&spread).into()), ("h", height)];
    with_fill_of(image, &calculate("image - spread >= h", &terms)?, Fill::Zero)
}
