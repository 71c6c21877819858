//! Mosaics. The package keeps the tiles and positions, and passes them to each call.
#![allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use voxelmill::OpenOptions;
use voxelmill::mosaic::{self, Finding, Stitching};
use voxelmill_core::Result;
use voxelmill_ops::mosaic::{Aligning, Mosaic, Point, flat_of_planes};

use crate::analysis::{by_name, in_session};
use crate::errors::{detached, to_json, to_python};
use crate::graph::Graph;
use crate::run::Settings;

/// The tiles, their positions in pixels, and their names.
#[derive(FromPyObject)]
struct Parts(Vec<Py<Graph>>, Vec<Point>, Vec<String>);

impl Parts {
    fn tiles(&self) -> Vec<voxelmill_engine::Image> {
        self.0.iter().map(|tile| tile.get().0.clone()).collect()
    }

    fn mosaic(&self) -> Result<Mosaic> {
        Mosaic::new(&self.tiles(), &self.1, &self.2)
    }
}

/// Checks a mosaic, and gives its positions in pixels.
#[pyfunction]
fn check_mosaic(py: Python<'_>, parts: Parts, is_in_um: bool) -> PyResult<Vec<Point>> {
    let make = if is_in_um { Mosaic::from_stage } else { Mosaic::new };
    detached(py, || Ok(make(&parts.tiles(), &parts.1, &parts.2)?.positions().to_vec()))
}

type Opened = (Vec<Graph>, Vec<Point>, Vec<String>, String);

/// Also gives the first tile's warnings as JSON.
#[pyfunction]
fn open_mosaic(
    py: Python<'_>,
    path: PathBuf,
    finding: (Option<[usize; 2]>, Option<f64>, bool, Option<String>),
    axes: Option<String>,
    spacing: Vec<(char, f64)>,
) -> PyResult<Opened> {
    let (grid, overlap, snake, scene) = finding;
    let options = axes.as_deref().into_iter().fold(OpenOptions::new(), OpenOptions::axes);
    let options = spacing.into_iter().fold(options, |all, (axis, size)| all.spacing(axis, size));
    detached(py, || {
        let (mosaic, _) =
            mosaic::open_mosaic(&path, &Finding { grid, overlap, snake, scene }, &options)?;
        let tiles = mosaic.tiles().iter().cloned().map(Graph).collect();
        Ok((
            tiles,
            mosaic.positions().to_vec(),
            mosaic.names().to_vec(),
            to_json(&mosaic.tiles()[0].notices())?,
        ))
    })
}

#[pyfunction]
fn save_positions(py: Python<'_>, parts: Parts, path: PathBuf, overwrite: bool) -> PyResult<()> {
    detached(py, || mosaic::save_positions(&parts.mosaic()?, &path, overwrite))
}

type Aligned<'py> = (Vec<Graph>, Vec<Point>, Bound<'py, PyDict>, Vec<usize>, String);

/// Gives the tiles, which may be undistorted, the positions, the table of seams, the tiles that none places, and the figure as JSON.
#[pyfunction]
fn align_tiles(
    py: Python<'_>,
    parts: Parts,
    channel: Option<String>,
    max_shift: Option<f64>,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<Aligned<'_>> {
    let options = Aligning { channel, max_shift };
    let (found, _) =
        in_session(py, settings, watcher, |session| parts.mosaic()?.align(&options, session))?;
    let figure = to_json(&found.figure()).map_err(to_python)?;
    Ok((
        found.mosaic.tiles().iter().cloned().map(Graph).collect(),
        found.mosaic.positions().to_vec(),
        by_name(py, vec![("seams", found.table())])?,
        found.unmeasured(),
        figure,
    ))
}

#[pyfunction]
fn estimate_shading(
    py: Python<'_>,
    parts: Parts,
    background: f64,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<Graph> {
    Ok(Graph(
        in_session(py, settings, watcher, |session| {
            parts.mosaic()?.flat_field(background, session)
        })?
        .0,
    ))
}

#[pyfunction]
fn shading_of_planes(
    py: Python<'_>,
    image: Py<Graph>,
    background: f64,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<Graph> {
    Ok(Graph(
        in_session(py, settings, watcher, |session| {
            flat_of_planes(&image.get().0, background, session)
        })?
        .0,
    ))
}

#[pyfunction]
fn fuse(
    py: Python<'_>,
    parts: Parts,
    blend: Option<String>,
    shading: bool,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<Graph> {
    let (fused, _) = in_session(py, settings, watcher, |session| {
        let (mosaic, blend) = (parts.mosaic()?, blend.as_deref().map(str::parse).transpose()?);
        let shading = if shading { mosaic.shading(None, session)? } else { None };
        mosaic.fuse(blend, shading.as_deref())
    })?;
    Ok(Graph(fused))
}

#[pyfunction]
fn stitch(
    py: Python<'_>,
    parts: Parts,
    options: (Option<String>, Option<f64>, Option<String>, bool),
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<Graph> {
    let (channel, max_shift, blend, shading) = options;
    let (fused, _) = in_session(py, settings, watcher, |session| {
        let blend = blend.as_deref().map(str::parse).transpose()?;
        let options =
            Stitching { aligning: Aligning { channel, max_shift }, blend, keeps_shading: !shading };
        Ok(mosaic::stitch(&parts.mosaic()?, &options, session)?.0)
    })?;
    Ok(Graph(fused))
}

/// Adds this module's functions to the native module.
pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_mosaic, module)?)?;
    module.add_function(wrap_pyfunction!(open_mosaic, module)?)?;
    module.add_function(wrap_pyfunction!(save_positions, module)?)?;
    module.add_function(wrap_pyfunction!(align_tiles, module)?)?;
    module.add_function(wrap_pyfunction!(estimate_shading, module)?)?;
    module.add_function(wrap_pyfunction!(shading_of_planes, module)?)?;
    module.add_function(wrap_pyfunction!(fuse, module)?)?;
    module.add_function(wrap_pyfunction!(stitch, module)?)
}
