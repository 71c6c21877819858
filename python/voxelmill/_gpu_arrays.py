"""CuPy's and PyTorch's arrays on a CUDA card, which are used in place."""

import contextlib
import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._arguments import element_type
from ._errors import BudgetError, DeviceError

_NO_CHANGE = contextlib.nullcontext()


def _is_torch(array: Any) -> bool:
    kind: type = type(array)
    return _library(kind) == "torch"


@functools.lru_cache
def _library(kind: type) -> str | None:
    """Name the library of a type of array, if its arrays can be on a CUDA card."""
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return "torch"
    cupy = sys.modules.get("cupy")
    return (
        "cupy" if cupy and issubclass(kind, cupy.ndarray) and not cupy.cuda.runtime.is_hip else None
    )


_has_cuda = functools.cache(_native.has_cuda)
if hasattr(os, "register_at_fork"):
    # A child cannot use its parent's driver.
    os.register_at_fork(after_in_child=_has_cuda.cache_clear)


def card_of(array: Any) -> int | None:
    """Give CUDA's number of the card that an array is on, if voxelmill can reach it there."""
    kind: type = type(array)
    library = _library(kind)
    if library == "cupy":
        ordinal: int = array.data.device_id
    elif library == "torch" and array.is_cuda and sys.modules["torch"].version.hip is None:
        ordinal = array.get_device()
    else:
        return None
    return ordinal if _has_cuda(ordinal) else None


def readable(array: Any) -> Any:
    """Give the array's values in a form that the engine reads."""
    if not _is_torch(array):
        return array
    array = array.detach().resolve_neg()
    return array.float() if str(array.dtype) == "torch.bfloat16" else array


def dtype_of(array: Any) -> np.dtype[Any]:
    """Give the element type, as NumPy names it."""
    dtype = array.dtype
    return element_type(dtype if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch."))


def _on_card_of(array: Any) -> contextlib.AbstractContextManager[Any]:
    """Make a CuPy array's card the current one. Entering it anyway would take microseconds."""
    is_current = sys.modules["cupy"].cuda.runtime.getDevice() == array.data.device_id
    return _NO_CHANGE if is_current else array.device


def capsule(array: Any, order: Sequence[int] | None) -> Any:
    """Export the array to DLPack with its dimensions in `order`, or as they are.

    This does not synchronise, since the engine waits for the array's stream itself.
    """
    if _is_torch(array):
        return sys.modules["torch"].utils.dlpack.to_dlpack(array.permute(order) if order else array)
    with _on_card_of(array):
        return (array.transpose(order) if order else array).__dlpack__(stream=-1)


def empty_like(array: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Allocate a result with the array's library, on the array's card."""
    result = _empty_or_none(array, shape, dtype)
    if result is None:
        # Buffers that are kept from earlier calls may be what fills the card.
        _native.release()
        result = _empty_or_none(array, shape, dtype)
    if result is None:
        raise BudgetError(
            f"The card has no room for a result of {shape} {dtype}. Wrap the input with vm.lazy, "
            "then compute into host memory or save."
        )
    return result


def _empty_or_none(array: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    try:
        if _is_torch(array):
            return array.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
        with _on_card_of(array):
            return sys.modules["cupy"].empty(shape, dtype)
    except MemoryError:
        return None
    except RuntimeError as cause:
        if "out of memory" in str(cause):
            return None
        raise DeviceError(f"The card failed to make room for a result: {cause}") from cause


def _strides(array: Any) -> list[int]:
    if _is_torch(array):
        return [stride * array.element_size() for stride in array.stride()]
    return list(array.strides)


def repeats_elements(array: Any) -> bool:
    """Say whether the array is broadcast along some axis."""
    return any(s == 0 and n > 1 for s, n in zip(_strides(array), array.shape, strict=True))


def _span(array: Any) -> tuple[int, int]:
    first = array.data_ptr() if _is_torch(array) else array.data.ptr
    reaches = [s * (n - 1) for s, n in zip(_strides(array), array.shape, strict=True)]
    last = first + sum(max(reach, 0) for reach in reaches) + dtype_of(array).itemsize
    return first + sum(min(reach, 0) for reach in reaches), last


def may_overlap(one: Any, other: Any) -> bool:
    """Say whether two GPU arrays have overlapping address ranges."""
    if card_of(other) is None or 0 in one.shape or 0 in other.shape:
        return False
    (start, stop), (other_start, other_stop) = _span(one), _span(other)
    return start < other_stop and other_start < stop
