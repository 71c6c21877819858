//! The watershed from markers.

use voxelmill_core::{DType, Result};
use voxelmill_engine::Image;

use super::flood::{Flood, Rule};
use super::label::Label;
use super::label_runs::{as_uint32, holds_labels};
use super::maxima::LocalMaxima;
use super::{connectivity, labels_like, on_grid_of};
use crate::common::keys::Order;
use crate::convert::converted;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, with_fill_of};
use crate::pointwise::calculate;

/// Flood an image from markers. Each voxel takes the label that reaches it first.
///
/// This equals scikit-image's `watershed` wherever no tie decides. A plateau is divided by
/// distance, and a tie goes to the smallest label, so the result is the same for every tiling and
/// device. It is uint32, and zero outside the mask and where no flood arrives.
///
/// # Input
/// The heights, which are low within objects and high between them. NaN is the highest.
///
/// # Examples
/// ```python
/// >>> vm.watershed(np.array([1, 2, 5, 3, 2, 1]), np.array([7, 0, 0, 0, 0, 4])).tolist()
/// [7, 7, 7, 4, 4, 4]
/// ```
#[operation(by_timepoint)]
pub struct Watershed {
    /// Integer labels of the same shape, which keep their numbers. The objects of a boolean or float
    /// mask are numbered as by `label`. By default the markers are the image's local minima.
    #[param(role = Alike, positional)]
    pub markers: Option<Image>,
    /// Of the same shape. Only voxels where it is not zero are flooded.
    #[param(role = Alike)]
    pub mask: Option<Image>,
    /// Along how many axes at once a flood may step.
    #[param(default = 1, min = 1, advanced)]
    #[param(expected = "a whole number from 1 to the number of spatial axes")]
    pub connectivity: usize,
}

impl Operation for Watershed {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let connectivity = connectivity(Some(self.connectivity), info, call)?;
        let mask = match &self.mask {
            Some(mask) => {
                let mask = on_grid_of(("the image", image), ("the mask", mask), call)?;
                Some(converted(&mask, DType::Bool)?)
            }
            None if info.coverage.is_some() => {
                Some(calculate("(image == 0) | (image != 0)", &[("image", image.into())])?)
            }
            None => None,
        };
        let mask = mask.map(|mask| with_fill_of(image, &mask, Fill::Zero)).transpose()?;
        let numbered = |mask: &Image| Label::new().connectivity(connectivity).apply(mask);
        let markers = match &self.markers {
            Some(markers) => {
                let markers = on_grid_of(("the image", image), ("the markers", markers), call)?;
                if holds_labels(markers.info().dtype) {
                    as_uint32(&markers)?
                } else {
                    numbered(&markers)?
                }
            }
            None => numbered(&minima(image, mask.as_ref(), connectivity)?)?,
        };
        let flood = Flood {
            name: call.operation(),
            rule: Rule::Watershed,
            dtype: info.dtype,
            order: Order::ascending(info.dtype),
            connectivity,
            result: labels_like(info),
        };
        flood.apply(&[image.clone(), markers].into_iter().chain(mask).collect::<Vec<_>>())
    }
}

/// The local minima of `image` that lie within `mask`.
fn minima(image: &Image, mask: Option<&Image>, connectivity: usize) -> Result<Image> {
    let inverse = if image.info().dtype.is_float() { "-image" } else { "~image" };
    let inverse = calculate(inverse, &[("image", image.into())])?;
    let minima = LocalMaxima::new().connectivity(connectivity).apply(&inverse)?;
    let Some(mask) = mask else { return Ok(minima) };
    calculate("minima & mask", &[("minima", (&minima).into()), ("mask", mask.into())])
}
