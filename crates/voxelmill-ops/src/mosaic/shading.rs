//! The unevenness that all tiles share. Both sides of a seam see one specimen, so their ratio is
//! that of the illumination, whatever the specimen is.

use std::array::from_fn;

use rayon::prelude::*;
use voxelmill_core::{DType, Error, Result, host};
use voxelmill_engine::Evaluator;

use super::Mosaic;
use super::layout::rounded;
use super::reading;
use crate::common::linear::{Normal, dot, quantile, spread};
use crate::common::volume::{indices, overlap};

/// The powers of y and x in a quartic.
const POWERS: [[i32; 2]; TERMS] = [
    [0, 0],
    [0, 1],
    [1, 0],
    [0, 2],
    [1, 1],
    [2, 0],
    [0, 3],
    [1, 2],
    [2, 1],
    [3, 0],
    [0, 4],
    [1, 3],
    [2, 2],
    [3, 1],
    [4, 0],
];
const TERMS: usize = 15;
const MAX_SEAMS: usize = 128;
const MAX_SAMPLES: usize = 20_000;
const MAX_PLANES: usize = 16;
/// By how much whole tiles differ in brightness, and a seam from any smooth flat.
const FLICKER: f64 = 0.03;
const MISFIT: f64 = 0.01;
/// Each of this many parts of the seams is predicted from the others.
pub const FOLDS: usize = 4;
/// A correction must leave at most this share of the mismatch.
const WORTHWHILE: f64 = 0.8;

/// That of one channel: a pixel is `background + flat * light`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shading {
    pub background: f64,
    /// Of the flat's logarithm, over a tile that spans -1 to 1.
    coefficients: [f64; TERMS],
}

/// One patch of specimen in two tiles.
struct Sample {
    values: [f64; 2],
    /// The difference of the terms at its two places.
    terms: [f64; TERMS],
}

fn terms([y, x]: [f64; 2]) -> [f64; TERMS] {
    POWERS.map(|[along_y, along_x]| y.powi(along_y) * x.powi(along_x))
}

/// Where pixel `at` lies in a tile that spans -1 to 1.
pub fn across(at: f64, length: usize) -> f64 {
    (2.0 * at + 1.0) / length as f64 - 1.0
}

impl Shading {
    pub fn to_row(self) -> Vec<f64> {
        [&[self.background][..], &self.coefficients].concat()
    }

    pub fn from_row(row: &[f64]) -> Option<Self> {
        let (&background, rest) =
            row.split_first().filter(|_| row.iter().all(|value| value.is_finite()))?;
        Some(Self { background, coefficients: rest.try_into().ok()? })
    }

    pub fn flat(&self, at: [f64; 2]) -> f64 {
        dot(&self.coefficients, &terms(at)).exp()
    }

    /// The logarithm of the ratio of light, the light itself, and the difference that this
    /// shading leaves as a share of the pixels.
    fn judge(&self, sample: &Sample) -> [f64; 3] {
        let mean = sample.values[0].midpoint(sample.values[1]);
        let [a, b] = sample.values.map(|value| value - self.background);
        let light = (mean - self.background).max(0.0);
        let expected = dot(&self.coefficients, &sample.terms);
        let half = (expected / 2.0).exp();
        [if a.min(b) > 0.0 { (a / b).ln() } else { f64::NAN }, light, (a / half - b * half) / mean]
    }

    fn mismatch(&self, seams: &[&[Sample]]) -> f64 {
        seams.iter().copied().flatten().map(|sample| self.judge(sample)[2].abs().min(0.3)).sum()
    }

    /// The values of the flat on a grid.
    fn grid(&self) -> impl Iterator<Item = f64> {
        indices([1, 32, 32]).map(|[_, y, x]| self.flat([y, x].map(|at| across(at as f64, 32))))
    }

    fn fit(seams: &[&[Sample]], background: f64) -> Self {
        // Seams do not see the middle of a tile, so the higher terms are held small. A single row
        // sees nothing of what varies only down the tile.
        let sees = |term: usize| {
            seams.iter().copied().flatten().any(|sample| sample.terms[term].abs() > 0.5)
        };
        let (sees_x, sees_y) = (sees(1), sees(2));
        let prior = POWERS.map(|[y, x]| match y + x {
            _ if !(sees_x && x > 0 || sees_y && y > 0) => 1e12,
            ..=2 => 0.5_f64.powi(-2),
            _ => 0.03_f64.powi(-2),
        });
        let mut shading = Self { background, ..Self::default() };
        for _ in 0..4 {
            let judged: Vec<Vec<_>> = seams
                .iter()
                .map(|seam| seam.iter().map(|sample| shading.judge(sample)).collect())
                .collect();
            let scale =
                3.0 * quantile(judged.iter().flatten().map(|all| all[2].abs()), 0.75).max(1e-4);
            // The specimen counts, since a dark background has stray light of another shape.
            let bright = quantile(judged.iter().flatten().map(|all| all[1]), 0.9);
            let weight = |[ratio, light, error]: [f64; 3]| {
                if ratio.is_nan() {
                    0.0
                } else {
                    light.min(bright).powi(2) / (1.0 + (error / scale).powi(2))
                }
            };
            let usual =
                judged.iter().flatten().copied().map(weight).sum::<f64>() / seams.len() as f64;
            let mut normal = Normal::ridge(prior);
            for (seam, judged) in seams.iter().zip(&judged) {
                let weighted = || {
                    seam.iter()
                        .zip(judged)
                        .map(|(sample, all)| (&sample.terms, all[0], weight(*all)))
                        .filter(|own| own.2 > 0.0)
                };
                let total: f64 = weighted().map(|own| own.2).sum();
                let mean_terms =
                    from_fn(|term| weighted().map(|own| own.0[term] * own.2 / total).sum());
                let mean = weighted().map(|own| own.1 * own.2 / total).sum();
                normal.add(&mean_terms, mean, total / usual / FLICKER.powi(2));
                for (terms, ratio, weight) in weighted() {
                    normal.add(
                        &from_fn(|term| terms[term] - mean_terms[term]),
                        ratio - mean,
                        weight / usual / MISFIT.powi(2),
                    );
                }
            }
            shading.coefficients = normal.solve().unwrap_or_default();
        }
        shading.with_mean_of_one()
    }

    fn with_mean_of_one(mut self) -> Self {
        self.coefficients[0] -= (self.grid().sum::<f64>() / 1024.0).ln();
        self
    }

    /// Fitted to logarithms at places of a tile, but for those that stand out, as an object in every tile does.
    pub(super) fn through(logs: &[([f64; 2], f64)], background: f64) -> Self {
        let mut coefficients = [0.0; TERMS];
        for round in 0..12 {
            let error = |&(at, value): &([f64; 2], f64)| value - dot(&coefficients, &terms(at));
            let scale = 2.0 * spread(logs.iter().map(error)).max(1e-4);
            // The higher terms come in late, since they could bend to such an object.
            let prior = POWERS.map(|[y, x]| if y + x > 2 && round < 6 { 1e9 } else { 1e-3 });
            let mut normal = Normal::ridge(prior);
            for each in logs {
                normal.add(&terms(each.0), each.1, (1.0 + (error(each) / scale).powi(2)).powi(-2));
            }
            coefficients = normal.solve().unwrap_or(coefficients);
        }
        Self { background, coefficients }.with_mean_of_one()
    }

    /// Even, unless a correction clearly helps seams that it was not fitted to. The background is
    /// what leaves the least mismatch. Call it within `host::in_pool`.
    fn best(seams: &[&[Sample]], background: Option<f64>) -> Self {
        let even = Self { background: background.unwrap_or(0.0), ..Self::default() };
        let samples = || seams.iter().copied().flatten();
        if seams.len() < FOLDS || spread(samples().map(|sample| even.judge(sample)[2])) == 0.0 {
            return even;
        }
        let darkest = quantile(samples().flat_map(|sample| sample.values), 0.01);
        let shares = [0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.96, 1.0];
        let backgrounds = background
            .map_or_else(|| shares.map(|share| share * darkest).into(), |given| vec![given]);
        let fits = backgrounds.into_par_iter().map(|background| Self::fit(seams, background));
        let best = fits
            .map(|fit| (fit.mismatch(seams), fit))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(even, |best| best.1);
        let held_out = |fold: usize| {
            let part = |is_held: bool| {
                (0..seams.len())
                    .filter(|seam| (seam % FOLDS == fold) == is_held)
                    .map(|seam| seams[seam])
                    .collect::<Vec<_>>()
            };
            Self::fit(&part(false), best.background).mismatch(&part(true))
        };
        let mismatches: Vec<_> = (0..FOLDS).into_par_iter().map(held_out).collect();
        let helps = mismatches.iter().sum::<f64>() < WORTHWHILE * even.mismatch(seams);
        if helps && best.grid().all(|flat| (0.15..3.0).contains(&flat)) { best } else { even }
    }

    /// The flat's lowest and highest value.
    pub fn range(&self) -> [f64; 2] {
        self.grid().fold([f64::MAX, 0.0], |[low, high], flat| [low.min(flat), high.max(flat)])
    }
}

impl Mosaic {
    pub(super) fn has_one_field(&self) -> bool {
        self.layout.sizes.iter().all(|size| size[1..] == self.layout.sizes[0][1..])
    }

    /// The shading of each channel, from the seams at these positions. None if there is nothing to
    /// correct, or if the tiles are no frames of one camera.
    pub fn shading(
        &self,
        background: Option<f64>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Option<Vec<Shading>>> {
        self.shading_in(self.layout.seams(), background, evaluator)
    }

    pub(super) fn shading_in(
        &self,
        mut seams: Vec<[usize; 2]>,
        background: Option<f64>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Option<Vec<Shading>>> {
        let info = self.tiles[0].info();
        if !self.has_one_field() || info.is_labels || info.dtype == DType::Bool {
            return Ok(None);
        }
        fastrand::Rng::with_seed(0).shuffle(&mut seams);
        seams.truncate(MAX_SEAMS);
        let bytes = 16 * info.shape[2].min(MAX_PLANES) * info.shape[3] * info.shape[4];
        let mut all = Vec::new();
        for channel in 0..info.shape[1] {
            let most = MAX_SAMPLES / seams.len().max(1);
            let samples = reading::each(evaluator, &seams, (bytes, 1.0..1.0), |&pair, reader| {
                self.samples(pair, channel, most, reader)
            })?;
            let lit: Vec<_> =
                samples.iter().map(Vec::as_slice).filter(|seam| !seam.is_empty()).collect();
            all.push(host::in_pool(|| Ok(Shading::best(&lit, background)))?);
        }
        Ok(all.iter().any(|own| own.coefficients.iter().any(|&value| value != 0.0)).then_some(all))
    }

    fn samples(
        &self,
        pair: [usize; 2],
        channel: usize,
        most: usize,
        reader: &reading::Reader,
    ) -> Result<Vec<Sample>> {
        let sizes = pair.map(|tile| self.layout.sizes[tile]);
        let [in_a, in_b, mut shared] =
            overlap(sizes[0], sizes[1], rounded(self.layout.shift(pair)));
        let skipped = shared[0].saturating_sub(MAX_PLANES) / 2;
        shared[0] = shared[0].min(MAX_PLANES);
        let side = ((shared[1] * shared[2] / most).isqrt() + 1)
            .max(4)
            .min(shared[1].min(shared[2]) / 2)
            .max(1);
        let (cell, counts) = ([shared[0], side, side], [1, shared[1] / side, shared[2] / side]);
        let read = |tile: usize, [z, y, x]: [usize; 3]| {
            let volume = reader.pixels(
                &self.tiles[tile],
                channel..channel + 1,
                [z + skipped, y, x],
                shared,
            )?;
            Ok::<_, Error>(volume.binned([0; 3], counts, cell).values)
        };
        let (a, b) = (read(pair[0], in_a)?, read(pair[1], in_b)?);
        let sample = |(index, at): (usize, [usize; 3])| {
            let place = |start: [usize; 3]| {
                terms([1, 2].map(|axis| {
                    across(
                        (start[axis] + at[axis] * side) as f64 + (side - 1) as f64 / 2.0,
                        sizes[0][axis],
                    )
                }))
            };
            let (first, second) = (place(in_a), place(in_b));
            Sample {
                values: [a[index], b[index]].map(f64::from),
                terms: from_fn(|term| first[term] - second[term]),
            }
        };
        let is_lit =
            |sample: &Sample| sample.values.iter().all(|&value| value > 0.0 && value.is_finite());
        Ok(indices(counts).enumerate().map(sample).filter(is_lit).collect())
    }
}
