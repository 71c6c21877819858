//! Applies a user's function to each tile. There is no command for it, since a command line cannot
//! name a function.

mod seam;

use std::any::Any;
use std::array::from_fn;
use std::sync::{Arc, Mutex};

use voxelmill_core::host::lock;
use voxelmill_core::{
    Axes, Axis, Cover, DType, Error, ImageInfo, Layout, Region, Result, Shape, Source, View,
    ViewMut, voxels,
};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use crate::declare::{Call, Operation, operation};
use crate::matching::match_input;
use crate::params::{Several, Sizes, Unit};

/// Nanoseconds per voxel. The function's cost is unknown, so it is assumed to be that of a small
/// SciPy filter.
const VOXEL_COST: f64 = 30.0;
const CALL_COST: f64 = 300_000.0;

/// Apply the caller's function to each tile.
#[operation(by_hand)]
pub struct MapTiles {
    /// What [`holder`] gives.
    pub function: Image,
    /// Further images of the same shape.
    #[param(role = Alike)]
    pub others: Several<Image>,
    /// How far the function looks.
    pub halo: Sizes,
    /// The axes that the function sees.
    pub over: Vec<Axis>,
    /// The type of its result.
    pub dtype: DType,
    /// The memory that it takes.
    #[param(min = 0, max = 1_073_741_824)]
    pub bytes_per_voxel: usize,
    /// Whether several threads may call it at once.
    pub concurrent: bool,
    /// Whether to refuse a function that looks beyond its halo.
    #[param(default = true)]
    pub check_halo: bool,
    /// The unit of the halo.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for MapTiles {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let mut inputs = vec![image.clone()];
        for (_, other) in &self.others.0 {
            let mut other = other.clone();
            let name = format!("image {}", inputs.len());
            for (place, earlier) in inputs.iter().enumerate() {
                other = match_input(
                    call,
                    (&format!("image {place}"), earlier.info()),
                    (&name, &other),
                )?;
            }
            inputs.push(other);
        }
        let kind = |info: &ImageInfo| format!("{:?} ({})", info.axes.pick(&info.shape), info.axes);
        if let Some(other) = inputs.iter().map(Image::info).find(|other| kind(other) != kind(info))
        {
            let one = kind(info);
            let other = kind(other);
            return Err(Error::input(format!(
                "map_tiles: the images must have one shape, but are {one} and {other}."
            )));
        }
        let mut halo = self.halo.in_voxels(self.unit, info, call.blame("halo"))?;
        let mut over = Axes::default();
        for &axis in &self.over {
            info.require_axis(axis, "map_tiles: over")?;
            over = over.with(axis);
        }
        if info.axes.iter().any(|axis| halo[axis.index()] > 0 && !over.contains(axis)) {
            let expected = format!("zero along every axis but those of over=\"{over}\"");
            return Err(call.refuse("halo", &expected));
        }
        if over.contains(Axis::C) {
            halo[Axis::C.index()] = info.shape[Axis::C.index()];
        }
        let output = ImageInfo { dtype: self.dtype, is_labels: false, ..info.clone() };
        let operation = FunctionTiles {
            function: Holder::content(&self.function)?,
            inputs: inputs.iter().map(|input| input.info().clone()).collect(),
            output: output.clone(),
            halo,
            over,
            bytes_per_voxel: self.bytes_per_voxel,
            turn: (!self.concurrent).then(Mutex::default),
            unchecked: self
                .check_halo
                .then(|| Unchecked { axes: Mutex::new(over), turn: Mutex::default() }),
        };
        Image::tiled(operation, &inputs, output)
    }
}

/// Wraps a function or a network as a source that is never read, so that a recipe can list it as it
/// lists arrays.
pub struct Holder {
    content: Box<dyn Any + Send + Sync>,
    /// The source that provides the function's identity, and stores the function.
    pub stand_in: Arc<dyn Source>,
}

/// See [`Holder`].
pub fn holder(function: impl Function + 'static, stand_in: Arc<dyn Source>) -> Image {
    Holder::image::<Arc<dyn Function>>(Arc::new(function), stand_in)
}

impl Holder {
    pub fn image<T: Any + Send + Sync>(content: T, stand_in: Arc<dyn Source>) -> Image {
        Image::source(Arc::new(Self { content: Box::new(content), stand_in }))
    }

    pub(crate) fn content<T: Any + Clone>(image: &Image) -> Result<T> {
        (image.as_source())
            .and_then(|source| (&**source as &dyn Any).downcast_ref::<Self>())
            .and_then(|holder| holder.content.downcast_ref().cloned())
            .ok_or_else(|| Error::internal("an image stands for no function"))
    }
}

impl Source for Holder {
    fn info(&self) -> &ImageInfo {
        self.stand_in.info()
    }

    fn layout(&self) -> Layout {
        Layout::MEMORY
    }

    fn read(&self, _: &Region, _: ViewMut<'_>) -> Result<()> {
        Err(Error::internal("a function was read as an image"))
    }

    fn identity(&self) -> Result<Option<String>> {
        self.stand_in.identity()
    }
}

/// One tile of one input, with its halo.
pub struct Piece<'a> {
    pub info: ImageInfo,
    pub pixels: View<'a>,
}

pub trait Function: Send + Sync {
    /// The name for messages. It is not one of the operation's arguments, since renaming a function
    /// must not prevent a resume.
    fn name(&self) -> &str;

    /// Fills `output` with the box `inner` of the result, which `info` describes.
    fn call(
        &self,
        pieces: &[Piece<'_>],
        inner: &Region,
        info: ImageInfo,
        output: ViewMut<'_>,
    ) -> Result<()>;
}

struct FunctionTiles {
    function: Arc<dyn Function>,
    inputs: Vec<ImageInfo>,
    output: ImageInfo,
    halo: Shape,
    over: Axes,
    bytes_per_voxel: usize,
    /// Present if calls must not run concurrently.
    turn: Option<Mutex<()>>,
    /// The axes along which the halo has not been checked yet, if it is to be checked.
    unchecked: Option<Unchecked>,
}

struct Unchecked {
    axes: Mutex<Axes>,
    /// Held during a check.
    turn: Mutex<()>,
}

impl FunctionTiles {
    fn with_halo(&self, region: Region) -> Region {
        (0..5).fold(region, |region, axis| {
            let range = region.range(axis);
            let halo = self.halo[axis];
            let end = self.output.shape[axis].min(range.end + halo);
            region.with_range(axis, range.start.saturating_sub(halo)..end)
        })
    }

    /// The shape, halo included, that one call of the function gets for a box of `shape`.
    fn seen(&self, shape: &Shape) -> Shape {
        let is_seen = |index| self.over.iter().any(|axis| axis.index() == index);
        from_fn(|axis| if is_seen(axis) { shape[axis] } else { 1 })
    }

    /// Checks the halo on the first tile that borders another and has a non-constant result.
    /// `result` is the box `inner` of what the function gave for `pieces`.
    fn check_halo(&self, pieces: &[Piece<'_>], inner: Region, result: View<'_>) -> Result<()> {
        let Some(unchecked) = &self.unchecked else { return Ok(()) };
        let shape = pieces[0].info.shape;
        let has_seam = |axis: &Axis| {
            let index = axis.index();
            shape[index] < self.output.shape[index] && shape[index] > 2 * self.halo[index]
        };
        let is_due = || lock(&unchecked.axes).iter().any(|axis| has_seam(&axis));
        if !is_due() {
            return Ok(());
        }
        let seams = Axis::ALL.map(|axis| self.over.contains(axis) && has_seam(&axis));
        let dtype = self.output.dtype;
        let tile = seam::Tile { pieces, halo: self.halo, seams, inner, result, dtype };
        let Some(patch) = tile.informative_patch()? else { return Ok(()) };
        // Skip the check if another lane is already running it.
        if let Ok(_turn) = unchecked.turn.try_lock()
            && is_due()
        {
            tile.check(&patch, &*self.function)?;
            let mut axes = lock(&unchecked.axes);
            *axes = axes.iter().filter(|axis| !has_seam(axis)).collect();
        }
        Ok(())
    }
}

impl Tiled for FunctionTiles {
    fn describe(&self) -> String {
        format!("map_tiles of {}", self.function.name())
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.with_halo(part.region).into()
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::Callback)
    }

    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        let arrays: usize =
            self.inputs.iter().chain([&self.output]).map(|info| info.dtype.size()).sum();
        let tile = self.seen(&extents.inputs[0]);
        if self.unchecked.is_none() {
            return voxels(&tile).saturating_mul(arrays + self.bytes_per_voxel);
        }
        let seams = Axis::ALL.map(|axis| {
            let index = axis.index();
            self.over.contains(axis) && 2 * self.halo[index] + 1 < self.output.shape[index]
        });
        let mosaic = seam::mosaic_voxels(&tile, &self.halo, seams);
        mosaic.saturating_mul(2 * arrays + self.bytes_per_voxel)
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let all = voxels(&extents.inputs[0]);
        let one = voxels(&self.seen(&extents.inputs[0]));
        all as f64 * (VOXEL_COST + CALL_COST / one.max(1) as f64)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let region = work.part.region;
        let held = self.with_halo(work.part.region);
        let element = self.output.dtype.size();
        for cell in region.grid(self.seen(&region.shape)).cells() {
            let around = self.with_halo(cell);
            let pieces: Vec<_> = (work.inputs.iter().zip(&self.inputs))
                .map(|(input, info)| Piece {
                    info: ImageInfo::new(self.over, around.shape, info.dtype),
                    pixels: View::dense(input.data, held.shape, info.dtype.size())
                        .window(&around.relative_to(&held.start)),
                })
                .collect();
            let _turn = self.turn.as_ref().map(lock);
            work.cancel.check()?;
            let inner = cell.relative_to(&around.start);
            let place = cell.relative_to(&region.start);
            self.function.call(
                &pieces,
                &inner,
                ImageInfo::new(self.over, around.shape, self.output.dtype),
                ViewMut::dense(work.output, region.shape, element).window(&place),
            )?;
            let result = View::dense(work.output, region.shape, element).window(&place);
            self.check_halo(&pieces, inner, result)?;
        }
        Ok(())
    }

    fn run_gpu(&self, _: GpuWork<'_>) -> Result<()> {
        Err(Error::internal("a function of the caller's was sent to a GPU"))
    }
}
