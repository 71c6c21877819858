"""Copying, cropping, padding, joining and turning images."""

import numpy as np

from .._errors import InputError
from .._image import Image
from . import _engine as engine
from ._calling import Operation, named, pointwise, variant
from ._grids import length, letter, trimmed, volume, window, with_ndim
from ._reducing import along
from ._types import COMMON, FLOAT, SAME, real

__all__ = [
    "circular_shift", "concatenate", "concatenate_along_x", "concatenate_along_y",
    "concatenate_along_z", "copy", "crop", "crop_border", "flip", "gather", "multiply_matrix",
    "pad", "range", "reduce_stack", "sub_stack", "transpose_xy", "transpose_xz", "transpose_yz",
    "unpad",
]  # fmt: skip


def _start(x: float, y: float, z: float) -> dict[str, int]:
    return {"z": int(z), "y": int(y), "x": int(x)}


def _shape(width: float, height: float, depth: float) -> list[int]:
    if min(width, height, depth) < 0:
        raise InputError(f"Sizes cannot be negative, but are {(width, height, depth)}.")
    return [max(int(each), 1) for each in (depth, height, width)]


@pointwise(SAME)
def copy(input_image: Image) -> Image:
    """Copy an image, converting it to the output's type if there is one."""
    return input_image


@pointwise(SAME)
def crop(
    input_image: Image,
    output_image: Image | None = None,
    start_x: int = 0,
    start_y: int = 0,
    start_z: int = 0,
    width: int = 1,
    height: int = 1,
    depth: int = 1,
) -> Image:
    """Cut out a box, of the output's size if there is one. Beyond the image its edge repeats.

    Examples
    --------
    >>> cle.crop([[1, 2, 3], [4, 5, 6]], start_x=1, width=2, height=2).tolist()
    [[2, 3], [5, 6]]
    """
    shape = _shape(width, height, depth) if output_image is None else volume(output_image).shape
    image = with_ndim(input_image, 3 if shape[0] > 1 else max(input_image.ndim, 2))
    return trimmed(window(image, _start(start_x, start_y, start_z), shape[-image.ndim :]))


@pointwise(SAME)
def crop_border(input_image: Image, border_size: int = 1) -> Image:
    """Cut pixels off both ends of every axis that is longer than 1."""
    border = int(border_size)
    if border < 0 or any(1 < n <= 2 * border for n in input_image.shape):
        raise InputError(f"An image of {input_image.shape} has no border of {border} to lose.")
    key = tuple(slice(border, n - border) if n > 1 else slice(None) for n in input_image.shape)
    return trimmed(input_image[key])


def _margins(larger: list[int], smaller: list[int], center: bool, what: str) -> dict[str, int]:
    if any(inner > outer for outer, inner in zip(larger, smaller, strict=True)):
        raise InputError(f"{what}: {smaller[::-1]} does not fit into {larger[::-1]} (x, y, z).")
    gaps = zip("zyx", larger, smaller, strict=True)
    return {axis: (outer - inner + 1) // 2 if center else 0 for axis, outer, inner in gaps}


@pointwise(SAME)
def pad(
    input_image: Image,
    size_x: int = 0,
    size_y: int = 0,
    size_z: int = 0,
    value: float = 0,
    center: bool = False,
) -> Image:
    """Enlarge to a size, with the image in the first corner or in the centre."""
    image = volume(input_image)
    shape = _shape(size_x, size_y, size_z)
    start = {a: -n for a, n in _margins(shape, list(image.shape), center, "pad").items()}
    fill = value if image.dtype.kind == "f" else int(value)
    return trimmed(window(image, start, shape, "constant", fill))


@pointwise(SAME)
def unpad(
    input_image: Image, size_x: int = 0, size_y: int = 0, size_z: int = 0, center: bool = False
) -> Image:
    """Undo `pad`, given the size from before it."""
    image = volume(input_image)
    shape = _shape(size_x, size_y, size_z)
    return trimmed(window(image, _margins(list(image.shape), shape, center, "unpad"), shape))


@pointwise(SAME)
def circular_shift(
    input_image: Image, shift_x: int = 0, shift_y: int = 0, shift_z: int = 0
) -> Image:
    """Move the pixels, with those that leave at one end coming in at the other."""
    shifts = _start(shift_x, shift_y, shift_z)
    start = {axis: -shift % max(length(input_image, axis), 1) for axis, shift in shifts.items()}
    return window(input_image, start, None, "wrap")


@pointwise(SAME)
def flip(
    input_image: Image, flip_x: bool = True, flip_y: bool = True, flip_z: bool = True
) -> Image:
    """Reverse the chosen axes."""
    flips = {"z": flip_z, "y": flip_y, "x": flip_x}
    return input_image[tuple(slice(None, None, -1 if flips[a] else 1) for a in input_image.axes)]


def _transposition(axes: str, order: str) -> Operation:
    def body(input_image: Image) -> Image:
        return trimmed(engine.transpose(volume(input_image), order))

    return named(f"transpose_{axes}", f"Exchange {axes[0]} and {axes[1]}.", pointwise(SAME)(body))


transpose_xy = _transposition("xy", "zxy")
transpose_xz = _transposition("xz", "xyz")
transpose_yz = _transposition("yz", "yzx")


@pointwise(COMMON)
def concatenate(input_image0: Image, input_image1: Image, axis: int = 0) -> Image:
    """Join two images along x (0), y (1) or z (2). Zeros make up for other lengths that differ."""
    images = [volume(input_image0), volume(input_image1)]
    joined = letter(axis)
    longest = dict(zip("zyx", np.maximum(images[0].shape, images[1].shape).tolist(), strict=True))
    shapes = [
        [length(each, a) if a == joined else n for a, n in longest.items()] for each in images
    ]
    alike = [
        window(each, {}, shape, "constant") for each, shape in zip(images, shapes, strict=True)
    ]
    return trimmed(engine.stack(alike, joined))


concatenate_along_x = variant("concatenate_along_x", concatenate, axis=0)
concatenate_along_y = variant("concatenate_along_y", concatenate, axis=1)
concatenate_along_z = variant("concatenate_along_z", concatenate, axis=2)


@pointwise(SAME)
def sub_stack(input_image: Image, start_z: int = 0, end_z: int = 0) -> Image:
    """Take the planes from `start_z` up to and including `end_z`."""
    image = volume(input_image)
    if not 0 <= start_z <= end_z < len(image):
        raise InputError(f"A stack of {len(image)} planes has no planes {start_z} to {end_z}.")
    return trimmed(image[int(start_z) : int(end_z) + 1])


@pointwise(SAME)
def reduce_stack(input_image: Image, reduction_factor: int = 2, offset: int = 0) -> Image:
    """Take one plane of every whole group of `reduction_factor`, beginning with plane `offset`."""
    image = volume(input_image)
    step = int(reduction_factor)
    if not (1 <= step <= len(image) and 0 <= offset < len(image)):
        raise InputError(f"{len(image)} planes cannot be reduced by {step} from plane {offset}.")
    return trimmed(image[int(offset) :: step][: len(image) // step])


@pointwise(SAME)
def gather(
    input_image: Image,
    start_x: int | None = None,
    stop_x: int | None = None,
    step_x: int | None = None,
    start_y: int | None = None,
    stop_y: int | None = None,
    step_y: int | None = None,
    start_z: int | None = None,
    stop_z: int | None = None,
    step_z: int | None = None,
) -> Image:
    """Slice each axis as Python does."""
    planes = slice(start_z, stop_z, step_z)
    rows = slice(start_y, stop_y, step_y)
    return trimmed(volume(input_image)[planes, rows, start_x:stop_x:step_x])


range = variant("range", gather)


@pointwise(FLOAT, "matrix_destination")
def multiply_matrix(matrix1: Image, matrix2: Image) -> Image:
    """Give the product of two matrices."""
    left = with_ndim(matrix1, 2)
    right = with_ndim(matrix2, 2)
    if (left.ndim, right.ndim) != (2, 2) or left.shape[1] != right.shape[0]:
        raise InputError(f"Matrices of {left.shape} and {right.shape} have no product.")
    columns = engine.transpose(volume(left), "xyz")
    rows = engine.transpose(volume(right), "yzx")
    return along(real(columns) * real(rows), "z", "sum")[0]
