//! Boxes in `tczyx` space, and regular divisions of them.

use std::array::from_fn;
use std::ops::Range;

/// Lengths or coordinates along `tczyx`. An axis that an image lacks has length 1.
pub type Shape = [usize; 5];

/// The number of elements in `shape`. Saturates, so that absurd shapes fail budget checks.
pub fn voxels(shape: &Shape) -> usize {
    shape.iter().fold(1, |product, &length| product.saturating_mul(length))
}

/// A box of an image, in global indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Region {
    pub start: Shape,
    pub shape: Shape,
}

impl Region {
    pub fn whole(shape: Shape) -> Self {
        Self { start: [0; 5], shape }
    }

    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.shape[axis]
    }

    pub fn with_range(mut self, axis: usize, range: Range<usize>) -> Self {
        self.start[axis] = range.start;
        self.shape[axis] = range.len();
        self
    }

    pub fn voxels(&self) -> usize {
        voxels(&self.shape)
    }

    /// The part common to both, if there is one.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let start: Shape = from_fn(|axis| self.start[axis].max(other.start[axis]));
        let shape = from_fn(|axis| {
            self.range(axis).end.min(other.range(axis).end).saturating_sub(start[axis])
        });
        (voxels(&shape) > 0).then_some(Self { start, shape })
    }

    /// This region as seen from `origin`, which must not lie beyond its start.
    pub fn relative_to(&self, origin: &Shape) -> Self {
        Self { start: from_fn(|axis| self.start[axis] - origin[axis]), shape: self.shape }
    }

    /// Divides the region into cells of shape `cell`, counted from its own start.
    pub fn grid(&self, cell: Shape) -> Grid {
        let cell = cell.map(|length| length.max(1));
        Grid { whole: *self, cell, counts: from_fn(|axis| self.shape[axis].div_ceil(cell[axis])) }
    }

    /// Divides the region into pieces of at most `limit` voxels that follow each other in C order.
    pub fn slabs(&self, limit: usize) -> Grid {
        let mut cell = [1; 5];
        let mut room = limit.max(1);
        for axis in (0..5).rev() {
            let length = self.shape[axis].max(1);
            cell[axis] = length.div_ceil(length.div_ceil(room));
            if length > room {
                break;
            }
            room /= length;
        }
        self.grid(cell)
    }
}

/// A region divided into cells. The last cell along an axis may be shorter.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    whole: Region,
    cell: Shape,
    counts: Shape,
}

impl Grid {
    pub fn count(&self) -> usize {
        voxels(&self.counts)
    }

    /// The cell at `index`, counting in C order.
    pub fn cell(&self, mut index: usize) -> Region {
        let mut cell = self.whole;
        for axis in (0..5).rev() {
            let offset = index % self.counts[axis] * self.cell[axis];
            index /= self.counts[axis];
            cell.start[axis] += offset;
            cell.shape[axis] = self.cell[axis].min(self.whole.shape[axis] - offset);
        }
        cell
    }

    pub fn cells(self) -> impl ExactSizeIterator<Item = Region> {
        (0..self.count()).map(move |index| self.cell(index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_follow_each_other_in_memory() {
        let shape = [2, 3, 4, 5, 6];
        for limit in 1..800 {
            let mut next = 0;
            for slab in Region::whole(shape).slabs(limit).cells() {
                let offset =
                    |at: Shape| at.iter().zip(shape).fold(0, |sum, (i, length)| sum * length + i);
                assert_eq!(offset(slab.start), next);
                assert!(slab.voxels() <= limit);
                next += slab.voxels();
                assert_eq!(offset(from_fn(|axis| slab.range(axis).end - 1)), next - 1);
            }
            assert_eq!(next, voxels(&shape));
        }
    }
}
