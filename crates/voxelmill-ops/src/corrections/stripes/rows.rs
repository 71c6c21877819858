//! Filters for planes whose stripes run along the rows.

use voxelmill_core::{Axis, DType, ImageInfo, Result};
use voxelmill_engine::Image;

use crate::common::edge::Edge;
use crate::common::linear::Affine;
use crate::declare::Operation;
use crate::filter::gaussian::Gaussian;
use crate::filter::separable::Separable;
use crate::geometry::Warping;
use crate::params::Interpolation;
use crate::project::api::Bin;

/// The means of runs of `length` along the rows.
pub fn binned(image: &Image, length: usize) -> Result<Image> {
    Bin::new([(Axis::X, length)]).apply(image)
}

/// Interpolates what was `binned` by `length` back onto the grid of `like`.
pub fn stretched(image: &Image, length: usize, like: &Image) -> Result<Image> {
    resampled(image, to_cells([1, length]), like.info())
}

/// A Gaussian blur with these sigmas across and along the rows.
pub fn blurred(image: &Image, [y, x]: [f64; 2]) -> Result<Image> {
    Gaussian::new([(Axis::Y, y), (Axis::X, x)]).mode(Edge::Reflect).truncate(2.5).apply(image)
}

/// Correlates with these weights along y and x.
pub fn filtered(image: &Image, [y, x]: [Vec<f32>; 2], edge: Edge) -> Result<Image> {
    let filter = Separable::new("destripe".into(), [vec![1.0], y, x], image.info(), edge, 0.0);
    Image::tiled(filter, std::slice::from_ref(image), image.info().clone())
}

pub fn across(image: &Image, weights: Vec<f32>, edge: Edge) -> Result<Image> {
    filtered(image, [weights, vec![1.0]], edge)
}

/// Each row less the one before it.
pub fn steps(image: &Image) -> Result<Image> {
    across(image, vec![-1.0, 1.0, 0.0], Edge::Nearest)
}

/// The running sum of `steps`, less its mean within `radius` rows. No further steps count.
pub fn summed(steps: &Image, radius: usize) -> Result<Image> {
    let size = 2 * radius + 1;
    let weight = |at: usize| at as f32 / size as f32 - f32::from(at > radius);
    across(steps, (0..size).map(weight).collect(), Edge::Constant)
}

/// An expression that goes from zero to one as `value` goes from `low` to `high`.
pub fn ramp(value: &str, [low, high]: [f64; 2]) -> String {
    format!("minimum(maximum(({value} - {low}) / {}, 0), 1)", high - low)
}

/// From pixels to cells of so many along y and x.
pub fn to_cells(cell: [usize; 2]) -> Affine {
    let [y, x] = cell.map(|length| 1.0 / length as f64);
    Affine::scaling([1.0, y, x], [0.0, 0.5 * y - 0.5, 0.5 * x - 0.5])
}

pub fn resampled(image: &Image, affine: Affine, like: &ImageInfo) -> Result<Image> {
    let [.., depth, height, width] = like.shape;
    Warping { affine, field: None, shape: [depth, height, width], outside: None }
        .apply("destripe", image, Interpolation::Linear, DType::F32)?
        .with_info(like.clone())
}
