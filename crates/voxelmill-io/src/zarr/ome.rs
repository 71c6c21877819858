//! What OME-Zarr adds to Zarr: lists of images, and each image's axes and calibration.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use voxelmill_core::{Axis, ImageInfo, Light, Result};

use super::array::ZarrArray;
use super::node::Node;
use super::{RECORD_KEY, RECORD_VERSION, complete};
use crate::calibration;
use crate::extras::{self, Extras};
use voxelmill_core::Resampling;

/// The paths of the images of `root`, if it is one of OME-Zarr's groups.
pub fn scenes(root: &Node) -> Result<Option<Vec<String>>> {
    let ome = root.ome();
    Ok(Some(if ome["multiscales"].is_array() {
        vec![String::new()]
    } else if ome["plate"].is_object() {
        let mut scenes = Vec::new();
        for well in paths(root, &ome["plate"]["wells"])? {
            let node = root.child(&well)?;
            let fields = paths(&node, &node.ome()["well"]["images"])?;
            scenes.extend(fields.iter().map(|field| format!("{well}/{field}")));
        }
        scenes
    } else if ome["well"].is_object() {
        paths(root, &ome["well"]["images"])?
    } else if ome.get("bioformats2raw.layout").is_some() {
        series(root)?
    } else {
        return Ok(None);
    }))
}

fn paths(node: &Node, list: &Value) -> Result<Vec<String>> {
    let path = |item: &Value| item.as_str().or(item["path"].as_str()).map(String::from);
    (list.as_array().and_then(|list| list.iter().map(path).collect()))
        .ok_or_else(|| node.damaged("its list of wells, images or levels lacks a path"))
}

fn series(root: &Node) -> Result<Vec<String>> {
    // A server may give the same answer at every address.
    const MAX_SERIES: usize = 1 << 16;
    if let Ok(group) = root.find_child("OME")?
        && let Some(list) = group.ome().get("series")
    {
        return paths(root, list);
    }
    let mut names = Vec::new();
    while root.find_child(&names.len().to_string())?.is_ok() {
        names.push(names.len().to_string());
        if names.len() > MAX_SERIES {
            return Err(root.damaged("its series have no end"));
        }
    }
    Ok(names)
}

fn levels(group: &Node) -> &[Value] {
    group.ome()["multiscales"][0]["datasets"].as_array().map_or(&[], Vec::as_slice)
}

pub fn level_count(group: &Node) -> usize {
    levels(group).len()
}

/// The image of which `array` is a level, and which level.
pub fn image_with_level(array: &Node) -> Result<Option<(Node, usize)>> {
    let Some((folder, name)) = array.folder.split() else { return Ok(None) };
    // Report a server's failure. Otherwise the level would silently open without its calibration.
    let is_remote = folder.is_remote();
    let group = match Node::find(folder) {
        Ok(Ok(group)) => group,
        Err(error) if is_remote => return Err(error),
        _ => return Ok(None),
    };
    let is_it = |level: &Value| level["path"].as_str().map(Path::new) == Some(&name);
    Ok(levels(&group).iter().position(is_it).map(|level| (group, level)))
}

/// One level of the image in `group`.
pub fn image(group: &Node, index: usize) -> Result<ZarrArray> {
    let multiscale = &group.ome()["multiscales"][0];
    let level = &multiscale["datasets"][index];
    let path = level["path"].as_str().ok_or_else(|| group.damaged("it lists no image"))?;
    let node = group.child(path)?;
    let axes = multiscale["axes"].as_array();
    let labels: Option<Vec<_>> = axes.map(|axes| axes.iter().map(label).collect());
    let mut array = ZarrArray::new(&node, labels.as_deref())?;
    array.documents.extend_from_slice(&group.documents);
    array.revision += &group.revision;
    array.has_every_file = complete::is_recorded(&array, index, &group.attributes[RECORD_KEY]);

    let info = &mut array.dimensions.info;
    let order = &array.dimensions.axes;
    info.is_labels = group.ome().get("image-label").is_some() && extras::can_be_labels(info.dtype);
    // The record describes the full resolution.
    let full = &multiscale["datasets"][0];
    calibrate(info, order, [full, multiscale]);
    apply_record(info, &group.attributes[RECORD_KEY]);
    calibrate(info, order, [level, multiscale]);
    let mut factors = [1.0; 5];
    for (at, &axis) in order.iter().enumerate() {
        let [fine, coarse] = [full, level].map(|level| placement([level, multiscale], at));
        let factor = fine.zip(coarse).map(|(fine, coarse)| coarse.0 / fine.0);
        factors[axis.index()] = factor.filter(|factor| factor.is_normal()).unwrap_or(1.0);
        info.stretch_geometry(axis, factors[axis.index()]);
    }
    if index > 0 {
        let factors = Axis::SPATIAL.map(|axis| factors[axis.index()]);
        info.resample_coverage(&Resampling::of_blocks(factors, &info.shape));
    }
    let channels = group.ome()["omero"]["channels"].as_array().map_or(&[][..], Vec::as_slice);
    let name = |channel: &Value| {
        channel["label"].as_str().filter(|name| !name.is_empty()).map(String::from)
    };
    if channels.len() == info.shape[Axis::C.index()] && channels.iter().any(|c| name(c).is_some()) {
        info.channels = (channels.iter().enumerate())
            .map(|(index, channel)| name(channel).unwrap_or_else(|| format!("Channel:{index}")))
            .collect();
    }
    // voxelmill must state a colour even where none is known, so its record has the true ones.
    if channels.len() == info.shape[Axis::C.index()] && group.attributes[RECORD_KEY].is_null() {
        let color = |channel: &Value| channel["color"].as_str()?.parse().ok();
        calibration::set_light(
            info,
            channels.iter().map(|c| Light { color: color(c), ..Light::default() }),
        );
    }
    Ok(array)
}

/// `owners` are a level and its multiscale.
fn calibrate(info: &mut ImageInfo, order: &[Axis], owners: [&Value; 2]) {
    (info.spacing, info.origin) = ([None; 5], [0.0; 5]);
    for (at, &axis) in order.iter().enumerate() {
        let unit = owners[1]["axes"][at]["unit"].as_str().filter(|_| axis != Axis::C);
        if let Some((unit, (scale, offset))) = unit.zip(placement(owners, at)) {
            info.spacing[axis.index()] = calibration::convert(axis, scale, unit);
            info.origin[axis.index()] = calibration::convert(axis, offset, unit).unwrap_or(0.0);
        }
    }
    calibration::drop_implausible(info);
}

fn apply_record(info: &mut ImageInfo, record: &Value) {
    if record["version"] != RECORD_VERSION {
        return;
    }
    // voxelmill stores an absent `y` or `x` at length one.
    for axis in [Axis::Y, Axis::X] {
        let lacks = |own: &str| !own.contains(axis.letter());
        if info.shape[axis.index()] == 1 && record["state"]["axes"].as_str().is_some_and(lacks) {
            *info = info.clone().without_axis(axis);
        }
    }
    let saved = <[Option<f64>; 5]>::deserialize(&record["spacing"]);
    let has_same_spacing = saved.is_ok_and(|saved| saved[2..] == info.spacing[2..]);
    Extras::deserialize(record).unwrap_or_default().restore(info, has_same_spacing);
}

fn label(axis: &Value) -> Option<Axis> {
    match axis["type"].as_str() {
        Some("time") => Some(Axis::T),
        Some("channel") => Some(Axis::C),
        // Version 0.3 lists bare names.
        _ => super::metadata::axis_named(axis.as_str().or(axis["name"].as_str())?),
    }
}

/// The scale and offset of one dimension after the transformations of `owners`, in that order.
fn placement(owners: [&Value; 2], dimension: usize) -> Option<(f64, f64)> {
    let lists =
        owners.into_iter().filter_map(|owner| owner["coordinateTransformations"].as_array());
    let mut scale = None;
    let mut offset = 0.0;
    for step in lists.flatten() {
        match step["type"].as_str()? {
            "identity" => {}
            "translation" => offset += step["translation"][dimension].as_f64()?,
            "scale" => {
                let factor = step["scale"][dimension].as_f64()?;
                (scale, offset) = (Some(scale.unwrap_or(1.0) * factor), offset * factor);
            }
            _ => return None,
        }
    }
    Some((scale?, offset))
}
