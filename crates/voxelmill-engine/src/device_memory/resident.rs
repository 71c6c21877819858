//! Images that stay on a device between passes. Any of them may be given up at any time, for room
//! or because the device failed, and is then computed again by whatever reads it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use voxelmill_core::host::lock;
use voxelmill_core::{
    Cancel, Error, ErrorKind, ImageInfo, Layout, Region, Result, Shape, Source, ViewMut,
};
use voxelmill_device::{Device, Parked, Stream, allocation_size};

use crate::device_memory::budget::Budget;
use crate::device_memory::strided;
use crate::device_memory::transfer::StagedTransfer;

pub struct Resident {
    info: ImageInfo,
    pub device: Arc<Device>,
    storage: Mutex<Storage>,
    /// Whether it counts among the device's persisted bytes, and not in a run's budget.
    pub outlasts_run: bool,
}

enum Storage {
    Device(Arc<Parked>),
    /// Stands in for a buffer while planning.
    Planned,
    GivenUp,
}

impl Resident {
    /// Access is free, since nothing crosses the bus.
    pub const LAYOUT: Layout = Layout { byte_cost: 0.0, seek_cost: 0.0, ..Layout::MEMORY };

    /// Allocates room for an image on `device`. None if it has none to spare now.
    pub fn new(
        info: &ImageInfo,
        device: &Arc<Device>,
        budget: &Budget,
        cancel: &Cancel,
    ) -> Option<Self> {
        let bytes = Self::size(info, budget)?;
        let has_room = device.memory_budget().park(bytes, budget.device);
        has_room.then(|| Self::allocate(info, device, budget, false, cancel))?
    }

    /// As `new`, for an image that outlasts the run which fills it. The caller has made room.
    pub fn lasting(info: &ImageInfo, device: &Arc<Device>, budget: &Budget) -> Option<Self> {
        device.persisted_bytes().fetch_add(Self::size(info, budget)?, SeqCst);
        Self::allocate(info, device, budget, true, &Cancel::of_this_thread())
    }

    /// Its bytes are already counted.
    fn allocate(
        info: &ImageInfo,
        device: &Arc<Device>,
        budget: &Budget,
        outlasts_run: bool,
        cancel: &Cancel,
    ) -> Option<Self> {
        let bytes = allocation_size(info.bytes());
        let owner = device.clone();
        let spare = budget.spare_device_bytes(device.memory_budget().held());
        let allocate = move || owner.open()?.map(|gpu| gpu.park(bytes, spare)).transpose();
        let found = device.park_idle(bytes).or_else(|| device.call(cancel, allocate).ok()?);
        let Some(parked) = found else {
            uncount(device, bytes, outlasts_run);
            return None;
        };
        let storage = Storage::Device(parked).into();
        Some(Self { info: info.clone(), device: device.clone(), storage, outlasts_run })
    }

    /// As `new`, for planning. It assumes that `parked` bytes are taken, and that no other run uses
    /// the device.
    pub fn planned(
        info: &ImageInfo,
        device: &Arc<Device>,
        budget: &Budget,
        parked: usize,
    ) -> Option<Self> {
        (parked + Self::size(info, budget)? <= budget.device / 2).then(|| Self {
            info: info.clone(),
            device: device.clone(),
            storage: Storage::Planned.into(),
            outlasts_run: false,
        })
    }

    fn size(info: &ImageInfo, budget: &Budget) -> Option<usize> {
        let bytes = allocation_size(info.bytes());
        (budget.gpu.is_some() && info.bytes() > 0 && bytes <= budget.largest_buffer)
            .then_some(bytes)
    }

    /// The device memory that it holds. Zero once it is given up.
    pub fn bytes(&self) -> usize {
        if self.is_held() { allocation_size(self.info.bytes()) } else { 0 }
    }

    /// The host memory that it takes while it is held.
    pub fn host_bytes(&self) -> usize {
        if self.device.uses_host_memory() { self.info.bytes() } else { 0 }
    }

    pub fn is_held(&self) -> bool {
        !matches!(*lock(&self.storage), Storage::GivenUp)
    }

    /// Whether it is held, and its driver has not failed or been closed since it was allocated.
    pub fn is_intact(&self) -> bool {
        self.buffer().is_ok_and(|parked| self.device.is_open_as(parked.gpu()))
    }

    /// The image as `stream` addresses it. None if it is on another device.
    pub fn locate(&self, stream: &mut Stream) -> Result<Option<strided::StridedBox>> {
        Ok(locate(&self.buffer()?, &self.info.shape, stream))
    }

    fn buffer(&self) -> Result<Arc<Parked>> {
        match &*lock(&self.storage) {
            Storage::Device(parked) => Ok(parked.clone()),
            _ => Err(Error::internal("an image is not on its device")),
        }
    }

    pub fn give_up(&self) {
        if let Storage::Device(parked) =
            std::mem::replace(&mut *lock(&self.storage), Storage::GivenUp)
        {
            self.device.drop_parked(parked);
            uncount(&self.device, allocation_size(self.info.bytes()), self.outlasts_run);
        }
    }
}

fn uncount(device: &Device, bytes: usize, outlasts_run: bool) {
    if outlasts_run {
        device.persisted_bytes().fetch_sub(bytes, SeqCst);
    } else {
        device.memory_budget().unpark(bytes);
    }
}

fn locate(parked: &Arc<Parked>, shape: &Shape, stream: &mut Stream) -> Option<strided::StridedBox> {
    stream.borrow(parked).map(|slot| strided::StridedBox::dense(slot, shape))
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl Source for Resident {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        Self::LAYOUT
    }

    /// Copies a region to the host, for a pass on the CPU. A lane on the same device uses the
    /// buffer directly.
    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        let parked = self.buffer()?;
        let region = *region;
        let ImageInfo { shape, dtype, .. } = &self.info;
        let shape = *shape;
        let element = dtype.size();
        let start = move || {
            StagedTransfer::new(parked.gpu(), &region, element, parked.clone(), |stream| {
                locate(&parked, &shape, stream).ok_or_else(|| Error::internal("a stray stream"))
            })
        };
        let transfer = self.device.call(&Cancel::of_this_thread(), start);
        transfer.and_then(|transfer| transfer.read(&self.device, into)).map_err(|cause| match cause
            .kind()
        {
            ErrorKind::Device => Error::device(format!(
                "An image that was kept on {} cannot be reached: {cause}.",
                self.device.info()
            )),
            _ => cause,
        })
    }
}

/// The images that one run keeps on devices.
#[derive(Default)]
pub struct Residents(Vec<Arc<Resident>>);

impl Residents {
    pub fn add(&mut self, resident: Resident) -> Arc<Resident> {
        self.0.push(Arc::new(resident));
        self.0[self.0.len() - 1].clone()
    }

    pub fn bytes_on(&self, device: &Arc<Device>) -> usize {
        self.0
            .iter()
            .filter(|each| Arc::ptr_eq(&each.device, device))
            .map(|each| each.bytes())
            .sum()
    }

    /// Gives up all the images, and returns whether any was still held.
    pub fn give_up(&mut self) -> bool {
        let mut was_any_held = false;
        for resident in self.0.drain(..) {
            was_any_held |= resident.is_held();
            resident.give_up();
        }
        was_any_held
    }
}
