//! The step that floods a box of cells.

use voxelmill_core::{Cover, Error, Region, Result, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};
use voxelmill_engine::{StridedBox, copy_box};

use super::lattice::{Frame, Lattice, WORD};
use super::{Flood, Rule, cpu, gpu};
use crate::segment::Z;

/// More than the inputs, buffers and output of a call take together.
const BYTES_PER_VOXEL: usize = 48;

pub enum Goal {
    /// The labels or the levels.
    Result,
    /// The same, for a GPU that holds the whole image.
    InOneTile,
    /// The cells' records. If the dirty cells are listed, a tile with none keeps its records.
    Faces(Option<Vec<[usize; 4]>>),
}

/// Its inputs are those of the rule, and then the records if the lattice has faces.
pub struct Solve {
    pub flood: Flood,
    pub lattice: Lattice,
    pub goal: Goal,
    /// How many inputs come before the records.
    pub images: usize,
}

impl Solve {
    pub fn gives_faces(&self) -> bool {
        matches!(self.goal, Goal::Faces(_))
    }

    pub fn has_mask(&self) -> bool {
        self.images == 3
    }

    pub fn frame(&self, region: &Region) -> Frame {
        self.lattice.frame(&match self.goal {
            Goal::Result => self.lattice.cells_of(region),
            Goal::InOneTile => Region::whole(self.lattice.faces().shape),
            Goal::Faces(_) => *region,
        })
    }

    /// The bytes of a buffer that is never used. Each piece of a cell solves all of that cell, so
    /// this takes up the room that the planner would gain from such pieces.
    fn ballast(&self, extents: Extents<'_>) -> usize {
        if self.gives_faces() {
            return BYTES_PER_VOXEL * (self.lattice.record_words() - extents.output[WORD]);
        }
        // A tile of a cell's size lies in two cells along each axis.
        let least = |cells: usize| {
            let length =
                |axis: usize| self.lattice.image[Z + axis].min(cells * self.lattice.cell[axis]);
            (0..3).map(length).fold(1, usize::saturating_mul)
        };
        let held = least(2).saturating_sub(voxels(&extents.inputs[0]));
        let output = least(1).saturating_sub(voxels(&extents.output));
        held.saturating_add(output).saturating_mul(BYTES_PER_VOXEL)
    }

    fn is_clean(&self, region: &Region) -> bool {
        let Goal::Faces(Some(dirty)) = &self.goal else { return false };
        !dirty.iter().any(|cell| (0..WORD).all(|axis| region.range(axis).contains(&cell[axis])))
    }
}

impl Tiled for Solve {
    fn describe(&self) -> String {
        self.flood.name.into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        let frame = self.frame(&part.region);
        match (input < self.images, self.is_clean(&part.region)) {
            (true, false) => frame.held,
            (true, true) => Region { shape: [1; 5], ..frame.held },
            (false, false) => frame.around,
            (false, true) => part.region,
        }
        .into()
    }

    fn properties(&self) -> Properties {
        let is_whole = matches!(self.goal, Goal::InOneTile);
        Properties::placed(if is_whole { Placement::GpuOnly } else { Placement::Anywhere })
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let held = &extents.inputs[0];
        let mut sizes =
            if gpu.is_some() { gpu::scratch(self, held) } else { cpu::scratch(self, held) };
        sizes.push(self.ballast(extents).max(1));
        sizes
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let each = if self.flood.rule == Rule::Watershed { 100.0 } else { 40.0 };
        each * voxels(&extents.inputs[0]) as f64
    }

    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        cpu::queue_bytes(&extents.inputs[0])
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        if self.is_clean(&work.part.region) {
            work.output.copy_from_slice(&work.inputs[self.images].data[..work.output.len()]);
            return Ok(());
        }
        cpu::run(self, work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let shape = work.part.region.shape;
        if matches!(self.goal, Goal::InOneTile) && shape != self.lattice.image {
            return Err(Error::unfit("it needs the whole image at once"));
        }
        if self.is_clean(&work.part.region) {
            let [from, to] = [work.inputs[self.images].data, work.output]
                .map(|slot| StridedBox::dense(slot, &shape));
            return copy_box(work.stream, from, to, shape, size_of::<u32>());
        }
        gpu::run(self, work)
    }
}
