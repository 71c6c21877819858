//! A picture of the outlines over the image.

use std::path::Path;

use voxelmill::batch::{Checker, Context};
use voxelmill_core::{Axis, DType, Result};
use voxelmill_engine::Image;

use voxelmill_ops::api::{Astype, Render, Selector, Slice};
use voxelmill_ops::declare::Operation;

/// A larger plane is cropped, since nuclei would vanish if it were shrunk.
const MAX_SIDE: usize = 2048;
/// A smaller one is enlarged towards this, so that outlines hide little.
const PLEASANT_SIDE: usize = 1400;

/// Fails now if the picture of `image` could not be written.
pub fn check(
    path: &Path,
    fingerprint: u128,
    image: &Image,
    checker: &mut Checker<'_>,
) -> Result<()> {
    image.info().require_axis(Axis::Y, "--preview")?;
    image.info().require_axis(Axis::X, "--preview")?;
    checker.deferred_image(path, fingerprint, Some(&shown(image, DType::U8)?))
}

/// Draws the outlines of `labels` over `image`.
pub fn picture(image: &Image, labels: &Image, context: &mut Context<'_>) -> Result<Image> {
    let plane = shown(image, DType::F32)?;
    let [.., height, width] = plane.info().shape;
    let longest = height.max(width).max(1);
    let size = longest * (PLEASANT_SIDE / longest).max(1);
    let picture = Render::new().size(size).labels(shown(labels, DType::U32)?).apply(&plane)?;
    let pixels = context.pixels(&picture)?.to_vec();
    if image.info().shape[3..] != [height, width] {
        context.status(format!("The preview shows the middle {width} by {height} pixels."));
    }
    Ok(Image::of_values(picture.info().clone(), pixels))
}

/// The middle of the middle plane of the first volume.
fn shown(image: &Image, dtype: DType) -> Result<Image> {
    let info = image.info();
    let mut plane = image.clone();
    for axis in info.axes.iter() {
        let length = info.shape[axis.index()];
        let start = length.saturating_sub(MAX_SIDE) / 2;
        let selector = match axis {
            Axis::Y | Axis::X => Selector::from(start..start + MAX_SIDE),
            Axis::Z => (length / 2).into(),
            _ => 0.into(),
        };
        plane = Slice::along(axis, selector).apply(&plane)?;
    }
    Astype::new(dtype).apply(&plane)
}
