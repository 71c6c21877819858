//! Fiji's `TileConfiguration.txt`: a line `name; series; (x, y, z)` for each tile, in pixels.

use std::fmt::Write;
use std::fs;
use std::path::{self, Component, Path, PathBuf};

use voxelmill_core::{Axis, Error, Result};
use voxelmill_engine::Image;
use voxelmill_ops::mosaic::{Mosaic, Point};
use voxelmill_ops::recipe::Record;

use super::Tile;
use crate::open::Open;

const MAX_BYTES: u64 = 64 << 20;

pub(super) fn read(path: &Path) -> Result<(Vec<Tile>, Vec<Point>)> {
    let failed = |cause| Error::read_io(path, cause);
    if path.metadata().map_err(failed)?.len() > MAX_BYTES {
        return Err(Error::read(
            path,
            "it is too large for a list of tiles. Give a TileConfiguration.txt.",
        ));
    }
    let bytes = fs::read(path).map_err(failed)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let (mut tiles, mut positions, mut dimensions) = (Vec::new(), Vec::new(), None);
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim).zip(1..) {
        let refuse = |problem: &str| {
            Error::read(
                path,
                format_args!(
                    "line {number} {problem}. Write each tile as name; ; (x, y), with decimal points."
                ),
            )
        };
        let fields: Vec<_> =
            line.rsplitn(3, ';').map(|field| field.trim().trim_matches('"')).collect();
        match (
            &fields[..],
            line.split_once('=').map(|(key, value)| (key.trim().to_lowercase(), value.trim())),
        ) {
            _ if line.starts_with('#') || fields.iter().all(|field| field.is_empty()) => {}
            ([_], Some((key, value))) if key == "dim" => dimensions = value.parse().ok(),
            ([_], Some((key, _))) if key == "multiseries" => {}
            ([place, series, name], _) => {
                let inner = place
                    .split('#')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .trim_start_matches('(')
                    .trim_end_matches(')');
                let numbers: Option<Vec<f64>> =
                    inner.split(',').map(|text| text.trim().parse().ok()).collect();
                let numbers =
                    numbers.filter(|all| all.len() == *dimensions.get_or_insert(all.len()));
                positions.push(match numbers.as_deref() {
                    Some(&[x, y]) => [0.0, y, x],
                    Some(&[x, y, z]) => [z, y, x],
                    _ => return Err(refuse("has no position with a number for each dimension")),
                });
                let scene = Some(series)
                    .filter(|text| !text.is_empty())
                    .map(|text| text.parse())
                    .transpose();
                let file = path.parent().unwrap_or(path).join(name.replace('\\', "/"));
                tiles.push(Tile::of(
                    file,
                    scene.map_err(|_| refuse("has a series that is no number"))?,
                ));
            }
            _ => return Err(refuse("is no tile")),
        }
    }
    if tiles.is_empty() {
        return Err(Error::read(path, "it lists no tiles. Write each as name; ; (x, y)."));
    }
    Ok((tiles, positions))
}

/// The file and scene that a tile was first made from.
fn file_of(mut tile: &Image) -> Option<(PathBuf, Option<usize>)> {
    loop {
        let (record, inputs) = Record::of(tile)?;
        match record.params::<Open>() {
            Some(open) => return open.file_and_scene(),
            None => tile = inputs.first()?,
        }
    }
}

/// `file` as seen from `folder`. Both are absolute.
fn relative(file: &Path, folder: &Path) -> PathBuf {
    let shared = file.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    if shared == 0 { file.into() } else { up.chain(file.components().skip(shared)).collect() }
}

/// The text of a configuration that is to be saved as `path`.
pub fn configuration_of(mosaic: &Mosaic, path: &Path) -> Result<String> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let path = path::absolute(path).map_err(|cause| Error::write_io(path, cause))?;
    let folder = real(path.parent().unwrap_or(&path));
    let has_depth = mosaic.tiles()[0].info().axes.contains(Axis::Z);
    let (mut lines, mut has_series) = (String::new(), false);
    for (tile, [z, y, x]) in mosaic.tiles().iter().zip(mosaic.positions()) {
        let (file, scene) = file_of(tile).ok_or_else(|| Error::input("Positions are saved with the names of the tiles' files, and an array has none. Save the tiles and open them, or keep the positions as an array."))?;
        let file = real(file.parent().unwrap_or(&file)).join(file.file_name().unwrap_or_default());
        let name = relative(&file, &folder).to_string_lossy().replace(path::MAIN_SEPARATOR, "/");
        if name.contains(['\n', '\r']) {
            return Err(Error::input(format!(
                "A list of tiles cannot hold the name {name:?}. Rename the file."
            )));
        }
        has_series |= scene.is_some();
        let start = if name.starts_with('#') { "./" } else { "" };
        let (series, depth) = (
            scene.map(|index| index.to_string()).unwrap_or_default(),
            if has_depth { format!(", {z:?}") } else { String::new() },
        );
        let _ = writeln!(lines, "{start}{name}; {series}; ({x:?}, {y:?}{depth})");
    }
    let series = if has_series { "multiseries = true\n" } else { "" };
    Ok(format!("dim = {}\n{series}\n{lines}", 2 + u8::from(has_depth)))
}
