//! Analyses, whose tables cross as NumPy arrays.
#![allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Map, Value};
use voxelmill::internal::analysis;
use voxelmill_core::{Column, Error, Result, Table, Tables};
use voxelmill_engine::Session;
use voxelmill_ops::declare::Arguments;

use crate::errors::{detached, to_json, to_python};
use crate::graph::Graph;
use crate::options::Call;
use crate::run::{Settings, Watcher};

/// Gives the tables by name, and the report as JSON.
#[pyfunction]
pub fn analyze<'py>(
    py: Python<'py>,
    name: &str,
    inputs: Vec<Bound<'py, Graph>>,
    options: &Bound<'py, PyDict>,
    tables: Vec<(String, Columns<'py>)>,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<(Bound<'py, PyDict>, String)> {
    let Call { inputs, options } = Call::new(&inputs, options)?;
    let arguments = with_tables(options, tables)?;
    let (tables, report) = in_session(py, settings, watcher, |session| {
        analysis(name)?.apply(&inputs, arguments, session)
    })?;
    Ok((by_name(py, tables)?, report))
}

#[pyfunction]
pub fn save_table(
    py: Python<'_>,
    columns: Columns<'_>,
    path: PathBuf,
    overwrite: bool,
) -> PyResult<()> {
    let table = to_table(columns).map_err(to_python)?;
    detached(py, || voxelmill::save_table(&table, path, overwrite))
}

/// A call's arguments, from its plain options and those that are tables.
pub fn with_tables(
    values: Map<String, Value>,
    tables: Vec<(String, Columns<'_>)>,
) -> PyResult<Arguments> {
    let tables = tables.into_iter().map(|(name, columns)| Ok((name, Arc::new(to_table(columns)?))));
    Ok(Arguments { values, tables: tables.collect::<Result<_>>().map_err(to_python)? })
}

/// Also gives the report as JSON.
pub fn in_session<T: Send>(
    py: Python<'_>,
    settings: Settings,
    watcher: Py<PyAny>,
    work: impl FnOnce(&mut Session<'_>) -> Result<T> + Send,
) -> PyResult<(T, String)> {
    detached(py, || {
        let settings = settings.resolve()?;
        let mut watcher = Watcher(watcher);
        let mut session = Session::new(&settings, &mut watcher);
        Ok((work(&mut session)?, to_json(&session.report())?))
    })
}

pub fn by_name(py: Python<'_>, tables: Tables) -> PyResult<Bound<'_, PyDict>> {
    let named = PyDict::new(py);
    for (name, table) in tables {
        named.set_item(name, to_dict(py, table)?)?;
    }
    Ok(named)
}

fn to_dict(py: Python<'_>, table: Table) -> PyResult<Bound<'_, PyDict>> {
    let columns = PyDict::new(py);
    for (name, column) in table.into_columns() {
        match column {
            Column::Integers(values) => columns.set_item(name, values.into_pyarray(py))?,
            Column::Floats(values) => columns.set_item(name, values.into_pyarray(py))?,
            Column::Texts(values) => columns.set_item(name, values)?,
            _ => return Err(to_python(Error::internal("a column has an unknown type"))),
        }
    }
    Ok(columns)
}

/// A column that Python gives.
#[derive(FromPyObject)]
pub enum GivenColumn<'py> {
    Integers(PyReadonlyArray1<'py, i64>),
    Floats(PyReadonlyArray1<'py, f64>),
    Texts(Vec<String>),
}

pub type Columns<'py> = Vec<(String, GivenColumn<'py>)>;

pub fn to_table(columns: Columns<'_>) -> Result<Table> {
    let copy = |column| match column {
        GivenColumn::Integers(values) => Column::Integers(values.as_array().to_vec()),
        GivenColumn::Floats(values) => Column::Floats(values.as_array().to_vec()),
        GivenColumn::Texts(values) => Column::Texts(values),
    };
    Table::new(columns.into_iter().map(|(name, column)| (name, copy(column))).collect())
}
