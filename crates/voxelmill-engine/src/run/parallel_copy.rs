//! When there are fewer lanes than cores, the idle cores help with each lane's copies.

use std::sync::Mutex;

use voxelmill_core::host::lock;
use voxelmill_core::{Region, Result, threads};

use crate::device_memory::budget::MIN_PARALLEL_COPY;

/// Bytes that can be divided among threads.
pub trait Bytes: Sized + Send {
    fn split(self, at: usize) -> (Self, Self);
}

impl Bytes for &[u8] {
    fn split(self, at: usize) -> (Self, Self) {
        self.split_at(at)
    }
}

impl Bytes for &mut [u8] {
    fn split(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }
}

/// Calls `copy` on slabs of `region`, whose elements are `bytes`, from about `threads` threads.
pub fn copy_in_parallel<B: Bytes>(
    region: Region,
    bytes: B,
    element: usize,
    threads: usize,
    copy: impl Fn(Region, B) -> Result<()> + Sync,
) -> Result<()> {
    let count = region.voxels() * element / MIN_PARALLEL_COPY;
    if count.min(threads) < 2 {
        return copy(region, bytes);
    }
    let mut pieces = Vec::new();
    let mut rest = bytes;
    for slab in region.slabs(region.voxels().div_ceil(count.min(2 * threads))).cells() {
        let piece;
        (piece, rest) = rest.split(slab.voxels() * element);
        pieces.push((slab, piece));
    }
    let count = pieces.len();
    let pieces = Mutex::new(pieces.into_iter());
    threads::share(count, threads, &|_| {
        let next = lock(&pieces).next();
        next.map_or(Ok(()), |(slab, piece)| copy(slab, piece))
    })
}
