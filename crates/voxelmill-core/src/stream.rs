//! Where pixels come from and where they go.

use std::any::Any;
use std::path::PathBuf;

use crate::{ImageInfo, Region, Result, Shape, View, ViewMut};

/// How a source or sink stores its pixels, for the planner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// The unit that is decoded or encoded whole, on a grid from the origin. It is all ones if any
    /// box can be accessed directly.
    pub chunk: Shape,
    /// The most host memory that one `read` or `write` call uses, beside the caller's buffer.
    pub scratch_bytes: usize,
    /// Roughly the nanoseconds that one thread takes per byte of pixels.
    pub byte_cost: f64,
    /// Roughly the nanoseconds added by each run of bytes that does not follow the one before.
    pub seek_cost: f64,
    /// For a sink that takes one write at a time: how many of a GPU's lanes keep it busy.
    pub max_lanes: Option<usize>,
}

impl Layout {
    /// An array in memory.
    pub const MEMORY: Self =
        Self { chunk: [1; 5], scratch_bytes: 0, byte_cost: 0.2, seek_cost: 300.0, max_lanes: None };
    /// An uncompressed file, with one system call per run.
    pub const RAW_FILE: Self = Self { byte_cost: 0.5, seek_cost: 1500.0, ..Self::MEMORY };

    /// Whether a region can be split among threads at no cost in work or memory.
    pub fn is_divisible(&self) -> bool {
        !self.is_chunked() && self.scratch_bytes == 0 && self.max_lanes.is_none()
    }

    pub fn is_chunked(&self) -> bool {
        self.chunk != [1; 5]
    }
}

/// An image that can be read by region, from several threads at once.
pub trait Source: Any + Send + Sync {
    fn info(&self) -> &ImageInfo;

    fn layout(&self) -> Layout;

    /// Fills all of `into`, which has the shape of `region`, in native byte order. The region is
    /// not empty and lies inside the image.
    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()>;

    /// The most host memory that reading a region of this shape uses, beside the caller's buffer.
    fn read_scratch(&self, _shape: &Shape) -> usize {
        self.layout().scratch_bytes
    }

    /// The files that reading depends on, so that no output replaces one.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Fails if the pixels are no longer those that were opened. Called before and after a run.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// For a source that was not opened by path: a text that changes whenever its content does, or
    /// None if there is no reliable one.
    fn identity(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// For a file that voxelmill wrote: the recipe that it records, as JSON.
    fn provenance(&self) -> Option<String> {
        None
    }

    /// Whether `read` runs the caller's code, which may itself call voxelmill.
    fn calls_back(&self) -> bool {
        false
    }
}

/// A destination that is written by region, in any order, from several threads at once.
///
/// A sink dropped before `finish` succeeds leaves nothing that looks complete.
pub trait Sink: Any + Send + Sync {
    fn layout(&self) -> Layout;

    /// Stores `pixels`, dense in C order and native byte order. The region is made of whole chunks,
    /// clipped to the image. Concurrent calls never overlap. A chunked sink gets each chunk once;
    /// another may get a region again after a fault, and the later pixels count.
    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()>;

    /// As `write`, from pixels with any strides, if the sink can take those. Returns whether it did.
    fn write_view(&self, _region: &Region, _pixels: View<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Whether an earlier run stored all of `region`, so that it need not be computed again. The
    /// region is made of whole chunks. A sink that ever returns true must still accept `write`s
    /// that include such chunks.
    fn holds(&self, _region: &Region) -> bool {
        false
    }

    /// Prepares for a later `write` of `region`, such as by faulting in its pages. No other thread
    /// may be writing the region.
    fn prepare(&self, _region: &Region) {}

    /// Completes the output, once every region is written.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
