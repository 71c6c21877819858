//! The native half of the Python package: thin bindings, with no behaviour of their own.
//!
//! This crate is internal and may change in any release. The public API is `python/voxelmill`.
//! Options and reports cross as JSON, so that an operation needs no binding.

mod analysis;
mod arrays;
mod batch;
mod cluster;
mod dlpack;
mod errors;
mod exit;
mod graph;
mod map_tiles;
mod mosaic;
mod networks;
mod options;
mod persist;
mod quality;
mod run;
mod thresholds;
mod transform;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::analysis::{analyze, save_table};
    #[pymodule_export]
    use crate::dlpack::{compile_to_ptx, compute_tensor, graph_of_tensor, has_cuda};
    use crate::errors::{detached, to_json, to_python};
    #[pymodule_export]
    use crate::graph::Graph;
    #[pymodule_export]
    use crate::persist::{can_persist_in_memory, persist, scratch_folder_for};
    #[pymodule_export]
    use crate::run::{check_result_fits, compute, plan, save};
    #[pymodule_export]
    use crate::thresholds::threshold_bin;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const BATCH_REPORT: &str = voxelmill::internal::BATCH_REPORT;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let packages = module.py().import("sys")?.getattr("path")?.try_iter()?;
        voxelmill_device::look_for_nvrtc_in(
            packages.filter_map(|folder| folder.ok()?.extract().ok()).collect(),
        );
        voxelmill_ops::learned::set_onnx_loader(crate::networks::load_onnx);
        crate::exit::register(module.py())?;
        crate::cluster::export(module)?;
        crate::mosaic::export(module)?;
        crate::transform::export(module)?;
        crate::quality::export(module)?;
        crate::batch::export(module)
    }

    #[pyfunction]
    fn cores() -> usize {
        voxelmill_core::host::cores()
    }

    #[pyfunction]
    fn devices(py: Python<'_>) -> PyResult<String> {
        detached(py, || to_json(&voxelmill::devices()))
    }
    /// The signature of every operation and analysis, as JSON.
    #[pyfunction]
    fn schema() -> String {
        voxelmill_ops::schema().to_string()
    }

    /// The properties of one operation, as JSON.
    #[pyfunction]
    fn properties(name: &str) -> PyResult<String> {
        let declaration = voxelmill::internal::declaration(name);
        declaration.and_then(|found| to_json(&found.properties)).map_err(crate::errors::to_python)
    }

    #[pyfunction]
    fn release(py: Python<'_>) -> PyResult<()> {
        detached(py, || {
            voxelmill::release();
            Ok(())
        })
    }

    #[pyfunction]
    fn scenes(py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
        detached(py, || voxelmill::scenes(path))
    }

    #[pyfunction]
    fn parse_bytes(text: &str) -> PyResult<usize> {
        voxelmill_core::parse_bytes(text).map_err(to_python)
    }

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| {
            voxelmill_cli::main(arguments, &|| Python::attach(|py| py.check_signals().is_err()))
        })
    }
}
