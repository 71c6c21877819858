//! The channels, the timepoint and the plane that a picture shows.

use voxelmill_core::{Axis, Error, ImageInfo, Result};
use voxelmill_engine::Image;

use super::Render;
use super::colours::with_stated_colours;
use crate::declare::{Call, Operation};
use crate::params::Channels;
use crate::slice::{Slice, pick_channels};

/// The part of the image that `options` choose, and the labels that lie on it.
pub fn selected(
    options: &Render,
    image: &Image,
    call: &Call<'_>,
) -> Result<(Image, Option<Image>)> {
    let info = image.info();
    let mut shown = match &options.channels {
        Some(channels) => {
            pick_channels(&with_stated_colours(image)?, indices(channels, info, call)?)?
        }
        None => image.clone(),
    };
    let mut labels = options.labels.clone();
    for (axis, option, index) in
        [(Axis::T, "timepoint", options.timepoint), (Axis::Z, "plane", options.plane)]
    {
        let Some(index) = index else { continue };
        // A side view has z as one of the picture's own axes, and is a single plane.
        let is_side_view = axis == Axis::Z && info.axes.spatial().count() < 3;
        let length = if is_side_view { 1 } else { info.shape[axis.index()] };
        if !(-(length as i64)..length as i64).contains(&index) {
            let expected = format!("below {length}, the image's number of {option}s");
            return Err(call.refuse(option, &expected));
        }
        if length == 1 {
            continue;
        }
        shown = Slice::along(axis, index).apply(&shown)?;
        if let Some(labels) = &mut labels
            && labels.info().shape[axis.index()] == length
        {
            *labels = Slice::along(axis, index).apply(labels)?;
        }
    }
    if let Some((given, chosen)) = options.labels.as_ref().zip(labels.as_ref()) {
        let given = given.info();
        let chosen = chosen.info();
        if given.dtype.is_float() || given.shape[1] > 1 {
            return Err(call.refuse("labels", "integers with one channel"));
        }
        let shape = shown.info().shape;
        if chosen.shape[2..] != shape[2..] || ![1, shape[0]].contains(&chosen.shape[0]) {
            return Err(Error::input(format!(
                "render: labels must be of the image's size, but they are \"{}\" of shape {:?}, and the image is \"{}\" of shape {:?}. Give the labels that were made from this image.",
                given.axes,
                given.axes.pick(&given.shape),
                info.axes,
                info.axes.pick(&info.shape)
            )));
        }
    }
    Ok((shown, labels))
}

fn indices(channels: &Channels, info: &ImageInfo, call: &Call<'_>) -> Result<Vec<usize>> {
    let is_valid = |indices: &Vec<usize>| {
        indices.len() == 1 || (indices.len() > 1 && info.axes.contains(Axis::C))
    };
    channels.indices(info).filter(is_valid).ok_or_else(|| {
        let names = match &info.channels[..] {
            [] => String::new(),
            names => format!(", or some of the names {names:?}"),
        };
        call.refuse("channels", &format!("indices below {}{names}", info.shape[1]))
    })
}
