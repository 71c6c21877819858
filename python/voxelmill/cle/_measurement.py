"""Statistics of labelled objects, as tables and as maps."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._image import Image, lazy
from ._calling import Operation, filtering, function, multipass, named, variant
from ._grids import constant, ramp
from ._objects import Column, as_labels, dense, measured, painted
from ._types import FLOAT, UINT32, real

__all__ = [
    "extension_ratio_map", "flag_existing_labels", "label_mean_intensity_map",
    "label_pixel_count_map", "labels_statistics", "maximum_extension_map", "maximum_intensity_map",
    "mean_extension_map", "mean_intensity_map", "minimum_intensity_map", "parametric_map",
    "pixel_count_map", "read_intensities_from_map", "read_map_values",
    "standard_deviation_intensity_map", "statistics_of_background_and_labelled_pixels",
    "statistics_of_labelled_pixels",
]  # fmt: skip

Table = dict[str, list[float]]
_PLACES = {"x": 2, "y": 1, "z": 0}
_INTENSITIES = {
    "min": "min",
    "max": "max",
    "sum": "sum",
    "mean": "mean",
    "standard_deviation": "std",
}


def _distances(labels: Image, table: dict[str, Column], centre: str) -> dict[str, Column]:
    """Measure how far each object's pixels are from a point that `table` gives for it."""
    squares = []
    for axis in labels.axes:
        points = painted(labels, table["label"], table[f"{centre}-{_PLACES[axis]}"], np.float64)
        squares.append(real(ramp(labels, axis) - points) ** 2)
    distances = sum(squares[1:], squares[0]) ** 0.5
    found = measured(labels, ["intensity_sum", "intensity_mean", "intensity_max"], distances)
    columns = {kind: found[f"intensity_{kind}"] for kind in ("sum", "mean", "max")}
    with np.errstate(invalid="ignore"):
        return columns | {"ratio": columns["max"] / columns["mean"]}


def _statistics(labels: Image | None, intensity: Image | None, background: bool) -> Table:
    if labels is None and intensity is not None:
        labels = constant(intensity.shape, 1, np.uint8)
    if labels is None:
        raise InputError("There is nothing to measure. Give labels, an intensity image or both.")
    intensity = labels if intensity is None else intensity
    labels = as_labels(labels) + 1 if background else as_labels(labels)
    wanted = [
        "bbox",
        "centroid",
        "centroid_weighted",
        *(f"intensity_{n}" for n in _INTENSITIES.values()),
    ]
    table = measured(labels, wanted, intensity)
    columns = {"area": table["num_pixels"]}
    columns |= {f"{name}_intensity": table[f"intensity_{n}"] for name, n in _INTENSITIES.items()}
    for (axis, n), extent in zip(_PLACES.items(), ("width", "height", "depth"), strict=True):
        first = table[f"bbox-{n}"]
        beyond = table[f"bbox-{n + 3}"]
        centroid = table[f"centroid-{n}"]
        centre = table[f"centroid_weighted-{n}"]
        mass = table["intensity_sum"]
        columns |= {
            f"bbox_min_{axis}": first,
            f"bbox_max_{axis}": beyond - 1,
            f"bbox_{extent}": beyond - first,
            f"centroid_{axis}": centroid,
            f"sum_{axis}": np.rint(centroid * table["num_pixels"]),
            f"mass_center_{axis}": centre,
            f"sum_intensity_times_{axis}": np.where(mass == 0, 0, centre) * mass,
        }
    for name, centre_name in (("centroid", "centroid"), ("mass_center", "centroid_weighted")):
        found = _distances(labels, table, centre_name)
        columns[f"mean_max_distance_to_{name}_ratio"] = found.pop("ratio")
        columns |= {f"{kind}_distance_to_{name}": values for kind, values in found.items()}
    rows = {
        name: dense(table["label"], values, 0.0 if name[:3] in ("sum", "are") else math.nan)[1:]
        for name, values in columns.items()
    }
    ids = np.arange(len(rows["area"]), dtype=float) + (not background)
    return {name: values.tolist() for name, values in {"label": ids, **rows}.items()}


@function
def labels_statistics(
    label: Image | None = None, intensity: Image | None = None, include_background: bool = False
) -> Table:
    """Measure each label from 1 to the highest. An absent one has sums of zero, and else NaN.

    Without `intensity` the labels serve as that. Without `label` the image is one object.

    Examples
    --------
    >>> cle.labels_statistics([1, 1, 0, 2], [4, 6, 0, 9])["mean_intensity"]
    [5.0, 9.0]
    """
    return _statistics(label, intensity, include_background)


@function
def statistics_of_labelled_pixels(
    intensity: Image | None = None, label: Image | None = None
) -> Table:
    """As `labels_statistics`."""
    return _statistics(label, intensity, False)


@function
def statistics_of_background_and_labelled_pixels(
    intensity: Image | None = None, label: Image | None = None
) -> Table:
    """As `labels_statistics`, with a row for label 0."""
    return _statistics(label, intensity, True)


def _map(labels: Image, column: str, intensity: Image | None = None) -> Image:
    table = measured(as_labels(labels), [column], intensity)
    return painted(as_labels(labels), table["label"], table[column])


def _intensity_map(what: str, column: str) -> Operation:
    def body(input_image: Image, labels: Image) -> Image:
        return _map(labels, f"intensity_{column}", input_image)

    summary = f"Fill each label with the {what.replace('_', ' ')} of the image under it."
    return named(f"{what}_intensity_map", summary, multipass(FLOAT)(body))


def _extension_map(name: str, column: str, what: str) -> Operation:
    def body(input_image: Image) -> Image:
        labels = as_labels(input_image)
        table = measured(labels, ["centroid"])
        return painted(labels, table["label"], _distances(labels, table, "centroid")[column])

    summary = f"Fill each label with its pixels' {what} distance from its centroid."
    return named(name, summary, multipass(FLOAT)(body))


mean_intensity_map = _intensity_map("mean", "mean")
minimum_intensity_map = _intensity_map("minimum", "min")
maximum_intensity_map = _intensity_map("maximum", "max")
standard_deviation_intensity_map = _intensity_map("standard_deviation", "std")
mean_extension_map = _extension_map("mean_extension_map", "mean", "mean")
maximum_extension_map = _extension_map("maximum_extension_map", "max", "greatest")
extension_ratio_map = _extension_map("extension_ratio_map", "ratio", "greatest over their mean")


@multipass(FLOAT)
def pixel_count_map(input_image: Image) -> Image:
    """Fill each label with its number of pixels."""
    return _map(input_image, "area")


label_mean_intensity_map = variant("label_mean_intensity_map", mean_intensity_map)
label_pixel_count_map = variant("label_pixel_count_map", pixel_count_map)


@filtering(FLOAT)
def parametric_map(labels: Image, properties: Mapping[str, Any], property: str = "label") -> Image:
    """Fill each label with its value in a column of a table, such as `labels_statistics` gives."""
    for name in ("label", property):
        if name not in properties:
            raise InputError(f"The table has no column {name!r}. It has {list(properties)}.")
    ids = np.asarray(properties["label"], np.int64)
    values = np.asarray(properties[property], float)
    return painted(as_labels(labels), ids[ids > 0], values[ids > 0])


def values_by_label(labels: Image, values: Image) -> Image:
    """Give a vector with each label's highest value, from 0."""
    table = measured(as_labels(labels) + 1, ["intensity_max"], values)
    return lazy(dense(table["label"] - 1, table["intensity_max"]))


@multipass(FLOAT)
def read_map_values(map: Image, label: Image) -> Image:
    """Give a vector with each label's value in a map, from 0. Of several values, the highest."""
    return values_by_label(label, map)


@multipass(FLOAT)
def read_intensities_from_map(label: Image, map: Image) -> Image:
    """As `read_map_values`."""
    return values_by_label(label, map)


@multipass(UINT32)
def flag_existing_labels(input_image: Image) -> Image:
    """Give a vector with 1 for each label that occurs, from 0, and 0 for the others."""
    ids = measured(as_labels(input_image) + 1)["label"] - 1
    return lazy(dense(ids, np.ones(len(ids), np.uint8)))
