//! Tiles with positions: measuring those, evening out the shading, and fusing.

mod align;
mod blend;
mod flat;
mod fuse;
mod layout;
mod lens;
mod reading;
mod refine;
mod report;
mod search;
mod shading;
mod sides;
mod solve;
mod step;

use std::array::from_fn;

use voxelmill_core::{Axis, Error, ImageInfo, Result};
use voxelmill_engine::Image;

pub use self::align::{Aligning, Alignment};
pub use self::flat::flat_of_planes;
pub use self::fuse::{Blend, Fuse};
use self::layout::Layout;
pub use self::lens::Undistort;
pub use self::shading::Shading;
use crate::matching::match_image;

pub use crate::common::linear::Point;

/// Like images, and the position of each one's first voxel.
#[derive(Clone)]
pub struct Mosaic {
    tiles: Vec<Image>,
    names: Vec<String>,
    layout: Layout,
}

impl Mosaic {
    /// Fails unless the tiles can be parts of one image. Tiles without `names` go by their index.
    pub fn new(tiles: &[Image], positions: &[Point], names: &[String]) -> Result<Self> {
        if tiles.is_empty() || tiles.len() != positions.len() {
            return Err(Error::input(format!(
                "A mosaic needs at least one tile, and a position for each, but has {} tiles and {} positions.",
                tiles.len(),
                positions.len()
            )));
        }
        let name = |index| names.get(index).cloned().unwrap_or_else(|| format!("tile {index}"));
        let names: Vec<_> = (0..tiles.len()).map(name).collect();
        let first = (&*names[0], tiles[0].info());
        let matched = tiles.iter().zip(&names).map(|(tile, name)| {
            check_alike(first, (name, tile.info()))?;
            match_image("The mosaic", first, (name, tile))
        });
        let tiles: Vec<_> = matched.collect::<Result<_>>()?;
        let sizes: Vec<_> =
            tiles.iter().map(|tile| from_fn(|axis| tile.info().shape[2 + axis])).collect();
        let mut positions = positions.to_vec();
        if sizes.iter().all(|size: &[usize; 3]| size[0] == 1) {
            for position in &mut positions {
                position[0] = 0.0;
            }
        }
        check_positions(&positions, &sizes)?;
        Ok(Self { tiles, names, layout: Layout::new(positions, sizes) })
    }

    /// As `new`, with positions in µm.
    pub fn from_stage(tiles: &[Image], positions: &[Point], names: &[String]) -> Result<Self> {
        let mut pixels = positions.to_vec();
        for axis in (0..3).filter(|&axis| positions.iter().any(|at| at[axis] != 0.0)) {
            let spacing = tiles.first().and_then(|tile| tile.info().spacing[2 + axis]);
            let spacing = spacing.ok_or_else(|| {
                Error::input(format!(
                    "Positions in µm need the tiles' spacing along {}. Give it with spacing= or --spacing.",
                    Axis::SPATIAL[axis]
                ))
            })?;
            for position in &mut pixels {
                position[axis] /= spacing;
            }
        }
        Self::new(tiles, &pixels, names)
    }

    pub fn tiles(&self) -> &[Image] {
        &self.tiles
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn positions(&self) -> &[Point] {
        &self.layout.positions
    }

    /// Fails if the tiles lie on one spot, as they do without positions or with some in metres.
    pub fn require_spread(&self) -> Result<()> {
        let (low, high) = bounds(self.positions());
        let size = self.layout.sizes[0];
        if self.tiles.len() > 1
            && (0..3).all(|axis| high[axis] - low[axis] < 0.02 * size[axis] as f64)
        {
            return Err(Error::input(format!(
                "The {} tiles lie within {:.3} pixels of each other, so their positions are missing or in another unit, such as metres or mm. Give positions in pixels or µm, or a grid.",
                self.tiles.len(),
                (high[1] - low[1]).max(high[2] - low[2])
            )));
        }
        Ok(())
    }
}

/// The lowest and highest of each coordinate.
fn bounds(positions: &[Point]) -> (Point, Point) {
    let along = |axis: usize| positions.iter().map(move |position| position[axis]);
    (
        from_fn(|axis| along(axis).fold(f64::MAX, f64::min)),
        from_fn(|axis| along(axis).fold(f64::MIN, f64::max)),
    )
}

fn check_alike(
    (first_name, first): (&str, &ImageInfo),
    (name, info): (&str, &ImageInfo),
) -> Result<()> {
    let problem = if info.bytes() == 0 {
        "is empty. Leave it out".into()
    } else if info.geometry.is_some_and(|geometry| !geometry.deskewed && !geometry.objective) {
        "is a raw light-sheet scan. Deskew the tiles first".into()
    } else if info.dtype != first.dtype {
        format!(
            "is {}, and {first_name} {}. Give them one type with astype",
            info.dtype, first.dtype
        )
    } else if info.axes != first.axes {
        format!(
            "has the axes \"{}\", and {first_name} \"{}\". Choose like tiles",
            info.axes, first.axes
        )
    } else if let Some(axis) = (0..2).find(|&axis| info.shape[axis] != first.shape[axis]) {
        let what = ["timepoints", "channels"][axis];
        format!(
            "has {} {what}, and {first_name} {}. Choose the same of each, with isel or the command slice",
            info.shape[axis], first.shape[axis]
        )
    } else {
        return Ok(());
    };
    Err(Error::input(format!("In the mosaic, {name} {problem}.")))
}

fn check_positions(positions: &[Point], sizes: &[[usize; 3]]) -> Result<()> {
    // Beyond this, a float has no bits left for fractions of a pixel.
    const FURTHEST: f64 = 1e12;
    if !positions.iter().flatten().all(|value| value.abs() < FURTHEST) {
        return Err(Error::input(
            "The positions of tiles must be finite, and within 10¹² pixels of zero.",
        ));
    }
    let (low, high) = bounds(positions);
    for axis in 0..3 {
        let (span, total) =
            (high[axis] - low[axis], sizes.iter().map(|size| size[axis] as f64).sum::<f64>());
        if span > 100.0 * total {
            return Err(Error::input(format!(
                "The tiles lie {span:.0} pixels apart along {}, and are only {total} long together. Check the unit of their positions and their spacing, and that they are of one specimen.",
                Axis::SPATIAL[axis]
            )));
        }
    }
    Ok(())
}
