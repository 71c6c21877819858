//! The smooth background beneath a volume's objects: a polynomial through the samples that do not
//! stand out above it.

use std::array::from_fn;

use super::grid::Grid;
use super::noise::{MEDIAN_DEVIATION, quantile};

pub const MAX_DEGREE: usize = 6;
const MAX_DEGREE_IN_3D: usize = 4;
const SAMPLES_PER_TERM: usize = 12;
/// Samples within this many times the noise of a surface lie on it.
const NEAR: f64 = 2.5;
/// A real background is uneven, by up to this many times the noise. That is called mottle here.
const MAX_MOTTLE: f64 = 3.0;
/// Only a field with at most this share of objects is empty enough to tell mottle from specimen.
const SPARSE: f64 = 0.1;
/// The polynomial gets one degree for every so many voxels along z, y and x, so that it cannot
/// follow an object.
const VOXELS_PER_DEGREE: [usize; 3] = [8, 32, 32];
/// The number of rounds in which the fit moves down to the lowest samples. As many more let it
/// converge.
const ROUNDS: usize = 5;

/// A voxel along z, y and x, and its value.
pub type Sample = ([usize; 3], f64);

/// A polynomial in coordinates that go from -1 to 1 across the volume.
#[derive(Clone)]
pub struct Surface {
    lengths: [usize; 3],
    /// The powers of z, y and x, and the factor.
    terms: Vec<([usize; 3], f64)>,
}

pub fn coordinate(at: usize, length: usize) -> f64 {
    (2 * at + 1) as f64 / length as f64 - 1.0
}

impl Surface {
    /// A low-degree least-squares fit to all samples, including those on objects.
    pub fn through_all(grid: &Grid, samples: &[Sample]) -> Self {
        let fits = |powers: &Vec<_>| powers.len() * SAMPLES_PER_TERM <= samples.len();
        let powers = Some(powers(grid, 2)).filter(fits).unwrap_or_else(|| vec![[0; 3]]);
        let mut equations = NormalEquations::new(powers.len());
        for &(at, value) in samples {
            equations.add(&terms_at(grid, at, &powers).collect::<Vec<_>>(), value, 1.0);
        }
        Self { lengths: grid.lengths, terms: powers.into_iter().zip(equations.solve()).collect() }
    }

    /// The factor of each power of x in a row.
    pub fn along_row(&self, z: usize, y: usize) -> [f64; MAX_DEGREE + 1] {
        let [z, y] = [coordinate(z, self.lengths[0]), coordinate(y, self.lengths[1])];
        let mut factors = [0.0; MAX_DEGREE + 1];
        for &([of_z, of_y, of_x], factor) in &self.terms {
            factors[of_x] += factor * power(z, of_z) * power(y, of_y);
        }
        factors
    }

    pub fn at(&self, [z, y, x]: [usize; 3]) -> f64 {
        let x = coordinate(x, self.lengths[2]);
        self.along_row(z, y).iter().rev().fold(0.0, |sum, factor| sum * x + factor)
    }
}

/// Unlike `powi`, this rounds the same way on every machine.
fn power(base: f64, exponent: usize) -> f64 {
    std::iter::repeat_n(base, exponent).product()
}

pub struct Background {
    pub surface: Surface,
    /// Whether the fit is as close to the samples as is expected of a background.
    is_smooth: bool,
    /// The standard deviation of the samples about the surface, estimated from those below it.
    pub spread: f64,
    /// What an object must stand out from: the noise, or the spread where that is mottle.
    pub noise: f64,
    /// How many samples lie on it.
    support: usize,
}

impl Background {
    /// Fits the simplest surface on which about as many samples lie as on any other. If none is as
    /// smooth as a background, the specimen fills the field, and the result is a constant.
    pub fn fit(grid: &Grid, samples: &[Sample], noise: f64) -> Self {
        let mut best = Self::of_terms(grid, samples, noise, &[[0; 3]]);
        let is_3d = grid.counts.iter().all(|&count| count > 1);
        for degree in (2..=if is_3d { MAX_DEGREE_IN_3D } else { MAX_DEGREE }).step_by(2) {
            let powers = powers(grid, degree);
            if best.support * 100 > samples.len() * 97
                || powers.len() * SAMPLES_PER_TERM > samples.len()
            {
                break;
            }
            let next = Self::of_terms(grid, samples, noise, &powers);
            if next.is_smooth && next.support > best.support + powers.len().max(samples.len() / 50)
            {
                best = next;
            }
        }
        best
    }

    fn of_terms(grid: &Grid, samples: &[Sample], noise: f64, powers: &[[usize; 3]]) -> Self {
        let rows: Vec<_> = samples.iter().flat_map(|&(at, _)| terms_at(grid, at, powers)).collect();
        // The same by term, so that the residuals are found with vector instructions.
        let column = |term: usize| rows[term..].iter().step_by(powers.len()).copied().collect();
        let columns: Vec<Vec<f64>> = (0..powers.len().min(rows.len())).map(column).collect();
        let rows = || rows.chunks_exact(powers.len()).zip(samples.iter().map(|sample| sample.1));
        let mut equations = NormalEquations::new(powers.len());
        let mut is_used = vec![false; samples.len()];
        let mut residuals = vec![0.0; samples.len()];
        let mut factors = Vec::new();
        let mut spread = 0.0;
        for round in 0..2 * ROUNDS {
            let limit = if round < ROUNDS { noise } else { NEAR * mottled(noise, spread) };
            for ((sample, is_used), &residual) in rows().zip(&mut is_used).zip(&residuals) {
                if *is_used != (residual <= limit) {
                    *is_used = !*is_used;
                    equations.add(sample.0, sample.1, if *is_used { 1.0 } else { -1.0 });
                }
            }
            factors = equations.solve();
            residuals.fill(0.0);
            for (column, factor) in columns.iter().zip(&factors) {
                residuals.iter_mut().zip(column).for_each(|(sum, term)| *sum += term * factor);
            }
            for (residual, (_, value)) in residuals.iter_mut().zip(samples) {
                *residual = value - *residual;
            }
            let mut below: Vec<_> = residuals.iter().filter(|r| **r < 0.0).map(|r| -r).collect();
            spread = if below.is_empty() { 0.0 } else { quantile(&mut below, 0.5) };
            spread /= MEDIAN_DEVIATION;
        }
        let support = residuals.iter().filter(|residual| residual.abs() <= NEAR * noise).count();
        let objects = residuals.iter().filter(|&&residual| residual > NEAR * spread).count();
        let is_mottled =
            spread <= MAX_MOTTLE * noise && (objects as f64) < SPARSE * samples.len() as f64;
        Self {
            is_smooth: is_mottled || 2 * support > samples.len(),
            surface: Surface {
                lengths: grid.lengths,
                terms: powers.iter().copied().zip(factors).collect(),
            },
            spread,
            noise: if is_mottled { spread.max(noise) } else { noise },
            support,
        }
    }
}

/// The value of each term at a voxel.
fn terms_at(grid: &Grid, at: [usize; 3], powers: &[[usize; 3]]) -> impl Iterator<Item = f64> {
    let place: [_; 3] = from_fn(|axis| coordinate(at[axis], grid.lengths[axis]));
    let raised =
        place.map(|base| from_fn::<_, { MAX_DEGREE + 1 }, _>(|exponent| power(base, exponent)));
    powers.iter().map(move |&[z, y, x]| raised[0][z] * raised[1][y] * raised[2][x])
}

fn mottled(noise: f64, spread: f64) -> f64 {
    spread.max(noise).min(MAX_MOTTLE * noise)
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

/// The terms up to `degree`, as far as each axis has room for them.
fn powers(grid: &Grid, degree: usize) -> Vec<[usize; 3]> {
    let along = |axis: usize| {
        let room = (grid.lengths[axis] / VOXELS_PER_DEGREE[axis]).max(1);
        0..=degree.min(room).min(grid.counts[axis] - 1)
    };
    let all = along(0).flat_map(|z| along(1).flat_map(move |y| along(2).map(move |x| [z, y, x])));
    all.filter(|powers| powers.iter().sum::<usize>() <= degree).collect()
}

/// A least-squares problem to which samples can be added and from which they can be removed.
struct NormalEquations {
    /// The lower triangle.
    matrix: Vec<Vec<f64>>,
    right: Vec<f64>,
}

impl NormalEquations {
    fn new(size: usize) -> Self {
        Self {
            matrix: (1..=size).map(|length| vec![0.0; length]).collect(),
            right: vec![0.0; size],
        }
    }

    fn add(&mut self, row: &[f64], value: f64, weight: f64) {
        for ((sums, right), term) in self.matrix.iter_mut().zip(&mut self.right).zip(row) {
            sums.iter_mut().zip(row).for_each(|(sum, other)| *sum += weight * term * other);
            *right += weight * term * value;
        }
    }

    /// Solves by Cholesky's method. A term that the samples do not determine comes out as zero.
    fn solve(&self) -> Vec<f64> {
        let size = self.right.len();
        let mut lower = self.matrix.clone();
        for i in 0..size {
            for j in 0..=i {
                let rest = lower[i][j] - dot(&lower[i][..j], &lower[j][..j]);
                lower[i][j] = match rest {
                    _ if j < i => rest / lower[j][j],
                    _ if rest > 1e-9 * self.matrix[0][0] => rest.sqrt(),
                    _ => f64::INFINITY,
                };
            }
        }
        let mut factors = self.right.clone();
        for i in 0..size {
            factors[i] = (factors[i] - dot(&lower[i][..i], &factors)) / lower[i][i];
        }
        for i in (0..size).rev() {
            let later: f64 = (i + 1..size).map(|j| lower[j][i] * factors[j]).sum();
            factors[i] = (factors[i] - later) / lower[i][i];
        }
        factors
    }
}
