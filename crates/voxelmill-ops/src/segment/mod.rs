//! Finding objects.
//!
//! Objects can span any number of tiles, so no halo would do. Instead one pass reduces each mask to
//! its runs along x (`components`), the host works on those, and the result is painted from them.

mod bands;
mod cells;
mod components;
mod distance;
mod flood;
mod foreground;
mod holes;
mod hot_pixels;
mod label;
mod label_runs;
mod local_threshold;
mod maxima;
mod nuclei;
mod piece;
mod reconstruction;
mod runs;
mod scatter;
mod skeleton;
mod stage;
mod stains;
mod voronoi;
mod watershed;

use voxelmill_core::{DType, Error, ImageInfo, Region, Result, Shape};
use voxelmill_engine::Image;

use crate::declare::Call;
use crate::fill::{Fill, with_fill_of};
use crate::matching::match_input;
use crate::registry::family;

family! {
    operations: [
        nuclei::SegmentNuclei,
        voronoi::VoronoiOtsu,
        label::Label,
        holes::FillHoles,
        distance::ExpandLabels,
        distance::DistanceTransform,
        maxima::LocalMaxima,
        voronoi::MaskedVoronoi,
        watershed::Watershed,
        reconstruction::Reconstruction,
        reconstruction::HMaxima,
        cells::GrowCells,
        local_threshold::ThresholdLocal,
        stains::SeparateStains,
        skeleton::Skeletonize,
    ],
    types: [reconstruction::ReconstructionMethod, cells::CellStain, local_threshold::LocalMethod, stains::Stains],
}

pub(crate) use self::bands::assemble;
pub(crate) use self::label_runs::{Record as LabelRecord, summary as label_runs_of};
pub(crate) use self::runs::{Run, RunImage, blank, painted, table, table_of};

const Z: usize = 2;
const Y: usize = 3;
const X: usize = 4;

/// How many spatial axes the image has, which must be at least one.
fn dimensions(call: &Call<'_>, info: &ImageInfo) -> Result<usize> {
    match info.axes.spatial().count() {
        0 => Err(Error::input(format!(
            "{} works along z, y and x, but the image's axes are \"{}\". Correct the axes.",
            call.operation(),
            info.axes
        ))),
        count => Ok(count),
    }
}

/// The `given` connectivity, or by default the number of dimensions.
fn connectivity(given: Option<usize>, info: &ImageInfo, call: &Call<'_>) -> Result<usize> {
    let dimensions = dimensions(call, info)?;
    if given.is_some_and(|given| given > dimensions) {
        return Err(call.refuse("connectivity", &format!("a whole number from 1 to {dimensions}")));
    }
    Ok(given.unwrap_or(dimensions))
}

/// `region` with a halo along z, y and x, as far as an image of `shape` goes.
pub(crate) fn with_halo(region: &Region, halo: [usize; 3], shape: &Shape) -> Region {
    (Z..=X).zip(halo).fold(*region, |held, (axis, halo)| {
        let own = region.range(axis);
        held.with_range(axis, own.start.saturating_sub(halo)..shape[axis].min(own.end + halo))
    })
}

/// `image` with zero in its fill, which belongs to no object.
fn without_fill(image: &Image) -> Result<Image> {
    if image.info().fill_is_lowest() {
        Ok(image.clone())
    } else {
        with_fill_of(image, image, Fill::Zero)
    }
}

fn labels_like(info: &ImageInfo) -> ImageInfo {
    ImageInfo { is_labels: true, ..info.with_dtype(DType::U32) }
}

/// `other`, with its channels in the order of `image`. Fails unless both lie on one grid.
fn on_grid_of(
    (first, image): (&str, &Image),
    (second, other): (&str, &Image),
    call: &Call<'_>,
) -> Result<Image> {
    if other.info().shape == image.info().shape {
        return match_input(call, (first, image.info()), (second, other));
    }
    let [shape, other_shape] = [image.info(), other.info()].map(|info| {
        let lengths = info.axes.iter().map(|axis| format!("{axis}={}", info.shape[axis.index()]));
        lengths.collect::<Vec<_>>().join(",")
    });
    let has = if first.ends_with('s') { "have" } else { "has" };
    Err(Error::input(format!(
        "{}: {first} {has} the shape {shape} and {second} {other_shape}. Give both one shape.",
        call.operation()
    )))
}
