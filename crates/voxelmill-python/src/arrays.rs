//! Python's arrays as sources and sinks.
#![allow(unsafe_code)]

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use voxelmill_core::{
    Error, ImageInfo, Layout, Region, Result, Shape, Source, StridedArray, ViewMut, voxels,
};

use crate::errors::from_python;

/// What a graph holds of a Python array.
pub struct Owner {
    /// What the package needs to pickle it.
    pub description: Py<PyAny>,
    _array: Py<PyAny>,
}

/// `array`, whose dimensions are the axes of `info` in order, without a copy.
///
/// Like NumPy itself, this trusts the user not to write an array from one thread while another uses it.
pub fn borrow(
    array: &Bound<'_, PyUntypedArray>,
    info: ImageInfo,
    description: Py<PyAny>,
) -> Result<StridedArray> {
    let dtype = array.dtype();
    if array.shape() != info.axes.pick(&info.shape) || dtype.itemsize() != info.dtype.size() {
        return Err(Error::internal("an array does not match its description"));
    }
    let mut strides = [0; 5];
    info.axes
        .iter()
        .zip(array.strides())
        .for_each(|(axis, &stride)| strides[axis.index()] = stride);
    let swapped = dtype.is_native_byteorder() == Some(false);
    let owner = Box::new(Owner { description, _array: array.clone().into_any().unbind() });
    // SAFETY: shape and strides are the array's own, and the owner keeps its memory alive. The
    // package checks that an output is writable and overlaps no input.
    Ok(unsafe {
        StridedArray::new(
            info,
            (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast(),
            strides,
            swapped,
            owner,
        )
    })
}

/// Copies `region` of the NumPy array that `give` makes, which `given` describes.
pub fn receive(
    given: ImageInfo,
    region: &Region,
    into: ViewMut<'_>,
    give: impl for<'py> FnOnce(Python<'py>) -> PyResult<Bound<'py, PyAny>>,
) -> Result<()> {
    let array = Python::attach(|py| {
        let array = give(py).and_then(|array| Ok(array.cast_into::<PyUntypedArray>()?));
        borrow(&array.map_err(from_python)?, given, py.None())
    })?;
    let copied = array.read(region, into);
    // Dropped with the interpreter attached, so that the array is freed now.
    Python::attach(|_| drop(array));
    copied
}

/// Anything that Python can slice: zarr, h5py, dask.
pub struct Sliced {
    pub info: ImageInfo,
    /// Takes a start and a stop per axis, and gives a NumPy array of that shape.
    pub reader: Py<PyAny>,
    pub chunk: Shape,
    pub calls_back: bool,
    pub description: Py<PyAny>,
}

impl Source for Sliced {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        Layout { chunk: self.chunk, byte_cost: 1.0, seek_cost: 100.0, ..Layout::MEMORY }
    }

    /// The slice that comes back, and a chunk being decoded.
    fn read_scratch(&self, shape: &Shape) -> usize {
        voxels(shape).saturating_add(voxels(&self.chunk)).saturating_mul(self.info.dtype.size())
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        let ranges: Vec<_> = self
            .info
            .axes
            .iter()
            .map(|axis| region.range(axis.index()))
            .map(|range| (range.start, range.end))
            .collect();
        let piece = ImageInfo::new(self.info.axes, region.shape, self.info.dtype);
        receive(piece, &Region::whole(region.shape), into, |py| {
            self.reader.bind(py).call1((ranges,))
        })
    }

    fn identity(&self) -> Result<Option<String>> {
        Python::attach(|py| {
            let array = self.description.bind(py).getattr("array")?;
            let vouch = array.get_type().getattr_opt("_voxelmill_identity")?;
            vouch.map_or(Ok(None), |vouch| vouch.call1((array,))?.extract())
        })
        .map_err(from_python)
    }

    fn calls_back(&self) -> bool {
        self.calls_back
    }
}
