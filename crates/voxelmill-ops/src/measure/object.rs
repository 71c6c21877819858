//! The exact sums from which every measurement of an object follows.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::intensity::Intensity;
use crate::statistics::exact::{Exact, scatter};
use crate::statistics::records::Tally;

/// The axes of each of `products`.
const PAIRS: [[usize; 2]; 6] = [[0, 0], [0, 1], [0, 2], [1, 1], [1, 2], [2, 2]];

/// Indices along z, y and x.
pub type Point = [i64; 3];

/// The lowest and highest index of a box.
pub type Bounds = [Point; 2];

/// The sums of one object. Coordinates are relative to `anchor`, which keeps them small. No
/// measurement depends on the choice of anchor.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Object {
    pub area: u64,
    anchor: Point,
    low: Point,
    high: Point,
    sums: [i128; 3],
    products: [i128; 6],
    pub channels: Vec<Intensity>,
}

impl Object {
    /// An empty object, to which the voxel at `anchor` will be added.
    pub fn at(anchor: Point, channels: usize) -> Self {
        Self { anchor, channels: vec![Intensity::default(); channels], ..Self::default() }
    }

    /// All coordinates are relative to `anchor`.
    pub fn of_sums(
        area: u64,
        anchor: Point,
        [low, high]: Bounds,
        sums: [i128; 3],
        products: [i128; 6],
        channels: Vec<Intensity>,
    ) -> Self {
        Self { area, anchor, low, high, sums, products, channels }
    }

    /// Adds a run of `length` voxels along x, which lies in the same tile as the anchor. Gives the
    /// run's start relative to the anchor.
    pub fn add_run(&mut self, start: Point, length: i64) -> Point {
        let [z, y, x] = from_fn(|axis| start[axis] - self.anchor[axis]);
        let n = length;
        let steps = n * (n - 1) / 2;
        let squared_steps = (n - 1) * n * (2 * n - 1) / 6;
        let xs = n * x + steps;
        let squared_xs = n * x * x + 2 * x * steps + squared_steps;
        self.area += n as u64;
        self.include([[z, y, x], [z, y, x + n - 1]]);
        add_each(&mut self.sums, [n * z, n * y, xs]);
        add_each(&mut self.products, [n * z * z, n * z * y, z * xs, n * y * y, y * xs, squared_xs]);
        [z, y, x]
    }

    fn include(&mut self, [low, high]: Bounds) {
        self.low = from_fn(|axis| self.low[axis].min(low[axis]));
        self.high = from_fn(|axis| self.high[axis].max(high[axis]));
    }

    pub fn anchored_at(mut self, anchor: Point) -> Self {
        let shift: Point = from_fn(|axis| self.anchor[axis] - anchor[axis]);
        let count = i128::from(self.area);
        let wide = shift.map(i128::from);
        let gained =
            PAIRS.map(|[i, j]| wide[i] * (self.sums[j] + count * wide[j]) + wide[j] * self.sums[i]);
        add_each(&mut self.products, gained);
        add_each(&mut self.sums, wide.map(|shift| count * shift));
        add_each(&mut self.low, shift);
        add_each(&mut self.high, shift);
        self.channels.iter_mut().for_each(|channel| channel.shift(shift));
        Self { anchor, ..self }
    }

    pub fn bounds(&self) -> Bounds {
        [self.low, self.high].map(|corner| from_fn(|axis| self.anchor[axis] + corner[axis]))
    }

    /// The sum of the voxels' indices.
    pub fn index_sum(&self, axis: usize) -> i128 {
        self.sums[axis] + i128::from(self.area) * i128::from(self.anchor[axis])
    }

    pub fn centroid(&self, axis: usize) -> f64 {
        Exact::from(self.index_sum(axis)).over_count(self.area)
    }

    pub fn weighted_centroid(&self, axis: usize, channel: usize) -> f64 {
        self.channels[channel].centroid(axis, self.anchor[axis])
    }

    /// The sum of the product of the coordinates along `axes`, of which there are up to two.
    pub fn moment(&self, axes: &[usize]) -> i128 {
        match *axes {
            [] => self.area.into(),
            [i] => self.sums[i],
            [i, j, ..] => self.products[i + j + usize::from(i.min(j) > 0)],
        }
    }

    /// The second moment about the centroid.
    pub fn central_moment(&self, i: usize, j: usize) -> f64 {
        let sums = [&self.sums[i].into(), &self.sums[j].into()];
        scatter(self.area, sums, &self.moment(&[i, j]).into()).over_count(self.area)
    }
}

fn add_each<T: std::ops::AddAssign, const N: usize>(sums: &mut [T; N], terms: [impl Into<T>; N]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.into());
}

impl Tally for Object {
    fn absorb(&mut self, other: Self) {
        let other = other.anchored_at(self.anchor);
        self.area += other.area;
        self.include([other.low, other.high]);
        add_each(&mut self.sums, other.sums);
        add_each(&mut self.products, other.products);
        self.channels.iter_mut().zip(other.channels).for_each(|(own, other)| own.absorb(other));
    }
}
