//! Arrays on CUDA cards, taken through DLPack.
#![allow(unsafe_code)]
#![allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use voxelmill_core::{Error, ImageInfo, Result};
use voxelmill_engine::{DeviceArray, Image};

use crate::errors::{detached, to_json, to_python};
use crate::graph::{Facts, Graph};
use crate::run::{Settings, Watcher};

/// The start of DLPack's `DLManagedTensor`.
#[repr(C)]
struct Tensor {
    data: u64,
    device_type: i32,
    ordinal: i32,
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements; null for C order.
    strides: *const i64,
    byte_offset: u64,
}

/// Device memory and managed memory.
const CUDA_TYPES: [i32; 2] = [2, 13];

/// What keeps an array alive. The capsule is never marked as taken, so it frees its tensor itself.
pub struct Lent {
    _capsule: Py<PyCapsule>,
    pub description: Py<PyAny>,
}

fn borrow(
    capsule: &Bound<'_, PyCapsule>,
    info: impl FnOnce(&[usize]) -> Result<ImageInfo>,
    description: Py<PyAny>,
) -> PyResult<DeviceArray> {
    let tensor = capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>();
    // SAFETY: a capsule of that name holds a tensor, whose lists have one entry per dimension.
    let (tensor, shape, strides) = unsafe {
        let tensor = tensor.as_ref();
        let list = |first: *const i64| {
            (!first.is_null())
                .then(|| std::slice::from_raw_parts(first, tensor.dimensions as usize))
        };
        (tensor, list(tensor.shape).unwrap_or_default(), list(tensor.strides))
    };
    let lengths: Vec<_> = shape.iter().map(|&length| length as usize).collect();
    let info = info(&lengths).map_err(to_python)?;
    let address = tensor.data + tensor.byte_offset;
    let element = info.dtype.size();
    let is_usable = CUDA_TYPES.contains(&tensor.device_type)
        && usize::from(tensor.bits) * usize::from(tensor.lanes) == 8 * element
        && info.axes.pick(&info.shape) == lengths
        && address.is_multiple_of(element as u64);
    if !is_usable {
        return Err(to_python(Error::input(
            "This array on a GPU cannot be used in place. Pass a copy of it.",
        )));
    }
    let mut by_axis = [0; 5];
    for (nth, axis) in info.axes.iter().enumerate() {
        by_axis[axis.index()] =
            strides.map_or_else(|| shape[nth + 1..].iter().product(), |strides| strides[nth]);
    }
    let device = voxelmill_device::choose(&format!("cuda:{}", tensor.ordinal))
        .map_err(to_python)?
        .devices
        .remove(0);
    let owner = Arc::new(Lent { _capsule: capsule.clone().unbind(), description });
    // SAFETY: the tensor is on that card, and lives as long as its capsule.
    Ok(unsafe { DeviceArray::new(info, device, address, by_axis, owner) })
}

/// Whether the card with CUDA's number `ordinal` can be reached through CUDA.
#[pyfunction]
pub fn has_cuda(py: Python<'_>, ordinal: usize) -> PyResult<bool> {
    detached(py, || Ok(voxelmill_device::choose(&format!("cuda:{ordinal}")).is_ok()))
}

#[pyfunction]
pub fn graph_of_tensor(
    capsule: &Bound<'_, PyCapsule>,
    facts: Facts,
    description: Py<PyAny>,
) -> PyResult<Graph> {
    Ok(Graph(Image::source(Arc::new(borrow(capsule, |shape| facts.info(shape), description)?))))
}

/// `is_new` says that the array was allocated for this result, and so is no view of another.
#[pyfunction]
pub fn compute_tensor(
    py: Python<'_>,
    graph: &Graph,
    capsule: &Bound<'_, PyCapsule>,
    is_new: bool,
    settings: Settings,
    watcher: Py<PyAny>,
) -> PyResult<String> {
    let sink = borrow(capsule, |_| Ok(graph.0.info().clone()), py.None())?;
    // SAFETY: a new array is a whole allocation.
    let sink = Arc::new(if is_new { unsafe { sink.with_room_at_end() } } else { sink });
    detached(py, || {
        to_json(&voxelmill_engine::write(
            &[(graph.0.clone(), sink.clone())],
            &settings.resolve()?,
            &mut Watcher(watcher),
        )?)
    })
}

/// For the check that every kernel compiles for CUDA.
#[pyfunction]
pub fn compile_to_ptx(py: Python<'_>, source: &str) -> PyResult<String> {
    detached(py, || voxelmill_device::compile_to_ptx(source))
}
