//! Launching the kernels that find one tile's components.

use voxelmill_core::{Result, Shape};
use voxelmill_device::{Arg, Kernel, Slot, Stream};
use voxelmill_engine::contract::GpuWork;

use super::{Components, Packing, X, Y, Z};
use crate::segment::piece::{self, PIECE_CL};

const FILES: &[&str] = &[PIECE_CL, include_str!("components.cl"), include_str!("one_tile.cl")];

/// A tile's runs on a device.
pub struct DeviceRuns<'a> {
    pub stream: &'a mut Stream,
    pub packing: Packing,
    /// The kernels' `found`, `starts`, `before` and `group_runs`.
    buffers: [Slot; 4],
}

impl<'a> DeviceRuns<'a> {
    /// Finds the runs of the tile in `input`, and joins those that touch.
    pub fn join(
        prepass: &Components,
        shape: &Shape,
        input: Slot,
        buffers: [Slot; 4],
        stream: &'a mut Stream,
    ) -> Result<Self> {
        let packing = prepass.packing(shape);
        let mut runs = Self { stream, packing, buffers };
        let mask = [
            Arg::Buffer(input),
            Arg::Size(packing.width),
            Arg::Size(packing.rows_per_mask),
            Arg::U64(prepass.significant_bits()),
            Arg::Size(prepass.is_inverted().into()),
        ];
        runs.launch(&runs.kernel("pack_rows", prepass.dtype.size()), packing.words(), 1, &mask)?;
        runs.sum_groups()?;
        runs.for_each_word("start_sets", &[])?;
        if prepass.connectivity > 0 {
            let volume = [shape[Z], shape[Y], prepass.connectivity].map(Arg::Size);
            let rows = prepass.earlier_rows().filter(|row| row.dz == 0 || shape[Z] > 1).count();
            runs.launch(&runs.kernel("join_runs", 1), packing.words(), rows, &volume)?;
        }
        Ok(runs)
    }

    /// For an input or output whose elements have `element_bytes`.
    pub fn kernel(&self, entry: &'static str, element_bytes: usize) -> Kernel {
        piece::kernel(entry, FILES, self.stream.limits().group_size)
            .define("ELEMENT", format_args!("u{}", 8 * element_bytes))
    }

    /// `more` are the arguments after `TILE_PARAMETERS`.
    pub fn launch(
        &mut self,
        kernel: &Kernel,
        threads: usize,
        cost: usize,
        more: &[Arg],
    ) -> Result<()> {
        let sizes = [self.packing.words(), self.packing.words_per_row].map(Arg::Size);
        let args = [&self.buffers.map(Arg::Buffer)[..], &sizes, more].concat();
        self.stream.launch(kernel, kernel.groups_for(threads), cost, &args)
    }

    pub fn for_each_word(&mut self, entry: &'static str, more: &[Arg]) -> Result<()> {
        self.launch(&self.kernel(entry, 1), self.packing.words(), 1, more)
    }

    /// Turns each group's count into the count before it.
    pub fn sum_groups(&mut self) -> Result<()> {
        let [found, .., group_runs] = self.buffers;
        // A listed run takes three words beside its parent.
        let room = self.packing.max_runs().saturating_sub(piece::list_words(self.packing.rows, 0));
        let kernel = self.kernel("sum_groups", 1);
        piece::tally(&kernel, self.stream, [found, group_runs], self.packing.words(), room / 4)
    }
}

pub fn run(prepass: &Components, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, scratch, stream, .. } = work;
    let buffers = [output, scratch[0], scratch[1], scratch[2]];
    DeviceRuns::join(prepass, &part.region.shape, inputs[0].data, buffers, stream)?
        .for_each_word("list_parents", &[Arg::Size(part.region.start[X])])
}
