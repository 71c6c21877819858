//! Affine maps, in the convention of SciPy's `affine_transform`: the output voxel `o` takes the
//! input's value at `matrix · o + offset`.

mod cpu;
mod field;
mod maps;
mod resample;
mod warping;

use std::sync::Arc;

use voxelmill_core::{
    Axis, Coverage, DType, Error, Face, ImageInfo, LinearForm, Resampling, Result,
};
use voxelmill_engine::{Correction, Image};

pub use self::field::Field;
use self::maps::Map;
use self::resample::{Interpolator, Resample};
pub use self::warping::{Outside, Warping};
use super::Z;
use super::fixed::{PLACES, above, below};
use super::pixel::{Types, convert};
use crate::common::edge::Edge;
use crate::common::element::{Element, with_element};
use crate::declare::{Call, Choice, Operation, operation};
use crate::filter::gaussian::Gaussian;
use crate::filter::separable::Separable;
use crate::params::{Interpolation, Matrix, Scalar, Sizes};

/// Resample through an affine map, as `scipy.ndimage.affine_transform` does.
///
/// The output voxel ``o`` takes the input's value at ``matrix @ o + offset``.
///
/// # Input
/// Each timepoint and channel is mapped alike.
///
/// # Examples
/// ```python
/// >>> vm.affine(np.array([[0, 10, 20]]), [[1, 0, 0], [0, 1, 0.5]]).tolist()
/// [[5, 15, 0]]
/// ```
#[operation(moves)]
pub struct Affine {
    /// Over the n spatial axes in array order, in pixels: a diagonal of n, n by n, or with the
    /// offset as a last column, n by n + 1 or n + 1 by n + 1.
    pub matrix: Matrix,
    /// Added to the input coordinates.
    pub offset: Option<Sizes>,
    /// The result's lengths along the spatial axes; the input's by default.
    pub output_shape: Option<Sizes>,
    /// 0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
    /// labels.
    pub order: Option<Interpolation>,
    /// What lies beyond the edge. ``wrap`` is SciPy's ``grid-wrap``.
    #[param(default = Edge::Constant, label = "Edges", advanced)]
    pub mode: Edge,
    /// The value beyond the edge in constant mode. Other modes refuse one.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: Scalar,
    /// The result's type; the input's by default. Interpolation is in float32.
    #[param(label = "Type", advanced, suggestions = &["uint8", "uint16", "float32"])]
    pub dtype: Option<DType>,
}

impl Operation for Affine {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let map = Map::of_matrix(self, image.info(), call)?;
        let sampling = Sampling::new(self.order, self.dtype, image.info(), call)?;
        let outside = self.mode.constant(self.cval, call)?;
        sampling.with_edge(self.mode, outside).resample(image, &map)
    }
}

/// The two axes that turn.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    /// About z.
    Yx,
    /// About y.
    Zx,
    /// About x.
    Zy,
}

/// Rotate about the centre, as `scipy.ndimage.rotate` does.
///
/// Where the plane's axes differ in spacing, shapes are kept and both get the finer spacing.
///
/// # Input
/// Each timepoint and channel turns alike.
///
/// # Examples
/// ```python
/// >>> vm.rotate(np.array([[1, 2], [3, 4]]), 90).tolist()
/// [[2, 4], [1, 3]]
/// ```
#[operation(moves)]
pub struct Rotate {
    /// Degrees, anticlockwise when the plane's first axis points down.
    #[param(min = f64::MIN, expected = "a number of degrees")]
    pub angle: f64,
    /// The axes that turn.
    #[param(default = Plane::Yx)]
    pub plane: Plane,
    /// Whether the result grows to hold the whole image.
    #[param(default = true)]
    pub reshape: bool,
    /// 0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
    /// labels.
    pub order: Option<Interpolation>,
    /// What lies beyond the edge. ``wrap`` is SciPy's ``grid-wrap``.
    #[param(default = Edge::Constant, label = "Edges", advanced)]
    pub mode: Edge,
    /// The value beyond the edge in constant mode. Other modes refuse one.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: Scalar,
    /// The result's type; the input's by default. Interpolation is in float32.
    #[param(label = "Type", advanced, suggestions = &["uint8", "uint16", "float32"])]
    pub dtype: Option<DType>,
}

impl Operation for Rotate {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let map = Map::of_rotation(self, image.info())?;
        let sampling = Sampling::new(self.order, self.dtype, image.info(), call)?;
        let outside = self.mode.constant(self.cval, call)?;
        sampling.with_edge(self.mode, outside).resample(image, &map)
    }
}

/// Resample to finer or coarser voxels.
///
/// With `scale` this is `scipy.ndimage.zoom` with ``grid_mode=True, mode="reflect"``: the image
/// keeps its extent.
///
/// # Input
/// Its spacing and origin follow.
///
/// # Examples
/// ```python
/// >>> vm.rescale(np.array([[0, 8]]), {"x": 2}).tolist()
/// [[0, 2, 6, 8]]
/// ```
#[operation(moves)]
pub struct Rescale {
    /// How many times as many voxels. An axis that is left out stays as it is.
    #[param(positional, argument)]
    pub scale: Option<Sizes>,
    /// In place of `scale`, the new spacing in µm.
    pub voxel_size: Option<Sizes>,
    /// 0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
    /// labels.
    pub order: Option<Interpolation>,
    /// Whether to blur before shrinking, with a sigma of (factor - 1) / 2. By default it does where
    /// an axis shrinks more than 2.5 times, except for masks, labels and ``order=0``.
    pub anti_alias: Option<bool>,
    /// The result's type; the input's by default. Interpolation is in float32.
    #[param(label = "Type", advanced, suggestions = &["uint8", "uint16", "float32"])]
    pub dtype: Option<DType>,
}

impl Operation for Rescale {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let mut image = image.clone();
        let map = Map::of_scale(self, info, call)?;
        let sampling = Sampling::new(self.order, self.dtype, info, call)?;
        let skips = (0..3).any(|nth| map.matrix[nth][nth] > MAX_UNBLURRED_STRIDE);
        let blurs =
            self.anti_alias.unwrap_or(skips && sampling.order > 0 && info.dtype != DType::Bool);
        if blurs {
            if info.is_labels || info.dtype == DType::Bool {
                return Err(call
                    .refuse("anti_alias", "false for labels and masks, which cannot be blurred"));
            }
            // The width that scikit-image uses.
            let sigma =
                |axis: Axis| (map.matrix[axis.index() - Z][axis.index() - Z] - 1.0).max(0.0) / 2.0;
            let sigmas: Vec<_> = info.axes.spatial().iter().map(sigma).collect();
            image = Gaussian::new(Sizes::InOrder(sigmas)).mode(Edge::Reflect).apply(&image)?;
        }
        let result = sampling.resample(&image, &map)?;
        Ok(if self.anti_alias.is_some() { result } else { result.corrected(ANTI_ALIASED) })
    }
}

/// The cubic spline's prefilter falls below float32's precision within this many voxels.
const PREFILTER_RADIUS: usize = 12;

/// Interpolation reads neighbouring pairs, so a stride well beyond two skips voxels altogether.
const MAX_UNBLURRED_STRIDE: f64 = 2.5;
const ANTI_ALIASED: Correction = Correction {
    key: "anti-aliased",
    reason: "the default of rescale, which skipped most voxels of an image that it shrank",
};

struct Sampling {
    name: &'static str,
    order: usize,
    edge: Edge,
    outside: f64,
    /// How far beyond its outer voxels the input gives way to `outside`, if it does.
    margin: Option<[f64; 3]>,
    /// Added to the map's coordinates.
    field: Option<Arc<Field>>,
    result: DType,
}

impl Sampling {
    fn with_edge(self, edge: Edge, outside: f64) -> Self {
        Self { edge, outside, margin: (edge == Edge::Constant).then_some([0.0; 3]), ..self }
    }

    /// The edge is reflected.
    fn new(
        order: Option<Interpolation>,
        dtype: Option<DType>,
        info: &ImageInfo,
        call: &Call<'_>,
    ) -> Result<Self> {
        let usual = if info.is_labels { Interpolation::Nearest } else { Interpolation::Linear };
        let order = order.unwrap_or(usual);
        let result = dtype.unwrap_or(info.dtype);
        if info.is_labels && order != Interpolation::Nearest {
            return Err(call.refuse("order", "0 for labels, which cannot be blended"));
        } else if order == Interpolation::Cubic && result == DType::Bool {
            return Err(call.refuse("order", "0 or 1 for a mask"));
        }
        Ok(Self {
            name: call.operation(),
            order: order as usize,
            edge: Edge::Reflect,
            outside: 0.0,
            margin: None,
            field: None,
            result,
        })
    }

    fn resample(&self, image: &Image, map: &Map) -> Result<Image> {
        let source = image.info();
        let mut info = map.describe(image.info());
        if source.shape[Z..].contains(&0) && !info.shape.contains(&0) {
            return Err(Error::input(format!(
                "{}: the image is empty, so there is nothing to sample. Check the slice before it.",
                self.name
            )));
        }
        // The edge of a deformed image is no plane.
        info.coverage = self.coverage(source, map).filter(|_| self.field.is_none()).map(Into::into);
        let (input, map, method) = match self.order {
            0 => self.nearest(image, map)?,
            1 => {
                let types = Types::between(source.dtype, self.result, self.outside);
                (
                    convert(image, types.from)?,
                    *map,
                    Interpolator::Linear(types, self.outside as f32),
                )
            }
            _ => self.cubic(image, map)?,
        };
        match method {
            Interpolator::Nearest { .. } => info.dtype = input.info().dtype,
            Interpolator::Linear(types, _) => info = info.with_dtype(types.to),
            Interpolator::Cubic(_) => info = info.with_dtype(DType::F32),
        }
        let step = Resample::new(self, &map, input.info().shape, method)?;
        convert(&Image::tiled(step, &[input], info)?, self.result)
    }

    fn reach(&self) -> [usize; 3] {
        self.field.as_ref().map_or([0; 3], |field| field.reach())
    }

    fn keeps_planes(&self, map: &Map) -> bool {
        map.keeps_planes() && self.reach()[0] == 0
    }

    /// The output voxels that depend only on data, and not on fill or on the constant outside.
    fn coverage(&self, source: &ImageInfo, map: &Map) -> Option<Coverage> {
        let places: [LinearForm; 3] = std::array::from_fn(|nth| {
            let [z, y, x] = map.matrix[nth];
            [z, y, x, map.offset[nth]]
        });
        let reach = places.map(|place| {
            let is_between = place.iter().any(|term| term.fract() != 0.0);
            if is_between { [0.5, 1.0, 2.0, 3.0][self.order] } else { 0.0 }
        });
        let resampling = Resampling { places, reach, shape: map.shape };
        let moved = source.coverage.as_ref().and_then(|old| old.resampled(&resampling));
        let mut faces = moved.map_or_else(Vec::new, |moved| moved.faces().to_vec());
        if let Some(margins) = self.margin {
            for ((place, &length), margin) in
                places.into_iter().zip(&source.shape[Z..]).zip(margins)
            {
                // Coordinates are rounded, so one that is nearly on the edge is inside.
                let margin = margin + (-f64::from(PLACES + 1)).exp2();
                let ends = [above(place, -margin), below(place, length as f64 - 1.0 + margin)];
                faces.extend(ends.map(Face::flat));
            }
        }
        Coverage::new(map.shape, faces)
    }

    /// Converts first, so that the constant need only fit the result's type.
    fn nearest(&self, image: &Image, map: &Map) -> Result<(Image, Map, Interpolator)> {
        let mut bits = [0; 8];
        let element = self.result.size();
        let clipped = with_element!(self.result, T => {
            let (value, clipped) = <T as Element>::from_f64(self.outside);
            bits[..element].copy_from_slice(bytemuck::bytes_of(&value));
            clipped
        });
        if clipped || (self.result == DType::Bool && bits[0] > 1) {
            return Err(Error::input(format!(
                "{}: cval {} does not fit {}. Choose another, or a wider dtype.",
                self.name, self.outside, self.result
            )));
        }
        let method = Interpolator::Nearest { element, outside: u64::from_le_bytes(bits) };
        Ok((convert(image, self.result)?, *map, method))
    }

    /// Turns values into B-spline coefficients by convolving with the impulse response of the usual
    /// recursive filter. Unlike the recursion, that is local and can be tiled.
    fn cubic(&self, image: &Image, map: &Map) -> Result<(Image, Map, Interpolator)> {
        let mut image = image.clone();
        let mut map = *map;
        let is_filtered =
            |nth: usize| image.info().shape[Z + nth] > 1 && (nth > 0 || !self.keeps_planes(&map));
        let radii = [0, 1, 2].map(|nth| if is_filtered(nth) { PREFILTER_RADIUS } else { 0 });
        if self.edge == Edge::Nearest {
            // Beyond this edge the coefficients do not repeat, so they are computed there too.
            let padding = Self { order: 0, result: image.info().dtype, field: None, ..*self };
            image = padding.resample(&image, &Map::of_padding(image.info(), radii))?;
            map.offset = [0, 1, 2].map(|nth| map.offset[nth] + radii[nth] as f64);
        }
        let pole = 3.0_f64.sqrt() - 2.0;
        let weights = radii.map(|radius| {
            let decay: Vec<_> =
                (0..=2 * radius).map(|at| pole.powi(at.abs_diff(radius) as i32)).collect();
            let total: f64 = decay.iter().sum();
            decay.iter().map(|weight| (weight / total) as f32).collect()
        });
        let edge = if self.edge == Edge::Constant { Edge::Mirror } else { self.edge };
        let filter = Separable::new("spline filter".into(), weights, image.info(), edge, 0.0);
        let info = image.info().with_dtype(DType::F32);
        Ok((Image::tiled(filter, &[image], info)?, map, Interpolator::Cubic(self.outside as f32)))
    }
}
