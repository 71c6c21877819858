"""Removing, merging and renumbering labels.

A label that stays is lowered by the number of labels removed below it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._image import Image
from ._calling import Operation, filtering, multipass, named, variant
from ._engine import relabel, where
from ._grids import length, long_axes, require_alike, trimmed, volume, window
from ._objects import as_labels, entries, measured, painted, without
from ._reducing import overall
from ._types import OWN, SAME, UINT32, cast

__all__ = [
    "combine_labels", "exclude_labels", "exclude_labels_on_edges",
    "exclude_labels_outside_size_range", "exclude_labels_with_map_values_out_of_range",
    "exclude_labels_with_map_values_within_range", "exclude_large_labels", "exclude_small_labels",
    "filter_label_by_size", "merge_touching_labels", "relabel_sequential", "remove_labels",
    "remove_labels_on_edges", "remove_labels_with_map_values_out_of_range",
    "remove_labels_with_map_values_within_range", "remove_large_labels", "remove_small_labels",
    "replace_intensities", "replace_values",
]  # fmt: skip

# Says for each value whether its label is removed.
Test = Callable[[Any], Any]


@filtering(SAME)
def relabel_sequential(input_image: Image, blocksize: int = 4096) -> Image:
    """Renumber the labels from 1 without gaps. `blocksize` has no meaning here."""
    return relabel(as_labels(input_image))


@multipass(UINT32)
def combine_labels(input_image0: Image, input_image1: Image) -> Image:
    """Lay the second labels over the first, and number all without gaps."""
    first = as_labels(input_image0)
    second = as_labels(require_alike(input_image0, input_image1))
    return relabel(where(second, second + int(overall(first, "max")), first))


@multipass(OWN)
def replace_values(input_image0: Image, input_image1: Image) -> Image:
    """Replace each whole value by that entry of a vector.

    Examples
    --------
    >>> cle.replace_values([0, 2, 1], [10, 20, 30]).tolist()
    [10, 30, 20]
    """
    labels = as_labels(input_image0)
    highest = np.array([overall(labels, "max")])
    values = entries(input_image1, highest)[: int(highest[0]) + 1]
    return painted(labels + 1, np.arange(1, len(values) + 1), values, input_image1.dtype)


replace_intensities = variant("replace_intensities", replace_values)


def by_vector(labels: Image, vector: Image, is_removed: Test) -> Image:
    """Remove labels by their entries in a vector, which counts absent labels too."""
    values = entries(vector, measured(labels)["label"])[1:]
    return without(labels, np.arange(1, len(values) + 1), is_removed(values), closes_gaps=False)


def by_column(
    labels: Image, column: str, is_removed: Test, intensity: Image | None = None
) -> Image:
    """Remove labels by a measurement, which is zero for absent ones."""
    table = measured(labels, [column], intensity)
    return without(
        labels, table["label"], is_removed(table[column]), closes_gaps=is_removed(np.float64(0))
    )


def by_values(labels: Image, values: Image, is_removed: Test) -> Image:
    """Remove labels by a map of their own shape, or else by a vector."""
    if volume(values).shape == volume(labels).shape and trimmed(values).ndim > 1:
        return by_column(as_labels(labels), "intensity_max", is_removed, values)
    return by_vector(as_labels(labels), values, is_removed)


def between(low: float, high: float, *, inside: bool) -> Test:
    """Test for lying within two limits, which are included, or beyond them."""

    def is_removed(values: Any) -> Any:
        # Compare in float32, as a map's values are, so that a limit of 0.1 equals the value 0.1.
        values = np.float32(values)
        least = np.float32(low)
        most = np.float32(high)
        return (
            (values >= least) & (values <= most) if inside else (values < least) | (values > most)
        )

    return is_removed


@multipass(UINT32)
def remove_labels(input_image: Image, list: Image) -> Image:
    """Remove the labels whose entry in a vector is not zero. Entry 0 is the background's."""
    return by_vector(as_labels(input_image), list, lambda flags: flags != 0)


@multipass(UINT32)
def remove_labels_on_edges(
    input_image: Image, exclude_x: bool = True, exclude_y: bool = True, exclude_z: bool = True
) -> Image:
    """Remove the labels that reach an end of the chosen axes, of those longer than 1."""
    labels = as_labels(input_image)
    table = measured(labels, ["bbox"])
    reaches = np.zeros(len(table["label"]), bool)
    for n, (axis, chosen) in enumerate(zip("zyx", (exclude_z, exclude_y, exclude_x), strict=True)):
        if chosen and axis in long_axes(labels):
            reaches |= (table[f"bbox-{n}"] == 0) | (table[f"bbox-{n + 3}"] == length(labels, axis))
    return without(labels, table["label"], reaches, closes_gaps=False)


def _by_size(labels: Image, least: float, most: float) -> Image:
    return by_column(as_labels(labels), "area", lambda sizes: (sizes < least) | (sizes > most))


@multipass(UINT32)
def filter_label_by_size(
    input_image: Image, minimum_size: float = 0, maximum_size: float = 100
) -> Image:
    """Keep the labels whose number of pixels lies within the limits, which are included."""
    return _by_size(input_image, minimum_size, maximum_size)


@multipass(UINT32)
def remove_small_labels(input_image: Image, minimum_size: float = 100) -> Image:
    """Remove the labels that have fewer pixels than this."""
    return _by_size(input_image, minimum_size, np.inf)


@multipass(UINT32)
def remove_large_labels(input_image: Image, maximum_size: float = 100) -> Image:
    """Remove the labels that have more pixels than this."""
    return _by_size(input_image, 0, maximum_size)


@multipass(UINT32)
def exclude_small_labels(input_image: Image, maximum_size: float = 100) -> Image:
    """Remove the labels that have fewer pixels than this."""
    return _by_size(input_image, maximum_size, np.inf)


@multipass(UINT32)
def exclude_large_labels(input_image: Image, minimum_size: float = 100) -> Image:
    """Remove the labels that have more pixels than this."""
    return _by_size(input_image, 0, minimum_size)


exclude_labels = variant("exclude_labels", remove_labels)
exclude_labels_on_edges = variant("exclude_labels_on_edges", remove_labels_on_edges)
exclude_labels_outside_size_range = variant(
    "exclude_labels_outside_size_range", filter_label_by_size
)


def _by_range(side: str) -> tuple[Operation, Operation]:
    def remove(
        input_image: Image, values: Image, min_value: float = 0, max_value: float = 100
    ) -> Image:
        return by_values(
            input_image, values, between(min_value, max_value, inside=side == "within")
        )

    def exclude(
        values_map: Image,
        label_map_input: Image,
        minimum_value_range: float = 0,
        maximum_value_range: float = 100,
    ) -> Image:
        return remove(label_map_input, values_map, minimum_value_range, maximum_value_range)

    summary = f"""Remove the labels whose value is {side.replace("_", " ")} a range, ends included.

    The values are a map in the labels' shape, or a vector that begins with the background's.
    """
    ending = f"labels_with_map_values_{side}_range"
    newer = named(f"remove_{ending}", summary, multipass(UINT32)(remove))
    return newer, named(f"exclude_{ending}", summary, multipass(UINT32)(exclude))


remove_labels_with_map_values_within_range, exclude_labels_with_map_values_within_range = _by_range(
    "within"
)
remove_labels_with_map_values_out_of_range, exclude_labels_with_map_values_out_of_range = _by_range(
    "out_of"
)


def _highest_connected(count: int, first: Any, second: Any) -> Any:
    """Give each of `count` nodes the highest node of its connected component."""
    roots = np.arange(count)
    while (roots[first] != roots[second]).any():
        ends = np.sort([roots[first], roots[second]], axis=0)
        np.maximum.at(roots, ends[0], ends[1])
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots


@multipass(UINT32)
def merge_touching_labels(input_image: Image) -> Image:
    """Give labels that share a face one number, and number all without gaps."""
    labels = as_labels(input_image)
    ids = measured(labels)["label"]
    ranks = painted(labels, ids, np.arange(1, len(ids) + 1), np.uint32)
    codes = [ids[:0]]
    base = len(ids) + 1
    for axis in long_axes(labels):
        other = window(ranks, {axis: 1})
        pairs = where((ranks > 0) & (other > 0) & (ranks != other), ranks * base + other, 0)
        codes.append(measured(cast(pairs, np.uint64))["label"])
    roots = _highest_connected(base, *np.divmod(np.concatenate(codes), base))
    return painted(labels, ids, np.unique(roots, return_inverse=True)[1][1:], np.uint32)
