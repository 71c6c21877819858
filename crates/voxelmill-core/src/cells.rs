//! The cells of a regular grid that a region touches.

use crate::{Region, Shape};

/// Each cell of a grid from the origin that `region` touches: its coordinates, and the part in it.
pub fn cells_touching(
    region: &Region,
    cell: Shape,
) -> impl Iterator<Item = (Shape, Region)> + use<> {
    let region = *region;
    let touched = (0..5).fold(region, |touched, axis| {
        let range = region.range(axis);
        touched.with_range(axis, range.start / cell[axis]..range.end.div_ceil(cell[axis]))
    });
    touched.grid([1; 5]).cells().filter_map(move |at| {
        let start = std::array::from_fn(|axis| at.start[axis] * cell[axis]);
        Some((at.start, region.intersect(&Region { start, shape: cell })?))
    })
}

/// `part`, which lies in one cell of a grid from the origin, as seen from that cell.
pub fn within_cell(part: &Region, cell: Shape) -> Region {
    Region { start: std::array::from_fn(|axis| part.start[axis] % cell[axis]), ..*part }
}
