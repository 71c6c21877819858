//! A smooth displacement, as a cubic B-spline over a grid of control points.

use std::array::from_fn;
use std::ops::Range;

use voxelmill_core::{Region, Shape};

use crate::common::volume::indices;
use crate::geometry::Z;
use crate::geometry::fixed::PLACES;

/// Lengths and values run along z, y and x. Beyond its control points it stays constant.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The voxel at which the first control point lies, and the voxels to the next.
    pub start: [f64; 3],
    pub step: [f64; 3],
    pub shape: [usize; 3],
    pub values: Vec<[f32; 3]>,
}

/// Four control points along one axis. Those beyond the grid repeat its ends.
#[derive(Clone, Copy)]
struct Taps {
    points: [usize; 4],
    weights: [f32; 4],
}

/// In the kernels' order, so that all devices agree exactly.
#[inline(always)]
fn weigh(taps: &Taps, value: impl Fn(usize) -> [f32; 3]) -> [f32; 3] {
    let [a, b, c, d] = taps.points.map(value);
    let weights = taps.weights;
    from_fn(|n| weights[0] * a[n] + weights[1] * b[n] + weights[2] * c[n] + weights[3] * d[n])
}

impl Field {
    /// The spline that passes through `displacement` at its control points, to fourth order.
    pub fn through(
        start: [f64; 3],
        step: [f64; 3],
        shape: [usize; 3],
        displacement: impl Fn([f64; 3]) -> [f64; 3],
    ) -> Self {
        let mut field = Self { start, step, shape, values: Vec::new() };
        let sample = |at| displacement(field.place(at)).map(|by| by as f32);
        let mut values: Vec<_> = indices(shape).map(sample).collect();
        for (axis, stride) in field.strides().into_iter().enumerate() {
            let old = values.clone();
            for (index, at) in indices(shape).enumerate() {
                if at[axis] > 0 && at[axis] + 1 < shape[axis] {
                    let [before, own, after] =
                        [index - stride, index, index + stride].map(|at| old[at]);
                    values[index] = from_fn(|n| (8.0 * own[n] - before[n] - after[n]) / 6.0);
                }
            }
        }
        field.values = values;
        field
    }

    pub fn strides(&self) -> [usize; 3] {
        [self.shape[1] * self.shape[2], self.shape[2], 1]
    }

    /// The voxel at which a control point lies.
    pub fn place(&self, point: [usize; 3]) -> [f64; 3] {
        from_fn(|axis| self.start[axis] + point[axis] as f64 * self.step[axis])
    }

    fn taps(&self, axis: usize, voxel: f64) -> Taps {
        let last = self.shape[axis] - 1;
        let place = ((voxel - self.start[axis]) / self.step[axis]).clamp(0.0, last as f64);
        let t = place.fract();
        let s = 1.0 - t;
        let inner = |t: f64| 4.0 + t * t * (3.0 * t - 6.0);
        Taps {
            points: from_fn(|tap| (place as usize + tap).saturating_sub(1).min(last)),
            weights: [s * s * s, inner(t), inner(s), t * t * t].map(|weight| (weight / 6.0) as f32),
        }
    }

    #[inline(always)]
    fn across(&self, planes: &Taps, rows: &Taps, column: usize) -> [f32; 3] {
        let [_, height, width] = self.shape;
        weigh(planes, |z| weigh(rows, |y| self.values[(z * height + y) * width + column]))
    }

    pub fn at(&self, voxel: [f64; 3]) -> [f64; 3] {
        let [planes, rows, columns] = from_fn(|axis| self.taps(axis, voxel[axis]));
        weigh(&columns, |column| self.across(&planes, &rows, column)).map(f64::from)
    }

    /// Whole voxels that no displacement exceeds.
    pub fn reach(&self) -> [usize; 3] {
        from_fn(|axis| {
            let most = self.values.iter().fold(0.0, |most, by| by[axis].abs().max(most));
            if most == 0.0 { 0 } else { (1.001 * most) as usize + 1 }
        })
    }

    /// The most control points that a box of `shape` uses along each axis.
    fn spanned(&self, shape: &Shape) -> [usize; 3] {
        from_fn(|axis| {
            self.shape[axis].min((shape[Z + axis] as f64 / self.step[axis]) as usize + 6)
        })
    }

    /// The bytes of a tile's tables, and of its rows of control points.
    pub(super) fn scratch(&self, shape: &Shape) -> [usize; 2] {
        let spanned = self.spanned(shape);
        let taps = 32 * shape[Z..].iter().sum::<usize>();
        [taps + 12 * spanned.iter().product::<usize>(), 12 * shape[Z] * shape[Z + 1] * spanned[2]]
    }

    pub(super) fn within(&self, region: &Region) -> Local<'_> {
        let along = |axis| region.range(Z + axis).map(|at| self.taps(axis, at as f64)).collect();
        let taps: [Vec<_>; 3] = from_fn(along);
        let spans = taps.each_ref().map(|all| all[0].points[0]..all[all.len() - 1].points[3] + 1);
        Local { field: self, taps, spans }
    }
}

/// A field as one tile sees it.
pub struct Local<'a> {
    field: &'a Field,
    taps: [Vec<Taps>; 3],
    pub spans: [Range<usize>; 3],
}

impl Local<'_> {
    /// Sets the displacements of a row, with [`PLACES`] binary places.
    pub fn row(&self, z: usize, y: usize, moves: &mut Vec<[i64; 3]>) {
        let [planes, rows, columns] = &self.taps;
        let span = self.spans[2].clone();
        let first = span.start;
        let line: Vec<_> = span.map(|x| self.field.across(&planes[z], &rows[y], x)).collect();
        let fixed = |by: f32| (by * (1 << PLACES) as f32) as i64;
        moves.clear();
        moves.extend(columns.iter().map(|taps| weigh(taps, |x| line[x - first]).map(fixed)));
    }

    /// For the kernels: the taps of each plane, row and column, and then the control points.
    pub fn words(&self) -> Vec<u32> {
        let mut words = Vec::new();
        for (all, span) in self.taps.iter().zip(&self.spans) {
            for taps in all {
                words.extend(taps.points.map(|point| (point - span.start) as u32));
                words.extend(taps.weights.map(f32::to_bits));
            }
        }
        let [_, height, width] = self.field.shape;
        for z in self.spans[0].clone() {
            for y in self.spans[1].clone() {
                let row = &self.field.values[(z * height + y) * width..][self.spans[2].clone()];
                words.extend_from_slice(bytemuck::cast_slice(row));
            }
        }
        words
    }
}
