//! Comparing each object's flows with those that its shape implies.
//!
//! Heat spreads within the object from its centre, and its gradient is the implied flow. `check.cl`
//! does the same arithmetic, with no division or root, so all devices agree.

use std::sync::Arc;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Cover, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::kernel;
use super::paths::{FRACTION, Paths};
use crate::common::{elements, elements_mut, with_simd};
use crate::learned::objects::{Bounds, Object};
use crate::learned::tile::{Tile, clear, index_of, launch, most_held};
use crate::learned::{X, Y, lists_records, records_of};

/// The heat that each round adds. It is large, so that float32 holds what reaches a distant tip.
const SOURCE: f32 = 1e27;
/// Less heat counts as none, since devices treat the smallest floats differently.
const FAINTEST: f32 = 1e-27;
const NINTH: f32 = 1.0 / 9.0;
/// Errors are summed as whole multiples of one over this.
const ERROR_SCALE: f32 = 4096.0;
const NEAR: [usize; 3] = [0, 1, 1];

#[derive(Clone, Copy)]
struct Cell {
    label: u32,
    frame: usize,
    bounds: Bounds,
    /// Along y and x.
    centre: [usize; 2],
}

impl Cell {
    fn of(object: &Object, label: u32) -> Option<Self> {
        let spans = &object.spans;
        let bounds = spans.first().map(|_| Bounds::of(spans))?;
        let [_, top, left] = bounds.low;
        let mut sums = [0.0; 2];
        for span in spans {
            let length = span.length() as f64;
            sums[0] += length * f64::from(span.row[1] - top);
            sums[1] += length * (f64::from(span.start - left) + (length - 1.0) / 2.0);
        }
        let [y, x] = sums.map(|sum| (sum / object.size() as f64).round_ties_even() as i32);
        let nearest =
            spans.iter().map(|span| [span.row[1], (left + x).clamp(span.start, span.end - 1)]);
        let distance =
            |at: &[i32; 2]| i64::from(at[0] - top - y).pow(2) + i64::from(at[1] - left - x).pow(2);
        let centre = nearest.min_by_key(distance)?.map(|at| at as usize);
        Some(Self { label, frame: object.frame, bounds, centre })
    }
}

/// The summary of the errors of `objects`, which `labels` numbers from one.
pub fn summary(objects: &[Object], labels: &Image, field: &Image, paths: Paths) -> Summary {
    let cell = |(nth, object)| Cell::of(object, nth as u32 + 1);
    let mut cells: Vec<_> = objects.par_iter().enumerate().filter_map(cell).collect();
    cells.par_sort_unstable_by_key(|cell| (cell.frame, cell.bounds.low[1]));
    let mut rounds = vec![0; paths.shape[0]];
    let mut halo = NEAR;
    for cell in &cells {
        let [_, height, width] = cell.bounds.lengths();
        rounds[cell.frame] = rounds[cell.frame].max(2 * (height + width + 2));
        halo = [0, halo[1].max(height), halo[2].max(width)];
    }
    let shape = paths.shape;
    let operation = Arc::new(Check { cells, rounds, halo, shape });
    Summary { operation, inputs: vec![labels.clone(), field.clone()], shape }
}

/// The sum of the squared errors of each of `count` objects.
pub fn totals(value: &Value, count: usize) -> Vec<f64> {
    let mut totals = vec![0; count];
    records_of::<[u64; 2]>(value).for_each(|[label, sum]| totals[label as usize - 1] += sum);
    totals.into_iter().map(|total| total as f64 / f64::from(ERROR_SCALE)).collect()
}

/// A tile's output is a 64-bit sum for each of its cells, over the pixels that it owns.
struct Check {
    /// By timepoint and top row.
    cells: Vec<Cell>,
    /// For each timepoint. As in Cellpose, the largest object decides for all.
    rounds: Vec<usize>,
    /// It holds all of any cell that touches the tile.
    halo: [usize; 3],
    shape: Shape,
}

impl Check {
    /// The cells whose boxes lie in `region` or touch it, by label.
    fn cells_near(&self, region: &Region) -> Vec<Cell> {
        let near = Bounds::of_region(&Tile::new(region, NEAR, &self.shape).held);
        let before = |frame, top| {
            self.cells.partition_point(|cell| (cell.frame, cell.bounds.low[1]) < (frame, top))
        };
        let highest = near.low[1] - self.halo[1] as i32;
        let in_rows = |frame| &self.cells[before(frame, highest)..before(frame, near.high[1])];
        let cells = region.range(0).flat_map(in_rows).copied();
        let mut cells: Vec<_> = cells.filter(|cell| !cell.bounds.meet(&near).is_empty()).collect();
        cells.sort_unstable_by_key(|cell| cell.label);
        cells
    }

    fn most_cells(&self, tile: &Shape) -> usize {
        self.cells.len().min(most_held(tile, self.halo, &self.shape)).max(1)
    }

    /// Calls `visit` with the index in `held` of each pixel of `cell`, and its place.
    fn for_each_pixel(
        cell: &Cell,
        held: &Region,
        labels: &[u32],
        mut visit: impl FnMut(usize, [usize; 2]),
    ) {
        let [_, top, left] = cell.bounds.low.map(|at| at as usize);
        let [_, height, width] = cell.bounds.lengths();
        for y in top..top + height {
            let first = index_of(held, [cell.frame, 0, y, left]).unwrap_or_default();
            for x in (0..width).filter(|x| labels[first + x] == cell.label) {
                visit(first + x, [y, left + x]);
            }
        }
    }

    /// Writes the final heat of the pixels of `cell`.
    fn warm(
        &self,
        cell: &Cell,
        held: &Region,
        labels: &[u32],
        heat: &mut [f32],
        cancel: &Cancel,
    ) -> Result<()> {
        let [_, top, left] = cell.bounds.low.map(|at| at as usize);
        let [_, height, width] = cell.bounds.lengths();
        let stride = width + 1;
        let within = |[y, x]: [usize; 2]| (y - top + 1) * stride + x - left + 1;
        let mut weights = vec![0.0; (height + 2) * stride + 1];
        Self::for_each_pixel(cell, held, labels, |_, at| weights[within(at)] = NINTH);
        let mut own = vec![0.0; weights.len()];
        let mut sums = own.clone();
        for _ in 0..self.rounds[cell.frame] {
            own[within(cell.centre)] += SOURCE;
            with_simd!(_ => spread(&mut own, &mut sums, &weights, stride));
            cancel.check()?;
        }
        Self::for_each_pixel(cell, held, labels, |index, at| heat[index] = own[within(at)]);
        Ok(())
    }
}

/// One round over a box that has a border of zeros.
#[inline(always)]
fn spread(heat: &mut [f32], sums: &mut [f32], weights: &[f32], stride: usize) {
    for (((sum, left), own), right) in
        sums[1..].iter_mut().zip(&*heat).zip(&heat[1..]).zip(&heat[2..])
    {
        *sum = left + own + right;
    }
    let rows = sums.iter().zip(&sums[stride..]).zip(&sums[2 * stride..]);
    for ((heat, weight), ((above, own), below)) in
        heat[stride..].iter_mut().zip(&weights[stride..]).zip(rows)
    {
        let mean = (above + own + below) * weight;
        *heat = if mean < FAINTEST { 0.0 } else { mean };
    }
}

/// The squared difference between `step` and the direction of `slope`, both along x and y.
fn error(slope: [f32; 2], step: [i16; 2]) -> u64 {
    let exponent = slope[0].abs().max(slope[1].abs()).to_bits() >> 23;
    let [x, y] = slope.map(|slope| slope * f32::from_bits((254 - exponent) << 23));
    let square = x * x + y * y;
    let mut inverse = 0.5;
    for _ in 0..5 {
        inverse *= 1.5 - 0.5 * square * inverse * inverse;
    }
    let [step_x, step_y] = step.map(|step| f32::from(step) * (1.0 / (1 << FRACTION) as f32));
    let across = x * inverse - step_x;
    let down = y * inverse - step_y;
    ((across * across + down * down) * ERROR_SCALE + 0.5) as u64
}

impl Tiled for Check {
    fn describe(&self) -> String {
        format!("flows_to_labels with objects of up to {} by {} pixels", self.halo[1], self.halo[2])
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        let tile = Tile::new(&part.region, self.halo, &self.shape);
        if input == 0 { tile.held } else { tile.own }.into()
    }

    /// The heat. On a GPU also its next round, the list of the cells' pixels, and the cells.
    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let plane = voxels(&extents.inputs[0]).saturating_mul(4);
        let list = plane.saturating_add(4).saturating_mul(2);
        let cells = 12 * self.most_cells(&extents.output);
        if gpu.is_some() { vec![plane, plane, list, cells] } else { vec![plane] }
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        40.0 * voxels(&extents.inputs[0]) as f64
    }

    fn run_cpu(&self, mut work: CpuWork<'_>) -> Result<()> {
        let Tile { own, held } = Tile::new(&work.part.region, self.halo, &self.shape);
        let labels = elements::<u32>(work.inputs[0].data);
        let field = elements::<[i16; 2]>(work.inputs[1].data);
        let heat = &mut elements_mut::<f32>(work.scratch[0])[..held.voxels()];
        heat.fill(0.0);
        let cells = self.cells_near(&own);
        cells.iter().try_for_each(|cell| self.warm(cell, &held, labels, heat, work.cancel))?;
        for (cell, sum) in cells.iter().zip(elements_mut::<u64>(work.output)) {
            *sum = 0;
            Self::for_each_pixel(cell, &held, labels, |index, [y, x]| {
                let Some(in_tile) = index_of(&own, [cell.frame, 0, y, x]) else { return };
                let slope = |at: usize, axis: usize, stride: usize| {
                    let after = if at + 1 < self.shape[axis] { heat[index + stride] } else { 0.0 };
                    after - if at > 0 { heat[index - stride] } else { 0.0 }
                };
                *sum += error([slope(x, X, 1), slope(y, Y, held.shape[X])], field[in_tile]);
            });
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let tile = Tile::new(&part.region, self.halo, &self.shape);
        let row = |cell: &Cell| {
            let centre = index_of(&tile.held, [cell.frame, 0, cell.centre[0], cell.centre[1]]);
            [cell.label, centre.unwrap_or_default() as u32, self.rounds[cell.frame] as u32]
        };
        let table: Vec<_> = self.cells_near(&tile.own).iter().map(row).collect();
        let Some(rounds) = table.iter().map(|row| row[2] as usize).max() else { return Ok(()) };
        let [mut heat, mut next, list, cells] = std::array::from_fn(|nth| scratch[nth]);
        let labels = inputs[0].data;
        stream.upload_table(cells, &table)?;
        clear(stream, list, 1)?;
        clear(stream, output, 2 * table.len())?;
        let mut args = tile.args();
        args.push(Arg::Size(table.len()));
        let buffers = [labels, cells, list, heat, next];
        launch(
            stream,
            &kernel("list_members", 2, stream),
            [tile.held.voxels(), 1],
            &buffers,
            &args,
        )?;
        let [members] = stream.download_words(list)?.map(|count| count as usize);
        let spread = kernel("spread_heat", 2, stream);
        for left in (0..=rounds).rev() {
            let mut more = vec![Arg::Size(tile.held.shape[X]), Arg::Size(left)];
            more.extend([SOURCE, FAINTEST, NINTH].map(Arg::F32));
            launch(stream, &spread, [members, 1], &[list, heat, next], &more)?;
            std::mem::swap(&mut heat, &mut next);
        }
        args.push(Arg::F32(ERROR_SCALE));
        let buffers = [labels, cells, list, heat, inputs[1].data, output];
        launch(stream, &kernel("sum_errors", 2, stream), [members, 1], &buffers, &args)
    }
}

impl Summarizing for Check {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        8 * self.most_cells(tile)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let cells = self.cells_near(tile);
        let sums: Vec<u64> = bytemuck::pod_collect_to_vec(&fetch(0..8 * cells.len())?);
        let records: Vec<[u64; 2]> =
            cells.iter().zip(sums).map(|(cell, sum)| [cell.label.into(), sum]).collect();
        Ok(bytemuck::cast_slice(&records).to_vec())
    }

    lists_records!();
}
