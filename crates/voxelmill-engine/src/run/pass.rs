//! One pass on one or more devices, in spite of failed allocations and failed drivers.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use voxelmill_core::host::{self, lock};
use voxelmill_core::{
    Error, ErrorKind, Notice, NoticeKind, Region, Result, Shape, format_bytes, threads,
};
use voxelmill_device::{Device, MAX_RESETS};

use super::attempt::{Attempt, ReplanPolicy};
use super::callbacks::Caller;
use super::executor::BlockError;
use super::foreign_work::ForeignWork;
use super::monitor::Status;
use super::worklist::Worklist;
use crate::contract::Value;
use crate::device_memory::budget::Budget;
use crate::device_memory::resident::Residents;
use crate::graph::persisted;
use crate::plan::placement::{MemoryLimits, Refusal, overhead_notice};
use crate::plan::schedule::Schedule;
use crate::plan::tiling::{ReplanHints, Tiling, choose};
use crate::settings::Settings;
use crate::stages::Goal;

/// How often the working set is halved on one device before that device is given up.
const MAX_SHRINKS: usize = 12;
/// With fewer blocks each, devices would wait for each other at the end.
const BLOCKS_PER_DEVICE: usize = 4;
/// How long a run that is short of memory waits before it plans again. The delay doubles each time.
const FIRST_REPLAN: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// After a wait for memory has timed out, runs that have a fallback device do not wait at all for
/// this many timeouts.
const WAITS_SKIPPED: u32 = 10;

/// What a run was measured to use.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub tiles: usize,
    pub retries: usize,
    pub device_bytes: usize,
    pub longest_launch: Duration,
}

/// What the passes of one run share.
pub struct Context {
    pub status: Arc<Status>,
    /// The thread that started the run.
    pub caller: Caller,
    /// Whether the run has already reserved its host memory, for all its passes.
    pub host_is_reserved: bool,
    pub residents: Residents,
    pub foreign_work: Arc<ForeignWork>,
    pub usage: Mutex<Usage>,
    pub settings: Settings,
    waited: Mutex<Duration>,
}

impl Context {
    pub fn new(
        status: Arc<Status>,
        caller: Caller,
        host_is_reserved: bool,
        settings: Settings,
    ) -> Self {
        let (residents, foreign_work, usage, waited) = Default::default();
        Self { status, caller, host_is_reserved, residents, foreign_work, usage, settings, waited }
    }

    /// Waits briefly for other programs to free a device's memory. Returns false once the run's
    /// total wait has timed out.
    pub fn await_memory(&self, device: &Device, reason: &Error) -> Result<bool> {
        let timeout = device.timeouts()?.memory;
        let waited = *lock(&self.waited);
        if device.has_starved_within(timeout.saturating_mul(WAITS_SKIPPED))
            && self.settings.has_fallback()
        {
            return Ok(false);
        } else if waited >= timeout {
            device.note_starvation();
            return Ok(false);
        } else if waited.is_zero() {
            self.recovering(format!(
                "Waiting up to {} s for memory. {reason}",
                timeout.as_secs_f64()
            ));
        }
        let began = Instant::now();
        device.release_idle();
        thread::sleep(POLL_INTERVAL);
        threads::attend();
        *lock(&self.waited) += began.elapsed();
        self.status.cancel.check().map(|()| true)
    }

    fn recovering(&self, message: String) {
        self.status.notify([Notice::new(NoticeKind::Recovery, message)]);
    }
}

/// A pass under way, as it moves between tilings and devices.
pub struct Pass {
    pub schedule: Arc<Schedule>,
    goals: Arc<[Goal]>,
    hints: Mutex<ReplanHints>,
    worklist: OnceLock<Arc<Mutex<Worklist>>>,
}

/// One device's part in a pass.
struct DeviceRun<'a> {
    pass: &'a Pass,
    device: &'a Arc<Device>,
    team: usize,
    limits: MemoryLimits,
    context: &'a Context,
}

impl Pass {
    pub fn new(schedule: Schedule, goals: &[Goal]) -> Self {
        let (hints, worklist) = Default::default();
        Self { schedule: Arc::new(schedule), goals: goals.into(), hints, worklist }
    }

    pub fn is_done(&self) -> bool {
        self.worklist.get().is_some_and(|worklist| lock(worklist).is_done())
    }

    /// Whether it reads or fills an image that was on a device which has failed.
    pub fn needs_lost_image(&self) -> bool {
        self.goals.iter().any(|goal| {
            matches!(goal, Goal::Park { resident, .. } if !resident.is_intact())
                || goal.persisted_inputs().any(|input| input.is_lost())
        })
    }

    /// Lets each device take blocks until none is left. Gives the devices that had to stop, with
    /// their reasons. Reasons that end the run come first.
    pub fn work_on(
        &self,
        team: &[Arc<Device>],
        limits: MemoryLimits,
        context: &Context,
    ) -> Result<Vec<(Arc<Device>, Refusal)>> {
        let work = |device| {
            let refusal = DeviceRun { pass: self, device, team: team.len(), limits, context }
                .finish()
                .err()?;
            if team.len() > 1 && matches!(refusal, Refusal::Final(_)) {
                context.status.cancel.set();
            }
            Some((device.clone(), refusal))
        };
        if let [only] = team {
            return Ok(Vec::from_iter(work(only)));
        }
        let mut refusals = threads::scope(|jobs| {
            let start = |device| jobs.start(move || Ok(work(device)));
            let started = team.iter().map(start).collect::<Result<Vec<_>>>()?;
            started
                .iter()
                .filter_map(|job| threads::outcome_of(job).transpose())
                .collect::<Result<Vec<_>>>()
        })?;
        refusals.sort_by_key(|(_, refusal)| match refusal {
            Refusal::Final(error) => u8::from(error.kind() == ErrorKind::Cancelled),
            _ => 2,
        });
        Ok(refusals)
    }

    /// The value of each goal that is a summary.
    pub fn finish(self, context: &Context) -> Result<Vec<Option<Value>>> {
        let mut partials = vec![Vec::new(); self.goals.len()];
        if let Some(mut done) = self.worklist.get().map(|worklist| lock(worklist)) {
            lock(&context.usage).tiles += done.tiles_done;
            partials = std::mem::take(&mut done.partials);
        }
        let finish = |(goal, mut parts): (&Goal, Vec<Vec<u8>>)| match goal {
            Goal::Summarize(summary) if summary.operation.keeps_parts() => {
                Ok(Some(Value::Parts(parts)))
            }
            Goal::Summarize(summary) => summary.operation.finish(parts.pop()).map(Some),
            Goal::Deliver { .. } | Goal::Park { .. } => Ok(None),
        };
        self.goals.iter().zip(partials).map(finish).collect()
    }
}

/// Halves `block` along its outermost axes, in whole chunks, until the pass has `wanted` blocks.
fn finer(mut block: Shape, schedule: &Schedule, wanted: usize) -> Shape {
    let quantum = schedule.sink_quantum();
    while Region::whole(schedule.shape).grid(block).count() < wanted
        && let Some(axis) = (0..5).find(|&axis| block[axis] > quantum[axis])
    {
        block[axis] = block[axis].div_ceil(quantum[axis]).div_ceil(2) * quantum[axis];
    }
    block
}

impl DeviceRun<'_> {
    /// Does what is left of the pass. It halves the working set whenever an allocation fails, waits
    /// for memory that others hold, and opens a failed driver again.
    fn finish(&self) -> Result<(), Refusal> {
        let Self { pass, device, context, .. } = *self;
        let mut ceiling = usize::MAX;
        let mut shrinks = 0;
        let mut faults = 0;
        let mut replan_delay = FIRST_REPLAN;
        let mut must_open = !device.is_open();
        let failure = |what: &str, cause: &Error| {
            format!("{} {what} during {}: {cause}.", device.info(), pass.schedule.describe())
        };
        let wait = |reason: Error| match context.await_memory(device, &reason) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Refusal::TryNext(reason)),
            Err(error) => Err(Refusal::Final(error)),
        };
        loop {
            let was_irregular = lock(&pass.hints).irregular;
            let attempt = match self.attempt(ceiling, replan_delay) {
                // The other devices have finished the pass in the meantime.
                Err(Refusal::MemoryBusy(_)) if pass.is_done() => return Ok(()),
                Err(Refusal::MemoryBusy(reason))
                    if context.residents.bytes_on(device) == 0 && !persisted::any_on(device) =>
                {
                    wait(reason)?;
                    continue;
                }
                planned => planned?,
            };
            let bytes = attempt.tiling.device_bytes();
            let outcome = if must_open { self.open() } else { attempt.run(context) };
            match outcome {
                Ok(()) => return Ok(()),
                Err(BlockError::Outdated) => {
                    if !std::mem::take(&mut must_open) {
                        (ceiling, shrinks, replan_delay) = (usize::MAX, 0, 2 * replan_delay);
                    }
                    continue;
                }
                Err(BlockError::TileTooLarge) if was_irregular => {
                    return Err(Refusal::Final(Error::internal("a tile outgrew its plan")));
                }
                Err(BlockError::TileTooLarge) => lock(&pass.hints).irregular = true,
                Err(BlockError::Hung(error)) => {
                    device.reset(&error);
                    let advice = " It may still write to the output array, so nothing can take over. Restart the process.";
                    return Err(Refusal::Final(Error::device(failure("failed", &error) + advice)));
                }
                Err(BlockError::Failed(error)) => match error.kind() {
                    ErrorKind::OutOfMemory if shrinks < MAX_SHRINKS => {
                        device.release_idle();
                        (ceiling, shrinks) = (bytes / 2, shrinks + 1);
                        context.recovering(
                            failure("ran out of memory", &error) + " Going on with smaller tiles.",
                        );
                    }
                    ErrorKind::OutOfMemory if pass.is_done() => return Ok(()),
                    ErrorKind::OutOfMemory if persisted::evict_down_to(Some(device), 0) => {
                        device.release_idle();
                        (ceiling, shrinks) = (usize::MAX, 0);
                    }
                    ErrorKind::OutOfMemory => {
                        device.close();
                        wait(Error::budget(format!(
                            "{} Even {} was too much. Close other programs that use it, or choose another device.",
                            failure("ran out of memory", &error),
                            format_bytes(bytes)
                        )))?;
                        // Start again from large tiles, since the smallest would be very slow once
                        // memory is free.
                        (ceiling, shrinks, must_open) = (usize::MAX, 0, true);
                    }
                    ErrorKind::Unfit => {
                        return Err(Refusal::TryNext(Error::budget(format!(
                            "{} cannot run {}: {error}. Use the device \"cpu\".",
                            device.info(),
                            pass.schedule.describe()
                        ))));
                    }
                    ErrorKind::Unreachable => {
                        return Err(Refusal::Final(Error::device(error.to_string())));
                    }
                    // The CPU has no driver, so the fault is in the GPU that holds an input.
                    ErrorKind::Device if device.limits().is_none() => {
                        context.recovering(format!("{error} Computing it again."));
                        return Err(Refusal::TryNext(error));
                    }
                    ErrorKind::Device => {
                        faults += 1;
                        if error.may_be_reset() {
                            // The cause may also have been lack of memory, so the tiles shrink too.
                            ceiling = bytes / 4;
                        }
                        let message = failure("failed", &error);
                        self.reset_after(error, &message, faults)?;
                    }
                    _ => return Err(Refusal::Final(error)),
                },
            }
            lock(&context.usage).retries += 1;
        }
    }

    /// Closes the driver after its `faults`-th fault in this pass. Fails unless the pass can go on
    /// by opening it again.
    fn reset_after(&self, error: Error, message: &str, faults: usize) -> Result<(), Refusal> {
        let Self { pass, device, context, .. } = *self;
        device.reset(&error);
        let reopenings = if error.may_be_reset() { MAX_RESETS } else { 1 };
        if faults > reopenings || device.is_hung() || device.is_cooling_down() {
            let advice = if device.is_cooling_down() {
                "The system may be resetting it, so it is left alone for a minute. Close other programs that use it and run `voxelmill doctor`, or choose another device."
            } else {
                "Run `voxelmill doctor`, or choose another device."
            };
            return Err(Refusal::TryNext(Error::device(format!("{message} {advice}"))));
        }
        context.recovering(format!("{message} Opening it again."));
        if context.residents.bytes_on(device) > 0 || pass.needs_lost_image() {
            // The images on the device were lost with the driver.
            return Err(Refusal::TryNext(error));
        }
        Ok(())
    }

    /// Opens the device. That takes some of its memory, so it gives `Outdated` to have the plan
    /// made again.
    fn open(&self) -> Result<(), BlockError> {
        let device = self.device.clone();
        self.device.call(&self.context.status.cancel, move || device.open().map(drop))?;
        Err(BlockError::Outdated)
    }

    /// Plans the next attempt, with at most `ceiling` bytes on the device if that is possible.
    fn attempt(&self, ceiling: usize, replan_delay: Duration) -> Result<Attempt, Refusal> {
        let Self { pass, device, team, limits, context } = *self;
        let schedule = &pass.schedule;
        let whole = limits.on(device);
        // A run that keeps images on the device cannot wait for other runs' images to be freed,
        // since that could deadlock.
        let holds_images = context.residents.bytes_on(device) > 0;
        let budget = whole.without(if holds_images { device.memory_budget().parked() } else { 0 });
        let lowered = Budget { device: budget.device.min(ceiling), ..budget };
        let fit = |hints: ReplanHints| -> Result<Tiling, Refusal> {
            choose(schedule, &lowered, hints).or_else(|smallest| {
                // The ceiling may be below the smallest tiling, which is still worth trying.
                let least = Budget { device: budget.device.min(smallest.slots.bytes()), ..budget };
                limits.fit(schedule, device, &least, hints)
            })
        };
        let mut hints = lock(&pass.hints);
        let mut tiling = fit(*hints)?;
        if hints.block.is_none() && team > 1 {
            hints.block = Some(finer(tiling.division.block, schedule, BLOCKS_PER_DEVICE * team));
            tiling = fit(*hints)?;
        }
        let block = *hints.block.get_or_insert(tiling.division.block);
        context.status.notify(overhead_notice(schedule, &tiling, &lowered));
        let worklist = pass.worklist.get_or_init(|| {
            let grid = Region::whole(schedule.shape).grid(block);
            Arc::new(Mutex::new(Worklist::new(grid, pass.goals.len(), limits.host * team)))
        });
        if team > 1 {
            let fair =
                lock(worklist).blocks().div_ceil(2 * team).min((host::cores() / team).max(2));
            tiling.lanes = tiling.lanes.min(fair);
        }
        let is_short_of_memory =
            device.limits().is_some() && 2 * tiling.device_bytes() > lowered.device;
        let target_budget =
            2 * lowered.device.max(tiling.device_bytes()) + whole.device - budget.device;
        let replan_policy = is_short_of_memory.then(|| ReplanPolicy {
            from: Instant::now() + replan_delay,
            limits,
            target_budget,
        });
        Ok(Attempt {
            replan_policy,
            schedule: schedule.clone(),
            tiling,
            goals: pass.goals.clone(),
            worklist: worklist.clone(),
            device: device.clone(),
            budget: Budget { host: whole.host * team, ..whole },
            status: context.status.clone(),
        })
    }
}
