//! What the two measures of resolution share.

use voxelmill_core::{Result, Table};

use super::crew::Crew;
use super::figure::{Body, Figure, Plot, Series, length};
use super::fourier::{Fourier, Pair, tapered};
use super::planes;

/// The spectrum, in an arbitrary unit, of an image whose edges fade to its mean. `taper` gives the
/// width of the fade for the length of a side.
pub fn tapered_spectrum(
    crew: Crew<'_>,
    fourier: &Fourier,
    image: &[f32],
    taper: fn(f64) -> f64,
) -> Result<Vec<Pair>> {
    let [down, along] = fourier.shape.map(|side| tapered(side, taper(side as f64)));
    let (mean, spread) = planes::centre_and_spread(image);
    let fill = |y: usize, row: &mut [f32]| {
        let scale = down[y] / spread;
        for ((to, value), weight) in row.iter_mut().zip(&image[y * along.len()..]).zip(&along) {
            *to = (value - mean) * scale * weight;
        }
    };
    let mut spectrum = vec![[0.0; 2]; Fourier::coefficients(fourier.shape)];
    fourier.forward(crew, &fill, &mut spectrum).map(|()| spectrum)
}

pub fn resolution_table(pixels: f64, pixel_size: Option<f64>) -> Table {
    Table::default()
        .with("resolution", vec![pixels])
        .with("resolution_um", vec![pixels * pixel_size.unwrap_or(f64::NAN)])
}

/// A plot of `quantity` against spatial frequency.
pub fn curve_figure(
    title: String,
    quantity: &str,
    series: Vec<Series>,
    pixel_size: Option<f64>,
) -> Figure {
    let unit = pixel_size.map_or("pixel", |_| "µm");
    let labels = [format!("Spatial frequency (cycles per {unit})"), quantity.into()];
    let subtitle = format!("Sampling limit {}", length(2.0, pixel_size));
    Figure { title, subtitle, body: Body::Plots(vec![Plot { labels, is_map: false, series }]) }
}
