//! Reading parts of tiles from many threads. A tile that must be computed is passed to the calling
//! thread, which has the caller's device and settings.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use voxelmill_core::host::{cores, lock, thread_spawn_error};
use voxelmill_core::{
    Axis, Cancel, DType, Error, HostBuffer, ImageInfo, Region, Result, Source, ViewMut, catch_panic,
};
use voxelmill_engine::{Evaluator, Image};

use crate::common::element::{Element, with_element};
use crate::common::volume::Volume;
use crate::common::{elements, with_simd};
use crate::declare::Operation;
use crate::fill::data_mask;
use crate::slice::Slice;

pub struct Reader(Sender<(Image, Sender<HostBuffer>)>);

pub fn read_from(source: &dyn Source, region: &Region) -> Result<HostBuffer> {
    let element = source.info().dtype.size();
    let mut bytes = HostBuffer::zeroed(region.voxels() * element)?;
    source.read(region, ViewMut::dense(&mut bytes, region.shape, element))?;
    Ok(bytes)
}

pub fn cropped(tile: &Image, region: &Region) -> Result<Image> {
    let crop = |slice: Slice, axis: Axis| slice.and(axis, region.range(axis.index()));
    tile.info().axes.iter().fold(Slice::new(), crop).apply(tile)
}

/// Which voxels of a region are data. It has length one along the axes where that does not vary.
pub struct Mask(HostBuffer, [usize; 3]);

impl Mask {
    /// None if all are. `region` is of one timepoint and channel.
    pub fn of(info: &ImageInfo, mut region: Region) -> Result<Option<Self>> {
        let Some(source) = data_mask(info).and_then(|mask| mask.as_source().cloned()) else {
            return Ok(None);
        };
        for axis in (0..5).filter(|&axis| source.info().shape[axis] == 1) {
            region = region.with_range(axis, 0..1);
        }
        Ok(Some(Self(read_from(&*source, &region)?, from_fn(|axis| region.shape[2 + axis]))))
    }

    pub fn has(&self, at: [usize; 3]) -> bool {
        let [z, y, x] = from_fn(|axis| at[axis].min(self.1[axis] - 1));
        self.0[(z * self.1[1] + y) * self.1[2] + x] != 0
    }
}

/// A box of a tile, as it is stored or once it is levelled.
pub struct Pixels {
    pub shape: [usize; 3],
    bytes: HostBuffer,
    dtype: DType,
    channels: usize,
    mask: Option<Mask>,
    levelled: Option<Volume>,
}

impl Pixels {
    /// The means of cells of `bins` voxels, summed over the channels. A cell with an empty voxel is NaN.
    pub fn binned(&self, start: [usize; 3], shape: [usize; 3], bins: [usize; 3]) -> Volume {
        let [depth, height, width] = self.shape;
        with_element!(self.dtype, T => Volume::of_cells(start, shape, bins, |[z, y, x], sums| {
            for channel in 0..self.channels {
                let row = &elements::<T>(&self.bytes)[((channel * depth + z) * height + y) * width + x..];
                with_simd!(_ => sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += Element::to_f32(*value)));
            }
            if let Some(mask) = &self.mask {
                (x..).zip(sums).filter(|(x, _)| !mask.has([z, y, *x])).for_each(|(_, sum)| *sum = f32::NAN);
            }
        }))
    }

    pub fn level(&mut self) {
        self.levelled = Some(self.levelled([0; 3], self.shape, [1; 3]));
    }

    /// As `binned`, with even noise. Hot pixels stay only in bins that are taken before [`Self::level`].
    pub fn levelled(&self, start: [usize; 3], shape: [usize; 3], bins: [usize; 3]) -> Volume {
        if let Some(whole) = &self.levelled {
            return whole.binned(start, shape, bins);
        }
        let mut volume = self.binned(start, shape, bins);
        volume.take_roots();
        if bins == [1; 3] {
            volume.replace_hot_pixels();
        }
        volume
    }
}

impl Reader {
    /// A box of the first timepoint.
    pub fn pixels(
        &self,
        tile: &Image,
        channels: Range<usize>,
        start: [usize; 3],
        shape: [usize; 3],
    ) -> Result<Pixels> {
        let region = Region {
            start: [0, channels.start, start[0], start[1], start[2]],
            shape: [1, channels.len(), shape[0], shape[1], shape[2]],
        };
        let bytes = match tile.as_source().filter(|source| !source.calls_back()) {
            Some(source) => read_from(&**source, &region)?,
            None => self.computed(tile, &region)?,
        };
        let mask = Mask::of(tile.info(), region.with_range(1, 0..1))?;
        Ok(Pixels {
            shape,
            bytes,
            dtype: tile.info().dtype,
            channels: channels.len(),
            mask,
            levelled: None,
        })
    }

    fn computed(&self, tile: &Image, region: &Region) -> Result<HostBuffer> {
        let part = cropped(tile, region)?;
        let (sender, answer) = mpsc::channel();
        self.0.send((part, sender)).map_err(|_| Error::internal("a run has ended"))?;
        answer.recv().map_err(Error::internal)
    }
}

/// `work` for each item, on as many threads as there is room for with `bytes` each. Progress goes
/// through `span`.
pub fn each<T: Sync, R: Send>(
    evaluator: &mut dyn Evaluator,
    items: &[T],
    (bytes, span): (usize, Range<f64>),
    work: impl Fn(&T, &Reader) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let threads = (evaluator.host_budget() / bytes.max(1)).clamp(1, cores()).min(items.len());
    let (next, cancel, results) = (AtomicUsize::new(0), Cancel::default(), Mutex::new(Vec::new()));
    let take_items = |reader: Reader| {
        cancel.adopt();
        while !cancel.is_set() {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = catch_panic(|| work(item, &reader));
            let has_failed = result.is_err();
            lock(&results).push((index, result));
            if has_failed {
                next.store(items.len(), Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        let (sender, requests) = mpsc::channel();
        for _ in 0..threads {
            let (reader, take_items) = (Reader(sender.clone()), &take_items);
            let spawned = thread::Builder::new().spawn_scoped(scope, move || take_items(reader));
            spawned.map_err(thread_spawn_error).inspect_err(|_| cancel.set())?;
        }
        drop(sender);
        loop {
            let done = next.load(Relaxed).min(items.len()) as f64 / items.len().max(1) as f64;
            evaluator
                .tick(span.start + done * (span.end - span.start))
                .inspect_err(|_| cancel.set())?;
            match requests.recv_timeout(Duration::from_millis(50)) {
                Ok((part, answer)) => {
                    _ = answer.send(evaluator.pixels(&part).inspect_err(|_| cancel.set())?);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok::<_, Error>(()),
            }
        }
    })?;
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
