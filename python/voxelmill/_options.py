"""Putting each kind of option in the engine's terms, for the generated functions."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._acquisition import Optics
from ._arguments import element_type, in_order, plain, spatial
from ._errors import InputError
from ._findings import Drift
from ._image import Image, lazy
from ._operand import Operand, Table
from ._sources import library_of, to_numpy
from ._transform import Transform, open_transform
from ._values import beside, is_number


def letters(operand: Operand, name: str, axes: Any) -> str | None:
    """Give one or more axes, which may be indices, as letters."""
    if axes is None:
        return None
    listed = plain(axes)
    found = [operand.axis(axis) for axis in (listed if isinstance(listed, list) else [listed])]
    if not all(isinstance(letter, str) for letter in found):
        raise InputError(f"{name} must be letters or indices of axes, but is {axes!r}.")
    return "".join(found).lower()


def axis_order(operand: Operand) -> str | None:
    """Give the order in which the caller sees the spatial axes, unless it is the engine's."""
    order = spatial(operand.axes)
    return None if order == in_order(order) else order


def type_name(dtype: Any) -> str | None:
    """Give the engine's name for a type."""
    return None if dtype is None else element_type(dtype).name


def footprint(operand: Operand, given: Any) -> Any:
    """Give a footprint array over the spatial axes in the engine's order. A name passes."""
    if isinstance(given, str):
        return given
    axes = spatial(operand.axes)
    cells = to_numpy(given, "footprint")
    if cells.ndim == len(operand.axes):
        others = tuple(place for place, axis in enumerate(operand.axes) if axis not in axes)
        cells = cells.squeeze(others) if all(cells.shape[n] == 1 for n in others) else cells
    if cells.ndim != len(axes) or cells.dtype.kind not in "biuf" or not cells.any():
        raise InputError(
            f'footprint must be "ball", "box", or a boolean array over the axes "{axes}" '
            f"with at least one true cell, but is {cells.shape} {cells.dtype}."
        )
    cells = cells.transpose([axes.index(axis) for axis in in_order(axes)])
    digits = np.where(cells != 0, b"1", b"0").tobytes().decode()
    return {"shape": cells.shape, "cells": digits}


def matrix(operand: Operand, given: Any) -> Any:
    """Put a matrix in the order z, y, x. One of a wrong shape passes, for the engine to refuse."""
    try:
        entries = np.asarray(to_numpy(given), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"matrix must be an array of numbers, but is {given!r}.") from None
    axes = spatial(operand.axes)
    order = [axes.index(axis) for axis in in_order(axes)]
    if entries.ndim == 0 or min(entries.shape) < len(order):
        return entries
    return entries[np.ix_(*([*order, *range(len(order), n)] for n in entries.shape))]


def rows(given: Any) -> Any:
    """Give one row of numbers, or several, as a list of rows. Anything else passes."""
    listed = plain(given)
    return (
        [listed]
        if isinstance(listed, list) and not any(isinstance(n, list) for n in listed)
        else listed
    )


def drift(given: Any) -> Any:
    """Give the shift of each frame. A word or a switch passes."""
    if given is None or isinstance(given, str | bool):
        return given
    if isinstance(given, Drift):
        given = np.column_stack([given.z, given.shifts]) if given.z.any() else given.shifts
    try:
        return np.asarray(to_numpy(given), float).tolist()
    except (TypeError, ValueError):
        raise InputError(
            'drift must be "auto", the result of estimate_drift, or a (y, x) for each frame, '
            f"but is {given!r:.80}."
        ) from None


def transform(given: Any) -> Table:
    """Take the result of `register`, or the path of its file."""
    if isinstance(given, str | os.PathLike):
        given = open_transform(given)
    if not isinstance(given, Transform):
        raise InputError(f"transform must be the result of register, but is {given!r:.80}.")
    return Table(given._columns)


def table(given: Any) -> Table | None:
    """Take a dict of columns or a data frame."""
    if given is None:
        return None
    if not hasattr(given, "keys"):
        raise InputError(f"table must be a dict of columns or a data frame, not {type(given)}.")
    return Table({name: given[name] for name in given.keys()})  # noqa: SIM118 - a data frame


def independent(operand: Operand, given: Any) -> Image | None:
    """Wrap an image that has axes and a grid of its own."""
    return None if given is None else operand.also(given)


def counterpart(operand: Operand, given: Any) -> Any:
    """Wrap an image with a grid of its own. An array like the input has the axes given for that."""
    is_like = operand.has_given_axes and len(getattr(given, "shape", ())) == len(operand.axes)
    return alike(operand, given) if is_like else independent(operand, given)


def alike(operand: Operand, given: Any) -> Any:
    """Wrap an image that has the axes of the input. None passes."""
    if given is None:
        return None
    is_named = isinstance(given, Image) or (
        not operand.has_given_axes and library_of(given) == "xarray"
    )
    return operand.also(given, None if is_named else operand.axes)


def without_channels(operand: Operand, given: Any) -> Image | None:
    """Wrap an image that has the axes of the input but ``c``, or the last of them. None passes."""
    if given is None:
        return None
    count = len(getattr(given, "shape", ()))
    axes = operand.axes if count == len(operand.axes) else operand.axes.replace("c", "")[-count:]
    is_named = isinstance(given, Image) or library_of(given) == "xarray"
    return operand.also(given, None if is_named else axes)


def repeated(operand: Operand, given: Any) -> Any:
    """Wrap an image that repeats along the axes that it lacks. A number passes."""
    if given is None or is_number(given):
        return given
    # With the channels last, a bare plane is still the camera's.
    is_bare_plane = isinstance(given, np.ndarray) and given.ndim == 2
    if is_bare_plane and operand.axes.endswith("yxc") and given.shape == operand.image.shape[-2:]:
        return operand.also(given, "yx")
    return beside(operand, given)


def intensity(labels: Operand, given: Any, axes: str | None) -> Image | None:
    """Wrap an image on the grid of the labels, which may have channels of its own."""
    return None if given is None else labels.also(given, axes or _axes_of_intensity(labels, given))


def _axes_of_intensity(labels: Operand, intensity: Any) -> str | None:
    """Take an array's axes to be the labels', with channels last or first if it has one more."""
    if isinstance(intensity, Image) or library_of(intensity) == "xarray":
        return None
    lengths = dict(zip(labels.image.axes, labels.image.shape, strict=True))
    wanted = tuple(lengths[axis] for axis in labels.axes)
    shape = tuple(intensity.shape if hasattr(intensity, "shape") else np.shape(intensity))
    if len(shape) == len(wanted):
        return labels.axes
    if "c" not in labels.axes and wanted in (shape[:-1], shape[1:]):
        return labels.axes + "c" if shape[:-1] == wanted else "c" + labels.axes
    raise InputError(
        f'The intensity has the shape {shape}, and the labels {wanted} along "{labels.axes}". '
        "Say which of its axes is which with intensity_axes."
    )


def kernel(operand: Operand, name: str, given: Any) -> Image:
    """Wrap a kernel. An array's axes are the image's spatial ones, in the same order."""
    if isinstance(given, Image):
        return operand.also(given)
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        raise InputError(f"{name} must be an image or an array. Open the file with vm.open.")
    if hasattr(given, "dims") and set(map(str, given.dims)) <= set("czyx"):
        return lazy(given)
    ndim = len(given.shape) if hasattr(given, "shape") else np.ndim(given)
    in_space = spatial(operand.axes)
    for axes in (in_space, "".join(axis for axis in operand.axes if axis != "t"), operand.axes):
        if len(axes) == ndim:
            return lazy(given, axes=axes)
    if not 1 <= ndim <= 3:
        raise InputError(
            f'{name} must have the axes "{in_space}" of the image, but has {ndim} dimensions.'
        )
    inner = "zyx"[-ndim:]
    shared = "".join(axis for axis in in_space if axis in inner)
    return lazy(given, axes=shared if len(shared) == ndim else inner)


def kernels(operand: Operand, name: str, given: Any) -> Any:
    """Wrap one kernel for all channels, or a list or dict with one for each."""
    if name == "psf" and isinstance(given, str) and given == "auto":
        return given
    if isinstance(given, Mapping):
        return {str(key): kernel(operand, name, item) for key, item in given.items()}
    is_list = (
        isinstance(given, list | tuple)
        and ("c" in operand.axes or len(given) == 1)
        and all(len(getattr(item, "shape", ())) > 0 for item in given)
    )
    return (
        [kernel(operand, name, item) for item in given] if is_list else kernel(operand, name, given)
    )


def optics(given: Any) -> Any:
    """Give the known facts of an `Optics` as a dict. Anything else passes."""
    if not isinstance(given, Optics):
        return given
    return {key: value for key, value in vars(given).items() if value is not None}
