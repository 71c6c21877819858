//! What an operation tells the engine. An operation knows mathematics: it never picks tile sizes,
//! allocates, retries or reports progress.
//!
//! | Kind | Trait |
//! |---|---|
//! | Local | [`Tiled`] |
//! | Reducing, to an image | [`Tiled`] with a [`Reduction`] |
//! | Reducing, to a scalar or table | [`Summarizing`] |
//!
//! Operations with several passes are built from these: see [`crate::Staged`] and [`crate::Iterating`].

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use voxelmill_core::{
    Cancel, Cover, ImageInfo, Notice, NoticeKind, Region, Result, Shape, Source, Table, voxels,
};
use voxelmill_device::{Limits, Slot, Stream};

/// The piece of an operation's work that one call does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The output voxels, in global indices. Never empty.
    pub region: Region,
    /// Which of a reduction's steps; `0..1` for other operations.
    pub steps: Range<usize>,
}

/// Upper bounds on the sizes of a call.
#[derive(Clone, Copy, Debug)]
pub struct Extents<'a> {
    pub inputs: &'a [Shape],
    pub output: Shape,
}

/// Each output voxel accumulates a sequence of steps, which the engine may split over several
/// calls. The steps come in order, so the result does not depend on where they were split.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    /// At least one.
    pub steps: usize,
    /// What is carried between calls, per output voxel. It starts out unspecified, and the call
    /// with the last step writes the output.
    pub state_bytes: usize,
}

/// An input of one call: exactly the cover that the operation asked for, packed.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a, B> {
    pub cover: &'a Cover,
    pub data: B,
}

/// One call on the CPU. Buffers are aligned for every type and may be longer than needed. All but
/// the inputs start with unspecified content.
pub struct CpuWork<'a> {
    pub part: &'a Part,
    pub inputs: &'a [Input<'a, &'a [u8]>],
    /// Dense, in C order, and exactly as long as the part.
    pub output: &'a mut [u8],
    pub state: &'a mut [u8],
    pub scratch: Vec<&'a mut [u8]>,
    pub warning_flag: &'a mut bool,
    /// The operation's own tag for what its kept scratch holds. None on a lane's first call, but
    /// see [`KeptScratch::owner`].
    pub kept: &'a mut Option<u128>,
    /// How many cores the call may use, through `host::in_pool`. More than one when memory allows
    /// fewer lanes than there are cores.
    pub threads: usize,
    /// To be checked at least every few milliseconds.
    pub cancel: &'a Cancel,
}

/// One call on a GPU, with the same buffers as [`CpuWork`].
pub struct GpuWork<'a> {
    pub part: &'a Part,
    pub inputs: &'a [Input<'a, Slot>],
    pub output: Slot,
    pub state: Option<Slot>,
    pub scratch: &'a [Slot],
    /// A `u32` that a kernel sets to a non-zero value to raise the warning.
    pub warning_flag: Option<Slot>,
    pub kept: &'a mut Option<u128>,
    pub stream: &'a mut Stream,
}

/// Where an operation can run, and where it is worth running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    Anywhere,
    /// It only rearranges voxels, which is not worth a transfer to a GPU.
    WithItsData,
    /// It has no kernels, so its whole pass runs on the CPU. For work on small, stored images.
    CpuOnly,
    /// A GPU-only fast path, skipped when planning for the CPU.
    GpuOnly,
    /// It runs the caller's code, which may itself call voxelmill. It has no kernels and no scratch.
    /// Among steps on a GPU, its tiles are copied to the host and back.
    Callback,
}

/// Whether calls can set a flag, and what happens if one does.
#[derive(Clone, Debug, Default)]
pub enum WarningFlag {
    #[default]
    Unused,
    /// The operation reads the flag itself, and the user is not told.
    Private,
    Reported(Notice),
}

impl WarningFlag {
    pub fn clipped(message: impl Into<String>) -> Self {
        Self::Reported(Notice::new(NoticeKind::Clipped, message))
    }
}

/// The first scratch buffer, for an operation that keeps its contents between calls.
#[derive(Clone, Copy, Debug)]
pub struct KeptScratch {
    /// An id that is shared by all operations whose tags have the same meaning. If it is set, then
    /// on a GPU the buffer and its tag may come from an earlier pass or run.
    pub owner: Option<u128>,
}

/// The facts about an operation that do not depend on the tile.
#[derive(Clone, Debug, Default)]
#[allow(clippy::struct_excessive_bools)]
pub struct Properties {
    pub placement: Placement,
    pub reduction: Option<Reduction>,
    /// Whether a call on the CPU makes use of [`CpuWork::threads`].
    pub is_multithreaded: bool,
    /// Whether calls gain nothing by running side by side, as when each waits for one network.
    pub is_serial: bool,
    pub kept_scratch: Option<KeptScratch>,
    pub warning_flag: WarningFlag,
    /// Whether each voxel is that of its only input at the same index. It is then never run.
    pub is_identity: bool,
    /// Whether a step of `Staged::in_one_tile` may turn out to be unfit for its data.
    pub may_decline: bool,
    /// Whether some tiles need inputs that those along the diagonal do not, so that a plan must trace all.
    pub is_irregular: bool,
}

impl Properties {
    pub fn placed(placement: Placement) -> Self {
        Self { placement, ..Self::default() }
    }

    pub fn reducing(reduction: Reduction) -> Self {
        Self { reduction: Some(reduction), ..Self::default() }
    }
}

/// See [`Tiled::as_summary`].
pub struct ReductionAsSummary {
    pub summary: Arc<dyn Summarizing>,
    /// Holds the reduced image once the summary has run.
    pub result: Arc<dyn Source>,
}

/// An operation that computes any box of its output from known parts of its inputs.
///
/// A voxel's value must depend on its global position alone, never on the box around it.
pub trait Tiled: Any + Send + Sync {
    /// How messages refer to it, such as "median with radius (2, 6, 6)".
    fn describe(&self) -> String;

    /// The voxels of an input that `part` depends on. They lie inside the input: the operation
    /// applies its edge rule here. A smaller part never needs more.
    fn need(&self, input: usize, part: &Part) -> Cover;

    fn properties(&self) -> Properties {
        Properties::default()
    }

    /// The bytes of each scratch buffer, on a GPU with these limits or on the CPU. The number of
    /// buffers does not depend on the extents, and smaller extents never need more.
    fn scratch(&self, _extents: Extents<'_>, _gpu: Option<Limits>) -> Vec<usize> {
        Vec::new()
    }

    /// Roughly the nanoseconds that a call takes on one core. It steers tiling and nothing else.
    fn cost(&self, extents: Extents<'_>) -> f64 {
        0.3 * (voxels(&extents.output) as f64
            + extents.inputs.iter().map(|shape| voxels(shape) as f64).sum::<f64>())
    }

    /// The host memory that a call takes by itself, beside its buffers.
    fn host_bytes(&self, _extents: Extents<'_>) -> usize {
        0
    }

    /// Gives a summary that computes the same result from the tiles of another pass over the input.
    /// Only a reduction whose steps may be reordered and repeated can offer one. `info` describes
    /// the result.
    fn as_summary(&self, _info: &ImageInfo) -> Option<ReductionAsSummary> {
        None
    }

    /// Runs on the calling thread; the engine keeps the other cores busy with other tiles.
    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()>;

    /// Gives `Error::unfit` for work that does not fit at any tile size. `Error::device` is for
    /// faults, and resets the device.
    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()>;
}

/// A result that is not an image.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Value {
    Scalar(f64),
    Table(Table),
    /// Whatever an operation passes to its own next stage.
    Bytes(Vec<u8>),
    /// The partials of a summary that is listed, in any order.
    Parts(Vec<Vec<u8>>),
}

pub type Fetch<'a> = &'a mut dyn FnMut(Range<usize>) -> Result<Vec<u8>>;

/// An operation whose output for a tile is a partial result. Partials are plain bytes, so they can
/// be stored and sent.
pub trait Summarizing: Tiled {
    /// The size of the buffer that a call writes as its output.
    fn partial_bytes(&self, tile: &Shape) -> usize;

    /// Builds the partial of `tile`, which may have any length. It runs on the lane's thread.
    /// `fetch` copies a range of the call's output to the host, so a sparse result can fetch its
    /// count first, and then only its rows.
    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        fetch(0..self.partial_bytes(&tile.shape))
    }

    /// Roughly the nanoseconds that `collect` takes. This is host work on any device, so a high
    /// cost favours more lanes.
    fn collect_cost(&self, _tile: &Shape) -> f64 {
        0.0
    }

    /// Whether the value is [`Value::Parts`], which avoids copying large partials into one.
    /// Partials may still be merged, and `finish` then gives a list of one.
    fn keeps_parts(&self) -> bool {
        false
    }

    /// Marks the summary as an optional fast path, and gives the minimum host memory that its value
    /// needs.
    ///
    /// If the budget has no room for that or for its tiles, the pass is skipped, also in a plan.
    /// The value is then that of an empty image. Partials that outgrow the budget are dropped.
    fn optional_bytes(&self) -> Option<usize> {
        None
    }

    /// Adds `partial` to `total`. It must be exact, so that the result depends on neither tiling
    /// nor order. The slices are not aligned.
    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]);

    /// `total` is None for an empty image.
    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value>;
}
