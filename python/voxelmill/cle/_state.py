"""What an array holds: an image that never changes, so that writing to one array spares all others.

The engine computes and keeps the result of a costly call, if it has room. Pointwise calls stay
lazy, and so share a kernel with the next call.
"""

import contextlib
import os
import tempfile
import threading
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._devices import Device
from .._image import Image
from .._persisted import Level, fits_memory, persist
from .._sources import Wrapped, library_of
from . import _devices
from ._engine import lazy
from ._grids import USUAL_AXES, renamed, size
from ._types import narrowed

# A lazy chain is computed at these depths, if the disk has ample room and in any case.
_DEEP = 64
_TOO_DEEP = 500
# It is also computed once it keeps more images than this alive.
_MANY_SOURCES = 8
_TYPES = {"uint8", "uint16", "uint32", "int8", "int16", "int32", "float32"}


def conformed(image: Image) -> Image:
    """Give an image the axes and one of the types of a pyclesperanto array."""
    graph = image._graph
    if graph.dtype in _TYPES and graph.axes in USUAL_AXES and not graph.is_labels:
        return image
    image = renamed(image)
    # pyclesperanto lets any function take labels. Adding zero removes voxelmill's label flag.
    image = image + 0 if image.is_labels else image
    dtype = narrowed(image.dtype)
    return image if image.dtype == dtype else image.astype(dtype)


def may_change(source: Any) -> bool:
    """Tell whether the caller could change an input's pixels in memory after the call."""
    if isinstance(source, np.memmap):
        return bool(source.mode != "r")
    return isinstance(source, np.ndarray) or library_of(source) in ("cupy", "torch")


def _as_numpy(image: Image) -> NDArray[Any]:
    """Compute an image into a new array. A large one maps a file, which goes with its last view."""
    if fits_memory(image):
        return image.compute()
    with tempfile.TemporaryFile(dir=_native.scratch_folder_for(image._graph)) as file:
        # Writing to a sparse map on a full disk would kill the process.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size(image) * image.dtype.itemsize)
        return image.compute(np.asarray(np.memmap(file, image.dtype, "w+", shape=image.shape)))


class ArrayState:
    """The state of an array."""

    def __init__(self, image: Image, device: Device | None = None) -> None:
        self._lock = threading.RLock()
        self._device = device
        self._hold(conformed(image))

    def _hold(self, image: Image, values: NDArray[Any] | None = None) -> None:
        self._image = image
        # The same pixels for NumPy, once indexing has needed them.
        self._values = values
        # Whether the image reads `_values`, and nothing else refers to either.
        self._may_edit = values is not None

    def _hold_source(self, source: Any, *, borrow: bool) -> None:
        if isinstance(source, Image):
            self._hold(conformed(source))
            return
        # pyclesperanto goes by the order of the dimensions, whatever their names.
        wrapped = Wrapped.of(source.data if library_of(source) == "xarray" else source, None)
        self._hold(conformed(Image(wrapped.graph())))
        if not borrow and may_change(source if isinstance(source, np.memmap) else wrapped.array):
            self._persist("always")

    def _hold_result(self, image: Image, *, is_costly: bool = False) -> None:
        image = conformed(image)
        depth = image._graph.depth()
        sources = image._graph.source_count()
        with self._lock, _devices.working_on(self._device):
            if depth > _TOO_DEEP or _devices.waits():
                image = persist(image)
            elif depth > _DEEP or sources > 4 * _MANY_SOURCES:
                image = persist(image, "on_disk")
            elif is_costly or sources > _MANY_SOURCES:
                image = persist(image, "in_memory")
            self._hold(image)

    def _persist(self, level: Level) -> None:
        with self._lock, _devices.working_on(self._device):
            self._hold(persist(self._image, level))

    def _materialize(self) -> NDArray[Any]:
        """Give the pixels for NumPy to read."""
        with self._lock, _devices.working_on(self._device):
            if self._values is None:
                self._values = _as_numpy(self._image)
                if not self._image._graph.is_persisted():
                    self._hold(lazy(self._values), self._values)
            return self._values

    def _read(self, *, repeatedly: bool = False) -> Image:
        """Give the image. For several passes, one that takes several itself is computed first."""
        with self._lock:
            if repeatedly and self._image._graph.has_stages():
                self._persist("on_disk")
            self._may_edit = False
            return self._image

    def _pull(self) -> NDArray[Any]:
        with self._lock, _devices.working_on(self._device):
            if self._values is not None and fits_memory(self._image):
                return self._values.copy()
            return self._image.compute()

    @contextlib.contextmanager
    def _editing(self) -> Iterator[NDArray[Any]]:
        """Give pixels that may be written. They are copied first if others can see them."""
        with self._lock:
            if not self._may_edit:
                with _devices.working_on(self._device):
                    values = _as_numpy(self._image)
                self._hold(lazy(values), values)
            yield self._materialize()

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths along z, y and x, or along the last of them."""
        return self._image.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return self._image.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._image.ndim

    @property
    def size(self) -> int:
        """The number of pixels."""
        return size(self._image)


def updating(target: Any, inputs: Collection[ArrayState]) -> contextlib.AbstractContextManager[Any]:
    """Lock the inputs during an update in place, if `target` is one of them."""
    is_in_place = target is not None and any(each is target for each in inputs)
    return _locking(inputs) if is_in_place else _devices.NO_CHANGE


@contextlib.contextmanager
def _locking(arrays: Collection[ArrayState]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        # All threads lock in the same order, so they cannot deadlock.
        for each in sorted(arrays, key=id):
            locks.enter_context(each._lock)
        yield
