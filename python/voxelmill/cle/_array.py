"""The array type."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._devices import Device
from .._errors import InputError, InputIndexError
from .._image import Image
from .._values import is_number
from . import _devices
from ._engine import lazy, transpose, where
from ._grids import constant, length, renamed, with_ndim
from ._methods import Axes, Reductions, axes_of
from ._operators import Operators
from ._state import ArrayState, updating
from ._types import DType, cast, narrowed

# NumPy prints no more than the corners of an array above this size.
_PRINTED = 1000
# Up to this many bytes, a copy on the host costs little.
_SMALL = 2**26


def _is_basic(key: Any) -> bool:
    return all(
        part is ... or (isinstance(part, slice | int | np.integer) and not isinstance(part, bool))
        for part in (key if isinstance(key, tuple) else (key,))
    )


def _whole(part: Any) -> Any:
    """Truncate coordinates that are floats, as centroids are. Any other index passes."""
    if isinstance(part, list | tuple | np.ndarray) and np.asarray(part).dtype.kind == "f":
        return np.asarray(part).astype(np.int64)
    return part


def _is_points(key: Any, ndim: int) -> bool:
    """Say whether a key lists pixels, with an equally long vector of integers for each axis."""
    if not isinstance(key, tuple) or len(key) != ndim:
        return False
    parts = [np.asarray(part) for part in key]
    shape = (max(parts[0].size, 1),)
    return all(part.dtype.kind in "iu" and part.shape == shape for part in parts)


class Array(Operators, Reductions):
    """An image of one to three dimensions and of any size. Get one from `push` or `create`.

    It behaves as a value: slices are copies, and writing to an array never changes another.

    Examples
    --------
    >>> image = cle.push([[1, 2], [3, 4]])
    >>> doubled = image * 2
    >>> image[0] = 0
    >>> cle.pull(doubled)
    array([[2., 4.],
           [6., 8.]], dtype=float32)
    """

    mtype = "buffer"

    @property
    def device(self) -> Device:
        """The device that computes it."""
        return self._device or _devices.get_device()

    @property
    def width(self) -> int:
        """The length along x."""
        return length(self._image, "x")

    @property
    def height(self) -> int:
        """The length along y."""
        return length(self._image, "y")

    @property
    def depth(self) -> int:
        """The length along z."""
        return length(self._image, "z")

    @property
    def itemsize(self) -> int:
        """The bytes of a pixel."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all pixels."""
        return self.size * self.itemsize

    @property
    def T(self) -> "Array":
        """The array with its axes reversed."""
        return self._then(transpose(self._read()))

    def _then(self, image: Image) -> "Array":
        return derived(image, [self])

    def to_image(self) -> Image:
        """Give a lazy `voxelmill.Image`, whose ``save`` streams a result of any size to a file."""
        return self._read()

    def get(
        self, origin: Sequence[int] | None = None, region: Sequence[int] | None = None
    ) -> NDArray[Any]:
        """Give the pixels, or a box of them in array order, as a NumPy array of their own."""
        return (self if origin is region is None else self[self._box(origin, region)])._pull()

    def set(
        self, arr: Any, origin: Sequence[int] | None = None, region: Sequence[int] | None = None
    ) -> "Array":
        """Overwrite the pixels, or a box of them in array order."""
        self[self._box(origin, region or (origin and np.shape(arr)))] = arr
        return self

    def _box(self, origin: Sequence[int] | None, region: Sequence[int] | None) -> tuple[slice, ...]:
        starts = np.array(origin or (0,) * self.ndim)
        is_sized = len(starts) == len(region or starts) == self.ndim
        stops = starts + region if region and is_sized else np.array(self.shape)
        if not is_sized or (starts < 0).any() or (stops > self.shape).any():
            raise InputError(f"An array of {self.shape} has no box of {region} at {origin}.")
        return tuple(map(slice, starts, stops))

    def fill(self, value: float) -> None:
        """Set every pixel."""
        with self._lock:
            self._hold(constant(self.shape, _element(value, self.dtype), self.dtype))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Array":
        """Convert towards zero, saturating. bool gives 0 and 1 as uint8."""
        if np.dtype(dtype) == np.bool_:
            return self != 0
        if not copy and narrowed(dtype) == self.dtype:
            return self
        return self._then(cast(self._read(), narrowed(dtype)))

    def copy(self) -> "Array":
        """Give an equal array."""
        return derived(self._read(), [self])

    def clip(self, min: float | None = None, max: float | None = None, out: Any = None) -> "Array":
        """Limit the values."""
        from ._arithmetic import clip

        return clip(self, out, min, max)

    def round(self, decimals: int = 0, out: Any = None) -> "Array":
        """Round, with halves away from zero."""
        from ._mathematics import round

        if decimals == 0:
            return round(self, out)
        result = round(self * 10.0**decimals) / 10.0**decimals
        return deliver(result._read(), self.dtype, out, [result], self._device)

    def squeeze(self, axis: Axes = None) -> "Array":
        """Drop axes of length 1. One axis always stays."""
        image = self._read()
        axes = [each for each in axes_of(image, axis) if length(image, each) == 1]
        if axis is not None and len(axes) < len(axes_of(image, axis)):
            raise InputError(f"Axis {axis} of an array of {self.shape} is not of length 1.")
        return self._then(renamed(image.isel(**dict.fromkeys(axes[: self.ndim - 1], 0))))

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        """Give the pixels another shape. Above three dimensions, that is a NumPy array."""
        with self._lock:
            values = self._materialize().reshape(*shape, order=order)
            if values.ndim > 3:
                return values.copy()
            self._may_edit = False
            return Array(lazy(values), self._device)

    def ravel(self) -> Any:
        """Give the pixels in one row."""
        return self.reshape(-1)

    flatten = ravel

    def item(self, *index: Any) -> Any:
        """Give one pixel as a Python number."""
        place: Any = index[0] if len(index) == 1 else index
        if not index and self.size != 1:
            raise InputError(f"An array of {self.shape} is not one number. Use any(), all() or [].")
        if not isinstance(place, tuple) or not place:
            place = np.unravel_index(range(self.size)[place or 0], self.shape)
        return self[place].item()

    def tolist(self) -> Any:
        """Give the pixels as nested lists."""
        return self._pull().tolist()

    def _index(self, key: Any) -> Any:
        """Convert a key for NumPy. A uint8 array of this shape, as `>` gives, counts as a mask."""
        if isinstance(key, ArrayState):
            return key._pull() != 0 if self._is_mask(key) else _whole(key._pull())
        if self._is_coordinates(key):
            key = tuple(key)
        if not isinstance(key, tuple):
            return key
        return tuple(_whole(part._pull() if isinstance(part, ArrayState) else part) for part in key)

    def _is_coordinates(self, key: Any) -> bool:
        """Say whether a list or an array has an entry for each axis, as pyclesperanto takes one."""
        if isinstance(key, np.ndarray):
            return key.ndim > 1 and len(key) == self.ndim and key.dtype != np.bool_
        is_listed = isinstance(key, list) and len(key) == self.ndim
        return is_listed and np.asarray(key[0]).dtype != np.bool_

    def _is_mask(self, key: Any) -> bool:
        return isinstance(key, ArrayState) and key.shape == self.shape and key.dtype == np.uint8

    def __getitem__(self, key: Any) -> Any:
        key = self._index(key)
        with self._lock, _devices.working_on(self._device):
            if _is_basic(key) and self._values is None:
                piece = self._read()[key]
                if piece.ndim:
                    return self._then(piece)
                # Loops read one pixel after another, so a small result comes to the host whole.
                if self.nbytes > _SMALL or not self._image._graph.is_persisted():
                    return piece.compute()[()]
            elif self._values is None and self.nbytes > _SMALL and _is_points(key, self.ndim):
                return self._at_points(np.array(key, np.int64))
            values = self._materialize()[key]
            if values.ndim > 3:
                return values.copy()
            return as_array(values, self._device) if values.ndim else values[()]

    def _at_points(self, places: NDArray[np.int64]) -> "Array":
        """Read pixels without bringing the array to the host. `places` has a row for each axis."""
        from ._points import read_values_from_positions

        lengths = np.array(self.shape)[:, None]
        if ((places < -lengths) | (places >= lengths)).any():
            raise InputIndexError(f"An index is outside the array, whose shape is {self.shape}.")
        return read_values_from_positions(self, (places % lengths)[::-1].astype(np.uint32))

    def __setitem__(self, key: Any, value: Any) -> None:
        if is_number(value) and self._is_mask(key):
            with updating(self, [self, key]):
                image = where(key._read() != 0, _element(value, self.dtype), self._read())
                self._hold_result(cast(image, self.dtype))
            return
        key = self._index(key)
        if is_number(value):
            with self._editing() as values:
                values[key] = _element(value, self.dtype)
            return
        image = cast(as_array(value, borrow=True)._read(), self.dtype)
        with self._editing() as values, _devices.working_on(self._device):
            if _is_basic(key) and values[key].shape == image.shape:
                image.compute(values[key])
            else:
                values[key] = image.compute()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("A cle array's pixels cannot be had without a copy.")
        return np.asarray(self._pull(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._pull().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __reduce__(self) -> tuple[Any, ...]:
        # The device is not pickled, since another process may not have it.
        return Array, (self._read(repeatedly=True),)

    def __repr__(self) -> str:
        if self.size > _PRINTED:
            return f"<voxelmill.cle.Array {self.shape} {self.dtype}>"
        text = np.array2string(self._pull(), separator=", ", prefix="array(")
        return f"array({text}, dtype={self.dtype}, mtype=buffer)"

    def __str__(self) -> str:
        return repr(self) if self.size > _PRINTED else str(self._pull())


def _element(value: Any, dtype: DType) -> Any:
    """Convert a number as `cast` converts pixels."""
    number = np.asarray(value).item()
    if dtype.kind == "f":
        return number
    limits = np.iinfo(dtype)
    return 0 if math.isnan(number) else int(min(max(number, limits.min), limits.max))


def as_array(source: Any, device: Device | None = None, *, borrow: bool = False) -> Array:
    """Convert to an `Array`. Pixels in memory are copied, unless `borrow` is set."""
    if isinstance(source, Array):
        return source
    if source is None or is_number(source):
        raise InputError(f"Expected an image of one to three dimensions, but got {source!r}.")
    if len(getattr(source, "shape", ())) > 3 and not isinstance(source, Image):
        raise InputError(
            f"voxelmill.cle takes at most three dimensions, but this array is {source.shape}. "
            "Loop over the others, or use voxelmill's own operations with axes=."
        )
    array = Array(_NOTHING, device)
    array._hold_source(source, borrow=borrow)
    return array


def derived(
    image: Image,
    inputs: Sequence[ArrayState],
    device: Device | None = None,
    *,
    is_costly: bool = False,
) -> Array:
    """Wrap a result. It is computed on the device of the first input that has one."""
    array = Array(_NOTHING, device or next((each._device for each in inputs if each._device), None))
    array._hold_result(image, is_costly=is_costly)
    return array


def deliver(
    image: Image,
    dtype: DType,
    output: Any,
    inputs: Sequence[ArrayState],
    device: Device | None,
    *,
    is_costly: bool = False,
) -> Array:
    """Put a result into the caller's output, in its type, or else into a new array of `dtype`.

    As in pyclesperanto, an output that is not an `Array` only supplies the shape and type.
    """
    if output is None:
        return derived(cast(image, dtype), inputs, device, is_costly=is_costly)
    template = as_array(output, borrow=True)
    image = cast(with_ndim(image, template.ndim), template.dtype)
    if image.shape != template.shape:
        raise InputError(
            f"The result has the shape {image.shape}, but the output has {template.shape}. "
            "Leave the output out, or create it in the result's shape."
        )
    template._device = device or template._device
    template._hold_result(image, is_costly=is_costly)
    return template


_NOTHING = constant((0,), 0, np.uint8)
