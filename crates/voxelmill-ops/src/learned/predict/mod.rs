//! Running a neural network over an image of any size.

pub(super) mod lattice;
pub(super) mod network;
mod plan;
mod probe;
mod windows;

use std::path::Path;
use std::sync::{Arc, Mutex};

use voxelmill_core::{Axis, DType, Error, Result, voxels};
use voxelmill_engine::Image;

use self::network::{Network, load_onnx};
use self::plan::Request;
use self::windows::Windows;
use super::{C, Z, plain};
use crate::api::Normalize;
use crate::convert::converted;
use crate::declare::{Call, Choice, Operation, operation};
use crate::fill::{Fill, with_fill_of};
use crate::map_tiles::Holder;
use crate::params::Sizes;
use crate::pointwise::{by_volume, calculate};
use crate::statistics::{Quantity, with_quantities};

/// How an image is scaled for a network, by the statistics of each whole timepoint and channel.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalization {
    /// Two percentiles become 0 and 1.
    Percentiles,
    /// The mean becomes 0, and the standard deviation 1.
    Standard,
    /// The values stay as they are.
    None,
}

/// Run the network of an ONNX file.
///
/// The network's stride and receptive field are measured, so that its windows leave no seams. A
/// network that sees all of its window gets a fixed lattice of windows that are blended.
///
/// # Returns
/// float32, with the network's outputs along ``c`` if there are several.
#[operation(by_hand, by_timepoint)]
pub struct Predict {
    /// The ONNX file.
    pub model: String,
    /// How the image is scaled, by the statistics of each whole timepoint and channel.
    #[param(default = Normalization::Percentiles)]
    pub normalization: Normalization,
    /// The two percentiles that become 0 and 1. By default they are 1 and 99.8.
    #[param(min = 0, max = 100)]
    pub percentiles: Option<Vec<f64>>,
    /// Turn logits into probabilities.
    #[param(default = false)]
    pub sigmoid: bool,
    /// The pixels that the network takes at once. By default 512 in a plane and 128 in a volume,
    /// unless the model states them.
    pub window: Option<Sizes>,
    /// Blend windows that share this many pixels, in place of measuring the network.
    pub overlap: Option<Sizes>,
}

impl Operation for Predict {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let path = Path::new(&self.model);
        let file = std::fs::metadata(path).map_err(|cause| Error::read_io(path, cause))?;
        let stamp = (file.modified().ok().zip(path.canonicalize().ok()))
            .map(|stamp| format!("{stamp:?} {}", file.len()));
        self.with(load_onnx(path)?, stamp, false, image, call)
    }
}

/// Run a network that the caller holds.
#[operation(by_hand, by_timepoint)]
pub struct PredictModule {
    /// A [`Holder`] of an `Arc<dyn Network>`.
    pub model: Image,
    /// As for `predict`.
    #[param(default = Normalization::Percentiles)]
    pub normalization: Normalization,
    /// As for `predict`.
    #[param(min = 0, max = 100)]
    pub percentiles: Option<Vec<f64>>,
    /// As for `predict`.
    #[param(default = false)]
    pub sigmoid: bool,
    /// As for `predict`.
    pub window: Option<Sizes>,
    /// As for `predict`.
    pub overlap: Option<Sizes>,
    /// Place and blend the windows as Cellpose does.
    #[param(default = false)]
    pub as_cellpose: bool,
}

impl Operation for PredictModule {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let Self { model, normalization, percentiles, sigmoid, window, overlap, as_cellpose } =
            self.clone();
        let options =
            Predict { model: String::new(), normalization, percentiles, sigmoid, window, overlap };
        options.with(Holder::content(&model)?, None, as_cellpose, image, call)
    }
}

impl Predict {
    fn with(
        &self,
        network: Arc<dyn Network>,
        stamp: Option<String>,
        as_cellpose: bool,
        image: &Image,
        call: &Call<'_>,
    ) -> Result<Image> {
        let source = image.info();
        if voxels(&source.shape) == 0 {
            return Err(Error::input("predict: the image has no voxels. Check how it was sliced."));
        }
        let input = self.normalized(image, call)?;
        let window = self.window.as_ref();
        let overlap = self.overlap.as_ref();
        let request = Request { network: &*network, stamp, window, overlap, as_cellpose };
        let (shapes, lattices) = request.plan(source, call)?;
        let mut info = plain(source, DType::F32);
        if shapes.outputs > 1 {
            info.axes = info.axes.with(Axis::C);
            info.shape[C] = shapes.outputs;
        }
        for (axis, lattice) in (Z..).zip(&lattices) {
            info.shape[axis] = lattice.cells();
            info.spacing[axis] = info.spacing[axis].map(|spacing| spacing * lattice.grid as f64);
        }
        let step = Windows { network, shapes, lattices, turn: Mutex::default() };
        let output = Image::tiled(step, &[input], info)?;
        if !self.sigmoid {
            return Ok(output);
        }
        calculate("1 / (1 + exp(-logit))", &[("logit", (&output).into())])
    }

    fn normalized(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let stretched = |low: f64, high: f64| Normalize::new().low(low).high(high).apply(image);
        match (self.normalization, self.percentiles.as_deref()) {
            (Normalization::Percentiles, None) => Normalize::new().apply(image),
            (Normalization::Percentiles, Some(&[low, high])) if low < high => stretched(low, high),
            (Normalization::Percentiles, _) => {
                Err(call.refuse("percentiles", "two numbers from 0 to 100, the lower first"))
            }
            (_, Some(_)) => Err(call.refuse("percentiles", "left out with this normalization")),
            (Normalization::Standard, None) => standardized(image),
            (Normalization::None, None) => converted(image, DType::F32),
        }
    }
}

fn standardized(image: &Image) -> Result<Image> {
    let inputs = std::slice::from_ref(image);
    let image = image.clone();
    with_quantities(inputs, &[Quantity::Mean, Quantity::Deviation], move |values| {
        let mean = by_volume(image.info(), values[0].iter().copied());
        let spreads = values[1].iter().map(|&spread| if spread > 0.0 { spread } else { 1.0 });
        let terms = [
            ("image", (&image).into()),
            ("mean", mean),
            ("spread", by_volume(image.info(), spreads)),
        ];
        with_fill_of(&image, &calculate("(float32(image) - mean) / spread", &terms)?, Fill::Zero)
    })
}
