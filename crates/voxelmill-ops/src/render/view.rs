//! The plane that a picture shows, in square pixels of the picture's size.

use voxelmill_core::{Axis, DType, ImageInfo, Result};
use voxelmill_engine::Image;

use crate::common::linear::Affine;
use crate::convert::converted;
use crate::declare::Operation;
use crate::geometry::{Warping, as_picture};
use crate::params::Interpolation;
use crate::project::api::Bin;
use crate::project::{Projection, projected};
use crate::slice::{Slice, relabel};

/// By default the longer side is enlarged towards the first of these, and shrinks to the second.
const USUAL_SIDES: [f64; 2] = [1024.0, 2048.0];

/// The image and its labels as `yx`, with any `t` and `c`.
pub fn shown(
    image: &Image,
    labels: Option<&Image>,
    size: Option<usize>,
) -> Result<(Image, Option<Image>)> {
    let has_names = |image: &Image| image.info().is_labels || image.info().dtype == DType::Bool;
    let flat = |each: &Image| {
        let info = each.info();
        let plane = if info.axes.spatial().count() < 3 {
            as_picture(each)?
        } else if labels.is_some() || info.is_labels {
            Slice::along(Axis::Z, info.shape[2] / 2).apply(each)?
        } else {
            projected(each, Axis::Z, Projection::Max)?
        };
        relabel(&plane, ImageInfo { coverage: None, geometry: None, ..plane.info().clone() })
    };
    let plane = flat(image)?;
    let info = plane.info();
    let lengths = [3, 4].map(|axis| info.shape[axis] as f64);
    let sizes = info.spacing[3].zip(info.spacing[4]).map_or([1.0; 2], |(y, x)| [y, x]);
    let finest = sizes[0].min(sizes[1]);
    let extents = [0, 1].map(|axis| lengths[axis] * sizes[axis] / finest);
    let longest = extents[0].max(extents[1]);
    let usual = (USUAL_SIDES[0] / longest).floor().max(1.0).min(USUAL_SIDES[1] / longest);
    let zoom = size.map_or(usual, |size| size as f64 / longest);
    let shape = extents.map(|extent| (extent * zoom).round().max(1.0) as usize);
    let strides = sizes.map(|size| finest / size / zoom);
    let resized = |plane: &Image, is_labels: bool| {
        let bins = [0, 1].map(|axis| {
            if is_labels { 1.0 } else { strides[axis].floor().clamp(1.0, lengths[axis]) }
        });
        let binned = if is_labels {
            plane.clone()
        } else {
            converted(
                &Bin::new([(Axis::Y, bins[0]), (Axis::X, bins[1])]).apply(plane)?,
                DType::F32,
            )?
        };
        let [y, x] = [0, 1].map(|axis| strides[axis] / bins[axis]);
        let affine = Affine::scaling([1.0, y, x], [0.0, 0.5 * y - 0.5, 0.5 * x - 0.5]);
        let order =
            if is_labels || zoom >= 1.0 { Interpolation::Nearest } else { Interpolation::Linear };
        let warping =
            Warping { affine, field: None, shape: [1, shape[0], shape[1]], outside: None };
        warping.apply("render", &binned, order, binned.info().dtype)
    };
    let labels = labels.map(|labels| resized(&flat(labels)?, true)).transpose()?;
    Ok((resized(&plane, has_names(image))?, labels))
}
