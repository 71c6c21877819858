//! A pool of reusable threads, since starting a thread costs more than a small call does. The pool
//! grows to one thread per job, so a job may block for any time.
#![allow(unsafe_code)]

mod attending;
mod sharing;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

pub use self::attending::{aside, attend, attending};
pub use self::sharing::share;
use crate::host::{PerProcess, cores, lock, thread_spawn_error};
use crate::{Cancel, Result, catch_panic};

/// A thread ends after this long without a job.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a wait spins before it sleeps, if cores are free. Waking a core takes about 0.1 ms.
const SPIN_TIME: Duration = Duration::from_millis(1);
/// For this long it does not even yield, which is a slow system call in some containers.
const BUSY_TIME: Duration = Duration::from_micros(200);
/// How often a thread that waits for another checks for Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Graphs are staged recursively, and drivers' compilers need deep stacks.
const STACK_BYTES: usize = 16 << 20;
/// How long the end of the process waits for work that cannot be interrupted.
pub const AT_EXIT: Duration = Duration::from_secs(10);

static IDLE_THREADS: PerProcess<IdleThreads> = PerProcess::new(IdleThreads::default);
/// One receiver for each detached group of jobs. It disconnects when they have ended.
static DETACHED: PerProcess<Mutex<Vec<mpsc::Receiver<()>>>> = PerProcess::new(Mutex::default);

/// The threads without a job. The one that became idle last gets the next.
#[derive(Default)]
struct IdleThreads {
    stack: Mutex<Vec<(ThreadId, mpsc::Sender<Job>)>>,
    /// The stack's length, for threads that spin.
    count: AtomicUsize,
}

impl IdleThreads {
    fn change<T>(&self, change: impl FnOnce(&mut Vec<(ThreadId, mpsc::Sender<Job>)>) -> T) -> T {
        let mut stack = lock(&self.stack);
        let outcome = change(&mut stack);
        self.count.store(stack.len(), Relaxed);
        outcome
    }
}

struct Job {
    work: Box<dyn FnOnce() + Send>,
    /// Dropped after `work` and all that it holds. None if nobody waits for that.
    running: Option<mpsc::Sender<()>>,
}

/// A group of jobs. Dropping it waits for them.
pub struct Jobs<'a> {
    running: Option<mpsc::Sender<()>>,
    ended: Option<mpsc::Receiver<()>>,
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

/// Lets `body` start jobs that borrow, and waits for them.
pub fn scope<'a, T>(body: impl FnOnce(&Jobs<'a>) -> T) -> T {
    let jobs = Jobs::begin();
    body(&jobs)
}

impl Default for Jobs<'static> {
    fn default() -> Self {
        Self::begin()
    }
}

impl Jobs<'static> {
    /// Lets the jobs run on without waiting for them.
    pub fn detach(mut self) {
        let mut detached = lock(DETACHED.get());
        detached.retain(|ended| ended.try_recv() == Err(mpsc::TryRecvError::Empty));
        detached.extend(self.ended.take());
    }
}

/// Runs `work`, which cannot be interrupted, on another thread. If `cancel` is set, this returns at
/// once and the thread is abandoned.
pub fn run_abandonable<T: Send + 'static>(
    cancel: &Cancel,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let jobs = Jobs::default();
    let outcome = jobs.start(work)?;
    jobs.detach();
    loop {
        match receive(&outcome, POLL_INTERVAL) {
            Some(outcome) => return outcome,
            None => cancel.check()?,
        }
    }
}

/// Waits for detached jobs until `deadline`. Call it before the process ends, since that unloads
/// drivers in which they may still be running.
pub fn await_detached(deadline: Instant) {
    let detached = std::mem::take(&mut *lock(DETACHED.get()));
    for ended in detached {
        _ = ended.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

impl<'a> Jobs<'a> {
    /// Private, because jobs that borrow are sound only if the group cannot be leaked.
    fn begin() -> Self {
        let (running, ended) = mpsc::channel();
        Self { running: Some(running), ended: Some(ended), borrows: PhantomData }
    }

    /// Runs `work` on another thread. Its outcome, or its panic as an error, arrives as a message.
    pub fn start<T: Send + 'a>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'a,
    ) -> Result<mpsc::Receiver<Result<T>>> {
        let (send, outcome) = mpsc::channel();
        let work: Box<dyn FnOnce() + Send + 'a> =
            Box::new(move || drop(send.send(catch_panic(work))));
        // SAFETY: only the lifetime changes. Unless it is 'static, `scope` owns `self` and drops it
        // within 'a, which waits until `work` is gone.
        let work: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(work) };
        dispatch(Job { work, running: self.running.clone() }).map(|()| outcome)
    }
}

impl Drop for Jobs<'_> {
    fn drop(&mut self) {
        self.running = None;
        // Nothing is ever sent, so this returns when the last sender has gone.
        let Some(ended) = &self.ended else { return };
        spin(|| (ended.try_recv() == Err(mpsc::TryRecvError::Disconnected)).then_some(()));
        _ = ended.recv();
    }
}

/// Spins on `poll` for a short time, until it gives a value. Polls only once if many threads are
/// already spinning.
pub fn spin<T>(poll: impl FnMut() -> Option<T>) -> Option<T> {
    static SPINNING: PerProcess<AtomicUsize> = PerProcess::new(AtomicUsize::default);
    let spinning = SPINNING.get();
    let may_spin = spinning.fetch_add(1, Relaxed) < cores() / 4;
    let found = spin_while(|| may_spin, poll);
    spinning.fetch_sub(1, Relaxed);
    found
}

fn spin_while<T>(may_spin: impl Fn() -> bool, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    let mut found = poll();
    while found.is_none()
        && may_spin()
        && let waited = began.elapsed()
        && waited < SPIN_TIME
    {
        if waited < BUSY_TIME {
            std::hint::spin_loop();
        } else {
            thread::yield_now();
        }
        found = poll();
    }
    found
}

/// The next message, if it comes within about `timeout`. If none does, this thread [`attend`]s.
pub fn receive<T>(messages: &mpsc::Receiver<T>, timeout: Duration) -> Option<T> {
    let message = spin(|| messages.try_recv().ok()).or_else(|| messages.recv_timeout(timeout).ok());
    if message.is_none() {
        attend();
    }
    message
}

/// Waits for the outcome of a job.
pub fn outcome_of<T>(job: &mpsc::Receiver<Result<T>>) -> Result<T> {
    loop {
        if let Some(outcome) = receive(job, POLL_INTERVAL) {
            return outcome;
        }
    }
}

fn dispatch(job: Job) -> Result<()> {
    if let Some((_, thread)) = IDLE_THREADS.get().change(Vec::pop) {
        return thread.send(job).map_err(thread_spawn_error);
    }
    let builder = thread::Builder::new().name("voxelmill".into()).stack_size(STACK_BYTES);
    builder.spawn(move || serve(job)).map(drop).map_err(thread_spawn_error)
}

fn serve(first: Job) {
    let id = thread::current().id();
    let idle = IDLE_THREADS.get();
    let (send, jobs) = mpsc::channel();
    let mut next = Some(first);
    while let Some(Job { work, running }) = next {
        work();
        Cancel::default().adopt();
        let below = idle.change(|stack| {
            stack.push((id, send.clone()));
            stack.len() - 1
        });
        drop(running);
        // Only the threads that are next in line spin.
        let is_near_top = || idle.count.load(Relaxed) <= below + (cores() - 1) / 2;
        next = spin_while(is_near_top, || jobs.try_recv().ok())
            .or_else(|| jobs.recv_timeout(IDLE_TIMEOUT).ok())
            .or_else(|| {
                let left = idle.change(|stack| stack.extract_if(.., |each| each.0 == id).count());
                // If `dispatch` took this thread just now, a job is about to arrive.
                if left == 0 { jobs.recv().ok() } else { None }
            });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn jobs_run_at_once_on_threads_that_are_used_again_and_start_clean() {
        let seen = Mutex::new(HashSet::new());
        for _ in 0..50 {
            let all = Barrier::new(8);
            let job = || {
                all.wait();
                let was_clean = !Cancel::of_this_thread().is_set();
                let cancel = Cancel::default();
                cancel.set();
                cancel.adopt();
                lock(&seen).insert(thread::current().id());
                Ok(was_clean)
            };
            let outcomes = scope(|jobs| [(); 8].map(|()| jobs.start(job).unwrap()));
            assert!(outcomes.iter().all(|outcome| outcome.try_recv().unwrap().unwrap()));
        }
        // Other tests use the pool too.
        assert!(lock(&seen).len() < 30);
        let panicked = scope(|jobs| jobs.start::<()>(|| panic!("on purpose")).unwrap());
        assert!(panicked.recv().unwrap().is_err());
    }
}
