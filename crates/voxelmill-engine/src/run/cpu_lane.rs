//! A lane whose buffers are host memory.
#![allow(unsafe_code)]

use std::any::Any;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use voxelmill_core::{
    Cancel, Cover, DType, Error, HostBuffer, Region, Result, Shape, Sink, Source, StridedArray,
    View, ViewMut, voxels,
};
use voxelmill_device::Slot;

use super::callbacks::Callback;
use super::lane::{Array, Lane, OperationCall, SlotRegion, Take, read_packed};
use super::weak_sink::WeakSink;
use crate::contract::{CpuWork, Input, Placement};
use crate::plan::schedule::Schedule;
use crate::plan::slots::{Slots, StepSlots};

enum Buffer {
    Own(HostBuffer),
    /// This tile's part of a source or a sink, which outlives the lane. A source is only read.
    Lent(NonNull<[u8]>),
}

// SAFETY: arrays in host memory may be used from any thread.
unsafe impl Send for Buffer {}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(buffer) => buffer,
            // SAFETY: the run keeps the array alive.
            Self::Lent(part) => unsafe { part.as_ref() },
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Own(buffer) => buffer,
            // SAFETY: only a step's output is written, and no two tiles of a sink overlap.
            Self::Lent(part) => unsafe { part.as_mut() },
        }
    }
}

pub struct CpuLane<'a> {
    slots: &'a Slots,
    /// Those of the slots, and then one for each step.
    buffers: Vec<Buffer>,
    /// Whether every step only moves voxels. Others may use the padding of their buffers, and gain
    /// little from saving a copy.
    works_in_place: bool,
    warning_flags: Vec<bool>,
    cancel: Cancel,
}

impl<'a> CpuLane<'a> {
    pub fn new(schedule: &Schedule, slots: &'a Slots, cancel: Cancel) -> Self {
        Self {
            slots,
            buffers: Vec::new(),
            works_in_place: schedule.placements().all(|each| each == Placement::WithItsData),
            warning_flags: vec![false; slots.of_step.len()],
            cancel,
        }
    }

    pub fn bytes(&self) -> usize {
        self.buffers.iter().take(self.slots.sizes.len()).map(|buffer| buffer.len()).sum()
    }
}

impl Lane for CpuLane<'_> {
    fn begin(&mut self) -> Result<()> {
        let sizes = self.slots.sizes.iter().copied().chain(self.slots.of_step.iter().map(|_| 0));
        self.buffers =
            sizes.map(|bytes| HostBuffer::zeroed(bytes).map(Buffer::Own)).collect::<Result<_>>()?;
        Ok(())
    }

    fn in_place(&mut self, array: Array<'_>, region: &Region, step: usize) -> Result<Option<Slot>> {
        let part = match array {
            _ if !self.works_in_place => None,
            // Booleans are made zero or one as they are read.
            Array::Source(source) => (source.downcast_ref::<StridedArray>())
                .filter(|array| array.info().dtype != DType::Bool)
                .and_then(|array| array.dense_part(region)),
            Array::Sink(sink) => WeakSink::array_behind(sink)
                .and_then(|array| array.dense_part(region).inspect(|_| array.prepare(region))),
        };
        let slot = Slot(self.slots.sizes.len() + step);
        Ok(part.map(|part| {
            self.buffers[slot.0] = Buffer::Lent(part);
            slot
        }))
    }

    fn copy_through(&mut self, from: &dyn Source, to: &dyn Sink, region: &Region) -> Result<bool> {
        if from.info().dtype == DType::Bool {
            Ok(false)
        } else if let Some(array) = WeakSink::array_behind(to) {
            let _callback = from.calls_back().then(Callback::enter);
            array.write_with(region, |window| from.read(region, window)).map(|()| true)
        } else if let Some(array) = (from as &dyn Any).downcast_ref::<StridedArray>() {
            to.write_view(region, array.view(region))
        } else {
            Ok(false)
        }
    }

    fn read(&mut self, source: &dyn Source, cover: &Cover, to: Slot) -> Result<()> {
        read_packed(source, cover, &mut self.buffers[to.0], false)
    }

    fn compute(&mut self, call: &OperationCall<'_>, kept: &mut Option<u128>) -> Result<()> {
        let mut lendable: Vec<_> = self.buffers.iter_mut().map(Some).collect();
        let mut lend =
            |slot: Slot| &mut **lendable[slot.0].take().expect("a slot has one use in a call");
        let output = &mut lend(call.output)[..call.output_bytes];
        let state = call.slots.state.map(&mut lend).unwrap_or_default();
        let scratch = call.slots.scratch.iter().map(|&slot| lend(slot)).collect();
        let inputs: Vec<_> = (call.inputs.iter())
            .map(|input| Input {
                cover: input.cover,
                data: &**lendable[input.data.0].as_deref().expect("an input is not written"),
            })
            .collect();
        let warning_flag = &mut self.warning_flags[call.step];
        call.operation.run_cpu(CpuWork {
            part: call.part,
            inputs: &inputs,
            output,
            state,
            scratch,
            warning_flag,
            kept,
            threads: call.threads,
            cancel: &self.cancel,
        })
    }

    fn copy(&mut self, from: SlotRegion, to: SlotRegion, element: usize) -> Result<()> {
        let [source, target] =
            self.buffers.get_disjoint_mut([from.slot.0, to.slot.0]).map_err(Error::internal)?;
        let source = View::dense(source, from.array, element).window(&from.region);
        ViewMut::dense(target, to.array, element).window(&to.region).copy_from(source);
        Ok(())
    }

    fn fetch(&mut self, from: Slot, shape: Shape, element: usize, take: Take<'_>) -> Result<()> {
        take(Region::whole(shape), &self.buffers[from.0][..voxels(&shape) * element])
    }

    fn fetch_bytes(&mut self, from: Slot, range: Range<usize>) -> Result<Vec<u8>> {
        Ok(self.buffers[from.0][range].to_vec())
    }

    fn warning_flag(&mut self, step: usize, _: &StepSlots) -> Result<bool> {
        Ok(self.warning_flags[step])
    }
}
