//! A shift to a fraction of a voxel, by Gauss–Newton steps on the squared difference.
//!
//! Each side moves by half, through the band-pass's own Gaussian. Both are then blurred alike at
//! any fraction, so nothing pulls towards whole voxels.

use std::array::from_fn;
use std::borrow::Cow;

use super::Point;
use crate::common::linear::Normal;
use crate::common::volume::{FINE, Volume, correlation_area, dot, indices};

const MAX_STEPS: usize = 12;
const MAX_MOVE: f64 = 3.0;

#[derive(Clone, Copy)]
pub struct Match {
    /// Where the second volume lies in the first.
    pub shift: Point,
    pub variance: Point,
    pub correlation: f64,
}

/// Like parts of two tiles, high-passed.
pub struct Block {
    pair: [Volume; 2],
    /// If either has gaps: one where a voxel is well clear of them, and zero elsewhere.
    counted: Option<Volume>,
}

impl Block {
    pub fn new(mut pair: [Volume; 2], active: [bool; 3]) -> Self {
        let [a, b] = &mut pair;
        let counted = a.values.iter().chain(&b.values).any(|value| value.is_nan()).then(|| {
            let mut gaps = Volume::zeros(a.shape);
            for ((a, b), gap) in a.values.iter_mut().zip(&mut b.values).zip(&mut gaps.values) {
                if (*a + *b).is_nan() {
                    (*a, *b, *gap) = (f32::NAN, f32::NAN, 1.0);
                }
            }
            let mut near = gaps.blurred(FINE, [0.0; 3], active);
            near.values.iter_mut().for_each(|share| *share = f32::from(*share < 0.01));
            near
        });
        Self { pair: pair.map(|volume| volume.high_passed(active)), counted }
    }
}

/// Sums over the voxels of two volumes.
#[derive(Default)]
struct Sums {
    count: f64,
    /// Of each volume with each.
    values: [[f64; 2]; 2],
    /// Of each volume's gradient with each volume.
    slopes: [[Point; 2]; 2],
    /// Of one gradient with the other, in which their noise cancels.
    curvature: [Point; 3],
}

impl Sums {
    fn add(&mut self, pair: &[Volume; 2], counted: Option<&Volume>, active: [bool; 3]) {
        let shape = pair[0].shape;
        // The blur repeats the edges, which are other places of the specimen in the two volumes.
        let margin: [usize; 3] =
            from_fn(|axis| if active[axis] { (shape[axis] / 4).clamp(2, 4) } else { 0 });
        let inner: [usize; 3] = from_fn(|axis| shape[axis].saturating_sub(2 * margin[axis]));
        let strides = [shape[1] * shape[2], shape[2], 1];
        let mut gradients = [(); 2].map(|()| [(); 3].map(|()| vec![0.0; inner[2]]));
        for at in indices([inner[0], inner[1], inner[2].min(1)]) {
            let first = pair[0].index(from_fn(|axis| at[axis] + margin[axis]));
            let row = |side: usize, at: usize| &pair[side].values[at..][..inner[2]];
            let axes = || (0..3).filter(|&axis| active[axis]);
            for (side, axis) in (0..2).flat_map(|side| axes().map(move |axis| (side, axis))) {
                let stride = strides[axis];
                let [a, b, c, d] =
                    [first - 2 * stride, first - stride, first + stride, first + 2 * stride]
                        .map(|at| row(side, at));
                for (x, slope) in gradients[side][axis].iter_mut().enumerate() {
                    *slope = (8.0 * (c[x] - b[x]) - (d[x] - a[x])) / 12.0;
                }
            }
            let mut values = [0, 1].map(|side| Cow::from(row(side, first)));
            let counted = counted.map(|all| &all.values[first..][..inner[2]]);
            if let Some(counted) = counted {
                for line in gradients.iter_mut().flatten().chain(values.iter_mut().map(Cow::to_mut))
                {
                    line.iter_mut().zip(counted).for_each(|(value, share)| *value *= share);
                }
            }
            self.count += counted.map_or(inner[2] as f64, |counted| dot(counted, counted));
            for (one, other) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                self.values[one][other] += dot(&values[one], &values[other]);
                for axis in axes() {
                    self.slopes[one][other][axis] += dot(&gradients[one][axis], &values[other]);
                }
            }
            for (one, other) in axes().flat_map(|one| axes().map(move |other| (one, other))) {
                self.curvature[one][other] += dot(&gradients[0][one], &gradients[1][other]);
            }
        }
    }
}

/// The shift that all `blocks` share, from one within a voxel or so.
pub fn refine(blocks: &[Block], mut shift: Point, active: [bool; 3]) -> Option<Match> {
    for _ in 0..MAX_STEPS {
        let mut sums = Sums::default();
        for Block { pair: [a, b], counted } in blocks {
            let moved = |volume: &Volume, share: f64| {
                volume.clone().blurred(FINE, shift.map(|by| share * by), active)
            };
            sums.add(&[moved(a, 0.5), moved(b, -0.5)], counted.as_ref(), active);
        }
        let Sums { count, values, slopes, curvature } = sums;
        let gain = (values[0][0] / values[1][1]).sqrt();
        let correlation = values[0][1] / (values[0][0] * values[1][1]).sqrt();
        // A lone edge has no curvature along it.
        let ridge = 1e-4 * gain * (0..3).map(|axis| curvature[axis][axis]).sum::<f64>();
        let mut normal = Normal::ridge([ridge; 3]);
        for row in 0..3 {
            let slope = |of: usize| gain * slopes[of][1][row] - slopes[of][0][row];
            normal.vector[row] = slope(0).midpoint(gain * slope(1));
            for (column, cell) in normal.matrix[row].iter_mut().enumerate() {
                *cell += gain * curvature[row][column].midpoint(curvature[column][row]);
            }
        }
        let step = normal.solve()?;
        shift = from_fn(|axis| shift[axis] + step[axis].clamp(-1.0, 1.0));
        if !shift.iter().all(|by| by.abs() < MAX_MOVE) {
            return None;
        } else if step.iter().all(|by| by.abs() < 0.004) {
            let noise = 2.0 * values[0][0] * (1.0 - correlation).max(0.0) / count
                * correlation_area(active);
            let variance = from_fn(|axis| {
                let inverse =
                    Normal { vector: from_fn(|own| f64::from(own == axis)), ..normal }.solve();
                inverse.filter(|_| active[axis]).map_or(0.0, |column| noise * column[axis])
            });
            return Some(Match { shift, variance, correlation });
        }
    }
    None
}
