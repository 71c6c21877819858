//! Fiji's `TileConfiguration.txt`: a line `name; series; (x, y, z)` for each tile, in pixels.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use voxelmill_core::{Axis, Error, Result};
use voxelmill_ops::mosaic::{Mosaic, Point, Undistort};

use super::Tile;

const MAX_BYTES: u64 = 64 << 20;
/// A comment to Fiji, before the coefficients of a lens that the positions were measured with.
const LENS: &str = "# voxelmill lens 1:";

#[derive(Default)]
pub(super) struct Configuration {
    pub tiles: Vec<Tile>,
    pub positions: Vec<Point>,
    pub lens: Option<Vec<f64>>,
}

pub(super) fn read(path: &Path) -> Result<Configuration> {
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
    let lens = text
        .lines()
        .find_map(|line| line.trim().strip_prefix(LENS))
        .map(serde_json::from_str)
        .transpose();
    let lens = lens.map_err(|_| {
        Error::read(path, "its lens is damaged. Remove that line, and align the tiles again.")
    })?;
    Ok(Configuration { tiles, positions, lens })
}

/// `files` has the name and scene of each tile.
pub(super) fn text(mosaic: &Mosaic, files: &[(String, Option<usize>)]) -> Result<String> {
    let has_depth = mosaic.tiles()[0].info().axes.contains(Axis::Z);
    let mut text = format!("dim = {}\n", 2 + u8::from(has_depth));
    if files.iter().any(|(_, scene)| scene.is_some()) {
        text.push_str("multiseries = true\n");
    }
    if let Some((undistort, _)) = Undistort::of(&mosaic.tiles()[0]) {
        let _ = writeln!(text, "{LENS} {:?}", undistort.lens);
    }
    text.push('\n');
    for ((name, scene), [z, y, x]) in files.iter().zip(mosaic.positions()) {
        if name.contains(['\n', '\r']) {
            return Err(Error::input(format!(
                "A list of tiles cannot hold the name {name:?}. Rename the file."
            )));
        }
        let start = if name.starts_with('#') { "./" } else { "" };
        let series = scene.map(|index| index.to_string()).unwrap_or_default();
        let depth = if has_depth { format!(", {z:?}") } else { String::new() };
        let _ = writeln!(text, "{start}{name}; {series}; ({x:?}, {y:?}{depth})");
    }
    Ok(text)
}
