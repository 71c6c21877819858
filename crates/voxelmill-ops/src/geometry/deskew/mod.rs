//! Deskewing light-sheet stacks.
//!
//! The camera axis that runs up the sheet is `u`; the other, `v`, is never resampled.

mod cpu;
mod mapping;

use voxelmill_core::{Cover, DType, Error, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use self::cpu::deskew;
use self::mapping::Mapping;
use super::acquisition::{Skew, WithGeometry};
use super::fixed::FIXED_CL;
use super::pixel::{Types, convert, with_types};
use super::{X, Y, Z};
use crate::declare::{Call, Operation, operation};
use crate::fill::is_unsigned;
use crate::recipe::Record;

/// Deskew a light-sheet stack.
///
/// What is left out comes from the image's geometry and spacing, and is never guessed. A crop or a
/// projection of a lazy result computes only what it needs.
///
/// # Input
/// The raw stack, with the scan along ``z``.
///
/// # Examples
/// ```python
/// >>> raw = np.ones((40, 8, 20), np.uint16)
/// >>> vm.deskew(raw, angle=30, step=0.3, pixel_size=0.15, skew="x").shape
/// (10, 8, 97)
/// ```
#[operation(keeps_range, moves, menus = &["light_sheet"], title = "Deskew")]
pub struct Deskew {
    /// Degrees between the sheet and the coverslip, up to 90.
    #[param(above = 0, max = 90, label = "Angle (°)")]
    #[param(expected = "above 0 and at most 90 degrees (for the other direction, set reverse)")]
    pub angle: Option<f64>,
    /// How far the stage moves between planes, in µm.
    #[param(above = 0, expected = "a positive number of µm", label = "Step (µm)")]
    pub step: Option<f64>,
    /// The camera's pixel in the sample, in µm.
    #[param(above = 0, expected = "a positive number of µm", label = "Pixel (µm)")]
    pub pixel_size: Option<f64>,
    /// The camera axis that runs up the sheet.
    #[param(label = "Skew axis")]
    pub skew: Option<Skew>,
    /// Whether the planes were taken in the opposite order.
    #[param(advanced)]
    pub reverse: Option<bool>,
    /// Whether the objective moved in place of the sample, so that the planes have no shear.
    #[param(label = "Objective scan", advanced)]
    pub objective: Option<bool>,
    /// True gives the view from the coverslip in cubic voxels, by orthogonal interpolation, with
    /// pyclesperanto's shape and orientation. False undoes only the shear, as pycudadecon does.
    #[param(default = true, label = "Coverslip view")]
    pub rotate: bool,
    /// The value where there is no data.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: f64,
    /// The result's type; the input's by default. Interpolation is in float32.
    #[param(label = "Type", advanced, suggestions = &["uint8", "uint16", "float32"])]
    pub dtype: Option<DType>,
}

impl Operation for Deskew {
    fn build(&self, image: &Image, _: &Call<'_>) -> Result<Image> {
        self.shifted(image, &mut [0.0; 3])
    }
}

/// If `image` is a view from the coverslip that is not yet computed, the same view moved by `shift`
/// voxels in its one interpolation. What is left of the shift, across the sheet, stays in `shift`.
pub fn shifted_deskew(image: &Image, shift: &mut [f64; 3]) -> Result<Option<Image>> {
    let Some((record, [raw])) = Record::of(image) else { return Ok(None) };
    record
        .params::<Deskew>()
        .filter(|deskew| deskew.rotate)
        .map(|deskew| deskew.shifted(raw, shift))
        .transpose()
}

impl Deskew {
    fn shifted(&self, image: &Image, shift: &mut [f64; 3]) -> Result<Image> {
        let source = image.info();
        let Self { angle, step, pixel_size, skew, reverse, objective, .. } = *self;
        let (geometry, raw) =
            WithGeometry { angle, step, pixel_size, skew, reverse, objective }.resolve(image)?;
        if source.is_labels {
            return Err(Error::input(
                "deskew would blend labels into other labels. Deskew the image, and segment the result.",
            ));
        }
        let shift =
            [Z, geometry.skew_axis().index()].map(|axis| std::mem::take(&mut shift[axis - Z]));
        let (mapping, info) = Mapping::new(geometry, &raw, self.rotate, shift)?;
        let result = self.dtype.unwrap_or(source.dtype);
        let outside = self.cval;
        let types = Types::between(source.dtype, result, outside);
        let step = DeskewTiles { mapping, types, outside: outside as f32 };
        let input = convert(image, types.from)?;
        let mut info = info.with_dtype(types.to);
        info.set_fill_is_lowest(outside == 0.0 && is_unsigned(source.dtype));
        convert(&Image::tiled(step, &[input], info)?, result)
    }
}

/// A thread computes this many voxels along `v`, which share their taps.
const VOXELS_PER_THREAD: usize = 4;

struct DeskewTiles {
    mapping: Mapping,
    types: Types,
    outside: f32,
}

impl Tiled for DeskewTiles {
    fn describe(&self) -> String {
        "deskew".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.mapping.need(&part.region).into()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let count = voxels(&extents.output) as f64;
        let per_voxel = if self.mapping.u == X { 1.5 } else { 0.3 };
        count * (per_voxel + 5.0 / extents.output[X + Y - self.mapping.u].max(1) as f64)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        with_types!(self.types, deskew(self, work))
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let region = &work.part.region;
        let mapping = &self.mapping;
        let tile = mapping.tile(region);
        let group = work.stream.limits().group_size;
        let kernel = Kernel::new("deskew", &[FIXED_CL, include_str!("deskew.cl")], group)
            .define("PER_THREAD", VOXELS_PER_THREAD)
            .define("SKEW_X", u8::from(mapping.u == X))
            .define("ROTATES", u8::from(mapping.rotates));
        let kernel = self.types.specialise(kernel);
        let mut threads: Shape = region.shape;
        threads[X + Y - mapping.u] = threads[X + Y - mapping.u].div_ceil(VOXELS_PER_THREAD);
        let mut args = vec![Arg::Buffer(work.inputs[0].data), Arg::Buffer(work.output)];
        args.extend(
            [voxels(&threads), tile.planes, tile.length, tile.reverse.into(), tile.spare as usize]
                .into_iter()
                .chain(region.shape[Z..].iter().copied())
                .map(Arg::Size),
        );
        args.extend(tile.plane.args().into_iter().chain(tile.along.args()));
        args.extend([Arg::U64(tile.shear as u64), Arg::F32(self.outside)]);
        work.stream.launch(&kernel, kernel.groups_for(voxels(&threads)), 1, &args)
    }
}
