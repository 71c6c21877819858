//! A Python function as a step. It joins the graph as a source that is never read, so that it is
//! pickled and vouched for as arrays are.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use voxelmill_core::{ImageInfo, Region, Result, ViewMut};
use voxelmill_engine::Image;
use voxelmill_ops::map_tiles::{self, Function, Holder, Piece};

use crate::arrays::{Sliced, receive};

/// A `TileFunction` of the package.
struct PythonFunction {
    function: Py<PyAny>,
    name: String,
}

/// `source` as a graph, which holds a function or a network if its array stands for one.
pub fn graph_of(py: Python<'_>, source: Sliced) -> PyResult<Image> {
    let function = source.description.bind(py).getattr("array")?;
    if function.hasattr("_voxelmill_network")? {
        return Ok(Holder::image(crate::networks::of(&function)?, Arc::new(source)));
    } else if !function.hasattr("_voxelmill_function")? {
        return Ok(Image::source(Arc::new(source)));
    }
    let function =
        PythonFunction { name: function.getattr("name")?.extract()?, function: function.unbind() };
    Ok(map_tiles::holder(function, Arc::new(source)))
}

impl Function for PythonFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn call(
        &self,
        pieces: &[Piece<'_>],
        inner: &Region,
        info: ImageInfo,
        output: ViewMut<'_>,
    ) -> Result<()> {
        let shape = info.axes.pick(&info.shape);
        receive(info, inner, output, |py| {
            // Copies, which the function may change or keep.
            let copy = |Piece { info, pixels }: &Piece<'_>| {
                let bytes = PyByteArray::new_with(py, info.bytes(), |bytes| {
                    ViewMut::dense(bytes, info.shape, info.dtype.size()).copy_from(*pixels);
                    Ok(())
                })?;
                Ok((bytes, info.dtype.name()))
            };
            let tiles = pieces.iter().map(copy).collect::<PyResult<Vec<_>>>()?;
            self.function.bind(py).call_method1("apply", (tiles, shape))
        })
    }
}
