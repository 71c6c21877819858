//! What OME-Zarr adds to Zarr: lists of images, and each image's axes and calibration.

use serde_json::Value;
use voxelmill_core::{Axis, Result};

use super::array::ZarrArray;
use super::node::{Node, is_node};
use super::{RECORD_KEY, RECORD_VERSION};
use crate::calibration;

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
    if is_node(&root.folder.join("OME"))
        && let Some(list) = root.child("OME")?.ome().get("series")
    {
        return paths(root, list);
    }
    let numbers = (0..usize::MAX).map(|number| number.to_string());
    Ok(numbers.take_while(|name| is_node(&root.folder.join(name))).collect())
}

/// The full resolution of the image in `group`.
pub fn image(group: &Node) -> Result<ZarrArray> {
    let multiscale = &group.ome()["multiscales"][0];
    let level = &multiscale["datasets"][0];
    let path = level["path"].as_str().ok_or_else(|| group.damaged("it lists no image"))?;
    let node = group.child(path)?;
    let axes = multiscale["axes"].as_array();
    let labels: Option<Vec<_>> = axes.map(|axes| axes.iter().map(label).collect());
    let mut array = ZarrArray::new(&node, labels.as_deref())?;
    array.documents.extend_from_slice(&group.documents);

    let info = &mut array.dimensions.info;
    for (at, &axis) in array.dimensions.axes.iter().enumerate() {
        let unit = multiscale["axes"][at]["unit"].as_str().filter(|_| axis != Axis::C);
        if let Some((unit, (scale, offset))) = unit.zip(placement([level, multiscale], at)) {
            info.spacing[axis.index()] = calibration::convert(axis, scale, unit);
            info.origin[axis.index()] = calibration::convert(axis, offset, unit).unwrap_or(0.0);
        }
    }
    calibration::forget_absurd(info);
    // voxelmill stores an absent `y` or `x` at length one.
    let record = &group.attributes[RECORD_KEY];
    if let Some(own) =
        record["state"]["axes"].as_str().filter(|_| record["version"] == RECORD_VERSION)
    {
        for axis in [Axis::Y, Axis::X] {
            if info.shape[axis.index()] == 1 && !own.contains(axis.letter()) {
                *info = info.clone().without_axis(axis);
            }
        }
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
    Ok(array)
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
    let (mut scale, mut offset) = (None, 0.0);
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
