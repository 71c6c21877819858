"""pyclesperanto_prototype's lines between neighbours, and its tissue to try them on."""

import numpy as np

from .._errors import InputError
from .._image import Image
from ._array import Array
from ._calling import function, multipass
from ._graphs import Centroids, Graph, contacts, count_of, square, steps_within
from ._label_shapes import extend_labeling_via_voronoi
from ._objects import Column
from ._points import drawn, drawn_over, point_rows
from ._types import FLOAT

__all__ = [
    "artificial_tissue_2d", "distance_matrix_to_mesh",
    "draw_distance_mesh_between_n_nearest_labels", "draw_distance_mesh_between_proximal_labels",
    "draw_distance_mesh_between_touching_labels",
    "draw_mesh_between_labels_with_touch_portion_in_range", "draw_mesh_between_n_closest_labels",
    "draw_mesh_between_n_most_touching_labels", "draw_mesh_between_proximal_labels",
    "draw_mesh_between_touching_labels", "draw_touch_portion_mesh_between_touching_labels",
    "draw_touch_portion_ratio_mesh_between_touching_labels", "point_index_list_to_mesh",
    "touch_matrix_to_mesh",
]  # fmt: skip


def _lines(centroids: Centroids, edges: Graph) -> tuple[Column, Column]:
    """Give the pixels at each half step along the edges, and their values.

    An edge that goes both ways is drawn once. Where lines cross, the highest weight is on top.
    """
    edges = edges.without_background()
    edges = edges.where(np.argsort(edges.weight, kind="stable"))
    starts = centroids.places[:, np.minimum(edges.own, edges.other)]
    spans = centroids.places[:, np.maximum(edges.own, edges.other)] - starts
    lengths = np.linalg.norm(spans, axis=0)
    counts = np.ceil(2 * lengths).astype(np.int64)
    line = np.repeat(np.arange(len(counts)), counts)
    places = starts[:, line] + spans[:, line] * (steps_within(counts) / 2) / lengths[line]
    return places.astype(np.int64), edges.weight[line].astype(np.float32)


def _between_labels(labels: Image, centroids: Centroids, edges: Graph) -> Image:
    return drawn(labels.shape, *_lines(centroids, edges))


def _between_points(pointlist: Image, edges: Graph, output: Image | None) -> Image:
    points = point_rows(pointlist, (2, 3))
    if max(edges.own.max(initial=0), edges.other.max(initial=0)) > points.shape[1]:
        raise InputError(
            f"There are {points.shape[1]} points, but edges of further ones. Give a point for each "
            "label from 1."
        )
    lines = _lines(Centroids.of_points(points), edges)
    if output is not None:
        return drawn_over(output, *lines)
    return drawn((points.max(1, initial=0).astype(np.int64) + 1).tolist()[::-1], *lines)


@multipass(FLOAT, "mesh_destination")
def touch_matrix_to_mesh(
    pointlist: Image, touch_matrix: Image, mesh_destination: Image | None = None
) -> Image:
    """Draw a line for each entry of a matrix, with its value, into the output or into zeros.

    Examples
    --------
    >>> touches = [[0, 0, 0], [0, 0, 7], [0, 7, 0]]
    >>> cle.touch_matrix_to_mesh([[0.5, 2.5], [0, 0]], touches, cle.create((1, 4))).tolist()
    [[7.0, 7.0, 7.0, 0.0]]
    """
    return _between_points(pointlist, Graph.of_matrix(square(touch_matrix)), mesh_destination)


@multipass(FLOAT, "mesh_destination")
def distance_matrix_to_mesh(
    pointlist: Image,
    distance_matrix: Image,
    mesh_destination: Image | None = None,
    maximum_distance: float = 1,
) -> Image:
    """Draw a line of ones between each two points that are closer than a distance."""
    edges = Graph.of_matrix(square(distance_matrix)).between(0, maximum_distance)
    return _between_points(pointlist, edges.weighted(1), mesh_destination)


@multipass(FLOAT, "mesh_destination")
def point_index_list_to_mesh(
    pointlist: Image, indexlist: Image, mesh_destination: Image | None = None
) -> Image:
    """Draw a line of ones from each point to those that `n_closest_points` lists for it."""
    listed = np.atleast_2d(indexlist.compute())
    rows, own = np.nonzero(listed > 0)
    edges = Graph(own, listed[rows, own].astype(np.int64), np.ones(len(own)), listed.shape[1])
    return _between_points(pointlist, edges, mesh_destination)


@multipass(FLOAT, "distance_mesh_destination")
def draw_mesh_between_touching_labels(labels: Image) -> Image:
    """Draw a line of ones between the centroids of each two objects that touch."""
    return _between_labels(labels, Centroids.of(labels), contacts(labels).weighted(1))


@multipass(FLOAT, "distance_mesh_destination")
def draw_distance_mesh_between_touching_labels(labels: Image) -> Image:
    """Draw a line between each two objects that touch. Its value is its length."""
    centroids = Centroids.of(labels)
    return _between_labels(labels, centroids, centroids.lengths(contacts(labels)))


@multipass(FLOAT, "mesh_target")
def draw_mesh_between_n_closest_labels(labels: Image, n: int = 1) -> Image:
    """Draw a line of ones from each centroid to the `n` nearest."""
    centroids = Centroids.of(labels)
    return _between_labels(labels, centroids, centroids.nearest(n).weighted(1))


@multipass(FLOAT, "distance_mesh_destination")
def draw_distance_mesh_between_n_nearest_labels(labels: Image, n: int = 1) -> Image:
    """Draw a line from each centroid to the `n` nearest. Its value is its length."""
    centroids = Centroids.of(labels)
    return _between_labels(labels, centroids, centroids.nearest(n))


@multipass(FLOAT, "mesh_target")
def draw_mesh_between_proximal_labels(labels: Image, maximum_distance: float = 1) -> Image:
    """Draw a line of ones between each two centroids within a distance."""
    centroids = Centroids.of(labels)
    return _between_labels(labels, centroids, centroids.within(0, maximum_distance).weighted(1))


@multipass(FLOAT, "distance_mesh_destination")
def draw_distance_mesh_between_proximal_labels(labels: Image, maximum_distance: float = 1) -> Image:
    """Draw a line between each two centroids within a distance. Its value is its length."""
    centroids = Centroids.of(labels)
    return _between_labels(labels, centroids, centroids.within(0, maximum_distance))


@multipass(FLOAT, "mesh_destination")
def draw_mesh_between_n_most_touching_labels(labels: Image, n: int = 1) -> Image:
    """Draw a line of ones from each object to the `n` that it touches most."""
    edges = contacts(labels).without_background().strongest(count_of(n))
    return _between_labels(labels, Centroids.of(labels), edges.weighted(1))


@multipass(FLOAT, "mesh_destination")
def draw_mesh_between_labels_with_touch_portion_in_range(
    labels: Image, minimum_touch_portion: float = 0, maximum_touch_portion: float = 1.1
) -> Image:
    """Draw a line of ones from each object to those whose share of its contacts is in a range."""
    edges = contacts(labels).portions().between(minimum_touch_portion, maximum_touch_portion)
    return _between_labels(labels, Centroids.of(labels), edges.weighted(1))


@multipass(FLOAT, "touch_portion_mesh_destination")
def draw_touch_portion_mesh_between_touching_labels(labels: Image) -> Image:
    """Draw a line between each two objects that touch, with their larger share of contact."""
    return _between_labels(labels, Centroids.of(labels), contacts(labels).portions())


@multipass(FLOAT, "touch_portion_ratio_mesh_destination")
def draw_touch_portion_ratio_mesh_between_touching_labels(labels: Image) -> Image:
    """Draw a line between each two objects that touch, with the larger share over the smaller."""
    edges = contacts(labels)
    totals = edges.sums()
    ratios = edges.weighted(totals[edges.own] / totals[edges.other])
    return _between_labels(labels, Centroids.of(labels), ratios)


@function
def artificial_tissue_2d(
    width: int = 256,
    height: int = 256,
    delta_x: float = 24,
    delta_y: float = 16,
    random_sigma_x: float = 3,
    random_sigma_y: float = 3,
) -> Array:
    """Give labels that fill a plane, grown from a hexagonal grid whose points are moved at random.

    ``numpy.random.seed`` makes it repeatable.

    Examples
    --------
    >>> int(cle.artificial_tissue_2d(48, 32, random_sigma_x=0, random_sigma_y=0).max())
    4
    """
    if not (min(width, height, delta_x, delta_y) >= 1 and min(random_sigma_x, random_sigma_y) >= 0):
        raise InputError("The sizes and deltas must be at least 1, and the sigmas not negative.")
    normal = np.random.normal
    rows = []
    for nth, y in enumerate(np.arange(0, height, delta_y)):
        xs = np.arange(nth % 2 * delta_x / 2, width, delta_x)
        xs = normal(xs, random_sigma_x)
        rows.append([np.zeros(len(xs)), normal(y, random_sigma_y, len(xs)), xs])
    places = np.concatenate(rows, axis=1).clip(0, [[0], [height - 1], [width - 1]]).astype(np.int64)
    # Points that fall on one pixel are one cell, so that no label is missing.
    places = places[:, np.sort(np.unique(places, axis=1, return_index=True)[1])]
    numbers = np.arange(1, places.shape[1] + 1, dtype=np.uint32)
    return extend_labeling_via_voronoi(drawn((int(height), int(width)), places, numbers))
