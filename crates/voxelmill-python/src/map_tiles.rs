//! A Python function as a step. It joins the graph as a source that is never read, so that it is
//! pickled and vouched for as arrays are.

use std::any::Any;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use voxelmill_core::{Error, ImageInfo, Region, Result, ViewMut};
use voxelmill_engine::{Args, Declaration, Image};
use voxelmill_ops::map_tiles::{self, Function, Piece};

use crate::arrays::{Sliced, receive};
use crate::errors::from_python;

static MAP_TILES: Declaration = Declaration {
    name: "map_tiles",
    summary: "Apply a Python function to each tile",
    inputs: 1,
    images: map_tiles::IMAGES,
    params: map_tiles::PARAMS,
    build,
};

/// Any operation that Python has.
pub fn declaration(name: &str) -> Result<&'static Declaration> {
    if name == MAP_TILES.name { Ok(&MAP_TILES) } else { voxelmill::internal::declaration(name) }
}

/// A `TileFunction` of the package.
struct Held {
    function: Py<PyAny>,
    name: String,
}

fn build(inputs: &[Image], args: &Args<'_>) -> Result<Image> {
    let holder = args.image("function")?;
    let holder = (holder.as_source())
        .and_then(|source| (&**source as &dyn Any).downcast_ref::<Sliced>())
        .ok_or_else(|| Error::internal("map_tiles got no function"))?;
    let function = Python::attach(|py| {
        let function = holder.description.bind(py).getattr("array")?;
        Ok(Held { name: function.getattr("name")?.extract()?, function: function.unbind() })
    })
    .map_err(from_python)?;
    map_tiles::build(&inputs[0], args, Box::new(function))
}

impl Function for Held {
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
