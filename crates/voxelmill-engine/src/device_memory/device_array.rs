//! Other libraries' arrays on a CUDA card, as sources and sinks that are used in place.

use std::any::Any;
use std::sync::Arc;

use voxelmill_core::{
    Cancel, Error, ErrorKind, ImageInfo, Layout, Region, Result, Sink, Source, ViewMut,
};
use voxelmill_device::{Arg, Device, Gpu, Stream};

use crate::device_memory::resident::Resident;
use crate::device_memory::strided::StridedBox;
use crate::device_memory::transfer::StagedTransfer;

const RESTART: &str = "Restart the process.";

pub struct DeviceArray {
    info: ImageInfo,
    pub device: Arc<Device>,
    place: StridedBox,
    owner: Arc<dyn Any + Send + Sync>,
    pub(crate) is_whole_allocation: bool,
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
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self {
            info,
            device,
            place: StridedBox { array: Arg::U64(address), start: 0, strides },
            owner,
            is_whole_allocation: false,
        }
    }

    /// Lets kernels write up to the next multiple of 64 bytes after the array, which saves a copy.
    ///
    /// # Safety
    /// No other array may lie there. CUDA's allocators leave that much room.
    #[allow(unsafe_code)]
    pub unsafe fn with_room_at_end(self) -> Self {
        Self { is_whole_allocation: true, ..self }
    }

    pub fn owner(&self) -> &(dyn Any + Send + Sync) {
        &*self.owner
    }

    /// The array as `stream` addresses it. None if it is on another device or back end.
    pub(crate) fn locate(&self, stream: &mut Stream) -> Option<StridedBox> {
        stream.mark_shared();
        self.device.owns(stream).then_some(self.place)
    }

    fn with_transfer(
        &self,
        region: Region,
        trip: impl FnOnce(StagedTransfer) -> Result<()>,
    ) -> Result<()> {
        let element = self.info.dtype.size();
        let owner = self.owner.clone();
        let place = self.place;
        on_gpu(&self.device, move |gpu| {
            StagedTransfer::new(gpu, &region, element, owner, |_| Ok(place))
        })
        .and_then(trip)
        .map_err(|cause| explain(&self.device, cause, ErrorKind::Unreachable, RESTART))
    }
}

/// Waits for whatever other libraries have queued on a card, on any of their streams.
pub fn await_foreign_work(card: &Arc<Device>) -> Result<()> {
    on_gpu(card, |gpu| gpu.await_foreign_work())
        .map_err(|cause| explain_foreign_work(card, cause, ErrorKind::Device))
}

/// The error, of `kind`, for a wait for other libraries that failed.
pub fn explain_foreign_work(card: &Device, cause: Error, kind: ErrorKind) -> Error {
    let remedy = "If another library's work on it takes that long, wait for that first. \
                  Otherwise restart the process.";
    explain(card, cause, kind, if card.is_hung() { remedy } else { RESTART })
}

fn explain(card: &Device, cause: Error, kind: ErrorKind, remedy: &str) -> Error {
    if cause.kind() != ErrorKind::Device {
        return cause;
    }
    Error::new(kind, format!("An array on {} cannot be reached: {cause}. {remedy}", card.info()))
}

fn on_gpu<T: Send + 'static>(
    card: &Arc<Device>,
    work: impl FnOnce(&Arc<Gpu>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let device = card.clone();
    card.call(&Cancel::of_this_thread(), move || {
        work(&device.open()?.ok_or_else(|| Error::internal("an array's device is the CPU"))?)
    })
}

impl Source for DeviceArray {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        Resident::LAYOUT
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        self.with_transfer(*region, |transfer| transfer.read(&self.device, into))
    }
}

impl Sink for DeviceArray {
    fn layout(&self) -> Layout {
        Resident::LAYOUT
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        self.with_transfer(*region, |transfer| transfer.write(&self.device, pixels))
    }
}
