//! A lane whose buffers are on a device, and reached through pinned memory.

use std::any::Any;
use std::ops::Range;

use voxelmill_core::{
    Cancel, Cover, HostBuffer, Region, Result, Shape, Source, ask_for_huge_pages,
};
use voxelmill_device::{Slot, Stream};

use super::lane::{Array, Lane, OperationCall, SlotRegion, Take, read_packed};
use super::parallel_copy::copy_in_parallel;
use crate::contract::{CpuWork, GpuWork, Input};
use crate::device_memory::device_array::DeviceArray;
use crate::device_memory::resident::Resident;
use crate::device_memory::strided::{StridedBox, copy_box};
use crate::graph::persisted::Persisted;
use crate::plan::slots::StepSlots;
use crate::plan::tiling::Tiling;

pub struct GpuLane {
    pub stream: Stream,
    staging_bytes: usize,
    copiers: usize,
}

impl GpuLane {
    pub fn new(mut stream: Stream, tiling: &Tiling) -> Result<Self> {
        let mut warning_flags = tiling.slots.of_step.iter().filter_map(|step| step.warning_flag);
        warning_flags.try_for_each(|warning_flag| stream.upload_table(warning_flag, &[0_u32]))?;
        Ok(Self { stream, staging_bytes: tiling.staging_bytes, copiers: tiling.copiers() })
    }

    /// Where a source or sink is, if it is on this lane's device.
    fn locate(&mut self, array: &dyn Any) -> Result<Option<StridedBox>> {
        if let Some(resident) = array.downcast_ref::<Resident>() {
            resident.locate(&mut self.stream)
        } else if let Some(persisted) = array.downcast_ref::<Persisted>() {
            persisted.resident().map_or(Ok(None), |resident| resident.locate(&mut self.stream))
        } else {
            let array = array.downcast_ref::<DeviceArray>();
            Ok(array.and_then(|array| array.locate(&mut self.stream)))
        }
    }

    fn compute_on_host(&mut self, call: &OperationCall<'_>, kept: &mut Option<u128>) -> Result<()> {
        let mut held = Vec::new();
        for (input, &bytes) in call.inputs.iter().zip(call.input_bytes) {
            let mut buffer = HostBuffer::zeroed(bytes)?;
            let pieces = self.byte_pieces(0..bytes).map(|range| (range.clone(), range));
            self.stream.download(input.data, pieces, |range, piece| {
                buffer[range].copy_from_slice(piece);
                Ok(())
            })?;
            held.push(buffer);
        }
        let inputs: Vec<_> = (call.inputs.iter().zip(&held))
            .map(|(input, buffer)| Input { cover: input.cover, data: &buffer[..] })
            .collect();
        let mut output = HostBuffer::zeroed(call.output_bytes)?;
        call.operation.run_cpu(CpuWork {
            part: call.part,
            inputs: &inputs,
            output: &mut output,
            state: &mut [],
            scratch: Vec::new(),
            warning_flag: &mut false,
            kept,
            threads: call.threads,
            cancel: &Cancel::of_this_thread(),
        })?;
        self.stream.upload_table(call.output, &output)
    }

    fn byte_pieces(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let most = self.staging_bytes;
        let end = range.end;
        range.step_by(most).map(move |start| start..end.min(start + most))
    }

    /// The pieces in which an array crosses the bus, each with its place in the buffer.
    fn pieces(
        &self,
        shape: Shape,
        element: usize,
    ) -> impl Iterator<Item = (Range<usize>, Region)> + use<> {
        Region::whole(shape).slabs(self.staging_bytes / element).cells().scan(
            0,
            move |offset, piece| {
                let start = std::mem::replace(offset, *offset + piece.voxels() * element);
                Some((start..*offset, piece))
            },
        )
    }
}

impl Lane for GpuLane {
    fn read(&mut self, source: &dyn Source, cover: &Cover, to: Slot) -> Result<()> {
        let element = source.info().dtype.size();
        if let Some(from) = self.locate(source)? {
            let packed = StridedBox::dense(to, &cover.shape());
            return cover.boxes().try_for_each(|(region, place)| {
                copy_box(
                    &mut self.stream,
                    from.at(&region.start),
                    packed.at(&place.start),
                    region.shape,
                    element,
                )
            });
        }
        let is_divisible =
            source.layout().is_divisible() && source.read_scratch(&cover.shape()) == 0;
        let threads = if is_divisible { self.copiers } else { 1 };
        self.pieces(cover.shape(), element).try_for_each(|(range, piece)| {
            self.stream.upload(to, range, |staged| {
                copy_in_parallel(piece, staged, element, threads, |slab, bytes| {
                    read_packed(source, &cover.select(&slab), bytes, true)
                })
            })
        })
    }

    fn in_place(&mut self, given: Array<'_>, region: &Region, _: usize) -> Result<Option<Slot>> {
        let (Array::Source(array) | Array::Sink(array)) = given;
        let foreign = array.downcast_ref::<DeviceArray>();
        let info = (array.downcast_ref::<Resident>().map(Source::info))
            .or_else(|| array.downcast_ref::<Persisted>().map(Source::info))
            .or_else(|| foreign.map(Source::info));
        let Some((info, place)) = info.zip(self.locate(array)?) else { return Ok(None) };
        let is_all = region.shape == info.shape;
        // What is read beyond the end lies in the same page as the end.
        let may_overrun = matches!(given, Array::Source(_))
            || is_all && foreign.is_none_or(|array| array.is_whole_allocation);
        let place = place.at(&region.start);
        Ok(place.as_slot(&mut self.stream, &region.shape, info.dtype.size(), is_all, may_overrun))
    }

    fn finish(&mut self) -> Result<()> {
        self.stream.finish()
    }

    fn compute(&mut self, call: &OperationCall<'_>, kept: &mut Option<u128>) -> Result<()> {
        if call.is_callback {
            return self.compute_on_host(call, kept);
        }
        let &OperationCall { part, inputs, output, slots, .. } = call;
        let state = slots.state;
        let scratch = &slots.scratch;
        let warning_flag = slots.warning_flag;
        // Take the tag, so that a call which fails halfway leaves none.
        if let Some(tag) = scratch.first().and_then(|&slot| self.stream.tag(slot)) {
            *kept = tag.take();
        }
        let stream = &mut self.stream;
        call.operation.run_gpu(GpuWork {
            part,
            inputs,
            output,
            state,
            scratch,
            warning_flag,
            kept,
            stream,
        })?;
        if let Some(tag) = scratch.first().and_then(|&slot| self.stream.tag(slot)) {
            *tag = *kept;
        }
        Ok(())
    }

    fn copy(&mut self, from: SlotRegion, to: SlotRegion, element: usize) -> Result<()> {
        let place = |window: SlotRegion| {
            StridedBox::dense(window.slot, &window.array).at(&window.region.start)
        };
        copy_box(&mut self.stream, place(from), place(to), from.region.shape, element)
    }

    fn fetch(&mut self, from: Slot, shape: Shape, element: usize, take: Take<'_>) -> Result<()> {
        self.stream.download(from, self.pieces(shape, element), take)
    }

    fn put(&mut self, from: Slot, to: &dyn Any, tile: Region, element: usize) -> Result<bool> {
        let Some(to) = self.locate(to)? else { return Ok(false) };
        copy_box(
            &mut self.stream,
            StridedBox::dense(from, &tile.shape),
            to.at(&tile.start),
            tile.shape,
            element,
        )?;
        self.stream.finish().map(|()| true)
    }

    fn fetch_bytes(&mut self, from: Slot, range: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(range.len());
        ask_for_huge_pages(bytes.spare_capacity_mut());
        let pieces = self.byte_pieces(range).map(|piece| (piece, ()));
        self.stream.download(from, pieces, |(), piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(bytes)
    }

    fn warning_flag(&mut self, _: usize, slots: &StepSlots) -> Result<bool> {
        let Some(warning_flag) = slots.warning_flag else { return Ok(false) };
        Ok(self.stream.download_words(warning_flag)? != [0])
    }
}
