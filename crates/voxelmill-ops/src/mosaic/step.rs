//! Fusing as a step of the graph, with each tile as an input.

use voxelmill_core::{Cover, DType, Result, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use super::blend::{Blender, Share, taps};
use super::fuse::Blend;
use crate::common::element::kernel_type;
use crate::geometry::FIXED_CL;

/// Whether float32 holds every value of the type, so that a GPU can blend it.
pub fn has_kernels(dtype: DType) -> bool {
    matches!(dtype, DType::Bool | DType::U8 | DType::U16 | DType::F32)
}

impl Tiled for Blender {
    fn describe(&self) -> String {
        format!("fusing {} tiles", self.tiles.len())
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.share(input, &part.region).map_or_else(Cover::default, |share| share.needed.into())
    }

    fn properties(&self) -> Properties {
        let placement =
            if has_kernels(self.dtype) { Placement::Anywhere } else { Placement::Callback };
        Properties { is_irregular: true, ..Properties::placed(placement) }
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let sizes = [8 * voxels(&extents.output), 4 * (12 + 16 * extents.output[1])];
        if gpu.is_some() && has_kernels(self.dtype) { sizes.into() } else { Vec::new() }
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        5.0 * voxels(&extents.output) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let with_pixels = |share: Share| {
            let pixels = work.inputs[share.tile].data;
            (share, pixels)
        };
        let shares: Vec<_> = self.shares(&work.part.region).into_iter().map(with_pixels).collect();
        self.fill(&work.part.region, &shares, work.output, work.cancel)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part: Part { region, .. }, stream, .. } = work;
        let group = stream.limits().group_size;
        let kernel = |entry, from: DType| {
            Kernel::new(entry, &[FIXED_CL, include_str!("blend.cl")], group)
                .define("FROM", kernel_type(from))
                .define("TO", kernel_type(self.dtype))
                .define("HIGHEST", if self.dtype.size() == 1 { "255.0f" } else { "65535.0f" })
                .define("SHADED", u8::from(!self.shading.is_empty()))
                .define("NEAREST", u8::from(self.blend == Blend::Nearest))
                .define("MAXIMUM", u8::from(self.blend == Blend::Max))
        };
        let [sums, table] = [work.scratch[0], work.scratch[1]];
        let count = region.voxels();
        let clear = kernel("clear_sums", self.dtype);
        stream.launch(
            &clear,
            clear.groups_for(2 * count),
            1,
            &[Arg::Buffer(sums), Arg::Size(2 * count)],
        )?;
        let shading = self.shading.get(region.range(1)).unwrap_or_default();
        for Share { tile, covered, needed } in self.shares(region) {
            let position = self.layout.positions[tile];
            let mut numbers = Vec::new();
            let mut sizes = vec![covered.voxels(), region.shape[1], self.has_gaps[tile].into()];
            let mut cost = 1;
            for (axis, position) in (2..).zip(position) {
                let taps = taps(position);
                numbers.extend(
                    (0..4).map(|tap| taps.get(tap).map_or(0.0, |&(_, weight)| weight as f32)),
                );
                let start = covered.start[axis] - position.round() as usize;
                let first = (start - needed.start[axis] + 2).saturating_add_signed(taps[0].0);
                sizes.extend([
                    covered.shape[axis],
                    covered.start[axis] - region.start[axis],
                    region.shape[axis],
                ]);
                sizes.extend([
                    start,
                    self.tiles[tile].shape[axis],
                    first,
                    needed.shape[axis],
                    taps.len(),
                ]);
                cost *= taps.len();
            }
            numbers.extend(shading.iter().flat_map(|own| own.to_row()).map(|number| number as f32));
            stream.upload_table(table, &numbers)?;
            let mut args = [work.inputs[tile].data, sums, table].map(Arg::Buffer).to_vec();
            args.extend(sizes.into_iter().map(Arg::Size));
            let add = kernel("add_tile", self.tiles[tile].dtype);
            stream.launch(&add, add.groups_for(covered.voxels()), 8 + cost, &args)?;
        }
        let store = kernel("store_means", self.dtype);
        stream.launch(
            &store,
            store.groups_for(count),
            1,
            &[Arg::Buffer(sums), Arg::Buffer(work.output), Arg::Size(count)],
        )
    }
}
