"""Erosion, dilation and what is made of them."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._image import Image
from ._array import Array, deliver
from ._calling import Operation, filtering, function, named, variant
from ._engine import calculate, maximum, minimum, where
from ._grids import require_alike, with_ndim
from ._neighbourhoods import Filter, box_and_sphere, footprint_of, in_footprint, native, radii
from ._reducing import overall
from ._types import BINARY, SAME, cast

__all__ = [
    "binary_closing", "binary_dilate", "binary_erode", "binary_infsup", "binary_opening",
    "binary_supinf", "bottom_hat", "bottom_hat_box", "bottom_hat_sphere", "closing", "closing_box",
    "closing_sphere", "dilate_box", "dilate_sphere", "dilation", "erode_box", "erode_sphere",
    "erosion", "grayscale_closing", "grayscale_dilate", "grayscale_erode", "grayscale_opening",
    "nonzero_maximum", "nonzero_maximum_box", "nonzero_maximum_diamond", "nonzero_minimum",
    "nonzero_minimum_box", "nonzero_minimum_diamond", "onlyzero_overwrite_maximum",
    "onlyzero_overwrite_maximum_box", "onlyzero_overwrite_maximum_diamond", "opening",
    "opening_box", "opening_sphere", "top_hat", "top_hat_box", "top_hat_sphere",
]  # fmt: skip

_eroded = native(minimum)
_dilated = native(maximum)


def _then(first: Filter, second: Filter) -> Filter:
    return lambda image, *footprint: second(first(image, *footprint), *footprint)


def _of_mask(apply: Filter) -> Filter:
    return lambda image, *footprint: apply(cast(image != 0, np.uint8), *footprint)


_opened = _then(_eroded, _dilated)
_closed = _then(_dilated, _eroded)

grayscale_erode = in_footprint("grayscale_erode", _eroded, SAME, "Erode")
grayscale_dilate = in_footprint("grayscale_dilate", _dilated, SAME, "Dilate")
grayscale_opening = in_footprint("grayscale_opening", _opened, SAME, "Erode, then dilate")
grayscale_closing = in_footprint("grayscale_closing", _closed, SAME, "Dilate, then erode")
binary_erode = in_footprint("binary_erode", _of_mask(_eroded), BINARY, "Erode a mask")
binary_dilate = in_footprint("binary_dilate", _of_mask(_dilated), BINARY, "Dilate a mask")
binary_opening = in_footprint("binary_opening", _of_mask(_opened), BINARY, "Open a mask")
binary_closing = in_footprint("binary_closing", _of_mask(_closed), BINARY, "Close a mask")
top_hat = in_footprint(
    "top_hat", lambda image, *at: image - _opened(image, *at), SAME, "Subtract the opening"
)
bottom_hat = in_footprint(
    "bottom_hat", lambda image, *at: _closed(image, *at) - image, SAME, "Subtract from the closing"
)

_UNIT = {"radius_x": 1, "radius_y": 1, "radius_z": 1}
erode_box, erode_sphere = box_and_sphere("erode", variant("erode", binary_erode, **_UNIT))
dilate_box, dilate_sphere = box_and_sphere("dilate", variant("dilate", binary_dilate, **_UNIT))
opening_box, opening_sphere = box_and_sphere("opening", grayscale_opening)
closing_box, closing_sphere = box_and_sphere("closing", grayscale_closing)
top_hat_box, top_hat_sphere = box_and_sphere("top_hat", top_hat)
bottom_hat_box, bottom_hat_sphere = box_and_sphere("bottom_hat", bottom_hat)


def _by_footprint(name: str, summary: str, *steps: Callable[..., Any]) -> Operation:
    def body(input_image: Image, footprint: Image) -> Image:
        cells = with_ndim(footprint, input_image.ndim).compute()
        cells[tuple(slice(n // 2, n // 2 + 1) for n in cells.shape)] = 1
        for step in steps:
            input_image = step(input_image, footprint=cells)
        return input_image

    return named(
        name, f"{summary} over an array's centre and non-zero cells.", filtering(SAME)(body)
    )


erosion = _by_footprint("erosion", "Give the minimum", minimum)
dilation = _by_footprint("dilation", "Give the maximum", maximum)
opening = _by_footprint("opening", "Give the minimum and then the maximum", minimum, maximum)
closing = _by_footprint("closing", "Give the maximum and then the minimum", maximum, minimum)


def lowest_around(image: Image, connectivity: str) -> Image:
    """Give the minimum of each pixel and those that touch it."""
    return _eroded(image, radii(image, 1, 1, 1), footprint_of(connectivity))


def highest_around(image: Image, connectivity: str) -> Image:
    """Give the maximum of each pixel and those that touch it."""
    return _dilated(image, radii(image, 1, 1, 1), footprint_of(connectivity))


def grown(image: Image, connectivity: str) -> Image:
    """Give each zero the highest value that touches it."""
    return where(image, image, highest_around(image, connectivity))


@functools.cache
def _planes(ndim: int) -> list[list[Any]]:
    """Give the 4 lines or 9 planes through a pixel, as footprints."""
    offsets = np.indices((3,) * ndim) - 1
    normals = [n for n in itertools.product((1, 0, -1), repeat=ndim) if n > (0,) * ndim]
    return [
        (np.tensordot(n, offsets, 1) == 0).tolist() for n in normals if np.count_nonzero(n) <= 2
    ]


def _over_planes(image: Image, inner: Callable[..., Any], outer: str) -> Image:
    """Combine a filter over the lines or planes through a pixel, with zeros outside."""
    flat = cast(with_ndim(image, 2) != 0, np.uint8)
    results = {
        f"plane{index}": inner(flat, footprint=plane, mode="constant")
        for index, plane in enumerate(_planes(flat.ndim))
    }
    return with_ndim(calculate(outer.join(results), **results), image.ndim)


def sup_inf(image: Image) -> Image:
    """Keep the pixels that lie in a full line of 3 pixels, or a full plane of 9."""
    return _over_planes(image, minimum, " | ")


def inf_sup(image: Image) -> Image:
    """Set the pixels through which no line of 3 pixels, or plane of 9, is empty."""
    return _over_planes(image, maximum, " & ")


@filtering(BINARY)
def binary_supinf(input_image: Image) -> Image:
    """Give the union of a mask's erosions by lines, or in a stack by planes."""
    return sup_inf(input_image)


@filtering(BINARY)
def binary_infsup(input_image: Image) -> Image:
    """Give the intersection of a mask's dilations by lines, or in a stack by planes."""
    return inf_sup(input_image)


def _flagged(source: Array, flag: Array, output: Array | None, result: Image) -> Array:
    if overall(result != source._read(), "max"):
        flag[(0,) * flag.ndim] = 1
    return deliver(result, source.dtype, output, [source], source._device, is_costly=True)


def _among_nonzero(extreme: str) -> Operation:
    def body(
        input_image: Array,
        output_image0: Array,
        output_image1: Array | None = None,
        connectivity: str = "box",
    ) -> Array:
        image = input_image._read(repeatedly=True)
        limits = np.finfo(image.dtype) if image.dtype.kind == "f" else np.iinfo(image.dtype)
        is_highest = extreme == "maximum"
        neutral = np.array(limits.min if is_highest else limits.max).item()
        around = highest_around if is_highest else lowest_around
        found = where(image, around(where(image, image, neutral), connectivity), 0)
        result = _flagged(input_image, output_image0, None, found)
        if output_image1 is None:
            return result
        merged = where(image, result._read(), require_alike(image, output_image1._read()))
        return deliver(merged, image.dtype, output_image1, [result, output_image1], None)

    summary = f"""Give each non-zero pixel the {extreme} of its non-zero neighbours and itself.

    `output_image0` is a flag, which is set to 1 if a pixel changes. Where the image is zero,
    `output_image1` keeps its values.
    """
    return named(f"nonzero_{extreme}", summary, function(body))


@function
def onlyzero_overwrite_maximum(
    input_image: Array, flag: Array, output_image: Array | None = None, connectivity: str = "box"
) -> Array:
    """Give each zero the highest value that touches it, and set `flag` to 1 if any changes.

    Examples
    --------
    >>> flag = cle.create(1)
    >>> cle.onlyzero_overwrite_maximum([0, 0, 3, 1], flag).tolist(), flag.tolist()
    ([0, 3, 3, 1], [1.0])
    """
    result = grown(input_image._read(repeatedly=True), connectivity)
    return _flagged(input_image, flag, output_image, result)


def _box_and_diamond(general: Operation) -> tuple[Operation, Operation]:
    box = variant(f"{general.__name__}_box", general, connectivity="box")
    return box, variant(f"{general.__name__}_diamond", general, connectivity="sphere")


nonzero_maximum, nonzero_minimum = map(_among_nonzero, ("maximum", "minimum"))
nonzero_maximum_box, nonzero_maximum_diamond = _box_and_diamond(nonzero_maximum)
nonzero_minimum_box, nonzero_minimum_diamond = _box_and_diamond(nonzero_minimum)
onlyzero_overwrite_maximum_box, onlyzero_overwrite_maximum_diamond = _box_and_diamond(
    onlyzero_overwrite_maximum
)
