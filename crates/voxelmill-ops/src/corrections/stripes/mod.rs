//! Removing a light sheet's shadows, which multiply the image and run along the illumination.
//!
//! The image is sheared until they run along its rows. What is constant along a row in the steps of
//! the logarithm from row to row is a shadow's edge, and the sum of those steps is the shadow.

mod coherence;
mod direction;
mod long;
mod rows;
mod short;
mod valleys;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Notice, NoticeKind, Result};
use voxelmill_engine::Image;

use self::rows::{across, binned, resampled, steps, stretched, to_cells};
use crate::arrange::transpose::Transpose;
use crate::common::edge::Edge;
use crate::common::linear::Affine;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, extended, with_fill_of};
use crate::geometry::{Outside, Warping};
use crate::params::{Interpolation, Unit};
use crate::pointwise::{calculate, formula};
use crate::slice::relabel;

/// The pixels along a stripe that are averaged first. Longer segments find no gaps between cells.
const SEGMENT: usize = 4;
const MIN_SIDE: usize = 64;
const NO_STRIPES: &str =
    "destripe found no stripes, and changes nothing. If there are some, give their angle.";

/// Remove the shadows that a light sheet draws through each plane.
///
/// # Input
/// Intensities, with planes of at least 64 by 64 pixels.
///
/// # Returns
/// float32.
///
/// # Examples
/// ```python
/// >>> striped = np.full((100, 300), 1000.0)
/// >>> striped[50] = 600
/// >>> bool(vm.destripe(striped)[50].min() > 950)
/// True
/// ```
#[operation(keeps_range, spans_time, menus = &["filters"], title = "Remove stripes")]
pub struct Destripe {
    /// The stripes' direction, in degrees anticlockwise from x: 0 along rows, and 90 along columns.
    /// By default it is measured in a few planes.
    #[param(min = -180, max = 180, label = "Angle (°)")]
    pub angle: Option<f64>,
    /// The widest shadow; 64 pixels by default. Wider ones cost more of the specimen's own unevenness.
    #[param(above = 0)]
    pub width: Option<f64>,
    /// The value that the camera gives without light.
    #[param(default = 0, min = f64::MIN)]
    pub background: f64,
    /// The unit of the width.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for Destripe {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        if info.is_labels
            || info.dtype == DType::Bool
            || info.shape[3].min(info.shape[4]) < MIN_SIDE
        {
            return Err(Error::input(format!(
                "destripe needs intensities in planes of at least {MIN_SIDE} by {MIN_SIDE} pixels. Give the image itself, and crop afterwards."
            )));
        }
        let width = match self.width {
            Some(width) => width / self.unit.pixel_size(Axis::Y, info, call.operation())?,
            None => 64.0,
        };
        if !(2.0..=1024.0).contains(&width) {
            return Err(call.refuse("width", "from 2 to 1024 pixels"));
        }
        let background = self.background;
        let data = extended(image, [0, 128, 128])?;
        let data = relabel(&data, ImageInfo::new(info.axes, info.shape, data.info().dtype))?;
        let light = Light { background, least: if info.dtype.is_float() { 1e-30 } else { 1.0 } };
        let logs = light.logs(&data, light.least.ln())?;
        let source = image.clone();
        let corrected = move |angle: Option<f64>| {
            let Some(angle) = angle else {
                let same = crate::convert::converted(&source, DType::F32)?;
                return Ok(same.with_notice(Notice::new(NoticeKind::Quality, NO_STRIPES)));
            };
            let gains = gains(&data, light, angle, width)?;
            let values = [
                ("image", (&source).into()),
                ("background", background.into()),
                ("gains", (&gains).into()),
            ];
            let even = calculate("background + (float32(image) - background) * gains", &values)?;
            with_fill_of(
                &source,
                &even.with_info(source.info().with_dtype(DType::F32))?,
                Fill::Kept,
            )
        };
        if self.angle.is_some() || info.bytes() == 0 {
            return corrected(self.angle);
        }
        let placeholder = corrected(Some(0.0))?;
        direction::measured(&logs)?
            .map(corrected)?
            .into_image(std::slice::from_ref(image), placeholder)
    }
}

/// How values stand for light.
#[derive(Clone, Copy)]
struct Light {
    background: f64,
    /// It is added to the light. One count calms the darkest integers, and floats may have any scale.
    least: f64,
}

impl Light {
    /// The logarithm of the light, and `unlit` where there is none or no number.
    fn logs(self, image: &Image, unlit: f64) -> Result<Image> {
        let light = "(float32(image) - background)";
        calculate(
            &format!("where(isfinite({light}) & ({light} > 0), log(abs({light}) + least), unlit)"),
            &[
                ("image", image.into()),
                ("background", self.background.into()),
                ("least", self.least.into()),
                ("unlit", unlit.into()),
            ],
        )
    }
}

/// What each pixel's light must be multiplied by.
fn gains(image: &Image, light: Light, angle: f64, width: f64) -> Result<Image> {
    let (sin, cos) = angle.to_radians().sin_cos();
    if sin.abs() > cos.abs() + 1e-9 {
        let turned = |image: &Image| Transpose::new().order([Axis::X, Axis::Y]).apply(image);
        return turned(&gains(&turned(image)?, light, 90.0 - angle, width)?);
    }
    let info = image.info().with_dtype(DType::F32);
    let [.., depth, height, length] = info.shape;
    let slope = if sin.abs() < 1e-9 { 0.0 } else { -sin / cos };
    let rise = slope * length as f64;
    let mut shear = Affine::scaling([1.0; 3], [0.0, -rise.max(0.0).ceil(), 0.0]);
    shear.matrix[1][2] = slope;
    let level = if slope == 0.0 {
        image.clone()
    } else {
        let shape = [depth, height + rise.abs().ceil() as usize, length];
        let outside = Some(Outside { value: f64::NAN, margin: [0.5, 0.01, 0.5] });
        let warping = Warping { affine: shear, field: None, shape, outside };
        let sheared = warping.apply("destripe", image, Interpolation::Linear, DType::F32)?;
        relabel(&sheared, ImageInfo::new(info.axes, sheared.info().shape, DType::F32))?
    };
    let rises = steps(&light.logs(&binned(&level, SEGMENT)?, f64::NAN)?)?;
    let long = long::shadows(&rises, width)?;
    let rises = binned(&rises, 2)?;
    let long = stretched(&long, long::CELL / 2, &rises)?;
    let mut shadows = short::added_to(long, &rises, width)?;
    if slope != 0.0 {
        // Shearing there and back interpolates twice, and this undoes the blur.
        let variance =
            |x: usize| (slope.abs() * x as f64).fract() * (1.0 - (slope.abs() * x as f64).fract());
        let blur = ((0..length).map(variance).sum::<f64>() / length as f64) as f32;
        shadows = across(&shadows, vec![-blur, 1.0 + 2.0 * blur, -blur], Edge::Nearest)?;
    }
    let gains = formula("exp(-shadows)", [("shadows", &shadows)])?;
    resampled(&gains, shear.inverse().then(&to_cells([1, 2 * SEGMENT])), &info)
}
