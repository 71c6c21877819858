//! The options of a call, from Python's values.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde_json::{Map, Number, Value};
use voxelmill_core::Error;
use voxelmill_engine::Image;

use crate::errors::to_python;
use crate::graph::Graph;

/// Deeper values are circular.
const MAX_DEPTH: usize = 64;

/// A call's images and options. An option that is an `Image` joins the inputs, and leaves its place
/// among the further ones.
pub struct Call {
    pub inputs: Vec<Image>,
    pub options: Map<String, Value>,
}

impl Call {
    pub fn new(inputs: &[Bound<'_, Graph>], options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut call = Self { inputs: crate::graph::images(inputs), options: Map::new() };
        call.options = call.read_dict(options, 0)?;
        Ok(call)
    }

    fn read_dict(
        &mut self,
        dict: &Bound<'_, PyDict>,
        depth: usize,
    ) -> PyResult<Map<String, Value>> {
        dict.iter()
            .map(|(key, value)| Ok((text_of(&key.str()?)?, self.read(&value, depth + 1)?)))
            .collect()
    }

    fn read(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
        let py = value.py();
        if depth > MAX_DEPTH {
            return Err(to_python(Error::input(
                "An option holds itself, or is nested too deeply.",
            )));
        } else if value.is_none() {
            return Ok(Value::Null);
        } else if let Ok(switch) = value.cast::<PyBool>() {
            return Ok(switch.is_true().into());
        } else if let Ok(text) = value.cast::<PyString>() {
            return text_of(text).map(Value::String);
        } else if let Some(number) = number_of(value) {
            return Ok(number.into());
        } else if let Ok(dict) = value.cast::<PyDict>() {
            return self.read_dict(dict, depth).map(Value::Object);
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            return value.try_iter()?.map(|item| self.read(&item?, depth + 1)).collect();
        } else if let Some(graph) = value.getattr_opt(intern!(py, "_graph"))?
            && let Ok(graph) = graph.cast::<Graph>()
        {
            self.inputs.push(graph.get().0.clone());
            return Ok(self.inputs.len().saturating_sub(2).into());
        }
        let plain = py.import("voxelmill._arguments")?.call_method1("plain", (value,))?;
        self.read(&plain, depth + 1)
    }
}

fn text_of(text: &Bound<'_, PyString>) -> PyResult<String> {
    let refuse = |_| to_python(Error::input(format!("The option {text:?} is not valid text.")));
    text.to_str().map(String::from).map_err(refuse)
}

/// None unless JSON holds it as a number.
fn number_of(value: &Bound<'_, PyAny>) -> Option<Number> {
    if let Ok(real) = value.cast::<PyFloat>() {
        return Number::from_f64(real.value());
    }
    let whole = value.cast::<PyInt>().ok()?;
    whole
        .extract::<i64>()
        .map(Number::from)
        .or_else(|_| whole.extract::<u64>().map(Number::from))
        .ok()
}
