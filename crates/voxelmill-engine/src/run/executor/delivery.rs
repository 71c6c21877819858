//! Getting a tile to its sink, with as few copies as possible.

use voxelmill_core::{Cover, Error, Region, Result, View, ViewMut, threads};
use voxelmill_device::Slot;

use super::{AttemptContext, Executor};
use crate::plan::schedule::{Action, ScheduleStep};
use crate::run::lane::Array;
use crate::run::parallel_copy::copy_in_parallel;
use crate::stages::Goal;

const LARGE_TILE: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct InPlace {
    pub slot: Slot,
    /// The goal that is delivered by writing to this slot.
    pub goal: Option<usize>,
}

impl Executor<'_> {
    /// Finds an array in the lane's memory that a step can use directly as its output slot: its source, or
    /// the sink that it is delivered to.
    pub(super) fn find_in_place_slot(
        &mut self,
        index: usize,
        section: &[usize],
        covers: &[Cover],
    ) -> Result<Option<InPlace>> {
        let AttemptContext { schedule, goals, .. } = self.attempt;
        let cover = &covers[section.partition_point(|&other| other < index)];
        let Some((region, _)) = cover.boxes().next().filter(|_| cover.boxes().len() == 1) else {
            return Ok(None);
        };
        let delivery = |(&later, tile): (&usize, &Cover)| match &schedule.steps[later] {
            ScheduleStep { action: Action::Deliver { goal, .. }, inputs, .. }
                if inputs[0] == index && tile == cover =>
            {
                Some(*goal)
            }
            _ => None,
        };
        let (array, goal) = match &schedule.steps[index].action {
            Action::Read(source) => (Array::Source(&**source), None),
            _ => match section.iter().zip(covers).find_map(delivery).map(|at| (at, &goals[at])) {
                Some((at, Goal::Park { resident, .. })) => (Array::Sink(&**resident), Some(at)),
                Some((at, Goal::Deliver { sink: Some(sink), .. })) => {
                    (Array::Sink(&**sink), Some(at))
                }
                _ => return Ok(None),
            },
        };
        Ok(self.lane.in_place(array, &region, index)?.map(|slot| InPlace { slot, goal }))
    }

    /// Does a block of a pass that only copies a source to a sink, if that needs no buffer.
    pub(super) fn copy_through(&mut self, block: &Region) -> Result<bool> {
        match (&self.attempt.schedule.steps[..], self.attempt.goals) {
            (
                [ScheduleStep { action: Action::Read(source), .. }, _],
                [Goal::Deliver { sink: Some(sink), .. }],
            ) => self.lane.copy_through(&**source, &**sink, block),
            _ => Ok(false),
        }
    }

    pub(super) fn deliver(
        &mut self,
        goal: usize,
        from: Slot,
        tile: Region,
        element: usize,
    ) -> Result<()> {
        if let Goal::Park { resident, .. } = &self.attempt.goals[goal] {
            let is_there = self.lane.put(from, &**resident, tile, element)?;
            return is_there
                .then_some(())
                .ok_or_else(|| Error::device("it was reset by another call"));
        }
        let Goal::Deliver { sink: Some(sink), .. } = &self.attempt.goals[goal] else {
            return Err(Error::internal("a goal has no sink"));
        };
        if self.lane.put(from, &**sink, tile, element)? {
            return Ok(());
        }
        let block = self.block;
        let assembly = &mut self.assembly[goal];
        let cancel = &self.attempt.status.cancel;
        let threads = if sink.layout().is_divisible() { self.attempt.tiling.copiers() } else { 1 };
        if threads > 1 && tile.voxels() * element > LARGE_TILE {
            // Pre-fault the whole tile in parallel. One piece of a transfer has too few huge pages
            // to occupy many threads.
            let slabs = tile.slabs(tile.voxels().div_ceil(4 * threads));
            threads::share(slabs.count(), threads, &|nth| {
                sink.prepare(&slabs.cell(nth));
                Ok(())
            })?;
        }
        self.lane.fetch(from, tile.shape, element, &mut |piece, pixels| {
            cancel.check()?;
            let piece = Region {
                start: std::array::from_fn(|axis| tile.start[axis] + piece.start[axis]),
                ..piece
            };
            let Some(assembly) = assembly else {
                return copy_in_parallel(piece, pixels, element, threads, |slab, pixels| {
                    sink.write(&slab, pixels)
                });
            };
            let mut assembly = ViewMut::dense(assembly, block.shape, element);
            assembly.window(&piece.relative_to(&block.start)).copy_from(View::dense(
                pixels,
                piece.shape,
                element,
            ));
            Ok(())
        })
    }
}
