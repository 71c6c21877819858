"""What goes into an operation decides what kind of thing comes back."""

import dataclasses
import functools
import json
import operator
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dask, _gpu_arrays, _native, _reconstructions, _running, _xarray
from ._arguments import by_name, plain
from ._errors import InputError
from ._image import Image, lazy
from ._reports import record_run
from ._sources import Wrapped, library_of, to_numpy

Columns = dict[str, NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class Table:
    """An option that is a table. It reaches the engine as columns, not as JSON."""

    columns: Mapping[str, Any]

    def native(self) -> list[tuple[str, Any]]:
        """Give each column as int64, float64 or a list of texts."""
        return [(str(name), _column(name, values)) for name, values in self.columns.items()]


def _column(name: str, given: Any) -> Any:
    values = to_numpy(given, "column")
    if values.ndim != 1:
        raise InputError(f"The table's column {name!r} must have one value for each row.")
    if values.dtype.kind in "biu" and values.max(initial=0) < 2**63:
        return values.astype(np.int64, copy=False)
    if values.dtype.kind in "uf":
        return values.astype(np.float64, copy=False)
    return [str(value) for value in values]


def _take_tables(options: dict[str, Any]) -> list[tuple[str, list[tuple[str, Any]]]]:
    """Remove the options that are tables, and give them as the engine takes them."""
    names = [name for name, value in options.items() if type(value) is Table]
    return [(name, options.pop(name).native()) for name in names]


def _as_column(name: str, values: Any) -> NDArray[Any]:
    # As an array of text, every outline would take the room of the longest.
    return np.asarray(values, object if name == "geometry" else None)


@functools.cache
def _properties(operation: str) -> dict[str, bool]:
    return dict(json.loads(_native.properties(operation)))


@functools.lru_cache
def _orders(given: str, made: str) -> tuple[str, tuple[int, ...] | None, tuple[int, ...] | None]:
    """Give a result's axes as the caller sees them, and the transpositions there and back."""
    axes = "".join(axis for axis in given if axis in made)
    if len(axes) < len(made) or axes == made:
        return made, None, None
    return axes, tuple(map(made.index, axes)), tuple(map(axes.index, made))


class Operand:
    """An operation's input, and the order in which the caller sees its axes.

    A bare array with as many dimensions as a word of `usual_axes` has those axes.
    """

    # Whether the input is lazy or a dask array, and whether any input is a dask array.
    _is_lazy = False
    _is_dask = False
    _has_dask = False
    # For an operation that moves voxels: does the same to an xarray's coordinates.
    move_labels: Callable[[Any], Any] | None = None

    def __init__(self, given: Any, axes: str | None, usual_axes: str = "") -> None:
        self.given = given
        self.has_given_axes = axes is not None
        self._data: Any
        if isinstance(given, Image):
            self._image = given if axes is None else lazy(given, axes=axes)
            self._data = given
            self._is_lazy = True
            self.axes = given._graph.axes
            return
        if usual_axes and axes is None and library_of(given) != "xarray":
            shape = given.shape if hasattr(given, "shape") else np.asarray(given, object).shape
            axes = next((each for each in usual_axes.split() if len(each) == len(shape)), None)
        wrapped = self._wrapped = Wrapped.of(given, axes)
        self._image = Image(wrapped.graph())
        self._data = wrapped.array
        self._has_dask = self._is_dask = library_of(wrapped.array) == "dask"
        self.axes = wrapped.axes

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

    @property
    def image(self) -> Image:
        """The input as an `Image`."""
        self._refuse_if_picture()
        return self._image

    def also(self, given: Any, axes: str | None = None) -> Image:
        """Wrap a further input, to be passed as an option. A lazy one makes the result lazy."""
        self._is_lazy |= isinstance(given, Image)
        self._has_dask |= library_of(given) == "dask"
        return lazy(given, axes=axes)

    def apply(self, operation: str, **options: Any) -> Any:
        """Run an operation, and give the result as the same kind of thing as the input.

        An option may be an `Image`, a list or dict of them, or a `Table`.
        """
        properties = _properties(operation)
        if not properties["ignores_axis_names"] or self._is_lazy:
            self._refuse_if_picture()
        tables = _take_tables(options)
        result = Image(_native.Graph.apply(operation, [self._image._graph], options, tables))
        if self._is_lazy:
            return result
        # Pieces of a dask array can be dask's own tasks only where they stand for the whole.
        if (
            not self._is_dask
            or result._graph.input_count() > 1
            or result.shape != self._image.shape
        ):
            return self.give(result)
        is_chain = properties["shift_invariant"] and result._graph.is_chain()
        if result.axes != self._image.axes or not is_chain:
            return self.give(result)
        operate = operator.methodcaller("_apply", operation, **plain(options))
        array = _dask.map_chunks(self._wrapped, result, operation, operate)
        return self._like_given(array, self.axes, result)

    def give(self, result: Image) -> Any:
        """Give an image that was made from the input as the same kind of thing as the input."""
        if self._is_lazy:
            return result
        graph = result._graph
        axes, to_callers, from_callers = _orders(self.axes, graph.axes)
        if self._has_dask:
            array = result.to_dask(self._chunks(result))
            return self._like_given(
                array.transpose(to_callers) if to_callers else array, axes, result
            )
        shape = graph.shape
        if to_callers:
            shape = tuple(shape[place] for place in to_callers)
        if _gpu_arrays.card_of(self.given) is not None:
            array = _gpu_arrays.empty_like(self._data, shape, result.dtype)
            _running.fill(graph, array, from_callers, is_new=True)
            return array
        array = _running.allocate(graph, shape, result.dtype)
        _running.fill(graph, array, from_callers)
        _reconstructions.remember(array, graph)
        return self._like_given(array, axes, result)

    def analyze(self, analysis: str, **options: Any) -> dict[str, Columns]:
        """Run an analysis, and give its tables by name, the main one first."""
        self._refuse_if_picture()
        given = _take_tables(options)
        inputs = [self._image._graph]
        tables, report = _running.watched(_native.analyze, analysis, inputs, options, given)
        record_run(report)
        return {
            name: {key: _as_column(key, values) for key, values in columns.items()}
            for name, columns in tables.items()
        }

    def _refuse_if_picture(self) -> None:
        if not isinstance(self.given, Image):
            self._wrapped.refuse_if_picture()

    def _chunks(self, result: Image) -> Any:
        given = dict(zip(self.axes, getattr(self._data, "chunks", None) or (), strict=False))
        return tuple(
            given[axis] if isinstance(given.get(axis), tuple) and sum(given[axis]) == n else "auto"
            for axis, n in zip(result.axes, result.shape, strict=True)
        )

    def _like_given(self, array: Any, axes: str, result: Image) -> Any:
        given = self.given
        library = library_of(self.given)
        if library == "torch" and isinstance(array, np.ndarray):
            return sys.modules["torch"].from_numpy(array).to(given.device)
        if library == "cupy" and isinstance(array, np.ndarray):
            with given.device:
                return sys.modules["cupy"].asarray(array)
        if library == "xarray":
            moved = self.move_labels(given) if self.move_labels else given
            return _xarray.labelled_like(moved, self.axes, array, axes, result)
        return array
