//! Registering two images or the channels of one, and warping.

use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::{Evaluator, Image};

use super::fit::Fitting;
use super::transform::{Grid, Transform};
use crate::arrange::api::Stack;
use crate::declare::{Analysis, Call, Choice, Findings, Operation, operation};
use crate::geometry::{Outside, Warping};
use crate::matching::match_input;
use crate::params::{Channel, Interpolation, Several};
use crate::slice::{Slice, pick_channels};
use crate::spectra::planes;
use crate::statistics::query::Query;

/// How one image may differ from another.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// By a shift.
    Translation,
    /// By a turn as well.
    Rigid,
    /// By scales and shears as well.
    Affine,
    /// By a smooth deformation as well.
    Deformable,
}

/// How two images are compared.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// For the same stain, under any shading.
    Correlation,
    /// For other stains or modalities.
    MutualInformation,
}

/// Find where each voxel of a fixed image lies in a moving one.
///
/// It goes by both images' spacings, and needs no first guess: the images may be shifted by half
/// their size, turned about z by any angle, and tilted by 20°.
///
/// # Input
/// One timepoint, with the spatial axes of `fixed`. Its size and spacing may differ.
///
/// # Examples
/// ```python
/// >>> scene = vm.gaussian(np.random.default_rng(0).random((90, 90)), 1)
/// >>> found = vm.register(scene[:80, :80], scene[3:83, 5:85], "translation")
/// >>> found.map_points([10, 10]).round(1).tolist()
/// [13.0, 15.0]
/// ```
#[operation(input = "moving", tables = &[("transform", "The transform, as a .tfm file that ITK reads too")])]
pub struct Register {
    /// The image that stays as it is.
    #[param(role = Counterpart)]
    pub fixed: Image,
    /// How the images may differ.
    #[param(default = Model::Rigid, positional)]
    pub model: Model,
    /// ``correlation`` suits one stain, and ``mutual_information`` two.
    #[param(default = Metric::Correlation)]
    pub metric: Metric,
    /// The channel to go by; by default the mean of all.
    pub channel: Option<Channel>,
    /// How much a deformation resists bending; by default 1, or less if the images need it.
    #[param(min = 0.001, max = 1e6)]
    pub stiffness: Option<f64>,
}

impl Analysis for Register {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        if self.stiffness.is_some() && self.model != Model::Deformable {
            return Err(call.refuse("stiffness", "left out unless the model is deformable"));
        }
        let [moving, fixed] = planes::chosen_channels(image, &self.fixed, self.channel.as_ref())?;
        for each in [&moving, &fixed] {
            planes::require_single(each.info(), &[Axis::T], call)?;
        }
        let fitting = Fitting { model: self.model, metric: self.metric, stiffness: self.stiffness };
        let remedy = "Check that they show one specimen and have the right spacings, and try another model or metric.";
        let refusal = ["The images cannot be registered".into(), remedy.into()];
        let transform = fitting.fit(&moving, &fixed, refusal)?.answer(evaluator)?;
        Ok(vec![("transform", transform.table())].into())
    }
}

/// Put a moving image on the grid of the fixed one, through the result of `register`.
///
/// # Input
/// The moving image, or any with its spatial shape, such as its labels. Each timepoint and channel
/// is mapped alike.
///
/// # Examples
/// ```python
/// >>> scene = vm.gaussian(np.random.default_rng(0).random((90, 90)), 1)
/// >>> moving, fixed = scene[:80, :80], scene[3:83, 5:85]
/// >>> moved = vm.warp(moving, vm.register(moving, fixed))
/// >>> bool(abs(moved - fixed)[:70, :70].max() < 0.01)
/// True
/// ```
#[operation(by_timepoint, keeps_range, moves, input = "moving")]
pub struct Warp {
    /// The result of `register`.
    pub transform: Transform,
    /// 0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
    /// labels, masks and integers of 32 bits or more, which is how arrays hold labels.
    pub order: Option<Interpolation>,
    /// The value where the moving image does not reach.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: f64,
    /// The result's type; the input's by default. Interpolation is in float32.
    #[param(label = "Type", advanced, suggestions = &["uint8", "uint16", "float32"])]
    pub dtype: Option<DType>,
}

impl Operation for Warp {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let Transform { fixed, moving, affine, field, .. } = &self.transform;
        let source = image.info();
        let own = Grid::of(source).shape();
        if own != moving.shape() || source.bytes() == 0 {
            return Err(Error::input(format!(
                "warp: the transform is for a moving image of {:?} voxels along z, y and x, but this has {own:?}. Give that image or one on its grid, or use the inverse for the fixed one.",
                moving.shape()
            )));
        }
        let has_names = source.is_labels || source.dtype == DType::Bool;
        let may_be_labels = !source.dtype.is_float() && source.dtype.size() >= 4;
        let order = self.order.unwrap_or(if has_names || may_be_labels {
            Interpolation::Nearest
        } else {
            Interpolation::Linear
        });
        if has_names && order != Interpolation::Nearest {
            return Err(call.refuse("order", "0 for labels and masks, which cannot be blended"));
        }
        let warping = Warping {
            affine: *affine,
            field: field.as_deref().map(|field| Arc::new(field.clone().through_matrix(affine))),
            shape: fixed.shape(),
            outside: Some(Outside { value: self.cval, margin: [0.5; 3] }),
        };
        let warped = warping.apply("warp", image, order, self.dtype.unwrap_or(source.dtype))?;
        let mut info = ImageInfo { inset: [0.0; 5], ..warped.info().clone() };
        for axis in Axis::SPATIAL.into_iter().filter(|&axis| source.axes.contains(axis)) {
            let at = axis.index();
            info.spacing[at] =
                Some(fixed.spacing[at - 2]).filter(|&size| size > 0.0).or(info.spacing[at]);
            info.origin[at] = fixed.origin[at - 2];
        }
        warped.with_info(info)
    }
}

/// Lay the channels over each other, as chromatic aberration or two cameras call for.
///
/// Each channel is registered to the reference in the first timepoint, when the result is computed.
/// What moves in from outside is mirrored.
///
/// # Input
/// It must have a ``c`` axis.
///
/// # Examples
/// ```python
/// >>> scene = vm.gaussian(np.random.default_rng(0).random((90, 90)), 1)
/// >>> both = vm.align_channels(np.stack([scene[:80, :80], scene[2:82, 1:81]]), axes="cyx")
/// >>> bool(abs(both[0] - both[1])[5:, 5:].max() < 0.01)
/// True
/// ```
#[operation(keeps_range, spans_time, menus = &["filters"], title = "Align channels")]
pub struct AlignChannels {
    /// The channel that stays as it is.
    #[param(default = 0_usize, positional)]
    pub reference: Channel,
    /// How the channels may differ.
    #[param(default = Model::Translation)]
    pub model: Model,
    /// ``correlation`` suits channels that show the same structures.
    #[param(default = Metric::Correlation, advanced)]
    pub metric: Metric,
    /// An image to measure in instead, such as of multicolour beads, with the same channels and grid.
    #[param(role = Alike, not_in_forms)]
    pub beads: Option<Image>,
}

impl Operation for AlignChannels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info().clone();
        info.require_axis(Axis::C, "align_channels")?;
        let mut measured = image.clone();
        if let Some(beads) = &self.beads {
            measured = match_input(call, ("image", &info), ("beads", beads))?;
            if measured.info().shape[1..] != info.shape[1..] {
                return Err(
                    call.refuse("beads", "an image with the same channels and spatial shape")
                );
            }
        }
        if measured.info().shape[0] > 1 {
            measured = Slice::new().t(0..1).apply(&measured)?;
        }
        let reference = self
            .reference
            .index(&info)
            .ok_or_else(|| call.refuse("reference", "one of the channels"))?;
        let fixed = pick_channels(&measured, vec![reference])?;
        let fitting = Fitting { model: self.model, metric: self.metric, stiffness: None };
        let fit = |channel: usize| {
            if channel == reference {
                return Ok(Query::Answered(None));
            }
            let remedy = match self.metric {
                Metric::Correlation => {
                    "For two stains of the same cells, use the metric mutual_information. Otherwise give"
                }
                Metric::MutualInformation => "If they show other things, give",
            };
            let remedy = format!("{remedy} an image of multicolour beads as beads.");
            let refusal =
                [format!("align_channels cannot align channels {channel} and {reference}"), remedy];
            fitting
                .fit(&pick_channels(&measured, vec![channel])?, &fixed, refusal)?
                .map(|found| Ok(Some(found)))
        };
        let source = image.clone();
        let aligned = move |transforms: Vec<Option<Transform>>| {
            let channel = |(channel, transform): (usize, Option<Transform>)| {
                let own = pick_channels(&source, vec![channel])?;
                let Some(Transform { affine, field, fixed, .. }) = transform else {
                    return Ok(own);
                };
                let field = field
                    .map(|field| Arc::new(Arc::unwrap_or_clone(field).through_matrix(&affine)));
                let warping = Warping { affine, field, shape: fixed.shape(), outside: None };
                warping.apply_to_values("align_channels", &own)?.with_info(own.info().clone())
            };
            let mut channels =
                transforms.into_iter().enumerate().map(channel).collect::<Result<Vec<_>>>()?;
            let first = channels.remove(0);
            if channels.is_empty() {
                return Ok(first);
            }
            Stack::new(Several::list(channels), Axis::C).apply(&first)?.with_info(info.clone())
        };
        let transforms = (0..image.info().shape[1]).map(fit).collect::<Result<_>>()?;
        let inputs: Vec<_> = [image].into_iter().chain(&self.beads).cloned().collect();
        Query::all(transforms).map(aligned)?.into_image(&inputs, image.clone())
    }
}
