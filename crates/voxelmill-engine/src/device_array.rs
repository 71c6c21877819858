//! Other libraries' arrays on a CUDA card, as sources and sinks that are used in place.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use voxelmill_core::{Error, ImageInfo, Layout, Region, Result, Sink, Source, ViewMut};
use voxelmill_device::{Arg, Device, Gpu, Stream};

use crate::on_device::{Ferry, Place};
use crate::resident::Resident;

pub struct DeviceArray {
    info: ImageInfo,
    pub device: Arc<Device>,
    place: Place,
    owner: Box<dyn Any + Send + Sync>,
}

impl DeviceArray {
    /// `strides` count elements.
    ///
    /// # Safety
    /// `device` must be a CUDA device in whose primary context every element stays at its address
    /// while `owner` lives. To serve as a [`Sink`] the elements must be writable and apart.
    #[allow(unsafe_code)]
    pub unsafe fn new(
        info: ImageInfo,
        device: Arc<Device>,
        address: u64,
        strides: [i64; 5],
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        Self { info, device, place: Place { array: Arg::U64(address), start: 0, strides }, owner }
    }

    pub fn owner(&self) -> &(dyn Any + Send + Sync) {
        &*self.owner
    }

    /// Where `stream` finds the array. None if it is on another device or back end.
    pub(crate) fn place_for(&self, stream: &mut Stream) -> Option<Place> {
        stream.share();
        self.device.owns(stream).then_some(self.place)
    }

    /// Waits for whatever the array's library has queued, on any of its streams.
    pub fn settle(&self) -> Result<()> {
        self.gpu()?.await_others().map_err(|cause| self.unreachable(cause))
    }

    /// As `settle`, for an output. A call that is stuck in the driver may yet write to it.
    pub fn settle_as_sink(&self) -> Result<()> {
        if self.device.is_hung() {
            return Err(self.unreachable("its driver has still not answered an earlier call"));
        }
        self.settle()
    }

    fn unreachable(&self, cause: impl Display) -> Error {
        Error::device(format!(
            "An array on {} cannot be reached: {cause}. Restart the process.",
            self.device.info()
        ))
    }

    fn gpu(&self) -> Result<Arc<Gpu>> {
        self.device.open()?.ok_or_else(|| Error::internal("an array's device is the CPU"))
    }

    fn ferry(&self, region: &Region) -> Result<Ferry> {
        Ferry::new(&self.gpu()?, &region.shape, self.info.dtype.size())
    }
}

impl Source for DeviceArray {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        Resident::LAYOUT
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        self.ferry(region)?.read(self.place.at(&region.start), into)
    }

    fn verify(&self) -> Result<()> {
        self.settle()
    }
}

impl Sink for DeviceArray {
    fn layout(&self) -> Layout {
        Resident::LAYOUT
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        self.ferry(region)?.write(self.place.at(&region.start), region.shape, pixels)
    }
}
