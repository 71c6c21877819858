//! The exact Euclidean distance transform, and the expansion of labels that follows from it.

mod cpu;
mod gpu;
mod metric;
mod nearest;
mod rows;

use voxelmill_core::{Cancel, DType, Error, ImageInfo, Result};
use voxelmill_engine::contract::Value;
use voxelmill_engine::{Image, Staged, Summary};

pub use self::metric::Metric;
use self::nearest::{Goal, Nearest};
use super::components::{Components, Foreground};
use super::runs::blank;
use super::without_fill;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, filled, with_fill_of};
use crate::params::sizes::{DEFAULT_SIZES, relative_steps};
use crate::params::{Sizes, Unit};
use crate::pointwise::calculate;

/// Give each voxel's exact Euclidean distance to the nearest that is zero, as float32.
///
/// This equals SciPy's `distance_transform_edt`, except that a volume with no zero is infinite.
///
/// # Input
/// What lies beyond its border does not count as zero.
///
/// # Examples
/// ```python
/// >>> vm.distance_transform(np.array([[0, 1], [1, 1]]), sampling=(3, 4)).tolist()
/// [[0.0, 4.0], [3.0, 5.0]]
/// ```
#[operation(by_timepoint, input = "mask", takes_labels, menus = &["segmentation"], title = "Distance map")]
pub struct DistanceTransform {
    /// The distance between neighbours along each spatial axis; 1 by default.
    #[param(not_in_forms)]
    pub sampling: Option<Sizes>,
    /// ``"um"`` takes the sampling from the image's spacing.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for DistanceTransform {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info().with_dtype(DType::F32);
        let metric = Metric::new(self.sampling.as_ref(), self.unit, &info, call)?;
        // Like what lies beyond the border, fill is not background.
        let mask = filled(image, true.into())?;
        let prepass = Components::new("distance_transform", &mask, Foreground::NonZero, 0);
        let distances =
            Image::staged(Distances { prepass, metric, info: info.clone() }, &[mask], info)?;
        with_fill_of(image, &distances, Fill::Zero)
    }
}

/// Give each background voxel the nearest label within a distance, as scikit-image does.
///
/// # Input
/// Integers, with zero as the background. The result has the same type.
///
/// # Examples
/// ```python
/// >>> vm.expand_labels(np.array([0, 0, 0, 5, 0, 0, 7]), 2).tolist()
/// [0, 5, 5, 5, 5, 7, 7]
/// ```
#[operation(by_timepoint, input = "labels", takes_labels, menus = &["segmentation"], title = "Expand labels")]
pub struct ExpandLabels {
    /// The Euclidean distance up to which labels grow. By default one pixel along the finest axis,
    /// whatever the unit, or 1 with `sampling`.
    #[param(positional, argument, min = 0, max = f64::INFINITY)]
    #[param(expected = "a number that is not negative")]
    pub distance: Option<f64>,
    /// The distance between neighbours along each spatial axis; 1 by default.
    #[param(not_in_forms)]
    pub sampling: Option<Sizes>,
    /// ``"um"`` takes the sampling from the image's spacing, and `distance` in µm.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for ExpandLabels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        if info.dtype.is_float() {
            return Err(Error::input(format!(
                "expand_labels needs labels of an integer type, but these are {}. Convert them with astype.",
                info.dtype
            )));
        }
        let mut metric = Metric::new(self.sampling.as_ref(), self.unit, info, call)?;
        let distance = self.distance.unwrap_or(1.0);
        let follows_spacing = self.distance.is_none() && self.sampling.is_none();
        if follows_spacing {
            metric = Metric::of_steps(call, info, relative_steps(info))?;
        }
        let highest_cost = metric.cost_of(distance);
        let nearest = Nearest {
            name: format!("expand_labels with distance {distance}"),
            goal: Goal::Labels { element: info.dtype.size(), highest_cost },
            reach: metric.reach(highest_cost),
            metric,
            shape: info.shape,
        };
        let is_labels = info.dtype != DType::Bool;
        let labels = without_fill(image)?;
        let expanded = Image::tiled(nearest, &[labels], ImageInfo { is_labels, ..info.clone() })?;
        let expanded = with_fill_of(image, &expanded, Fill::Zero)?;
        Ok(if follows_spacing { expanded.corrected(DEFAULT_SIZES) } else { expanded })
    }
}

/// The distances in a boolean `mask`, but at most `limit`. This needs a halo, and no prepass.
pub fn distances_within(mask: &Image, metric: Metric, limit: f64) -> Result<Image> {
    let terms = [("mask", mask.into()), ("endless", i64::from(rows::ENDLESS).into())];
    let offsets = calculate("uint32(where(mask, endless, 0))", &terms)?;
    let nearest = Nearest {
        name: "distance_transform".into(),
        goal: Goal::Distances,
        reach: metric.reach(metric.cost_of(limit)),
        metric,
        shape: mask.info().shape,
    };
    let distances = Image::tiled(nearest, &[offsets], mask.info().with_dtype(DType::F32))?;
    calculate("minimum(far, limit)", &[("far", (&distances).into()), ("limit", limit.into())])
}

/// The mask's runs give the distances along x. The longest of those bounds all others, and so the
/// halo that tiles need along y and z.
struct Distances {
    prepass: Components,
    metric: Metric,
    info: ImageInfo,
}

impl Staged for Distances {
    fn in_one_tile(&self, inputs: &[Image]) -> Result<Option<Image>> {
        let element = inputs[0].info().dtype.size();
        let nearest = Nearest {
            name: "distance_transform".into(),
            goal: Goal::DistancesInMask { element, significant: self.prepass.significant_bits() },
            reach: self.metric.reach(u64::MAX),
            metric: self.metric,
            shape: self.info.shape,
        };
        Image::tiled(nearest, inputs, self.info.clone()).map(Some)
    }

    fn prepasses(&self, inputs: &[Image]) -> Result<Vec<Summary>> {
        Ok(vec![self.prepass.summary(&inputs[0])?])
    }

    fn build(&self, _: &[Image], values: Option<Vec<Value>>, cancel: &Cancel) -> Result<Image> {
        let along_x = self.info.with_dtype(DType::U32);
        let value = values.and_then(|mut values| values.pop()).filter(|_| self.info.bytes() > 0);
        let (offsets, longest) = match value {
            Some(value) => rows::offsets(&along_x, self.prepass.found(value)?, cancel)?,
            None => (blank(&along_x), None),
        };
        let highest_cost = longest.map_or(u64::MAX, |far| self.metric.weights[2] * far.pow(2));
        let [along_z, along_y, _] = self.metric.reach(highest_cost);
        let nearest = Nearest {
            name: "distance_transform".into(),
            goal: Goal::Distances,
            reach: [along_z, along_y, 0],
            metric: self.metric,
            shape: self.info.shape,
        };
        Image::tiled(nearest, &[offsets], self.info.clone())
    }
}
