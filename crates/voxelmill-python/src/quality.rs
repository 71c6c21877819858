//! Judging a reconstruction. A figure crosses as JSON, so that a result can be pickled.
#![allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxelmill::chart::{self, Figure, Format, PictureFile};
use voxelmill::internal::analysis;
use voxelmill_core::{Error, Result};
use voxelmill_ops::declare::Findings;

use crate::analysis::{by_name, in_session};
use crate::errors::{detached, to_json, to_python};
use crate::graph::Graph;
use crate::options::Call;
use crate::run::Settings;

/// Gives the tables by name, the figure, the error map if there is one, and the report as JSON.
#[pyfunction]
fn investigate<'py>(
    py: Python<'py>,
    name: &str,
    inputs: Vec<Bound<'py, Graph>>,
    options: &Bound<'py, PyDict>,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<(Bound<'py, PyDict>, String, Option<Graph>, String)> {
    let Call { inputs, options } = Call::new(&inputs, options)?;
    let (Findings { tables, map, figure, .. }, report) =
        in_session(py, settings, watcher, |session| {
            analysis(name)?.findings(&inputs, options, session)
        })?;
    Ok((by_name(py, tables)?, to_json(&figure).map_err(to_python)?, map.map(Graph), report))
}

fn parse(figure: &str) -> Result<Figure> {
    serde_json::from_str(figure).map_err(|cause| {
        Error::input(format!("This result's picture cannot be read ({cause}). Compute it again."))
    })
}

#[pyfunction]
fn draw_png(py: Python<'_>, figure: &str) -> PyResult<Vec<u8>> {
    detached(py, || chart::draw(&parse(figure)?, Format::Png))
}

#[pyfunction]
fn encode_png(py: Python<'_>, width: usize, rgb: &[u8]) -> PyResult<Vec<u8>> {
    detached(py, || voxelmill::internal::encode_png(width, rgb.as_chunks().0))
}

#[pyfunction]
fn save_picture(py: Python<'_>, figure: &str, path: PathBuf, overwrite: bool) -> PyResult<()> {
    detached(py, || PictureFile::create(&path, overwrite, &[])?.finish(&parse(figure)?))
}

/// Adds this module's functions to the native module.
pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(investigate, module)?)?;
    module.add_function(wrap_pyfunction!(draw_png, module)?)?;
    module.add_function(wrap_pyfunction!(encode_png, module)?)?;
    module.add_function(wrap_pyfunction!(save_picture, module)?)
}
