//! Filters over a neighbourhood.

mod background;
mod chords;
mod derivatives;
mod direct;
mod eigen;
mod footprint;
pub mod gaussian;
mod gradient;
mod labels;
mod line;
mod mode;
mod moments;
pub(crate) mod morphology;
pub mod rank;
pub mod separable;
pub mod window;

use voxelmill_core::{Axis, Result};
use voxelmill_engine::Image;

use crate::declare::Operation;
use crate::params::{Footprint, Sizes};
use crate::pointwise::calculate;
use crate::registry::family;

family! {
    operations: [
        rank::Median,
        gaussian::Gaussian,
        moments::Mean,
        rank::Minimum,
        rank::Maximum,
        rank::Percentile,
        moments::Variance,
        mode::Mode,
        background::SubtractBackground,
        derivatives::UnsharpMask,
        derivatives::DifferenceOfGaussians,
        derivatives::LaplacianOfGaussian,
        derivatives::HessianEigenvalues,
        derivatives::Sobel,
        gradient::GradientMagnitude,
        morphology::Erosion,
        morphology::Dilation,
        morphology::Opening,
        morphology::Closing,
        morphology::WhiteTophat,
        morphology::BlackTophat,
        labels::ErodeLabels,
        labels::DilateLabels,
        labels::OpenLabels,
        labels::CloseLabels,
    ],
    types: [background::BackgroundMethod],
}

fn square(radius: usize) -> Sizes {
    [(Axis::Y, radius), (Axis::X, radius)].into()
}

/// The median of 3 by 3 pixels, which is free of hot pixels.
pub fn despeckled(image: &Image) -> Result<Image> {
    rank::Median::new(square(1)).footprint(Footprint::Box).apply(image)
}

/// Lowers pixels, and lines one pixel wide, that rise further above their surroundings than the
/// optics allow. Unlike a median, it leaves all others as they are.
pub fn without_hot_pixels(image: &Image) -> Result<Image> {
    // NaN would rank highest, and hide a hot pixel next to it.
    let numbers = if image.info().dtype.is_float() {
        calculate("where(isnan(image), -inf, image)", &[("image", image.into())])?
    } else {
        image.clone()
    };
    // The fourth highest of nine.
    let near = rank::Percentile::new(square(1), 60).footprint(Footprint::Box).apply(&numbers)?;
    let far = rank::Minimum::new(square(2)).footprint(Footprint::Box).apply(image)?;
    without_outliers(image, &near, &far, '>')
}

/// The same for pixels that fall below their surroundings.
pub fn without_dead_pixels(image: &Image) -> Result<Image> {
    let near = rank::Percentile::new(square(1), 40).footprint(Footprint::Box).apply(image)?;
    let far = rank::Maximum::new(square(2)).footprint(Footprint::Box).apply(image)?;
    without_outliers(image, &near, &far, '<')
}

/// `near` in place of pixels that are `beyond` it by five times as much as it is beyond `far`.
fn without_outliers(image: &Image, near: &Image, far: &Image, beyond: char) -> Result<Image> {
    let is_outlier =
        format!("(near {beyond} far) & (float32(image) - near {beyond} 5 * (float32(near) - far))");
    let values = [("image", image.into()), ("near", near.into()), ("far", far.into())];
    calculate(&format!("where({is_outlier}, near, image)"), &values)
}
