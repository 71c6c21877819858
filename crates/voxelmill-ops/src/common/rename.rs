//! Giving axes other names, where that leaves the voxels in their order.

use voxelmill_core::{Cover, ImageInfo, Region, Result};
use voxelmill_device::Limits;
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::edge::table_entry;
use super::gather::Gather;
use super::keys::Order;

/// `image` as `info` describes it. Each of `moves` is an axis's new index and its old one.
pub fn rename_axes(image: &Image, moves: &[(usize, usize)], info: ImageInfo) -> Result<Image> {
    let rename = Rename { moves: moves.to_vec(), element: info.dtype.size() };
    Image::tiled(rename, std::slice::from_ref(image), info)
}

struct Rename {
    moves: Vec<(usize, usize)>,
    element: usize,
}

impl Tiled for Rename {
    fn describe(&self) -> String {
        "renaming axes".into()
    }

    fn need(&self, _: usize, Part { region, .. }: &Part) -> Cover {
        let vacate = |need: Region, &(new, _): &(usize, usize)| need.with_range(new, 0..1);
        let fill =
            |need: Region, &(new, old): &(usize, usize)| need.with_range(old, region.range(new));
        self.moves.iter().fold(self.moves.iter().fold(*region, vacate), fill).into()
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.map(|_| Gather::table_bytes(&extents.inputs[0])).into_iter().collect()
    }

    fn only_moves(&self) -> bool {
        true
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        work.output.copy_from_slice(&work.inputs[0].data[..work.output.len()]);
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let input = work.inputs[0].cover.shape();
        let tables = input.map(|length| (0..length).map(table_entry).collect());
        let copy = Gather { tables, input, outside: 0, order: Order::UNCHANGED };
        copy.run_gpu(work.stream, self.element, work.inputs[0].data, work.output, work.scratch[0])
    }
}
