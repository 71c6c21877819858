//! What the typical nucleus of a volume looks like, judged from the blobs in its windows.

use rayon::prelude::*;

use super::blobs::{self, Blob};
use super::clipping;
use super::convexity::convexity;
use super::polarity::are_dark;
use super::population::{Population, SIZE_RANGE};
use crate::common::linear::quantile;
use crate::common::volume::Volume;

/// A blob whose radius is more than this share of the window is taken for uneven light.
const MAX_SHARE_OF_WINDOW: f64 = 0.2;
/// But a nucleus may fill a small image, so a blob with an outline counts up to this radius.
const MAX_OUTLINED_RADIUS: f64 = 50.0;
/// Light is not uneven over less than this radius, however small the image.
const MIN_RADIUS_OF_LIGHT: f64 = 15.0;
/// Where objects hold less than this share of the blobs' energy, most blobs are bumps on bands or edges.
const MIN_SHARE_OF_OBJECTS: f64 = 0.3;
/// Chance closes some of those bumps, so an object among them needs this clarity.
const MIN_CLARITY_AMONG_BUMPS: f64 = 6.0;
/// A crop is a plane with at most this width, and fewer blobs than this.
const MAX_CROP_WIDTH: f64 = 256.0;
const MANY_BLOBS: usize = 20;
const SAMPLES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Appearance {
    /// In pixels of the finest axis.
    pub radius: f64,
    /// Against the surroundings. Positive also for dark nuclei.
    pub contrast: f64,
    /// The standard deviation of a voxel's noise.
    pub noise: f64,
    /// The contrast of the bumps on bands and edges, or zero if they are few.
    pub bumps: f64,
    /// The median voxel.
    pub median: f64,
    pub is_dark: bool,
    /// Whether the radius comes from the few nuclei of a crop, and so is a first guess.
    pub is_rough: bool,
}

impl Appearance {
    /// For a plan, which reads no pixels.
    pub fn assumed(radius: f64) -> Self {
        Self {
            radius,
            contrast: 1.0,
            noise: 0.0,
            bumps: 0.0,
            median: 0.0,
            is_dark: false,
            is_rough: false,
        }
    }
}

/// What is known beforehand.
pub struct Survey {
    pub steps: [f64; 3],
    pub radius: Option<f64>,
    pub dark: Option<bool>,
    pub is_whole_numbers: bool,
}

impl Survey {
    /// None for an empty field. Call it within `host::in_pool`.
    pub fn appearance(&self, windows: &[Volume]) -> Option<Appearance> {
        let values = finite_sample(windows);
        let magnitude = values.iter().map(|value| value.abs()).reduce(f64::max)?;
        let median = quantile(values.iter().copied(), 0.5);
        // Rounding is noise too.
        let min_noise = (1e-5 * magnitude).max(if self.is_whole_numbers { 0.29 } else { 0.0 });
        let find = |window: &Volume| blobs::find(window, self.steps, median as f32, min_noise);
        let found: Vec<_> = windows.par_iter().map(find).collect();
        let noise = quantile(found.iter().map(|own| own.noise), 0.5);

        let [depth, height, width] = windows[0].shape;
        let longest = (height as f64 * self.steps[1]).max(width as f64 * self.steps[2]);
        let widest = (MAX_SHARE_OF_WINDOW * longest).max(SIZE_RANGE * self.radius.unwrap_or(0.0));
        let population = |is_dark: bool, is_chosen: fn(&Blob) -> bool| {
            let all = found.iter().flat_map(|own| if is_dark { &own.dark } else { &own.bright });
            let blobs = all.filter(|blob| may_be_nucleus(blob, widest) && is_chosen(blob));
            Population::of(&blobs.copied().collect::<Vec<_>>(), self.radius)
        };
        let both = |is_chosen| [false, true].map(|is_dark| population(is_dark, is_chosen));
        let mut whole = both(|blob| !blob.is_cut);
        let bumps = energy_of_bumps(&whole);
        let mut bump_contrasts = [0.0; 2];
        if bumps.is_some() {
            bump_contrasts =
                whole.each_ref().map(|own| own.as_ref().map_or(0.0, |own| own.contrast));
            whole = both(|blob| {
                !blob.is_cut && blob.is_object() && blob.clarity > MIN_CLARITY_AMONG_BUMPS
            });
        }
        let [bright, dark] = whole;
        let is_dark = self.dark.unwrap_or_else(|| {
            let convexity = |sigma| convexity(windows, self.steps, median as f32, sigma);
            are_dark(bright.as_ref(), dark.as_ref(), noise, convexity)
        });
        let (nuclei, gaps) = if is_dark { (dark, bright) } else { (bright, dark) };
        // If the border of a small image cuts all nuclei, the whole blobs are only their texture.
        let is_small = widest < MAX_OUTLINED_RADIUS;
        let cut = population(is_dark, |blob| blob.is_cut).filter(|cut| {
            let is_texture =
                |own: &Population| cut.radius > 1.9 * own.radius && cut.energy > 2.0 * own.energy;
            is_small
                && bumps.is_none_or(|bumps| cut.energy > bumps)
                && nuclei.as_ref().is_none_or(is_texture)
        });
        let nuclei = cut.or(nuclei)?;
        let is_clipped =
            |&sign: &f32| values.iter().all(|value| f64::from(sign) * (value - median) >= 0.0);
        if let Some(sign) = [1.0, -1.0].into_iter().find(is_clipped)
            && clipping::is_noise(
                &nuclei,
                windows,
                median as f32,
                sign,
                self.is_whole_numbers.into(),
            )
        {
            return None;
        }
        // In a crowd all but the outermost seem faint, and the gaps between them are clearer.
        let is_crowd = gaps.is_some_and(|gaps| gaps.contrast > nuclei.contrast);
        let is_crop = depth == 1 && longest <= MAX_CROP_WIDTH;
        Some(Appearance {
            radius: self.radius.unwrap_or(nuclei.radius),
            contrast: if is_crowd { nuclei.contrast } else { nuclei.usual_contrast },
            noise,
            bumps: bump_contrasts[usize::from(is_dark)],
            median,
            is_dark,
            is_rough: self.radius.is_none() && is_crop && nuclei.count() < MANY_BLOBS,
        })
    }
}

/// `widest` is the radius above which a blob may be uneven light.
fn may_be_nucleus(blob: &Blob, widest: f64) -> bool {
    let is_small = blob.radius <= widest || blob.is_object() && blob.radius < MIN_RADIUS_OF_LIGHT;
    let is_outlined =
        blob.shape.is_some_and(|shape| shape.is_sharp) && blob.radius <= MAX_OUTLINED_RADIUS;
    !blob.is_speck && (is_small && !blob.is_cut || is_outlined)
}

/// The energy of the blobs, if most of them are only bumps. Bright and dark count together, since in
/// a sheet it may be only the gaps that end on all sides.
fn energy_of_bumps(populations: &[Option<Population>; 2]) -> Option<f64> {
    let energy: f64 = populations.iter().flatten().map(|own| own.energy).sum();
    let of_objects: f64 = populations.iter().flatten().map(|own| own.energy_of_objects).sum();
    (of_objects < MIN_SHARE_OF_OBJECTS * energy).then_some(energy)
}

/// Some thousands of the windows' finite values.
pub fn finite_sample(windows: &[Volume]) -> Vec<f64> {
    let of_windows = windows
        .iter()
        .flat_map(|window| window.values.iter().step_by((window.values.len() / SAMPLES) | 1));
    of_windows.filter(|value| value.is_finite()).map(|&value| f64::from(value)).collect()
}
