//! Taking one block through the schedule, on any kind of lane.

mod delivery;

use voxelmill_core::{Cover, Error, ErrorKind, HostBuffer, Region, Shape, voxels};
use voxelmill_device::Slot;

use self::delivery::InPlace;
use super::callbacks::Callback;
use super::lane::{Lane, OperationCall, SlotRegion};
use super::monitor::Status;
use crate::contract::{Input, Part, Summarizing, WarningFlag};
use crate::plan::schedule::{Action, Schedule, step_batch};
use crate::plan::tiling::Tiling;
use crate::stages::Goal;

/// Why a block was not finished.
pub enum BlockError {
    Failed(Error),
    /// A tile needs more than any that the plan traced.
    TileTooLarge,
    /// The available memory has changed since the plan was made.
    Outdated,
    /// The driver hangs and may still write to the caller's array, so no block can be retried.
    Hung(Error),
}

impl From<Error> for BlockError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The merged partials of each goal that is a summary.
pub type Totals = Vec<Option<Vec<u8>>>;

pub fn merge_into(total: &mut Option<Vec<u8>>, operation: &dyn Summarizing, partial: Vec<u8>) {
    match total {
        Some(total) => operation.merge(total, &partial),
        None => *total = Some(partial),
    }
}

/// What all lanes of one attempt share.
#[derive(Clone, Copy)]
pub struct AttemptContext<'a> {
    pub schedule: &'a Schedule,
    pub tiling: &'a Tiling,
    pub goals: &'a [Goal],
    pub status: &'a Status,
}

pub struct Executor<'a> {
    attempt: AttemptContext<'a>,
    lane: &'a mut dyn Lane,
    /// For each goal with a chunked sink, the block being put together.
    assembly: Vec<Option<HostBuffer>>,
    block: Region,
    totals: Totals,
    /// For each step, its tag for what its kept scratch holds.
    kept: Vec<Option<u128>>,
    /// For each step, the part of a source or sink that replaces its output slot in this tile.
    in_place: Vec<Option<InPlace>>,
}

fn within(shape: &Shape, bound: &Shape) -> Result<(), BlockError> {
    shape
        .iter()
        .zip(bound)
        .all(|(length, most)| length <= most)
        .then_some(())
        .ok_or(BlockError::TileTooLarge)
}

impl<'a> Executor<'a> {
    pub fn new(
        attempt: AttemptContext<'a>,
        lane: &'a mut dyn Lane,
    ) -> voxelmill_core::Result<Self> {
        attempt.status.cancel.adopt();
        lane.begin()?;
        let assembly = attempt.goals.iter().map(|goal| match goal {
            Goal::Deliver { image, layout, .. } if layout.is_chunked() => HostBuffer::zeroed(
                voxels(&attempt.tiling.division.block) * image.info().dtype.size(),
            )
            .map(Some),
            _ => Ok(None),
        });
        Ok(Self {
            attempt,
            lane,
            assembly: assembly.collect::<Result<_, _>>()?,
            block: Region::whole([0; 5]),
            totals: Vec::new(),
            kept: vec![None; attempt.schedule.steps.len()],
            in_place: vec![None; attempt.schedule.steps.len()],
        })
    }

    pub fn prepare_sinks(&self, block: &Region) {
        for goal in self.attempt.goals {
            if let Goal::Deliver { sink: Some(sink), .. } = goal {
                sink.prepare(block);
            }
        }
    }

    /// Computes one block. Chunked sinks and the totals get it only once all of it is computed, so
    /// a block that fails can be retried.
    pub fn run_block(&mut self, block: Region) -> Result<Totals, BlockError> {
        let AttemptContext { schedule, tiling, goals, status } = self.attempt;
        (self.block, self.totals) = (block, vec![None; goals.len()]);
        status.cancel.check()?;
        if self.copy_through(&block)? {
            status.advance(block.voxels() as f64 / voxels(&schedule.shape) as f64);
            return Ok(std::mem::take(&mut self.totals));
        }
        for tile in block.grid(tiling.division.tile).cells() {
            let worth = tile.voxels() as f64 / voxels(&schedule.shape) as f64;
            self.section(&schedule.main, schedule.tile_requests(tile), worth)?;
        }
        for (index, step) in schedule.steps.iter().enumerate() {
            if let WarningFlag::Reported(notice) = &step.properties.warning_flag
                && self.lane.warning_flag(index, &tiling.slots.of_step[index])?
            {
                status.notify([notice.clone()]);
            }
        }
        for (goal, assembled) in goals.iter().zip(&self.assembly) {
            if let (Goal::Deliver { image, sink: Some(sink), .. }, Some(pixels)) = (goal, assembled)
            {
                // Do not retry, since that would write the other sinks' chunks twice.
                let fatal = |error: Error| {
                    if error.kind() == ErrorKind::OutOfMemory {
                        Error::budget(error.to_string())
                    } else {
                        error
                    }
                };
                sink.write(&block, &pixels[..block.voxels() * image.info().dtype.size()])
                    .map_err(fatal)?;
            }
        }
        Ok(std::mem::take(&mut self.totals))
    }

    /// Runs each step of `section`, and gives the covers that their slots then hold. `worth` is the
    /// fraction of the pass that this counts as in the progress.
    fn section(
        &mut self,
        section: &[usize],
        requests: Vec<(usize, Cover)>,
        worth: f64,
    ) -> Result<Vec<Cover>, BlockError> {
        let AttemptContext { schedule, tiling, status, .. } = self.attempt;
        let covers = schedule.trace(section, requests);
        let reductions = section
            .iter()
            .filter(|&&index| matches!(schedule.steps[index].action, Action::Reduce { .. }))
            .count();
        for (&index, cover) in section.iter().zip(&covers) {
            status.cancel.check()?;
            let step = &schedule.steps[index];
            let slots = &tiling.slots.of_step[index];
            within(&cover.shape(), &tiling.demands[index].cover)?;
            self.in_place[index] = self.find_in_place_slot(index, section, &covers)?;
            if let Action::Read(source) = &step.action {
                if self.in_place[index].is_none() {
                    self.lane.read(&**source, cover, self.output_of(index))?;
                }
                continue;
            }
            let boxes = cover.boxes().len();
            for (region, place) in cover.boxes() {
                let output = if boxes > 1 {
                    Some(slots.one_box.ok_or(BlockError::TileTooLarge)?)
                } else {
                    slots.output.map(|_| self.output_of(index))
                };
                if let Action::Reduce { steps, section: inner, .. } = &step.action {
                    let batches = steps.div_ceil(tiling.division.depth);
                    for nth in 0..batches {
                        let part =
                            Part { region, steps: step_batch(*steps, tiling.division.depth, nth) };
                        let requests = step.inputs.iter().copied().zip(step.needs(&part)).collect();
                        let held = self.section(
                            inner,
                            requests,
                            worth / (reductions * boxes * batches) as f64,
                        )?;
                        self.call(index, &part, output, inner, &held)?;
                    }
                } else {
                    self.call(index, &Part { region, steps: 0..1 }, output, section, &covers)?;
                }
                if let Some(slot) = output.filter(|_| boxes > 1) {
                    let from = SlotRegion {
                        slot,
                        array: region.shape,
                        region: Region::whole(region.shape),
                    };
                    self.lane.copy(
                        from,
                        SlotRegion {
                            slot: self.output_of(index),
                            array: cover.shape(),
                            region: place,
                        },
                        step.element,
                    )?;
                }
            }
        }
        if reductions == 0 {
            status.advance(worth);
        }
        Ok(covers)
    }

    fn output_of(&self, step: usize) -> Slot {
        let own = self.attempt.tiling.slots.of_step[step].output;
        self.in_place[step].map(|place| place.slot).or(own).expect("only deliveries have no output")
    }

    /// Runs one part of a step. Its inputs are steps of `section`, whose slots hold the covers
    /// `held`.
    fn call(
        &mut self,
        index: usize,
        part: &Part,
        output: Option<Slot>,
        section: &[usize],
        held: &[Cover],
    ) -> Result<(), BlockError> {
        let AttemptContext { schedule, tiling, .. } = self.attempt;
        let step = &schedule.steps[index];
        let slots = &tiling.slots.of_step[index];
        let demand = &tiling.demands[index];
        within(&part.region.shape, &demand.part)?;
        let needs = step.needs(part);
        let mut inputs = Vec::new();
        let mut input_bytes = Vec::new();
        for (nth, (&input, need)) in step.inputs.iter().zip(&needs).enumerate() {
            within(&need.shape(), &demand.needs[nth])?;
            let held = &held[section.partition_point(|&other| other < input)];
            let mut slot = self.output_of(input);
            if held != need && need.voxels() > 0 {
                let repacked = slots.repacked[nth].ok_or(BlockError::TileTooLarge)?;
                for (region, place) in need.boxes() {
                    let from =
                        SlotRegion { slot, array: held.shape(), region: held.locate(&region) };
                    self.lane.copy(
                        from,
                        SlotRegion { slot: repacked, array: need.shape(), region: place },
                        schedule.steps[input].element,
                    )?;
                }
                slot = repacked;
            }
            inputs.push(Input { cover: need, data: slot });
            input_bytes.push(schedule.steps[input].output_bytes(&need.shape()));
        }

        let output_bytes = step.output_bytes(&part.region.shape);
        if let (Some(operation), Some(output)) = (step.operation(), output) {
            let _callback = step.is_callback().then(Callback::enter);
            self.lane.compute(
                &OperationCall {
                    operation,
                    is_callback: step.is_callback(),
                    part,
                    inputs: &inputs,
                    input_bytes: &input_bytes,
                    output,
                    output_bytes,
                    slots,
                    step: index,
                    threads: tiling.copiers(),
                },
                &mut self.kept[index],
            )?;
        }
        match &step.action {
            Action::Deliver { goal, .. }
                if self.in_place[step.inputs[0]].is_some_and(|place| place.goal == Some(*goal)) =>
            {
                self.lane.finish()?;
            }
            Action::Deliver { goal, .. } => {
                self.deliver(*goal, inputs[0].data, part.region, step.element)?;
            }
            Action::Summarize { operation, goal } => {
                let slot = self.output_of(index);
                let partial = operation.collect(&part.region, &mut |range| {
                    if range.end > output_bytes {
                        return Err(Error::internal("a partial lies outside its buffer"));
                    }
                    self.lane.fetch_bytes(slot, range)
                })?;
                merge_into(&mut self.totals[*goal], &**operation, partial);
            }
            _ => {}
        }
        Ok(())
    }
}
