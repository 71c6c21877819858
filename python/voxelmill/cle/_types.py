"""pyclesperanto's element types, and its way of converting between them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import element_type
from .._image import Image

DType = np.dtype[Any]
# The type of a result, from those of the call's images and of the result as it was computed.
Rule = Callable[[Sequence[DType], DType], DType]


def narrowed(dtype: DTypeLike) -> DType:
    """Give the type of at most 32 bits that stands for `dtype`."""
    return _narrowed(element_type(dtype))


@functools.cache
def _narrowed(given: DType) -> DType:
    if given.kind in "bf":
        return np.dtype(np.uint8 if given.kind == "b" else np.float32)
    return np.dtype(f"{given.kind}{min(given.itemsize, 4)}")


def common(*dtypes: DType) -> DType:
    """Give the type that results from combining images."""
    if all(dtype.kind != "f" for dtype in dtypes):
        return narrowed(np.result_type(*dtypes))
    return np.dtype(np.float32)


def summed(dtype: DType) -> DType:
    """Give the type of sums and products."""
    return np.dtype(f"{dtype.kind}4")


SAME: Rule = lambda given, _: given[0]  # noqa: E731
COMMON: Rule = lambda given, _: common(*given)  # noqa: E731
SUM: Rule = lambda given, _: summed(given[0])  # noqa: E731
OWN: Rule = lambda _, result: narrowed(result)  # noqa: E731
FLOAT: Rule = lambda *_: np.dtype(np.float32)  # noqa: E731
BINARY: Rule = lambda *_: np.dtype(np.uint8)  # noqa: E731
UINT32: Rule = lambda *_: np.dtype(np.uint32)  # noqa: E731


def cast(image: Image, dtype: DTypeLike) -> Image:
    """Convert as OpenCL does: towards zero, saturating, and with NaN as 0."""
    expression = _conversion(image.dtype, np.dtype(dtype))
    return image._apply("calculate", expression=expression) if expression else image


@functools.cache
def _conversion(source: DType, target: DType) -> str | None:
    if source == target:
        return None
    if target.kind == "f" or np.can_cast(source, target):
        return f"{target}(image)"
    low = np.iinfo(target).min
    high = np.iinfo(target).max
    if source.kind != "f":
        return f"{target}(clip(image, {low}, {high}))"
    # As a float32, the highest 32-bit integer rounds up and out of its type.
    highest = high if source.itemsize == 8 or target.itemsize < 4 else high - high // 2**24
    within = f"{target}(where(isnan(image), 0, clip(trunc(image), {low}, {highest})))"
    return f"{target}(where(image > {highest}, {high}, {within}))"


def real(image: Image) -> Image:
    """Convert to float32."""
    return cast(image, np.float32)
