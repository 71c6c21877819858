//! Finding a mosaic's tiles and positions in files, and stitching it.

mod configuration;

use std::path::{Path, PathBuf};

use voxelmill_core::{Axis, Error, Result};
use voxelmill_engine::{Evaluator, Image};
use voxelmill_io::{Well, expand_pattern, has_image_ending, is_pattern, is_zarr};
use voxelmill_ops::mosaic::{Aligning, Alignment, Blend, Mosaic, Point, Shading};

pub use self::configuration::configuration_of;
use crate::OpenOptions;

/// The ending of the table beside a stitched image.
pub const SEAMS: &str = "seams.csv";
const CONFIGURATION: &str = "TileConfiguration.txt";

/// Tiles that were taken row by row, from the top left.
#[derive(Clone, Copy)]
pub struct Grid {
    pub rows: usize,
    pub columns: usize,
    /// The share of a tile that its neighbour covers.
    pub overlap: f64,
    /// Whether every other row runs from right to left.
    pub snake: bool,
}

impl Grid {
    fn positions(self, tiles: &[Image]) -> Result<Vec<Point>> {
        let Self { rows, columns, overlap, snake } = self;
        if rows.checked_mul(columns) != Some(tiles.len()) {
            return Err(Error::input(format!(
                "A grid of {rows} rows and {columns} columns does not hold the {} tiles that were found. Restore a missing tile, or correct the grid.",
                tiles.len()
            )));
        } else if !(0.0..1.0).contains(&overlap) {
            return Err(Error::input(format!(
                "overlap must be a share from 0 to below 1, such as 0.1, but is {overlap}."
            )));
        }
        let [.., height, width] =
            tiles[0].info().shape.map(|length| (length as f64 * (1.0 - overlap)).round());
        let place = |tile: usize| {
            let (row, column) = (tile / columns, tile % columns);
            let column = if snake && row % 2 == 1 { columns - 1 - column } else { column };
            [0.0, row as f64 * height, column as f64 * width]
        };
        Ok((0..tiles.len()).map(place).collect())
    }
}

/// A file, or one of its scenes.
struct Tile {
    path: PathBuf,
    scene: Option<usize>,
    name: String,
}

impl Tile {
    fn of(path: PathBuf, scene: Option<usize>) -> Self {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let name = scene.map_or_else(|| file.to_string(), |scene| format!("{file}, scene {scene}"));
        Self { path, scene, name }
    }
}

/// `output` with `ending` in place of its own.
pub fn beside(output: &Path, ending: &str) -> PathBuf {
    let stem = output.with_extension("");
    let is_ome = stem.extension().is_some_and(|inner| inner.eq_ignore_ascii_case("ome"));
    let stem = if is_ome { stem.with_extension("") } else { stem };
    // Only the image itself goes to a bucket.
    let stem = if voxelmill_io::is_url(output) {
        stem.file_name().unwrap_or_default().into()
    } else {
        stem
    };
    stem.with_added_extension(ending)
}

/// The scenes of `path`, or else the files of a folder or pattern.
fn list(path: &Path, options: &OpenOptions) -> Result<Vec<Tile>> {
    let is_many = is_pattern(path) || (path.is_dir() && !is_zarr(path));
    let scenes = match options.scenes(path) {
        Err(_) if is_many => Vec::new(),
        listed => listed?,
    };
    let wells: Vec<_> =
        scenes.iter().filter_map(|name| Some(Well::of_scene(name)?.name())).collect();
    if let Some(other) = wells.iter().find(|well| **well != wells[0]) {
        let reason = format!(
            "it holds several wells, such as {} and {other}. Choose the files of one with a pattern.",
            wells[0]
        );
        return Err(Error::read(path, reason));
    } else if scenes.len() > 1 {
        return Ok(scenes
            .into_iter()
            .enumerate()
            .map(|(scene, name)| Tile { path: path.into(), scene: Some(scene), name })
            .collect());
    }
    let mut files =
        if path.is_dir() { expand_pattern(&path.join("*")) } else { expand_pattern(path) }
            .unwrap_or_default();
    files.retain(|file| is_many && (has_image_ending(file) || is_zarr(file) || !path.is_dir()));
    // An earlier result beside its tiles is no tile.
    files.retain(|file| !beside(file, SEAMS).exists());
    if files.len() < 2 {
        return Err(Error::read(
            path,
            "it holds no separate tiles. Give a file with a scene for each, a folder of them, or a TileConfiguration.txt. The mosaics of CZI and LIF files open already joined.",
        ));
    }
    Ok(files.into_iter().map(|file| Tile::of(file, None)).collect())
}

/// The mosaic in a file with stage positions, a folder, a pattern or a `TileConfiguration.txt`. Also
/// gives that file, if one was read.
pub fn open_mosaic(
    path: &Path,
    grid: Option<Grid>,
    options: &OpenOptions,
) -> Result<(Mosaic, Option<PathBuf>)> {
    let inside = path.join(CONFIGURATION);
    let path = if grid.is_none() && inside.is_file() { &inside } else { path };
    let is_configuration =
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("txt"));
    let (listed, stated) = if is_configuration {
        configuration::read(path)?
    } else {
        (list(path, options)?, Vec::new())
    };
    let open = |tile: &Tile| {
        let image = tile
            .scene
            .into_iter()
            .fold(options.clone(), OpenOptions::scene_index)
            .open(&tile.path)?;
        Ok(image
            .notices
            .into_iter()
            .filter(|_| tile.name == listed[0].name)
            .fold(image.graph, Image::with_notice))
    };
    let tiles: Vec<_> = listed.iter().map(open).collect::<Result<_>>()?;
    let names: Vec<_> = listed.into_iter().map(|tile| tile.name).collect();
    let origins =
        tiles.iter().map(|tile| Axis::SPATIAL.map(|axis| tile.info().origin[axis.index()]));
    let mosaic = match grid {
        Some(grid) => Mosaic::new(&tiles, &grid.positions(&tiles)?, &names)?,
        None if is_configuration => Mosaic::new(&tiles, &stated, &names)?,
        None => Mosaic::from_stage(&tiles, &origins.collect::<Vec<_>>(), &names)?,
    };
    mosaic.require_spread()?;
    Ok((mosaic, is_configuration.then(|| path.into())))
}

/// The options of [`stitch`].
#[derive(Clone, Default)]
pub struct Stitching {
    pub aligning: Aligning,
    pub blend: Option<Blend>,
    pub keeps_shading: bool,
}

/// Aligns the tiles and finds their shading. The fused image is lazy.
pub fn stitch(
    mosaic: &Mosaic,
    options: &Stitching,
    evaluator: &mut dyn Evaluator,
) -> Result<(Image, Alignment, Vec<Shading>)> {
    // The options are checked before any work.
    mosaic.fuse(options.blend, None)?;
    let alignment = mosaic.align(&options.aligning, evaluator)?;
    let keeps_values = options.keeps_shading || options.blend == Some(Blend::Nearest);
    let shading = if keeps_values { None } else { alignment.shading(evaluator)? };
    Ok((
        alignment.mosaic.fuse(options.blend, shading.as_deref())?,
        alignment,
        shading.unwrap_or_default(),
    ))
}
