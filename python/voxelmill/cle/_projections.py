"""Projections, and running totals along an axis."""

import operator

import numpy as np

from .._errors import InputError
from .._image import Image
from ._calling import Operation, filtering, named
from ._engine import bin as _binned
from ._engine import calculate, project, variance, where
from ._filters import correlated
from ._grids import length, letter, ramp, renamed, require_alike, trimmed, volume, with_ndim
from ._neighbourhoods import blurred, radii, sizes
from ._reducing import Combine, along, multiplied, scanned
from ._types import FLOAT, SAME, SUM, UINT32, Rule, cast

__all__ = [
    "cumulative_max", "cumulative_min", "cumulative_product", "cumulative_sum",
    "extended_depth_of_focus_sobel_projection", "extended_depth_of_focus_variance_projection",
    "maximum_x_projection", "maximum_y_projection", "maximum_z_projection", "mean_x_projection",
    "mean_y_projection", "mean_z_projection", "minimum_x_projection", "minimum_y_projection",
    "minimum_z_projection", "product_x_projection", "product_y_projection", "product_z_projection",
    "std_x_projection", "std_y_projection", "std_z_projection", "sum_reduction_x",
    "sum_x_projection", "sum_y_projection", "sum_z_projection", "variance_x_projection",
    "variance_y_projection", "variance_z_projection", "x_position_of_maximum_x_projection",
    "x_position_of_minimum_x_projection", "y_position_of_maximum_y_projection",
    "y_position_of_minimum_y_projection", "z_position_of_maximum_z_projection",
    "z_position_of_minimum_z_projection", "z_position_projection",
]  # fmt: skip


def projected(image: Image, axis: str, method: str, keep_dims: bool, ddof: float = 0) -> Image:
    """Reduce an axis, which a plane may lack."""
    is_plain = not (keep_dims or ddof or method in ("prod", "var"))
    if is_plain and axis in image.axes and image.ndim > 1:
        return renamed(project(image, axis, method))
    result = with_ndim(along(volume(image), axis, method, ddof), image.ndim)
    if keep_dims or axis not in image.axes or image.ndim == 1:
        return result
    return renamed(result.isel(**{axis: 0}))


def _projection(name: str, axis: str, method: str, rule: Rule, what: str) -> Operation:
    def plain(input_image: Image, keep_dims: bool = False) -> Image:
        return projected(input_image, axis, method, keep_dims)

    def with_ddof(input_image: Image, ddof: int = 0, keep_dims: bool = False) -> Image:
        return projected(input_image, axis, method, keep_dims, ddof)

    published = filtering(rule)(with_ddof) if method in ("std", "var") else filtering(rule)(plain)
    return named(name, f"Give the {what} along {axis}, which `keep_dims` keeps.", published)


def _along_each(pattern: str, method: str, rule: Rule, what: str) -> list[Operation]:
    names = [f"{pattern}_{axis}_projection".format(axis) for axis in "xyz"]
    return [_projection(*pair, method, rule, what) for pair in zip(names, "xyz", strict=True)]


maximum_x_projection, maximum_y_projection, maximum_z_projection = _along_each(
    "maximum", "max", SAME, "maximum"
)
minimum_x_projection, minimum_y_projection, minimum_z_projection = _along_each(
    "minimum", "min", SAME, "minimum"
)
mean_x_projection, mean_y_projection, mean_z_projection = _along_each("mean", "mean", FLOAT, "mean")
sum_x_projection, sum_y_projection, sum_z_projection = _along_each("sum", "sum", SUM, "sum")
product_x_projection, product_y_projection, product_z_projection = _along_each(
    "product", "prod", SUM, "product"
)
std_x_projection, std_y_projection, std_z_projection = _along_each(
    "std", "std", FLOAT, "standard deviation"
)
variance_x_projection, variance_y_projection, variance_z_projection = _along_each(
    "variance", "var", FLOAT, "variance"
)
(
    x_position_of_maximum_x_projection,
    y_position_of_maximum_y_projection,
    z_position_of_maximum_z_projection,
) = _along_each("{}_position_of_maximum", "argmax", UINT32, "first index of the maximum")
(
    x_position_of_minimum_x_projection,
    y_position_of_minimum_y_projection,
    z_position_of_minimum_z_projection,
) = _along_each("{}_position_of_minimum", "argmin", UINT32, "first index of the minimum")


def _picked(image: Image, planes: Image) -> Image:
    stack = volume(image)
    planes = cast(require_alike(stack[0], planes), np.uint32).clip(None, len(stack) - 1)
    return along(where(ramp(stack, "z") == planes, stack, 0), "z", "sum")[0]


@filtering(SAME)
def z_position_projection(input_image: Image, position: Image) -> Image:
    """Take each pixel from the plane that `position` names.

    Examples
    --------
    >>> cle.z_position_projection([[[1, 2]], [[3, 4]]], [[1, 0]]).tolist()
    [[3, 2]]
    """
    return _picked(input_image, position)


def _sharpest(image: Image, sharpness: Image, sigma: float) -> Image:
    smooth = blurred(sharpness, sizes(sharpness, sigma, sigma, 0))
    return _picked(image, along(volume(smooth), "z", "argmax"))


@filtering(SAME)
def extended_depth_of_focus_variance_projection(
    input_image: Image, radius_x: float = 10, radius_y: float = 10, sigma: float = 5
) -> Image:
    """Take each pixel from the plane whose blurred local variance is highest."""
    spread = variance(input_image, radii(input_image, radius_x, radius_y, 0))
    return _sharpest(input_image, spread, sigma)


@filtering(SAME)
def extended_depth_of_focus_sobel_projection(input_image: Image, sigma: float = 5) -> Image:
    """Take each pixel from the plane whose own `sobel`, once blurred, is highest."""
    weights = np.outer([1, 2, 1], [-1, 0, 1])
    across = correlated(input_image, weights)
    down = correlated(input_image, weights.T)
    strength = calculate("hypot(a, b)", a=across, b=down)
    return _sharpest(input_image, strength, sigma)


def _cumulative(what: str, combine: Combine, neutral: int | None, rule: Rule) -> Operation:
    def body(input_image: Image, axis: int = 0, keep_dims: bool = False) -> Image:
        is_float_sum = what == "sum" and input_image.dtype.kind == "f"
        image = cast(input_image, np.float64) if is_float_sum else input_image
        result = scanned(image, letter(axis), combine, neutral)
        return result if keep_dims else trimmed(result)

    summary = f"Give the running {what} along x (0), y (1) or z (2)."
    return named(f"cumulative_{what}", summary, filtering(rule)(body))


cumulative_sum = _cumulative("sum", operator.add, 0, SUM)
cumulative_product = _cumulative("product", multiplied, 1, SUM)
cumulative_max = _cumulative("max", lambda a, b: calculate("maximum(a, b)", a=a, b=b), None, SAME)
cumulative_min = _cumulative("min", lambda a, b: calculate("minimum(a, b)", a=a, b=b), None, SAME)


@filtering(SAME)
def sum_reduction_x(input_image: Image, blocksize: int = 256) -> Image:
    """Sum each whole block of a single row."""
    row = trimmed(input_image)
    if row.ndim > 1 or not 1 <= blocksize <= length(row, "x"):
        raise InputError(
            f"sum_reduction_x takes one row of at least blocksize={blocksize} pixels, but the "
            f"image is {input_image.shape}. Use voxelmill.bin for others."
        )
    return _binned(row, blocksize, "sum")
