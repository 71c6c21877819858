//! Learned models at any size: running a network, and turning what it gives into objects.
//!
//! Tiles find the objects, which the host holds as spans along x. The labels are painted from those.

mod flows;
mod neighbourhood;
mod objects;
mod painting;
mod predict;
mod rays;
mod segment_tiles;
mod tile;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;
use voxelmill_engine::contract::Value;

pub use self::predict::network::{Accepts, Network, Tensor, set_onnx_loader};
pub use self::predict::{Normalization, PredictModule};
pub use self::segment_tiles::SegmentTiles;
use crate::convert::converted;
use crate::declare::Call;
use crate::matching::check_spacing;
use crate::registry::family;
use crate::slice::pick_channels;

family! {
    operations: [predict::Predict, flows::FlowsToLabels, rays::RaysToLabels],
    types: [Normalization],
}

const C: usize = 1;
const Z: usize = 2;
const Y: usize = 3;
const X: usize = 4;

/// Positions are held in 32 bits, with room for an object that reaches beyond the image.
const MAX_LENGTH: usize = (1 << 31) - (1 << 16);

/// Three for a volume, and two for a plane.
fn dimensions(info: &ImageInfo, call: &Call<'_>) -> Result<usize> {
    if !(info.axes.contains(Axis::Y) && info.axes.contains(Axis::X)) {
        return Err(Error::input(format!(
            "{} needs the axes y and x, but the image's axes are \"{}\". Correct the axes.",
            call.operation(),
            info.axes
        )));
    }
    Ok(if info.shape[Z] > 1 { 3 } else { 2 })
}

/// The same grid without channels.
fn plain(info: &ImageInfo, dtype: DType) -> ImageInfo {
    let mut plain = info.with_dtype(dtype).without_axis(Axis::C);
    plain.channels.clear();
    plain.light.clear();
    plain.coverage = None;
    plain
}

fn labels_like(info: &ImageInfo, call: &Call<'_>) -> Result<ImageInfo> {
    if info.shape.iter().any(|&length| length > MAX_LENGTH) {
        return Err(Error::input(format!(
            "{} takes up to {MAX_LENGTH} voxels along each axis. Work on a part of the image.",
            call.operation()
        )));
    }
    Ok(ImageInfo { is_labels: true, ..plain(info, DType::U32) })
}

/// Where a network's output has its probability.
#[derive(Clone, Copy)]
enum Holds {
    First,
    Last,
}

/// The components and the probability, as float32. If the probability is not `given`, it is one of
/// the channels of `image`.
fn maps(image: &Image, given: Option<&Image>, holds: Holds, call: &Call<'_>) -> Result<[Image; 2]> {
    let name = call.operation();
    let info = image.info();
    let channels = info.shape[C];
    if channels < 2 {
        return Err(Error::input(format!(
            "{name} needs the components along the axis c, but the image has the shape {:?} along \"{}\". Correct the axes.",
            info.axes.pick(&info.shape),
            info.axes
        )));
    }
    let image = converted(image, DType::F32)?;
    let Some(given) = given else {
        let (components, probability) = match holds {
            Holds::First => (1..channels, 0),
            Holds::Last => (0..channels - 1, channels - 1),
        };
        let probability = pick_channels(&image, vec![probability])?;
        return Ok([pick_channels(&image, components.collect())?, probability]);
    };
    let wanted = plain(info, DType::F32);
    let other = given.info();
    if other.shape != wanted.shape {
        return Err(Error::input(format!(
            "{name}: probability must have one value for each voxel, {:?} along \"{}\", but has the shape {:?} along \"{}\". Check which axis is c.",
            wanted.axes.pick(&wanted.shape),
            wanted.axes,
            other.axes.pick(&other.shape),
            other.axes
        )));
    }
    for axis in Axis::SPATIAL {
        check_spacing(name, axis, ("the image", info), ("probability", other))?;
    }
    Ok([image, converted(given, DType::F32)?])
}

/// The partials of a summary. A plan has none.
fn parts_of(value: &Value) -> &[Vec<u8>] {
    match value {
        Value::Parts(parts) => parts,
        _ => &[],
    }
}

/// The methods of a summary whose partials are lists of records.
macro_rules! lists_records {
    () => {
        fn keeps_parts(&self) -> bool {
            true
        }

        fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
            total.extend_from_slice(partial);
        }

        fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
            Ok(Value::Parts(total.into_iter().collect()))
        }
    };
}
use lists_records;

fn records_of<T: bytemuck::Pod>(value: &Value) -> impl Iterator<Item = T> + Clone {
    let records = parts_of(value).iter().flat_map(|part| part.chunks_exact(size_of::<T>()));
    records.map(bytemuck::pod_read_unaligned)
}
