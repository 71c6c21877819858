//! What each small cell of two images says about the shift between them. Every model is fitted to
//! these, so only a few numbers a cell leave the device.

use std::array::from_fn;
use std::sync::Arc;

use voxelmill_core::{Cover, Region, Result, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};
use voxelmill_engine::{Image, Summary};

use super::information::{BINS, Scores};
use super::relaxing::Mismatch;
use crate::common::linear::{Point, quantile};
use crate::common::volume::indices;
use crate::common::{elements, elements_mut, with_simd};
use crate::statistics::gathered::Gathering;

/// The products of each pair of six terms: one, the two values, and the moving image's gradient.
pub const SUMS: usize = 21;
/// No cell is believed to match better than this share of its variance.
const BEST_MATCH: f64 = 0.02;
/// A cell with fewer voxels says nothing.
const MIN_VOXELS: f64 = 12.0;
/// A cell has structure if its variance is this many times the noise's, and this share of the mean.
const STRUCTURED: [f64; 2] = [10.0, 0.1];
/// A cell with structure is unmatched below this correlation.
const MATCHED: f64 = 0.7;

pub struct CellSums {
    pub shape: [usize; 3],
    pub side: [usize; 3],
    /// The axes along which a gradient is taken.
    pub active: [bool; 3],
    /// For mutual information. A voxel's score then takes the place of the fixed value.
    pub scores: Option<Arc<Scores>>,
}

impl CellSums {
    pub fn of(self, fixed: Image, moving: Image) -> Summary {
        let [z, y, x] = from_fn(|axis| self.shape[axis].div_ceil(self.side[axis]));
        Gathering { step: self, floats: SUMS }.over([1, 1, z, y, x], vec![fixed, moving])
    }

    /// The voxels that are held before the first cell.
    fn before(&self, cells: &Region) -> [usize; 3] {
        from_fn(|axis| usize::from(self.active[axis] && cells.start[2 + axis] > 0))
    }
}

impl Tiled for CellSums {
    fn describe(&self) -> String {
        "comparing two images".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        (0..3).fold(part.region.into(), |cover: Cover, axis| {
            let cells = part.region.range(2 + axis);
            let end = cells.end * self.side[axis] + usize::from(self.active[axis]);
            let start = cells.start * self.side[axis] - self.before(&part.region)[axis];
            cover.with(2 + axis, start..end.min(self.shape[axis]))
        })
    }

    fn scratch(&self, _: Extents<'_>, _: Option<Limits>) -> Vec<usize> {
        vec![4 * BINS * (BINS + 1)]
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        5.0 * voxels(&extents.inputs[0]) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let [fixed, moving] = [0, 1].map(|input| elements::<f32>(work.inputs[input].data));
        let [.., depth, height, width] = work.inputs[0].cover.shape();
        let [.., cell_planes, cell_rows, cell_columns] = work.part.region.shape;
        let (held, before) = ([depth, height, width], self.before(&work.part.region));
        let reach = self.active.map(usize::from);
        let steps = [reach[0] * height * width, reach[1] * width, reach[2]];
        let span = |axis: usize, first: usize, count: usize| {
            let start = before[axis] + first * self.side[axis];
            start.max(reach[axis])..(start + count * self.side[axis]).min(held[axis] - reach[axis])
        };
        let middle = |axis: usize, cell: usize| {
            (before[axis] + cell * self.side[axis] + self.side[axis] / 2).min(held[axis] - 1)
        };
        let columns = span(2, 0, cell_columns);
        let length = columns.len();
        let mut terms: [Vec<f32>; 6] = from_fn(|_| vec![0.0; length]);
        let lines = elements_mut::<f32>(work.output).chunks_mut(SUMS * cell_columns);
        for ([_, cell_z, cell_y], line) in indices([1, cell_planes, cell_rows]).zip(lines) {
            work.cancel.check()?;
            // Values are taken from one in the cell, so that float32 keeps their variance.
            let row = (middle(0, cell_z) * height + middle(1, cell_y)) * width;
            let bases = [fixed, moving].map(|values| {
                let base = |x: usize| values[row + middle(2, (x - before[2]) / self.side[2])];
                columns
                    .clone()
                    .map(base)
                    .map(|base| if base.is_finite() { base } else { 0.0 })
                    .collect::<Vec<_>>()
            });
            let mut sums: [Vec<f32>; SUMS] = from_fn(|_| vec![0.0; length]);
            for z in span(0, cell_z, 1) {
                for y in span(1, cell_y, 1).filter(|_| length > 0) {
                    let first = (z * height + y) * width + columns.start;
                    with_simd!(_ => self.add_row([fixed, moving], first, steps, &bases, &mut terms, &mut sums));
                }
            }
            for (cell, to) in line.chunks_mut(SUMS).enumerate() {
                let own = span(2, cell, 1);
                for (to, sums) in to.iter_mut().zip(&sums) {
                    *to = own.clone().map(|x| sums[x - columns.start]).sum();
                }
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let region = &work.part.region;
        let kernel = Kernel::new(
            "cell_sums",
            &[include_str!("cells.cl")],
            work.stream.limits().group_size.min(64),
        )
        .define("SUMS", SUMS)
        .define("BINS", BINS)
        .define("SCORED", u8::from(self.scores.is_some()));
        if let Some(scores) = &self.scores {
            work.stream.upload_table(work.scratch[0], &scores.table)?;
        }
        let buffers = [work.inputs[0].data, work.inputs[1].data, work.output, work.scratch[0]];
        let held = work.inputs[0].cover.shape();
        let counts = [region.voxels(), region.shape[3], region.shape[4]];
        let sizes =
            [&counts, &self.side, &held[2..], &self.before(region), &self.active.map(usize::from)]
                .concat();
        let scales = self.scores.as_ref().map_or([[0.0; 2]; 2], |scores| scores.scales);
        let mut args = buffers.map(Arg::Buffer).to_vec();
        args.extend(
            sizes.into_iter().map(Arg::Size).chain(scales.concat().into_iter().map(Arg::F32)),
        );
        let cost = self.side.iter().product::<usize>();
        work.stream.launch(&kernel, kernel.groups_for(region.voxels()), cost, &args)
    }
}

impl CellSums {
    #[inline(always)]
    fn add_row(
        &self,
        images: [&[f32]; 2],
        first: usize,
        steps: [usize; 3],
        bases: &[Vec<f32>; 2],
        terms: &mut [Vec<f32>; 6],
        sums: &mut [Vec<f32>; SUMS],
    ) {
        let [fixed, moving] = images;
        let [ones, others @ ..] = terms;
        for ((to, values), bases) in others.iter_mut().zip(images).zip(bases) {
            for ((to, value), base) in to.iter_mut().zip(&values[first..]).zip(bases) {
                *to = value - base;
            }
        }
        for (to, step) in others[2..].iter_mut().zip(steps) {
            for ((to, after), before) in
                to.iter_mut().zip(&moving[first + step..]).zip(&moving[first - step..])
            {
                *to = 0.5 * (after - before);
            }
        }
        ones.fill(1.0);
        for term in &*others {
            ones.iter_mut()
                .zip(term)
                .for_each(|(one, value)| *one = if value.is_finite() { *one } else { 0.0 });
        }
        if let Some(scores) = &self.scores {
            for x in 0..ones.len() {
                let (score, sharpness) = scores.at(fixed[first + x], moving[first + x]);
                others[0][x] = score / sharpness;
                others[2..].iter_mut().for_each(|slopes| slopes[x] *= sharpness);
            }
        }
        for term in others {
            term.iter_mut()
                .zip(&*ones)
                .for_each(|(value, one)| *value = if *one > 0.0 { *value } else { 0.0 });
        }
        let mut sums = sums.iter_mut();
        for a in 0..6 {
            for (other, to) in terms[a..].iter().zip(&mut sums) {
                for ((to, one), other) in to.iter_mut().zip(&terms[a]).zip(other) {
                    *to += one * other;
                }
            }
        }
    }
}

/// The best shift of a cell solves `curvature · shift = pull`, and `curvature` is the inverse of its covariance.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub curvature: [Point; 3],
    pub pull: Point,
}

pub struct Evidence {
    pub cells: Vec<Cell>,
    /// Of the two images, less each cell's mean.
    pub correlation: f64,
    /// The voxels that both cover.
    pub voxels: f64,
    sums: Vec<f32>,
    is_scored: bool,
}

/// The sum of the products of two terms.
fn product(sums: &[f32], one: usize, other: usize) -> f64 {
    let (a, b) = (one.min(other), one.max(other));
    f64::from(sums[a * (11 - a) / 2 + b])
}

fn centred(sums: &[f32], a: usize, b: usize) -> f64 {
    product(sums, a, b) - product(sums, 0, a) * product(sums, 0, b) / product(sums, 0, 0).max(1.0)
}

impl Evidence {
    /// Each cell has a gain and an offset of its own, so shading does not matter. `area` is how many voxels
    /// share their noise.
    pub fn of(sums: Vec<f32>, is_scored: bool, area: f64) -> Self {
        let total = |a, b| sums.chunks(SUMS).map(|cell| centred(cell, a, b)).sum::<f64>();
        let voxels: f64 = sums.chunks(SUMS).map(|cell| product(cell, 0, 0)).sum();
        let faintest = 1e-3 * total(1, 1) / voxels;
        let cell = |sums: &[f32]| {
            let count = product(sums, 0, 0);
            if is_scored {
                let curvature = from_fn(|a| from_fn(|b| product(sums, 3 + a, 3 + b) / area));
                return Cell { curvature, pull: from_fn(|a| product(sums, 1, 3 + a) / area) };
            }
            let of = |a, b| centred(sums, a, b);
            let (fixed, moving, both) = (of(1, 1), of(2, 2), of(1, 2));
            let gain = both / moving;
            let noise = ((fixed - gain * both).max(0.0) + BEST_MATCH * fixed) / count + faintest;
            let weight = gain / noise / area;
            if count < MIN_VOXELS || !weight.is_normal() || both <= 0.0 || moving <= 0.0 {
                return Cell::default();
            }
            let slopes =
                |a: usize, b: usize| of(3 + a, 3 + b) - 0.9 * of(2, 3 + a) * of(2, 3 + b) / moving;
            Cell {
                curvature: from_fn(|a| from_fn(|b| weight * gain * slopes(a, b))),
                pull: from_fn(|a| weight * (of(1, 3 + a) - gain * of(2, 3 + a))),
            }
        };
        let correlation = total(1, 2) / (total(1, 1) * total(2, 2)).sqrt();
        let cells = sums.chunks(SUMS).map(cell).collect();
        let correlation = if correlation.is_finite() { correlation } else { 0.0 };
        Self { cells, correlation, voxels, sums, is_scored }
    }

    /// That of the image whose structure matches better. A part that one image lacks so does not count,
    /// while one that is out of place is unmatched in both.
    pub fn mismatch(&self) -> Mismatch {
        let overall = Mismatch { misfit: 1.0 - self.correlation.powi(2), unmatched: None };
        if self.is_scored {
            return overall;
        }
        let counts = || self.sums.chunks(SUMS).map(|cell| product(cell, 0, 0));
        let fewest = MIN_VOXELS.max(counts().fold(0.0, f64::max) / 2.0);
        let full = self.sums.chunks(SUMS).zip(counts()).filter(|&(_, count)| count >= fewest);
        let measure = |(cell, count): (&[f32], f64)| {
            let own = [1, 2].map(|side| centred(cell, side, side).max(0.0));
            let correlation = centred(cell, 1, 2) / (own[0] * own[1]).sqrt().max(f64::MIN_POSITIVE);
            (own.map(|sum| sum / count), correlation.clamp(0.0, 1.0))
        };
        let cells: Vec<_> = full.map(measure).collect();
        let sides = [0, 1].map(|side| {
            let own = || cells.iter().map(|&(variances, matched)| (variances[side], matched));
            let left = own().map(|(variance, matched)| variance * (1.0 - matched * matched));
            let mean = own().map(|(variance, _)| variance).sum::<f64>() / cells.len() as f64;
            let least = (STRUCTURED[0] * quantile(left, 0.25)).max(STRUCTURED[1] * mean);
            let structured = || own().filter(|&(variance, _)| variance > least);
            let count = structured().count();
            if count == 0 {
                return None;
            }
            let misfit: f64 = structured().map(|(_, matched)| 1.0 - matched * matched).sum();
            let unmatched = structured().filter(|&(_, matched)| matched < MATCHED).count();
            Some([misfit, unmatched as f64].map(|sum| sum / count as f64))
        });
        // If no cell stands out, the images are noisy or match nowhere.
        let [Some(fixed), Some(moving)] = sides else { return overall };
        Mismatch { misfit: fixed[0].min(moving[0]), unmatched: Some(fixed[1].min(moving[1])) }
    }
}
