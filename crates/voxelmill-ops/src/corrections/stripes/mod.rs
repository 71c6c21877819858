//! Removing a light sheet's shadows, which multiply the image and run along the illumination.
//!
//! The logarithm is split into bands across the stripes. A median along them gives each band's
//! shadows, whatever cells they cross. It is taken away only where the band keeps its sign for long
//! distances, which a specimen does not.

mod direction;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Notice, NoticeKind, Result};
use voxelmill_engine::Image;

use crate::arrange::transpose::Transpose;
use crate::common::edge::Edge;
use crate::common::linear::Affine;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, extended, with_fill_of};
use crate::filter::gaussian::Gaussian;
use crate::filter::rank::Median;
use crate::filter::separable::Separable;
use crate::geometry::Warping;
use crate::params::{Footprint, Interpolation, Unit};
use crate::pointwise::calculate;
use crate::project::api::Bin;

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
        // The least light keeps the logarithm finite, on the scale of counts or of floats up to one.
        let least = if info.dtype.is_float() { 1e-4 } else { 1.0 };
        let values =
            [("image", (&data).into()), ("background", background.into()), ("least", least.into())];
        let light = "float32(image) - background";
        let logs = calculate(
            &format!("log(where(isfinite({light}), maximum({light}, 0), 0) + least)"),
            &values,
        )?;
        let logs = logs.with_info(ImageInfo::new(info.axes, info.shape, DType::F32))?;
        let (source, of_logs) = (image.clone(), logs.clone());
        let corrected = move |angle: Option<f64>| {
            let Some(angle) = angle else {
                let same = crate::convert::converted(&source, DType::F32)?;
                return Ok(same.with_notice(Notice::new(NoticeKind::Quality, NO_STRIPES)));
            };
            let shadows = shadows(&of_logs, angle, width)?;
            let values = [
                ("image", (&source).into()),
                ("background", background.into()),
                ("shadows", (&shadows).into()),
            ];
            let even = calculate(&format!("background + ({light}) * exp(-shadows)"), &values)?;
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

/// A median along the stripes: its radius, the distance at which signs are compared, and the widest
/// band that it is for. Short ones follow stripes that fan out.
struct Round {
    radius: usize,
    lag: usize,
    widest: f64,
}

/// The bands up to this sigma are worked on in segments of 8 pixels, and wider ones in 16.
const FINE: f64 = 2.0;
/// The rows and segments over which a gate is averaged before it is smoothed.
const GATE_CELL: [f64; 2] = [8.0, 4.0];
const FINE_ROUNDS: &[Round] = &[
    Round { radius: 15, lag: 12, widest: FINE },
    Round { radius: 7, lag: 6, widest: FINE },
    Round { radius: 2, lag: 2, widest: FINE },
];
const WIDE_ROUNDS: &[Round] =
    &[Round { radius: 15, lag: 8, widest: f64::MAX }, Round { radius: 4, lag: 3, widest: 8.0 }];

/// The logarithm of what the shadows multiply by.
fn shadows(logs: &Image, angle: f64, width: f64) -> Result<Image> {
    let (sin, cos) = angle.to_radians().sin_cos();
    if sin.abs() > cos.abs() + 1e-9 {
        let turned = |image: &Image| Transpose::new().order([Axis::X, Axis::Y]).apply(image);
        return turned(&shadows(&turned(logs)?, 90.0 - angle, width)?);
    }
    let length = logs.info().shape[4];
    // Rows are sheared until the stripes run along them.
    let slope = if sin.abs() < 1e-9 { 0.0 } else { -sin / cos };
    let rise = slope * length as f64;
    let mut shear = Affine::scaling([1.0; 3], [0.0, -rise.max(0.0).ceil(), 0.0]);
    shear.matrix[1][2] = slope;
    let mut sheared = logs.info().clone();
    sheared.shape[3] += rise.abs().ceil() as usize;
    let level = if slope == 0.0 { logs.clone() } else { resampled(logs, shear, &sheared)? };
    let sigmas =
        (0..).map(|octave| f64::from(1 << octave)).take_while(|&sigma| sigma <= width / 2.0);
    let (fine, wide): (Vec<_>, Vec<_>) = sigmas.partition(|&sigma| sigma <= FINE);
    let segments = Bin::new([(Axis::X, 8)]).apply(&level)?;
    let mut total = in_bands(&segments, &segments, &fine, FINE_ROUNDS)?;
    if !wide.is_empty() {
        let longer = Bin::new([(Axis::X, 2)]).apply(&segments)?;
        let of_wide = in_bands(&longer, &across(&longer, FINE)?, &wide, WIDE_ROUNDS)?;
        let of_wide = resampled(&of_wide, to_cells([1.0, 2.0]), total.info())?;
        total =
            calculate("fine + wide", &[("fine", (&total).into()), ("wide", (&of_wide).into())])?;
    }
    resampled(&total, shear.inverse().then(&to_cells([1.0, 8.0])), logs.info())
}

fn across(image: &Image, sigma: f64) -> Result<Image> {
    Gaussian::new([(Axis::Y, sigma)]).mode(Edge::Reflect).truncate(3.0).apply(image)
}

/// The shadows in the bands from `finer` to each blur of `segments`.
fn in_bands(segments: &Image, finer: &Image, sigmas: &[f64], rounds: &[Round]) -> Result<Image> {
    let of = |expression, a: &Image, b: &Image| {
        calculate(expression, &[("a", a.into()), ("b", b.into())])
    };
    let mut finer = finer.clone();
    let mut total = calculate("a * 0", &[("a", segments.into())])?;
    let mut first_gate: Option<Image> = None;
    for &sigma in sigmas {
        let coarser = across(segments, sigma)?;
        let mut band = of("a - b", &finer, &coarser)?;
        for round in rounds.iter().filter(|round| sigma <= round.widest) {
            let signs = Signs::of(&band, round.lag)?;
            let mut gate = signs.in_area(sigma)?;
            // Shadows have sharp edges, so what is only wide is the specimen.
            match &first_gate {
                Some(first) if sigma > 2.0 * FINE => gate = of("minimum(a, b)", &gate, first)?,
                Some(_) => {}
                None => first_gate = Some(gate.clone()),
            }
            // A lone shadow is too little of its area, but keeps its sign all along.
            if round.radius == rounds[0].radius && sigma <= 2.0 * FINE {
                gate = of("maximum(a, b)", &gate, &signs.in_row()?)?;
            }
            let median = Median::new([(Axis::X, round.radius)])
                .footprint(Footprint::Box)
                .mode(Edge::Reflect);
            let shadow = of("a * b", &median.apply(&band)?, &gate)?;
            total = of("a + b", &total, &shadow)?;
            band = of("a - b", &band, &shadow)?;
        }
        finer = coarser;
    }
    Ok(total)
}

/// Where a band has the same sign some segments away. A gate goes from zero to one as that is more than chance.
struct Signs {
    agreeing: Image,
    /// The pairs in which both have a sign.
    compared: Image,
}

impl Signs {
    fn of(band: &Image, lag: usize) -> Result<Self> {
        let signs = calculate(
            "float32(band > 0.0001) - float32(band < -0.0001)",
            &[("band", band.into())],
        )?;
        let lag = lag.min(band.info().shape[4] / 2);
        let with_both_sides = |image: &Image| {
            let pair = (0..=2 * lag).map(|at| f32::from(at % (2 * lag) == 0)).collect();
            let sum = Separable::new(
                "destripe".into(),
                [vec![1.0], vec![1.0], pair],
                image.info(),
                Edge::Constant,
                0.0,
            );
            let beside = Image::tiled(sum, std::slice::from_ref(image), image.info().clone())?;
            calculate("a * b", &[("a", image.into()), ("b", (&beside).into())])
        };
        let has_sign = calculate("abs(signs)", &[("signs", (&signs).into())])?;
        Ok(Self { agreeing: with_both_sides(&signs)?, compared: with_both_sides(&has_sign)? })
    }

    fn gate(
        &self,
        [low, high]: [f64; 2],
        smooth: impl Fn(&Image) -> Result<Image>,
    ) -> Result<Image> {
        let values =
            [("a", (&smooth(&self.agreeing)?).into()), ("b", (&smooth(&self.compared)?).into())];
        calculate(
            &format!("minimum(maximum((a / (b + 0.001) - {low}) / {}, 0), 1)", high - low),
            &values,
        )
    }

    fn in_row(&self) -> Result<Image> {
        self.gate([0.55, 0.8], |image| {
            Gaussian::new([(Axis::X, 12)]).mode(Edge::Reflect).truncate(2.0).apply(image)
        })
    }

    fn in_area(&self, sigma: f64) -> Result<Image> {
        let sigmas = [
            (Axis::Y, (4.0 * sigma).clamp(24.0, 96.0) / GATE_CELL[0]),
            (Axis::X, 12.0 / GATE_CELL[1]),
        ];
        let gate = self.gate([0.12, 0.25], |image| {
            let cells =
                Bin::new([(Axis::Y, GATE_CELL[0]), (Axis::X, GATE_CELL[1])]).apply(image)?;
            Gaussian::new(sigmas).mode(Edge::Reflect).truncate(2.0).apply(&cells)
        })?;
        resampled(&gate, to_cells(GATE_CELL), self.agreeing.info())
    }
}

/// From pixels to cells of so many along y and x.
fn to_cells(cell: [f64; 2]) -> Affine {
    let [y, x] = cell.map(f64::recip);
    Affine::scaling([1.0, y, x], [0.0, 0.5 * y - 0.5, 0.5 * x - 0.5])
}

fn resampled(image: &Image, affine: Affine, like: &ImageInfo) -> Result<Image> {
    let [.., depth, height, width] = like.shape;
    Warping { affine, field: None, shape: [depth, height, width], outside: None }
        .apply("destripe", image, Interpolation::Linear, DType::F32)?
        .with_info(like.clone())
}
