//! Where the tiles lie, with an index that finds those near a box.

use std::array::from_fn;
use std::collections::HashMap;

use super::{Point, bounds};

/// A seam narrower than this has nothing to correlate.
pub const NARROWEST: usize = 8;

#[derive(Clone)]
pub struct Layout {
    pub positions: Vec<Point>,
    pub sizes: Vec<[usize; 3]>,
    /// The longest tile along each axis.
    cell: Point,
    /// The tiles whose first voxel lies in each cell.
    cells: HashMap<[i64; 3], Vec<usize>>,
}

impl Layout {
    pub fn new(positions: Vec<Point>, sizes: Vec<[usize; 3]>) -> Self {
        let cell: Point =
            from_fn(|axis| sizes.iter().map(|size| size[axis]).max().unwrap_or(1) as f64);
        let mut cells = HashMap::<_, Vec<_>>::new();
        for (tile, at) in positions.iter().enumerate() {
            cells
                .entry(from_fn(|axis| (at[axis] / cell[axis]).floor() as i64))
                .or_default()
                .push(tile);
        }
        Self { positions, sizes, cell, cells }
    }

    pub fn moved(&self, positions: Vec<Point>) -> Self {
        Self::new(positions, self.sizes.clone())
    }

    /// In their order, the tiles that reach into a box or come within a pixel of it.
    pub fn near(&self, start: Point, size: [usize; 3]) -> Vec<usize> {
        let end: Point = from_fn(|axis| start[axis] + size[axis] as f64 + 1.0);
        let cells = |axis: usize| {
            let cell = |at: f64| (at / self.cell[axis]).floor() as i64;
            cell(start[axis] - 1.0) - 1..=cell(end[axis])
        };
        let keys =
            cells(0).flat_map(|z| cells(1).flat_map(move |y| cells(2).map(move |x| [z, y, x])));
        let mut found: Vec<_> =
            keys.filter_map(|key| self.cells.get(&key)).flatten().copied().collect();
        found.retain(|&tile| {
            let (at, size) = (self.positions[tile], self.sizes[tile]);
            (0..3).all(|axis| {
                at[axis] < end[axis] && at[axis] + size[axis] as f64 + 1.0 > start[axis]
            })
        });
        found.sort_unstable();
        found
    }

    /// Where the second tile lies in the first.
    pub fn shift(&self, [first, second]: [usize; 2]) -> Point {
        from_fn(|axis| self.positions[second][axis] - self.positions[first][axis])
    }

    /// The tiles by their positions, so that no result depends on their order.
    pub fn sorted(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.sizes.len()).collect();
        let key = |tile: usize| self.positions[tile];
        order.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).unwrap_or(std::cmp::Ordering::Equal));
        order
    }

    /// The positions with every other row mirrored, as between a snake and a raster.
    pub fn with_other_rows_reversed(&self) -> Vec<Point> {
        let (low, high) = bounds(&self.positions);
        let mut by_height: Vec<_> = (0..self.sizes.len()).collect();
        by_height.sort_by(|&a, &b| self.positions[a][1].total_cmp(&self.positions[b][1]));
        let is_one_row = |&a: &usize, &b: &usize| self.shift([a, b])[1] < self.cell[1] / 4.0;
        let mut positions = self.positions.clone();
        for &tile in by_height.chunk_by(is_one_row).skip(1).step_by(2).flatten() {
            positions[tile][2] = low[2] + high[2] - positions[tile][2];
        }
        positions
    }

    /// The pairs that share more than a corner, in the order of their positions.
    pub fn seams(&self) -> Vec<[usize; 2]> {
        let order = self.sorted();
        let mut rank = vec![0; order.len()];
        for (place, &tile) in order.iter().enumerate() {
            rank[tile] = place;
        }
        let mut seams = Vec::new();
        for &first in &order {
            let mut others = self.near(self.positions[first], self.sizes[first]);
            others.retain(|&second| rank[second] > rank[first] && self.is_seam([first, second]));
            others.sort_by_key(|&second| rank[second]);
            seams.extend(others.into_iter().map(|second| [first, second]));
        }
        seams
    }

    fn is_seam(&self, pair: [usize; 2]) -> bool {
        let (shift, [a, b]) = (self.shift(pair), pair.map(|tile| self.sizes[tile]));
        let shared =
            |axis: usize| (shift[axis] + b[axis] as f64).min(a[axis] as f64) - shift[axis].max(0.0);
        let side = |axis: usize| a[axis].min(b[axis]);
        let narrow = (0..3).filter(|&axis| shared(axis) < 0.35 * side(axis) as f64).count();
        narrow <= 1 && (0..3).all(|axis| shared(axis) + 0.5 >= side(axis).min(NARROWEST) as f64)
    }
}

pub fn rounded(point: Point) -> [i64; 3] {
    point.map(|value| value.round() as i64)
}
