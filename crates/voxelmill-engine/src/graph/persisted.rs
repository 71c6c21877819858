//! A computed image that outlasts its run, on a device while there is room and else on the host.
//!
//! A device can fail at any time. So an image that is only there keeps its lineage: a graph that
//! computes it again from images on the host, which never change.

use std::any::Any;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use voxelmill_core::host::{self, PerProcess, lock};
use voxelmill_core::{
    Error, ErrorKind, HostBuffer, ImageInfo, Layout, Region, Result, Sink, Source, ViewMut,
};
use voxelmill_device::Device;

use super::Image;
use crate::device_memory::resident::Resident;
use crate::storage::store::Store;

/// An image leaves a device in pieces of this size.
const PIECE_BYTES: usize = 32 << 20;

/// The images that were put on a device, least recently used first.
static ON_DEVICES: PerProcess<Mutex<Vec<Weak<Persisted>>>> = PerProcess::new(Mutex::default);

pub struct Persisted {
    info: ImageInfo,
    /// The process that made it. A forked child cannot use its parent's driver.
    process: u32,
    copies: Mutex<Copies>,
}

struct Copies {
    on_device: Option<Arc<Resident>>,
    on_host: Option<Arc<Store>>,
    /// It reads `on_host`, if that is there.
    lineage: Image,
}

impl Persisted {
    pub(crate) fn on_host(store: Arc<Store>) -> Arc<Self> {
        let lineage = Image::source(store.clone());
        Self::new(Copies { on_device: None, on_host: Some(store), lineage })
    }

    pub(crate) fn on_device(resident: Arc<Resident>, lineage: Image) -> Arc<Self> {
        let persisted = Self::new(Copies { on_device: Some(resident), on_host: None, lineage });
        persisted.touch();
        persisted
    }

    fn new(copies: Copies) -> Arc<Self> {
        let info = copies.lineage.info().clone();
        Arc::new(Self { info, process: host::process_id(), copies: copies.into() })
    }

    /// The persisted image that `image` is, if it is one.
    pub fn behind(image: &Image) -> Option<Arc<Self>> {
        Self::of_source(image.as_source()?.clone())
    }

    pub(crate) fn of_source(source: Arc<dyn Source>) -> Option<Arc<Self>> {
        (source as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    fn copies(&self) -> MutexGuard<'_, Copies> {
        let mut copies = lock(&self.copies);
        if self.process != host::process_id() {
            std::mem::forget(copies.on_device.take());
        }
        copies
    }

    /// The copy on a device, unless that has failed since.
    pub(crate) fn resident(&self) -> Option<Arc<Resident>> {
        self.copies().on_device.clone().filter(|resident| resident.is_intact())
    }

    pub(crate) fn lineage(&self) -> Image {
        self.copies().lineage.clone()
    }

    /// Whether it must be computed again from its lineage before it can be read.
    pub(crate) fn is_lost(&self) -> bool {
        self.resident().is_none() && self.copies().on_host.is_none()
    }

    /// A store for its pixels, on disk if host memory has become short.
    pub(crate) fn new_store(&self) -> Result<Arc<Store>> {
        Store::new(&self.info, self.info.bytes() <= host::memory().available / 2).map(Arc::new)
    }

    /// Takes `store`, which holds its pixels, in place of the lineage.
    pub(crate) fn back_with(&self, store: Arc<Store>) {
        let mut copies = self.copies();
        copies.on_host = Some(store.clone());
        let lineage = std::mem::replace(&mut copies.lineage, Image::source(store));
        drop(copies);
        drop(lineage);
    }

    /// Makes it the last to be moved off its device.
    pub(crate) fn touch(self: &Arc<Self>) {
        if self.copies().on_device.as_ref().is_some_and(|resident| resident.outlasts_run) {
            let this = Arc::downgrade(self);
            let mut all = lock(ON_DEVICES.get());
            all.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&this));
            all.push(this);
        }
    }

    /// Frees its device memory. If the copy to the host fails, the lineage still stands for it.
    fn evict(&self) {
        let has_host_copy = self.copies().on_host.is_some();
        if let Some(resident) = self.resident().filter(|_| !has_host_copy)
            && let Ok(store) = self.download(&resident)
        {
            self.back_with(store);
        }
        self.leave_device();
    }

    pub(crate) fn leave_device(&self) {
        // Freeing may call the driver, so it happens outside the lock.
        let resident = self.copies().on_device.take();
        drop(resident);
    }

    fn download(&self, resident: &Resident) -> Result<Arc<Store>> {
        let store = self.new_store()?;
        let element = self.info.dtype.size();
        let mut buffer = HostBuffer::zeroed(self.info.bytes().min(PIECE_BYTES))?;
        for piece in Region::whole(self.info.shape).slabs(PIECE_BYTES / element).cells() {
            let bytes = &mut buffer[..piece.voxels() * element];
            resident.read(&piece, ViewMut::dense(bytes, piece.shape, element))?;
            store.write(&piece, bytes)?;
        }
        Ok(store)
    }
}

impl Drop for Persisted {
    fn drop(&mut self) {
        self.leave_device();
    }
}

impl Source for Persisted {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        if self.resident().is_some() {
            return Resident::LAYOUT;
        }
        self.copies().on_host.as_deref().map_or(Layout::MEMORY, Source::layout)
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        // Eviction stores the host's copy before it drops the device's, so look in this order.
        let resident = self.resident();
        let on_host = self.copies().on_host.clone();
        match (on_host, resident) {
            (Some(store), _) => store.read(region, into),
            (None, Some(resident)) => resident.read(region, into).inspect_err(|error| {
                if error.kind() == ErrorKind::Device {
                    self.leave_device();
                }
            }),
            (None, None) => Err(Error::device("An image was lost with its device.")),
        }
    }
}

/// The images that take memory on a device, with that device, least recently used first.
fn on_devices() -> Vec<(Arc<Persisted>, Arc<Device>)> {
    let all: Vec<_> = lock(ON_DEVICES.get()).iter().filter_map(Weak::upgrade).collect();
    let with_device = |persisted: Arc<Persisted>| {
        let device = persisted.copies().on_device.as_ref()?.device.clone();
        Some((persisted, device))
    };
    all.into_iter().filter_map(with_device).collect()
}

fn is_same_card(one: &Device, other: &Device) -> bool {
    std::ptr::eq(one.persisted_bytes(), other.persisted_bytes())
}

pub(crate) fn any_on(device: &Device) -> bool {
    on_devices().iter().any(|(_, home)| is_same_card(home, device))
}

/// Moves images to the host until at most `bytes` are left on `device`, or on each if it is None.
/// Returns whether any was moved.
pub fn evict_down_to(device: Option<&Device>, bytes: usize) -> bool {
    if device.is_some_and(|device| device.persisted_bytes().load(SeqCst) <= bytes) {
        return false;
    }
    let mut has_moved = false;
    for (persisted, home) in on_devices() {
        let is_chosen = device.is_none_or(|device| is_same_card(&home, device));
        if is_chosen && home.persisted_bytes().load(SeqCst) > bytes {
            persisted.evict();
            has_moved = true;
        }
    }
    has_moved
}
