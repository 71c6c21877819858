//! The caller's side of a cluster run. It goes through the stages, and reads no pixels.

use std::cell::RefCell;
use std::fs;
use std::sync::Arc;
use std::time::Instant;

use voxelmill_core::{
    Cancel, Error, ImageInfo, Notice, Region, Result, Sink, format_bytes, voxels,
};

use super::record::{BlockTask, PassRecord, SharedFolder, signature};
use super::store::SharedStore;
use super::{RemoteJob, blocks};
use crate::contract::Value;
use crate::device_memory::resident::Resident;
use crate::graph::Image;
use crate::plan::schedule::Schedule;
use crate::run::Report;
use crate::run::monitor::{Monitor, Status, supervise_aside};
use crate::run::session::{Remote, Session};
use crate::settings::Settings;
use crate::stages::{Goal, Passes, Stager};
use crate::storage::store::Stored;

/// In the progress bar, a pass weighs this many times as much as the tasks after the last pass.
const PASS_WEIGHT: usize = 4;

pub struct Coordinator {
    job: RemoteJob,
    shared: SharedFolder,
    phases: usize,
    scratch_bytes: usize,
    max_total_bytes: usize,
}

impl Coordinator {
    pub fn new(job: RemoteJob, shared: SharedFolder, settings: &Settings) -> Self {
        let max_total_bytes = settings.host_budget() / 2;
        Self { job, shared, phases: 0, scratch_bytes: 0, max_total_bytes }
    }

    /// A session that runs on the workers. Their [`Program`](super::Program) must be the same
    /// analysis.
    pub fn session<'a>(
        &'a mut self,
        settings: &'a Settings,
        monitor: &'a mut dyn Monitor,
    ) -> Session<'a> {
        Session::new(settings, monitor).through(self)
    }

    /// Has the workers compute each image into their own handles of its sink. Then runs each round
    /// of tasks in `afterwards`. It does not finish the sinks.
    pub fn write(
        &mut self,
        outputs: &[(Image, Arc<dyn Sink>)],
        afterwards: &[Vec<String>],
        monitor: &mut dyn Monitor,
    ) -> Result<Report> {
        let goals = outputs.iter().map(|(image, sink)| Goal::write(image.clone(), sink.clone()));
        self.run(&goals.collect::<Vec<_>>(), afterwards, monitor).map(|(_, report)| report)
    }

    fn run(
        &mut self,
        goals: &[Goal],
        afterwards: &[Vec<String>],
        monitor: &mut dyn Monitor,
    ) -> Result<(Vec<Option<Value>>, Report)> {
        let began = Instant::now();
        let inputs = || goals.iter().flat_map(Goal::inputs);
        let sources: Vec<_> = inputs().flat_map(Image::sources).collect();
        let verify = || sources.iter().try_for_each(|source| source.verify());
        let later_tasks: usize = afterwards.iter().map(Vec::len).sum();
        supervise_aside(monitor, |status| {
            verify()?;
            let mut dry_run = DryRun { passes: 0, room: self.shared.room };
            let mut stager = Stager::new(&mut dry_run, 0);
            stager.run_goals(goals.to_vec())?;
            self.check_room(stager.scratch_bytes)?;
            status.expect_passes(PASS_WEIGHT * dry_run.passes + later_tasks.min(1));
            status.notify(inputs().flat_map(Image::notices).cloned());

            let mut passes =
                CoordinatedPasses { coordinator: self.into(), status, failure: None.into() };
            let values = Stager::new(&mut passes, 0).run_goals(goals.to_vec())?;
            for tasks in afterwards {
                self.job.perform(tasks, status, &mut |_, _| {
                    status.advance(1.0 / later_tasks as f64);
                    Ok(())
                })?;
            }
            verify()?;
            Ok((values, self.job.take_report(began, status)))
        })
    }

    fn check_room(&self, more_bytes: usize) -> Result<()> {
        let bytes = self.scratch_bytes.saturating_add(more_bytes);
        if bytes <= self.shared.room {
            return Ok(());
        }
        Err(Error::budget(format!(
            "This needs {} of scratch files in {}, and the disk has {} free. Write to a larger disk.",
            format_bytes(bytes),
            self.shared.folder.display(),
            format_bytes(self.shared.room)
        )))
    }

    fn next_phase(&mut self) -> usize {
        self.phases += 1;
        self.phases - 1
    }

    /// Asks a worker whether a pass fits, since only a worker knows its device.
    fn ask_whether_fits(&mut self, goals: &[Goal], status: &Status) -> Result<bool> {
        let phase = self.next_phase();
        let signature = signature(&Schedule::new(goals));
        let task = serde_json::to_string(&BlockTask { phase, signature, block: None });
        let mut fits = false;
        self.job.perform(&[task.map_err(Error::internal)?], status, &mut |_, outcome| {
            fits = outcome.fits;
            Ok(())
        })?;
        self.shared.write(phase, &fits).map(|()| fits)
    }

    fn pass(&mut self, goals: &[Goal], status: &Status) -> Result<Vec<Option<Value>>> {
        let phase = self.next_phase();
        let schedule = Schedule::new(goals);
        let mut record = PassRecord { block: [1; 5], totals: vec![None; goals.len()] };
        if voxels(&schedule.shape) > 0 {
            record.block = blocks::choose(&schedule, self.job.workers(status)?);
        }
        for (nth, goal) in goals.iter().enumerate() {
            if let Some(store) = SharedStore::of(goal) {
                let folder = self.shared.blocks(phase, nth, record.block).folder;
                fs::create_dir(&folder).map_err(|cause| Error::write_io(&folder, cause))?;
                // Anything that cannot be removed now is removed with the whole folder.
                _ = store.blocks().map(|outdated| fs::remove_dir_all(outdated.folder));
            }
        }
        self.compute(phase, &schedule, goals, &mut record, status)?;
        self.shared.write(phase, &record)?;
        (0..PASS_WEIGHT).for_each(|_| status.end_pass());
        self.shared.conclude(phase, goals, record)
    }

    /// Has the workers compute each block that no earlier run stored, and merges their partials
    /// into the record.
    fn compute(
        &mut self,
        phase: usize,
        schedule: &Schedule,
        goals: &[Goal],
        PassRecord { block, totals }: &mut PassRecord,
        status: &Status,
    ) -> Result<()> {
        let grid = Region::whole(schedule.shape).grid(*block);
        let signature = signature(schedule);
        let worth = |index: usize| {
            PASS_WEIGHT as f64 * grid.cell(index).voxels() as f64 / voxels(&schedule.shape) as f64
        };
        let (stored, due): (Vec<_>, Vec<_>) = (0..grid.count())
            .partition(|&index| goals.iter().all(|goal| goal.is_stored(&grid.cell(index))));
        status.begin(0.0);
        status.skip(stored.into_iter().map(worth).sum());
        let task = |&index| {
            serde_json::to_string(&BlockTask { phase, signature, block: Some((*block, index)) })
        };
        let tasks: Vec<_> =
            due.iter().map(task).collect::<Result<_, _>>().map_err(Error::internal)?;
        let max_bytes = self.max_total_bytes;
        self.job.perform(&tasks, status, &mut |nth, outcome| {
            for ((goal, total), partial) in goals.iter().zip(&mut *totals).zip(outcome.partials) {
                match (goal, total, partial) {
                    (Goal::Summarize(summary), Some(total), Some(partial)) => {
                        summary.operation.merge(total, &partial);
                    }
                    (_, total, partial) => *total = partial,
                }
            }
            status.advance(worth(due[nth]));
            if totals.iter().flatten().map(Vec::len).sum::<usize>() <= max_bytes {
                return Ok(());
            }
            Err(Error::budget(format!(
                "What the workers have found for {} takes more than {}, which is half of the host memory that the caller may use. Call from a larger machine, raise host_memory (--host-memory), or work on part of the image.",
                schedule.describe(),
                format_bytes(max_bytes)
            )))
        })
    }
}

impl Remote for Coordinator {
    fn shared_store(&self, info: &ImageInfo) -> Arc<dyn Stored> {
        Arc::new(SharedStore::new(info))
    }

    fn run_goals(
        &mut self,
        goals: Vec<Goal>,
        monitor: &mut dyn Monitor,
    ) -> Result<(Vec<Option<Value>>, Report)> {
        self.run(&goals, &[], monitor)
    }
}

struct CoordinatedPasses<'a> {
    coordinator: RefCell<&'a mut Coordinator>,
    status: &'a Status,
    /// An error from `fits`, which cannot return one. The next pass reports it.
    failure: RefCell<Option<Error>>,
}

impl Passes for CoordinatedPasses<'_> {
    const PLANS_ONLY: bool = false;

    fn cancel(&self) -> Cancel {
        self.status.cancel.clone()
    }

    fn pass(&mut self, goals: &[Goal], _: usize) -> Result<Vec<Option<Value>>> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        self.coordinator.get_mut().pass(goals, self.status)
    }

    fn notify(&self, notices: &[Notice]) {
        self.status.notify(notices.iter().cloned());
    }

    fn fits(&self, goals: &[Goal], _: usize) -> bool {
        self.coordinator.borrow_mut().ask_whether_fits(goals, self.status).unwrap_or_else(|error| {
            self.failure.replace(Some(error));
            true
        })
    }

    fn allocate_resident(&mut self, _: &ImageInfo, _: usize) -> Option<Arc<Resident>> {
        None
    }

    fn has_scratch(&self, bytes: usize) -> bool {
        bytes <= self.coordinator.borrow().shared.room
    }

    fn store(&mut self, info: &ImageInfo, _: bool) -> Result<Arc<dyn Stored>> {
        let coordinator = self.coordinator.get_mut();
        coordinator.check_room(info.bytes())?;
        coordinator.scratch_bytes += info.bytes();
        Ok(Arc::new(SharedStore::new(info)))
    }
}

/// Counts the passes, and the minimum scratch space that they need, before any of them runs.
struct DryRun {
    passes: usize,
    room: usize,
}

impl Passes for DryRun {
    const PLANS_ONLY: bool = true;

    fn pass(&mut self, goals: &[Goal], _: usize) -> Result<Vec<Option<Value>>> {
        self.passes += 1;
        Ok(vec![None; goals.len()])
    }

    fn fits(&self, _: &[Goal], _: usize) -> bool {
        true
    }

    fn allocate_resident(&mut self, _: &ImageInfo, _: usize) -> Option<Arc<Resident>> {
        None
    }

    fn has_scratch(&self, bytes: usize) -> bool {
        bytes <= self.room
    }
}
