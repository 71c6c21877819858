//! Finding each voxel's nearest site, one axis after another.
//!
//! Along a line, each site's costs form a parabola, and the answer is their lower envelope
//! (Meijster, Roerdink and Hesselink, 2000). Of equally near sites, the first along the line wins.

use std::array::from_fn;

use voxelmill_core::{Cover, Error, Region, Result, Shape, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use super::metric::Metric;
use super::{cpu, gpu};
use crate::segment::{X, Z, with_halo};

/// The cost of a voxel that has no site yet.
pub const NO_SITE: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum Goal {
    /// The input is each voxel's offset along x to a site, and the output its distance.
    Distances,
    /// The sites are the voxels with none of the `significant` bits. Only for a GPU that holds the
    /// whole image.
    DistancesInMask { element: usize, significant: u64 },
    /// Labelled voxels are the sites, and the output is the nearest one's label.
    Labels { element: usize, highest_cost: u64 },
}

pub struct Nearest {
    pub name: String,
    pub goal: Goal,
    pub metric: Metric,
    /// Along z, y and x, how far away a site can matter. Zero skips the axis.
    pub reach: [usize; 3],
    pub shape: Shape,
}

/// The search along the middle axis of an array `[outer][from_length][inner]`.
pub struct Sweep {
    pub outer: usize,
    pub from_length: usize,
    pub inner: usize,
    /// The outputs start at this position of the input.
    pub shift: usize,
    pub to_length: usize,
    pub reach: usize,
    pub weight: u64,
}

impl Nearest {
    pub fn held(&self, region: &Region) -> Region {
        with_halo(region, self.reach, &self.shape)
    }

    /// Each sweep leaves out the halo along its own axis. A GPU needs at least one, so one of no reach
    /// may stand in.
    pub fn sweeps(&self, region: Region) -> impl Iterator<Item = Sweep> {
        let held = self.held(&region);
        let is_swept =
            |&axis: &usize| self.reach[axis - Z] > 0 || axis == X && self.reach == [0; 3];
        (Z..=X).filter(is_swept).map(move |axis| Sweep {
            outer: region.shape[..axis].iter().product(),
            from_length: held.shape[axis],
            inner: held.shape[axis + 1..].iter().product(),
            shift: region.start[axis] - held.start[axis],
            to_length: region.shape[axis],
            reach: self.reach[axis - Z],
            weight: self.metric.weights[axis - Z],
        })
    }

    /// Whether the result needs to know which site is nearest, and not only its distance.
    pub fn tracks_sites(&self) -> bool {
        matches!(self.goal, Goal::Labels { .. })
    }
}

impl Tiled for Nearest {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.held(&part.region).into()
    }

    fn properties(&self) -> Properties {
        let is_whole = matches!(self.goal, Goal::DistancesInMask { .. });
        Properties::placed(if is_whole { Placement::GpuOnly } else { Placement::Anywhere })
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        if gpu.is_some() { gpu::scratch(self, extents) } else { cpu::scratch(self, extents) }
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let before = |axis: usize| {
            let lengths = |other| if other < axis { extents.output } else { extents.inputs[0] };
            voxels(&from_fn(|other| lengths(other)[other])) as f64
        };
        let sweeps = (Z..=X).filter(|axis| self.reach[axis - Z] > 0);
        2.0 * before(Z) + 8.0 * sweeps.map(before).sum::<f64>()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        cpu::run(self, work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        if matches!(self.goal, Goal::DistancesInMask { .. }) && work.part.region.shape != self.shape
        {
            return Err(Error::unfit("it needs the whole image at once"));
        }
        gpu::run(self, work)
    }
}
