//! Mosaics for Rust programs.

use std::path::Path;

use voxelmill_core::{Result, Table};
use voxelmill_ops::mosaic::{self, Aligning, Blend};

use super::{Finding, open_mosaic, save_positions};
use crate::{Image, OpenOptions, Runner};

/// Like images, and the position of each one's first voxel.
///
/// ```
/// use voxelmill::{Image, Mosaic, Runner};
///
/// let tiles = [2_u8, 6].map(|value| Image::from_vec(vec![value; 3], &[1, 3], "yx"));
/// let tiles = tiles.into_iter().collect::<Result<Vec<_>, _>>()?;
/// let fused = Mosaic::new(&tiles, &[[0.0; 3], [0.0, 0.0, 2.0]])?.fuse(None)?;
/// assert_eq!(Runner::new().to_vec::<u8>(&fused)?.0, [2, 2, 4, 6, 6]);
/// # Ok::<(), voxelmill::Error>(())
/// ```
#[derive(Clone)]
pub struct Mosaic(mosaic::Mosaic);

impl Mosaic {
    /// `positions` are the z, y and x of each tile, in pixels.
    pub fn new(tiles: &[Image], positions: &[[f64; 3]]) -> Result<Self> {
        let tiles: Vec<_> = tiles.iter().map(|tile| tile.graph.clone()).collect();
        mosaic::Mosaic::new(&tiles, positions, &[]).map(Self)
    }

    /// From a file with stage positions, a folder, a `TileConfiguration.txt` or BigStitcher's XML.
    pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        Ok(Self(open_mosaic(path.as_ref(), &Finding::default(), options)?.0))
    }

    /// The z, y and x of each tile, in pixels.
    pub fn positions(&self) -> &[[f64; 3]] {
        self.0.positions()
    }

    /// The same tiles with measured positions, and a table with a row for each seam.
    pub fn align(&self, runner: &Runner<'_>) -> Result<(Self, Table)> {
        let found = runner.in_session(|session| self.0.align(&Aligning::default(), session))?.0;
        let seams = found.table();
        Ok((Self(found.mosaic), seams))
    }

    /// The lazy image of all tiles. By default they blend smoothly, unless they are labels.
    pub fn fuse(&self, blend: Option<Blend>) -> Result<Image> {
        Ok(Image { graph: self.0.fuse(blend, None)?, notices: Vec::new() })
    }

    /// Aligns the tiles and evens out their shading. The fused image is lazy.
    pub fn stitch(&self, runner: &Runner<'_>) -> Result<Image> {
        let (found, report) = runner
            .in_session(|session| super::stitch(&self.0, &super::Stitching::default(), session))?;
        Ok(Image { graph: found.0, notices: report.notices })
    }

    /// Writes the positions as Fiji's `TileConfiguration.txt` or, if the name ends in `.xml`, for BigStitcher.
    pub fn save(&self, path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        save_positions(&self.0, path.as_ref(), overwrite)
    }
}
