"""Matrices with a row and a column for each label from 0, and the vectors that follow from them.

A label's neighbours are the entries of its column that are not zero.
"""

import numpy as np

from .._errors import InputError
from .._image import Image
from ._calling import Operation, multipass, named, variant
from ._engine import lazy
from ._graphs import Graph, among_lowest, contacts, count_of, distances, is_within, square
from ._grids import require_alike, with_ndim
from ._objects import Column, as_labels, entries, measured
from ._points import point_rows
from ._reducing import overall
from ._types import BINARY, FLOAT, SAME, UINT32, cast

__all__ = [
    "average_distance_of_n_closest_points", "average_distance_of_n_far_off_distances",
    "average_distance_of_n_nearest_distances", "average_distance_of_n_shortest_distances",
    "average_distance_of_touching_neighbors", "average_distance_touching_neighbors",
    "count_touching_neighbors", "generate_binary_overlap_matrix",
    "generate_distal_neighbors_matrix", "generate_distance_matrix",
    "generate_n_most_touching_neighbors_matrix", "generate_n_nearest_neighbors_matrix",
    "generate_partial_touching_area_matrix", "generate_partial_touching_area_matrix_within_range",
    "generate_proximal_neighbors_matrix", "generate_touch_count_matrix", "generate_touch_matrix",
    "generate_touch_portion_matrix", "generate_touch_portion_within_range_neighbors_matrix",
    "generate_touching_area_matrix", "maximum_distance_n_nearest_neighbors",
    "maximum_distance_of_n_closest_points", "maximum_distance_of_n_shortest_distances",
    "maximum_distance_of_touching_neighbors", "maximum_distance_touching_neighbors",
    "maximum_of_touching_neighbors", "mean_distance_n_farthest_neighbors",
    "mean_distance_n_nearest_neighbors", "mean_distance_touching_neighbors",
    "mean_of_touching_neighbors", "median_of_touching_neighbors",
    "minimum_distance_of_touching_neighbors", "minimum_distance_touching_neighbors",
    "minimum_of_touching_neighbors", "mode_of_touching_neighbors", "n_closest_points",
    "neighbors_of_neighbors", "standard_deviation_of_touching_neighbors",
    "standard_deviation_partial_touching_area_matrix", "standard_deviation_touch_portion",
    "symmetric_maximum_matrix", "symmetric_mean_matrix", "symmetric_minimum_matrix",
    "symmetric_sum_matrix", "touch_matrix_to_adjacency_matrix",
]  # fmt: skip

_MATRIX = "output_image_matrix"
_VECTOR = "output_image_index_list"


def _whole(graph: Graph) -> Image:
    return lazy(graph.weighted(graph.weight.astype(np.uint32)).matrix())


@multipass(UINT32, _MATRIX)
def generate_touch_matrix(input_image: Image) -> Image:
    """Give 1 for each two labels that share a face. The background counts as label 0.

    Examples
    --------
    >>> cle.generate_touch_matrix([[0, 1, 2]]).tolist()
    [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    """
    return _whole(contacts(input_image).weighted(1))


@multipass(UINT32, _MATRIX)
def generate_touching_area_matrix(input_image_label: Image) -> Image:
    """Give the number of faces that each two labels share."""
    return _whole(contacts(input_image_label))


@multipass(FLOAT, _MATRIX)
def generate_partial_touching_area_matrix(input_image_label: Image) -> Image:
    """Give, in each label's column, the share of its contacts that it has with each other."""
    return lazy(contacts(input_image_label).portions().matrix())


@multipass(FLOAT, _MATRIX)
def generate_partial_touching_area_matrix_within_range(
    input_image_matrix: Image, min_distance: float = 0, max_distance: float = 1.1
) -> Image:
    """Give 1 where a matrix of such shares lies strictly within a range."""
    shares = square(input_image_matrix)
    return lazy((shares > np.float32(min_distance)) & (shares < np.float32(max_distance)))


@multipass(FLOAT, "output_image_vector")
def standard_deviation_partial_touching_area_matrix(input_image_label: Image) -> Image:
    """Give a vector with the standard deviation of each label's shares of contact."""
    return lazy(contacts(input_image_label).portions().statistic("standard_deviation"))


@multipass(UINT32)
def generate_binary_overlap_matrix(input_image0: Image, input_image1: Image) -> Image:
    """Give 1 where a label of the first image, by column, overlaps one of the second, by row."""
    first = as_labels(input_image0)
    second = as_labels(require_alike(first, input_image1))
    shape = [int(overall(labels, "max")) + 1 for labels in (second, first)]
    overlaps = np.zeros(shape, np.uint32)
    overlaps.flat[measured(cast(second * shape[1] + first + 1, np.uint64))["label"] - 1] = 1
    return lazy(overlaps)


@multipass(FLOAT, "distance_matrix_destination")
def generate_distance_matrix(coordinate_list1: Image, coordinate_list2: Image) -> Image:
    """Give the distance from each point of the first list, by column, to each of the second.

    The first row and column stand for the background, and are zero.

    Examples
    --------
    >>> cle.generate_distance_matrix([[0, 3], [0, 4]], [[0], [0]]).tolist()
    [[0.0, 0.0, 0.0], [0.0, 0.0, 5.0]]
    """
    lists = [point_rows(each, (1, 2, 3)) for each in (coordinate_list2, coordinate_list1)]
    rows, columns = (np.pad(each.astype(float), [(0, 3 - len(each)), (0, 0)]) for each in lists)
    return lazy(np.pad(distances(rows, columns), [(1, 0), (1, 0)]))


def _gaps(matrix: Image, *, keeps_self: bool = False, keeps_background: bool = False) -> Column:
    """Compute a matrix of distances, transposed, with NaN for what is no neighbour."""
    gaps: Column = with_ndim(matrix, 2).compute().T.astype(np.float32)
    if gaps.ndim != 2:
        raise InputError(f"A matrix has two dimensions, but this array is {matrix.shape}.")
    # Only distances within one list have a diagonal of zeros.
    if not keeps_self and len(gaps) == gaps.shape[1] and not gaps.diagonal().any():
        np.fill_diagonal(gaps, np.nan)
    if not keeps_background:
        gaps[0] = gaps[:, 0] = np.nan
    return gaps


@multipass(BINARY, _MATRIX)
def generate_proximal_neighbors_matrix(
    input_image_matrix: Image, min_distance: float = -1, max_distance: float = -1
) -> Image:
    """Give 1 where a matrix of distances lies within a range. A negative end is open."""
    return lazy(is_within(_gaps(input_image_matrix), min_distance, max_distance).T)


@multipass(BINARY, "touch_matrix_destination")
def generate_n_nearest_neighbors_matrix(distance_matrix: Image, n: int = 1) -> Image:
    """Give 1 for the `n` nearest others in each column of a matrix of distances."""
    return lazy(among_lowest(_gaps(distance_matrix), count_of(n)).T)


@multipass(BINARY, "touch_matrix_destination")
def generate_n_most_touching_neighbors_matrix(touch_amount_matrix: Image, n: int = 1) -> Image:
    """Give 1 for the `n` objects that each one touches most, by a matrix of areas or shares."""
    edges = Graph.of_matrix(square(touch_amount_matrix)).without_background()
    return _whole(edges.strongest(count_of(n)).weighted(1))


@multipass(FLOAT, "indexlist_destination")
def n_closest_points(
    distance_matrix: Image, n: int = 1, ignore_background: bool = True, ignore_self: bool = True
) -> Image:
    """Give `n` rows with the labels of each column's nearest others. Where none is left, -1."""
    gaps = _gaps(
        distance_matrix, keeps_self=not ignore_self, keeps_background=not ignore_background
    )
    order = np.argsort(gaps, kind="stable")[:, : count_of(n)]
    found = np.where(np.isnan(np.take_along_axis(gaps, order, 1)), -1, order).T
    return lazy(np.pad(found, [(0, int(n) - len(found)), (0, 0)], constant_values=-1))


def _ranked_distance(name: str, statistic: str, which: str) -> Operation:
    def body(input_image_distance_matrix: Image, n: int = 1) -> Image:
        gaps = _gaps(input_image_distance_matrix)
        own, other = np.nonzero(among_lowest(gaps if which == "nearest" else -gaps, count_of(n)))
        return lazy(Graph(own, other, gaps[own, other], len(gaps)).statistic(statistic))

    summary = f"Give a vector with each label's {statistic} distance to its `n` {which} others."
    return named(name, summary, multipass(FLOAT, _VECTOR)(body))


def _touching_distance(statistic: str) -> Operation:
    def body(input_image_distance_matrix: Image, input_image_touch_matrix: Image) -> Image:
        gaps = square(require_alike(input_image_touch_matrix, input_image_distance_matrix))
        edges = Graph.of_matrix(square(input_image_touch_matrix)).without_background()
        return lazy(edges.weighted(gaps[edges.other, edges.own]).statistic(statistic))

    summary = f"Give a vector with each label's {statistic} distance to the objects it touches."
    return named(
        f"{statistic}_distance_touching_neighbors", summary, multipass(FLOAT, _VECTOR)(body)
    )


def _of_touching(statistic: str) -> Operation:
    def body(vector: Image, matrix: Image) -> Image:
        edges = Graph.of_matrix(square(matrix))
        return lazy(edges.of_values(statistic, entries(vector, np.array([edges.size - 1]))))

    whose = "its neighbours' values" if statistic == "mode" else "its own value and its neighbours'"
    summary = f"Give each label the {statistic.replace('_', ' ')} of {whose}."
    return named(f"{statistic}_of_touching_neighbors", summary, multipass(FLOAT)(body))


@multipass(UINT32, "touching_neighbors_count_destination")
def count_touching_neighbors(touch_matrix: Image, ignore_background: bool = True) -> Image:
    """Give a vector with each label's number of neighbours."""
    edges = Graph.of_matrix(square(touch_matrix))
    return lazy((edges.without_background() if ignore_background else edges).counts())


@multipass(BINARY, "neighbor_matrix_destination")
def neighbors_of_neighbors(touch_matrix: Image) -> Image:
    """Give 1 for each two objects that touch, or that touch the same other object."""
    touches = square(touch_matrix) != 0
    edges = Graph.of_matrix(touches | touches.T).without_background().with_loops()
    return _whole(edges.then(edges).without_background())


@multipass(BINARY, "adjacency_matrix_destination")
def touch_matrix_to_adjacency_matrix(touch_matrix: Image, self_adjacent: bool = True) -> Image:
    """Make a matrix of touches symmetric, and set its diagonal."""
    touches = square(touch_matrix) != 0
    adjacent = touches | touches.T
    np.fill_diagonal(adjacent, self_adjacent)
    return lazy(adjacent)


def _symmetric(statistic: str) -> Operation:
    def body(input_image_matrix: Image) -> Image:
        matrix = square(input_image_matrix).astype(np.float64)
        combine = {"maximum": np.max, "minimum": np.min}.get(statistic) or getattr(np, statistic)
        return lazy(combine([matrix, matrix.T], axis=0))

    summary = f"Give the {statistic} of a matrix and its transpose."
    return named(f"symmetric_{statistic}_matrix", summary, multipass(SAME, _MATRIX)(body))


symmetric_maximum_matrix = _symmetric("maximum")
symmetric_mean_matrix = _symmetric("mean")
symmetric_minimum_matrix = _symmetric("minimum")
symmetric_sum_matrix = _symmetric("sum")
maximum_of_touching_neighbors = _of_touching("maximum")
mean_of_touching_neighbors = _of_touching("mean")
median_of_touching_neighbors = _of_touching("median")
minimum_of_touching_neighbors = _of_touching("minimum")
mode_of_touching_neighbors = _of_touching("mode")
standard_deviation_of_touching_neighbors = _of_touching("standard_deviation")
maximum_distance_touching_neighbors = _touching_distance("maximum")
mean_distance_touching_neighbors = _touching_distance("mean")
minimum_distance_touching_neighbors = _touching_distance("minimum")
maximum_distance_n_nearest_neighbors = _ranked_distance(
    "maximum_distance_n_nearest_neighbors", "maximum", "nearest"
)
mean_distance_n_nearest_neighbors = _ranked_distance(
    "mean_distance_n_nearest_neighbors", "mean", "nearest"
)
mean_distance_n_farthest_neighbors = _ranked_distance(
    "mean_distance_n_farthest_neighbors", "mean", "farthest"
)

average_distance_of_n_closest_points = variant(
    "average_distance_of_n_closest_points", mean_distance_n_nearest_neighbors
)
average_distance_of_n_far_off_distances = variant(
    "average_distance_of_n_far_off_distances", mean_distance_n_farthest_neighbors
)
average_distance_of_n_nearest_distances = variant(
    "average_distance_of_n_nearest_distances", mean_distance_n_nearest_neighbors
)
average_distance_of_n_shortest_distances = variant(
    "average_distance_of_n_shortest_distances", mean_distance_n_nearest_neighbors
)
average_distance_of_touching_neighbors = variant(
    "average_distance_of_touching_neighbors", mean_distance_touching_neighbors
)
average_distance_touching_neighbors = variant(
    "average_distance_touching_neighbors", mean_distance_touching_neighbors
)
generate_distal_neighbors_matrix = variant(
    "generate_distal_neighbors_matrix", generate_proximal_neighbors_matrix
)
generate_touch_count_matrix = variant("generate_touch_count_matrix", generate_touching_area_matrix)
generate_touch_portion_matrix = variant(
    "generate_touch_portion_matrix", generate_partial_touching_area_matrix
)
generate_touch_portion_within_range_neighbors_matrix = variant(
    "generate_touch_portion_within_range_neighbors_matrix",
    generate_partial_touching_area_matrix_within_range,
)
maximum_distance_of_n_closest_points = variant(
    "maximum_distance_of_n_closest_points", maximum_distance_n_nearest_neighbors
)
maximum_distance_of_n_shortest_distances = variant(
    "maximum_distance_of_n_shortest_distances", maximum_distance_n_nearest_neighbors
)
maximum_distance_of_touching_neighbors = variant(
    "maximum_distance_of_touching_neighbors", maximum_distance_touching_neighbors
)
minimum_distance_of_touching_neighbors = variant(
    "minimum_distance_of_touching_neighbors", minimum_distance_touching_neighbors
)
standard_deviation_touch_portion = variant(
    "standard_deviation_touch_portion", standard_deviation_partial_touching_area_matrix
)
