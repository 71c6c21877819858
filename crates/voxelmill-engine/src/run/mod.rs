//! Running passes to the end, in spite of failed allocations and failed devices.

mod attempt;
pub(crate) mod callbacks;
mod cpu_lane;
mod executor;
mod foreign_work;
mod gpu_lane;
mod lane;
pub mod monitor;
pub mod parallel_copy;
mod pass;
pub mod persist;
mod prefault;
pub mod prepasses;
pub mod session;
mod weak_sink;
mod worklist;

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use voxelmill_core::host::lock;
use voxelmill_core::{
    Cancel, Error, ImageInfo, Layout, Notice, Result, Sink, Source, threads, voxels,
};
use voxelmill_device::{DeviceInfo, host_memory_budget};

use self::monitor::{Monitor, Status, supervise, supervise_aside};
use self::pass::{Context, Pass};
use self::prefault::Prefault;
use crate::contract::Value;
use crate::device_memory::resident::Resident;
use crate::graph::persisted::evict_down_to;
use crate::graph::{Image, Summary};
use crate::plan::estimate_peaks;
use crate::plan::placement::{Candidates, MemoryLimits};
use crate::plan::schedule::Schedule;
use crate::settings::Settings;
use crate::stages::{Goal, Passes, Stager, is_one_pass};

/// What a run did.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The id of the device that it ended on. Several are joined by commas.
    pub device: String,
    /// That device's name.
    pub device_name: String,
    /// How many tiles were computed. Each batch of a projected axis counts as one.
    pub tiles: usize,
    /// The most bytes that it held on the device.
    pub device_bytes: usize,
    /// The seconds that the longest kernel launch took; zero on the CPU.
    pub longest_launch: f64,
    /// How often it retried with other tiles or on another device.
    pub retries: usize,
    /// The seconds that the whole call took.
    pub seconds: f64,
    /// What it warned of.
    pub notices: Vec<Notice>,
}

impl Report {
    /// The report of a call that had nothing to compute.
    pub(crate) fn idle() -> Self {
        let DeviceInfo { id: device, name: device_name, .. } =
            voxelmill_device::Device::cpu().info();
        Self {
            device,
            device_name,
            tiles: 0,
            device_bytes: 0,
            longest_launch: 0.0,
            retries: 0,
            seconds: 0.0,
            notices: Vec::new(),
        }
    }

    /// Combines the reports of two consecutive runs.
    #[doc(hidden)]
    pub fn followed_by(mut self, mut next: Self) -> Self {
        next.notices.retain(|notice| !self.notices.contains(notice));
        self.notices.append(&mut next.notices);
        Self {
            tiles: self.tiles + next.tiles,
            device_bytes: self.device_bytes.max(next.device_bytes),
            longest_launch: self.longest_launch.max(next.longest_launch),
            retries: self.retries + next.retries,
            seconds: self.seconds + next.seconds,
            notices: self.notices,
            ..next
        }
    }
}

/// Computes each image into its sink. What they share is computed once.
pub fn write(
    outputs: &[(Image, Arc<dyn Sink>)],
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Report> {
    let goals =
        outputs.iter().map(|(image, sink)| Goal::write(image.clone(), Arc::clone(sink))).collect();
    run(goals, settings, monitor).map(|(_, report)| report)
}

/// Computes a scalar or a table.
pub fn summarize(
    summary: Summary,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<(Value, Report)> {
    let (mut values, report) = run(vec![Goal::Summarize(summary)], settings, monitor)?;
    Ok((values.pop().flatten().ok_or_else(|| Error::internal("a summary gave no value"))?, report))
}

pub(crate) fn run(
    mut goals: Vec<Goal>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<(Vec<Option<Value>>, Report)> {
    let began = Instant::now();
    let caller = callbacks::Caller::current();
    let settings = &settings.beside_arrays(&goals)?;
    let sinks: Vec<_> = goals.iter().filter_map(Goal::sink).collect();
    for goal in &mut goals {
        if let Goal::Deliver { sink: Some(sink), .. } = goal {
            *sink = weak_sink::WeakSink::of(sink);
        }
    }
    let sources: Vec<_> = goals.iter().flat_map(Goal::inputs).flat_map(Image::sources).collect();
    let verify = || sources.iter().try_for_each(|source| source.verify());
    let has_one_pass = is_one_pass(&goals);
    // Only a run that can be planned at once, and that waits for no file, stays on this thread.
    let is_simple = has_one_pass && sources.iter().all(|source| is_in_memory(&**source));
    let work = |status: &Arc<Status>| {
        verify()?;
        let limits = MemoryLimits::new(settings).beside_results(&goals);
        let context = Context::new(status.clone(), caller, !has_one_pass, settings.clone());
        let inputs = sources.iter().filter_map(|source| (&**source as &dyn Any).downcast_ref());
        context.foreign_work.expect_on(inputs.chain(goals.iter().filter_map(Goal::device_array)));
        let mut _host = None;
        if context.host_is_reserved {
            // A later pass that cannot fit must fail now. Stored images outlive passes, so host
            // memory is reserved once: waiting for more while holding some could deadlock.
            let peaks = estimate_peaks(goals.clone(), settings, limits, &|device, reason| {
                context.await_memory(device, reason)
            })?;
            status.expect_passes(peaks.passes);
            let is_awaited = || callbacks::may_wait_for(caller);
            _host = Some(host_memory_budget().reserve_unless(
                peaks.host_bytes,
                limits.host,
                &status.cancel,
                is_awaited,
            )?);
        }
        status.notify(goals.iter().flat_map(Goal::inputs).flat_map(Image::notices).cloned());
        let prefault = goals.iter().filter_map(Prefault::new).collect();
        let mut runner = Runner { limits, context, device: None, lost: Vec::new(), prefault };
        let values = Stager::new(&mut runner, limits.host).run_goals(goals)?;
        verify()?;
        let device = runner
            .device
            .ok_or_else(|| Error::input("There is nothing to compute. Give at least one image."))?;
        let usage = *lock(&runner.context.usage);
        let report = Report {
            device: device.id,
            device_name: device.name,
            tiles: usage.tiles,
            device_bytes: usage.device_bytes,
            longest_launch: usage.longest_launch.as_secs_f64(),
            retries: usage.retries,
            seconds: 0.0,
            notices: status.notices(),
        };
        Ok((values, report))
    };
    let (values, report) =
        if is_simple { supervise(monitor, work) } else { supervise_aside(monitor, work) }?;
    // Finish the sinks last, so that an interrupted call never leaves a finished output.
    Error::gather(sinks.iter().map(|sink| sink.finish()))?;
    Ok((values, Report { seconds: began.elapsed().as_secs_f64(), ..report }))
}

fn is_in_memory(source: &dyn Source) -> bool {
    [Layout::MEMORY, Resident::LAYOUT].contains(&source.layout()) && !source.calls_back()
}

struct Runner {
    limits: MemoryLimits,
    context: Context,
    device: Option<DeviceInfo>,
    /// Devices that failed permanently. Later passes do not use them.
    lost: Vec<Arc<voxelmill_device::Device>>,
    prefault: Vec<Prefault>,
}

impl Runner {
    /// Ends a pass whose only goal is to fill `resident`, without filling it.
    fn give_up_parking(
        &mut self,
        resident: &Resident,
        candidates: &Candidates,
    ) -> Vec<Option<Value>> {
        resident.give_up();
        self.device.get_or_insert_with(|| candidates.info());
        vec![None]
    }

    /// Computes again, into the host, each persisted input that was lost with its device.
    fn restore_inputs(&mut self, goals: &[Goal], stored_bytes: usize) -> Result<()> {
        for input in goals.iter().flat_map(Goal::persisted_inputs) {
            input.touch();
            if input.is_lost() {
                input.leave_device();
                let store = input.new_store()?;
                let limits = self.limits;
                self.limits = limits.per_device(stored_bytes, 1);
                let host_budget = self.limits.host;
                let goal = Goal::write(input.lineage(), store.clone());
                threads::aside(|| Stager::new(self, host_budget).run_goals(vec![goal]))?;
                self.limits = limits;
                input.back_with(store);
            }
        }
        Ok(())
    }
}

impl Passes for Runner {
    const PLANS_ONLY: bool = false;

    fn cancel(&self) -> Cancel {
        self.context.status.cancel.clone()
    }

    fn notify(&self, notices: &[Notice]) {
        self.context.status.notify(notices.iter().cloned());
    }

    fn fits(&self, goals: &[Goal], stored_bytes: usize) -> bool {
        self.limits.fits(goals, &self.context.settings, stored_bytes)
    }

    fn fits_one_tile(&self, goal: &Goal, beside: usize, stored_bytes: usize) -> bool {
        let Context { settings, residents, .. } = &self.context;
        self.limits.per_device(stored_bytes, 1).fits_one_tile(goal, settings, residents, beside)
    }

    fn allocate_resident(&mut self, info: &ImageInfo, host_bytes: usize) -> Option<Arc<Resident>> {
        let home = self.limits.resident_device(info, &self.context.settings, host_bytes);
        let (device, budget) = home.filter(|_| self.lost.is_empty())?;
        let resident = Resident::new(info, &device, &budget, &self.context.status.cancel)?;
        Some(self.context.residents.add(resident))
    }

    fn pass(&mut self, goals: &[Goal], stored_bytes: usize) -> Result<Vec<Option<Value>>> {
        self.prefault.retain(|work| !goals.iter().any(|goal| work.is_for(goal)));
        self.restore_inputs(goals, stored_bytes)?;
        let schedule = Schedule::new(goals);
        let status = self.context.status.clone();
        let on_host = self.context.settings.on_host(&schedule, self.device.is_some());
        let is_cpu_detour = on_host.is_some() && self.device.is_some();
        let mut choice = match on_host {
            Some(choice) => choice,
            None => self.context.settings.choice()?,
        };
        choice.leave_out(&self.lost);
        let (mut candidates, notices) = Candidates::new(choice)?;
        status.notify(notices);
        if let [Goal::Park { resident, .. }] = goals
            && !(resident.is_held() && Arc::ptr_eq(&resident.device, &candidates.team[0]))
        {
            return Ok(self.give_up_parking(resident, &candidates));
        }
        let mut pass = Pass::new(schedule, goals);
        while voxels(&pass.schedule.shape) > 0 && !pass.is_done() {
            status.name_device((!is_cpu_detour).then(|| candidates.info().to_string()));
            self.context.foreign_work.await_unless_alone(&candidates.team)?;
            let limits = self.limits.per_device(stored_bytes, candidates.team.len());
            for (device, refusal) in pass.work_on(&candidates.team, limits, &self.context)? {
                let may_pass = refusal.may_pass_without_residents();
                if may_pass && let [Goal::Park { resident, .. }] = goals {
                    return Ok(self.give_up_parking(resident, &candidates));
                } else if may_pass && pass.needs_lost_image() {
                    self.context.residents.give_up();
                    self.restore_inputs(goals, stored_bytes)?;
                    pass.schedule = Arc::new(Schedule::new(goals));
                } else if may_pass
                    && (self.context.residents.give_up()
                        || !refusal.is_fault() && evict_down_to(Some(&device), 0))
                {
                    self.restore_inputs(goals, stored_bytes)?;
                    pass.schedule = Arc::new(Schedule::new(goals));
                } else {
                    let is_lost = refusal.is_fault();
                    status.notify([candidates.give_up(&device, refusal)?]);
                    self.lost.extend(is_lost.then_some(device));
                }
                lock(&self.context.usage).retries += 1;
            }
        }
        if !is_cpu_detour {
            self.device = Some(candidates.info());
        }
        status.end_pass();
        // Start only after the first pass, which needs every core for reading.
        self.prefault.iter_mut().for_each(Prefault::start);
        pass.finish(&self.context)
    }
}
