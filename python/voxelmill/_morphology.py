"""Morphology of grey values, masks and labels."""

from typing import Any

from numpy.typing import ArrayLike

from ._filters import Mode, Sizes, Unit, in_footprint

__all__ = [
    "black_tophat",
    "close_labels",
    "closing",
    "dilate_labels",
    "dilation",
    "erode_labels",
    "erosion",
    "open_labels",
    "opening",
    "white_tophat",
]


def erosion(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Mode = "nearest",
    cval: float = 0,
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Shrink bright regions, as SciPy's ``grey_erosion`` does. A box of any size costs the same.

    The options are `median`'s, and the result has the input's type.

    Examples
    --------
    >>> vm.erosion(np.array([0, 5, 5, 5, 0]), 1).tolist()
    [0, 0, 5, 0, 0]
    """
    return in_footprint("erosion", image, radius, footprint, axes, mode=mode, cval=cval, unit=unit)


def dilation(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Mode = "nearest",
    cval: float = 0,
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Grow bright regions, as SciPy's ``grey_dilation`` does: the footprint is mirrored.

    The options are `median`'s, and the result has the input's type.

    Examples
    --------
    >>> vm.dilation(np.array([0, 0, 5, 0, 0]), 1).tolist()
    [0, 5, 5, 5, 0]
    """
    return in_footprint("dilation", image, radius, footprint, axes, mode=mode, cval=cval, unit=unit)


def opening(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Mode = "nearest",
    cval: float = 0,
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Remove bright spots in which the footprint does not fit: an erosion, then a dilation.

    The options are `median`'s, and the result has the input's type.

    Examples
    --------
    >>> vm.opening(np.array([0, 9, 0, 5, 5, 5]), 1).tolist()
    [0, 0, 0, 5, 5, 5]
    """
    return in_footprint("opening", image, radius, footprint, axes, mode=mode, cval=cval, unit=unit)


def closing(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Mode = "nearest",
    cval: float = 0,
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Fill dark spots in which the footprint does not fit: a dilation, then an erosion.

    The options are `median`'s, and the result has the input's type.

    Examples
    --------
    >>> vm.closing(np.array([5, 0, 5, 0, 0, 0]), 1).tolist()
    [5, 5, 5, 0, 0, 0]
    """
    return in_footprint("closing", image, radius, footprint, axes, mode=mode, cval=cval, unit=unit)


def white_tophat(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Mode = "nearest",
    cval: float = 0,
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Keep small bright spots: the image less its `opening`, and never negative.

    The options are `median`'s, and the result has the input's type.

    Examples
    --------
    >>> vm.white_tophat(np.array([2, 9, 2, 5, 5, 5]), 1).tolist()
    [0, 7, 0, 0, 0, 0]
    """
    return in_footprint(
        "white_tophat", image, radius, footprint, axes, mode=mode, cval=cval, unit=unit
    )


def black_tophat(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Mode = "nearest",
    cval: float = 0,
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Keep small dark spots: the `closing` less the image, and never negative.

    The options are `median`'s, and the result has the input's type.

    Examples
    --------
    >>> vm.black_tophat(np.array([5, 1, 5, 0, 0, 0]), 1).tolist()
    [0, 4, 0, 0, 0, 0]
    """
    return in_footprint(
        "black_tophat", image, radius, footprint, axes, mode=mode, cval=cval, unit=unit
    )


def erode_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Shrink each object, away from the background and from its neighbours.

    `radius`, `footprint`, `unit` and `axes` are `median`'s. The image's edge is repeated.

    Examples
    --------
    >>> vm.erode_labels(np.array([1, 1, 2, 2, 2, 0]), 1).tolist()
    [1, 0, 0, 2, 0, 0]
    """
    return in_footprint("erode_labels", image, radius, footprint, axes, unit=unit)


def dilate_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Grow objects into the background. Where several reach, the highest label wins.

    To give each voxel to the nearest object instead, use `expand_labels`.

    `radius`, `footprint`, `unit` and `axes` are `median`'s. The image's edge is repeated.

    Examples
    --------
    >>> vm.dilate_labels(np.array([0, 1, 0, 2, 0, 0]), 1).tolist()
    [1, 1, 2, 2, 2, 0]
    """
    return in_footprint("dilate_labels", image, radius, footprint, axes, unit=unit)


def open_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Remove the parts of each object in which the footprint does not fit.

    `radius`, `footprint`, `unit` and `axes` are `median`'s. The image's edge is repeated.

    Examples
    --------
    >>> vm.open_labels(np.array([0, 1, 2, 2, 2, 0]), 1).tolist()
    [0, 0, 2, 2, 2, 0]
    """
    return in_footprint("open_labels", image, radius, footprint, axes, unit=unit)


def close_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Unit = "px",
    axes: str | None = None,
) -> Any:
    """Fill the narrow gaps in each object, unless a higher label is near. No voxel loses its label.

    `radius`, `footprint`, `unit` and `axes` are `median`'s. The image's edge is repeated.

    Examples
    --------
    >>> vm.close_labels(np.array([1, 0, 1, 0, 2, 2]), 1).tolist()
    [1, 1, 1, 0, 2, 2]
    """
    return in_footprint("close_labels", image, radius, footprint, axes, unit=unit)
