//! Rearranging voxels.

mod metadata;
pub(crate) mod pad;
mod stack;
pub(crate) mod transpose;

use voxelmill_core::{Axis, Result};
use voxelmill_engine::Image;

use crate::declare::{Call, Operation, operation};
use crate::params::Selector;
use crate::registry::family;
use crate::slice::{self, Slice};

family! {
    operations: [
        slice::Slice,
        pad::Pad,
        Flip,
        transpose::Transpose,
        stack::Stack,
        metadata::RenameChannels,
        metadata::WithMetadata,
    ],
}

/// Reverse the order along one or more axes.
///
/// # Examples
/// ```python
/// >>> vm.flip(np.array([[1, 2], [3, 4]]), "x").tolist()
/// [[2, 1], [4, 3]]
/// ```
#[operation(ignores_axis_names)]
pub struct Flip {
    /// One or more axes.
    pub axis: Vec<Axis>,
}

impl Operation for Flip {
    fn build(&self, image: &Image, _: &Call<'_>) -> Result<Image> {
        let mut slice = Slice::new();
        for &axis in &self.axis {
            image.info().require_axis(axis, "flip")?;
            slice = slice.and(axis, Selector::stepped(.., -1));
        }
        slice.apply(image)
    }
}
