//! Small least-squares problems.

/// The normal equations of a problem with `N` unknowns.
#[derive(Clone, Copy)]
pub struct Normal<const N: usize> {
    pub matrix: [[f64; N]; N],
    pub vector: [f64; N],
}

impl<const N: usize> Normal<N> {
    /// With a pull of each unknown towards zero.
    pub fn ridge(weights: [f64; N]) -> Self {
        let row = |row: usize| {
            std::array::from_fn(|column| if column == row { weights[row] } else { 0.0 })
        };
        Self { matrix: std::array::from_fn(row), vector: [0.0; N] }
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
        Some(std::array::from_fn(|at| self.vector[at] / self.matrix[at][at]))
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
