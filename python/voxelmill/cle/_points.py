"""Point lists: arrays with a column for each point, and rows for x, y and perhaps z."""

from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from .._image import Image
from ._calling import multipass
from ._engine import lazy, where
from ._grids import constant, flat_index, length, volume, with_ndim
from ._objects import Column, as_labels, dense, measured, painted
from ._types import FLOAT, SAME, UINT32

__all__ = [
    "centroids_of_labels", "labelled_spots_to_pointlist", "pointlist_to_labelled_spots",
    "read_values_from_positions", "reduce_labels_to_centroids", "spots_to_pointlist",
    "write_values_to_positions",
]  # fmt: skip


def drawn(shape: Sequence[int], places: Column, values: Column) -> Image:
    """Draw values at (z, y, x) places. Of several at one place, the last counts."""
    lengths = (1, 1, *shape)[-3:]
    inside = ((places >= 0) & (lengths > places.T).T).all(0)
    indices = np.ravel_multi_index(tuple(places[:, inside]), lengths)
    ids, last = np.unique(indices[::-1] + 1, return_index=True)
    grid = constant(shape, 0, np.uint8)
    return painted(flat_index(grid) + 1, ids, values[inside][::-1][last], values.dtype)


def point_rows(points: Image, counts: Sequence[int]) -> Column:
    """Compute a point list, which must have one of `counts` rows."""
    rows: Column = with_ndim(points, 2).compute()
    if rows.ndim != 2 or len(rows) not in counts or not np.isfinite(rows).all():
        raise InputError(
            f"This point list must have {counts[0]} to {counts[-1]} rows of finite numbers and a "
            f"column for each point, but is {points.shape}."
        )
    return rows


def _places(rows: Column) -> Column:
    return np.pad(rows.astype(np.int64), [(0, 3 - len(rows)), (0, 0)])[::-1]


def _written(rows: Column, values: Column, output: Image | None) -> Image:
    places = _places(rows)
    if output is None:
        return drawn((places.max(1, initial=0) + 1).tolist()[-len(rows) :], places, values)
    return drawn_over(output, places, values)


def drawn_over(output: Image, places: Column, values: Column) -> Image:
    """As `drawn`, on top of an image."""
    is_set = drawn(output.shape, places, np.ones(len(values), np.uint8))
    return where(is_set, drawn(output.shape, places, values), output)


@multipass(SAME)
def write_values_to_positions(input_image: Image, output_image: Image | None = None) -> Image:
    """Draw a point list whose last row holds values, into the output or into zeros."""
    rows = point_rows(input_image, (3, 4))
    return _written(rows[:-1], rows[-1], output_image)


@multipass(UINT32)
def pointlist_to_labelled_spots(input_image: Image, output_image: Image | None = None) -> Image:
    """Draw each point with its number, from 1, into the output or into zeros."""
    rows = point_rows(input_image, (2, 3))
    return _written(rows, np.arange(1, rows.shape[1] + 1, dtype=np.uint32), output_image)


@multipass(SAME)
def read_values_from_positions(input_image: Image, list: Image) -> Image:
    """Give a vector with the value at each point. One beyond the image reads its edge."""
    image = volume(input_image)
    places = _places(point_rows(list, (1, 2, 3))).clip(0, np.subtract(image.shape, 1)[:, None])
    distinct, back = np.unique(places, axis=1, return_inverse=True)
    spots = drawn(image.shape, distinct, np.arange(1, distinct.shape[1] + 1, dtype=np.uint32))
    return lazy(measured(spots, ["intensity_max"], image)["intensity_max"][back.ravel()])


def _centroids(labels: Image) -> tuple[Column, Column]:
    """Give the labels that occur, and their centroids as rows z, y and x."""
    table = measured(labels, ["centroid"])
    return table["label"], np.array([table[f"centroid-{n}"] for n in range(3)])


def _listed(labels: Image, rows: int) -> Image:
    ids, centroids = _centroids(labels)
    return lazy(np.array([dense(ids, row)[1:] for row in centroids[::-1][:rows]]))


def _dimensions(image: Image) -> int:
    return 3 if length(image, "z") > 1 else 2


@multipass(FLOAT, "centroids_coordinates")
def centroids_of_labels(
    label_image: Image, centroids_coordinates: Image | None = None, include_background: bool = False
) -> Image:
    """Give a point list of three rows, with each label's centroid. An absent label's is zero.

    Examples
    --------
    >>> cle.centroids_of_labels([[1, 1, 0], [0, 0, 2]]).tolist()
    [[0.5, 2.0], [0.0, 1.0], [0.0, 0.0]]
    """
    labels = as_labels(label_image) + 1 if include_background else as_labels(label_image)
    return _listed(
        labels, 3 if centroids_coordinates is None else length(centroids_coordinates, "y")
    )


@multipass(UINT32, "dspointlistt")
def labelled_spots_to_pointlist(label: Image) -> Image:
    """Give a point list with the position of each label, which should be a single pixel."""
    return _listed(as_labels(label), _dimensions(label))


@multipass(UINT32)
def spots_to_pointlist(input_image: Image) -> Image:
    """Give a point list of the pixels that are not zero, in C order."""
    _, places = _centroids(where(input_image, flat_index(input_image) + 1, 0))
    return lazy(places[::-1][: _dimensions(input_image)])


@multipass(UINT32)
def reduce_labels_to_centroids(input_image: Image) -> Image:
    """Keep one pixel for each label: at its centroid, rounded down."""
    ids, centroids = _centroids(as_labels(input_image))
    return drawn(input_image.shape, centroids.astype(np.int64), ids.astype(np.uint32))
