//! A tile within the box that it reads, as the CPU code and the kernels address the two.

use std::array::from_fn;

use voxelmill_core::{Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Slot, Stream};

use super::{C, X, Y, Z};
use crate::segment::with_halo;

pub const TILE_CL: &str = include_str!("tile.cl");

/// Indices along t, z, y and x.
pub type Place = [usize; 4];

#[derive(Clone, Copy)]
pub struct Tile {
    pub own: Region,
    /// With its halo.
    pub held: Region,
}

impl Tile {
    pub fn new(own: &Region, halo: [usize; 3], shape: &Shape) -> Self {
        Self { own: *own, held: with_halo(own, halo, shape) }
    }

    /// The kernels' `TILE` parameters.
    pub fn args(&self) -> Vec<Arg> {
        let first = self.own.relative_to(&self.held.start).start;
        let lists = [self.own.shape, self.held.shape, first];
        lists.iter().flat_map(|list| &list[Z..]).map(|&size| Arg::Size(size)).collect()
    }
}

/// The most voxels that a tile of this shape holds.
pub fn most_held(tile: &Shape, halo: [usize; 3], shape: &Shape) -> usize {
    voxels(&from_fn(|axis| {
        let halo = axis.checked_sub(Z).map_or(0, |axis| halo[axis]);
        shape[axis].min(tile[axis] + 2 * halo)
    }))
}

/// `region` with all of `channels`.
pub fn with_channels(region: Region, channels: usize) -> Region {
    region.with_range(C, 0..channels)
}

/// Where the voxel at `index` of a region of one channel lies in the image.
#[inline]
pub fn place_of(region: &Region, index: usize) -> Place {
    let Region { start, shape } = region;
    let row = index / shape[X];
    let plane = row / shape[Y];
    [
        start[0] + plane / shape[Z],
        start[Z] + plane % shape[Z],
        start[Y] + row % shape[Y],
        start[X] + index % shape[X],
    ]
}

/// The inverse of [`place_of`]. None outside the region.
#[inline]
pub fn index_of(region: &Region, place: Place) -> Option<usize> {
    [0, Z, Y, X].into_iter().zip(place).try_fold(0, |index, (axis, at)| {
        let offset = at.wrapping_sub(region.start[axis]);
        (offset < region.shape[axis]).then(|| index * region.shape[axis] + offset)
    })
}

/// Launches a kernel whose parameters are a count of threads, `buffers`, and then `more`.
pub fn launch(
    stream: &mut Stream,
    kernel: &Kernel,
    [threads, cost]: [usize; 2],
    buffers: &[Slot],
    more: &[Arg],
) -> Result<()> {
    let mut args = vec![Arg::Size(threads)];
    args.extend(buffers.iter().map(|&slot| Arg::Buffer(slot)));
    args.extend(more);
    stream.launch(kernel, kernel.groups_for(threads), cost, &args)
}

/// Sets the first `words` of a buffer to zero.
pub fn clear(stream: &mut Stream, buffer: Slot, words: usize) -> Result<()> {
    let kernel = Kernel::new("clear_words", &[TILE_CL], stream.limits().group_size);
    launch(stream, &kernel, [words, 1], &[buffer], &[])
}
