//! A flood in one pass, where it cannot leave objects of a known size.
//!
//! A tile's halo then holds the whole of each object that reaches into the tile. So the tile and its
//! halo are solved as if they were the image. Objects that the halo cuts come out wrong, but they
//! lie outside the tile.

use voxelmill_core::{Cover, ImageInfo, Result, Shape};
use voxelmill_device::Limits;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::lattice::Lattice;
use super::solve::{Goal, Solve};
use super::{Flood, cpu, gpu};
use crate::segment::with_halo;

pub struct Confined {
    pub flood: Flood,
    pub halo: [usize; 3],
    /// How many inputs it has.
    pub images: usize,
}

impl Confined {
    /// The step that floods an image of `shape`.
    fn solve(&self, shape: Shape) -> Solve {
        let result = ImageInfo { shape, ..self.flood.result.clone() };
        let flood = Flood { result, ..self.flood };
        let lattice = Lattice::of_one_cell(shape);
        Solve { flood, lattice, goal: Goal::Result, images: self.images }
    }

    /// The step for `part` with its halo, and the place of `part` within that.
    fn localized(&self, part: &Part) -> (Solve, Part) {
        let held = with_halo(&part.region, self.halo, &self.flood.shape());
        let region = part.region.relative_to(&held.start);
        (self.solve(held.shape), Part { region, ..part.clone() })
    }
}

impl Tiled for Confined {
    fn describe(&self) -> String {
        self.flood.name.into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        with_halo(&part.region, self.halo, &self.flood.shape()).into()
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let held = &extents.inputs[0];
        let solve = self.solve(*held);
        if gpu.is_some() { gpu::scratch(&solve, held) } else { cpu::scratch(&solve, held) }
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        self.solve(extents.inputs[0]).cost(extents)
    }

    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        cpu::queue_bytes(&extents.inputs[0])
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let (solve, part) = self.localized(work.part);
        let scratch = work.scratch.into_iter().map(|buffer| &mut *buffer).collect();
        cpu::run(&solve, CpuWork { part: &part, scratch, ..work })
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let (solve, part) = self.localized(work.part);
        gpu::run(&solve, GpuWork { part: &part, ..work })
    }
}
