//! The fused image, in which each block reads only its own tiles.

use std::array::from_fn;
use std::path::PathBuf;
use std::sync::Arc;

use voxelmill_core::{
    Cancel, DType, Error, HostBuffer, ImageInfo, Layout, Region, Result, Shape, Source, View,
    ViewMut, voxels,
};
use voxelmill_engine::Image;

use super::blend::Blender;
use super::lens::Undistort;
use super::reading::{cropped, read_from};
use super::shading::Shading;
use super::step::has_kernels;
use super::{Mosaic, Point, bounds};
use crate::convert::converted;
use crate::declare::{Call, Choice, Operation, operation};
use crate::fill::filled;
use crate::geometry::shifted_deskew;
use crate::params::{Matrix, Several};

/// The planner visits every input for every block. So beyond this many tiles that are only read, or that must be
/// computed, they stay out of the graph, and the host blends them.
const MOST_INPUTS: [usize; 2] = [16, 64];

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
        let placed = mosaic
            .tiles
            .iter()
            .zip(mosaic.positions())
            .map(|(tile, at)| interpolated_once(tile, relative(at)));
        let (mut tiles, positions): (Vec<_>, Vec<_>) = placed.collect::<Result<_>>()?;
        let layout = mosaic.layout.moved(positions);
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
        let has_gaps: Vec<_> = tiles.iter().map(|tile| tile.info().coverage.is_some()).collect();
        let most = if tiles.iter().all(|tile| tile.as_source().is_some()) {
            MOST_INPUTS[0]
        } else {
            MOST_INPUTS[1]
        };
        let is_step = tiles.len() <= most || tiles.iter().any(Image::has_stages);
        if is_step && has_kernels(info.dtype) {
            for tile in tiles.iter_mut().filter(|tile| tile.info().coverage.is_some()) {
                *tile = filled(&converted(tile, DType::F32)?, f64::NAN.into())?;
            }
        }
        let infos = tiles.iter().map(|tile| tile.info().clone()).collect();
        let blender = Blender { layout, tiles: infos, has_gaps, dtype: info.dtype, blend, shading };
        if is_step {
            return Image::tiled(blender, &tiles, info);
        }
        let source =
            |tile: Image| tile.as_source().cloned().unwrap_or_else(|| Arc::new(Computed(tile)));
        Ok(Image::source(Arc::new(Fused::new(
            info,
            blender,
            tiles.into_iter().map(source).collect(),
        ))))
    }
}

/// The tile and its position, with the fraction of that in the tile's own interpolation if it has one.
fn interpolated_once(tile: &Image, position: Point) -> Result<(Image, Point)> {
    let whole = position.map(f64::round);
    let mut shift: Point = from_fn(|axis| position[axis] - whole[axis]);
    let moved = match Undistort::of(tile) {
        Some((lens, taken)) => {
            Some(lens.shifted(taken, [1, 2].map(|axis| std::mem::take(&mut shift[axis])))?)
        }
        None => shifted_deskew(tile, &mut shift)?,
    };
    Ok(moved.map_or((tile.clone(), position), |moved| {
        (moved, from_fn(|axis| whole[axis] + shift[axis]))
    }))
}

/// A tile whose parts are computed on the CPU as they are read.
struct Computed(Image);

impl Source for Computed {
    fn info(&self) -> &ImageInfo {
        self.0.info()
    }

    fn layout(&self) -> Layout {
        Layout {
            scratch_bytes: self.0.info().bytes().saturating_mul(8).min(256 << 20),
            ..Layout::MEMORY
        }
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let pixels = voxelmill_engine::pixels(&cropped(&self.0, region)?)?;
        into.copy_from(View::dense(&pixels, region.shape, self.0.info().dtype.size()));
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.files()
    }

    fn verify(&self) -> Result<()> {
        self.0.sources().iter().try_for_each(|source| source.verify())
    }

    fn calls_back(&self) -> bool {
        true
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
