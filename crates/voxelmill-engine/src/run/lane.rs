//! The few things that a back end does for a tile. A lane is one thread with buffers of its own;
//! reading, transfers, kernels and writing overlap because several lanes run at once.

use std::any::Any;
use std::ops::Range;

use voxelmill_core::{Cover, DType, Region, Result, Shape, Sink, Source, ViewMut};
use voxelmill_device::Slot;

use super::callbacks::Callback;
use crate::contract::{Input, Part, Tiled};
use crate::plan::slots::StepSlots;

/// One call of an operation.
pub struct OperationCall<'a> {
    pub operation: &'a dyn Tiled,
    pub is_callback: bool,
    pub part: &'a Part,
    pub inputs: &'a [Input<'a, Slot>],
    pub input_bytes: &'a [usize],
    pub output: Slot,
    pub output_bytes: usize,
    pub slots: &'a StepSlots,
    /// The index of the step.
    pub step: usize,
    pub threads: usize,
}

/// A box within the dense array that a slot holds.
#[derive(Clone, Copy)]
pub struct SlotRegion {
    pub slot: Slot,
    pub array: Shape,
    pub region: Region,
}

#[derive(Clone, Copy)]
pub enum Array<'a> {
    Source(&'a dyn Any),
    Sink(&'a dyn Any),
}

pub type Take<'a> = &'a mut dyn FnMut(Region, &[u8]) -> Result<()>;

pub trait Lane: Send {
    /// Called first, on the lane's own thread.
    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, source: &dyn Source, cover: &Cover, to: Slot) -> Result<()>;

    /// Gives `region` of a source or sink as the output slot of `step`, if it is dense and in this
    /// lane's memory.
    fn in_place(&mut self, array: Array<'_>, region: &Region, step: usize) -> Result<Option<Slot>>;

    /// Copies `region` from a source straight to a sink, if that is possible. Returns whether it did.
    fn copy_through(
        &mut self,
        _from: &dyn Source,
        _to: &dyn Sink,
        _region: &Region,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Waits for all queued work.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn compute(&mut self, call: &OperationCall<'_>, kept: &mut Option<u128>) -> Result<()>;

    fn copy(&mut self, from: SlotRegion, to: SlotRegion, element: usize) -> Result<()>;

    /// Passes the array in `from` to `take`, in consecutive pieces.
    fn fetch(&mut self, from: Slot, shape: Shape, element: usize, take: Take<'_>) -> Result<()>;

    /// Copies the tile in `from` to the sink `to`, if that is on this lane's device. Returns
    /// whether it did.
    fn put(&mut self, _from: Slot, _to: &dyn Any, _tile: Region, _element: usize) -> Result<bool> {
        Ok(false)
    }

    fn fetch_bytes(&mut self, from: Slot, range: Range<usize>) -> Result<Vec<u8>>;

    /// Whether any call of `step` on this lane has raised its warning flag.
    fn warning_flag(&mut self, step: usize, slots: &StepSlots) -> Result<bool>;
}

/// Reads `cover` into `bytes`, packed. `for_device` says that this core will not read them again.
pub fn read_packed(
    source: &dyn Source,
    cover: &Cover,
    bytes: &mut [u8],
    for_device: bool,
) -> Result<()> {
    let _callback = source.calls_back().then(Callback::enter);
    let mut packed = ViewMut::dense(bytes, cover.shape(), source.info().dtype.size())
        .bypassing_cache(for_device);
    cover.boxes().try_for_each(|(region, place)| source.read(&region, packed.window(&place)))?;
    if source.info().dtype == DType::Bool {
        // NumPy takes any byte but zero as true, and Pillow gives it 255.
        bytes[..cover.voxels()].iter_mut().for_each(|byte| *byte = (*byte).min(1));
    }
    Ok(())
}
