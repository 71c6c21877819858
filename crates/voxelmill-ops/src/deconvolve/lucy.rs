//! Richardson–Lucy with any back projector, on a tile and its halo.

use std::sync::Arc;

use voxelmill_core::{Cover, Result};
use voxelmill_engine::contract::{Extents, Part};
use xxhash_rust::xxh3::Xxh3;

use super::frame::{Domain, Frame, Unit, domain_of, lengths, spatial};
use super::volume::Volume;
use super::workspace::{Filter, Footprint, Levels, Routine, Step, Workspace, product};

pub const DATA: usize = 0;
pub const ESTIMATE: usize = 1;
/// With acceleration: the last result before it was extrapolated, and the last two changes.
pub const LATEST: usize = 2;
pub const CHANGES: [usize; 2] = [3, 4];
pub const ACCELERATED_FIELDS: usize = 5;

pub struct Channel {
    /// The folded PSF, then the kernel to correlate the ratio with if that is another.
    pub kernels: Vec<Volume>,
    /// How far this channel's data is extended. Beyond that its estimate stays zero.
    pub extension: [usize; 3],
    pub background: f32,
}

/// What is to be deconvolved, and with what.
pub struct Problem {
    pub name: String,
    pub frame: Frame,
    /// One per channel, or one for all.
    pub channels: Vec<Channel>,
    pub iterations: usize,
}

impl Problem {
    pub fn kernels_hash(&self) -> u128 {
        let mut hash = Xxh3::new();
        for Channel { kernels, .. } in &self.channels {
            for kernel in kernels {
                hash.update(bytemuck::cast_slice(&[kernel.shape, [kernels.len(); 3]]));
                hash.update(bytemuck::cast_slice(&kernel.values));
            }
        }
        hash.digest128()
    }

    pub fn footprint(&self, domain: [usize; 3], fields: usize) -> Footprint {
        let (layout, kernel_shape) =
            (self.frame.layout(domain), self.frame.fold(self.frame.kernel));
        Footprint { layout, fields, kernels: self.channels[0].kernels.len(), kernel_shape, taps: 0 }
    }

    /// Makes the workspace ready for a unit, and loads the data from the first input into `fields`.
    pub fn begin(
        &self,
        workspace: &mut dyn Workspace,
        held: &Cover,
        unit: Unit,
        domain: &Domain,
        fields: &[usize],
    ) -> Result<()> {
        let index = unit.c.min(self.channels.len() - 1);
        let Channel { kernels, extension, background } = &self.channels[index];
        workspace.prepare(self.frame.layout(lengths(domain)), kernels, index)?;
        let levels = Levels { background: *background, least: 0.0, outside: 0.0 };
        let lookup = self.frame.image_lookup(held, unit, domain, levels, *extension);
        fields.iter().try_for_each(|&field| workspace.load(0, &lookup, field))
    }

    /// One iteration from the estimate in the spectrum, which ends with `step` on `field`.
    pub fn iterate(
        &self,
        workspace: &mut dyn Workspace,
        step: Step,
        field: usize,
        continues: bool,
    ) -> Result<()> {
        workspace.filter(Filter {
            kernel: 0,
            mirrored: false,
            step: Step::Ratio,
            field: DATA,
            continues: true,
        })?;
        let kernel = self.channels[0].kernels.len() - 1;
        workspace.filter(Filter { kernel, mirrored: true, step, field, continues })
    }

    /// Replaces a copy of the estimate in `field` by what an iteration adds to it.
    pub fn find_change(&self, workspace: &mut dyn Workspace, field: usize) -> Result<()> {
        workspace.transform(ESTIMATE)?;
        self.iterate(workspace, Step::Change, field, false)
    }
}

/// Biggs and Andrews's step factor, from how well the last two changes agree.
pub fn step_factor([cross, square]: [f64; 2]) -> f32 {
    let factor = cross / square;
    if factor.is_finite() { factor.clamp(0.0, 1.0) as f32 } else { 0.0 }
}

pub struct Lucy {
    pub problem: Arc<Problem>,
    pub halo: [usize; 3],
    /// Takes the step factor from the domain, so the halo must reach over the whole volume.
    pub accelerates: bool,
}

impl Lucy {
    fn plain(&self, workspace: &mut dyn Workspace) -> Result<()> {
        workspace.transform(ESTIMATE)?;
        let mut left = (0..self.problem.iterations).rev();
        left.try_for_each(|left| self.problem.iterate(workspace, Step::Update, ESTIMATE, left > 0))
    }

    fn accelerated(&self, workspace: &mut dyn Workspace) -> Result<()> {
        let [mut newer, mut older] = CHANGES;
        for iteration in 0..self.problem.iterations {
            self.problem.find_change(workspace, newer)?;
            let goes_on = (1..self.problem.iterations - 1).contains(&iteration);
            let factor =
                if goes_on { step_factor(workspace.correlate(newer, older)?) } else { 0.0 };
            workspace.extrapolate([ESTIMATE, LATEST, newer, older], factor)?;
            (newer, older) = (older, newer);
        }
        Ok(())
    }
}

impl Routine for Lucy {
    fn describe(&self) -> String {
        self.problem.name.clone()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        let frame = &self.problem.frame;
        frame.need(&part.region, &frame.around(&domain_of(&part.region), self.halo))
    }

    fn footprint(&self, extents: Extents<'_>) -> Footprint {
        let fields = if self.accelerates { ACCELERATED_FIELDS } else { 2 };
        self.problem.footprint(self.problem.frame.largest_domain(extents, self.halo), fields)
    }

    fn kernels_hash(&self) -> Option<u128> {
        Some(self.problem.kernels_hash())
    }

    /// With acceleration every tile repeats the whole unit, and saves only its share of the output.
    /// A tile of less than half is made to save nothing, so that passes are taken instead.
    fn deterrent(&self, extents: Extents<'_>) -> usize {
        let frame = &self.problem.frame;
        let [tile, unit] =
            [spatial(&extents.output), frame.image].map(|shape| product(&frame.fold(shape)));
        if self.accelerates && tile < unit / 2 { product(&[unit, size_of::<f32>()]) } else { 0 }
    }

    fn filters(&self) -> usize {
        2 * self.problem.iterations
    }

    fn units(&self, extents: Extents<'_>) -> usize {
        product(&self.problem.frame.unit_counts(&extents.output))
    }

    fn run(&self, part: &Part, held: &[&Cover], workspace: &mut dyn Workspace) -> Result<()> {
        let (frame, inner) = (&self.problem.frame, domain_of(&part.region));
        let domain = frame.around(&inner, self.halo);
        for (nth, unit) in frame.units(&part.region) {
            if self.accelerates {
                self.problem.begin(
                    workspace,
                    held[0],
                    unit,
                    &domain,
                    &[DATA, ESTIMATE, LATEST, CHANGES[0]],
                )?;
                self.accelerated(workspace)?;
            } else {
                self.problem.begin(workspace, held[0], unit, &domain, &[DATA, ESTIMATE])?;
                self.plain(workspace)?;
            }
            workspace.store(ESTIMATE, frame.window(&inner, &domain), nth)?;
        }
        Ok(())
    }
}
