//! Combining images of different shapes. Axes are matched by name, and a length of one repeats.

use voxelmill_core::{Axis, Error, ImageInfo, Result, Shape, voxels};

use crate::matching::geometries_agree;

/// The grid that both images broadcast to, with the calibration of the larger one.
pub fn broadcast_info(first: &ImageInfo, second: &ImageInfo) -> Result<ImageInfo> {
    let lacks_axis_of = |one: &ImageInfo, other: &ImageInfo| {
        other.axes.iter().any(|axis| other.shape[axis.index()] != 1 && !one.axes.contains(axis))
    };
    let clash = |(&a, &b): (&usize, &usize)| a != b && a != 1 && b != 1;
    // Combining a zyx stack with a tyx stack is usually a mistake, and rarely meant to give tzyx.
    if first.shape.iter().zip(&second.shape).any(clash)
        || (lacks_axis_of(first, second) && lacks_axis_of(second, first))
    {
        let show =
            |info: &ImageInfo| format!("\"{}\" {:?}", info.axes, info.axes.pick(&info.shape));
        return Err(Error::input(format!(
            "Images of {} and {} cannot be combined. One must have all the axes of the other, and lengths must be equal or 1.",
            show(first),
            show(second)
        )));
    }
    let (main, other) = if voxels(&second.shape) > voxels(&first.shape) {
        (second, first)
    } else {
        (first, second)
    };
    let mut info = main.clone();
    for axis in other.axes.iter() {
        let index = axis.index();
        let grows = main.shape[index] == 1 && other.shape[index] != 1;
        info.axes = info.axes.with(axis);
        if grows {
            info.shape[index] = other.shape[index];
        }
        if info.shape[index] != other.shape[index] {
            continue;
        }
        if grows || info.spacing[index].is_none() {
            (info.spacing[index], info.origin[index]) = (other.spacing[index], other.origin[index]);
        }
        if axis == Axis::C && (grows || info.channels.is_empty()) {
            info.channels.clone_from(&other.channels);
        }
        if axis == Axis::C && (grows || info.light.is_empty()) {
            info.light.clone_from(&other.light);
        }
    }
    if info.optics.is_empty() {
        info.optics = other.optics;
    }
    if info.shape == other.shape {
        info.geometry = match (info.geometry, other.geometry) {
            (Some(one), Some(other)) => geometries_agree(one, other).then_some(one),
            (one, other) => one.or(other),
        };
    }
    combine_coverages(first, second, &mut info);
    Ok(info)
}

/// The coverage of a voxel-by-voxel combination of two images, on the grid of `info`. If their
/// coverages differ, the images are being overlaid, and the result counts as all data.
fn combine_coverages(first: &ImageInfo, second: &ImageInfo, info: &mut ImageInfo) {
    let coverage = match (&first.coverage, &second.coverage) {
        (Some(first), Some(second)) => first.is_like(second).then_some(first),
        (first, second) => first.as_ref().or(second.as_ref()),
    };
    let shape = Axis::SPATIAL.map(|axis| info.shape[axis.index()]);
    let repeated =
        coverage.and_then(|old| voxelmill_core::Coverage::new(shape, old.faces().into()));
    info.coverage = repeated.map(std::sync::Arc::new);
}

/// The strides of a dense array, with zero where it has length one.
pub fn strides(shape: &Shape) -> Shape {
    std::array::from_fn(
        |axis| if shape[axis] == 1 { 0 } else { shape[axis + 1..].iter().product() },
    )
}
