//! The fused image, in which each block reads only its own tiles.

use std::array::from_fn;
use std::path::PathBuf;
use std::sync::Arc;

use voxelmill_core::{
    Cancel, Cover, DType, Error, HostBuffer, ImageInfo, Layout, Region, Result, Shape, Source,
    View, ViewMut, voxels,
};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, GpuWork, Part, Placement, Properties, Tiled};

use super::blend::Blender;
use super::reading::read_from;
use super::shading::Shading;
use super::{Mosaic, Point, bounds};
use crate::declare::{Call, Choice, Operation, operation};
use crate::params::{Matrix, Several};

/// What a voxel is where tiles overlap.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blend {
    /// A mean, in which each tile fades out towards its edge.
    Smooth,
    /// The value of the tile that it lies deepest in. Tiles move by whole voxels, so no value changes.
    Nearest,
    /// The highest value.
    Max,
}

impl std::str::FromStr for Blend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "smooth" => Ok(Self::Smooth),
            "nearest" => Ok(Self::Nearest),
            "max" => Ok(Self::Max),
            _ => {
                Err(Error::input(format!("blend must be smooth, nearest or max, but is {name:?}.")))
            }
        }
    }
}

/// Join tiles into one image.
#[operation(by_hand)]
pub struct Fuse {
    /// The tiles that follow the first.
    #[param(role = Alike)]
    pub tiles: Several<Image>,
    /// The z, y and x of each tile's first voxel, in pixels.
    pub positions: Matrix,
    /// By default smooth, and nearest for labels and masks.
    pub blend: Option<Blend>,
    /// For each channel, its background and the coefficients of its flat field.
    pub shading: Option<Matrix>,
}

impl Mosaic {
    /// The lazy image of all tiles.
    pub fn fuse(&self, blend: Option<Blend>, shading: Option<&[Shading]>) -> Result<Image> {
        let tiles = Several::list(self.tiles[1..].iter().cloned());
        let shading = shading.map(|all| Matrix(all.iter().map(|own| own.to_row()).collect()));
        Fuse { tiles, positions: self.positions().iter().copied().into(), blend, shading }
            .apply(&self.tiles[0])
    }
}

impl Operation for Fuse {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let tiles: Vec<_> = std::iter::once(image)
            .chain(self.tiles.0.iter().map(|(_, tile)| tile))
            .cloned()
            .collect();
        let positions = self
            .positions
            .0
            .iter()
            .map(|row| Point::try_from(&row[..]).ok())
            .collect::<Option<Vec<_>>>();
        let mosaic = Mosaic::new(
            &tiles,
            &positions.ok_or_else(|| call.refuse("positions", "rows of z, y and x"))?,
            &[],
        )?;
        let mut info = ImageInfo { coverage: None, inset: [0.0; 5], ..image.info().clone() };
        let has_names = info.is_labels || info.dtype == DType::Bool;
        let blend = self.blend.unwrap_or(if has_names { Blend::Nearest } else { Blend::Smooth });
        if has_names && blend == Blend::Smooth {
            return Err(call.refuse("blend", "nearest or max for labels and masks"));
        }
        let shading = self
            .shading
            .iter()
            .flat_map(|rows| &rows.0)
            .map(|row| Shading::from_row(row))
            .collect::<Option<Vec<_>>>();
        let fits =
            |all: &Vec<_>| all.is_empty() || (all.len() == info.shape[1] && mosaic.has_one_field());
        let shading =
            shading.filter(fits).ok_or_else(|| call.refuse("shading", "that of these tiles"))?;

        let corner = bounds(mosaic.positions()).0;
        // Positions that came through µm are whole only to within rounding.
        let steps = if has_names || blend == Blend::Nearest { 1.0 } else { 65536.0 };
        let relative =
            |at: &Point| from_fn(|axis| ((at[axis] - corner[axis]) * steps).round() / steps);
        let layout = mosaic.layout.moved(mosaic.positions().iter().map(relative).collect());
        for axis in 0..3 {
            let ends = layout
                .positions
                .iter()
                .zip(&layout.sizes)
                .map(|(at, size)| at[axis].round() as usize + size[axis]);
            info.shape[2 + axis] = ends.max().unwrap_or(1);
            info.origin[2 + axis] = corner[axis] * info.spacing[2 + axis].unwrap_or(0.0);
        }
        if voxels(&info.shape) > isize::MAX as usize / 8 {
            return Err(Error::input(
                "The fused image is beyond 64-bit indices. Check the positions.",
            ));
        }
        let blender = Blender {
            layout,
            tiles: mosaic.tiles.iter().map(|tile| tile.info().clone()).collect(),
            blend,
            shading,
        };
        // The planner visits every input for every block, so tiles that are only read stay out of the graph.
        let Some(sources) = mosaic.tiles.iter().map(|tile| tile.as_source().cloned()).collect()
        else {
            return Image::tiled(blender, &mosaic.tiles, info);
        };
        Ok(Image::source(Arc::new(Fused::new(info, blender, sources))))
    }
}

impl Tiled for Blender {
    fn describe(&self) -> String {
        format!("fusing {} tiles", self.tiles.len())
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.share(input, &part.region).map_or_else(Cover::default, |share| share.needed.into())
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::Callback)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let with_pixels = |share: super::blend::Share| {
            let pixels = work.inputs[share.tile].data;
            (share, pixels)
        };
        let shares: Vec<_> = self.shares(&work.part.region).into_iter().map(with_pixels).collect();
        self.fill(&work.part.region, &shares, work.output, work.cancel)
    }

    fn run_gpu(&self, _: GpuWork<'_>) -> Result<()> {
        Err(Error::internal("tiles are blended on the host"))
    }
}

struct Fused {
    info: ImageInfo,
    blender: Blender,
    sources: Vec<Arc<dyn Source>>,
    /// The most that a tile needs to be read, and the most tiles that share a voxel.
    scratch_bytes: usize,
    layers: usize,
    calls_back: bool,
}

impl Fused {
    fn new(info: ImageInfo, blender: Blender, sources: Vec<Arc<dyn Source>>) -> Self {
        let scratch_bytes =
            sources.iter().map(|source| source.layout().scratch_bytes).max().unwrap_or(0);
        let layout = &blender.layout;
        let layers = layout
            .positions
            .iter()
            .map(|&corner| layout.near(corner, [1; 3]).len())
            .max()
            .unwrap_or(1);
        let calls_back = sources.iter().any(|source| source.calls_back());
        Self { info, blender, sources, scratch_bytes, layers, calls_back }
    }
}

impl Source for Fused {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        let byte_cost = 3.0 + self.sources[0].layout().byte_cost;
        Layout { scratch_bytes: self.scratch_bytes + 1, byte_cost, ..Layout::MEMORY }
    }

    fn read_scratch(&self, shape: &Shape) -> usize {
        let padded: Shape =
            from_fn(|axis| (shape[axis] + if axis < 2 { 0 } else { 4 }).min(self.info.shape[axis]));
        let bytes = voxels(&padded).saturating_mul(self.info.dtype.size() * (self.layers + 1));
        bytes.saturating_add(self.scratch_bytes + 32 * shape[4])
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let shares = self.blender.shares(region);
        let pixels =
            shares.iter().map(|share| read_from(&*self.sources[share.tile], &share.needed));
        let pixels: Vec<_> = pixels.collect::<Result<_>>()?;
        let shares: Vec<_> =
            shares.into_iter().zip(pixels.iter().map(|bytes| &bytes[..])).collect();
        let element = self.info.dtype.size();
        let mut fused = HostBuffer::zeroed(region.voxels() * element)?;
        self.blender.fill(region, &shares, &mut fused, &Cancel::of_this_thread())?;
        into.copy_from(View::dense(&fused, region.shape, element));
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        self.sources.iter().flat_map(|source| source.files()).collect()
    }

    fn verify(&self) -> Result<()> {
        self.sources.iter().try_for_each(|source| source.verify())
    }

    fn calls_back(&self) -> bool {
        self.calls_back
    }
}
