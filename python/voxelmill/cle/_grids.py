"""Shapes and coordinates. Every image here has the axes x, yx or zyx."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from .._errors import InputError
from .._image import Image
from ._engine import lazy, pad, transpose

AXES = "zyx"
USUAL_AXES = ("x", "yx", "zyx")


def by_axis(x: float, y: float, z: float) -> dict[str, float]:
    """Name values that are in pyclesperanto's order."""
    return {"z": z, "y": y, "x": x}


def letter(index: int) -> str:
    """Give the axis that pyclesperanto means by a number."""
    if index not in (0, 1, 2):
        raise InputError(f"The axis must be 0 for x, 1 for y or 2 for z, but is {index!r}.")
    return "xyz"[int(index)]


def length(image: Image, axis: str) -> int:
    """Give the length of an axis, which is 1 if the image lacks it."""
    return image.shape[image.axes.index(axis)] if axis in image.axes else 1


def size(image: Image) -> int:
    """Count the pixels."""
    return math.prod(image.shape)


def long_axes(image: Image) -> str:
    """Give the axes along which a pixel has neighbours."""
    return "".join([axis for axis, n in zip(image.axes, image.shape, strict=True) if n > 1])


def with_axis(image: Image, axis: str) -> Image:
    """Add an axis of length 1."""
    return image._apply("stack", images=[], axis=axis)


def with_ndim(image: Image, ndim: int) -> Image:
    """Add or drop leading axes of length 1, to come as near as possible to `ndim`."""
    while image.ndim < ndim:
        image = with_axis(image, AXES[-image.ndim - 1])
    while image.ndim > ndim and image.shape[0] == 1:
        image = image._apply("slice", **{image.axes[0]: 0})
    return image


def volume(image: Image) -> Image:
    """Give the image three axes."""
    return with_ndim(image, 3)


def trimmed(image: Image) -> Image:
    """Drop the leading axes of length 1."""
    return with_ndim(image, 1)


def renamed(image: Image) -> Image:
    """Rename the axes left by a slice or projection, such as zx, to x, yx or zyx."""
    if image.axes in USUAL_AXES:
        return image
    ndim = image.ndim
    if not 1 <= ndim <= 3 or set(image.axes) - set(AXES):
        raise InputError(
            f'voxelmill.cle takes images of one to three spatial axes, but this has "{image.axes}".'
            " Choose a timepoint and a channel with isel, or use voxelmill's own operations."
        )
    absent = "".join(axis for axis in AXES if axis not in image.axes)
    order = absent + image.axes
    for axis in absent:
        image = with_axis(image, axis)
    return with_ndim(transpose(image, order), ndim)


def constant(shape: Sequence[int], value: float, dtype: DTypeLike) -> Image:
    """Give an image of one value, which takes no memory."""
    pixel = np.array(value).astype(dtype)
    return _constant(tuple(shape), pixel.tobytes(), pixel.dtype)


@functools.lru_cache
def _constant(shape: tuple[int, ...], value: bytes, dtype: np.dtype[Any]) -> Image:
    pixel = np.frombuffer(value, dtype).reshape((1,) * len(shape))
    if 0 in shape:
        return lazy(np.broadcast_to(pixel, shape))
    # Padding happens on the device, where a broadcast array would be uploaded whole.
    return pad(lazy(pixel), 0, after=[n - 1 for n in shape], cval=pixel.item())


def ramp(image: Image, axis: str) -> Image:
    """Give each pixel's index along an axis, in a shape that broadcasts against the image."""
    count = length(image, axis)
    indices = np.arange(count, dtype=np.min_scalar_type(count))
    return lazy(indices.reshape([count if each == axis else 1 for each in image.axes]))


def flat_index(image: Image) -> Image:
    """Give each pixel's place in C order."""
    index = ramp(image, image.axes[0])
    for axis in image.axes[1:]:
        index = index * length(image, axis) + ramp(image, axis)
    return index


def spread(values: Image, image: Image) -> Image:
    """Repeat `values` to the shape of an image that they broadcast against."""
    return values + constant(image.shape, 0, np.uint8)


def window(
    image: Image,
    start: Mapping[str, int],
    shape: Sequence[int] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
) -> Image:
    """Give a box that may reach beyond the image. With the image's own shape, that is a shift."""
    widths = {}
    key = []
    for axis, have, want in zip(image.axes, image.shape, shape or image.shape, strict=True):
        first = start.get(axis, 0)
        before = max(-first, 0)
        widths[axis] = [before, max(first + want - have, 0)]
        key.append(slice(first + before, first + before + want))
    if size(image) == 0:
        return constant(shape or image.shape, cval, image.dtype)
    if any(map(any, widths.values())):
        image = pad(image, widths, mode=mode, cval=cval)
    return image[tuple(key)]


def require_alike(first: Image, second: Image) -> Image:
    """Give `second` the axes of `first`, whose shape it must have."""
    fitted = with_ndim(second, first.ndim)
    if fitted.shape != first.shape:
        raise InputError(
            f"The images must have one shape, but have {first.shape} and {second.shape}."
        )
    return fitted


def is_box(connectivity: str) -> bool:
    """Say whether `connectivity` is "box" rather than "sphere"."""
    if connectivity not in ("box", "sphere"):
        raise InputError(f'connectivity must be "box" or "sphere", but is {connectivity!r}.')
    return connectivity == "box"
