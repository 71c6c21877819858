//! Filters that visit every cell of a footprint, in float32.

mod cpu;

use voxelmill_core::{Cover, DType, Error, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::footprint::Cells;
use super::window::{Window, padding};
use crate::common::edge::Neighbourhood;
use crate::common::gather::Gather;
use crate::common::keys::Order;
use crate::convert::converted;

/// Sums are taken in parts of this many cells, which bounds their rounding error.
const MAX_SPAN: usize = 64;
/// One thread visits all cells, and must finish well before the GPU's watchdog timeout.
const MAX_GPU_CELLS: usize = 1 << 22;
/// The outputs of a thread, if the footprint has at most `MAX_CELLS_FOR_RUNS`.
const RUN: usize = 4;
const MAX_CELLS_FOR_RUNS: usize = 1 << 16;
/// Spans of one length up to this get a kernel of their own.
const MAX_UNROLLED: u32 = 7;

pub enum Statistic {
    Mean,
    /// The variance with divisor n, about a mean that is computed first.
    Variance,
    /// The lowest sum of a value and its cell's height. The heights are in C order.
    LowestRaised(Vec<f32>),
}

/// The window's constant is a float32.
pub fn direct(image: &Image, window: &Window, statistic: Statistic) -> Result<Image> {
    let Window { name, footprint, outside, .. } = window.clone();
    let filter = Direct { name, footprint, window: window.over(image.info()), outside, statistic };
    Image::tiled(filter, &[converted(image, DType::F32)?], image.info().with_dtype(DType::F32))
}

struct Direct {
    name: String,
    footprint: Cells,
    window: Neighbourhood,
    outside: u64,
    statistic: Statistic,
}

impl Direct {
    fn offset([z, y, x]: [usize; 3], padded: &Shape) -> usize {
        (z * padded[3] + y) * padded[4] + x
    }

    /// The offset and length of each run of cells.
    fn spans(&self, padded: Shape) -> impl Iterator<Item = [usize; 2]> + '_ {
        self.footprint.rows.iter().flat_map(move |row| {
            row.spans.iter().flat_map(move |span| {
                let part =
                    move |x| [Self::offset([row.z, row.y, x], &padded), MAX_SPAN.min(span.end - x)];
                span.clone().step_by(MAX_SPAN).map(part)
            })
        })
    }

    /// The offset of the cell that sums are taken about, so that a large offset costs no precision.
    fn reference(&self, padded: &Shape) -> usize {
        let row = &self.footprint.rows[self.footprint.rows.len() / 2];
        Self::offset([row.z, row.y, row.spans[0].start + row.spans[0].len() / 2], padded)
    }

    fn heights(&self) -> &[f32] {
        if let Statistic::LowestRaised(heights) = &self.statistic { heights } else { &[] }
    }

    fn padding(&self, part: &Part, held: &Cover) -> Gather {
        padding(&self.window, part, held, self.outside, Order::UNCHANGED)
    }
}

impl Tiled for Direct {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.window.need(&part.region)
    }

    /// The padded tile; on a GPU also its tables, and the spans and heights.
    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let padded = self.window.padded(&extents.output);
        let mut buffers = vec![voxels(&padded).saturating_add(cpu::BLOCK).saturating_mul(4)];
        if gpu.is_some() {
            let spans = self.footprint.rows.iter().map(|row| row.spans.len()).sum::<usize>()
                + self.footprint.count / MAX_SPAN;
            buffers.extend([Gather::table_bytes(&padded), 8 * spans + 4 * self.heights().len()]);
        }
        buffers
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let per_cell = if let Statistic::Variance = self.statistic { 0.1 } else { 0.04 };
        let mut shape = extents.output;
        shape[4] = shape[4].next_multiple_of(cpu::BLOCK);
        voxels(&shape) as f64 * per_cell * self.footprint.count as f64
            + 0.4 * voxels(&self.window.padded(&extents.output)) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        cpu::run(self, work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        if self.footprint.count > MAX_GPU_CELLS {
            return Err(Error::unfit(
                "one voxel of this footprint could take longer than a watchdog allows",
            ));
        }
        let shape = part.region.shape;
        let padded = self.window.padded(&part.region.shape);
        self.padding(part, inputs[0].cover).run_gpu(
            stream,
            4,
            inputs[0].data,
            scratch[0],
            scratch[1],
        )?;
        let mut table: Vec<_> = self.spans(padded).flatten().map(|word| word as u32).collect();
        let spans = table.len() / 2;
        let is_box = table.iter().skip(1).step_by(2).all(|&length| length == table[1]);
        let span_length = if is_box && table[1] <= MAX_UNROLLED { table[1] } else { 0 };
        table.extend(self.heights().iter().map(|height| height.to_bits()));
        stream.upload_table(scratch[2], &table)?;

        let entry = match self.statistic {
            Statistic::Mean => "footprint_mean",
            Statistic::Variance => "footprint_variance",
            Statistic::LowestRaised(_) => "lowest_raised",
        };
        let kernel = Kernel::new(entry, &[include_str!("direct.cl")], stream.limits().group_size);
        let run = if self.footprint.count <= MAX_CELLS_FOR_RUNS && shape[3] > 1 { RUN } else { 1 };
        let kernel = kernel.define("RUN", run).define("SPAN_LENGTH", span_length);
        let threads = voxels(&shape) / shape[3] * shape[3].div_ceil(run);
        let sizes = [spans, self.reference(&padded), threads].into_iter();
        let mut args = [scratch[0], output, scratch[2]].map(Arg::Buffer).to_vec();
        args.extend(sizes.chain(shape[2..].iter().chain(&padded[2..]).copied()).map(Arg::Size));
        args.push(Arg::F32(self.footprint.count as f32));
        stream.launch(
            &kernel,
            kernel.groups_for(threads),
            self.footprint.count + 4 * spans + 16,
            &args,
        )
    }
}
