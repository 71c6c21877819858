//! Boxes with a margin that ends at the image's edge.

use std::array::from_fn;

use voxelmill_core::{Region, Shape};

/// `region` with `before` and `after` more voxels along z, y and x, within an image of `shape`.
pub fn grown(region: &Region, before: [usize; 3], after: [usize; 3], shape: &Shape) -> Region {
    (2..5).fold(*region, |grown, axis| {
        let range = region.range(axis);
        let end = range.end.saturating_add(after[axis - 2]).min(shape[axis]);
        grown.with_range(axis, range.start.saturating_sub(before[axis - 2])..end)
    })
}

/// The largest shape that `tile` takes with `extra` more voxels along z, y and x.
pub fn grown_shape(tile: &Shape, extra: [usize; 3], shape: &Shape) -> Shape {
    from_fn(|axis| match axis.checked_sub(2) {
        Some(nth) => tile[axis].saturating_add(extra[nth]).min(shape[axis]),
        None => tile[axis],
    })
}
