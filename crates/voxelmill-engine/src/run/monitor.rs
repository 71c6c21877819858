//! The calling thread's part in a run: it shows progress and listens for Ctrl-C.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Notice, Result, catch_panic, threads};

use super::callbacks::Callback;

const TICK: Duration = Duration::from_millis(40);

/// How far a run has come.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The device's name and id; empty until one is chosen.
    pub device: String,
    /// From 0 to 1.
    pub fraction: f64,
    /// Seconds since the call began.
    pub elapsed: f64,
    /// An estimate of the seconds left, once there is one.
    pub remaining: Option<f64>,
}

/// Watches a run, on the thread that started it. An error from either method stops the run, which
/// then fails with that error.
pub trait Monitor {
    /// Called about twenty times a second, and not at all for shorter runs.
    fn tick(&mut self, _progress: &Progress) -> Result<()> {
        Ok(())
    }

    fn notice(&mut self, _notice: &Notice) -> Result<()> {
        Ok(())
    }
}

/// No monitor.
impl Monitor for () {}

/// What the working threads tell the calling one.
#[derive(Default)]
pub struct Status {
    pub cancel: Cancel,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    device: String,
    passes_expected: usize,
    passes_done: usize,
    pass_fraction: f64,
    /// The work that an earlier run did, in passes. It is left out of the speed estimate.
    skipped: f64,
    work_began: Option<Instant>,
    notices: Vec<Notice>,
}

impl Status {
    pub fn expect_passes(&self, passes: usize) {
        lock(&self.state).passes_expected = passes;
    }

    /// None leaves the name as it is.
    pub fn name_device(&self, device: Option<String>) {
        if let Some(device) = device {
            lock(&self.state).device = device;
        }
    }

    /// Starts or resumes a pass that is already `fraction` done.
    pub fn begin(&self, fraction: f64) {
        let mut state = lock(&self.state);
        state.pass_fraction = fraction;
        state.work_began.get_or_insert_with(Instant::now);
    }

    pub fn advance(&self, fraction: f64) {
        lock(&self.state).pass_fraction += fraction;
    }

    pub fn skip(&self, fraction: f64) {
        lock(&self.state).skipped += fraction;
        self.advance(fraction);
    }

    pub fn end_pass(&self) {
        let mut state = lock(&self.state);
        (state.passes_done, state.pass_fraction) = (state.passes_done + 1, 0.0);
    }

    /// Each distinct notice is given once.
    pub fn notify(&self, notices: impl IntoIterator<Item = Notice>) {
        let mut state = lock(&self.state);
        for notice in notices {
            if !state.notices.contains(&notice) {
                state.notices.push(notice);
            }
        }
    }

    pub fn notices(&self) -> Vec<Notice> {
        lock(&self.state).notices.clone()
    }

    fn progress(&self, began: Instant) -> Progress {
        let state = lock(&self.state);
        // An iteration may take more passes than were planned.
        let passes = state
            .passes_expected
            .max(state.passes_done + usize::from(state.pass_fraction > 0.0))
            .max(1);
        let fraction = ((state.passes_done as f64 + state.pass_fraction) / passes as f64).min(1.0);
        let computed = fraction - state.skipped / passes as f64;
        let worked =
            state.work_began.filter(|_| computed > 1e-9).map(|since| since.elapsed().as_secs_f64());
        let remaining = worked.map(|seconds| seconds * (1.0 - fraction) / computed);
        Progress {
            device: state.device.clone(),
            fraction,
            elapsed: began.elapsed().as_secs_f64(),
            remaining,
        }
    }
}

/// Runs `work` on this thread, which calls `monitor` whenever it waits. `work` must leave whatever
/// takes long to other threads, as [`threads::aside`] does.
pub fn supervise<T>(
    monitor: &mut dyn Monitor,
    work: impl FnOnce(&Arc<Status>) -> Result<T>,
) -> Result<T> {
    let status = &Arc::<Status>::default();
    let began = Instant::now();
    let mut given = 0;
    let mut give_notices = |monitor: &mut dyn Monitor| {
        status.notices()[given..].iter().try_for_each(|notice| {
            given += 1;
            monitor.notice(notice)
        })
    };
    let mut next_tick = began + TICK;
    let mut refusal = None;
    let mut duty = || {
        if refusal.is_some() || Instant::now() < next_tick {
            return;
        }
        next_tick = Instant::now() + TICK;
        let _callback = Callback::enter();
        let show = || give_notices(monitor).and_then(|()| monitor.tick(&status.progress(began)));
        refusal = catch_panic(show).inspect_err(|_| status.cancel.set()).err();
    };
    let outcome = status.cancel.during(|| threads::attending(&mut duty, || work(status)));
    status.cancel.set();
    match refusal {
        Some(error) => Err(error),
        None => catch_panic(|| give_notices(monitor)).and(outcome),
    }
}

/// Runs `work` on another thread, and `monitor` on this one.
pub fn supervise_aside<T: Send>(
    monitor: &mut dyn Monitor,
    work: impl FnOnce(&Arc<Status>) -> Result<T> + Send,
) -> Result<T> {
    supervise(monitor, |status| threads::aside(|| work(status)))
}
