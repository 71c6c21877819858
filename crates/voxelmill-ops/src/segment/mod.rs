//! Finding objects.
//!
//! Objects can span any number of tiles, so no halo would do. Instead one pass reduces each mask to
//! its runs along x (`components`), the host works on those, and the result is painted from them.

mod bands;
mod components;
mod distance;
mod foreground;
mod holes;
mod hot_pixels;
mod label;
mod label_runs;
mod maxima;
mod piece;
mod runs;
mod stage;
mod voronoi;

use voxelmill_core::{DType, Error, ImageInfo, Region, Result, Shape};
use voxelmill_engine::Image;

use crate::declare::Call;
use crate::fill::{Fill, with_fill_of};
use crate::registry::family;

family! {
    operations: [
        voronoi::VoronoiOtsu,
        label::Label,
        holes::FillHoles,
        distance::ExpandLabels,
        distance::DistanceTransform,
        maxima::LocalMaxima,
        voronoi::MaskedVoronoi,
    ],
}

pub(crate) use self::bands::assemble;
pub(crate) use self::label_runs::{Record as LabelRecord, summary as label_runs_of};
pub(crate) use self::runs::{Run, RunImage, blank, painted, table};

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
