"""What goes into an operation decides what kind of thing comes back."""

import operator
import sys
from typing import Any

import numpy as np

from . import _dask, _running
from ._arguments import by_name, in_order, plain, spatial
from ._errors import InputError
from ._image import Image, lazy
from ._sources import Wrapped, library_of, to_numpy


class Operand:
    """An operation's input, and the order in which the caller sees its axes."""

    def __init__(self, given: Any, axes: str | None) -> None:
        self._given = given
        self._data: Any
        if isinstance(given, Image):
            self._image, self._data, self.axes = lazy(given, axes=axes), given, given.axes
        else:
            wrapped = Wrapped.of(given, axes)
            self._image, self._data, self.axes = Image(wrapped.graph()), wrapped.array, wrapped.axes

    def sizes(self, name: str, sizes: Any) -> Any:
        """Name sizes that are in array order."""
        return by_name(name, sizes, self.axes)

    def axis(self, axis: Any) -> Any:
        """Give the letter for an index."""
        if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
            return axis
        if not -len(self.axes) <= axis < len(self.axes):
            raise InputError(f'axis {axis} is outside the image, whose axes are "{self.axes}".')
        return self.axes[axis]

    def footprint(self, footprint: Any) -> Any:
        """Give a footprint array over the spatial axes in the engine's order. A name passes."""
        if isinstance(footprint, str):
            return footprint
        letters = spatial(self.axes)
        cells = to_numpy(footprint, "footprint")
        if cells.ndim == len(self.axes):
            others = tuple(place for place, axis in enumerate(self.axes) if axis not in letters)
            cells = cells.squeeze(others) if all(cells.shape[n] == 1 for n in others) else cells
        if cells.ndim != len(letters) or cells.dtype.kind not in "biuf" or not cells.any():
            raise InputError(
                f'footprint must be "ball", "box", or a boolean array over the axes "{letters}" '
                f"with at least one true cell, but is {cells.shape} {cells.dtype}."
            )
        cells = cells.transpose([letters.index(axis) for axis in in_order(letters)])
        digits = np.where(cells != 0, b"1", b"0").tobytes().decode()
        return {"shape": cells.shape, "cells": digits}

    def apply(self, operation: str, **options: Any) -> Any:
        """Run an operation, and give the result as the same kind of thing as the input."""
        result = self._image._apply(operation, **options)
        if isinstance(self._given, Image):
            return result
        axes = "".join(axis for axis in self.axes if axis in result.axes)
        to_callers = [result.axes.index(axis) for axis in axes]
        is_dask = library_of(self._data) == "dask"
        if is_dask and axes == self.axes:
            operate = operator.methodcaller("_apply", operation, **plain(options))
            array = _dask.map_chunks(self._data, axes, result, operation, operate)
        elif is_dask:
            # As dask's tasks, a projection would hold a whole column of chunks at once.
            chunks = tuple(self._data.chunks[self.axes.index(axis)] for axis in result.axes)
            array = result.to_dask(chunks).transpose(to_callers)
        else:
            shape = tuple(result.shape[place] for place in to_callers)
            array = _running.allocate(result._graph, shape, result.dtype)
            _running.fill(result._graph, array.transpose([axes.index(a) for a in result.axes]))
        return self._like_given(array, axes)

    def _like_given(self, array: Any, axes: str) -> Any:
        given, library = self._given, library_of(self._given)
        if library == "torch":
            return sys.modules["torch"].from_numpy(array).to(given.device)
        if library == "cupy":
            with given.device:
                return sys.modules["cupy"].asarray(array)
        if library == "xarray":
            dims = [given.dims[self.axes.index(axis)] for axis in axes]
            coords = {name: c for name, c in given.coords.items() if set(c.dims) <= set(dims)}
            return type(given)(array, coords=coords, dims=dims, name=given.name, attrs=given.attrs)
        return array
