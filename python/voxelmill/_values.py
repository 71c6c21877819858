"""The operations that take any number of images, and so have signatures of their own."""

import functools
import re
from collections.abc import Iterable
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from ._arguments import element_type
from ._errors import InputError
from ._image import Image
from ._operand import Operand
from ._sources import library_of, to_numpy
from ._types import OtherArray

__all__ = ["calculate", "clip", "stack", "where"]

# A name that is not part of a number, and not called as a function.
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()")
_KEYWORDS = {"and", "or", "not", "True", "False", "true", "false", "inf", "nan", "pi"}
_WHOLE_VALUES = Image | int | float
_NUMPY_VALUES = np.ndarray | np.generic


def _as_array(value: Any) -> Any:
    if isinstance(value, _WHOLE_VALUES) or len(getattr(value, "shape", ())) > 0:
        return value
    return to_numpy(value, "operand")


def is_number(value: Any) -> bool:
    """Say whether `value` is one number, and no image."""
    return not isinstance(value, Image) and len(getattr(_as_array(value), "shape", ())) == 0


def _literal(number: Any, keeps_float64: bool) -> str:
    if not isinstance(number, _NUMPY_VALUES):
        return f"({number if isinstance(number, bool) else number + 0!r})"
    dtype = element_type(number.dtype)
    text = f"({number.astype(dtype).item()!r})"
    return f"float64{text}" if keeps_float64 and dtype == np.float64 else text


def beside(operand: Operand, value: Any) -> Image:
    """Wrap a further image. A bare array lines up with the last axes, as in NumPy."""
    value = _as_array(value)
    if isinstance(value, Image) or library_of(value) == "xarray":
        return operand.also(value)
    if not 0 < np.ndim(value) <= len(operand.axes):
        raise InputError(
            f"An array of shape {np.shape(value)} does not fit an image whose axes are "
            f'"{operand.axes}". Name its axes with vm.lazy(array, axes=...).'
        )
    return operand.also(value, operand.axes[-np.ndim(value) :])


def evaluate(
    expression: str, values: dict[str, Any], axes: str | None, *, keeps_float64: bool = False
) -> Any:
    """Compute an expression of named images, arrays and numbers."""
    images = {}
    words = {}
    for name, given in values.items():
        value = _as_array(given)
        if isinstance(value, Image) or len(getattr(value, "shape", ())) > 0:
            images[name] = value
            words[name] = f"{name}_"
        else:
            words[name] = _literal(value, keeps_float64)
    if not images:
        raise InputError("There are only numbers to calculate with. Give an image or an array.")
    main = next(iter(images))
    if len(images) > 1:
        main = max(
            images, key=lambda name: (len(images[name].shape), isinstance(images[name], Image))
        )
    operand = Operand(images.pop(main), axes)
    words[main] = "image"
    others = {words[name]: beside(operand, image) for name, image in images.items()}
    expression = "".join([words.get(part, part) for part in _parts(expression)])
    return operand.apply("calculate", expression=expression, images=others or None)


@functools.lru_cache
def _parts(expression: str) -> list[str]:
    """Split an expression into its names and what lies between them."""
    return re.split(f"({_NAME.pattern})", expression)


def calculate(expression: str, /, *, axes: str | None = None, **values: Any) -> Any:
    """Compute an expression voxel by voxel, in one kernel.

    The operators of an `Image`, and NumPy's ufuncs on one, do the same and fuse just as well.

    Parameters
    ----------
    expression : str
        In Python's syntax, with NumPy's ufuncs, ``where``, ``clip`` and types as its functions.
    **values : Image, array or number
        What the names in the expression stand for. Images are matched by axis name, and arrays by
        their last axes; a length of one is repeated.
    axes : str, optional
        The letter of each dimension of the array that has the most.

    Returns
    -------
    Image or array
        Integers never wrap: the type holds every possible value. With a float or a division it is
        float32, or float64 if an image is. Comparisons give bool.

    Examples
    --------
    >>> raw = np.array([90, 200], np.uint8)
    >>> vm.calculate("(raw - dark) * 3", raw=raw, dark=100)
    array([-30, 300], dtype=int16)
    """
    if not isinstance(expression, str):
        raise InputError(f"The expression must be text, but is {type(expression).__name__}.")
    used = set(_parts(expression)[1::2])
    if unused := values.keys() - used:
        raise InputError(f"The expression does not use {', '.join(sorted(unused))}. Leave it out.")
    if missing := used - values.keys() - _KEYWORDS:
        raise InputError(f"The expression names {min(missing)}. Give it, as {min(missing)}=....")
    return evaluate(expression, values, axes)


@overload
def where(condition: Image, x: Any, y: Any, *, axes: str | None = None) -> Image: ...
@overload
def where(condition: Any, x: Any, y: Any, *, axes: str | None = None) -> Any: ...
def where(condition: Any, x: Any, y: Any, *, axes: str | None = None) -> Any:
    """Take `x` where `condition` is not zero, and `y` elsewhere.

    Each is an image, an array or a number, as in `calculate`. The type holds both `x` and `y`.

    Examples
    --------
    >>> vm.where(np.array([True, False]), np.array([7, 8], np.uint16), 0)
    array([7, 0], dtype=uint16)
    """
    return evaluate("where(condition, x, y)", {"condition": condition, "x": x, "y": y}, axes)


@overload
def clip(image: Image, min: Any = None, max: Any = None, *, axes: str | None = None) -> Image: ...
@overload
def clip(
    image: NDArray[Any],
    min: float | NDArray[Any] | None = None,
    max: float | NDArray[Any] | None = None,
    *,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def clip(
    image: NDArray[Any], min: Image | OtherArray, max: Any = None, *, axes: str | None = None
) -> Any: ...
@overload
def clip(
    image: OtherArray, min: Any = None, max: Any = None, *, axes: str | None = None
) -> Any: ...
def clip(image: Any, min: Any = None, max: Any = None, *, axes: str | None = None) -> Any:
    """Limit the values to the range from `min` to `max`, either of which may be left out.

    The limits are numbers, or images and arrays as in `calculate`. Whole numbers keep an integer
    type, and NaN stays NaN.

    Examples
    --------
    >>> vm.clip(np.array([1, 5, 9], np.uint8), 2, 8)
    array([2, 5, 8], dtype=uint8)
    """
    if all(limit is None or is_number(limit) for limit in (min, max)):
        return Operand(image, axes).apply("clip", min=min, max=max)
    limits = {name: limit for name, limit in (("low", min), ("high", max)) if limit is not None}
    raised = "maximum(image, low)" if "low" in limits else "image"
    expression = f"minimum({raised}, high)" if "high" in limits else raised
    return evaluate(expression, {"image": image, **limits}, axes)


@overload
def stack(images: Iterable[Image], axis: str | int, *, axes: str | None = None) -> Image: ...
@overload
def stack(
    images: Iterable[NDArray[Any]], axis: str | int, *, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def stack(images: Iterable[Any], axis: str | int, *, axes: str | None = None) -> Any: ...
def stack(images: Iterable[Any], axis: str | int, *, axes: str | None = None) -> Any:
    """Join images along an axis: a new one, or one that they have.

    Parameters
    ----------
    images : list of Image or array
        Of one shape along the other axes, and of one spacing. Channels with names are matched by
        name. The result has a type that holds them all.
    axis : str or int
        A letter, or the index of an existing axis. With a new axis, the result's axes are in the
        order ``tczyx``.
    axes : str, optional
        The letter of each dimension of the arrays; needed above three dimensions.

    Examples
    --------
    >>> vm.stack([np.zeros((4, 5)), np.ones((4, 5))], "c").shape
    (2, 4, 5)
    """
    listed = list(images) if isinstance(images, Iterable) else []
    if not listed:
        raise InputError("stack needs a list of at least one image.")
    operand = Operand(listed[0], axes)

    def wrap(image: Any) -> Image:
        is_named = isinstance(image, Image) or library_of(image) == "xarray"
        is_alike = not is_named and len(getattr(image, "shape", ())) == len(operand.axes)
        return operand.also(image, operand.axes if is_alike else axes)

    return operand.apply("stack", images=list(map(wrap, listed[1:])), axis=operand.axis(axis))
