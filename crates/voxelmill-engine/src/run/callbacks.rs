//! Tracking calls into the user's code, from a source or a step.
//!
//! That code may call voxelmill again. The inner call must not wait for memory that the outer one
//! holds, so it exceeds the budget instead.

use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use voxelmill_core::host::{PerProcess, lock};

/// After this long, a callback is taken to be waiting for a call that it made on another thread.
const STUCK: Duration = Duration::from_secs(5);

static UNDER_WAY: PerProcess<Mutex<Vec<(ThreadId, Instant)>>> = PerProcess::new(Mutex::default);

/// Marks this thread as being in the user's code, until dropped.
pub struct Callback(ThreadId);

impl Callback {
    pub fn enter() -> Self {
        let thread = thread::current().id();
        lock(UNDER_WAY.get()).push((thread, Instant::now()));
        Self(thread)
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        // Callbacks nest, and the outer ones are still under way.
        let mut all = lock(UNDER_WAY.get());
        if let Some(innermost) = all.iter().rposition(|(thread, _)| *thread == self.0) {
            all.remove(innermost);
        }
    }
}

/// The thread that starts a run. It is looked at once, since showing the run's own progress is a
/// callback too.
#[derive(Clone, Copy)]
pub struct Caller {
    is_in_callback: bool,
}

impl Caller {
    pub fn current() -> Self {
        let own = thread::current().id();
        Self { is_in_callback: lock(UNDER_WAY.get()).iter().any(|(thread, _)| *thread == own) }
    }
}

/// Whether a run that `caller` started may be what some callback is waiting for.
pub fn may_wait_for(caller: Caller) -> bool {
    caller.is_in_callback || lock(UNDER_WAY.get()).iter().any(|(_, since)| since.elapsed() > STUCK)
}
