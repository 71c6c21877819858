//! One device: its memory, and opening, watching and closing its driver.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use voxelmill_core::host::{self, PerProcess, Recent, lock};
use voxelmill_core::threads::Jobs;
use voxelmill_core::{Cancel, Error, Result};

use crate::driver::{Adapter, Limits, Timeouts};
use crate::gpu::{Gpu, Parked};
use crate::hang_monitor::{HangMonitor, in_driver};
use crate::memory_budget::MemoryBudget;
use crate::{DeviceInfo, DeviceKind, Stream};

/// Kernels index buffers with 32 bits, and grids are rounded up to whole groups.
const MAX_KERNEL_BUFFER: usize = (1 << 31) - (1 << 20);
/// How many times within `RESET_WINDOW` a device is reopened after a possible watchdog reset.
/// Windows crashes at the sixth reset in a minute.
pub const MAX_RESETS: usize = 3;
const RESET_WINDOW: Duration = Duration::from_mins(1);

/// A place where work can run. There is one per device and process.
pub struct Device {
    pub(crate) info: DeviceInfo,
    /// None for the native CPU code.
    adapter: Option<Arc<dyn Adapter>>,
    limits: Option<Limits>,
    free: Recent<Option<usize>>,
    gpu: Mutex<Option<Arc<Gpu>>>,
    opening: Mutex<()>,
    faults: AtomicU32,
    /// The times of possible watchdog resets.
    resets: Mutex<Vec<Instant>>,
    /// Work that was abandoned in a driver call, and may still be blocked there.
    abandoned: Mutex<Vec<Arc<HangMonitor>>>,
    pub(crate) card: Arc<Card>,
}

/// What the back ends of one card share.
#[derive(Default)]
pub(crate) struct Card {
    memory_budget: MemoryBudget,
    persisted_bytes: AtomicUsize,
    /// The back end that ran last. Only that one keeps idle buffers.
    latest: Mutex<Weak<Gpu>>,
    /// When a run last gave up waiting for the card's memory.
    starved_at: Mutex<Option<Instant>>,
}

impl Device {
    pub(crate) fn new(info: DeviceInfo, adapter: Option<Arc<dyn Adapter>>) -> Arc<Self> {
        Self::on_card(info, adapter, Arc::default())
    }

    pub(crate) fn on_card(
        info: DeviceInfo,
        adapter: Option<Arc<dyn Adapter>>,
        card: Arc<Card>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info,
            limits: adapter.as_ref().map(|adapter| adapter.limits()),
            adapter,
            free: Recent::default(),
            gpu: Mutex::default(),
            opening: Mutex::default(),
            faults: AtomicU32::new(0),
            resets: Mutex::default(),
            abandoned: Mutex::default(),
            card,
        })
    }

    /// The native CPU back end. Getting it touches no driver.
    pub fn cpu() -> Arc<Self> {
        static CPU: PerProcess<Arc<Device>> = PerProcess::new(|| {
            let memory = host::memory().total;
            let name = host::processor_name().into();
            let driver = format!("native, {} threads", host::cores());
            let info = DeviceInfo {
                id: "cpu".into(),
                other_ids: Vec::new(),
                name,
                kind: DeviceKind::Cpu,
                driver,
                memory,
                free: None,
                max_buffer: memory,
            };
            Device::new(info, None)
        });
        Arc::clone(CPU.get())
    }

    /// A separate device whose driver calls pass through `wrap`, for injecting faults.
    pub fn wrapped(&self, wrap: impl FnOnce(Arc<dyn Adapter>) -> Arc<dyn Adapter>) -> Arc<Self> {
        Self::new(self.info.clone(), self.adapter.clone().map(wrap))
    }

    pub fn info(&self) -> DeviceInfo {
        DeviceInfo { free: self.free_memory(), ..self.info.clone() }
    }

    /// None for the native CPU code.
    pub fn limits(&self) -> Option<Limits> {
        self.limits
    }

    /// Whether its buffers take host memory too.
    pub fn uses_host_memory(&self) -> bool {
        !matches!(self.info.kind, DeviceKind::Discrete | DeviceKind::Translation)
    }

    pub fn memory_budget(&self) -> &MemoryBudget {
        &self.card.memory_budget
    }

    /// The bytes of the images that stay on the card between runs. They are outside the memory
    /// budget, since a run must not wait for them.
    pub fn persisted_bytes(&self) -> &AtomicUsize {
        &self.card.persisted_bytes
    }

    pub fn largest_buffer(&self) -> usize {
        if self.adapter.is_some() {
            self.info.max_buffer.min(MAX_KERNEL_BUFFER)
        } else {
            usize::MAX
        }
    }

    fn free_memory(&self) -> Option<usize> {
        self.free.get_or(|| match self.adapter.clone() {
            Some(adapter) => self.try_call(move || adapter.free_memory()).flatten(),
            None => Some(host::memory().available),
        })
    }

    /// The memory that this process may use: four fifths of what is free plus what it already
    /// holds. If the driver does not report free memory, half of the total is assumed.
    pub fn usable_memory(&self) -> usize {
        let idle = lock(&self.card.latest).upgrade().map_or(0, |gpu| gpu.idle_bytes());
        let ours = idle + self.memory_budget().held() + self.persisted_bytes().load(SeqCst);
        let room = self.free_memory().map_or(self.info.memory / 2, |free| free + ours);
        room.min(self.info.memory) / 5 * 4
    }

    /// Records that a run gave up waiting for other programs to free memory.
    pub fn note_starvation(&self) {
        *lock(&self.card.starved_at) = Some(Instant::now());
    }

    pub fn has_starved_within(&self, time: Duration) -> bool {
        lock(&self.card.starved_at).is_some_and(|then| then.elapsed() < time)
    }

    /// Whether the driver is open already, or none is needed.
    pub fn is_open(&self) -> bool {
        self.adapter.is_none() || lock(&self.gpu).is_some()
    }

    /// An idle buffer of `bytes` that outlives streams, if one can be had without calling the driver.
    pub fn park_idle(&self, bytes: usize) -> Option<Arc<Parked>> {
        lock(&self.gpu).as_ref()?.park_idle(bytes)
    }

    /// Opens the driver if need be. None for the native CPU code.
    pub fn open(&self) -> Result<Option<Arc<Gpu>>> {
        let Some(adapter) = &self.adapter else { return Ok(None) };
        let known = || lock(&self.gpu).clone();
        let open_once = || {
            let _turn = lock(&self.opening);
            if let Some(open) = known() {
                return Ok(open);
            }
            if self.is_cooling_down() {
                return Err(Error::device("it has failed too often within the last minute"));
            }
            let launch_divisor = 4_u32.pow(self.faults.load(SeqCst).min(MAX_RESETS as u32));
            let open = Gpu::new(adapter.open()?, adapter.limits(), launch_divisor);
            // A context takes up to half a gigabyte of the card.
            self.free.forget();
            Ok(lock(&self.gpu).insert(open).clone())
        };
        let open = match known() {
            Some(open) => open,
            None => in_driver(open_once)?,
        };
        let earlier = std::mem::replace(&mut *lock(&self.card.latest), Arc::downgrade(&open));
        if let Some(other) = earlier.upgrade().filter(|other| !Arc::ptr_eq(other, &open)) {
            // Freeing waits for the card, where the other back end may be hung.
            in_driver(move || {
                other.release_idle();
                drop(other);
                Ok(())
            })?;
        }
        Ok(Some(open))
    }

    pub fn timeouts(&self) -> Result<Timeouts> {
        match &self.adapter {
            Some(adapter) => adapter.timeouts(),
            None => Ok(Timeouts { answer: Duration::MAX, memory: Duration::ZERO }),
        }
    }

    /// Runs `work`, and abandons it if one of its driver calls does not return in time. `work` must
    /// run each thread that calls the driver through [`HangMonitor::watch`].
    pub fn watch<T: Send + 'static>(
        &self,
        cancel: &Cancel,
        work: impl FnOnce(&Arc<HangMonitor>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let hang_monitor = Arc::<HangMonitor>::default();
        if self.adapter.is_none() {
            return work(&hang_monitor);
        } else if self.is_hung() {
            return Err(Error::device("its driver has still not answered an earlier call"));
        }
        let timeouts = self.timeouts()?;
        hang_monitor.supervise(timeouts.answer, cancel, work)?.ok_or_else(|| {
            let mut abandoned = lock(&self.abandoned);
            abandoned.retain(|earlier| earlier.is_stuck());
            abandoned.push(hang_monitor);
            Error::device(format!("its driver {}", timeouts.no_answer()))
        })
    }

    /// As `watch`, for work on one thread.
    pub fn call<T: Send + 'static>(
        &self,
        cancel: &Cancel,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let inner = cancel.clone();
        self.watch(cancel, move |hang_monitor| inner.during(|| hang_monitor.watch(work)))
    }

    /// As `call`, for a single driver call whose result is optional. None if it does not return.
    fn try_call<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        self.call(&Cancel::of_this_thread(), move || in_driver(|| Ok(call()))).ok()
    }

    /// Runs `free`, which releases driver objects. If the driver is hung, this does not wait for
    /// it.
    fn dispose(&self, free: impl FnOnce() + Send + 'static) {
        if self.is_hung() {
            let jobs = Jobs::default();
            let _ = jobs.start(move || {
                free();
                Ok(())
            });
            jobs.detach();
        } else {
            self.try_call(free);
        }
    }

    pub fn is_hung(&self) -> bool {
        lock(&self.abandoned).iter().any(|hang_monitor| hang_monitor.is_stuck())
    }

    /// Closes the driver after `fault`, and makes later launches shorter.
    pub fn reset(&self, fault: &Error) {
        let gpu = {
            let mut open = lock(&self.gpu);
            // Every run on the device sees the same reset, and only the first finds it open.
            if fault.may_be_reset() && open.is_some() {
                lock(&self.resets).push(Instant::now());
            }
            self.faults.fetch_add(1, SeqCst);
            open.take()
        };
        self.drop_driver(gpu);
    }

    /// Whether the device was reset so often recently that it must not be opened yet.
    pub fn is_cooling_down(&self) -> bool {
        let mut resets = lock(&self.resets);
        resets.retain(|then| then.elapsed() < RESET_WINDOW);
        resets.len() > MAX_RESETS
    }

    /// Whether `stream` belongs to this device's currently open driver.
    pub fn owns(&self, stream: &Stream) -> bool {
        self.is_open_as(&stream.gpu)
    }

    /// Whether `gpu` is the currently open driver, and not one from before a fault.
    pub fn is_open_as(&self, gpu: &Arc<Gpu>) -> bool {
        lock(&self.gpu).as_ref().is_some_and(|open| Arc::ptr_eq(open, gpu))
    }

    /// Drops `parked` without risking a hang. It may hold the last reference to a failed driver.
    pub fn drop_parked(&self, parked: Arc<Parked>) {
        if !self.is_open_as(parked.gpu()) {
            self.dispose(move || drop(parked));
        }
    }

    /// Gives idle buffers back to the driver.
    pub fn release_idle(&self) {
        let gpu = lock(&self.gpu).clone();
        if let Some(gpu) = gpu {
            self.dispose(move || gpu.release_idle());
        }
        self.free.forget();
    }

    /// Frees all the memory that no run is using, and closes the driver if it is idle.
    pub(crate) fn release(&self) {
        self.release_idle();
        // Closing the driver would lose the images that are kept on the device.
        let held = || self.memory_budget().held() + self.persisted_bytes().load(SeqCst);
        let unused = lock(&self.gpu).take_if(|_| held() == 0);
        self.drop_driver(unused);
    }

    /// Closes the driver once the runs that use it have ended. The next run opens it again.
    pub fn close(&self) {
        let gpu = lock(&self.gpu).take();
        self.drop_driver(gpu);
    }

    fn drop_driver(&self, gpu: Option<Arc<Gpu>>) {
        if gpu.is_some() {
            self.dispose(move || drop(gpu));
        }
        self.free.forget();
    }
}
