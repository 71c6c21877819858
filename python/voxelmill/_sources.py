"""Arrays of any library as sources of pixels."""

import dataclasses
import functools
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _gpu_arrays, _native, _xarray
from ._arguments import axes_of, element_type, in_order, name_of, spacing_of
from ._errors import InputError

# The shortest side of a colour picture. A smaller array with three or four columns may as well be a
# table or a test.
_MIN_PICTURE = 8


# What the engine needs to know of an array whose axes are in the order tczyx: those axes, the name
# of its type, and the further fields of `Wrapped`.
Facts = tuple[
    str, str, list[tuple[str, float]], bool, tuple[tuple[str, float], ...], tuple[str, ...], bool
]


def library_of(array: Any) -> str:
    """Name the package that an array's class, or a base of it, comes from, without importing it."""
    kind: type = type(array)
    return _library_of_type(kind)


@functools.lru_cache
def _library_of_type(of: type) -> str:
    packages = [kind.__module__.partition(".")[0] for kind in of.__mro__]
    known = ("dask", "xarray", "torch", "cupy", "zarr", "h5py")
    return next((package for package in packages if package in known), packages[0])


def _computed(array: Any) -> Any:
    """Compute a dask array on this thread, since the engine already reads tiles in parallel."""
    try:
        return array.compute(scheduler="synchronous")
    except Exception:
        # Look for futures only after a failure, since that walks the whole graph.
        client_module = sys.modules.get("distributed.client")
        if not (futures := client_module and client_module.futures_of(array)):
            raise
    if futures[0].client is None:
        raise InputError(
            "A dask array that is persisted on a cluster can be streamed only beside its client. "
            'Compute with scheduler="threads", or give the array as it was before persist().'
        )
    return array.compute(scheduler=futures[0].client)


def to_numpy(array: Any, role: str = "image") -> NDArray[Any]:
    """Give the values of anything array-like, in host memory."""
    library = library_of(array)
    if library == "dask":
        array = _computed(array)
        library = library_of(array)
    if library == "torch":
        array = array.detach().cpu()
        array = array.float() if str(array.dtype) == "torch.bfloat16" else array
    elif library == "cupy":
        array = array.get()
    if isinstance(array, np.ma.MaskedArray) and array.mask.any():
        raise InputError("A masked array's mask would be ignored. Use its filled() method first.")
    try:
        return np.asarray(array)
    except ValueError as cause:
        raise InputError(f"The {role} is not an array: {cause}") from None


def _computable(array: NDArray[Any]) -> NDArray[Any]:
    dtype = element_type(array.dtype)
    return array if dtype.itemsize == array.dtype.itemsize else array.astype(dtype)


@dataclasses.dataclass(eq=False, slots=True)
class Wrapped:
    """An array with its axes, in its own order, and its calibration.

    Pickles hold the fields in this order, so a new one goes last and has a default.
    """

    array: Any
    axes: str
    spacing: list[tuple[str, float]]
    z_is_guessed: bool = False
    origin: tuple[tuple[str, float], ...] = ()
    channels: tuple[str, ...] = ()
    is_labels: bool = False

    @classmethod
    def of(cls, array: Any, axes: Any, spacing: Any = None) -> "Wrapped":
        """Wrap an array, and check its axes and spacing. A sliceable array is not read."""
        if type(array) is np.ndarray:
            element_type(array.dtype)
        elif _gpu_arrays.card_of(array) is not None:
            array = _gpu_arrays.readable(array)
        elif isinstance(array, str | os.PathLike):
            raise InputError(f"Expected an image, but got the path {array}. Use vm.open on it.")
        elif library_of(array) == "xarray":
            return cls._of_xarray(array, axes, spacing)
        else:
            is_sliceable = all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__"))
            is_in_memory = isinstance(array, np.ndarray) or library_of(array) in ("torch", "cupy")
            array = to_numpy(array) if is_in_memory or not is_sliceable else array
            element_type(array.dtype)
        letters = axes_of(axes, len(array.shape))
        return cls(array, letters, spacing_of(spacing, letters), "z" in letters and axes is None)

    @classmethod
    def _of_xarray(cls, array: Any, axes: Any, spacing: Any) -> "Wrapped":
        is_labelled = axes is not None or any(
            str(name).lower() in _xarray.DIMENSIONS for name in array.dims[:1]
        )
        bare = cls.of(
            array.data, _xarray.axes_of_dims(array.dims) if axes is None else axes, spacing
        )
        given = dict(bare.spacing)
        grids = _xarray.grids_of(array, bare.axes)
        grids = {axis: grid for axis, grid in grids.items() if axis not in given}
        return dataclasses.replace(
            bare,
            spacing=[*bare.spacing, *((axis, grid.spacing) for axis, grid in grids.items())],
            z_is_guessed="z" in bare.axes and not is_labelled,
            origin=tuple((axis, grid.origin) for axis, grid in grids.items()),
            channels=_xarray.channels_of(array, bare.axes),
        )

    def refuse_if_picture(self) -> None:
        """Refuse what looks like a colour picture, if its colours were taken for the axis x."""
        if not self.z_is_guessed or self.array.shape[-1] not in (3, 4):
            return
        *sides, _ = shape = tuple(self.array.shape)
        if str(self.array.dtype).endswith("uint8") and min(sides) >= _MIN_PICTURE:
            raise InputError(
                f"A uint8 array of shape {shape} is probably a colour picture, but without axes it "
                'is taken for "zyx", which mixes its colours. Pass axes="yxc", or axes="zyx" if it '
                "is a narrow stack."
            )

    @property
    def _order(self) -> list[int]:
        return [self.axes.index(axis) for axis in in_order(self.axes)]

    def graph(self) -> _native.Graph:
        """Give the array as a source."""
        array = self.array
        is_numpy = isinstance(array, np.ndarray)
        is_on_card = not is_numpy and _gpu_arrays.card_of(array) is not None
        if not (is_numpy or is_on_card) and library_of(array) in ("torch", "cupy"):
            # This happens if the array was unpickled on a machine without CUDA.
            return dataclasses.replace(self, array=to_numpy(array)).graph()
        axes = in_order(self.axes)
        dtype = name_of(_gpu_arrays.dtype_of(array) if is_on_card else np.dtype(array.dtype))
        facts = (
            axes,
            dtype,
            self.spacing,
            self.z_is_guessed,
            self.origin,
            self.channels,
            self.is_labels,
        )
        order = None if axes == self.axes else self._order
        if is_on_card:
            return _native.graph_of_tensor(_gpu_arrays.capsule(array, order), facts, self)
        if is_numpy:
            array = _computable(array)
            return _native.Graph.of_array(array.transpose(order) if order else array, facts, self)
        try:
            shape = [int(array.shape[dimension]) for dimension in self._order]
        except (TypeError, ValueError):
            raise InputError(
                f"The array's shape is not known: {array.shape}. Compute its chunk sizes first."
            ) from None
        chunks = getattr(array, "chunksize", None) or getattr(array, "chunks", None)
        is_regular = isinstance(chunks, tuple) and [type(n) for n in chunks] == [int] * len(shape)
        chunks = [chunks[dimension] for dimension in self._order] if chunks and is_regular else []
        calls_back = library_of(array) not in ("zarr", "h5py")
        return _native.Graph.of_reader(self._read, shape, chunks, calls_back, facts, self)

    def _read(self, ranges: list[tuple[int, int]]) -> NDArray[Any]:
        by_axis = dict(zip(in_order(self.axes), ranges, strict=True))
        key = tuple(slice(*by_axis[axis]) for axis in self.axes)
        piece = to_numpy(self.array[key])
        shape = tuple(part.stop - part.start for part in key)
        dtype = element_type(self.array.dtype)
        if piece.shape != shape or element_type(piece.dtype) != dtype:
            raise InputError(
                f"Slicing the array should give {shape} {dtype}, but gave {piece.shape} "
                f"{piece.dtype}. Correct its shape or dtype."
            )
        return _computable(piece).transpose(self._order)
