//! Planning and running, with the interpreter released. Each gives its report as JSON.
#![allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]

use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use voxelmill::{SaveOptions, internal};
use voxelmill_core::{Notice, Result};
use voxelmill_engine::{Monitor, Progress};

use crate::arrays::borrow;
use crate::errors::{detached, from_python, to_json, to_python};
use crate::graph::Graph;

#[derive(FromPyObject)]
pub struct Settings {
    device: Option<String>,
    memory: Option<usize>,
    host_memory: Option<usize>,
    #[pyo3(default)]
    cluster: Option<Py<PyAny>>,
}

impl Settings {
    pub fn resolve(self) -> Result<voxelmill_engine::Settings> {
        let settings = internal::settings(self.device, self.memory, self.host_memory)?;
        Ok(voxelmill_engine::Settings { cluster: self.cluster.map(crate::cluster::of), ..settings })
    }
}

/// The package's `Writing`.
#[derive(FromPyObject)]
pub struct Writing {
    overwrite: bool,
    resume: bool,
    compression: Option<String>,
    ome_zarr_version: Option<String>,
}

impl Writing {
    fn options(&self) -> SaveOptions {
        let options = SaveOptions::new().overwrite(self.overwrite).resume(self.resume);
        let options =
            self.compression.as_deref().into_iter().fold(options, SaveOptions::compression);
        self.ome_zarr_version.as_deref().into_iter().fold(options, SaveOptions::ome_zarr_version)
    }
}

/// The package's `Watcher`.
pub struct Watcher(pub Py<PyAny>);

impl Monitor for Watcher {
    fn tick(&mut self, progress: &Progress) -> Result<()> {
        let Progress { device, fraction, elapsed, remaining, .. } = progress;
        Python::attach(|py| {
            crate::exit::check(py).and_then(|()| {
                self.0.call_method1(py, "tick", (device, fraction, elapsed, remaining)).map(drop)
            })
        })
        .map_err(from_python)
    }

    fn notice(&mut self, notice: &Notice) -> Result<()> {
        let notices = to_json(&[notice])?;
        Python::attach(|py| self.0.call_method1(py, "notice", (notices,)).map(drop))
            .map_err(from_python)
    }
}

/// Also gives the plan as a table.
#[pyfunction]
pub fn plan(
    py: Python<'_>,
    graph: &Graph,
    path: Option<PathBuf>,
    writing: Writing,
    settings: Settings,
) -> PyResult<(String, String)> {
    let options = writing.options();
    detached(py, || {
        let plan = internal::plan_graph(
            &graph.0,
            path.map(|path| (path, &options)),
            &settings.resolve()?,
        )?;
        Ok((to_json(&plan)?, plan.to_string()))
    })
}

#[pyfunction]
pub fn check_result_fits(graph: &Graph) -> PyResult<()> {
    internal::check_result_fits(graph.0.info()).map_err(to_python)
}

#[pyfunction]
pub fn compute(
    py: Python<'_>,
    graph: &Graph,
    out: &Bound<'_, PyUntypedArray>,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<String> {
    let sink = Arc::new(borrow(out, graph.0.info().clone(), py.None()).map_err(to_python)?);
    detached(py, || {
        to_json(&voxelmill_engine::write(
            &[(graph.0.clone(), sink.clone())],
            &settings.resolve()?,
            &mut Watcher(watcher),
        )?)
    })
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    outputs: Vec<(PathBuf, Bound<'_, Graph>)>,
    writing: Writing,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<String> {
    let outputs: Vec<_> =
        outputs.into_iter().map(|(path, graph)| (path, graph.get().0.clone())).collect();
    let options = writing.options();
    detached(py, || {
        to_json(&internal::save_graphs(
            &outputs,
            &options,
            &settings.resolve()?,
            &mut Watcher(watcher),
        )?)
    })
}
