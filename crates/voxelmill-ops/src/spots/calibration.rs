//! The spots' size, the threshold and the noise of a volume, from a sample of it.
//!
//! The sample is a lattice of blocks that depends on the shape alone, and the host does all the work,
//! so neither the tiling nor the device changes the result.

use std::array::from_fn;
use std::ops::Range;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Cover, DType, ImageInfo, Region, Result, Runs, host};
use voxelmill_engine::{Image, Summary};

use super::fit::Fitter;
use super::heights::{BANDWIDTH, Heights};
use super::peaks::{self, Block, Peak};
use super::size::{MAX_SIGMA, MIN_SIGMA, Size};
use crate::common::linear::quantile;
use crate::common::volume::indices;
use crate::filter::separable::Separable;
use crate::params::sizes::relative_steps;
use crate::statistics::gathered::{Gathering, assembled, packed};
use crate::statistics::in_memory::partial_of;
use crate::statistics::volumes::volume_length;
use crate::statistics::zeros::{blank_zeros, level_above_fill};

/// The length of a block and their number, along z, y and x, for a plane and for a stack.
const PLANE_BLOCKS: [[usize; 2]; 3] = [[1, 1], [256, 4], [256, 4]];
const STACK_BLOCKS: [[usize; 2]; 3] = [[32, 2], [48, 3], [48, 3]];
/// The sigmas, in the finest pixels, at which spots are looked for. The first is used if none are found.
const FIRST_SIGMAS: [f64; 3] = [1.5, 3.0, 0.7];
const MAX_ROUNDS: usize = 5;
/// The size is settled once it changes by less than this share.
const SETTLED: f64 = 0.05;
/// The most spots that are fitted to measure the size.
const MAX_FITS: usize = 64;
/// An upper bound on the number of false spots in a volume of normal noise.
const FALSE_SPOTS: f64 = 0.1;
/// A quarter of normal noise lies within this many standard deviations of zero.
const NORMAL_QUARTER: f64 = 0.3186;
/// Noise gives as many negative scores as positive ones. Spots mostly give negative ones, so with more
/// than this share of those, they may cover too much of a block to leave a quiet quarter.
const CROWDED: f64 = 0.54;
/// Scores below this share of the highest value may be rounding errors.
const ROUNDING: f64 = 1e-5;

/// What the caller has chosen.
#[derive(Clone, Copy)]
pub struct Given {
    pub sigmas: Option<[f64; 3]>,
    pub threshold: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Calibration {
    pub size: Size,
    pub threshold: f32,
    /// The least ratio of a spot's intensity to its standard error.
    pub min_significance: f64,
    /// The variance that one unit of signal adds.
    pub gain: f64,
}

/// Which parts of a volume are looked at.
pub struct Sample {
    info: ImageInfo,
    /// The blocks along z, y and x. They are of one length and do not touch.
    ranges: [Vec<Range<usize>>; 3],
}

/// A block of the sample with its scores.
struct Scored<'a> {
    values: Block<'a>,
    scores: Vec<f32>,
    /// The standard deviation that noise gives them: by the scores themselves, and in a crowded block
    /// also by the differences between pixels, which is too low unless the noise is white.
    noise: [f64; 2],
    /// The highest magnitude of a value.
    highest: f64,
}

impl Sample {
    pub fn of(volume: &ImageInfo) -> Self {
        let blocks = if volume.shape[2] > 1 { STACK_BLOCKS } else { PLANE_BLOCKS };
        let ranges = from_fn(|axis| {
            let length = volume.shape[2 + axis];
            let [side, count] = blocks[axis];
            let [side, count] = if length <= side * count { [length, 1] } else { [side, count] };
            let start = |nth: usize| ((2 * nth + 1) * length - side * count) / (2 * count);
            (0..count).map(|nth| start(nth)..start(nth) + side).collect()
        });
        Self { info: volume.clone(), ranges }
    }

    fn cover(&self) -> Cover {
        let whole = Cover::from(Region::whole(self.info.shape));
        (0..3).fold(whole, |cover, axis| {
            cover.with(2 + axis, self.ranges[axis].iter().cloned().collect::<Runs>())
        })
    }

    pub fn summary(&self, values: &Image) -> Result<Summary> {
        packed(values, self.cover())
    }

    /// `bytes` are the value of the summary. Also gives the level of the data, if zeros are fill.
    pub fn calibrate(&self, bytes: &[u8], given: Given) -> Result<(Calibration, Option<f32>)> {
        let shape = self.cover().shape();
        let mut pixels = assembled(bytes, shape, 1)?;
        let level = level_above_fill(pixels.chunks(shape[4]));
        if level.is_some() {
            blank_zeros(&mut pixels);
        }
        let [depth, height, width] = from_fn(|axis| self.ranges[axis][0].len());
        let cut = |[plane, row, column]: [usize; 3]| {
            let mut block = Vec::with_capacity(depth * height * width);
            for [z, y, _] in indices([depth, height, 1]) {
                let line = (plane * depth + z) * shape[3] + row * height + y;
                block.extend_from_slice(&pixels[line * shape[4] + column * width..][..width]);
            }
            block
        };
        let cancel = Cancel::of_this_thread();
        host::in_pool(|| {
            let places: Vec<_> = indices(from_fn(|axis| self.ranges[axis].len())).collect();
            let blocks: Vec<_> = places.into_par_iter().map(cut).collect();
            let region = Region::whole([1, 1, depth, height, width]);
            let blocks: Vec<_> = blocks.iter().map(|values| Block { region, values }).collect();
            Ok((self.settle(&blocks, given, &cancel)?, level))
        })
    }

    /// Measures the spots that one size finds, and repeats that with their size until it stays.
    fn settle(&self, blocks: &[Block<'_>], given: Given, cancel: &Cancel) -> Result<Calibration> {
        let measure = |sigmas| self.measure(blocks, self.size(sigmas), given.threshold, cancel);
        if let Some(sigmas) = given.sigmas {
            return Ok(measure(sigmas)?.0);
        }
        let steps = relative_steps(&self.info);
        let start = |sigma: f64| measure(steps.map(|step| (sigma / step).max(sigma.min(1.0))));
        let mut found = start(FIRST_SIGMAS[0])?;
        for &sigma in &FIRST_SIGMAS[1..] {
            if found.1.is_none() {
                // What is narrower than any spot is a hot pixel.
                let is_spot = |sigmas: [f64; 3]| sigmas[1].max(sigmas[2]) > MIN_SIGMA;
                found = Some(start(sigma)?)
                    .filter(|other| other.1.is_some_and(is_spot))
                    .unwrap_or(found);
            }
        }
        for _ in 0..MAX_ROUNDS {
            let (Calibration { size, .. }, Some(mut sigmas)) = found else { break };
            // Optics are round, so y and x share a width where their pixels are equal.
            if size.axes().filter(|&axis| axis > 0).count() == 2
                && steps[1].total_cmp(&steps[2]).is_eq()
            {
                let mean = f64::midpoint(sigmas[1], sigmas[2]);
                sigmas[1..].fill(mean);
            }
            let next = self.size(sigmas.map(|sigma| sigma.clamp(MIN_SIGMA, MAX_SIGMA / 2.0)));
            if size.axes().all(|axis| (next.sigmas[axis] / size.sigmas[axis] - 1.0).abs() < SETTLED)
            {
                return Ok(Calibration { size: next, ..found.0 });
            }
            found = measure(next.sigmas)?;
        }
        Ok(found.0)
    }

    /// Switches off the axes of one voxel, but keeps one.
    fn size(&self, sigmas: [f64; 3]) -> Size {
        let size = Size {
            sigmas: from_fn(|axis| if self.info.shape[2 + axis] > 1 { sigmas[axis] } else { 0.0 }),
        };
        if size.axes().count() > 0 { size } else { Size { sigmas } }
    }

    /// The calibration for spots of `size`, and the widths of those that it finds, if any.
    fn measure(
        &self,
        blocks: &[Block<'_>],
        size: Size,
        threshold: Option<f64>,
        cancel: &Cancel,
    ) -> Result<(Calibration, Option<[f64; 3]>)> {
        let filtered =
            blocks.par_iter().map(|&block| cancel.during(|| Scored::new(block, &self.info, &size)));
        let filtered = filtered.collect::<Result<Vec<_>>>()?;
        let significance =
            (2.0 * (volume_length(&self.info.shape) as f64 / FALSE_SPOTS).ln()).sqrt();
        let [floor, low_floor] = [0, 1].map(|nth| {
            let floors = filtered.iter().filter_map(|block| block.floors(significance));
            quantile(floors.map(|floors| floors[nth]), 0.5).max(f32::MIN_POSITIVE.into())
        });
        let lowest = threshold.unwrap_or(low_floor * (-BANDWIDTH).exp()) as f32;
        let peaks = filtered.par_iter().map(|block| {
            let scores = Block { values: &block.scores, ..block.values };
            peaks::find([scores, block.values], &scores.region, &size, lowest, cancel)
        });
        let mut peaks = peaks.collect::<Result<Vec<_>>>()?;
        let scores = peaks.iter().flatten().map(|peak| f64::from(peak.score));
        let chosen =
            threshold.unwrap_or_else(|| Heights::new(scores).threshold(floor, low_floor)) as f32;
        for of_block in &mut peaks {
            of_block.retain(|peak| peak.score > chosen);
        }

        let (widths, gain) = fit_freely(blocks, &peaks, size, significance);
        let calibration = Calibration {
            size,
            threshold: chosen,
            min_significance: if threshold.is_some() { 0.0 } else { significance },
            gain,
        };
        Ok((calibration, widths))
    }
}

fn filtered(block: Block<'_>, step: Separable) -> Result<Vec<f32>> {
    let shape = block.region.shape;
    let bytes =
        partial_of(&Gathering { step, floats: 1 }, shape, bytemuck::cast_slice(block.values))?;
    assembled(&bytes, shape, 1)
}

/// The finite ones of some of `values`, evenly spread.
fn some_of(values: &[f32]) -> impl Iterator<Item = f64> + Clone {
    // A prime step visits every column.
    let step = if values.len() > 1 << 15 { 7 } else { 1 };
    values.iter().step_by(step).filter(|value| value.is_finite()).map(|&value| value.into())
}

/// The standard deviation of noise about zero, from its quietest quarter.
fn noise_of(values: &[f32]) -> f64 {
    quantile(some_of(values).map(f64::abs), 0.25) / NORMAL_QUARTER
}

impl<'a> Scored<'a> {
    fn new(values: Block<'a>, volume: &ImageInfo, size: &Size) -> Result<Self> {
        let info = ImageInfo::new(volume.axes, values.region.shape, DType::F32);
        let cancel = Cancel::of_this_thread();
        let term = |filter| cancel.during(|| filtered(values, filter));
        let mut terms =
            size.filters(&info).into_par_iter().map(term).collect::<Result<Vec<_>>>()?;
        let mut scores = terms.remove(0);
        for term in terms {
            scores.iter_mut().zip(term).for_each(|(score, term)| *score += term);
        }
        let mut noise = [noise_of(&scores); 2];
        let negative = some_of(&scores).filter(|&score| score < 0.0).count();
        if negative as f64 > CROWDED * some_of(&scores).count() as f64 {
            let differences = filtered(values, size.high_pass(&info))?;
            noise[1] = noise[0].min(size.noise_gain() * noise_of(&differences));
        }
        let highest = some_of(values.values).map(f64::abs).fold(0.0, f64::max);
        Ok(Self { values, scores, noise, highest })
    }

    /// The scores that lie `significance` standard deviations above the noise. None without data.
    fn floors(&self, significance: f64) -> Option<[f64; 2]> {
        let floor = |noise: f64| (significance * noise).max(ROUNDING * self.highest);
        (self.highest > 0.0).then(|| self.noise.map(floor))
    }
}

/// The median widths and gain of up to [`MAX_FITS`] significant spots, of all scores.
fn fit_freely(
    blocks: &[Block<'_>],
    peaks: &[Vec<Peak>],
    size: Size,
    significance: f64,
) -> (Option<[f64; 3]>, f64) {
    let of_block =
        |(block, peaks): (usize, &Vec<Peak>)| (0..peaks.len()).map(move |nth| (block, nth));
    let mut all: Vec<_> = peaks.iter().enumerate().flat_map(of_block).collect();
    all.sort_by(|a, b| peaks[b.0][b.1].score.total_cmp(&peaks[a.0][a.1].score));
    let significant = |&(block, nth): &(usize, usize)| {
        let peak = &peaks[block][nth];
        let neighbours = peaks::neighbours(peak, &peaks[block], &size)?;
        let mut window = vec![0.0; size.window_shape().iter().product()];
        blocks[block].window(peak.centre, &size, &mut window);
        let fit = Fitter::new(size, 0.0).fit(&window, &neighbours, false)?;
        (fit.significance >= significance).then_some((window, neighbours))
    };
    let step = all.len().div_ceil(MAX_FITS).max(1);
    let spots: Vec<_> = all.par_iter().step_by(step).filter_map(significant).collect();
    let mut widths = None;
    let mut gain = 0.0;
    // Even weights give a rough gain, whose weights give a better one.
    for _ in 0..2 {
        let fit = |(window, neighbours): &(Vec<f32>, Vec<[f64; 3]>)| {
            let mut fitter = Fitter::new(size, gain);
            Some((fitter.fit(window, neighbours, true)?.sigmas, fitter.measured_gain()))
        };
        let fits: Vec<_> = spots.par_iter().filter_map(fit).collect();
        let median = |axis: usize| quantile(fits.iter().map(|fit| fit.0[axis]), 0.5);
        widths = (!fits.is_empty()).then(|| from_fn(median));
        gain = quantile(fits.iter().map(|fit| fit.1), 0.5).max(0.0);
    }
    (widths, gain)
}
