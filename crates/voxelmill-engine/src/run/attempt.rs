//! One attempt at the blocks that remain, with one tiling on one device.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use voxelmill_core::host::lock;
use voxelmill_core::{Error, ErrorKind, Result, threads, voxels};
use voxelmill_device::{Device, HangMonitor, Workspace, host_memory_budget};

use super::callbacks::may_wait_for;
use super::cpu_lane::CpuLane;
use super::executor::{AttemptContext, BlockError, Executor};
use super::gpu_lane::GpuLane;
use super::lane::Lane;
use super::monitor::Status;
use super::pass::{Context, Usage};
use super::worklist::Worklist;
use crate::device_memory::budget::Budget;
use crate::device_memory::device_array::explain_foreign_work;
use crate::plan::placement::MemoryLimits;
use crate::plan::schedule::{Schedule, ScheduleStep};
use crate::plan::tiling::Tiling;
use crate::stages::Goal;

/// It owns everything that it uses, so that its threads can be abandoned in a hung driver.
pub struct Attempt {
    pub schedule: Arc<Schedule>,
    pub tiling: Tiling,
    pub goals: Arc<[Goal]>,
    pub worklist: Arc<Mutex<Worklist>>,
    pub device: Arc<Device>,
    pub budget: Budget,
    pub status: Arc<Status>,
    pub replan_policy: Option<ReplanPolicy>,
}

/// When to stop an attempt that is short of memory, and plan again with more.
pub struct ReplanPolicy {
    pub from: Instant,
    pub limits: MemoryLimits,
    /// The device budget at which planning again is worthwhile.
    pub target_budget: usize,
}

impl Attempt {
    pub fn run(self, context: &Context) -> Result<(), BlockError> {
        let device = self.device.clone();
        let worklist = self.worklist.clone();
        let cancel = &context.status.cancel;
        // Always reserve host memory before device memory, so that two runs cannot deadlock.
        let host_bytes = if context.host_is_reserved { 0 } else { self.tiling.host_bytes() };
        let is_awaited = || may_wait_for(context.caller);
        let reserve_host = || {
            host_memory_budget().reserve_unless(host_bytes, self.budget.host, cancel, is_awaited)
        };
        let _host = (host_bytes > 0).then(reserve_host).transpose()?;
        let bytes = self.tiling.device_bytes();
        let parked = context.residents.bytes_on(&device);
        let _device = if parked > 0 {
            device.memory_budget().reserve_beside_parked(
                bytes,
                self.budget.device,
                cancel,
                is_awaited,
            )?
        } else {
            device.memory_budget().reserve_unless(bytes, self.budget.device, cancel, is_awaited)?
        };
        let (id, done) = {
            let mut worklist = lock(&worklist);
            (worklist.begin_attempt(), worklist.voxels_done)
        };
        context.status.begin(done as f64 / voxels(&self.schedule.shape) as f64);

        let fills_device_array = self.goals.iter().any(|goal| goal.device_array().is_some());
        let reported = Arc::new((Mutex::new(None), OnceLock::new()));
        let shared = Arc::clone(&reported);
        let is_brief = self.is_brief();
        let foreign_work = context.foreign_work.clone();
        let work = move |hang_monitor: &Arc<HangMonitor>| {
            let hang_monitor = shared.1.get_or_init(|| hang_monitor.clone());
            if foreign_work.is_expected() {
                let wait = || self.device.open()?.map_or(Ok(()), |gpu| gpu.await_foreign_work());
                hang_monitor.watch(wait)?;
                foreign_work.mark_done();
            }
            let lanes = LaneGroup { attempt: &self, id, hang_monitor, error: &shared.0 };
            lanes.run()
        };
        // A GPU's lanes get threads of their own in any case, which can be abandoned.
        let outcome = if is_brief || device.limits().is_some() {
            device.watch(cancel, work)
        } else {
            threads::aside(|| device.watch(cancel, work))
        };
        let (reported, hang_monitor) = &*reported;
        let is_hung = fills_device_array
            && hang_monitor.get().is_some_and(|hang_monitor| hang_monitor.is_abandoned())
            && !cancel.is_set();
        if is_hung {
            // Cancel before `end_attempt` lets other devices take this one's blocks.
            cancel.set();
        }
        lock(&worklist).end_attempt(id);
        let reported = lock(reported).take();
        let used = match outcome {
            Ok(used) => used,
            Err(error) if context.foreign_work.is_expected() => {
                return Err(explain_foreign_work(&device, error, ErrorKind::Unreachable).into());
            }
            Err(error) if is_hung => return Err(BlockError::Hung(error)),
            // A fatal error cancels the other lanes. Report it, rather than their cancellation.
            Err(error) => return Err(reported.filter(is_fatal).unwrap_or_else(|| error.into())),
        };
        let mut usage = lock(&context.usage);
        usage.device_bytes = usage.device_bytes.max(used.device_bytes + parked);
        usage.longest_launch = usage.longest_launch.max(used.longest_launch);
        match reported {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Whether it will be over before Ctrl-C or progress could matter.
    fn is_brief(&self) -> bool {
        self.tiling.is_brief() && !self.schedule.steps.iter().any(ScheduleStep::is_callback)
    }

    fn is_outdated(&self) -> bool {
        self.replan_policy.as_ref().is_some_and(|ReplanPolicy { from, limits, target_budget }| {
            Instant::now() > *from && limits.on(&self.device).device >= *target_budget
        })
    }

    /// None on the CPU.
    fn gpu_lanes(&self) -> Result<Option<Vec<GpuLane>>> {
        let Some(gpu) = self.device.open()? else { return Ok(None) };
        let steps = self.schedule.steps.iter().zip(&self.tiling.slots.of_step);
        let owners: Vec<_> = steps
            .filter_map(|(step, slots)| {
                Some((*slots.scratch.first()?, step.properties.kept_scratch?.owner?))
            })
            .collect();
        let workspace = Workspace {
            streams: self.tiling.lanes,
            slots: &self.tiling.slots.sizes,
            owners: &owners,
            staging_bytes: self.tiling.staging_bytes,
            spare_device_bytes: self.budget.spare_device_bytes(self.device.memory_budget().held()),
            spare_host_bytes: self.budget.spare_host_bytes(),
        };
        let streams = gpu.streams(&workspace, &self.status.cancel)?.into_iter();
        streams.map(|stream| GpuLane::new(stream, &self.tiling)).collect::<Result<_>>().map(Some)
    }
}

struct LaneGroup<'a> {
    attempt: &'a Attempt,
    id: usize,
    hang_monitor: &'a Arc<HangMonitor>,
    error: &'a Mutex<Option<BlockError>>,
}

fn is_fatal(error: &BlockError) -> bool {
    let recoverable = |error: &Error| {
        matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Unfit | ErrorKind::Device)
    };
    matches!(error, BlockError::Failed(error) if !recoverable(error))
}

impl LaneGroup<'_> {
    fn run(&self) -> Result<Usage> {
        let Attempt { schedule, tiling, status, .. } = self.attempt;
        let Some(mut lanes) = self.hang_monitor.watch(|| self.attempt.gpu_lanes())? else {
            let lane = |_| CpuLane::new(schedule, &tiling.slots, status.cancel.clone());
            let mut lanes: Vec<_> = (0..tiling.lanes).map(lane).collect();
            self.run_lanes(&mut lanes);
            return Ok(Usage {
                device_bytes: lanes.iter().map(CpuLane::bytes).sum(),
                ..Usage::default()
            });
        };
        self.run_lanes(&mut lanes);
        let streams = || lanes.iter().map(|lane| &lane.stream);
        let usage = Usage {
            device_bytes: streams().map(voxelmill_device::Stream::device_bytes).sum(),
            longest_launch: streams()
                .map(voxelmill_device::Stream::longest_launch)
                .max()
                .unwrap_or_default(),
            ..Usage::default()
        };
        self.hang_monitor.watch(move || {
            drop(lanes);
            Ok(usage)
        })
    }

    fn run_lanes(&self, lanes: &mut [impl Lane]) {
        let Some((first, others)) = lanes.split_first_mut() else { return };
        if others.is_empty() {
            return self.work(first, false);
        }
        threads::scope(|jobs| {
            for (index, lane) in others.iter_mut().enumerate() {
                let work = move || {
                    self.work(lane, index % 2 == 0);
                    Ok(())
                };
                if let Err(error) = jobs.start(work) {
                    self.report(error.into());
                }
            }
            self.work(first, false);
        });
    }

    /// Runs blocks on `lane` until none is left. Every other lane `starts_with_sinks`, so that the
    /// lanes do not all use the bus at the same time.
    fn work(&self, lane: &mut dyn Lane, starts_with_sinks: bool) {
        let Attempt { schedule, tiling, goals, worklist, status, .. } = self.attempt;
        let attempt = AttemptContext { schedule, tiling, goals, status };
        let outcome = self.hang_monitor.watch(|| {
            let mut executor = Executor::new(attempt, lane)?;
            while lock(self.error).is_none() {
                let Some(block) = lock(worklist).take(self.id) else { break };
                if goals.iter().all(|goal| goal.is_stored(&block)) {
                    lock(worklist).skip(block);
                    status.skip(block.voxels() as f64 / voxels(&schedule.shape) as f64);
                    continue;
                }
                if starts_with_sinks {
                    executor.prepare_sinks(&block);
                }
                match executor.run_block(block) {
                    Ok(totals) => lock(worklist).complete(attempt, block, totals)?,
                    Err(error) => self.report(error),
                }
                if self.attempt.is_outdated() && lock(worklist).has_unstarted() {
                    self.report(BlockError::Outdated);
                }
            }
            Ok(())
        });
        if let Err(error) = outcome {
            self.report(error.into());
        }
    }

    /// Records a lane's error. After a recoverable error, the other lanes finish their blocks. A
    /// fatal error stops them at once, and takes precedence.
    fn report(&self, error: BlockError) {
        let mut first = lock(self.error);
        if is_fatal(&error) {
            self.attempt.status.cancel.set();
        }
        let rank = |error: &BlockError| (is_fatal(error), !matches!(error, BlockError::Outdated));
        if first.as_ref().is_none_or(|first| rank(&error) > rank(first)) {
            *first = Some(error);
        }
    }
}
