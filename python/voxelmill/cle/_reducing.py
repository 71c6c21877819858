"""Reductions of lazy images, for the projections and for an array's methods."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import InputError
from .._image import Image
from .._operations import statistics
from .._persisted import persist
from ._engine import project, where
from ._grids import flat_index, length, size, volume, window, with_axis
from ._types import cast

Combine = Callable[[Image, Image], Image]


def multiplied(first: Image, second: Image) -> Image:
    """Multiply in float64, where a long product neither wraps nor warns."""
    return cast(first, np.float64) * second


def _product(image: Image, axis: str) -> Image:
    while (count := length(image, axis)) > 1:
        half = (count + 1) // 2
        low = image.isel(**{axis: slice(half)})
        image = multiplied(low, window(image, {axis: half}, low.shape, "constant", 1))
    return image


def along(image: Image, axis: str, method: str, ddof: float = 0) -> Image:
    """Reduce one axis to length 1, by one of `project`'s methods, "prod" or "var"."""
    if method == "prod":
        return _product(image, axis)
    if method == "var" or (method == "std" and ddof):
        count = length(image, axis)
        correction = count / (count - ddof) if count > ddof else math.nan
        deviation = along(image, axis, "std") * math.sqrt(correction)
        return deviation * deviation if method == "var" else deviation
    return with_axis(project(image, axis, method), axis)


def scanned(image: Image, axis: str, combine: Combine, neutral: float | None) -> Image:
    """Combine each pixel with all before it, in steps that double (Hillis and Steele 1986).

    Without a `neutral` value, combining a value twice must change nothing.
    """
    reach = 1
    while reach < length(image, axis):
        if neutral is None:
            earlier = window(image, {axis: -reach})
        else:
            earlier = window(image, {axis: -reach}, None, "constant", neutral)
        image = combine(image, earlier)
        reach = 2 * reach
    return image


def overall(image: Image, method: str, ddof: float = 0) -> Any:
    """Reduce a whole image to a NumPy scalar, by a method of `along`. NaN spreads."""
    count = size(image)
    if count == 0:
        if method in ("sum", "prod"):
            return image.dtype.type(method == "prod")
        raise InputError(f"An empty image has no {method}. Check the slice that made it.")
    if method == "mean":
        return overall(image, "sum") / count
    if method in ("std", "var"):
        found = statistics(image)
        is_defined = found["count"] == count > ddof
        variance = found["std"] ** 2 * count / (count - ddof) if is_defined else math.nan
        return np.float64(variance if method == "var" else math.sqrt(variance))
    if method in ("argmax", "argmin"):
        extreme = overall(image, method[3:])
        is_extreme = image != image if np.isnan(extreme) else image == extreme
        return np.int64(overall(where(is_extreme, flat_index(image), count), "min"))
    if method in ("min", "max", "sum"):
        found = statistics(image)
        # Statistics leave out NaN and the infinities, and round whole sums beyond 2**53.
        if found["count"] == count and (image.dtype.kind == "f" or abs(found[method]) < 2**53):
            wide = np.float64 if image.dtype.kind == "f" else np.int64
            return (wide if method == "sum" else image.dtype.type)(found[method])
    image = volume(image)
    for axis in image.axes:
        if length(image, axis) > 1:
            image = along(image, axis, method)
            # A product needs whole lines, so a chain of three would need the whole image.
            image = persist(image) if method == "prod" else image
    return image.compute()[0, 0, 0]
