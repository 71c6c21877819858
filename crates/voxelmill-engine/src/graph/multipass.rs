//! Operations that take more than one pass, and so build part of their graph while it runs.

use voxelmill_core::{Cancel, Result};

use super::{Image, Summary};
use crate::contract::Value;

/// An operation that needs whole-image results of an earlier pass.
pub trait Staged: Send + Sync {
    /// An equal image without stages, whose step is `GpuOnly` and works on the whole image at once.
    /// It is used instead if a GPU has room for that. Given less than the whole image, the step must
    /// fail with `Error::unfit`.
    fn in_one_tile(&self, _inputs: &[Image]) -> Result<Option<Image>> {
        Ok(None)
    }

    /// The summaries that must be computed first. Those of one shape share a pass.
    fn prepasses(&self, inputs: &[Image]) -> Result<Vec<Summary>>;

    /// Builds the output from one value per prepass. A plan reads no pixels and passes None, and
    /// the result must then be a stand-in that needs as much memory. Use [`Image::kept`] for steps
    /// that are too costly to repeat.
    fn build(&self, inputs: &[Image], values: Option<Vec<Value>>, cancel: &Cancel)
    -> Result<Image>;
}

/// An operation that improves a state image pass by pass. The engine stores each state, so a tile
/// can read its neighbours' borders as a halo.
pub trait Iterating: Send + Sync {
    /// An equivalent image that needs no iteration. It is used instead if its tiles fit.
    fn shortcut(&self, _inputs: &[Image]) -> Result<Option<Image>> {
        Ok(None)
    }

    fn start(&self, inputs: &[Image]) -> Result<Image>;

    /// The next state, and a summary that is computed in the same pass. `last` is that summary's
    /// value from the previous pass.
    fn step(
        &self,
        inputs: &[Image],
        state: &Image,
        last: Option<&Value>,
    ) -> Result<(Image, Summary)>;

    fn is_done(&self, passes: usize, last: &Value) -> bool;

    fn finish(&self, inputs: &[Image], state: Image) -> Result<Image>;
}
