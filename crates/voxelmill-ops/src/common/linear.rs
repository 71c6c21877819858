//! Small linear maps and least-squares problems.

use std::array::from_fn;

/// Along z, y and x.
pub type Point = [f64; 3];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub matrix: [Point; 3],
    pub offset: Point,
}

pub fn cross(a: Point, b: Point) -> Point {
    from_fn(|n| a[(n + 1) % 3] * b[(n + 2) % 3] - a[(n + 2) % 3] * b[(n + 1) % 3])
}

pub fn determinant([a, b, c]: [Point; 3]) -> f64 {
    dot(&a, &cross(b, c))
}

impl Affine {
    pub const IDENTITY: Self = Self::scaling([1.0; 3], [0.0; 3]);

    pub const fn scaling([z, y, x]: Point, offset: Point) -> Self {
        Self { matrix: [[z, 0.0, 0.0], [0.0, y, 0.0], [0.0, 0.0, x]], offset }
    }

    /// About `axis`, by its length in radians.
    pub fn turn(axis: Point) -> Self {
        let angle = dot(&axis, &axis).sqrt();
        if angle == 0.0 {
            return Self::IDENTITY;
        }
        let unit = axis.map(|along| along / angle);
        let row = |own: Point| {
            let once = cross(own, unit);
            let twice = cross(once, unit);
            from_fn(|n| own[n] + angle.sin() * once[n] + (1.0 - angle.cos()) * twice[n])
        };
        Self { matrix: Self::IDENTITY.matrix.map(row), offset: [0.0; 3] }
    }

    pub fn map(&self, point: Point) -> Point {
        from_fn(|row| dot(&self.matrix[row], &point) + self.offset[row])
    }

    pub fn then(&self, next: &Self) -> Self {
        let entry =
            |row: usize, column: usize| dot(&next.matrix[row], &self.matrix.map(|own| own[column]));
        Self {
            matrix: from_fn(|row| from_fn(|column| entry(row, column))),
            offset: next.map(self.offset),
        }
    }

    pub fn inverse(&self) -> Self {
        let columns: [Point; 3] =
            from_fn(|n| cross(self.matrix[(n + 1) % 3], self.matrix[(n + 2) % 3]));
        let volume = determinant(self.matrix);
        let matrix: [Point; 3] = from_fn(|row| columns.map(|column| column[row] / volume));
        Self { matrix, offset: matrix.map(|row| -dot(&row, &self.offset)) }
    }
}

/// The normal equations of a problem with `N` unknowns.
#[derive(Clone, Copy)]
pub struct Normal<const N: usize> {
    pub matrix: [[f64; N]; N],
    pub vector: [f64; N],
}

impl<const N: usize> Normal<N> {
    /// With a pull of each unknown towards zero.
    pub fn ridge(weights: [f64; N]) -> Self {
        let row = |row: usize| from_fn(|column| if column == row { weights[row] } else { 0.0 });
        Self { matrix: from_fn(row), vector: [0.0; N] }
    }

    pub fn add(&mut self, terms: &[f64; N], value: f64, weight: f64) {
        for (row, &term) in terms.iter().enumerate() {
            self.vector[row] += weight * term * value;
            for (cell, other) in self.matrix[row].iter_mut().zip(terms) {
                *cell += weight * term * other;
            }
        }
    }

    /// None unless the matrix is positive definite.
    pub fn solve(mut self) -> Option<[f64; N]> {
        for pivot in 0..N {
            let (row, value) = (self.matrix[pivot], self.vector[pivot]);
            if !row[pivot].is_normal() || row[pivot] < 0.0 {
                return None;
            }
            for other in (0..N).filter(|&other| other != pivot) {
                let share = self.matrix[other][pivot] / row[pivot];
                self.vector[other] -= share * value;
                for (cell, own) in self.matrix[other].iter_mut().zip(row) {
                    *cell -= share * own;
                }
            }
        }
        Some(from_fn(|at| self.vector[at] / self.matrix[at][at]))
    }
}

pub fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// The value that this share of the others lies below. Zero if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    let place = (share * values.len() as f64) as usize;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(place, f64::total_cmp).1 }
}

/// The standard deviation of errors about zero, whatever outliers they have.
pub fn spread(errors: impl IntoIterator<Item = f64>) -> f64 {
    1.4826 * quantile(errors.into_iter().map(f64::abs), 0.5)
}
