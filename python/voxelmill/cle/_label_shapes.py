"""Growing, shrinking and smoothing labels. Steps alternate between box and face neighbours."""

import numpy as np

from .._image import Image
from ._calling import filtering, multipass
from ._chains import repeated
from ._engine import dilate_labels as _grown
from ._engine import label, masked_voronoi, where
from ._engine import relabel as _renumbered
from ._grids import constant
from ._morphology import lowest_around
from ._neighbourhoods import footprint_of, radii
from ._objects import as_labels
from ._thresholds import edges
from ._types import UINT32

__all__ = [
    "closing_labels", "dilate_labels", "erode_connected_labels", "erode_labels",
    "extend_labeling_via_voronoi", "opening_labels", "reduce_labels_to_label_edges",
    "smooth_connected_labels", "smooth_labels",
]  # fmt: skip

_NEIGHBOURHOODS = ("box", "sphere")


def _dilated(labels: Image, steps: float) -> Image:
    labels = as_labels(labels)
    radius = radii(labels, 1, 1, 1)

    def step(image: Image, index: int) -> Image:
        return _grown(image, radius, footprint=footprint_of(_NEIGHBOURHOODS[index % 2]))

    return repeated(step, labels, int(steps))


def _shrunk(image: Image, steps: float) -> Image:
    """Erode, beginning with the face neighbours."""
    return repeated(
        lambda each, n: lowest_around(each, _NEIGHBOURHOODS[1 - n % 2]), image, int(steps)
    )


def _eroded(labels: Image, steps: float) -> Image:
    """Erode labels. They are separated first, so that each shrinks on its own."""
    return _shrunk(where(edges(labels), 0, as_labels(labels)), steps - 1)


def _opened(labels: Image, steps: float) -> Image:
    return _dilated(_renumbered(_eroded(labels, steps)), steps) if steps >= 1 else labels


def _filled(labels: Image) -> Image:
    labels = as_labels(labels)
    # Growing by nothing marks them as labels, so that ones alone are not taken for a mask.
    return masked_voronoi(_grown(labels, 0), constant(labels.shape, 1, np.uint8))


def _eroded_together(labels: Image, steps: float) -> Image:
    return _renumbered(where(_shrunk(_shrunk(labels != 0, 1), steps - 1), as_labels(labels), 0))


@filtering(UINT32)
def dilate_labels(input_image: Image, radius: int = 2) -> Image:
    """Grow labels into the background, where the highest of several wins.

    Examples
    --------
    >>> cle.dilate_labels([1, 0, 2, 0, 0], radius=1).tolist()
    [1, 2, 2, 2, 0]
    """
    return _dilated(input_image, radius)


@filtering(UINT32)
def erode_labels(input_image: Image, radius: int = 1, relabel: bool = False) -> Image:
    """Shrink each label, and number those that are left. `relabel` numbers each piece alone."""
    if radius < 1:
        return input_image
    eroded = _eroded(input_image, radius)
    return label(eroded, connectivity=1) if relabel else _renumbered(eroded)


@filtering(UINT32)
def opening_labels(input_image: Image, radius: int = 0) -> Image:
    """`erode_labels`, then `dilate_labels`."""
    return _opened(input_image, radius)


@filtering(UINT32)
def closing_labels(input_image: Image, radius: int = 0) -> Image:
    """`dilate_labels`, then shrink them all as one mask."""
    dilated = _dilated(input_image, radius)
    return where(_shrunk(dilated != 0, radius), dilated, 0)


@filtering(UINT32)
def erode_connected_labels(input_image: Image, radius: int = 1) -> Image:
    """Shrink labels where they meet the background, and number those that are left."""
    return _eroded_together(input_image, radius) if radius >= 1 else input_image


@multipass(UINT32)
def extend_labeling_via_voronoi(input_image: Image) -> Image:
    """`dilate_labels` until no background is left."""
    return _filled(input_image)


@multipass(UINT32)
def smooth_labels(input_image: Image, radius: int = 0) -> Image:
    """Straighten the borders between labels: open them, and let them fill the foreground again."""
    if radius < 1:
        return input_image
    return where(input_image, _filled(_opened(input_image, radius)), 0)


@filtering(UINT32)
def smooth_connected_labels(input_image: Image, radius: int = 0) -> Image:
    """`erode_connected_labels`, then `dilate_labels`."""
    return _dilated(_eroded_together(input_image, radius), radius) if radius >= 1 else input_image


@filtering(UINT32)
def reduce_labels_to_label_edges(input_image: Image) -> Image:
    """Keep the pixels that share a face with another label or the background."""
    return where(edges(input_image), input_image, 0)
