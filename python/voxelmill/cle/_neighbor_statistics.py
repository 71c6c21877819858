"""The table of each label's contacts and distances."""

from collections.abc import Sequence

import numpy as np

from .._image import Image
from ._calling import function, variant
from ._graphs import Centroids, Graph, contacts
from ._label_shapes import dilate_labels
from ._objects import Column

__all__ = ["labels_neighbors_statistics", "statistics_of_labelled_neighbors"]

_PORTIONS = (0, 0.16, 0.2, 0.33, 0.5, 0.75)


def _of_contacts(edges: Graph, centroids: Centroids) -> dict[str, Column]:
    areas = edges.without_background()
    portions = edges.portions().without_background()
    gaps = centroids.lengths(areas)
    nearest = gaps.statistic("minimum")
    farthest = gaps.statistic("maximum")
    with np.errstate(all="ignore"):
        ratio = np.append(0, farthest[1:] / nearest[1:])
    return {
        "touching_neighbor_count": areas.counts(),
        "minimum_distance_of_touching_neighbors": nearest,
        "average_distance_of_touching_neighbors": gaps.statistic("mean"),
        "maximum_distance_of_touching_neighbors": farthest,
        "max_min_distance_ratio_of_touching_neighbors": ratio,
        "touch_count_sum": areas.sums(),
        "minimum_touch_count": areas.statistic("minimum"),
        "maximum_touch_count": areas.statistic("maximum"),
        "minimum_touch_portion": portions.statistic("minimum"),
        "maximum_touch_portion": portions.statistic("maximum"),
    }


# The defaults are pyclesperanto's, and are never changed.
@function
def labels_neighbors_statistics(
    label: Image,
    proximal_distances: Sequence[int] = [10, 20, 40, 80, 160],
    nearest_neighbor_ns: Sequence[int] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 20],
    dilation_radii: Sequence[int] = [5, 10],
    include_background: bool = False,
) -> dict[str, list[float]]:
    """Measure each label's contacts, also once dilated, and the distances between centroids.

    Examples
    --------
    >>> cle.labels_neighbors_statistics([[1, 2, 3, 0]])["touching_neighbor_count"]
    [1.0, 2.0, 1.0]
    """
    centroids = Centroids.of(label)
    edges = contacts(label)
    table = {"label": np.arange(edges.size), **_of_contacts(edges, centroids)}
    portions = edges.portions()
    for portion in _PORTIONS:
        above = portions.without_background().between(portion, np.inf)
        table[f"touch_portion_above_{portion:f}_neighbor_count"] = above.counts()
    spread = portions.statistic("standard_deviation")
    table["standard_deviation_touch_portion"] = np.append(0, spread[1:])
    for distance in proximal_distances:
        table[f"proximal_neighbor_count_d{distance}"] = centroids.count_within(0, distance)
    nearest = centroids.nearest(max(nearest_neighbor_ns, default=1))
    for n in nearest_neighbor_ns:
        gaps = centroids.lengths(nearest.weighted(-nearest.weight).strongest(n))
        table[f"average_distance_of_n{n}_nearest_neighbors"] = gaps.statistic("mean")
        table[f"maximum_distance_of_n{n}_nearest_neighbors"] = gaps.statistic("maximum")
    farthest = table["distance_to_most_distant_other"] = np.zeros(edges.size)
    for ids, rows in centroids.blocks():
        farthest[ids] = np.nanmax(rows, 1, initial=0)
    for radius in dilation_radii:
        dilated = dilate_labels(label, radius=radius).to_image()
        columns = _of_contacts(contacts(dilated), Centroids.of(dilated))
        table |= {f"{name}_dilated_r_{radius}": values for name, values in columns.items()}
    first = 0 if include_background else 1
    return {name: values[first:].astype(float).tolist() for name, values in table.items()}


statistics_of_labelled_neighbors = variant(
    "statistics_of_labelled_neighbors", labels_neighbors_statistics, include_background=False
)
