//! An open device, and what its users share.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Result};

use crate::clock::Clock;
use crate::driver::{Driver, Handle, Limits, Pinned, Queue};
use crate::hang_monitor::in_driver;
use crate::memory_budget::MemoryBudget;
use crate::pool::{Label, Pool};
use crate::programs::Programs;
use crate::stream::{Resources, STAGING_BUFFERS, Slot, Stream};

/// After this long without work, buffers go back to the driver for other programs.
const IDLE: Duration = Duration::from_secs(10);

/// A device that runs kernels, whatever its back end.
pub struct Gpu {
    pub(crate) programs: Programs,
    /// A lock that is held during a long launch. The launch is then timed alone, and long launches
    /// do not queue up and trigger the watchdog.
    pub(crate) long_launch: MemoryBudget,
    pub(crate) limits: Limits,
    pub(crate) clock: Clock,
    /// Launches are this many times shorter than usual, since an earlier fault may have been a
    /// watchdog reset.
    pub(crate) launch_divisor: u32,
    last_used: Mutex<Instant>,
    buffers: Pool<Handle>,
    pinned: Pool<Box<dyn Pinned>>,
    queues: Mutex<Vec<Box<dyn Queue>>>,
    pub(crate) driver: Arc<dyn Driver>,
}

/// The memory that a run asks for.
pub struct Workspace<'a> {
    pub streams: usize,
    /// The size of each stream's device buffers.
    pub slots: &'a [usize],
    /// The slots whose contents may outlast the run, each with its owner. See [`Stream::tag`].
    pub owners: &'a [(Slot, u128)],
    /// The size of each of a stream's pinned buffers.
    pub staging_bytes: usize,
    /// How many bytes of idle buffers the budgets leave room for.
    pub spare_device_bytes: usize,
    pub spare_host_bytes: usize,
}

/// A buffer that outlives streams, and that any stream of its device can borrow.
pub struct Parked {
    pub(crate) gpu: Arc<Gpu>,
    /// Taken only when this is dropped.
    buffer: Option<(usize, Handle)>,
}

impl Parked {
    pub(crate) fn handle(&self) -> &Handle {
        &self.buffer.as_ref().expect("a parked buffer is there").1
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        self.gpu.buffers.give_back(self.buffer.take());
    }
}

impl Gpu {
    pub(crate) fn new(driver: Arc<dyn Driver>, limits: Limits, launch_divisor: u32) -> Arc<Self> {
        let gpu = Arc::new(Self {
            launch_divisor,
            last_used: Mutex::new(Instant::now()),
            programs: Programs::default(),
            long_launch: MemoryBudget::default(),
            limits,
            clock: Clock::default(),
            buffers: Pool::default(),
            pinned: Pool::default(),
            queues: Mutex::default(),
            driver,
        });
        let watched = Arc::downgrade(&gpu);
        // Without this thread, idle buffers merely stay until `release`.
        let _ = thread::Builder::new().name("voxelmill-idle".into()).spawn(move || {
            while let Some(rest) = watched.upgrade().map(|gpu| gpu.release_if_idle()) {
                thread::sleep(rest);
            }
        });
        gpu
    }

    /// Frees idle buffers if the device has been unused for `IDLE`. Gives the time until the next
    /// check.
    fn release_if_idle(&self) -> Duration {
        let idle = lock(&self.last_used).elapsed();
        IDLE.checked_sub(idle).unwrap_or_else(|| {
            self.release_idle();
            IDLE / 4
        })
    }

    /// Allocates everything that a run will use. The buffers hold whatever was there before.
    pub fn streams(
        self: &Arc<Self>,
        wanted: &Workspace<'_>,
        cancel: &Cancel,
    ) -> Result<Vec<Stream>> {
        *lock(&self.last_used) = Instant::now();
        in_driver(|| self.allocate_streams(wanted, cancel))
    }

    fn allocate_streams(
        self: &Arc<Self>,
        wanted: &Workspace<'_>,
        cancel: &Cancel,
    ) -> Result<Vec<Stream>> {
        let sizes = wanted.slots.repeat(wanted.streams);
        let mut labels = Vec::new();
        let mut reclaimed = Vec::new();
        let mut others = Vec::new();
        for (&size, slot) in sizes.iter().zip((0..wanted.slots.len()).map(Slot).cycle()) {
            let owner = wanted.owners.iter().find(|each| each.0 == slot).map(|each| each.1);
            let (buffer, tag) = owner.and_then(|owner| self.buffers.reclaim(size, owner)).unzip();
            labels.push(owner.map(|owner| Label { owner, tag: tag.flatten() }));
            others.extend(buffer.is_none().then_some(size));
            reclaimed.push(buffer.map(|buffer| (size, buffer)));
        }
        let allocate = |bytes| cancel.check().and_then(|()| self.driver.allocate(bytes));
        let mut others =
            self.buffers.take(&others, wanted.spare_device_bytes, allocate)?.into_iter();
        let mut slots = reclaimed.into_iter().filter_map(|slot| slot.or_else(|| others.next()));
        let mut labels = labels.into_iter();
        let staging = vec![wanted.staging_bytes; STAGING_BUFFERS * wanted.streams];
        let mut staging = self
            .pinned
            .take(&staging, wanted.spare_host_bytes, |bytes| self.driver.allocate_pinned(bytes))?
            .into_iter();
        (0..wanted.streams)
            .map(|_| {
                let idle = lock(&self.queues).pop();
                let resources = Resources {
                    queue: match idle {
                        Some(queue) => queue,
                        None => self.driver.queue()?,
                    },
                    slots: slots.by_ref().take(wanted.slots.len()).collect(),
                    labels: labels.by_ref().take(wanted.slots.len()).collect(),
                    staging: staging.by_ref().take(STAGING_BUFFERS).collect(),
                    borrowed: Vec::new(),
                };
                Ok(Stream::new(Arc::clone(self), resources, cancel.clone()))
            })
            .collect()
    }

    /// Allocates a buffer that outlives streams. Idle buffers are first cut down to `spare_bytes`.
    pub fn park(self: &Arc<Self>, bytes: usize, spare_bytes: usize) -> Result<Arc<Parked>> {
        let buffer = in_driver(|| {
            self.buffers.take(&[bytes], spare_bytes, |bytes| self.driver.allocate(bytes))
        })?
        .pop();
        Ok(Arc::new(Parked { gpu: Arc::clone(self), buffer }))
    }

    pub(crate) fn park_idle(self: &Arc<Self>, bytes: usize) -> Option<Arc<Parked>> {
        let buffer = self.buffers.reuse(bytes)?;
        Some(Arc::new(Parked { gpu: Arc::clone(self), buffer: Some(buffer) }))
    }

    /// Waits for what other libraries have queued on memory that they share with this device.
    pub fn await_foreign_work(&self) -> Result<()> {
        in_driver(|| self.driver.await_foreign_work())
    }

    pub(crate) fn give_back(&self, resources: Resources) {
        *lock(&self.last_used) = Instant::now();
        for ((size, buffer), label) in resources.slots.into_iter().zip(resources.labels) {
            match label.filter(|label| label.tag.is_some()) {
                Some(label) => self.buffers.give_back_labelled(size, buffer, label),
                None => self.buffers.give_back([(size, buffer)]),
            }
        }
        self.pinned.give_back(resources.staging);
        lock(&self.queues).push(resources.queue);
    }

    pub(crate) fn idle_bytes(&self) -> usize {
        self.buffers.idle_bytes()
    }

    pub(crate) fn release_idle(&self) {
        self.buffers.clear();
        self.pinned.clear();
    }
}
