//! Reading a box of an uncompressed array that lies in a file in C order.

use voxelmill_core::{DType, HostBuffer, Layout, Region, Result, Shape, View, ViewMut};

use crate::file::InputFile;

/// The buffer through which pixels pass when they cannot go straight to their place.
const BAND_BYTES: usize = 64 << 10;
/// Reading past this many unwanted bytes costs about as much as another system call.
const CHEAP_GAP: usize = 3 << 10;

#[derive(Clone)]
pub struct RawArray {
    pub position: usize,
    pub shape: Shape,
    pub dtype: DType,
    /// Whether the byte order is opposite to this machine's.
    pub swapped: bool,
}

impl RawArray {
    pub const LAYOUT: Layout = Layout { scratch_bytes: BAND_BYTES, ..Layout::RAW_FILE };

    pub fn read(&self, file: &InputFile, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let element = self.dtype.size();
        // The region, widened over narrow gaps, and the part of that which is one run in the file.
        let (mut cover, mut run, mut stride) = (*region, [1; 5], element);
        for axis in (0..5).rev() {
            let gap = (self.shape[axis] - region.shape[axis]) * stride;
            if gap > CHEAP_GAP {
                run[axis] = region.shape[axis];
                break;
            }
            cover = cover.with_range(axis, 0..self.shape[axis]);
            run[axis] = self.shape[axis];
            stride *= self.shape[axis];
        }
        let position_of = |at: Shape| {
            let index = at.iter().zip(self.shape).fold(0, |sum, (at, length)| sum * length + at);
            self.position + index * element
        };
        let is_exact = cover == *region && !self.swapped && self.dtype != DType::Bool;
        let mut band = HostBuffer::zeroed(BAND_BYTES.min(cover.voxels() * element))?;
        for run in cover.grid(run).cells() {
            if is_exact && let Some(bytes) = into.window(&run.relative_to(&cover.start)).as_dense()
            {
                file.read_at(position_of(run.start), bytes)?;
                continue;
            }
            for slab in run.slabs(BAND_BYTES / element).cells() {
                let Some(part) = slab.intersect(region) else { continue };
                let bytes = &mut band[..slab.voxels() * element];
                file.read_at(position_of(slab.start), bytes)?;
                settle_bools(self.dtype, bytes);
                let view = View::dense(bytes, slab.shape, element).swapped(self.swapped);
                into.window(&part.relative_to(&region.start))
                    .copy_from(view.window(&part.relative_to(&slab.start)));
            }
        }
        Ok(())
    }
}

/// NumPy takes any byte but zero as true, and operations rely on it being one.
pub fn settle_bools(dtype: DType, bytes: &mut [u8]) {
    if dtype == DType::Bool {
        for byte in bytes {
            *byte = (*byte).min(1);
        }
    }
}
