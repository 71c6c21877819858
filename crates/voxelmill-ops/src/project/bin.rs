//! Binning. Along one axis it is a projection of each run of `factor` voxels.

use voxelmill_core::{Axis, Cover, Region, Resampling, Result, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Properties, Tiled};

use super::{ProjectTiles, Projection, Reducer, method_for};
use crate::declare::{Call, Choice, Operation, operation};
use crate::params::{Sizes, Unit};

/// How a block of voxels is combined.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binning {
    /// The mean, in float32.
    Mean,
    /// The sum, in 64 bits.
    Sum,
    /// The maximum.
    Max,
    /// The minimum.
    Min,
}

/// Combine each block of voxels into one. What is left over at the far edges is dropped.
///
/// # Examples
/// ```python
/// >>> vm.bin(np.array([1, 2, 3, 5, 9]), 2).tolist()
/// [1.5, 4.0]
/// ```
#[operation]
pub struct Bin {
    /// A block's size: for every spatial axis, in array order, or by name, which may include ``t``.
    pub factor: Sizes,
    /// The result's type is that of `project`.
    #[param(default = Binning::Mean, positional)]
    pub method: Binning,
    /// The unit of the factor. µm are rounded to whole pixels.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for Bin {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let source = image.info();
        let factors = self
            .factor
            .in_voxels(self.unit, source, call.blame("factor"))?
            .map(|factor| factor.max(1));
        if factors.iter().zip(source.shape).any(|(&factor, length)| (1..factor).contains(&length)) {
            let lengths = source.axes.pick(&source.shape);
            return Err(call.refuse(
                "factor",
                &format!("at most the lengths of \"{}\", {lengths:?}", source.axes),
            ));
        }
        if source.is_labels && self.method == Binning::Mean && !call.is_from_recipe() {
            return Err(
                call.refuse("method", "max or min for labels, whose numbers cannot be averaged")
            );
        }
        let projection = match self.method {
            Binning::Mean => Projection::Mean,
            Binning::Sum => Projection::Sum,
            Binning::Max => Projection::Max,
            Binning::Min => Projection::Min,
        };
        // Even if no axis is binned, one pass is needed to convert to the method's output type.
        let is_binned =
            |axis: &Axis| factors[axis.index()] > 1 || (factors == [1; 5] && *axis == Axis::X);
        Axis::ALL.into_iter().filter(is_binned).try_fold(image.clone(), |image, axis| {
            let index = axis.index();
            let factor = factors[axis.index()];
            let dtype = image.info().dtype;
            let (method, result) = method_for(projection, dtype);
            let mut info = image.info().with_dtype(result);
            info.is_labels = image.info().is_labels && matches!(method, Reducer::HighestKey(_));
            info.shape[index] /= factor;
            if let Some(spacing) = &mut info.spacing[index] {
                let distance = (factor - 1) as f64 / 2.0 * *spacing;
                info.origin[index] += distance;
                info.inset[index] += distance;
                *spacing *= factor as f64;
            }
            info.stretch_geometry(axis, factor as f64);
            let blocks = Axis::SPATIAL.map(|other| if other == axis { factor as f64 } else { 1.0 });
            info.resample_coverage(&Resampling::of_blocks(blocks, &info.shape));
            let runs = ProjectTiles { axis: Axis::Y, length: factor, method, dtype };
            Image::tiled(BinTiles { axis: index, runs }, &[image], info)
        })
    }
}

struct BinTiles {
    axis: usize,
    /// Projects the input, seen as `[run][factor][inner]`.
    runs: ProjectTiles,
}

impl BinTiles {
    fn as_runs(&self, part: &Part) -> Part {
        let (outer, inner) = part.region.shape.split_at(self.axis + 1);
        let shape = [1, 1, outer.iter().product(), 1, inner.iter().product()];
        Part { region: Region::whole(shape), steps: 0..self.runs.length }
    }
}

impl Tiled for BinTiles {
    fn describe(&self) -> String {
        "binning".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        let range = part.region.range(self.axis);
        let factor = self.runs.length;
        part.region.with_range(self.axis, range.start * factor..range.end * factor).into()
    }

    fn scratch(&self, extents: Extents<'_>, _: Option<Limits>) -> Vec<usize> {
        vec![voxels(&extents.output).saturating_mul(self.runs.state_bytes())]
    }

    fn properties(&self) -> Properties {
        Properties { warning_flag: self.runs.properties().warning_flag, ..Properties::default() }
    }

    fn run_cpu(&self, mut work: CpuWork<'_>) -> Result<()> {
        let part = self.as_runs(work.part);
        let state = work.scratch.remove(0);
        self.runs.run_cpu(CpuWork { part: &part, state, ..work })
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let part = self.as_runs(work.part);
        self.runs.run_gpu(GpuWork { part: &part, state: Some(work.scratch[0]), ..work })
    }
}
