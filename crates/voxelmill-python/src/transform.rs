//! Transforms. The package keeps each as the table that `register` gave.
#![allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxelmill::internal::{SmallFile, TableFormat, TableWriter, read_transform};
use voxelmill::ops::Transform;

use crate::analysis::{Columns, by_name, to_table};
use crate::errors::{detached, to_python};

fn transform_of(columns: Columns<'_>) -> PyResult<Transform> {
    to_table(columns).and_then(|table| Transform::try_from(&table)).map_err(to_python)
}

#[pyfunction]
fn open_transform(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    by_name(py, vec![("transform", detached(py, || Ok(read_transform(&path)?.table()))?)])
}

#[pyfunction]
fn invert_transform<'py>(py: Python<'py>, columns: Columns<'py>) -> PyResult<Bound<'py, PyDict>> {
    let transform = transform_of(columns)?;
    by_name(py, vec![("transform", detached(py, || Ok(transform.inverse().table()))?)])
}

#[pyfunction]
fn save_transform(
    py: Python<'_>,
    columns: Columns<'_>,
    path: PathBuf,
    overwrite: bool,
) -> PyResult<()> {
    let table = to_table(columns).map_err(to_python)?;
    detached(py, || {
        let format = TableFormat::of(&path, "transform")?;
        let mut file = TableWriter::new(SmallFile::create(&path, overwrite, &[])?, format);
        file.append(&table)?;
        file.finish()
    })
}

/// `points` has the z, y and x of each in turn.
#[pyfunction]
fn map_points<'py>(
    py: Python<'py>,
    columns: Columns<'py>,
    points: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (transform, points) = (transform_of(columns)?, points.as_array().to_vec());
    let mapped: Vec<_> = detached(py, || {
        Ok(points.as_chunks().0.iter().flat_map(|&point| transform.map_point(point)).collect())
    })?;
    Ok(mapped.into_pyarray(py))
}

/// Adds this module's functions to the native module.
pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(open_transform, module)?)?;
    module.add_function(wrap_pyfunction!(invert_transform, module)?)?;
    module.add_function(wrap_pyfunction!(save_transform, module)?)?;
    module.add_function(wrap_pyfunction!(map_points, module)?)
}
