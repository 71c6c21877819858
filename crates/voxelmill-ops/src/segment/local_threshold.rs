//! A threshold for each voxel, from its neighbourhood.

use voxelmill_core::{Axis, DType, Result};
use voxelmill_engine::Image;

use super::Z;
use crate::api::{Gaussian, Mean, Median};
use crate::convert::converted;
use crate::declare::{Call, Choice, Operation, operation};
use crate::params::{Edge, Footprint, Scalar, Sizes, Unit};
use crate::pointwise::calculate;

/// How a neighbourhood is averaged.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalMethod {
    /// A Gaussian, whose sigma is a third of the block's reach from its centre.
    Gaussian,
    /// The mean of the block.
    Mean,
    /// Its median.
    Median,
}

/// Give each voxel a threshold from the block around it, as scikit-image does.
///
/// The result is float32, and ``image > threshold`` is the foreground.
///
/// # Examples
/// ```python
/// >>> vm.threshold_local(np.array([1, 2, 9, 4, 5]), 3, "median", offset=1).tolist()
/// [0.0, 1.0, 3.0, 4.0, 4.0]
/// ```
#[operation(shift_invariant, keeps_range)]
pub struct ThresholdLocal {
    /// The block's width, which is an odd number of pixels. A width in µm is rounded to one.
    #[param(start = 51)]
    pub block_size: Sizes,
    /// How the block is averaged.
    #[param(default = LocalMethod::Gaussian, positional)]
    pub method: LocalMethod,
    /// This is subtracted from the average.
    #[param(default = 0.0, min = f64::MIN)]
    pub offset: f64,
    /// What lies beyond the image's edge, with SciPy's meanings.
    #[param(default = Edge::Reflect, label = "Edges", advanced)]
    pub mode: Edge,
    /// The value beyond the edge in constant mode. Other modes refuse one.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: Scalar,
    /// The unit of the block's width.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for ThresholdLocal {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let widths = self.block_size.in_pixels(self.unit, info, call.blame("block_size"))?;
        let is_odd = |width: f64| width.fract() == 0.0 && width % 2.0 > 0.5;
        // An axis that is not named has a width of zero.
        let is_valid = widths.iter().all(|&width| width == 0.0 || is_odd(width));
        if self.unit == Unit::Pixels && !is_valid || widths.iter().all(|&width| width == 0.0) {
            return Err(call.refuse("block_size", "an odd number of pixels, such as 51"));
        }
        self.mode.constant(self.cval, call)?;
        let reach = |share: f64| {
            let of_axis = |axis: Axis| (axis, (widths[axis.index() - Z] / 2.0).floor() * share);
            Sizes::ByAxis(info.axes.spatial().iter().map(of_axis).collect())
        };
        let Self { mode, cval, .. } = *self;
        let average = match self.method {
            LocalMethod::Gaussian => {
                Gaussian::new(reach(1.0 / 3.0)).mode(mode).cval(cval).apply(image)
            }
            LocalMethod::Mean => {
                Mean::new(reach(1.0)).footprint(Footprint::Box).mode(mode).cval(cval).apply(image)
            }
            LocalMethod::Median => {
                Median::new(reach(1.0)).footprint(Footprint::Box).mode(mode).cval(cval).apply(image)
            }
        };
        let average = converted(&average?, DType::F32)?;
        calculate(
            "average - offset",
            &[("average", (&average).into()), ("offset", self.offset.into())],
        )
    }
}
