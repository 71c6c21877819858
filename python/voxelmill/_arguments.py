"""Checking the arguments that several functions share, and putting them in the engine's terms."""

import functools
import json
import math
import numbers
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import InputError

AXES = "tczyx"
# Longer than any axis, with room for the engine's 64-bit arithmetic.
LONGEST = 2**62

_PLAIN = (str, bool, type(None))
_SCALARS = (*_PLAIN, int, float)
_TYPE_NAMES = (np.dtype, type, str)

PathLike = str | os.PathLike[str]


def plain(value: Any) -> Any:
    """Give `value` as JSON holds it. The engine refuses by name whatever it cannot use."""
    if type(value) in _PLAIN or (type(value) is int and abs(value) < LONGEST):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict | Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, bool | str | None):
        return value
    if isinstance(value, numbers.Integral):
        return int(value) if -(2**63) <= int(value) < 2**64 else str(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(float(value))
    # CuPy's and PyTorch's arrays, which their reductions give in place of numbers.
    if hasattr(value, "__dlpack__") and hasattr(value, "tolist"):
        return plain(value.tolist())
    return repr(value)


def to_json(options: Mapping[str, Any]) -> str:
    """Give an operation's options as the engine takes them."""
    return json.dumps(plain(options))


def path_of(path: Any) -> str:
    """Give a path as text."""
    try:
        return os.path.expanduser(os.fsdecode(path))  # noqa: PTH111 - keeps a trailing slash
    except TypeError:
        raise InputError(f"Expected a path, but got {type(path).__name__}.") from None


def axes_of(axes: Any, ndim: int) -> str:
    """Give the letter of each dimension, in the array's own order."""
    if axes is None and 1 <= ndim <= 3:
        return AXES[-ndim:]
    if not 1 <= ndim <= len(AXES):
        raise InputError(f"An image has 1 to 5 dimensions, but this array has {ndim}. Reshape it.")
    if axes is None:
        raise InputError(
            f"An array of {ndim} dimensions needs axes= to say which is which, "
            f'such as axes="{AXES[-ndim:]}".'
        )
    letters = axes.lower() if isinstance(axes, str) else ""
    if len(letters) != ndim or len(set(letters) & set(AXES)) != ndim:
        raise InputError(
            f"axes must be {ndim} different letters of t, c, z, y, x, one for each of the array's "
            f"dimensions, but is {axes!r}."
        )
    return letters


@functools.lru_cache
def in_order(axes: str) -> str:
    """Sort letters into the order ``tczyx``."""
    return "".join(axis for axis in AXES if axis in axes)


@functools.lru_cache
def spatial(axes: str) -> str:
    """Leave out ``t`` and ``c``."""
    return "".join(axis for axis in axes if axis in "zyx")


def by_name(name: str, sizes: Any, axes: str) -> Any:
    """Name the entries of a sequence that is in the order of `axes`. Anything else passes."""
    if type(sizes) in _SCALARS or type(sizes) is dict:
        return sizes
    sizes = plain(sizes)
    if not isinstance(sizes, list):
        return sizes
    for letters in (spatial(axes), axes):
        if len(letters) == len(sizes):
            return dict(zip(letters, sizes, strict=True))
    raise InputError(
        f'{name} must be one number, or one for each of the axes "{spatial(axes)}", '
        f"but has {len(sizes)}: {tuple(sizes)}."
    )


def spacing_of(spacing: Any, axes: str) -> list[tuple[str, float]]:
    """Give a number, sequence or mapping of spacings as pairs."""
    if spacing is None:
        return []
    given = by_name("spacing", plain(spacing), axes)
    if not isinstance(given, dict):
        given = dict.fromkeys(spatial(axes), given)
    try:
        return [(axis, float(value)) for axis, value in given.items() if value is not None]
    except (TypeError, ValueError):
        raise InputError(
            f'spacing must be numbers, such as {{"y": 0.1, "x": 0.1}}, but is {spacing!r}.'
        ) from None


def element_type(dtype: Any) -> np.dtype[Any]:
    """Give the native type in which values of `dtype` are computed."""
    if isinstance(dtype, _TYPE_NAMES) and (known := _KNOWN_TYPES.get(dtype)) is not None:
        return known
    try:
        # NumPy would take None for float64.
        found: np.dtype[Any] | None = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None:
        raise InputError(f"{dtype!r} is not an element type. Use one such as uint16.")
    if found.kind not in "biuf":
        remedy = "Take its abs or its real part" if found.kind == "c" else "Convert it"
        raise InputError(f"Images hold real numbers, but the type is {found}. {remedy} first.")
    return np.dtype(f"{found.kind}{min(found.itemsize, 8)}")


_KNOWN_TYPES: dict[Any, np.dtype[Any]] = {
    key: dtype
    for dtype in (np.dtype(np.dtype(code).str) for code in "?BHIQbhiqefd")
    for key in (dtype, dtype.type, dtype.name)
}
type_named = _KNOWN_TYPES.__getitem__


@functools.lru_cache
def name_of(dtype: np.dtype[Any]) -> str:
    """Give the engine's name for a type. NumPy is slow to spell one."""
    return element_type(dtype).name


def switch(name: str, value: Any) -> bool:
    """Take only True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)
