//! Saving a mosaic's positions, with the names of its tiles' files.

use std::path::{self, Component, Path, PathBuf};

use voxelmill_core::{Error, ImageInfo, Result};
use voxelmill_engine::Image;
use voxelmill_io::{moved_project, project_of_files};
use voxelmill_ops::mosaic::Mosaic;
use voxelmill_ops::recipe::Record;

use super::{configuration, has_ending};
use crate::open::Open;
use crate::table::SmallFile;

/// The image that a tile was first made from, with its file and scene.
fn source_of(mut tile: &Image) -> Option<(&Image, PathBuf, Option<usize>)> {
    loop {
        let (record, inputs) = Record::of(tile)?;
        match record.params::<Open>() {
            Some(open) => return open.file_and_scene().map(|(file, scene)| (tile, file, scene)),
            None => tile = inputs.first()?,
        }
    }
}

/// `file` as seen from `folder`. Both are absolute.
fn relative(file: &Path, folder: &Path) -> String {
    let shared = file.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf =
        if shared == 0 { file.into() } else { up.chain(file.components().skip(shared)).collect() };
    path.to_string_lossy().replace(path::MAIN_SEPARATOR, "/")
}

/// The text that is to be saved as `path`: Fiji's `TileConfiguration.txt`, or BigStitcher's XML.
pub fn positions_text(mosaic: &Mosaic, path: &Path) -> Result<String> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let path = path::absolute(path).map_err(|cause| Error::write_io(path, cause))?;
    let folder = real(path.parent().unwrap_or(&path));
    let sources = mosaic.tiles().iter().map(source_of).collect::<Option<Vec<_>>>().ok_or_else(|| {
        Error::input("Positions are saved with the names of the tiles' files, and an array has none. Save the tiles and open them, or keep the positions as an array.")
    })?;
    let name = |file: &Path| {
        relative(
            &real(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default()),
            &folder,
        )
    };
    if has_ending(&path, "txt") {
        let files: Vec<_> = sources.iter().map(|(_, file, scene)| (name(file), *scene)).collect();
        return configuration::text(mosaic, &files);
    } else if !has_ending(&path, "xml") {
        return Err(Error::input(
            "End the name in .txt for Fiji's TileConfiguration, or in .xml for BigStitcher.",
        ));
    }
    let info = mosaic.tiles()[0].info();
    let is_as_stored = |(tile, (image, file, _)): (&Image, &(&Image, PathBuf, _))| {
        tile.info().shape == image.info().shape && (file.is_file() || voxelmill_io::is_zarr(file))
    };
    if info.spacing[4].is_none() || !mosaic.tiles().iter().zip(&sources).all(is_as_stored) {
        return Err(Error::input(
            "BigStitcher's XML needs tiles with a spacing, each as it is stored in one file. Give the spacing, save the tiles first, or end the name in .txt.",
        ));
    }
    let sizes = [2, 3, 4].map(|axis| info.spacing[axis].or(info.spacing[4]).unwrap_or(1.0));
    let project = &sources[0].1;
    if has_ending(project, "xml") && sources.iter().all(|source| source.1 == *project) {
        let departure =
            |((image, _, scene), position): (&(&Image, _, Option<usize>), &[f64; 3])| {
                (
                    scene.unwrap_or(0),
                    [0, 1, 2]
                        .map(|axis| position[axis] - image.info().origin[2 + axis] / sizes[axis]),
                )
            };
        let moves: Vec<_> = sources.iter().zip(mosaic.positions()).map(departure).collect();
        return moved_project(
            project,
            &moves,
            &relative(&real(project.parent().unwrap_or(project)), &folder),
        );
    }
    let tiles = mosaic.tiles().iter().zip(mosaic.positions()).zip(&sources).map(
        |((tile, at), (_, file, scene))| {
            let origin = [0.0, 0.0, at[0] * sizes[0], at[1] * sizes[1], at[2] * sizes[2]];
            (ImageInfo { origin, ..tile.info().clone() }, name(file), scene.unwrap_or(0))
        },
    );
    Ok(project_of_files(&tiles.collect::<Vec<_>>()))
}

pub fn save_positions(mosaic: &Mosaic, path: &Path, overwrite: bool) -> Result<()> {
    let text = positions_text(mosaic, path)?;
    let inputs: Vec<_> =
        mosaic.tiles().iter().flat_map(Image::files).filter(|file| file.is_file()).collect();
    let mut file = SmallFile::create(path, overwrite, &inputs)?;
    file.append(|to| to.write_all(text.as_bytes()))?;
    file.finish()
}
