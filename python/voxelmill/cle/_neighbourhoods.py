"""pyclesperanto's footprints and kernels, as calls of the engine's filters. Edges repeat."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from .._errors import InputError
from .._image import Image
from ._calling import Operation, filtering, named, variant
from ._engine import calculate, gaussian, mean
from ._grids import by_axis, is_box, long_axes
from ._types import Rule, real

# Takes an image, its integer radii by axis, and the engine's name for the footprint.
Filter = Callable[[Image, dict[str, int], str], Image]


def sizes(image: Image, x: float, y: float, z: float) -> dict[str, float]:
    """Give radii or sigmas for the image's axes, with zero for an axis of length 1."""
    given = by_axis(x, y, z)
    if not all(0 <= each < math.inf for each in given.values()):
        raise InputError(f"Radii and sigmas must be finite and not negative, but are {(x, y, z)}.")
    long = long_axes(image)
    return {axis: given[axis] if axis in long else 0 for axis in image.axes}


def radii(image: Image, x: float, y: float, z: float) -> dict[str, int]:
    """As `sizes`, rounded down."""
    return {axis: int(radius) for axis, radius in sizes(image, x, y, z).items()}


def footprint_of(connectivity: str) -> str:
    """Give the engine's name for a footprint."""
    return "box" if is_box(connectivity) else "ball"


def native(operation: Callable[..., Any]) -> Filter:
    """Adapt one of the engine's filters."""
    return lambda image, radius, footprint: operation(image, radius, footprint=footprint)


def in_footprint(name: str, apply: Filter, rule: Rule, summary: str, radius: int = 1) -> Operation:
    """Publish a filter that takes three radii and a connectivity."""

    def body(
        input_image: Image,
        radius_x: float = radius,
        radius_y: float = radius,
        radius_z: float = radius,
        connectivity: str = "box",
    ) -> Image:
        whole = radii(input_image, radius_x, radius_y, radius_z)
        return apply(input_image, whole, footprint_of(connectivity))

    return named(name, f'{summary}, in a "box" or a "sphere".', filtering(rule)(body))


def box_and_sphere(stem: str, general: Operation, **sphere: Any) -> tuple[Operation, Operation]:
    """Give the older `_box` and `_sphere` variants of a filter."""
    box = variant(f"{stem}_box", general, connectivity="box")
    return box, variant(f"{stem}_sphere", general, connectivity="sphere", **sphere)


def averaged(image: Image, radius: dict[str, int], footprint: str) -> Image:
    """Give the local mean. In a box, an integer image is rounded towards zero after each axis."""
    if image.dtype.kind == "f":
        return mean(image, radius, footprint=footprint)
    passes = [{axis: radius[axis]} for axis in reversed(radius)] if footprint == "box" else [radius]
    for reach in passes:
        if any(reach.values()):
            # An integer mean may be computed as slightly less. Any other mean is at least 1 / count
            # from an integer, so half of that is safe to add.
            slack = 0.5 / math.prod(2 * each + 1 for each in reach.values())
            smooth = mean(image, reach, footprint=footprint)
            image = calculate("trunc(a + sign(a) * slack)", a=smooth, slack=slack)
    return image


def blurred(image: Image, sigmas: Mapping[str, float]) -> Image:
    """Apply a Gaussian that ends at ``floor(4 * sigma)``."""
    for sigma in dict.fromkeys(reversed(list(sigmas.values()))):
        if sigma >= 0.25:
            alike = {axis: sigma for axis in sigmas if sigmas[axis] == sigma}
            image = gaussian(image, alike, truncate=int(4 * sigma) / sigma)
    return real(image)


def blurred_evenly(image: Image, sigma: float) -> Image:
    """As `blurred`, along every axis."""
    return blurred(image, sizes(image, sigma, sigma, sigma))
