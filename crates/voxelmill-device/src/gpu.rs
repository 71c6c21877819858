//! An open device, and what its users share.

use std::sync::{Arc, Mutex};

use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Result};

use crate::driver::{Driver, Handle, Limits, Pinned, Queue};
use crate::ledger::Ledger;
use crate::pool::Pool;
use crate::programs::Programs;
use crate::stream::{Resources, STAGES, Stream};

/// A device that runs kernels, whatever its back end.
pub struct Gpu {
    pub(crate) programs: Programs,
    /// Held during a long launch, so that its time is its own and few stand before the watchdog.
    pub(crate) long_launch: Ledger,
    pub(crate) limits: Limits,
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
    /// The size of each of a stream's pinned buffers.
    pub stage_bytes: usize,
    /// What the budgets leave for buffers that are kept idle.
    pub spare_device_bytes: usize,
    pub spare_host_bytes: usize,
}

impl Gpu {
    pub(crate) fn new(driver: Arc<dyn Driver>, limits: Limits) -> Self {
        Self {
            programs: Programs::default(),
            long_launch: Ledger::default(),
            limits,
            buffers: Pool::default(),
            pinned: Pool::default(),
            queues: Mutex::default(),
            driver,
        }
    }

    /// Allocates everything that a run will use. The buffers hold whatever was there before.
    pub fn streams(
        self: &Arc<Self>,
        wanted: &Workspace<'_>,
        cancel: &Cancel,
    ) -> Result<Vec<Stream>> {
        let (slots, stages) = (
            wanted.slots.repeat(wanted.streams),
            vec![wanted.stage_bytes; STAGES * wanted.streams],
        );
        let allocate = |bytes| cancel.check().and_then(|()| self.driver.allocate(bytes));
        let mut slots = self.buffers.take(&slots, wanted.spare_device_bytes, allocate)?.into_iter();
        let mut stages = self
            .pinned
            .take(&stages, wanted.spare_host_bytes, |bytes| self.driver.allocate_pinned(bytes))?
            .into_iter();
        (0..wanted.streams)
            .map(|_| {
                let idle = lock(&self.queues).pop();
                let resources = Resources {
                    queue: idle.map_or_else(|| self.driver.queue(), Ok)?,
                    slots: slots.by_ref().take(wanted.slots.len()).collect(),
                    stages: stages.by_ref().take(STAGES).collect(),
                };
                Ok(Stream::new(Arc::clone(self), resources, cancel.clone()))
            })
            .collect()
    }

    pub(crate) fn give_back(&self, resources: Resources) {
        self.buffers.give_back(resources.slots);
        self.pinned.give_back(resources.stages);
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
