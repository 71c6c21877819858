//! Segmenting nuclei with no parameters.
//!
//! A few windows of each volume come to the host (`windows`), where their blobs (`blobs`) tell the
//! size, contrast and noise of the nuclei (`appearance`). The outlines then follow from operations
//! whose sizes are multiples of that radius (`outlines`), and floods split the nuclei that
//! touch (`splitting`).

mod appearance;
mod blobs;
mod clipping;
mod convexity;
mod levels;
mod outlines;
mod polarity;
mod population;
mod shapes;
mod splitting;
mod thickness;
mod windows;

use std::array::from_fn;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result, host, voxels};
use voxelmill_engine::Image;

use self::appearance::Appearance;
use self::outlines::Outlining;
use super::distance::Metric;
use super::hot_pixels::without_hot_pixels;
use super::runs::blank;
use super::{X, Y, Z, labels_like};
use crate::api::{Slice, Stack};
use crate::common::linear::quantile;
use crate::common::volume::Volume;
use crate::convert::converted;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, filled, with_fill_of};
use crate::params::sizes::relative_steps;
use crate::params::{Several, Sizes, Unit};
use crate::pointwise::calculate;
use crate::render::is_picture;
use crate::slice::relabel;
use crate::statistics::query::Query;
use crate::statistics::zeros::{blank_zeros, for_zeros, level_above_fill};

/// The radius that a plan assumes if no diameter is given, in pixels.
const USUAL_RADIUS: f64 = 8.0;
const MIN_DIAMETER: f64 = 3.0;

/// Label nuclei, with no parameter needed, and split those that touch.
///
/// It finds their size, and whether they are bright or dark, in each timepoint and channel. Each
/// is outlined at half its own brightness above the local background, whatever the light.
/// Noise and specks are no nuclei, and an empty field has none. Sizes follow the spacing.
///
/// The result is uint32, with labels from 1 in each volume. A colour picture gives one volume.
///
/// # Input
/// A nuclear stain in fluorescence or in transmitted light, in 2D or 3D.
///
/// # Examples
/// ```python
/// >>> y, x = np.ogrid[:60, :70]
/// >>> nuclei = sum(np.hypot(y - 30, x - at) < 8 for at in (24, 39)) > 0
/// >>> vm.segment_nuclei(100 * nuclei)[30, ::7].tolist()
/// [0, 0, 0, 1, 1, 2, 2, 0, 0, 0]
/// ```
#[operation(by_timepoint, menus = &["segmentation"], title = "Nuclei")]
pub struct SegmentNuclei {
    /// The diameter of a typical nucleus, if it should not be found from the image.
    #[param(positional, above = 0)]
    pub diameter: Option<f64>,
    /// Whether the nuclei are darker than their background. By default the image decides.
    #[param(advanced)]
    pub dark: Option<bool>,
    /// Whether the channels are the red, green and blue of one picture. By default three channels
    /// of uint8 are, unless they have other names.
    #[param(advanced)]
    pub rgb: Option<bool>,
    /// The unit of the diameter. Pixels are those of the finest axis.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for SegmentNuclei {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        info.require_axis(Axis::Y, call.operation())?;
        info.require_axis(Axis::X, call.operation())?;
        let is_rgb = self.rgb.unwrap_or_else(|| is_picture(info));
        if is_rgb && !(3..=4).contains(&info.shape[1]) {
            return Err(Error::input(format!(
                "segment_nuclei: rgb needs three channels, or four with alpha, but the image has {}. Name the axes, or leave rgb out.",
                info.shape[1]
            )));
        }
        let like = if is_rgb { Slice::new().c(0).apply(image)? } else { image.clone() };
        let result = labels_like(like.info());
        let steps = relative_steps(info);
        let radius = self.radius(info, steps, call)?;
        if voxels(&result.shape) == 0 {
            return Ok(blank(&result));
        }
        let search = Search {
            outlining: Outlining { steps, metric: Metric::of_steps(call, info, steps)? },
            radius,
            dark: self.dark,
            dtype: info.dtype,
        };
        let of_frame = |frame: usize| {
            let channels = (0..result.shape[1]).map(|channel| {
                let channels = if is_rgb { 0..3 } else { channel..channel + 1 };
                let volumes = channels.map(|channel| volume_of(image, frame, channel));
                search.labels(&volumes.collect::<Result<Vec<_>>>()?)
            });
            stacked(channels.collect::<Result<_>>()?, Axis::C)
        };
        let frames = (0..result.shape[0]).map(of_frame).collect::<Result<_>>()?;
        let labels = relabel(&stacked(frames, Axis::T)?, ImageInfo { coverage: None, ..result })?;
        with_fill_of(&like, &labels, Fill::Zero)
    }
}

impl SegmentNuclei {
    /// The given radius, in pixels of the finest axis.
    fn radius(&self, info: &ImageInfo, steps: [f64; 3], call: &Call<'_>) -> Result<Option<f64>> {
        let Some(diameter) = self.diameter else { return Ok(None) };
        let along_x = Sizes::from([(Axis::X, diameter)]);
        let pixels = along_x.in_pixels(self.unit, info, call.blame("diameter"))?[2];
        let diameter = if self.unit == Unit::Pixels { pixels } else { pixels * steps[2] };
        let longest = (info.shape[Y] as f64 * steps[1]).max(info.shape[X] as f64 * steps[2]);
        if diameter < MIN_DIAMETER || diameter > longest.max(MIN_DIAMETER) {
            let mut expected = format!("from {MIN_DIAMETER} pixels to the image's width");
            if self.unit != Unit::Pixels {
                let size = self.diameter.unwrap_or_default() / diameter;
                expected = format!("{expected}, at {size:.3} µm a pixel");
            }
            return Err(call.refuse("diameter", &expected));
        }
        Ok(Some(diameter / 2.0))
    }
}

/// One volume as float32 with the axes zyx, without hot pixels, and with NaN in its fill.
fn volume_of(image: &Image, frame: usize, channel: usize) -> Result<Image> {
    let info = image.info();
    let indices = [(Axis::T, frame), (Axis::C, channel)].into_iter();
    let present = indices.filter(|(axis, _)| info.axes.contains(*axis));
    let slice = present.fold(Slice::new(), |slice, (axis, index)| slice.and(axis, index));
    let volume = slice.apply(image)?;
    let volume = if image.is_read() { volume.cached()? } else { kept_if_small(&volume)? };
    let volume = converted(&without_hot_pixels(&volume)?, DType::F32)?;
    let volume = filled(&volume, f64::NAN.into())?;
    let axes = Axis::SPATIAL.into_iter().collect();
    relabel(&volume, ImageInfo::new(axes, volume.info().shape, DType::F32))
}

/// Stores an image that several passes read, unless that would take gigabytes on the host.
fn kept_if_small(image: &Image) -> Result<Image> {
    if image.info().bytes() <= 1 << 30 { image.kept() } else { image.cached() }
}

fn stacked(mut images: Vec<Image>, axis: Axis) -> Result<Image> {
    let first = images.remove(0);
    if images.is_empty() {
        Ok(first)
    } else {
        Stack::new(Several::list(images), axis).apply(&first)
    }
}

#[derive(Clone, Copy)]
struct Search {
    outlining: Outlining,
    radius: Option<f64>,
    dark: Option<bool>,
    /// The type of the input.
    dtype: DType,
}

impl Search {
    /// The labels of one volume, given as one grey image or as red, green and blue.
    fn labels(self, colours: &[Image]) -> Result<Image> {
        let mut views = colours.to_vec();
        if let [red, green, blue] = colours {
            let terms = [("red", red.into()), ("green", green.into()), ("blue", blue.into())];
            // Eosin absorbs green, while haematoxylin and DAB also absorb red and blue.
            let mixes = ["(red + green + blue) / 3", "0.7 * red + 0.3 * blue"];
            views = mixes.iter().map(|mix| calculate(mix, &terms)).collect::<Result<_>>()?;
        }
        let assumed = Appearance::assumed(self.radius.unwrap_or(USUAL_RADIUS));
        let placeholder = self.outlining.stand_in(&views[0], assumed)?;
        let nothing = blank(placeholder.info());
        let labels = windows::gather(&views, self.radius)?.then(move |mut windows| {
            let rows = windows[0].iter().flat_map(|window| window.values.chunks(window.shape[2]));
            let has_fill = level_above_fill(rows).is_some();
            for window in windows.iter_mut().flatten().filter(|_| has_fill) {
                blank_zeros(&mut window.values);
            }
            let (view, dark) = match &windows[..] {
                [light, _] => {
                    let is_dark = self.dark.unwrap_or_else(|| is_transmitted(light));
                    (usize::from(is_dark), Some(is_dark))
                }
                _ => (0, self.dark),
            };
            let survey = appearance::Survey {
                steps: self.outlining.steps,
                radius: self.radius,
                dark,
                is_whole_numbers: !self.dtype.is_float(),
            };
            let appearance = host::in_pool(|| Ok(survey.appearance(&windows[view])))?;
            match appearance {
                Some(appearance) if has_fill => {
                    self.outlining.labels(&for_zeros(&views[view], f32::NAN)?, appearance)
                }
                Some(appearance) => self.outlining.labels(&views[view], appearance),
                None => Ok(Query::Answered(nothing.clone())),
            }
        })?;
        labels.into_image(colours, placeholder)
    }
}

/// Most of a picture in transmitted light is far from black, and in fluorescence it is near its darkest.
fn is_transmitted(windows: &[Volume]) -> bool {
    let values = appearance::finite_sample(windows);
    let [low, median, high] =
        [0.001, 0.5, 0.999].map(|share| quantile(values.iter().copied(), share));
    3.0 * median > high && 3.0 * (median - low) > high - median
}

/// The lengths of a volume along z, y and x.
fn lengths(image: &Image) -> [usize; 3] {
    from_fn(|axis| image.info().shape[Z + axis])
}

/// Sizes in voxels along z, y and x.
fn sizes(voxels: [f64; 3]) -> Sizes {
    Sizes::InOrder(voxels.into())
}
