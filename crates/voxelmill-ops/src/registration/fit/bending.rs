//! One Gauss–Newton step of a deformation, which has a control point in each cell and resists bending.

use std::array::from_fn;

use super::cells::Cell;
use super::pyramid::Level;
use crate::common::volume::{dot, indices};
use crate::common::with_simd;
use crate::geometry::Field;
use crate::registration::transform::smallest_jacobian;

/// The usual second difference of neighbouring control points, in voxels of their level.
const USUAL_BEND: f32 = 0.3;
/// The most voxels of its level that a control point moves in a step, and the pull towards less.
const MAX_MOVE: f32 = 1.5;
const DAMPING: f32 = 0.02;
/// No volume shrinks to less than this share, so nothing folds.
const MIN_JACOBIAN: f64 = 0.1;
/// Control points beyond the cells, which continue the field in a straight line.
const MARGIN: usize = 2;

/// The displacements of a level's cells in its voxels, with all of one component before the next.
#[derive(Clone)]
pub struct Deformation(Vec<f32>);

impl Deformation {
    /// Like `coarser`, or else zero.
    pub fn new(level: &Level, coarser: Option<&Field>) -> Self {
        let (start, step) = grid(level);
        let field = Field::through(start, step, level.cells(), |at| {
            coarser.map_or([0.0; 3], |field| field.at(at))
        });
        let component = |axis: usize| {
            field.values.iter().map(move |by| by[axis] / level.fixed.bins[axis] as f32)
        };
        Self((0..3).flat_map(component).collect())
    }

    /// In voxels of the fixed image.
    pub fn field(&self, level: &Level) -> Field {
        let mut shape = level.cells();
        let count = self.0.len() / 3;
        let value = |cell: usize| {
            from_fn(|axis| self.0[axis * count + cell] * level.fixed.bins[axis] as f32)
        };
        let mut values: Vec<[f32; 3]> = (0..count).map(value).collect();
        let (mut start, step) = grid(level);
        for axis in (0..3).filter(|&axis| level.fixed.shape[axis] * level.fixed.bins[axis] > 1) {
            let old = shape;
            let last = old[axis] - 1;
            shape[axis] += 2 * MARGIN;
            start[axis] -= MARGIN as f64 * step[axis];
            let continued = |mut at: [usize; 3]| {
                let beyond =
                    MARGIN.saturating_sub(at[axis]) + at[axis].saturating_sub(last + MARGIN);
                let edge = at[axis].saturating_sub(MARGIN).min(last);
                let [own, inner] =
                    [edge, if edge == 0 { last.min(1) } else { edge - 1 }].map(|index| {
                        at[axis] = index;
                        values[(at[0] * old[1] + at[1]) * old[2] + at[2]]
                    });
                from_fn(|n| own[n] + beyond as f32 * (own[n] - inner[n]))
            };
            values = indices(shape).map(continued).collect();
        }
        Field { start, step, shape, values }
    }

    /// The root mean square of the second differences of control points, in the usual bend. It is that
    /// of the component and the axis that bend most.
    pub fn bend(&self, level: &Level) -> f64 {
        let mut most = 0.0_f64;
        for (stride, is_inner) in bends(level.cells()) {
            let count: f32 = is_inner.iter().sum();
            for (values, size) in self.0.chunks(is_inner.len()).zip(level.fixed.size) {
                let second = |at: usize| {
                    is_inner[at] * (values[at - stride] - 2.0 * values[at] + values[at + stride])
                };
                let seconds: Vec<_> = (stride..values.len() - stride).map(second).collect();
                let usual = f64::from(USUAL_BEND) * level.fixed.size[2] / size;
                most = most.max((dot(&seconds, &seconds) / f64::from(count)).sqrt() / usual);
            }
        }
        most
    }

    /// The next deformation, and the root mean square of the voxels that it has moved.
    pub fn step(&self, level: &Level, cells: &[Cell], stiffness: f64) -> (Self, f64) {
        let mut stiffness = stiffness as f32;
        for _ in 0..4 {
            let system = System::new(level, cells, stiffness);
            let mut moves = with_simd!(_ => system.solve(&self.0, cells));
            for by in &mut moves {
                *by = by.clamp(-MAX_MOVE, MAX_MOVE);
            }
            let next = Self(self.0.iter().zip(&moves).map(|(at, by)| at + by).collect());
            if moves.iter().all(|by| by.is_finite())
                && smallest_jacobian(&next.field(level)) > MIN_JACOBIAN
            {
                return (next, (dot(&moves, &moves) / cells.len() as f64).sqrt());
            }
            stiffness *= 5.0;
        }
        (self.clone(), 0.0)
    }
}

/// Where the first cell's middle lies in the fixed image, and the voxels to the next.
fn grid(level: &Level) -> ([f64; 3], [f64; 3]) {
    let step: [f64; 3] = from_fn(|axis| (level.side[axis] * level.fixed.bins[axis]) as f64);
    (step.map(|step| (step - 1.0) / 2.0), step)
}

/// For each axis that can bend, its stride, and one for each cell that has neighbours on both sides.
fn bends(shape: [usize; 3]) -> Vec<(usize, Vec<f32>)> {
    let bend = |(axis, stride): (usize, usize)| {
        let is_inner = |at: [usize; 3]| f32::from(at[axis] > 0 && at[axis] + 1 < shape[axis]);
        (shape[axis] > 2).then(|| (stride, indices(shape).map(is_inner).collect()))
    };
    [shape[1] * shape[2], shape[2], 1].into_iter().enumerate().filter_map(bend).collect()
}

struct System {
    curvature: [[Vec<f32>; 3]; 3],
    bends: Vec<(usize, Vec<f32>)>,
    /// For each component.
    stiffness: [f32; 3],
}

impl System {
    fn new(level: &Level, cells: &[Cell], stiffness: f32) -> Self {
        let size = level.fixed.size;
        Self {
            curvature: from_fn(|a| {
                from_fn(|b| cells.iter().map(|cell| cell.curvature[a][b] as f32).collect())
            }),
            bends: bends(level.cells()),
            stiffness: size.map(|own| stiffness * ((own / size[2]) as f32 / USUAL_BEND).powi(2)),
        }
    }

    /// Adds the gradient of the bending energy.
    #[inline(always)]
    fn add_bending(&self, values: &[f32], to: &mut [f32]) {
        let count = values.len() / 3;
        let mut seconds = vec![0.0; count];
        for ((values, to), stiffness) in
            values.chunks(count).zip(to.chunks_mut(count)).zip(self.stiffness)
        {
            for &(stride, ref is_inner) in &self.bends {
                let seconds = &mut seconds[..count - 2 * stride];
                let triples = values.iter().zip(&values[stride..]).zip(&values[2 * stride..]);
                for ((second, ((a, b), c)), weight) in
                    seconds.iter_mut().zip(triples).zip(&is_inner[stride..])
                {
                    *second = stiffness * weight * (a - 2.0 * b + c);
                }
                for (nth, factor) in [1.0, -2.0, 1.0].into_iter().enumerate() {
                    add_scaled(&mut to[nth * stride..], factor, seconds);
                }
            }
        }
    }

    #[inline(always)]
    fn apply(&self, values: &[f32], to: &mut [f32]) {
        let count = values.len() / 3;
        to.iter_mut().zip(values).for_each(|(to, value)| *to = DAMPING * value);
        for (to, row) in to.chunks_mut(count).zip(&self.curvature) {
            for (values, weights) in values.chunks(count).zip(row) {
                to.iter_mut()
                    .zip(values)
                    .zip(weights)
                    .for_each(|((to, value), weight)| *to += weight * value);
            }
        }
        self.add_bending(values, to);
    }

    /// By conjugate gradients. Coarser levels have placed what is smooth, so a large level needs few rounds.
    #[inline(always)]
    fn solve(&self, displacements: &[f32], cells: &[Cell]) -> Vec<f32> {
        let mut change = vec![0.0; displacements.len()];
        self.add_bending(displacements, &mut change);
        let pulls = (0..3).flat_map(|axis| cells.iter().map(move |cell| cell.pull[axis] as f32));
        let mut residual: Vec<_> = pulls.zip(&change).map(|(pull, bend)| pull - bend).collect();
        let diagonal = |axis: usize| {
            let bending = DAMPING + 6.0 * self.stiffness[axis] * self.bends.len() as f32;
            self.curvature[axis][axis].iter().map(move |own| (own.max(0.0) + bending).recip())
        };
        let scales: Vec<_> = (0..3).flat_map(diagonal).collect();
        let mut moves = vec![0.0; residual.len()];
        let mut direction = moves.clone();
        let mut before = f64::INFINITY;
        for _ in 0..(1_500_000 / cells.len()).clamp(20, 200) {
            change
                .iter_mut()
                .zip(&residual)
                .zip(&scales)
                .for_each(|((to, own), scale)| *to = own * scale);
            let size = dot(&residual, &change);
            if size < 1e-7 {
                break;
            }
            let kept = (size / before) as f32;
            direction.iter_mut().zip(&change).for_each(|(own, new)| *own = new + kept * *own);
            self.apply(&direction, &mut change);
            let length = (size / dot(&direction, &change)) as f32;
            add_scaled(&mut moves, length, &direction);
            add_scaled(&mut residual, -length, &change);
            before = size;
        }
        moves
    }
}

#[inline(always)]
fn add_scaled(to: &mut [f32], factor: f32, values: &[f32]) {
    to.iter_mut().zip(values).for_each(|(to, value)| *to += factor * value);
}
