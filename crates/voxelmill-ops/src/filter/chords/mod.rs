//! The minimum or maximum over a ball or another footprint whose chords along x are nested, at a cost
//! of one load for each chord.
//!
//! The rows with the longest chords are combined first. That line is widened by what the next chords
//! lack, their rows join it, and so on, as in Horner's rule. So no row is shifted or scanned.

mod cpu;
mod gpu;

use std::cmp::Reverse;
use std::ops::Range;

use voxelmill_core::{Cover, DType, Result, Shape, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::footprint::Cells;
use super::window::{Window, padding};
use crate::common::edge::Neighbourhood;
use crate::common::gather::Gather;
use crate::common::keys::{Order, with_key};

/// Half of what a group of threads holds of the widest type.
const MAX_WIDTH: usize = gpu::GROUP_WORDS / 2;
/// A launch is at least one group, whose time grows with the rows.
const MAX_ROWS: usize = 1 << 18;

/// None if the footprint is too large, or its chords are not nested.
pub fn extreme(image: &Image, window: &Window, is_lowest: bool) -> Option<Result<Image>> {
    let info = image.info();
    let filter = ChordFilter {
        name: window.name.clone(),
        chords: Chords::of(&window.footprint)?,
        window: window.over(info),
        outside: window.outside,
        dtype: info.dtype,
        invert: if is_lowest { u64::MAX } else { 0 },
    };
    Some(Image::tiled(filter, std::slice::from_ref(image), info.clone()))
}

/// Each value of the line becomes the highest of itself and the two that lie `left` and `right` of
/// it. Then `rows` join the line.
struct Step {
    left: usize,
    right: usize,
    rows: Range<usize>,
}

struct Chords {
    /// The z and y of each row, from the longest chord to the shortest.
    rows: Vec<[usize; 2]>,
    steps: Vec<Step>,
    /// In the end, an output lies this far along the line from its footprint's corner.
    anchor: usize,
}

impl Chords {
    fn of(footprint: &Cells) -> Option<Self> {
        let is_plain = footprint.rows.iter().all(|row| row.spans.len() == 1);
        if !is_plain || footprint.size[2] > MAX_WIDTH || footprint.rows.len() > MAX_ROWS {
            return None;
        }
        let mut rows: Vec<_> = footprint.rows.iter().collect();
        rows.sort_by_key(|row| Reverse(row.spans[0].len()));
        let mut steps = vec![Step { left: 0, right: 0, rows: 0..0 }];
        let mut chord = rows.first()?.spans[0].clone();
        for row in &rows {
            narrow(&mut steps, &mut chord, row.spans[0].clone())?;
            steps.last_mut()?.rows.end += 1;
        }
        let anchor = chord.start.midpoint(chord.end);
        narrow(&mut steps, &mut chord, anchor..anchor + 1)?;
        Some(Self { rows: rows.iter().map(|row| [row.z, row.y]).collect(), steps, anchor })
    }

    /// How many rows of a padded tile each of the footprint's rows lies from its corner.
    fn row_offsets(&self, padded: &Shape) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|[z, y]| z * padded[3] + y)
    }
}

/// Adds the steps after which the line stands for `next` in place of `chord`. Each can triple the
/// width that is covered. None unless `next` lies within `chord`.
fn narrow(steps: &mut Vec<Step>, chord: &mut Range<usize>, next: Range<usize>) -> Option<()> {
    let done = steps.last()?.rows.end;
    let mut covered = 1;
    while *chord != next {
        let left = next.start.checked_sub(chord.start)?.min(covered);
        let right = chord.end.checked_sub(next.end)?.min(covered);
        steps.push(Step { left, right, rows: done..done });
        *chord = chord.start + left..chord.end - right;
        covered += left + right;
    }
    Some(())
}

struct ChordFilter {
    name: String,
    chords: Chords,
    window: Neighbourhood,
    outside: u64,
    dtype: DType,
    /// Applied to every key, which turns a minimum into a maximum.
    invert: u64,
}

impl ChordFilter {
    fn padding(&self, part: &Part, held: &Cover) -> Gather {
        padding(&self.window, part, held, self.outside, Order::ascending(self.dtype))
    }
}

/// The places of a padded plane from its first output's corner to its last's, if its rows lie `pitch`
/// apart.
fn positions(output: &Shape, pitch: usize) -> usize {
    (output[3] - 1) * pitch + output[4]
}

impl Tiled for ChordFilter {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.window.need(&part.region)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let padded = self.window.padded(&extents.output);
        if gpu.is_some() { gpu::scratch(self, &padded) } else { cpu::scratch(self, &padded) }
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let padded = self.window.padded(&extents.output);
        let rows = voxels(&extents.output) / extents.output[4].max(1);
        let loads = self.chords.rows.len() + 3 * self.chords.steps.len();
        let per_byte = (rows * padded[4]) as f64 * (0.1 + 0.02 * loads as f64);
        self.dtype.size() as f64 * (per_byte + 0.1 * voxels(&padded) as f64)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        with_key!(self.dtype.size(), K => cpu::run::<K>(self, work))
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        gpu::run(self, work)
    }
}
