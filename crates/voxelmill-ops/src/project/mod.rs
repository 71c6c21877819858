//! Projections along one axis. Integer sums are exact; float64 sums run in the order of the axis.

mod alongside;
pub mod bin;
mod cpu;
mod gpu;
mod over_data;

use voxelmill_core::{Axis, Cover, DType, Error, ImageInfo, Result, voxels};
use voxelmill_engine::contract::{
    CpuWork, Extents, GpuWork, Part, Properties, Reduction, ReductionAsSummary, Tiled, WarningFlag,
};
use voxelmill_engine::{Correction, Image};

use crate::common::keys::Order;
use crate::declare::{Call, Choice, Operation, operation};
use crate::registry::family;

family! {
    operations: [Project, bin::Bin],
    types: [Projection, bin::Binning],
}

/// Project along one axis, which may be of any length.
///
/// # Input
/// The other axes keep their spacing.
///
/// # Examples
/// ```python
/// >>> vm.project(np.array([[1, 5], [3, 2]]), "y").tolist()
/// [3, 5]
/// ```
#[operation(
    spans_time,
    ignores_axis_names,
    menus = &["filters", "light_sheet"],
    title = "Projection",
)]
pub struct Project {
    /// The axis to remove.
    #[param(start = "z", suggestions = &["z", "t"])]
    pub axis: Axis,
    /// ``max`` and ``min`` keep the type, ``sum`` has 64 bits, and ``mean`` and ``std`` (divisor n)
    /// are float32, summed in float64. ``argmax`` and ``argmin`` give the first index of the
    /// extreme, as uint32. NaN spreads, as in NumPy.
    #[param(default = Projection::Max, positional)]
    pub method: Projection,
}

impl Operation for Project {
    fn build(&self, image: &Image, _: &Call<'_>) -> Result<Image> {
        image.info().require_axis(self.axis, "project")?;
        projected(image, self.axis, self.method)
    }
}

const EQUAL_ZEROS: Correction =
    Correction { key: "equal zeros", reason: "argmax and argmin, which ordered -0 before 0" };

#[derive(Clone, Copy)]
enum Reducer {
    /// The maximum under this key order. NaN sorts highest, and so propagates as it does in NumPy.
    HighestKey(Order),
    /// The index at which that maximum first occurs.
    PlaceOfHighest(Order),
    IntegerSum,
    FloatSum,
    Mean,
    Deviation,
}

/// What a projection gives.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Projection {
    /// The maximum.
    Max,
    /// The minimum.
    Min,
    /// The sum, in 64 bits.
    Sum,
    /// The mean, in float32.
    Mean,
    /// The standard deviation with divisor n, in float32.
    Std,
    /// The first index of the maximum.
    Argmax,
    /// The first index of the minimum.
    Argmin,
}

/// How `projection` is computed for `dtype`, and the type of the result.
fn method_for(projection: Projection, dtype: DType) -> (Reducer, DType) {
    match projection {
        Projection::Max => (Reducer::HighestKey(Order::ascending(dtype)), dtype),
        Projection::Min => (Reducer::HighestKey(Order::descending(dtype)), dtype),
        Projection::Sum if dtype.is_float() => (Reducer::FloatSum, DType::F64),
        Projection::Sum if dtype.is_signed_integer() || dtype == DType::Bool => {
            (Reducer::IntegerSum, DType::I64)
        }
        Projection::Sum => (Reducer::IntegerSum, DType::U64),
        Projection::Mean => (Reducer::Mean, DType::F32),
        Projection::Std => (Reducer::Deviation, DType::F32),
        Projection::Argmax => (Reducer::PlaceOfHighest(Order::ascending(dtype)), DType::U32),
        Projection::Argmin => (Reducer::PlaceOfHighest(Order::descending(dtype)), DType::U32),
    }
}

pub fn projected(image: &Image, axis: Axis, statistic: Projection) -> Result<Image> {
    let source = image.info();
    let dtype = source.dtype;
    let (method, result) = method_for(statistic, dtype);
    let length = source.shape[axis.index()];
    let mut info = source.with_dtype(result).without_axis(axis);
    info.is_labels = source.is_labels && matches!(method, Reducer::HighestKey(_));
    if length == 0 && voxels(&info.shape) > 0 {
        return Err(Error::input(format!(
            "project: axis {axis} is empty, so there is nothing to project. Check the slice before it."
        )));
    }
    if matches!(method, Reducer::PlaceOfHighest(_)) && u32::try_from(length).is_err() {
        return Err(Error::input(format!(
            "project: axis {axis} is too long for uint32 indices. Slice it first."
        )));
    }
    info.project_coverage(axis);
    if let Some(result) = over_data::over_data(image, axis, statistic, &info)? {
        return Ok(result);
    }
    let step = ProjectTiles { axis, length: length.max(1), method, dtype };
    let result = Image::tiled(step, std::slice::from_ref(image), info)?;
    let has_two_zeros = dtype.is_float() && matches!(method, Reducer::PlaceOfHighest(_));
    Ok(if has_two_zeros { result.corrected(EQUAL_ZEROS) } else { result })
}

struct ProjectTiles {
    axis: Axis,
    length: usize,
    method: Reducer,
    dtype: DType,
}

impl ProjectTiles {
    /// The number of voxels after the projected axis, in C order.
    fn inner(&self, part: &Part) -> usize {
        part.region.shape[self.axis.index()..].iter().product()
    }

    fn state_bytes(&self) -> usize {
        match self.method {
            Reducer::HighestKey(_) => self.dtype.size(),
            Reducer::FloatSum | Reducer::Mean => 8,
            Reducer::IntegerSum | Reducer::PlaceOfHighest(_) => 16,
            Reducer::Deviation => 24,
        }
    }

    fn reciprocal_count(&self) -> f64 {
        1.0 / self.length as f64
    }

    /// Whether a mean's or a deviation's sums are whole numbers that float64 holds exactly.
    fn has_whole_sums(&self) -> bool {
        let powers = if matches!(self.method, Reducer::Deviation) { 2 } else { 1 };
        let bits = powers * 8 * self.dtype.size() as u32 + self.length.ilog2() + 1;
        !self.dtype.is_float() && bits <= f64::MANTISSA_DIGITS
    }
}

impl Tiled for ProjectTiles {
    fn describe(&self) -> String {
        format!("projection along {}", self.axis)
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.with_range(self.axis.index(), part.steps.clone()).into()
    }

    fn properties(&self) -> Properties {
        let reduction = Reduction { steps: self.length, state_bytes: self.state_bytes() };
        let warning_flag = match self.method {
            Reducer::IntegerSum => WarningFlag::clipped(
                "Some sums do not fit 64 bits and were clipped. Convert to float64 first, or use the mean.",
            ),
            _ => WarningFlag::Unused,
        };
        Properties { warning_flag, ..Properties::reducing(reduction) }
    }

    fn as_summary(&self, info: &ImageInfo) -> Option<ReductionAsSummary> {
        alongside::extremum(self, info)
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        0.3 * voxels(&extents.inputs[0]) as f64 + voxels(&extents.output) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        cpu::project(self, work);
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        gpu::project(self, work)
    }
}
