//! Arrays in host memory as sources and sinks.
#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::view::Strided;
use crate::{HostBuffer, ImageInfo, Layout, Region, Result, Sink, Source, View, ViewMut};

const HUGE_PAGE: usize = 2 << 20;

/// An array in host memory with any strides and byte order, kept alive by its owner.
pub struct StridedArray {
    info: ImageInfo,
    elements: Strided,
    /// The index of the array's first huge page, and for each page whether a thread has touched it.
    touched: OnceLock<(usize, Vec<AtomicBool>)>,
    owner: Box<dyn Any + Send + Sync>,
}

impl StridedArray {
    /// Writing costs more than reading, as the system zeroes fresh pages on first touch.
    pub const SINK_LAYOUT: Layout = Layout { byte_cost: 0.6, ..Layout::MEMORY };

    /// `strides` are in bytes; `swapped` says that the byte order is not this machine's.
    ///
    /// # Safety
    /// Every element must stay readable while `owner` lives. To serve as a [`Sink`] it must be
    /// writable too, and no element may be read or written while a `write` or `prepare` of it is under way.
    pub unsafe fn new(
        info: ImageInfo,
        first: *mut u8,
        strides: [isize; 5],
        swapped: bool,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let elements =
            Strided { first, shape: info.shape, strides, element: info.dtype.size(), swapped };
        Self { info, elements, touched: OnceLock::new(), owner }
    }

    /// Takes over `values`, a dense array with the shape and type of `info`.
    ///
    /// # Safety
    /// As for [`new`](Self::new), when it serves as a [`Sink`].
    pub unsafe fn owning<T: bytemuck::Pod + Send + Sync>(
        info: ImageInfo,
        mut values: Vec<T>,
    ) -> Self {
        let bytes = size_of_val(values.as_slice());
        let elements =
            Strided::dense(values.as_mut_ptr().cast(), bytes, info.shape, info.dtype.size());
        Self { info, elements, touched: OnceLock::new(), owner: Box::new(values) }
    }

    /// As [`owning`](Self::owning), of bytes.
    ///
    /// # Safety
    /// As for [`new`](Self::new), when it serves as a [`Sink`].
    pub unsafe fn owning_buffer(info: ImageInfo, mut buffer: HostBuffer) -> Self {
        let elements =
            Strided::dense(buffer.as_mut_ptr(), buffer.len(), info.shape, info.dtype.size());
        Self { info, elements, touched: OnceLock::new(), owner: Box::new(buffer) }
    }

    /// The bytes of `region`, if they are a dense and aligned array in this machine's byte order.
    pub fn dense_part(&self, region: &Region) -> Option<NonNull<[u8]>> {
        let Strided { first, element, swapped, .. } = self.elements.window(region);
        let is_plain = !swapped && first.addr().is_multiple_of(element);
        let first = NonNull::new(first).filter(|_| is_plain)?;
        (self.elements.window(region).dense_from() == 0)
            .then(|| NonNull::slice_from_raw_parts(first, region.voxels() * element))
    }

    pub fn view(&self, region: &Region) -> View<'_> {
        // SAFETY: the constructor's contract.
        unsafe { View::new(self.elements.window(region)) }
    }

    /// As [`Sink::write`], where `fill` writes the pixels.
    pub fn write_with(
        &self,
        region: &Region,
        fill: impl FnOnce(ViewMut<'_>) -> Result<()>,
    ) -> Result<()> {
        self.prepare(region);
        // SAFETY: the constructor's contract.
        let window = unsafe { ViewMut::new(self.elements.window(region)) };
        fill(window.bypassing_cache(self.info.bytes() > HUGE_PAGE))
    }

    pub fn owner(&self) -> &(dyn Any + Send + Sync) {
        &*self.owner
    }

    pub fn into_owner(self) -> Box<dyn Any + Send + Sync> {
        self.owner
    }
}

impl Source for StridedArray {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        Layout::MEMORY
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        into.copy_from(self.view(region));
        Ok(())
    }
}

impl Sink for StridedArray {
    fn layout(&self) -> Layout {
        Self::SINK_LAYOUT
    }

    /// Pre-faults the region's pages. Neighbouring tiles share pages, and threads that fault on the
    /// same page at once each zero all of it. So a thread skips pages that another has claimed.
    fn prepare(&self, region: &Region) {
        let (lowest, touched) = self.touched.get_or_init(|| {
            let bytes = self.elements.span();
            let lowest = bytes.start / HUGE_PAGE;
            let highest = bytes.end / HUGE_PAGE;
            (lowest, (lowest..=highest).map(|_| AtomicBool::new(false)).collect())
        });
        // SAFETY: the constructor's contract.
        let mut window = unsafe { ViewMut::new(self.elements.window(region)) };
        window.touch_pages(HUGE_PAGE, |page| {
            let flag = &touched[page - lowest];
            !flag.load(Ordering::Relaxed) && !flag.swap(true, Ordering::Relaxed)
        });
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        self.write_with(region, |mut window| {
            window.copy_from(View::dense(pixels, region.shape, self.elements.element));
            Ok(())
        })
    }
}
