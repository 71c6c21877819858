//! The unevenness that all tiles share. Both sides of a seam see one specimen, so their ratio is
//! that of the illumination, whatever the specimen is.

use std::array::from_fn;

use voxelmill_core::{DType, Error, ImageInfo, Result};
use voxelmill_engine::{Evaluator, Image};

use super::Mosaic;
use super::layout::{overlap, rounded};
use super::linear::{Normal, dot, quantile, spread};
use super::reading;
use super::volume::indices;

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

    /// The logarithm of the ratio of light, the share of the pixels that is light, and what this
    /// shading leaves of the first as a share of the pixels.
    fn judge(&self, sample: &Sample) -> [f64; 3] {
        let mean = sample.values[0].midpoint(sample.values[1]);
        let [a, b] = sample.values.map(|value| value - self.background);
        let share = ((mean - self.background) / mean).clamp(0.0, 1.0);
        let expected = dot(&self.coefficients, &sample.terms);
        let half = (expected / 2.0).exp();
        [if a.min(b) > 0.0 { (a / b).ln() } else { f64::NAN }, share, (a / half - b * half) / mean]
    }

    fn mismatch(&self, samples: &[Sample]) -> f64 {
        samples.iter().map(|sample| self.judge(sample)[2].abs().min(0.3)).sum()
    }

    fn fit(samples: &[Sample], background: f64) -> Self {
        // Seams do not see the middle of a tile, so the higher terms are held small. The weights
        // are for a misfit of 0.2% over all samples.
        let prior = POWERS.map(|[y, x]| (0.002 / if y + x <= 2 { 0.5_f64 } else { 0.03 }).powi(2));
        let mut shading = Self { background, ..Self::default() };
        for _ in 0..5 {
            let judged: Vec<_> = samples.iter().map(|sample| shading.judge(sample)).collect();
            let scale = 3.0 * quantile(judged.iter().map(|all| all[2].abs()), 0.75).max(1e-4);
            let weight = |[ratio, share, error]: [f64; 3]| {
                if ratio.is_nan() { 0.0 } else { share * share / (1.0 + (error / scale).powi(2)) }
            };
            let total: f64 = judged.iter().copied().map(weight).sum();
            let mut normal = Normal::ridge(prior);
            for (sample, all) in samples.iter().zip(judged).filter(|(_, all)| weight(*all) > 0.0) {
                normal.add(&sample.terms, all[0], weight(all) / total);
            }
            shading.coefficients = normal.solve().unwrap_or_default();
        }
        let grid = indices([1, 32, 32])
            .map(|[_, y, x]| shading.flat([y, x].map(|at| across(at as f64, 32))));
        shading.coefficients[0] -= (grid.sum::<f64>() / 1024.0).ln();
        shading
    }

    /// Even, unless a correction clearly helps. The background is what leaves the least mismatch.
    fn best(samples: &[Sample], background: Option<f64>) -> Self {
        let darkest = quantile(samples.iter().flat_map(|sample| sample.values), 0.01);
        let shares = [0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.96, 1.0];
        let backgrounds = background
            .map_or_else(|| shares.map(|share| share * darkest).into(), |given| vec![given]);
        let even = Self { background: background.unwrap_or(0.0), ..Self::default() };
        let fits = backgrounds.into_iter().map(|background| Self::fit(samples, background));
        let best = fits.map(|fit| (fit.mismatch(samples), fit)).min_by(|a, b| a.0.total_cmp(&b.0));
        let is_uneven = spread(samples.iter().map(|sample| even.judge(sample)[2])) > 0.0;
        best.filter(|best| is_uneven && best.0 < WORTHWHILE * even.mismatch(samples))
            .map_or(even, |best| best.1)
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
        let info = self.tiles[0].info();
        if !self.has_one_field() || info.is_labels || info.dtype == DType::Bool {
            return Ok(None);
        }
        let mut seams = self.layout.seams();
        fastrand::Rng::with_seed(0).shuffle(&mut seams);
        seams.truncate(MAX_SEAMS);
        let bytes = 16 * info.shape[2].min(MAX_PLANES) * info.shape[3] * info.shape[4];
        let mut all = Vec::new();
        for channel in 0..info.shape[1] {
            let most = MAX_SAMPLES / seams.len().max(1);
            let samples = reading::each(evaluator, &seams, (bytes, 1.0..1.0), |&pair, reader| {
                self.samples(pair, channel, most, reader)
            })?;
            all.push(Shading::best(&samples.into_iter().flatten().collect::<Vec<_>>(), background));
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
            let volume = reader.volume(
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

    /// What an even specimen of brightness 1,000 would look like in a tile, above `background`.
    pub fn flat_field(&self, background: f64, evaluator: &mut dyn Evaluator) -> Result<Image> {
        if !self.has_one_field() || self.layout.seams().is_empty() || !background.is_finite() {
            return Err(Error::input(
                "estimate_shading needs tiles of one height and width that overlap, and a finite background. Otherwise take an image of an even sample.",
            ));
        }
        let tile = self.tiles[0]
            .info()
            .clone()
            .without_axis(voxelmill_core::Axis::T)
            .without_axis(voxelmill_core::Axis::Z);
        let [_, channels, _, height, width] = tile.shape;
        let all = self
            .shading(Some(background), evaluator)?
            .unwrap_or_else(|| vec![Shading::default(); channels]);
        let value = |[c, y, x]: [usize; 3]| {
            (background + 1e3 * all[c].flat([across(y as f64, height), across(x as f64, width)]))
                as f32
        };
        let info = ImageInfo {
            spacing: tile.spacing,
            channels: tile.channels,
            ..ImageInfo::new(tile.axes, tile.shape, DType::F32)
        };
        Ok(Image::of_values(info, indices([channels, height, width]).map(value).collect()))
    }
}
