//! Thinning a mask to its centre lines, by peeling layers until nothing changes.

mod peel;
mod rules;

use voxelmill_core::{Error, ImageInfo, Result, voxels};
use voxelmill_engine::contract::Value;
use voxelmill_engine::{Image, Iterating, Summary};

use self::rules::Rule;
use super::runs::blank;
use super::{Z, dimensions, without_fill};
use crate::declare::{Call, Operation, operation};
use crate::pointwise::calculate;
use crate::statistics::query::Query;
use crate::statistics::{Quantity, query_quantities};

/// A pass has at least this many steps, each of which widens its halo by a voxel.
const MIN_STEPS: usize = 16;

/// Thin a mask to lines one voxel wide that keep its objects, holes and tunnels.
///
/// A plane gives scikit-image's `skeletonize`. In a stack the lines have the same topology as
/// scikit-image's, but not the same voxels, since its method visits them one by one.
///
/// # Input
/// Everything but zero is foreground. The result is a boolean mask.
///
/// # Examples
/// ```python
/// >>> vm.skeletonize(np.ones((3, 9))).sum(axis=0).max().item()
/// 1
/// ```
#[operation(by_timepoint, input = "mask", takes_labels, menus = &["segmentation"], title = "Skeleton")]
pub struct Skeletonize {}

impl Operation for Skeletonize {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        dimensions(call, image.info())?;
        let mask = calculate("mask != 0", &[("mask", (&without_fill(image)?).into())])?;
        let info = mask.info().clone();
        if voxels(&info.shape) == 0 {
            return Ok(mask);
        }
        Image::iterating(Thinning(info.clone()), &[mask], info)
    }
}

struct Thinning(ImageInfo);

/// Whether any voxel of each volume is set.
fn any(mask: &Image) -> Result<Query<Vec<Vec<f64>>>> {
    query_quantities(mask, &[Quantity::Maximum])
}

impl Iterating for Thinning {
    fn start(&self, inputs: &[Image]) -> Result<Image> {
        Ok(inputs[0].clone())
    }

    fn step(&self, _: &[Image], state: &Image, _: Option<&Value>) -> Result<(Image, Summary)> {
        let round = Rule::round(self.0.shape[Z] > 1);
        let mut before = state.clone();
        let mut after = state.clone();
        for _ in 0..MIN_STEPS.div_ceil(round.len()) {
            before = after;
            after =
                round.iter().try_fold(before.clone(), |mask, &rule| peel::peeled(&mask, rule))?;
        }
        let terms = [("before", (&before).into()), ("after", (&after).into())];
        match any(&calculate("before != after", &terms)?)? {
            Query::NeedsPass(mut summaries, _) if summaries.len() == 1 => {
                Ok((after, summaries.remove(0)))
            }
            _ => Err(Error::internal("a maximum is not one summary")),
        }
    }

    fn is_done(&self, _: usize, last: &Value) -> bool {
        let Ok(Query::NeedsPass(_, read)) = any(&blank(&self.0)) else { return true };
        let Ok(Query::Answered(highest)) = read(std::slice::from_ref(last)) else { return true };
        !highest[0].iter().any(|&value| value > 0.0)
    }

    fn finish(&self, _: &[Image], state: Image) -> Result<Image> {
        Ok(state)
    }
}
