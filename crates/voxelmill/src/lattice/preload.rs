//! Reading a stack into memory, once, while the device is busy with another.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread;

use voxelmill_core::host::{self, lock, no_thread};
use voxelmill_core::{
    Axis, Cancel, Error, HostBuffer, ImageInfo, Layout, Region, Result, Shape, Source, View,
    ViewMut, Wavelengths, catch_panic,
};
use voxelmill_engine::Image;

use super::discover::Stack;

const READERS: usize = 8;
/// Bytes that are read between looks at Ctrl-C.
const PIECE: usize = 8 << 20;

/// One stack of a file. It is read from there, unless it is loaded.
pub struct Preloadable {
    file: Arc<dyn Source>,
    /// Where the stack starts in the file's image.
    corner: Shape,
    info: ImageInfo,
    pixels: RwLock<Option<HostBuffer>>,
}

impl Preloadable {
    pub fn new(stack: &Stack, opened: &Image, info: &ImageInfo) -> Result<Self> {
        let file = opened.sources().pop().ok_or_else(|| Error::internal("a stack has no file"))?;
        let corner = if stack.is_janelia() {
            [0; 5]
        } else {
            [stack.timepoint, stack.channel.index, 0, 0, 0]
        };
        let mut info = info.clone();
        if info.wavelengths.is_empty() {
            let known = |nm: usize| Wavelengths { excitation: Some(nm as f64), emission: None };
            info.wavelengths.extend(stack.channel.wavelength.map(known));
        }
        Ok(Self { file, corner, info, pixels: RwLock::default() })
    }

    /// Reads the stack into `buffer`, from which it is served until `unload`.
    pub fn load(&self, mut buffer: HostBuffer, cancel: &Cancel) -> Result<()> {
        self.fill(&mut buffer, cancel)?;
        *self.pixels.write().unwrap_or_else(PoisonError::into_inner) = Some(buffer);
        Ok(())
    }

    pub fn unload(&self) -> Option<HostBuffer> {
        self.pixels.write().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn fill(&self, buffer: &mut [u8], cancel: &Cancel) -> Result<()> {
        let (z, element) = (Axis::Z.index(), self.info.dtype.size());
        let plane = self.info.bytes() / self.info.shape[z];
        let depth = (PIECE / plane).max(1).next_multiple_of(self.file.layout().chunk[z]);
        let slabs = Mutex::new(buffer.chunks_mut(depth * plane).zip((0..).step_by(depth)));
        let read = || loop {
            let Some((pixels, first)) = lock(&slabs).next() else { return Ok(()) };
            cancel.check()?;
            let whole = Region { start: self.corner, shape: self.info.shape };
            let slab = whole.with_range(z, first..first + pixels.len() / plane);
            self.file.read(&slab, ViewMut::dense(pixels, slab.shape, element))?;
        };
        thread::scope(|scope| {
            let start = |_| {
                thread::Builder::new().spawn_scoped(scope, || catch_panic(read)).map_err(no_thread)
            };
            let readers: Vec<_> =
                (0..READERS.min(host::cores())).map(start).collect::<Result<_>>()?;
            readers.into_iter().try_for_each(|reader| {
                reader.join().map_err(|_| Error::internal("a reader failed"))?
            })
        })
    }

    fn is_loaded(&self) -> bool {
        self.pixels.read().is_ok_and(|pixels| pixels.is_some())
    }
}

impl Source for Preloadable {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        let stored = self.file.layout();
        let chunk = std::array::from_fn(|axis| stored.chunk[axis].min(self.info.shape[axis]));
        if self.is_loaded() { Layout::MEMORY } else { Layout { chunk, ..stored } }
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        if let Some(pixels) = &*self.pixels.read().unwrap_or_else(PoisonError::into_inner) {
            into.copy_from(
                View::dense(pixels, self.info.shape, self.info.dtype.size()).window(region),
            );
            return Ok(());
        }
        let start = std::array::from_fn(|axis| self.corner[axis] + region.start[axis]);
        self.file.read(&Region { start, ..*region }, into)
    }

    fn read_scratch(&self, shape: &Shape) -> usize {
        if self.is_loaded() { 0 } else { self.file.read_scratch(shape) }
    }

    fn files(&self) -> Vec<PathBuf> {
        self.file.files()
    }

    fn verify(&self) -> Result<()> {
        self.file.verify()
    }
}
