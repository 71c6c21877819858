"""Images in which each object has a value that follows from its neighbours."""

from collections.abc import Callable

import numpy as np

from .._image import Image
from ._calling import Operation, multipass, named, variant
from ._engine import lazy
from ._graphs import Centroids, Graph, contacts, count_of
from ._measurement import values_by_label
from ._objects import Column, as_labels, painted
from ._types import FLOAT, UINT32

__all__ = [
    "average_distance_of_n_closest_neighbors_map", "average_distance_of_n_nearest_neighbors_map",
    "average_distance_to_n_nearest_other_labels_map", "average_neighbor_distance_map",
    "local_maximum_touching_neighbor_count_map", "local_mean_touching_neighbor_count_map",
    "local_median_touching_neighbor_count_map", "local_minimum_touching_neighbor_count_map",
    "local_standard_deviation_touching_neighbor_count_map", "maximum_of_distal_neighbors_map",
    "maximum_of_n_most_touching_neighbors_map", "maximum_of_n_nearest_neighbors_map",
    "maximum_of_proximal_neighbors_map", "maximum_of_touch_portion_within_range_neighbors_map",
    "maximum_of_touching_neighbors_map", "mean_of_distal_neighbors_map",
    "mean_of_n_most_touching_neighbors_map", "mean_of_n_nearest_neighbors_map",
    "mean_of_proximal_neighbors_map", "mean_of_touch_portion_within_range_neighbors_map",
    "mean_of_touching_neighbors_map", "median_of_touching_neighbors_map",
    "minimum_of_distal_neighbors_map", "minimum_of_n_most_touching_neighbors_map",
    "minimum_of_n_nearest_neighbors_map", "minimum_of_proximal_neighbors_map",
    "minimum_of_touch_portion_within_range_neighbors_map", "minimum_of_touching_neighbors_map",
    "mode_of_distal_neighbors_map", "mode_of_n_most_touching_neighbors_map",
    "mode_of_n_nearest_neighbors_map", "mode_of_proximal_neighbors_map",
    "mode_of_touch_portion_within_range_neighbors_map", "mode_of_touching_neighbors_map",
    "proximal_neighbor_count", "proximal_neighbor_count_map", "proximal_other_labels_count_map",
    "standard_deviation_of_distal_neighbors_map",
    "standard_deviation_of_n_most_touching_neighbors_map",
    "standard_deviation_of_n_nearest_neighbors_map", "standard_deviation_of_proximal_neighbors_map",
    "standard_deviation_of_touch_portion_within_range_neighbors_map",
    "standard_deviation_of_touching_neighbors_map", "standard_deviation_touch_portion_map",
    "touch_portion_within_range_neighbor_count_map", "touching_neighbor_count_map",
]  # fmt: skip


def _painted(labels: Image, vector: Column) -> Image:
    """Fill each object with its entry of `vector`. The background is zero."""
    return painted(as_labels(labels), np.arange(1, len(vector)), vector[1:], np.float64)


def _values(parametric_map: Image, labels: Image, size: int) -> Column:
    values: Column = values_by_label(labels, parametric_map).compute()
    return np.pad(values, (0, max(size - len(values), 0)))


def _edges(labels: Image, *, ignore_background: bool = True) -> Graph:
    """Give each label's shares of contact."""
    edges = contacts(labels).portions()
    return edges.without_background() if ignore_background else edges


@multipass(FLOAT)
def touching_neighbor_count_map(labels: Image) -> Image:
    """Fill each object with the number of objects that it touches.

    Examples
    --------
    >>> cle.touching_neighbor_count_map([[1, 2, 3, 0]]).tolist()
    [[1.0, 2.0, 1.0, 0.0]]
    """
    return _painted(labels, _edges(labels).counts())


@multipass(FLOAT, "map_destination")
def touch_portion_within_range_neighbor_count_map(
    labels: Image, minimum_touch_portion: float = 0, maximum_touch_portion: float = 1.1
) -> Image:
    """Fill each object with the number of objects whose share of its contacts is within a range."""
    edges = _edges(labels).between(minimum_touch_portion, maximum_touch_portion)
    return _painted(labels, edges.counts())


@multipass(FLOAT, "std_touch_portion_map_destination")
def standard_deviation_touch_portion_map(labels: Image) -> Image:
    """Fill each object with the standard deviation of its shares of contact."""
    return _painted(labels, contacts(labels).portions().statistic("standard_deviation"))


@multipass(UINT32)
def proximal_neighbor_count(
    input_image: Image, min_distance: float = -1, max_distance: float = -1
) -> Image:
    """Give a vector with each label's number of centroids at a distance within a range."""
    return lazy(Centroids.of(input_image).count_within(min_distance, max_distance))


@multipass(UINT32)
def proximal_neighbor_count_map(
    labels: Image, min_distance: float = -1, max_distance: float = -1
) -> Image:
    """Fill each object with its number of centroids at a distance within a range."""
    return _painted(labels, Centroids.of(labels).count_within(min_distance, max_distance))


@multipass(FLOAT, "count_map")
def proximal_other_labels_count_map(
    label_image: Image, other_label_image: Image, maximum_distance: float = 25
) -> Image:
    """Fill each object with the number of another image's centroids within a distance."""
    others = Centroids.of(other_label_image)
    return _painted(
        label_image, Centroids.of(label_image).count_within(0, maximum_distance, others)
    )


@multipass(FLOAT, "distance_map")
def average_neighbor_distance_map(labels: Image) -> Image:
    """Fill each object with the mean distance to the centroids of those that it touches."""
    return _painted(labels, Centroids.of(labels).lengths(_edges(labels)).statistic("mean"))


@multipass(FLOAT, "distance_map")
def average_distance_of_n_nearest_neighbors_map(labels: Image, n: int = 1) -> Image:
    """Fill each object with the mean distance to the `n` nearest centroids."""
    return _painted(labels, Centroids.of(labels).nearest(n).statistic("mean"))


@multipass(FLOAT, "distance_map")
def average_distance_to_n_nearest_other_labels_map(
    labels: Image, other_labels: Image, n: int = 1
) -> Image:
    """Fill each object with the mean distance to the `n` nearest centroids of another image."""
    edges = Centroids.of(labels).nearest(n, Centroids.of(other_labels))
    return _painted(labels, edges.statistic("mean"))


average_distance_of_n_closest_neighbors_map = variant(
    "average_distance_of_n_closest_neighbors_map", average_distance_of_n_nearest_neighbors_map
)


def _smoothed(statistic: str, parametric_map: Image, labels: Image, edges: Graph) -> Image:
    return _painted(labels, edges.of_values(statistic, _values(parametric_map, labels, edges.size)))


def _published(statistic: str, kind: str, body: Callable[..., Image], which: str) -> Operation:
    output = "output_image" if kind == "touching" else "parametric_map_destination"
    whose = which if statistic == "mode" else f"itself and {which}"
    summary = f"Fill each object with the {statistic.replace('_', ' ')} of a map over {whose}."
    return named(f"{statistic}_of_{kind}_neighbors_map", summary, multipass(FLOAT, output)(body))


def _of_touching(statistic: str) -> Operation:
    def body(map: Image, labels: Image, radius: int = 1, ignore_background: bool = True) -> Image:
        if radius < 1:
            return map
        step = edges = _edges(labels, ignore_background=ignore_background).with_loops()
        for _ in range(1, min(int(radius), step.size)):
            edges = edges.then(step)
        return _smoothed(statistic, map, labels, edges)

    return _published(statistic, "touching", body, "the objects within `radius` touches")


def _of_n_nearest(statistic: str) -> Operation:
    def body(parametric_map: Image, label_map: Image, n: int = 1) -> Image:
        return _smoothed(statistic, parametric_map, label_map, Centroids.of(label_map).nearest(n))

    return _published(statistic, "n_nearest", body, "the `n` nearest objects")


def _of_proximal(statistic: str, kind: str = "proximal") -> Operation:
    def body(
        parametric_map: Image, label_map: Image, min_distance: float = 0, max_distance: float = -1
    ) -> Image:
        edges = Centroids.of(label_map).within(min_distance, max_distance)
        return _smoothed(statistic, parametric_map, label_map, edges)

    return _published(statistic, kind, body, "the objects at a distance within a range")


def _of_n_most_touching(statistic: str) -> Operation:
    def body(
        parametric_map: Image, label_map: Image, n: int = 1, ignore_touching_background: bool = True
    ) -> Image:
        edges = _edges(label_map, ignore_background=ignore_touching_background)
        return _smoothed(statistic, parametric_map, label_map, edges.strongest(count_of(n)))

    return _published(statistic, "n_most_touching", body, "the `n` objects that it touches most")


def _of_touch_portion_within_range(statistic: str) -> Operation:
    def body(
        parametric_map: Image,
        label_map: Image,
        minimum_touch_portion: float = 0,
        maximum_touch_portion: float = 1.1,
        ignore_touching_background: bool = True,
    ) -> Image:
        edges = _edges(label_map, ignore_background=ignore_touching_background)
        edges = edges.between(minimum_touch_portion, maximum_touch_portion)
        return _smoothed(statistic, parametric_map, label_map, edges)

    which = "the objects whose share of its contacts is within a range"
    return _published(statistic, "touch_portion_within_range", body, which)


def _local_count(statistic: str) -> Operation:
    def body(source: Image) -> Image:
        edges = _edges(source)
        return _painted(source, edges.of_values(statistic, edges.counts()))

    summary = f"Fill each object with the {statistic.replace('_', ' ')} of the counts around it."
    name = f"local_{statistic}_touching_neighbor_count_map"
    return named(name, summary, multipass(FLOAT, "destination")(body))


maximum_of_touching_neighbors_map = _of_touching("maximum")
mean_of_touching_neighbors_map = _of_touching("mean")
median_of_touching_neighbors_map = _of_touching("median")
minimum_of_touching_neighbors_map = _of_touching("minimum")
mode_of_touching_neighbors_map = _of_touching("mode")
standard_deviation_of_touching_neighbors_map = _of_touching("standard_deviation")
maximum_of_n_nearest_neighbors_map = _of_n_nearest("maximum")
mean_of_n_nearest_neighbors_map = _of_n_nearest("mean")
minimum_of_n_nearest_neighbors_map = _of_n_nearest("minimum")
mode_of_n_nearest_neighbors_map = _of_n_nearest("mode")
standard_deviation_of_n_nearest_neighbors_map = _of_n_nearest("standard_deviation")
maximum_of_proximal_neighbors_map = _of_proximal("maximum")
mean_of_proximal_neighbors_map = _of_proximal("mean")
minimum_of_proximal_neighbors_map = _of_proximal("minimum")
mode_of_proximal_neighbors_map = _of_proximal("mode")
standard_deviation_of_proximal_neighbors_map = _of_proximal("standard_deviation")
maximum_of_distal_neighbors_map = _of_proximal("maximum", "distal")
mean_of_distal_neighbors_map = _of_proximal("mean", "distal")
minimum_of_distal_neighbors_map = _of_proximal("minimum", "distal")
mode_of_distal_neighbors_map = _of_proximal("mode", "distal")
standard_deviation_of_distal_neighbors_map = _of_proximal("standard_deviation", "distal")
maximum_of_n_most_touching_neighbors_map = _of_n_most_touching("maximum")
mean_of_n_most_touching_neighbors_map = _of_n_most_touching("mean")
minimum_of_n_most_touching_neighbors_map = _of_n_most_touching("minimum")
mode_of_n_most_touching_neighbors_map = _of_n_most_touching("mode")
standard_deviation_of_n_most_touching_neighbors_map = _of_n_most_touching("standard_deviation")
maximum_of_touch_portion_within_range_neighbors_map = _of_touch_portion_within_range("maximum")
mean_of_touch_portion_within_range_neighbors_map = _of_touch_portion_within_range("mean")
minimum_of_touch_portion_within_range_neighbors_map = _of_touch_portion_within_range("minimum")
mode_of_touch_portion_within_range_neighbors_map = _of_touch_portion_within_range("mode")
standard_deviation_of_touch_portion_within_range_neighbors_map = _of_touch_portion_within_range(
    "standard_deviation"
)
local_maximum_touching_neighbor_count_map = _local_count("maximum")
local_mean_touching_neighbor_count_map = _local_count("mean")
local_median_touching_neighbor_count_map = _local_count("median")
local_minimum_touching_neighbor_count_map = _local_count("minimum")
local_standard_deviation_touching_neighbor_count_map = _local_count("standard_deviation")
