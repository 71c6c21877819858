//! Mutual information, as the likelihood of the fixed image's values given the moving one's.

use std::array::from_fn;

use crate::common::linear::quantile;
use crate::common::volume::{Volume, indices};

pub const BINS: usize = 32;

pub struct Scores {
    /// The lowest value and the bins per unit, of the fixed and the moving image.
    pub scales: [[f32; 2]; 2],
    /// The slope of the log-likelihood for each pair of bins, with a row for each of the moving image's.
    /// Then the root of each row's Fisher information.
    pub table: Vec<f32>,
    /// The correlation that normal values with this much information would have.
    pub correlation: f64,
}

/// The bin at or below `value`, and how far beyond that it lies.
#[inline(always)]
fn bin_of(value: f32, [low, scale]: [f32; 2]) -> (usize, f32) {
    let place = ((value - low) * scale).max(0.0).min(BINS as f32 - 1.001);
    (place as usize, place.fract())
}

impl Scores {
    /// From values at the same places.
    pub fn of(fixed: &[f32], moving: &[f32]) -> Self {
        let pairs: Vec<_> = fixed
            .iter()
            .zip(moving)
            .map(|(&a, &b)| [a, b])
            .filter(|[a, b]| (a + b).is_finite())
            .collect();
        let scales = from_fn(|side| {
            let [low, high] = [0.0002, 0.9998]
                .map(|share| quantile(pairs.iter().map(|pair| pair[side].into()), share));
            [low as f32, if high > low { ((BINS - 1) as f64 / (high - low)) as f32 } else { 1.0 }]
        });
        let mut counts = Volume::zeros([1, BINS, BINS]);
        for pair in &pairs {
            let [(column, along), (row, down)] =
                [0, 1].map(|side| bin_of(pair[side], scales[side]));
            for [_, y, x] in indices([1, 2, 2]) {
                counts.values[(row + y) * BINS + column + x] +=
                    [1.0 - down, down][y] * [1.0 - along, along][x];
            }
        }
        let counts = counts.blurred(0.7, [0.0; 3], [false, true, true]).values;
        let total = pairs.len().max(1) as f32;
        let of_fixed: [f32; BINS] =
            from_fn(|x| counts[x..].iter().step_by(BINS).sum::<f32>() / total + 1e-9);
        // A few pairs of unrelated values in each row keep rare ones from deciding.
        let given = |y: usize| -> [f32; BINS] {
            let row = &counts[y * BINS..][..BINS];
            let sum: f32 = row.iter().sum();
            let spare = 1.0 + 0.01 * sum;
            from_fn(|x| (row[x] + spare * of_fixed[x].midpoint(1.0 / BINS as f32)) / (sum + spare))
        };
        let (mut table, mut sharpness, mut information) = (Vec::new(), Vec::new(), 0.0);
        for y in 0..BINS {
            let (first, last) = (y.saturating_sub(1), (y + 1).min(BINS - 1));
            let [before, own, after] = [first, y, last].map(given);
            let slopes: [f32; BINS] =
                from_fn(|x| (after[x] / before[x]).ln() / (last - first) as f32 * scales[1][1]);
            let mean: f32 = (0..BINS).map(|x| own[x] * slopes[x]).sum();
            table.extend(slopes.map(|slope| slope - mean));
            let fisher: f32 = (0..BINS).map(|x| own[x] * (slopes[x] - mean).powi(2)).sum();
            sharpness.push(fisher.sqrt().max(1e-3 * scales[1][1]));
            information += (0..BINS)
                .map(|x| counts[y * BINS + x] / total * (own[x] / of_fixed[x]).ln())
                .sum::<f32>();
        }
        table.extend(sharpness);
        Self {
            scales,
            table,
            correlation: (1.0 - f64::from(-2.0 * information.max(0.0)).exp()).sqrt(),
        }
    }

    /// The score of a pair of values, and the root of its information.
    #[inline(always)]
    pub fn at(&self, fixed: f32, moving: f32) -> (f32, f32) {
        let (column, along) = bin_of(fixed, self.scales[0]);
        let (row, down) = bin_of(moving, self.scales[1]);
        let [upper, lower] = [row, row + 1].map(|row| {
            let pair = &self.table[row * BINS + column..];
            pair[0] + along * (pair[1] - pair[0])
        });
        (upper + down * (lower - upper), self.table[BINS * BINS + row])
    }
}
