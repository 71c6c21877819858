//! What a runtime for neural networks must provide. The Python package has those that exist.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use voxelmill_core::{Error, Result};

/// Floats in C order, along the channels and then the network's spatial axes.
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// What a network states about its input.
#[derive(Clone, Default)]
pub struct Accepts {
    pub channels: Option<usize>,
    /// One for each of its spatial axes, or none if their number is not stated.
    pub lengths: Vec<Option<usize>>,
}

pub trait Network: Send + Sync {
    /// The name for messages.
    fn name(&self) -> &str;

    fn accepts(&self) -> &Accepts;

    /// Runs it on one window. A refusal of that window is an `ErrorKind::Input`.
    fn run(&self, window: &Tensor) -> Result<Tensor>;

    /// CUDA's number of the card on which it takes and gives windows, if there is one.
    fn card(&self) -> Option<usize>;

    /// As `run`, between addresses on its card, each with its shape. The output is complete when
    /// this returns.
    fn run_on_card(&self, window: (u64, &[usize]), output: (u64, &[usize])) -> Result<()>;
}

type Loader = fn(&Path) -> Result<Arc<dyn Network>>;

static ONNX_LOADER: OnceLock<Loader> = OnceLock::new();

/// Gives this process a way to load ONNX files.
pub fn set_onnx_loader(loader: Loader) {
    ONNX_LOADER.get_or_init(|| loader);
}

pub fn load_onnx(path: &Path) -> Result<Arc<dyn Network>> {
    let loader = ONNX_LOADER.get().ok_or_else(|| {
        Error::input(
            "predict runs ONNX files with the ONNX Runtime of the Python package, and this program has none. Use the command of the Python package, with its extra \"onnx\".",
        )
    })?;
    loader(path)
}

/// The error for an output that holds NaN or infinity.
pub fn not_finite(network: &dyn Network, input: &str) -> Error {
    Error::input(format!(
        "predict: {} returned NaN or infinity for {input}. Check its weights, that the image has no NaN, and that normalization is as in its training.",
        network.name()
    ))
}
