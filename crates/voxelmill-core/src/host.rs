//! This process and its machine: state that survives `fork`, threads and free memory.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{process, ptr, thread};

use crate::cgroup::Groups;

/// A global that is made anew in a forked child.
///
/// The child inherits locks that nobody will release and pools without threads, so the parent's
/// value is neither used nor dropped there.
pub struct PerProcess<T: 'static> {
    current: AtomicPtr<(u32, OnceLock<T>)>,
    make: fn() -> T,
    shared: PhantomData<&'static T>,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), make, shared: PhantomData }
    }

    pub fn get(&self) -> &'static T {
        let id = process_id();
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: the pointer is null or comes from a box that is never freed.
            if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(owner, _)| *owner == id) {
                return value.get_or_init(self.make);
            }
            // A thread that loses this race leaks a few bytes, once.
            let fresh = Box::into_raw(Box::new((id, OnceLock::new())));
            let _ = self.current.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}

/// This process's id, without a system call each time.
#[cfg(unix)]
pub fn process_id() -> u32 {
    use std::sync::atomic::{AtomicBool, AtomicU32};

    static KNOWN: AtomicU32 = AtomicU32::new(0);
    static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
    extern "C" fn forget() {
        KNOWN.store(0, Ordering::Relaxed);
    }

    let known = KNOWN.load(Ordering::Relaxed);
    if known != 0 {
        return known;
    }
    let id = process::id();
    // SAFETY: the handler only stores to an atomic, which a forked child may do.
    let watch_forks = || unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0;
    if WATCHES_FORKS.load(Ordering::Acquire) || watch_forks() {
        WATCHES_FORKS.store(true, Ordering::Release);
        KNOWN.store(id, Ordering::Relaxed);
    }
    id
}

#[cfg(not(unix))]
pub fn process_id() -> u32 {
    process::id()
}

/// Locks `mutex` even if a thread panicked with it: that panic is reported where it happened.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of cores that this process may use, by its affinity and its control groups' quotas.
pub fn cores() -> usize {
    static CORES: PerProcess<usize> =
        PerProcess::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES.get()
}

/// Runs `work` in this process's rayon pool. Use parallel iterators only inside it, since rayon's
/// global pool hangs in a forked child.
pub fn in_pool<T: Send>(work: impl FnOnce() -> crate::Result<T> + Send) -> crate::Result<T> {
    static POOL: PerProcess<Result<rayon::ThreadPool, rayon::ThreadPoolBuildError>> =
        PerProcess::new(|| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(cores())
                .thread_name(|_| "voxelmill-pool".into())
                .build()
        });
    POOL.get().as_ref().map_err(thread_spawn_error)?.install(work)
}

/// Frees many small allocations on an idle thread of the pool. Call it within [`in_pool`].
pub fn drop_aside(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}

/// The error for a thread that could not be started.
pub fn thread_spawn_error(cause: impl std::fmt::Display) -> crate::Error {
    crate::Error::budget(format!(
        "The system refused another thread: {cause}. Raise its limit on processes or memory."
    ))
}

/// Caches a measurement for a short time, because taking it on every call is too slow.
#[derive(Default)]
pub struct Recent<T> {
    latest: Mutex<Option<(Instant, T)>>,
    forgotten: AtomicU64,
}

impl<T: Copy> Recent<T> {
    const LIFETIME: Duration = Duration::from_millis(250);

    /// Gives the cached value, or calls `read`. No lock is held during `read`, since it may hang.
    pub fn get_or(&self, read: impl FnOnce() -> T) -> T {
        let latest = *lock(&self.latest);
        if let Some((_, value)) = latest.filter(|(taken, _)| taken.elapsed() < Self::LIFETIME) {
            return value;
        }
        let forgotten = self.forgotten.load(Ordering::SeqCst);
        let value = read();
        let mut latest = lock(&self.latest);
        if self.forgotten.load(Ordering::SeqCst) == forgotten {
            *latest = Some((Instant::now(), value));
        }
        value
    }

    pub fn forget(&self) {
        self.forgotten.fetch_add(1, Ordering::SeqCst);
        *lock(&self.latest) = None;
    }
}

/// Host memory in bytes, within the limits of the process's container or job.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostMemory {
    pub total: usize,
    pub available: usize,
}

pub fn memory() -> HostMemory {
    static READING: PerProcess<Recent<HostMemory>> = PerProcess::new(Recent::default);
    static GROUPS: PerProcess<Groups> = PerProcess::new(Groups::of_this_process);
    READING.get().get_or(|| {
        let mut system = sysinfo::System::new();
        // Wine reports zeros while another thread takes the process's first reading.
        for _ in 0..50 {
            system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
            if system.total_memory() > 0 {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        let total = system.total_memory() as usize;
        // Zero means that the system does not report available memory.
        let available = match system.available_memory() {
            0 => total / 2,
            bytes => bytes as usize,
        };
        GROUPS.get().limit(HostMemory { total, available })
    })
}

/// The processor's model name.
pub fn processor_name() -> &'static str {
    static NAME: PerProcess<String> = PerProcess::new(|| {
        let mut system = sysinfo::System::new();
        system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
        let brand =
            system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
        brand.unwrap_or("CPU").to_owned()
    });
    NAME.get()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_holds_up_no_other_and_is_not_kept_once_forgotten() {
        let recent = Recent::default();
        let overtaken = || {
            assert_eq!(recent.get_or(|| 2), 2);
            recent.forget();
            1
        };
        assert_eq!((recent.get_or(overtaken), recent.get_or(|| 3)), (1, 3));
    }
}
