//! Finding a mosaic's tiles and positions in files, and stitching it.

pub mod api;
mod configuration;
mod grid;
mod positions;
mod seams;

use std::path::{Path, PathBuf};

use voxelmill_core::{Axis, Error, Result};
use voxelmill_engine::{Evaluator, Image};
use voxelmill_io::{
    TILE_MARK, Well, expand_pattern, has_image_ending, is_folder_of_files, is_pattern, is_zarr,
};
use voxelmill_ops::api::Deskew;
use voxelmill_ops::declare::Operation;
use voxelmill_ops::mosaic::{Aligning, Alignment, Blend, Mosaic, Shading, Undistort};

use self::configuration::Configuration;
pub use self::grid::Finding;
pub use self::positions::{positions_text, save_positions};
pub use self::seams::SeamFiles;
use crate::OpenOptions;

const CONFIGURATION: &str = "TileConfiguration.txt";

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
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

/// The tiles of one of the mosaics among `scenes`. All scenes, if none is a tile of a mosaic.
fn of_one_mosaic(path: &Path, scenes: Vec<String>, wanted: Option<&str>) -> Result<Vec<Tile>> {
    let mosaic_of = |name: &str| name.rsplit_once(TILE_MARK).map(|(mosaic, _)| mosaic.to_owned());
    // Two mosaics may have one name, and each numbers its tiles from zero.
    let is_first = |scene: &usize| scenes[*scene].ends_with(&format!("{TILE_MARK}0"));
    let starts: Vec<_> = (0..scenes.len()).filter(is_first).collect();
    let names: Vec<_> = starts.iter().filter_map(|&start| mosaic_of(&scenes[start])).collect();
    // An index counts single fields too, as it does for `open`.
    let by_index = |wanted: &str| {
        let mut joined = (0..scenes.len())
            .filter(|scene| is_first(scene) || mosaic_of(&scenes[*scene]).is_none());
        starts.binary_search(&joined.nth(wanted.parse().ok()?)?).ok()
    };
    let chosen = match wanted {
        None => (names.len() <= 1).then_some(0),
        Some(wanted) => names.iter().position(|name| name == wanted).or_else(|| by_index(wanted)),
    };
    let chosen = chosen.ok_or_else(|| {
        let remedy =
            if names.is_empty() { "Leave out scene" } else { "Choose one with scene= or --scene" };
        Error::input(format!(
            "{} has {} named mosaics: {names:?}. {remedy}.",
            path.display(),
            names.len()
        ))
    })?;
    let own = starts.get(chosen).copied().unwrap_or(0)
        ..starts.get(chosen + 1).copied().unwrap_or(scenes.len());
    let tiles = scenes.into_iter().enumerate().filter(|(scene, name)| {
        own.contains(scene) && mosaic_of(name).as_ref() == names.get(chosen)
    });
    Ok(tiles.map(|(scene, name)| Tile { path: path.into(), scene: Some(scene), name }).collect())
}

/// The scenes of `path`, or else the files of a folder or pattern.
fn list(path: &Path, wanted: Option<&str>, options: &OpenOptions) -> Result<Vec<Tile>> {
    let is_many = is_pattern(path) || is_folder_of_files(path);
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
    } else if scenes.len() > 1 || wanted.is_some() {
        return of_one_mosaic(path, scenes, wanted);
    }
    let mut files =
        if path.is_dir() { expand_pattern(&path.join("*")) } else { expand_pattern(path) }
            .unwrap_or_default();
    files.retain(|file| is_many && (has_image_ending(file) || is_zarr(file) || !path.is_dir()));
    // An earlier result beside its tiles is no tile.
    files.retain(|file| !beside(file, seams::TABLE).exists());
    if files.len() < 2 {
        return Err(Error::read(
            path,
            "it holds no separate tiles. Give a file with a scene for each, a folder of them, or a TileConfiguration.txt.",
        ));
    }
    Ok(files.into_iter().map(|file| Tile::of(file, None)).collect())
}

/// The mosaic in a file with stage positions, a folder, a pattern or a `TileConfiguration.txt`. Also
/// gives that file, if one was read.
pub fn open_mosaic(
    path: &Path,
    finding: &Finding,
    options: &OpenOptions,
) -> Result<(Mosaic, Option<PathBuf>)> {
    let inside = path.join(CONFIGURATION);
    let path = if finding.grid.is_none() && inside.is_file() { &inside } else { path };
    let is_configuration = has_ending(path, "txt");
    let options = &options.clone().split_into_tiles();
    let Configuration { tiles: listed, positions: stated, lens } = match &finding.scene {
        None if is_configuration => configuration::read(path)?,
        wanted => Configuration {
            tiles: list(path, wanted.as_deref(), options)?,
            ..Configuration::default()
        },
    };
    let mut stages = Vec::new();
    let mut open = |tile: &Tile| {
        let image = tile
            .scene
            .into_iter()
            .fold(options.clone(), OpenOptions::scene_index)
            .open(&tile.path)?;
        let notices = image.notices.into_iter().filter(|_| tile.name == listed[0].name);
        let graph = notices.fold(image.graph, Image::with_notice);
        stages.push(graph.info().origin);
        match &lens {
            Some(lens) => Undistort::new(lens.clone()).apply(&graph),
            None if graph.info().raw_geometry().is_some() && graph.info().shape[2] > 1 => {
                Deskew::new().apply(&graph)
            }
            None => Ok(graph),
        }
    };
    let tiles: Vec<_> = listed.iter().map(&mut open).collect::<Result<_>>()?;
    let names: Vec<_> = listed.into_iter().map(|tile| tile.name).collect();
    let has_stage = is_configuration || stages.iter().any(|origin| origin[..] != stages[0][..]);
    let origins =
        tiles.iter().map(|tile| Axis::SPATIAL.map(|axis| tile.info().origin[axis.index()]));
    let mosaic = match finding.positions(&tiles, &names, has_stage)? {
        Some(positions) => Mosaic::new(&tiles, &positions, &names)?,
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
