//! The workers of one job, as the caller sees them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use voxelmill_core::{Cancel, Error, Notice, NoticeKind, Result};

use super::record::Outcome;
use super::{Cluster, Tasks};
use crate::graph::Image;
use crate::run::Report;
use crate::run::monitor::{Monitor, Status, supervise_aside};

/// The task that tells a worker only to open the job, or to run a job that is a single task.
const WHOLE_JOB: &str = "null";
/// Tasks are submitted in batches of this size, with a check for Ctrl-C between them.
const BATCH: usize = 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After this long without a result, the caller checks whether any worker is left.
const SILENCE: Duration = Duration::from_secs(2);

pub struct RemoteJob {
    cluster: Arc<dyn Cluster>,
    tasks: Box<dyn Tasks>,
    submitted: usize,
    devices: BTreeSet<(String, String)>,
    usage: Report,
}

impl RemoteJob {
    /// Starts a job on the cluster. Fails unless every worker can open it.
    pub fn start(
        cluster: &Arc<dyn Cluster>,
        job: &str,
        attachments: &[Image],
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        supervise_aside(monitor, |status| {
            await_workers(&**cluster, status)?;
            let mut remote = Self::new(cluster, cluster.start(job, attachments, false)?);
            let count = remote.tasks.submit_to_each(WHOLE_JOB)?;
            remote.gather(count, status, &mut |_, _| Ok(()))?;
            Ok(remote)
        })
    }

    /// Has one worker do all of a job, and gives its answer.
    pub fn delegate(cluster: &Arc<dyn Cluster>, job: &str, cancel: &Cancel) -> Result<String> {
        let mut status = Status::default();
        let mut answer = String::new();
        status.cancel = cancel.clone();
        let mut remote = Self::new(cluster, cluster.start(job, &[], true)?);
        remote.perform(&[WHOLE_JOB.into()], &status, &mut |_, outcome| {
            answer = outcome.answer;
            Ok(())
        })?;
        Ok(answer)
    }

    fn new(cluster: &Arc<dyn Cluster>, tasks: Box<dyn Tasks>) -> Self {
        let cluster = cluster.clone();
        let devices = BTreeSet::new();
        Self { cluster, tasks, submitted: 0, devices, usage: Report::idle() }
    }

    /// The number of workers. Waits until there is at least one.
    pub(super) fn workers(&self, status: &Status) -> Result<usize> {
        await_workers(&*self.cluster, status)
    }

    /// Runs `tasks`, and calls `take` with the index and outcome of each as it ends.
    pub(super) fn perform(
        &mut self,
        tasks: &[String],
        status: &Status,
        take: &mut dyn FnMut(usize, Outcome) -> Result<()>,
    ) -> Result<()> {
        for batch in tasks.chunks(BATCH) {
            status.cancel.check()?;
            self.tasks.submit(batch)?;
        }
        self.gather(tasks.len(), status, take)
    }

    fn gather(
        &mut self,
        count: usize,
        status: &Status,
        take: &mut dyn FnMut(usize, Outcome) -> Result<()>,
    ) -> Result<()> {
        let first = self.submitted;
        let mut last_result = Instant::now();
        self.submitted += count;
        let mut awaited: BTreeSet<_> = (first..self.submitted).collect();
        while !awaited.is_empty() {
            status.cancel.check()?;
            if let Some((number, bytes)) = self.tasks.next()? {
                // Accepting a task twice would count its partial twice.
                if !awaited.remove(&number) {
                    return Err(Error::internal("a task ended twice"));
                }
                let mut outcome = postcard::from_bytes(&bytes).map_err(Error::internal)?;
                self.count(&mut outcome, status);
                take(number - first, outcome)?;
                last_result = Instant::now();
            } else if last_result.elapsed() > SILENCE {
                count_workers(&*self.cluster, status)?;
                last_result = Instant::now();
            }
        }
        Ok(())
    }

    fn count(&mut self, outcome: &mut Outcome, status: &Status) {
        self.devices.extend(outcome.device.take());
        self.usage.tiles += outcome.tiles;
        self.usage.retries += outcome.retries;
        self.usage.device_bytes = self.usage.device_bytes.max(outcome.device_bytes);
        self.usage.longest_launch = self.usage.longest_launch.max(outcome.longest_launch);
        status.notify(outcome.notices.drain(..));
    }

    /// What the tasks since the last report used. It names each kind of device once.
    pub(super) fn take_report(&mut self, began: Instant, status: &Status) -> Report {
        let mut report = std::mem::replace(&mut self.usage, Report::idle());
        if !self.devices.is_empty() {
            let (ids, names): (Vec<_>, Vec<_>) = self.devices.iter().cloned().unzip();
            (report.device, report.device_name) = (ids.join(","), names.join(", "));
        }
        Report { seconds: began.elapsed().as_secs_f64(), notices: status.notices(), ..report }
    }
}

fn count_workers(cluster: &dyn Cluster, status: &Status) -> Result<usize> {
    let workers = cluster.workers()?;
    if workers == 0 {
        let message = "The cluster has no workers. Waiting for one; Ctrl-C stops.";
        status.notify([Notice::new(NoticeKind::Recovery, message)]);
    } else {
        status
            .name_device(Some(format!("{workers} worker{}", if workers == 1 { "" } else { "s" })));
    }
    Ok(workers)
}

/// Waits for the first worker without a time limit, since a batch system may take any time to start
/// one.
fn await_workers(cluster: &dyn Cluster, status: &Status) -> Result<usize> {
    loop {
        status.cancel.check()?;
        match count_workers(cluster, status)? {
            0 => thread::sleep(POLL_INTERVAL),
            workers => return Ok(workers),
        }
    }
}
