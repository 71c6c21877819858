//! The minimum or maximum along a line, at a cost that does not grow with its length.
//!
//! This is the method of van Herk (1992) and of Gil and Werman (1993). Cut the axis into blocks as
//! long as the line: each window is then the end of one block and the start of the next.

mod cpu;

use std::ops::Range;

use voxelmill_core::{Cover, DType, Result, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::chords;
use super::footprint::Cells;
use super::window::Window;
use crate::common::edge::Neighbourhood;
use crate::common::keys::{KEYS_CL, Order, with_key, with_key_width};

/// `cells` is the footprint: a box within its bounding box, by its range along z, y and x.
pub fn box_extreme(
    image: &Image,
    window: &Window,
    cells: &[Range<usize>; 3],
    is_lowest: bool,
) -> Result<Image> {
    let info = image.info();
    let whole = window.over(image.info());
    (2..5).filter(|&axis| whole.size[axis] > 1).try_fold(image.clone(), |image, axis| {
        let size = std::array::from_fn(|other| if other == axis { whole.size[axis] } else { 1 });
        // A GPU's threads would scan rows that lie far apart.
        let along_x = || window.with(Cells::of_chord(whole.size[4], cells[2].clone()));
        if axis == 4
            && let Some(result) = chords::extreme(&image, &along_x(), is_lowest)
        {
            return result;
        }
        let line = Line {
            name: window.name.clone(),
            axis,
            cells: cells[axis - 2].clone(),
            window: Neighbourhood { size, ..whole },
            outside: window.outside,
            dtype: info.dtype,
            invert: if is_lowest { u64::MAX } else { 0 },
        };
        Image::tiled(line, &[image], info.clone())
    })
}

struct Line {
    name: String,
    axis: usize,
    cells: Range<usize>,
    window: Neighbourhood,
    outside: u64,
    dtype: DType,
    /// Applied to every key, which turns a minimum into a maximum.
    invert: u64,
}

impl Line {
    /// Output `i` is the extreme of the entries from `i` on, as many as there are cells.
    fn table(&self, part: &Part, held: &Cover) -> Vec<i32> {
        let table = self.window.table(self.axis, &part.region, held);
        table[self.cells.start..][..part.region.shape[self.axis] + self.cells.len() - 1].to_vec()
    }

    fn inner(&self, part: &Part) -> usize {
        part.region.shape[self.axis + 1..].iter().product()
    }
}

impl Tiled for Line {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.window.need(&part.region)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let padded = self.window.padded(&extents.output)[self.axis];
        vec![padded.saturating_mul(if gpu.is_some() { 4 } else { 2 * self.dtype.size() })]
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        0.25 * self.dtype.size() as f64 * voxels(&self.window.padded(&extents.output)) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        with_key!(self.dtype.size(), K => cpu::run::<K>(self, work))
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let kernel = Kernel::new(
            "line_extreme",
            &[KEYS_CL, include_str!("line.cl")],
            stream.limits().group_size,
        );
        let kernel = with_key_width(kernel, self.dtype.size());
        stream.upload_table(scratch[0], &self.table(part, inputs[0].cover))?;
        let cells = self.cells.len();
        let length = part.region.shape[self.axis];
        let inner = self.inner(part);
        let outer = part.region.voxels() / length / inner;
        let mut args = [inputs[0].data, output, scratch[0]].map(Arg::Buffer).to_vec();
        args.extend(
            [cells, outer, inputs[0].cover.0[self.axis].count(), length, inner].map(Arg::Size),
        );
        args.extend([self.outside, self.invert].map(Arg::U64));
        args.extend(Order::ascending(self.dtype).args());
        // Threads along x read rows far apart.
        let cost = (cells + cells.min(length)) * if inner < 32 { 8 } else { 1 };
        stream.launch(
            &kernel,
            kernel.groups_for(outer * length.div_ceil(cells) * inner),
            cost,
            &args,
        )
    }
}
