//! The package's `Network` objects, which run ONNX files and PyTorch modules.

use std::path::Path;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use voxelmill_core::{Error, Result};
use voxelmill_ops::learned::{Accepts, Network, Tensor};

use crate::errors::from_python;

struct PythonNetwork {
    network: Py<PyAny>,
    name: String,
    accepts: Accepts,
    card: Option<usize>,
}

pub fn of(network: &Bound<'_, PyAny>) -> PyResult<Arc<dyn Network>> {
    let channels = network.getattr("channels")?.extract()?;
    Ok(Arc::new(PythonNetwork {
        name: network.getattr("name")?.extract()?,
        accepts: Accepts { channels, lengths: network.getattr("lengths")?.extract()? },
        card: network.getattr("card")?.extract()?,
        network: network.clone().unbind(),
    }))
}

pub fn load_onnx(path: &Path) -> Result<Arc<dyn Network>> {
    attached(|py| of(&py.import("voxelmill._networks")?.call_method1("OnnxFile", (path,))?))
}

/// The package's own exceptions become errors of their kind, so that a command can print them.
fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        work(py).map_err(|exception| {
            let is = |class: &str| {
                let class = py.import("voxelmill._errors").and_then(|errors| errors.getattr(class));
                class.is_ok_and(|class| exception.is_instance(py, &class))
            };
            let message = exception.value(py).to_string();
            if is("InputError") {
                Error::input(message).caused_by(exception)
            } else if is("BudgetError") {
                Error::budget(message).caused_by(exception)
            } else {
                from_python(exception)
            }
        })
    })
}

impl Network for PythonNetwork {
    fn name(&self) -> &str {
        &self.name
    }

    fn accepts(&self) -> &Accepts {
        &self.accepts
    }

    fn run(&self, window: &Tensor) -> Result<Tensor> {
        attached(|py| {
            let arguments = (PyArray1::from_slice(py, &window.values), &window.shape);
            let output = self.network.bind(py).call_method1("run", arguments)?;
            let output: PyReadonlyArrayDyn<'_, f32> = output.extract()?;
            Ok(Tensor { shape: output.shape().to_vec(), values: output.as_slice()?.to_vec() })
        })
    }

    fn card(&self) -> Option<usize> {
        self.card
    }

    fn run_on_card(&self, window: (u64, &[usize]), output: (u64, &[usize])) -> Result<()> {
        attached(|py| self.network.bind(py).call_method1("run_on_card", (window, output)).map(drop))
    }
}
