//! Writing BigDataViewer's XML: a new project, or one whose tiles have moved.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use openreadout_core::xml::{child, children, path as below};
use quick_xml::escape::escape;
use voxelmill_core::{ImageInfo, Result};

use super::{numbers, text};
use crate::file::InputFile;
use crate::tiff::record::printable;

/// Text for an element or an attribute.
pub fn quoted(text: &str) -> String {
    escape(printable(text)).into()
}

/// Each channel of each of `tiles`, which are alike, is a setup. `loader` is the element that finds their pixels.
pub fn document(tiles: &[&ImageInfo], loader: &str) -> String {
    let [frames, channels, ..] = tiles[0].shape;
    let name_of =
        |c: usize| tiles[0].channels.get(c).map_or_else(|| c.to_string(), |name| quoted(name));
    let [mut setups, mut names, mut numbered, mut places] = [const { String::new() }; 4];
    (0..channels).for_each(|c| {
        _ = write!(names, "<Channel><id>{c}</id><name>{}</name></Channel>", name_of(c));
    });
    for (tile, info) in tiles.iter().enumerate() {
        let [.., depth, height, width] = info.shape;
        let unit = if info.spacing[4].is_some() { "micrometer" } else { "pixel" };
        let [x, y, z] = [4, 3, 2].map(|axis| info.spacing[axis].or(info.spacing[4]).unwrap_or(1.0));
        // BigStitcher counts in the smallest side of a voxel.
        let side = x.min(y).min(z);
        let [sx, sy, sz] = [x, y, z].map(|length| length / side);
        let [ox, oy, oz] = [4, 3, 2].map(|axis| info.origin[axis] / side);
        _ = write!(numbered, "<Tile><id>{tile}</id><name>{tile}</name></Tile>");
        for c in 0..channels {
            let (id, name) = (tile * channels + c, name_of(c));
            _ = write!(
                setups,
                "
      <ViewSetup>
        <id>{id}</id>
        <name>{name}</name>
        <size>{width} {height} {depth}</size>
        <voxelSize><unit>{unit}</unit><size>{x} {y} {z}</size></voxelSize>
        <attributes><illumination>0</illumination><channel>{c}</channel><tile>{tile}</tile><angle>0</angle></attributes>
      </ViewSetup>"
            );
            for t in 0..frames {
                _ = write!(
                    places,
                    "
    <ViewRegistration timepoint=\"{t}\" setup=\"{id}\">
      <ViewTransform type=\"affine\">
        <Name>calibration</Name>
        <affine>{sx} 0 0 {ox} 0 {sy} 0 {oy} 0 0 {sz} {oz}</affine>
      </ViewTransform>
    </ViewRegistration>"
                );
            }
        }
    }
    let last = frames - 1;
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<SpimData version="0.2">
  <BasePath type="relative">.</BasePath>
  <SequenceDescription>
    {loader}
    <ViewSetups>{setups}
      <Attributes name="illumination"><Illumination><id>0</id><name>0</name></Illumination></Attributes>
      <Attributes name="channel">{names}</Attributes>
      <Attributes name="tile">{numbered}</Attributes>
      <Attributes name="angle"><Angle><id>0</id><name>0</name></Angle></Attributes>
    </ViewSetups>
    <Timepoints type="range"><first>0</first><last>{last}</last></Timepoints>
  </SequenceDescription>
  <ViewRegistrations>{places}
  </ViewRegistrations>
</SpimData>
"#
    )
}

/// A project over other files. Each tile is its description, its file as seen from the project, and its scene.
pub fn project_of_files(tiles: &[(ImageInfo, String, usize)]) -> String {
    let mut files = String::new();
    for (tile, (info, file, scene)) in tiles.iter().enumerate() {
        let [frames, channels, ..] = info.shape;
        for (t, c) in (0..frames).flat_map(|t| (0..channels).map(move |c| (t, c))) {
            let (id, file) = (tile * channels + c, quoted(file));
            _ = write!(
                files,
                "\n        <FileMapping view_setup=\"{id}\" timepoint=\"{t}\" series=\"{scene}\" channel=\"{c}\"><file type=\"relative\">{file}</file></FileMapping>"
            );
        }
    }
    let loader = format!(
        "<ImageLoader format=\"spimreconstruction.filemap2\">\n      <ZGrouped>false</ZGrouped>\n      <files>{files}\n      </files>\n    </ImageLoader>"
    );
    document(&tiles.iter().map(|tile| &tile.0).collect::<Vec<_>>(), &loader)
}

/// The project at `path`, with a translation in front of the transforms of some scenes, and all else as it is.
/// `moves` are in voxels along z, y and x. `folder` is the project's own, as seen from where the text is to go.
pub fn moved_project(path: &Path, moves: &[(usize, [f64; 3])], folder: &str) -> Result<String> {
    let file = InputFile::open(path)?;
    let xml = file.text()?;
    let invalid = || file.damaged("it changed while it was open");
    let document = roxmltree::Document::parse(&xml).map_err(|_| invalid())?;
    let root = document.root_element();
    let setups = below(root, &["SequenceDescription", "ViewSetups"]);
    let scenes = setups.and_then(|setups| super::scenes(root, setups, 0)).ok_or_else(invalid)?;
    let mut by_setup = HashMap::new();
    for (scene, by) in moves {
        by_setup.extend(
            scenes
                .get(*scene)
                .ok_or_else(invalid)?
                .1
                .iter()
                .map(|setup| (setup.id.to_string(), by)),
        );
    }
    let mut edits = Vec::new();
    let base = text(root, &["BasePath"]);
    if let Some(node) =
        child(root, "BasePath").filter(|_| !folder.is_empty() && Path::new(base).is_relative())
    {
        let base = quoted(&format!("{folder}/{base}"));
        edits.push((node.range(), format!("<BasePath type=\"relative\">{base}</BasePath>")));
    }
    for view in child(root, "ViewRegistrations")
        .into_iter()
        .flat_map(|all| children(all, "ViewRegistration"))
    {
        let (Some(by), Some(first)) =
            (view.attribute("setup").and_then(|id| by_setup.get(id)), child(view, "ViewTransform"))
        else {
            continue;
        };
        let rows: Vec<Vec<f64>> =
            children(view, "ViewTransform").map(|each| numbers(text(each, &["affine"]))).collect();
        let scale = |row: usize| rows.iter().filter_map(|all| all.get(5 * row)).product::<f64>();
        let [x, y, z] = [0, 1, 2].map(|row| scale(row) * by[2 - row]);
        let start = first.range().start;
        edits.push((start..start, format!(
            "<ViewTransform type=\"affine\">\n        <Name>Stitching Transform</Name>\n        <affine>1 0 0 {x} 0 1 0 {y} 0 0 1 {z}</affine>\n      </ViewTransform>\n      "
        )));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut done) = (String::new(), 0);
    for (range, new) in edits {
        edited.extend([&xml[done..range.start], &new]);
        done = range.end;
    }
    Ok(edited + &xml[done..])
}
