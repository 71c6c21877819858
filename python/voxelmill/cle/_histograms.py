"""pyclesperanto's histogram, whose outer bins are centred on the limits, and thresholds in it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _statistics
from .._errors import InputError
from .._image import Image
from ._engine import calculate
from ._types import real


class Histogram(NamedTuple):
    """Counts as float64, so that their products cannot overflow."""

    counts: NDArray[np.float64]
    centres: NDArray[np.float64]


def histogram_of(
    image: Image, bins: int = 256, low: float | None = None, high: float | None = None
) -> Histogram:
    """Count the finite values. A limit that is None or NaN is the image's own."""
    if low is None or high is None or math.isnan(low) or math.isnan(high):
        found = _statistics.statistics(image)
        low = found["min"] if low is None or math.isnan(low) else low
        high = found["max"] if high is None or math.isnan(high) else high
    if bins < 1 or low > high:
        raise InputError(f"There is no histogram of {bins} bins from {low} to {high}.")
    return _counted(image, bins, low, high)


def _counted(image: Image, bins: int, low: float, high: float) -> Histogram:
    # Where all values are one, any width puts them into the first bin and others beyond the last.
    scale = float(np.float32(bins - 1) / np.float32(high - low)) if high > low else 1e30
    places = calculate("floor((a - low) * scale + 0.5)", a=real(image), low=float(low), scale=scale)
    counts, _ = _statistics.histogram(places, int(bins), range=(-0.5, bins - 0.5))
    return Histogram(counts.astype(np.float64), np.linspace(low, high, int(bins)))


def levels_of(image: Image) -> Histogram:
    """Count in 256 bins, or in one for each value of an integer image that spans fewer."""
    found = _statistics.statistics(image)
    low, high = found["min"], found["max"]
    bins = 256 if image.dtype.kind == "f" or not found["count"] else int(min(high - low + 1, 256))
    return _counted(image, bins, low, high)


def _class_means(counts: Any, centres: Any) -> tuple[Any, Any]:
    """Give the means up to and beyond each bin but the last. The outer bins are never empty."""
    below, moment = np.cumsum(counts), np.cumsum(counts * centres)
    return moment[:-1] / below[:-1], (moment[-1] - moment[:-1]) / (below[-1] - below[:-1])


def otsu(counts: Any, centres: Any) -> float:
    """Give the cut with the most variance between the classes (Otsu 1979)."""
    (lower, upper), below = _class_means(counts, centres), np.cumsum(counts)[:-1]
    return float(centres[np.argmax(below * (counts.sum() - below) * (lower - upper) ** 2)])


def isodata(counts: Any, centres: Any) -> float:
    """Give the first cut that is midway between the classes' means (Ridler and Calvard 1978)."""
    ahead = sum(_class_means(counts, centres)) / 2 - centres[:-1]
    return float(centres[np.argmax(ahead < centres[1] - centres[0])])


def yen(counts: Any, centres: Any) -> float:
    """Give the cut with the most entropic correlation (Yen, Chang and Chang 1995)."""
    shares = counts / counts.sum()
    below, squares = np.cumsum(shares)[:-1], shares**2
    energy = np.cumsum(squares)[:-1] * np.cumsum(squares[::-1])[-2::-1]
    return float(centres[np.argmax((below * (1 - below)) ** 2 / energy)])


def triangle(counts: Any, centres: Any) -> float:
    """Give the bin farthest under the line from the peak to the far end (Zack et al. 1977)."""
    if 2 * np.argmax(counts) < len(counts) - 1:
        counts, centres = counts[::-1], centres[::-1]
        peak = len(counts) - 1 - int(np.argmax(counts[::-1]))
    else:
        peak = int(np.argmax(counts))
    return float(centres[np.argmax(counts[peak] * np.arange(peak) - peak * counts[:peak])])


def li(counts: Any, centres: Any) -> float:
    """Give the cut with the least cross-entropy, by the iteration of Li and Tam (1998)."""
    heights = centres - centres[0]
    lower, upper = _class_means(counts, heights)
    cut = float(np.average(heights, weights=counts))
    for _ in counts:
        place = min(int(np.searchsorted(heights, cut, "right")), len(lower)) - 1
        if lower[place] == 0:
            break
        last, cut = cut, (upper[place] - lower[place]) / math.log(upper[place] / lower[place])
        if abs(cut - last) <= heights[1] / 2:
            break
    return float(cut + centres[0])
