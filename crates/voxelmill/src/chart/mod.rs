//! Pictures of curves and of grids of images.

mod file;
mod gallery;
mod plot;
mod raster;
mod scene;
mod svg;

use std::path::Path;

use voxelmill_core::{Error, Result};
use voxelmill_ops::figure::Body;
pub use voxelmill_ops::figure::Figure;

pub use self::file::PictureFile;
use self::scene::{Anchor, INK, MUTED, Scene, text_width};

const MARGIN: f32 = 28.0;
/// Where the body starts, below the titles.
const TOP: f32 = 92.0;

/// A kind of picture file.
#[derive(Clone, Copy)]
pub enum Format {
    /// Pixels.
    Png,
    /// Curves and text that a drawing program can edit.
    Svg,
}

impl Format {
    /// The format that the name asks for.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().map(std::ffi::OsStr::to_ascii_lowercase) {
            Some(extension) if extension == "png" => Ok(Self::Png),
            Some(extension) if extension == "svg" => Ok(Self::Svg),
            _ => Err(Error::input(format!(
                "{} is no name for a picture. End it in .png or .svg.",
                path.display()
            ))),
        }
    }
}

/// The contents of a file that shows `figure`.
pub fn draw(figure: &Figure, format: Format) -> Result<Vec<u8>> {
    let mut scene = Scene::default();
    let [right, bottom] = match &figure.body {
        Body::Plots(plots) => plot::draw_all(&mut scene, plots, [MARGIN, TOP]),
        Body::Gallery(gallery) => gallery::draw(&mut scene, gallery, [MARGIN, TOP]),
    };
    scene.size = [right + MARGIN, bottom + MARGIN];
    for (text, baseline, size, colour) in
        [(&figure.title, 44.0, 24.0, INK), (&figure.subtitle, 70.0, 15.0, MUTED)]
    {
        scene.text(text, [MARGIN, baseline], size, Anchor::Start, colour);
        scene.size[0] = scene.size[0].max(text_width(text, size) + 2.0 * MARGIN);
    }
    scene.size = scene.size.map(f32::ceil);
    match format {
        Format::Png => raster::draw(&scene),
        Format::Svg => svg::draw(&scene),
    }
}

/// The largest of 1, 2 and 5 times a power of ten that is at most `limit`.
fn round_step(limit: f64) -> f64 {
    let power = 10_f64.powf(limit.log10().floor());
    power * [5.0, 2.0].into_iter().find(|factor| factor * power <= limit).unwrap_or(1.0)
}

/// A multiple of `step`, with the digits that it needs.
fn multiple(value: f64, step: f64) -> String {
    format!("{:.*}", (-step.log10().floor()).max(0.0) as usize, value + 0.0).replace('-', "−")
}
