"""A function for each operation. Written by scripts/generate: edit the Rust structs, not this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _adapters, _options
from ._acquisition import Optics
from ._arguments import PathLike
from ._findings import Drift, ErrorMap, Resolution, Sweep
from ._image import Image, lazy
from ._operand import Columns, Operand
from ._transform import Transform
from ._types import Axes, OtherArray, Sizes

__all__ = [
    "affine",
    "align_channels",
    "astype",
    "bin",
    "black_tophat",
    "clear_border",
    "close_labels",
    "closing",
    "colocalize",
    "convolve",
    "correct_bleaching",
    "correct_drift",
    "correct_flat_field",
    "count_map",
    "deconvolve",
    "decorrelation",
    "deskew",
    "destripe",
    "detect_spots",
    "difference_of_gaussians",
    "dilate_labels",
    "dilation",
    "distance_transform",
    "erode_labels",
    "erosion",
    "error_map",
    "esrrf",
    "esrrf_3d",
    "esrrf_sweep",
    "estimate_drift",
    "expand_labels",
    "fill_empty",
    "fill_holes",
    "filter_labels",
    "flip",
    "flows_to_labels",
    "frc",
    "gaussian",
    "gradient_magnitude",
    "grow_cells",
    "h_maxima",
    "has_data",
    "hessian_eigenvalues",
    "histogram",
    "label",
    "laplacian_of_gaussian",
    "local_maxima",
    "masked_voronoi",
    "maximum",
    "mean",
    "measure",
    "median",
    "minimum",
    "mode",
    "neighbors",
    "normalize",
    "open_labels",
    "opening",
    "orthogonal_projections",
    "outlines",
    "pad",
    "paint_labels",
    "percentile",
    "polygons",
    "prepare_psf",
    "project",
    "rays_to_labels",
    "reconstruction",
    "register",
    "relabel",
    "rename_channels",
    "render",
    "rescale",
    "rotate",
    "segment_nuclei",
    "separate_stains",
    "skeletonize",
    "sobel",
    "statistics",
    "subtract_background",
    "theoretical_psf",
    "threshold",
    "threshold_li",
    "threshold_local",
    "threshold_otsu",
    "threshold_triangle",
    "threshold_yen",
    "transpose",
    "unsharp_mask",
    "variance",
    "voronoi_otsu",
    "warp",
    "watershed",
    "white_tophat",
    "with_geometry",
    "with_metadata",
]


@overload
def affine(
    image: Image,
    matrix: ArrayLike,
    *,
    offset: Sizes | None = None,
    output_shape: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def affine(
    image: NDArray[Any],
    matrix: ArrayLike,
    *,
    offset: Sizes | None = None,
    output_shape: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def affine(
    image: OtherArray,
    matrix: ArrayLike,
    *,
    offset: Sizes | None = None,
    output_shape: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any: ...
def affine(
    image: Any,
    matrix: ArrayLike,
    *,
    offset: Sizes | None = None,
    output_shape: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any:
    """Resample through an affine map, as `scipy.ndimage.affine_transform` does.

    The output voxel ``o`` takes the input's value at ``matrix @ o + offset``.

    Parameters
    ----------
    image : Image or array
        Each timepoint and channel is mapped alike.
    matrix : array
        Over the n spatial axes in array order, in pixels: a diagonal of n, n by n, or with the
        offset as a last column, n by n + 1 or n + 1 by n + 1.
    offset : float, tuple or dict, optional
        Added to the input coordinates.
    output_shape : float, tuple or dict, optional
        The result's lengths along the spatial axes; the input's by default.
    order : {0, 1, 3}, optional
        0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
        labels.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the edge. ``wrap`` is SciPy's ``grid-wrap``.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    dtype : dtype, optional
        The result's type; the input's by default. Interpolation is in float32.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.affine(np.array([[0, 10, 20]]), [[1, 0, 0], [0, 1, 0.5]]).tolist()
    [[5, 15, 0]]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "affine",
        matrix=_options.matrix(operand, matrix),
        offset=operand.sizes("offset", offset),
        output_shape=operand.sizes("output_shape", output_shape),
        order=order,
        mode=mode,
        cval=cval,
        dtype=_options.type_name(dtype),
    )


@overload
def align_channels(
    image: Image,
    reference: int | str = 0,
    *,
    model: Literal["translation", "rigid", "affine", "deformable"] = "translation",
    metric: Literal["correlation", "mutual_information"] = "correlation",
    beads: Any = None,
    axes: str | None = None,
) -> Image: ...
@overload
def align_channels(
    image: NDArray[Any],
    reference: int | str = 0,
    *,
    model: Literal["translation", "rigid", "affine", "deformable"] = "translation",
    metric: Literal["correlation", "mutual_information"] = "correlation",
    beads: NDArray[Any] | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def align_channels(
    image: NDArray[Any],
    reference: int | str = 0,
    *,
    model: Literal["translation", "rigid", "affine", "deformable"] = "translation",
    metric: Literal["correlation", "mutual_information"] = "correlation",
    beads: Image | OtherArray | Mapping[Any, Any],
    axes: str | None = None,
) -> Any: ...
@overload
def align_channels(
    image: OtherArray,
    reference: int | str = 0,
    *,
    model: Literal["translation", "rigid", "affine", "deformable"] = "translation",
    metric: Literal["correlation", "mutual_information"] = "correlation",
    beads: Any = None,
    axes: str | None = None,
) -> Any: ...
def align_channels(
    image: Any,
    reference: int | str = 0,
    *,
    model: Literal["translation", "rigid", "affine", "deformable"] = "translation",
    metric: Literal["correlation", "mutual_information"] = "correlation",
    beads: Any = None,
    axes: str | None = None,
) -> Any:
    """Lay the channels over each other, as chromatic aberration or two cameras call for.

    Each channel is registered to the reference in the first timepoint, when the result is computed.
    What moves in from outside is mirrored.

    Parameters
    ----------
    image : Image or array
        It must have a ``c`` axis.
    reference : int or str
        The channel that stays as it is.
    model : {"translation", "rigid", "affine", "deformable"}
        How the channels may differ.
    metric : {"correlation", "mutual_information"}
        ``correlation`` suits channels that show the same structures.
    beads : Image or array, optional
        An image to measure in instead, such as of multicolour beads, with the same channels and
        grid.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> scene = vm.gaussian(np.random.default_rng(0).random((90, 90)), 1)
    >>> both = vm.align_channels(np.stack([scene[:80, :80], scene[2:82, 1:81]]), axes="cyx")
    >>> bool(abs(both[0] - both[1])[5:, 5:].max() < 0.01)
    True
    """
    operand = Operand(image, axes)
    return operand.apply(
        "align_channels",
        reference=reference,
        model=model,
        metric=metric,
        beads=_options.alike(operand, beads),
    )


@overload
def astype(image: Image, dtype: DTypeLike, *, axes: str | None = None) -> Image: ...
@overload
def astype(image: NDArray[Any], dtype: DTypeLike, *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def astype(image: OtherArray, dtype: DTypeLike, *, axes: str | None = None) -> Any: ...
def astype(image: Any, dtype: DTypeLike, *, axes: str | None = None) -> Any:
    """Change the element type, without rescaling.

    Conversion to an integer type rounds, with ties to even, and saturates; NaN becomes 0. A
    narrower float saturates at its largest finite value. A `ClippingWarning` says if any value did
    not fit. Conversion to bool is ``!= 0``.

    Parameters
    ----------
    image : Image or array
        The input.
    dtype : dtype
        The new type.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.astype(np.array([0.4, 0.6, 254.5]), np.uint8).tolist()
    [0, 1, 254]
    """
    operand = Operand(image, axes)
    return operand.apply("astype", dtype=_options.type_name(dtype))


@overload
def bin(
    image: Image,
    factor: Sizes,
    method: Literal["mean", "sum", "max", "min"] = "mean",
    *,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def bin(
    image: NDArray[Any],
    factor: Sizes,
    method: Literal["mean", "sum", "max", "min"] = "mean",
    *,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def bin(
    image: OtherArray,
    factor: Sizes,
    method: Literal["mean", "sum", "max", "min"] = "mean",
    *,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def bin(
    image: Any,
    factor: Sizes,
    method: Literal["mean", "sum", "max", "min"] = "mean",
    *,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Combine each block of voxels into one. What is left over at the far edges is dropped.

    Parameters
    ----------
    image : Image or array
        The input.
    factor : float, tuple or dict
        A block's size: for every spatial axis, in array order, or by name, which may include ``t``.
    method : {"mean", "sum", "max", "min"}
        The result's type is that of `project`.
    unit : {"px", "um"}
        The unit of the factor. µm are rounded to whole pixels.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.bin(np.array([1, 2, 3, 5, 9]), 2).tolist()
    [1.5, 4.0]
    """
    operand = Operand(image, axes)
    return operand.apply("bin", factor=operand.sizes("factor", factor), method=method, unit=unit)


@overload
def black_tophat(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def black_tophat(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def black_tophat(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def black_tophat(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Keep small dark spots: the `closing` less the image, and never negative.

    The result has the input's type.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.black_tophat(np.array([5, 1, 5, 0, 0, 0]), 1).tolist()
    [0, 4, 0, 0, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "black_tophat",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def clear_border(
    labels: Image,
    *,
    along: Axes | None = None,
    margin: int = 0,
    invert: bool = False,
    axes: str | None = None,
) -> Image: ...
@overload
def clear_border(
    labels: NDArray[Any],
    *,
    along: Axes | None = None,
    margin: int = 0,
    invert: bool = False,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def clear_border(
    labels: OtherArray,
    *,
    along: Axes | None = None,
    margin: int = 0,
    invert: bool = False,
    axes: str | None = None,
) -> Any: ...
def clear_border(
    labels: Any,
    *,
    along: Axes | None = None,
    margin: int = 0,
    invert: bool = False,
    axes: str | None = None,
) -> Any:
    """Drop the objects that touch the image's border.

    Parameters
    ----------
    labels : Image or array
        The objects that stay keep their labels.
    along : str, int or sequence, optional
        The axes whose ends count, such as ``"yx"``. By default, every spatial axis longer than one.
    margin : int
        How many pixels beyond the outermost belong to the border.
    invert : bool
        Keep only the objects that touch it.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.clear_border(np.array([1, 1, 2, 0, 3])).tolist()
    [0, 0, 2, 0, 0]
    """
    operand = Operand(labels, axes)
    return operand.apply(
        "clear_border",
        along=_options.letters(operand, "along", along),
        margin=margin,
        invert=invert,
    )


@overload
def close_labels(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def close_labels(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def close_labels(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def close_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Fill the narrow gaps in each object, unless a higher label is near. No voxel loses its label.

    The image's edge is repeated.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball, a box or a boolean array, as in `median`.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.close_labels(np.array([1, 0, 1, 0, 2, 2]), 1).tolist()
    [1, 1, 1, 0, 2, 2]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "close_labels",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        unit=unit,
    )


@overload
def closing(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def closing(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def closing(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def closing(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Fill dark spots in which the footprint does not fit: a dilation, then an erosion.

    The result has the input's type.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.closing(np.array([5, 0, 5, 0, 0, 0]), 1).tolist()
    [5, 5, 5, 0, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "closing",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


def colocalize(
    a: Any,
    b: Any,
    labels: Any = None,
    *,
    threshold_a: float = 0,
    threshold_b: float = 0,
    axes: str | None = None,
) -> Columns:
    """Give Pearson's and Manders' coefficients of two images, as a whole or within each object.

    Parameters
    ----------
    a : Image or array
        The first image. Manders' coefficients need images whose background has been subtracted.
    b : Image or array
        The second image, of the same shape.
    labels : Image or array, optional
        The objects to judge one by one, or a mask. They may lack the images' ``t`` or ``c``.
    threshold_a : float
        The value above which `a` counts as present, for ``manders_b``.
    threshold_b : float
        The same for `b` and ``manders_a``.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    dict of ndarray
        A row for each timepoint and channel, or with labels for each object. ``pearson`` is the
        correlation. ``manders_a`` is the share of the sum of `a` that lies where `b` is above its
        threshold, and ``manders_b`` the reverse. ``overlap`` is Manders' overlap coefficient. One
        that is not defined, as for a constant image or one with NaN, is NaN.

    Examples
    --------
    >>> table = vm.colocalize(np.array([0, 1, 3]), np.array([0, 0, 5]))
    >>> table["pearson"].round(3), table["manders_a"], table["manders_b"]
    (array([0.945]), array([0.75]), array([1.]))
    """
    operand = Operand(a, axes)
    return operand.analyze(
        "colocalize",
        b=_options.alike(operand, b),
        labels=_options.repeated(operand, labels),
        threshold_a=threshold_a,
        threshold_b=threshold_b,
    )["coefficients"]


@overload
def convolve(
    image: Image,
    kernel: Any,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    method: Literal["auto", "direct", "fft"] = "auto",
    axes: str | None = None,
) -> Image: ...
@overload
def convolve(
    image: NDArray[Any],
    kernel: NDArray[Any],
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    method: Literal["auto", "direct", "fft"] = "auto",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def convolve(
    image: NDArray[Any],
    kernel: Image | OtherArray | Mapping[Any, Any],
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    method: Literal["auto", "direct", "fft"] = "auto",
    axes: str | None = None,
) -> Any: ...
@overload
def convolve(
    image: OtherArray,
    kernel: Any,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    method: Literal["auto", "direct", "fft"] = "auto",
    axes: str | None = None,
) -> Any: ...
def convolve(
    image: Any,
    kernel: Any,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    method: Literal["auto", "direct", "fft"] = "auto",
    axes: str | None = None,
) -> Any:
    """Convolve with any kernel.

    The result is NaN wherever a weight meets a voxel that is NaN or infinite, with an
    `AdjustmentWarning`.

    Parameters
    ----------
    image : Image or array
        Timepoints and channels are convolved separately, and with a 2D kernel each plane is.
    kernel : Image or array
        The weights, over the image's spatial axes. The centre is at ``n // 2``.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    method : {"auto", "direct", "fft"}
        ``"auto"`` sums directly up to 125 weights that are not zero. Direct sums are the same for
        every tiling; an FFT's rounding differs.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32, equal to SciPy's ``ndimage.convolve`` within 1e-5 of the largest input value times
        the sum of the weights' magnitudes.

    Examples
    --------
    >>> vm.convolve(np.array([0, 0, 10, 0, 0]), [1, 2, 3]).tolist()
    [0.0, 10.0, 20.0, 30.0, 0.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "convolve",
        kernel=_options.kernel(operand, "kernel", kernel),
        mode=mode,
        cval=cval,
        method=method,
    )


@overload
def correct_bleaching(
    image: Image,
    method: Literal["ratio", "exponential"] = "ratio",
    *,
    background: float | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def correct_bleaching(
    image: NDArray[Any],
    method: Literal["ratio", "exponential"] = "ratio",
    *,
    background: float | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def correct_bleaching(
    image: OtherArray,
    method: Literal["ratio", "exponential"] = "ratio",
    *,
    background: float | None = None,
    axes: str | None = None,
) -> Any: ...
def correct_bleaching(
    image: Any,
    method: Literal["ratio", "exponential"] = "ratio",
    *,
    background: float | None = None,
    axes: str | None = None,
) -> Any:
    """Scale each timepoint, so that every channel stays as bright as it starts.

    Parameters
    ----------
    image : Image or array
        It must have a ``t`` axis.
    method : {"ratio", "exponential"}
        ``ratio`` gives every timepoint the first one's mean. ``exponential`` undoes a decay that is
        fitted to the logarithms of the means, and so keeps real changes in brightness.
    background : float, optional
        The value that the camera gives without light. Only what lies above it is scaled. By default
        it is found for each channel, from how the movie fades.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> vm.correct_bleaching(np.array([[8, 4], [4, 2]]), axes="tx").tolist()
    [[8.0, 4.0], [8.0, 4.0]]
    """
    operand = Operand(image, axes)
    return operand.apply("correct_bleaching", method=method, background=background)


@overload
def correct_drift(
    stack: Image,
    drift: Drift | ArrayLike = "auto",
    *,
    cval: float | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def correct_drift(
    stack: NDArray[Any],
    drift: Drift | ArrayLike = "auto",
    *,
    cval: float | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def correct_drift(
    stack: OtherArray,
    drift: Drift | ArrayLike = "auto",
    *,
    cval: float | None = None,
    axes: str | None = None,
) -> Any: ...
def correct_drift(
    stack: Any,
    drift: Drift | ArrayLike = "auto",
    *,
    cval: float | None = None,
    axes: str | None = None,
) -> Any:
    """Move every frame back onto the first, and give float32.

    Interpolation is Catmull-Rom. What moves in from outside repeats the frame's edge, or is `cval`.

    Parameters
    ----------
    stack : Image or array
        A bare 3D array is ``tyx``. All channels and planes of a frame move together.
    drift : "auto", Drift or array
        The result of `estimate_drift`, or the (y, x) or (z, y, x) of each frame in pixels.
        ``"auto"`` estimates it with the defaults, when the result is computed.
    cval : float, optional
        The value for what a frame did not see, such as 0 or NaN. By default its edge is repeated,
        which spares eSRRF a step at the border.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> movie = np.array([[[0, 5, 0, 0]], [[0, 0, 5, 0]]])
    >>> vm.correct_drift(movie, [(0, 0), (0, 1)])[1].tolist()
    [[0.0, 5.0, 0.0, 0.0]]
    """
    operand = Operand(stack, axes)
    return operand.apply("correct_drift", drift=_options.drift(drift), cval=cval)


@overload
def correct_flat_field(
    image: Image, flat: Any, dark: Any = None, *, background: float = 0, axes: str | None = None
) -> Image: ...
@overload
def correct_flat_field(
    image: NDArray[Any],
    flat: NDArray[Any],
    dark: NDArray[Any] | None = None,
    *,
    background: float = 0,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def correct_flat_field(
    image: NDArray[Any],
    flat: Image | OtherArray | Mapping[Any, Any],
    dark: Any = None,
    *,
    background: float = 0,
    axes: str | None = None,
) -> Any: ...
@overload
def correct_flat_field(
    image: OtherArray,
    flat: Any,
    dark: Any = None,
    *,
    background: float = 0,
    axes: str | None = None,
) -> Any: ...
def correct_flat_field(
    image: Any, flat: Any, dark: Any = None, *, background: float = 0, axes: str | None = None
) -> Any:
    """Even out the illumination: ``(image - dark) * mean(flat - dark) / (flat - dark)``.

    The mean is taken for each channel of `flat`. Where `flat` is not above `dark`, the result is 0.

    Parameters
    ----------
    image : Image or array
        A plane, a stack or a movie.
    flat : Image or array
        An image of an even sample. It repeats along the axes that it lacks, as in `calculate`.
    dark : Image or array, optional
        An image taken without light, which repeats likewise.
    background : float
        The value that the camera gives without light, in place of `dark`.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> vm.correct_flat_field(np.array([10, 30]), np.array([100, 300])).round().tolist()
    [20.0, 20.0]
    """
    operand = Operand(image, axes)
    return _adapters.correct_flat_field(
        operand,
        flat=_options.repeated(operand, flat),
        dark=_options.repeated(operand, dark),
        background=background,
    )


@overload
def count_map(
    labels: Image,
    cell: Sizes,
    *,
    density: bool = False,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def count_map(
    labels: NDArray[Any],
    cell: Sizes,
    *,
    density: bool = False,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def count_map(
    labels: OtherArray,
    cell: Sizes,
    *,
    density: bool = False,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def count_map(
    labels: Any,
    cell: Sizes,
    *,
    density: bool = False,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Count the objects whose centroid lies in each cell of a grid.

    Parameters
    ----------
    labels : Image or array
        Each object counts once, so the map sums to their number.
    cell : float, tuple or dict
        The size of a cell. µm are rounded to whole pixels.
    density : bool
        Divide by each cell's area or volume in `unit`. The last cells may be smaller.
    unit : {"px", "um"}
        The unit of the cell and of the density.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        A pixel for each cell: uint32, or float32 for a density.

    Examples
    --------
    >>> vm.count_map(np.array([1, 2, 0, 3, 3, 3, 0]), 3).tolist()
    [2, 1, 0]
    """
    operand = Operand(labels, axes)
    return operand.apply("count_map", cell=operand.sizes("cell", cell), density=density, unit=unit)


@overload
def deconvolve(
    image: Image,
    psf: Any,
    iterations: int | None = None,
    *,
    method: Literal["rl", "biggs", "wiener_butterworth", "omw"] = "rl",
    background: float | Sequence[float] | Mapping[Any, float] = 0,
    psf_skewed: bool | None = None,
    wiener: float | None = None,
    halo: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def deconvolve(
    image: NDArray[Any],
    psf: NDArray[Any] | Literal["auto"],
    iterations: int | None = None,
    *,
    method: Literal["rl", "biggs", "wiener_butterworth", "omw"] = "rl",
    background: float | Sequence[float] | Mapping[Any, float] = 0,
    psf_skewed: bool | None = None,
    wiener: float | None = None,
    halo: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def deconvolve(
    image: NDArray[Any],
    psf: Image | OtherArray | Mapping[Any, Any],
    iterations: int | None = None,
    *,
    method: Literal["rl", "biggs", "wiener_butterworth", "omw"] = "rl",
    background: float | Sequence[float] | Mapping[Any, float] = 0,
    psf_skewed: bool | None = None,
    wiener: float | None = None,
    halo: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
@overload
def deconvolve(
    image: OtherArray,
    psf: Any,
    iterations: int | None = None,
    *,
    method: Literal["rl", "biggs", "wiener_butterworth", "omw"] = "rl",
    background: float | Sequence[float] | Mapping[Any, float] = 0,
    psf_skewed: bool | None = None,
    wiener: float | None = None,
    halo: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def deconvolve(
    image: Any,
    psf: Any,
    iterations: int | None = None,
    *,
    method: Literal["rl", "biggs", "wiener_butterworth", "omw"] = "rl",
    background: float | Sequence[float] | Mapping[Any, float] = 0,
    psf_skewed: bool | None = None,
    wiener: float | None = None,
    halo: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Undo a blur by Richardson-Lucy deconvolution, or one of its faster variants.

    The specimen is taken to go on beyond the image, so an even image stays even up to its faces.
    Voxels that are NaN or infinite are no data. They get the estimate that their neighbours give,
    with an `AdjustmentWarning`.

    Parameters
    ----------
    image : Image or array
        Timepoints and channels are deconvolved separately, and with a 2D PSF each plane is.
    psf : Image, array, list or dict
        The point spread function: one for all channels, or one for each, by name or index or else
        in order. It is centred on its bright core and normalised. If its spacing is known and
        differs from the data's, it is resampled, with a warning. ``"auto"`` is the
        `theoretical_psf` of the image's own optics.
    iterations : int, optional
        By default 10 for ``"rl"`` and ``"biggs"``, and 2 for the two Wiener methods.
    method : {"rl", "biggs", "wiener_butterworth", "omw"}
        Richardson-Lucy; with Biggs and Andrews's acceleration; or with a Wiener back projector that
        is cut off at the resolution limit, or at the edge of the OTF's support.
    background : float, list or dict
        The camera's offset, for all channels or for each. What falls below it becomes zero.
    psf_skewed : bool, optional
        For raw light-sheet data, unless the PSF has a geometry of its own: True for a sample scan
        like the data, and False for an objective scan or a computed PSF, which is then skewed.
    wiener : float, optional
        The regularisation of the two Wiener methods, 0.05 by default. Higher is smoother.
    halo : float, tuple or dict, optional
        How far tiles overlap, in `unit`. By default, far enough for tiles to be within 1e-3 of the
        whole.
    unit : {"px", "um"}
        The unit of the halo.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32, of the same shape.

    Examples
    --------
    >>> blurred = np.array([0, 0, 25, 50, 25, 0, 0])
    >>> vm.deconvolve(blurred, [1, 2, 1], 50).round().tolist()
    [0.0, 0.0, 0.0, 100.0, 0.0, 0.0, 0.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "deconvolve",
        psf=_options.kernels(operand, "psf", psf),
        iterations=iterations,
        method=method,
        background=background,
        psf_skewed=psf_skewed,
        wiener=wiener,
        halo=operand.sizes("halo", halo),
        unit=unit,
    )


def decorrelation(
    image: Any, *, channel: int | str | None = None, axes: str | None = None
) -> Resolution:
    """Measure the resolution of a single image, by decorrelation analysis.

    See Descloux, Grußmayer and Radenovic, Nature Methods 16, 918 (2019). A result of `esrrf` is
    checked against its movie, as in `frc`.

    Parameters
    ----------
    image : Image or array
        One plane.
    channel : int or str, optional
        The channel to use, if there are several.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> scene = vm.gaussian(rng.random((256, 256)), 2)
    >>> round(vm.decorrelation(rng.normal(scene, 0.01)).resolution)
    5
    """
    operand = Operand(image, axes)
    return _adapters.decorrelation(operand, channel=channel)


@overload
def deskew(
    image: Image,
    *,
    angle: float | None = None,
    step: float | None = None,
    pixel_size: float | None = None,
    skew: Literal["x", "y"] | None = None,
    reverse: bool | None = None,
    objective: bool | None = None,
    rotate: bool = True,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def deskew(
    image: NDArray[Any],
    *,
    angle: float | None = None,
    step: float | None = None,
    pixel_size: float | None = None,
    skew: Literal["x", "y"] | None = None,
    reverse: bool | None = None,
    objective: bool | None = None,
    rotate: bool = True,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def deskew(
    image: OtherArray,
    *,
    angle: float | None = None,
    step: float | None = None,
    pixel_size: float | None = None,
    skew: Literal["x", "y"] | None = None,
    reverse: bool | None = None,
    objective: bool | None = None,
    rotate: bool = True,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any: ...
def deskew(
    image: Any,
    *,
    angle: float | None = None,
    step: float | None = None,
    pixel_size: float | None = None,
    skew: Literal["x", "y"] | None = None,
    reverse: bool | None = None,
    objective: bool | None = None,
    rotate: bool = True,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any:
    """Deskew a light-sheet stack.

    What is left out comes from the image's geometry and spacing, and is never guessed. A crop or a
    projection of a lazy result computes only what it needs.

    Parameters
    ----------
    image : Image or array
        The raw stack, with the scan along ``z``.
    angle : float, optional
        Degrees between the sheet and the coverslip, up to 90.
    step : float, optional
        How far the stage moves between planes, in µm.
    pixel_size : float, optional
        The camera's pixel in the sample, in µm.
    skew : {"x", "y"}, optional
        The camera axis that runs up the sheet.
    reverse : bool, optional
        Whether the planes were taken in the opposite order.
    objective : bool, optional
        Whether the objective moved in place of the sample, so that the planes have no shear.
    rotate : bool
        True gives the view from the coverslip in cubic voxels, by orthogonal interpolation, with
        pyclesperanto's shape and orientation. False undoes only the shear, as pycudadecon does.
    cval : float
        The value where there is no data.
    dtype : dtype, optional
        The result's type; the input's by default. Interpolation is in float32.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> raw = np.ones((40, 8, 20), np.uint16)
    >>> vm.deskew(raw, angle=30, step=0.3, pixel_size=0.15, skew="x").shape
    (10, 8, 97)
    """
    operand = Operand(image, axes)
    return operand.apply(
        "deskew",
        angle=angle,
        step=step,
        pixel_size=pixel_size,
        skew=skew,
        reverse=reverse,
        objective=objective,
        rotate=rotate,
        cval=cval,
        dtype=_options.type_name(dtype),
    )


@overload
def destripe(
    image: Image,
    *,
    angle: float | None = None,
    width: float | None = None,
    background: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def destripe(
    image: NDArray[Any],
    *,
    angle: float | None = None,
    width: float | None = None,
    background: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def destripe(
    image: OtherArray,
    *,
    angle: float | None = None,
    width: float | None = None,
    background: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def destripe(
    image: Any,
    *,
    angle: float | None = None,
    width: float | None = None,
    background: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Remove the shadows that a light sheet draws through each plane.

    Parameters
    ----------
    image : Image or array
        Intensities, with planes of at least 64 by 64 pixels.
    angle : float, optional
        The stripes' direction, in degrees anticlockwise from x: 0 along rows, and 90 along columns.
        By default it is measured in a few planes.
    width : float, optional
        The widest shadow; 64 pixels by default. Wider ones cost more of the specimen's own
        unevenness.
    background : float
        The value that the camera gives without light.
    unit : {"px", "um"}
        The unit of the width.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> striped = np.full((100, 300), 1000.0)
    >>> striped[50] = 600
    >>> bool(vm.destripe(striped)[50].min() > 950)
    True
    """
    operand = Operand(image, axes)
    return operand.apply("destripe", angle=angle, width=width, background=background, unit=unit)


def detect_spots(
    image: Any,
    sigma: Sizes | None = None,
    *,
    threshold: float | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Columns:
    """Find bright spots, such as single molecules, and locate them to a fraction of a pixel.

    Spots are the peaks of a Laplacian of Gaussian. Each is fitted with a Gaussian on an even
    background, together with its close neighbours.

    Parameters
    ----------
    image : Image or array
        Each timepoint and channel is searched by itself, with its own size and threshold.
    sigma : float, tuple or dict, optional
        The standard deviation of a spot. By default it is measured on the spots themselves. Zero
        along z searches each plane by itself.
    threshold : float, optional
        The score to exceed, which is about a spot's height above its background. By default it lies
        above the noise, and in the valley between faint clutter and spots if there is one. Each
        spot must then also stand out from the noise around it.
    unit : {"px", "um"}
        The unit of the sigma and of the table. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    dict of ndarray
        A row for each spot: ``t`` and ``c`` if the image has those axes; ``z``, ``y`` and ``x``,
        from the centre of the first pixel; ``intensity``, its sum above the ``background``;
        ``score``, which the threshold applies to; ``uncertainty``, the standard error of ``y`` and
        of ``x``; and the ``sigma`` that was used. A stack also has ``uncertainty_z`` and
        ``sigma_z``.

    Examples
    --------
    >>> y, x = np.mgrid[:32, :32]
    >>> image = 100 + 500 * np.exp(-((y - 10.3) ** 2 + (x - 20.6) ** 2) / 4)
    >>> spots = vm.detect_spots(image)
    >>> spots["y"].round(2), spots["x"].round(2)
    (array([10.3]), array([20.6]))
    """
    operand = Operand(image, axes)
    return operand.analyze(
        "detect_spots", sigma=operand.sizes("sigma", sigma), threshold=threshold, unit=unit
    )["spots"]


@overload
def difference_of_gaussians(
    image: Image,
    low_sigma: Sizes,
    high_sigma: Sizes | None = None,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def difference_of_gaussians(
    image: NDArray[Any],
    low_sigma: Sizes,
    high_sigma: Sizes | None = None,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def difference_of_gaussians(
    image: OtherArray,
    low_sigma: Sizes,
    high_sigma: Sizes | None = None,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def difference_of_gaussians(
    image: Any,
    low_sigma: Sizes,
    high_sigma: Sizes | None = None,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Keep features between two sizes: a narrow Gaussian blur less a wide one.

    Parameters
    ----------
    image : Image or array
        The input.
    low_sigma : float, tuple or dict
        The narrow blur's standard deviation.
    high_sigma : float, tuple or dict, optional
        The wide blur's, by default 1.6 times the narrow one's.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    truncate : float
        The kernel ends at this many sigmas.
    unit : {"px", "um"}
        The unit of the sizes. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> int(vm.difference_of_gaussians(np.array([7, 7, 7, 50, 7, 7, 7]), 1).argmax())
    3
    """
    operand = Operand(image, axes)
    return operand.apply(
        "difference_of_gaussians",
        low_sigma=operand.sizes("low_sigma", low_sigma),
        high_sigma=operand.sizes("high_sigma", high_sigma),
        mode=mode,
        cval=cval,
        truncate=truncate,
        unit=unit,
    )


@overload
def dilate_labels(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def dilate_labels(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def dilate_labels(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def dilate_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Grow objects into the background. Where several reach, the highest label wins.

    To give each voxel to the nearest object instead, use `expand_labels`. The image's edge is
    repeated.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball, a box or a boolean array, as in `median`.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.dilate_labels(np.array([0, 1, 0, 2, 0, 0]), 1).tolist()
    [1, 1, 2, 2, 2, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "dilate_labels",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        unit=unit,
    )


@overload
def dilation(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def dilation(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def dilation(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def dilation(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Grow bright regions, as SciPy's ``grey_dilation`` does: the footprint is mirrored.

    The result has the input's type.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.dilation(np.array([0, 0, 5, 0, 0]), 1).tolist()
    [0, 5, 5, 5, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "dilation",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def distance_transform(
    mask: Image,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def distance_transform(
    mask: NDArray[Any],
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def distance_transform(
    mask: OtherArray,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def distance_transform(
    mask: Any,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Give each voxel's exact Euclidean distance to the nearest that is zero, as float32.

    This equals SciPy's `distance_transform_edt`, except that a volume with no zero is infinite.

    Parameters
    ----------
    mask : Image or array
        What lies beyond its border does not count as zero.
    sampling : float, tuple or dict, optional
        The distance between neighbours along each spatial axis; 1 by default.
    unit : {"px", "um"}
        ``"um"`` takes the sampling from the image's spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.distance_transform(np.array([[0, 1], [1, 1]]), sampling=(3, 4)).tolist()
    [[0.0, 4.0], [3.0, 5.0]]
    """
    operand = Operand(mask, axes)
    return operand.apply(
        "distance_transform", sampling=operand.sizes("sampling", sampling), unit=unit
    )


@overload
def erode_labels(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def erode_labels(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def erode_labels(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def erode_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Shrink each object, away from the background and from its neighbours.

    The image's edge is repeated.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball, a box or a boolean array, as in `median`.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.erode_labels(np.array([1, 1, 2, 2, 2, 0]), 1).tolist()
    [1, 0, 0, 2, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "erode_labels",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        unit=unit,
    )


@overload
def erosion(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def erosion(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def erosion(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def erosion(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Shrink bright regions, as SciPy's ``grey_erosion`` does. A box of any size costs the same.

    The result has the input's type.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.erosion(np.array([0, 5, 5, 5, 0]), 1).tolist()
    [0, 0, 5, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "erosion",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


def error_map(
    reconstruction: Any,
    reference: Any,
    *,
    channel: int | str | None = None,
    axes: str | None = None,
) -> ErrorMap:
    """Find where a reconstruction disagrees with the raw image, and score it by RSP and RSE.

    The reconstruction is blurred and rescaled to fit the enlarged reference as well as it can
    (Culley et al., Nature Methods 15, 263, 2018).

    Parameters
    ----------
    reconstruction : Image or array
        One plane, whose shape is a whole multiple of the reference's.
    reference : Image or array
        The raw movie, which is averaged, or one widefield image.
    channel : int or str, optional
        The channel to use, if there are several.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> sharp = np.random.default_rng(0).random((64, 64))
    >>> fit = vm.error_map(sharp, vm.gaussian(sharp, 2, mode="reflect"))
    >>> round(fit.rsp, 3), round(fit.sigma, 2)
    (1.0, 2.0)
    """
    operand = Operand(reconstruction, axes)
    return _adapters.error_map(
        operand, reference=_options.independent(operand, reference), channel=channel
    )


@overload
def esrrf(
    stack: Image,
    *,
    magnification: int = 5,
    radius: float = 1.5,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    drift: Drift | ArrayLike | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> Image: ...
@overload
def esrrf(
    stack: NDArray[Any],
    *,
    magnification: int = 5,
    radius: float = 1.5,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    drift: Drift | ArrayLike | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def esrrf(
    stack: OtherArray,
    *,
    magnification: int = 5,
    radius: float = 1.5,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    drift: Drift | ArrayLike | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> Any: ...
def esrrf(
    stack: Any,
    *,
    magnification: int = 5,
    radius: float = 1.5,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    drift: Drift | ArrayLike | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> Any:
    """Make a super-resolved float32 image from a movie of fluctuating emitters.

    Each frame becomes a map of how well its intensity gradients converge on each point of a finer
    grid, and the maps are combined over time (Laine et al., Nature Methods 20, 1949, 2023).

    Parameters
    ----------
    stack : Image or array
        A bare 3D array is ``tyx``, and a 2D one is a single frame. Channels and planes are
        reconstructed apart.
    magnification : int
        Output pixels per input pixel along y and x, from 1 to 10.
    radius : float
        How far gradients count, in input pixels, from 0.5 to 10. Start near half the PSF's width.
    sensitivity : float
        The power of the convergence, from 1 to 16. Higher is sharper and less faithful.
    intensity_weighting : bool
        Multiply the convergence by the frame's intensity.
    temporal : {"avg", "var", "std", "tac2"}
        The mean, the variance, its root, or the covariance of each frame with the next, which is
        signed. All but the mean are zero for a last timepoint of one frame.
    frames_per_timepoint : int, optional
        Gives a time series, whose last timepoint may have fewer frames. By default all frames make
        one image, without a ``t`` axis.
    rolling_step : int, optional
        Frames from one timepoint's start to the next's. By default timepoints do not overlap.
    drift : "auto", Drift or array, optional
        Drift to take out of the frames first, as `correct_drift` does.
    pattern_correction : bool
        Even out the grid that the camera's pixels leave. This needs all of the result, even for a
        slice of it. A field of so few emitters that the grid cannot be measured is left as it is.
    variant : {"centred", "nanopyx"}
        ``centred`` leaves emitters where they are and keeps intensity. ``nanopyx`` gives NanoPyx's
        numbers, with its shift, its blank border and its rescaling to a mean of 1.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> movie = np.zeros((10, 9, 9))
    >>> movie[::2, 3:6, 3:6] = np.outer([1, 2, 1], [1, 2, 1])
    >>> image = vm.esrrf(movie, magnification=3)
    >>> image.shape, divmod(int(image.argmax()), 27)
    ((27, 27), (13, 13))
    """
    operand = Operand(stack, axes, usual_axes="tyx")
    return operand.apply(
        "esrrf",
        magnification=magnification,
        radius=radius,
        sensitivity=sensitivity,
        intensity_weighting=intensity_weighting,
        temporal=temporal,
        frames_per_timepoint=frames_per_timepoint,
        rolling_step=rolling_step,
        drift=_options.drift(drift),
        pattern_correction=pattern_correction,
        variant=variant,
    )


@overload
def esrrf_3d(
    stack: Image,
    *,
    magnification: int = 2,
    magnification_z: int = 2,
    radius: float = 1.5,
    psf_ratio: float = 2.8,
    voxel_ratio: float | None = None,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> Image: ...
@overload
def esrrf_3d(
    stack: NDArray[Any],
    *,
    magnification: int = 2,
    magnification_z: int = 2,
    radius: float = 1.5,
    psf_ratio: float = 2.8,
    voxel_ratio: float | None = None,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def esrrf_3d(
    stack: OtherArray,
    *,
    magnification: int = 2,
    magnification_z: int = 2,
    radius: float = 1.5,
    psf_ratio: float = 2.8,
    voxel_ratio: float | None = None,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> Any: ...
def esrrf_3d(
    stack: Any,
    *,
    magnification: int = 2,
    magnification_z: int = 2,
    radius: float = 1.5,
    psf_ratio: float = 2.8,
    voxel_ratio: float | None = None,
    sensitivity: float = 1,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    frames_per_timepoint: int | None = None,
    rolling_step: int | None = None,
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    axes: str | None = None,
) -> Any:
    """Make a super-resolved float32 volume from a movie whose planes were recorded at once.

    Parameters
    ----------
    stack : Image or array
        A bare 4D array is ``tzyx``, and a 3D one is a single frame.
    magnification : int
        Output pixels per input pixel along y and x, from 1 to 10.
    magnification_z : int
        Output planes per input plane, from 1 to 10.
    radius : float
        In input pixels, from 0.5 to 5. Along z it is ``radius * psf_ratio / voxel_ratio`` planes.
    psf_ratio : float
        The PSF's length along z over its width.
    voxel_ratio : float, optional
        The distance between planes over the pixel size. By default it comes from the image's
        spacing, and is 4 without one.
    sensitivity : float
        The power of the convergence, from 1 to 16. Higher is sharper and less faithful.
    intensity_weighting : bool
        Multiply the convergence by the frame's intensity.
    temporal : {"avg", "var", "std", "tac2"}
        The mean, the variance, its root, or the covariance of each frame with the next, which is
        signed. All but the mean are zero for a last timepoint of one frame.
    frames_per_timepoint : int, optional
        Gives a time series, whose last timepoint may have fewer frames. By default all frames make
        one image, without a ``t`` axis.
    rolling_step : int, optional
        Frames from one timepoint's start to the next's. By default timepoints do not overlap.
    pattern_correction : bool
        Even out the grid that the camera's pixels leave. This needs all of the result, even for a
        slice of it. A field of so few emitters that the grid cannot be measured is left as it is.
    variant : {"centred", "nanopyx"}
        ``centred`` leaves emitters where they are and keeps intensity. ``nanopyx`` gives NanoPyx's
        numbers, with its shift, its blank border and its rescaling to a mean of 1.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.esrrf_3d(np.ones((10, 5, 16, 16)), magnification=4).shape
    (10, 64, 64)
    """
    operand = Operand(stack, axes, usual_axes="tzyx")
    return operand.apply(
        "esrrf_3d",
        magnification=magnification,
        magnification_z=magnification_z,
        radius=radius,
        psf_ratio=psf_ratio,
        voxel_ratio=voxel_ratio,
        sensitivity=sensitivity,
        intensity_weighting=intensity_weighting,
        temporal=temporal,
        frames_per_timepoint=frames_per_timepoint,
        rolling_step=rolling_step,
        pattern_correction=pattern_correction,
        variant=variant,
    )


def esrrf_sweep(
    stack: Any,
    *,
    radii: float | Sequence[float] = (1.0, 1.5, 2.0, 2.5, 3.0),
    sensitivities: float | Sequence[float] = (1.0, 2.0, 3.0, 4.0),
    resolution: Literal["frc", "decorrelation"] = "frc",
    magnification: int = 5,
    intensity_weighting: bool = True,
    temporal: Literal["avg", "var", "std", "tac2"] = "avg",
    pattern_correction: bool = True,
    variant: Literal["centred", "nanopyx"] = "centred",
    drift: Drift | ArrayLike | None = None,
    channel: int | str | None = None,
    axes: str | None = None,
) -> Sweep:
    """Reconstruct with every radius and sensitivity, and choose the pair that gives the best image.

    Known filaments are simulated with the blinking, noise and fixed pattern of the movie, and the
    pair whose reconstruction of them is most like the truth wins. The table also has each pair's
    RSP, resolution and QnR (Laine et al., Nature Methods 20, 1949, 2023).

    Parameters
    ----------
    stack : Image or array
        A bare 3D array is ``tyx``.
    radii : sequence of float
        Up to 16 radii to try, in pixels.
    sensitivities : sequence of float
        Up to 16 sensitivities to try. Those of one radius share their passes over the movie.
    resolution : {"frc", "decorrelation"}
        How resolution is measured. ``frc`` compares the even frames with the odd ones.
    magnification : int
        Output pixels per input pixel along y and x, from 1 to 10.
    intensity_weighting : bool
        Multiply the convergence by the frame's intensity.
    temporal : {"avg", "var", "std", "tac2"}
        The mean, the variance, its root, or the covariance of each frame with the next, which is
        signed. All but the mean are zero for a last timepoint of one frame.
    pattern_correction : bool
        Even out the grid that the camera's pixels leave. This needs all of the result, even for a
        slice of it. A field of so few emitters that the grid cannot be measured is left as it is.
    variant : {"centred", "nanopyx"}
        ``centred`` leaves emitters where they are and keeps intensity. ``nanopyx`` gives NanoPyx's
        numbers, with its shift, its blank border and its rescaling to a mean of 1.
    drift : "auto", Drift or array, optional
        Drift to take out of the frames first, as `correct_drift` does.
    channel : int or str, optional
        The channel to use, if there are several.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> blinks = np.random.default_rng(0).random((20, 32, 32)) < 0.2 * np.eye(32)
    >>> movie = np.random.default_rng(1).poisson(500 * vm.gaussian(blinks, (0, 1, 1)) + 20)
    >>> sweep = vm.esrrf_sweep(movie, radii=[1.5, 2], sensitivities=[1, 2])
    >>> sweep.table["radius"].tolist(), sweep.table["sensitivity"].tolist()
    ([1.5, 1.5, 2.0, 2.0], [1.0, 2.0, 1.0, 2.0])
    """
    operand = Operand(stack, axes)
    return _adapters.esrrf_sweep(
        operand,
        radii=radii,
        sensitivities=sensitivities,
        resolution=resolution,
        magnification=magnification,
        intensity_weighting=intensity_weighting,
        temporal=temporal,
        pattern_correction=pattern_correction,
        variant=variant,
        drift=_options.drift(drift),
        channel=channel,
    )


def estimate_drift(
    stack: Any,
    *,
    frames_per_block: int | None = None,
    reference: Literal["redundant", "previous", "first"] = "redundant",
    max_drift: float | None = None,
    channel: int | str | None = None,
    axes: str | None = None,
) -> Drift:
    """Measure how far the sample has moved in each frame, to a fraction of a pixel.

    The movie may be of any length. The means of blocks of frames are cross-correlated (Wang et al.,
    Optics Express 22, 15982, 2014), and a smooth curve through the blocks' positions gives each
    frame's.

    Parameters
    ----------
    stack : Image or array
        A bare 3D array is ``tyx``. Planes along ``z`` are averaged, after deskewing if the image is
        a raw light-sheet stack. With 16 planes or more, the view from the side gives the drift
        along ``z``.
    frames_per_block : int, optional
        Enough for the blinking to average out, and at most half of the movie. By default, long
        blocks for a slow drift, and the shortest that can be registered if there are jumps.
    reference : {"redundant", "previous", "first"}
        What each block is compared with. ``redundant`` takes several earlier blocks, and drops
        comparisons that disagree. ``previous`` suits a sample that changes.
    max_drift : float, optional
        The most pixels between blocks that are compared. Give it for a periodic sample.
    channel : int or str, optional
        The channel to follow; by default the mean of all.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> scene = vm.gaussian(np.random.default_rng(0).random((64, 64)), 1)
    >>> movie = np.stack([scene, np.roll(scene, (2, -3), (0, 1))])
    >>> vm.estimate_drift(movie).shifts[1].round(1).tolist()
    [2.0, -3.0]
    """
    operand = Operand(stack, axes)
    return _adapters.estimate_drift(
        operand,
        frames_per_block=frames_per_block,
        reference=reference,
        max_drift=max_drift,
        channel=channel,
    )


@overload
def expand_labels(
    labels: Image,
    distance: float | None = None,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def expand_labels(
    labels: NDArray[Any],
    distance: float | None = None,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def expand_labels(
    labels: OtherArray,
    distance: float | None = None,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def expand_labels(
    labels: Any,
    distance: float | None = None,
    *,
    sampling: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Give each background voxel the nearest label within a distance, as scikit-image does.

    Parameters
    ----------
    labels : Image or array
        Integers, with zero as the background. The result has the same type.
    distance : float, optional
        The Euclidean distance up to which labels grow. By default one pixel along the finest axis,
        whatever the unit, or 1 with `sampling`.
    sampling : float, tuple or dict, optional
        The distance between neighbours along each spatial axis; 1 by default.
    unit : {"px", "um"}
        ``"um"`` takes the sampling from the image's spacing, and `distance` in µm.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.expand_labels(np.array([0, 0, 0, 5, 0, 0, 7]), 2).tolist()
    [0, 5, 5, 5, 5, 7, 7]
    """
    operand = Operand(labels, axes)
    return operand.apply(
        "expand_labels", distance=distance, sampling=operand.sizes("sampling", sampling), unit=unit
    )


@overload
def fill_empty(image: Image, value: float = 0, *, axes: str | None = None) -> Image: ...
@overload
def fill_empty(
    image: NDArray[Any], value: float = 0, *, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def fill_empty(image: OtherArray, value: float = 0, *, axes: str | None = None) -> Any: ...
def fill_empty(image: Any, value: float = 0, *, axes: str | None = None) -> Any:
    """Give the empty corners a value, which counts as data from then on.

    Parameters
    ----------
    image : Image or array
        The input.
    value : float
        The value to give.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> turned = vm.rotate(vm.lazy(np.ones((3, 3))), 45)
    >>> bool(vm.has_data(vm.fill_empty(turned, 7)).compute().all())
    True
    """
    operand = Operand(image, axes)
    return operand.apply("fill_empty", value=value)


@overload
def fill_holes(mask: Image, *, connectivity: int = 1, axes: str | None = None) -> Image: ...
@overload
def fill_holes(
    mask: NDArray[Any], *, connectivity: int = 1, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def fill_holes(mask: OtherArray, *, connectivity: int = 1, axes: str | None = None) -> Any: ...
def fill_holes(mask: Any, *, connectivity: int = 1, axes: str | None = None) -> Any:
    """Fill the background that has no path to the border, as SciPy's `binary_fill_holes` does.

    Parameters
    ----------
    mask : Image or array
        A mask gives a boolean mask. Integer labels keep their numbers and type: a hole takes the
        label that surrounds it, and a gap between objects stays. Of integers, only a NumPy array
        that holds just 0 and 1, or 0 and 255 in uint8, and is not uint32, counts as a mask.
    connectivity : int
        Along how many axes at once a path through the background may step.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.fill_holes(np.array([0, 1, 0, 0, 1, 0])).tolist()
    [False, True, True, True, True, False]
    >>> vm.fill_holes(np.array([0, 7, 0, 7, 0, 9])).tolist()
    [0, 7, 7, 7, 0, 9]
    """
    operand = Operand(mask, axes)
    return _adapters.fill_holes(operand, connectivity=connectivity)


@overload
def filter_labels(
    labels: Image,
    by: str = "area",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    invert: bool = False,
    intensity: Any = None,
    table: Any = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Image: ...
@overload
def filter_labels(
    labels: NDArray[Any],
    by: str = "area",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    invert: bool = False,
    intensity: NDArray[Any] | None = None,
    table: Any = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def filter_labels(
    labels: NDArray[Any],
    by: str = "area",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    invert: bool = False,
    intensity: Image | OtherArray | Mapping[Any, Any],
    table: Any = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Any: ...
@overload
def filter_labels(
    labels: OtherArray,
    by: str = "area",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    invert: bool = False,
    intensity: Any = None,
    table: Any = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Any: ...
def filter_labels(
    labels: Any,
    by: str = "area",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    invert: bool = False,
    intensity: Any = None,
    table: Any = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Any:
    """Keep the objects whose size, or any other measurement, lies within limits.

    Parameters
    ----------
    labels : Image or array
        The objects that stay keep their labels; `relabel` closes the gaps.
    by : str
        A column of `measure`, or of `table`.
    at_least : float, optional
        The lowest value to keep. NaN lies within no limits.
    at_most : float, optional
        The highest value to keep.
    invert : bool
        Drop the objects within the limits instead.
    intensity : Image or array, optional
        The values to measure within each object, as in `measure`.
    table : dict of columns or data frame, optional
        Your own values, with the columns ``label`` and, for several volumes, ``t`` and ``c``.
        Nothing is then measured, and objects without a row are dropped.
    unit : {"px", "um"}
        The unit of lengths, areas and positions. µm use the labels' spacing. Bounding boxes stay
        indices.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.
    intensity_axes : str, optional
        The same for `intensity`. By default it has the axes of `labels`, and one more dimension at
        either end is channels.

    Examples
    --------
    >>> vm.filter_labels(np.array([1, 0, 2, 2, 3, 3, 3]), at_least=2).tolist()
    [0, 0, 2, 2, 3, 3, 3]
    """
    operand = Operand(labels, axes)
    return _adapters.filter_labels(
        operand,
        by=by,
        at_least=at_least,
        at_most=at_most,
        invert=invert,
        intensity=_options.intensity(operand, intensity, intensity_axes),
        table=_options.table(table),
        unit=unit,
        order=_options.axis_order(operand),
    )


@overload
def flip(image: Image, axis: Axes, *, axes: str | None = None) -> Image: ...
@overload
def flip(image: NDArray[Any], axis: Axes, *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def flip(image: OtherArray, axis: Axes, *, axes: str | None = None) -> Any: ...
def flip(image: Any, axis: Axes, *, axes: str | None = None) -> Any:
    """Reverse the order along one or more axes.

    Parameters
    ----------
    image : Image or array
        The input.
    axis : str, int or sequence
        One or more axes.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.flip(np.array([[1, 2], [3, 4]]), "x").tolist()
    [[2, 1], [4, 3]]
    """
    operand = Operand(image, axes)
    return _adapters.flip(operand, axis=_options.letters(operand, "axis", axis))


@overload
def flows_to_labels(
    flows: Image,
    probability: Any = None,
    *,
    threshold: float = 0,
    max_flow_error: float | None = None,
    min_size: int = 15,
    max_share: float = 0.4,
    steps: int = 200,
    axes: str | None = None,
) -> Image: ...
@overload
def flows_to_labels(
    flows: NDArray[Any],
    probability: NDArray[Any] | None = None,
    *,
    threshold: float = 0,
    max_flow_error: float | None = None,
    min_size: int = 15,
    max_share: float = 0.4,
    steps: int = 200,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def flows_to_labels(
    flows: NDArray[Any],
    probability: Image | OtherArray | Mapping[Any, Any],
    *,
    threshold: float = 0,
    max_flow_error: float | None = None,
    min_size: int = 15,
    max_share: float = 0.4,
    steps: int = 200,
    axes: str | None = None,
) -> Any: ...
@overload
def flows_to_labels(
    flows: OtherArray,
    probability: Any = None,
    *,
    threshold: float = 0,
    max_flow_error: float | None = None,
    min_size: int = 15,
    max_share: float = 0.4,
    steps: int = 200,
    axes: str | None = None,
) -> Any: ...
def flows_to_labels(
    flows: Any,
    probability: Any = None,
    *,
    threshold: float = 0,
    max_flow_error: float | None = None,
    min_size: int = 15,
    max_share: float = 0.4,
    steps: int = 200,
    axes: str | None = None,
) -> Any:
    """Turn the flows of a Cellpose network into labels.

    Each voxel of the foreground follows the flows, and those that end together are an object.
    Labels count from 1 in the order of their first voxels, and start again in each timepoint.

    Parameters
    ----------
    flows : Image or array
        The components along ``c``: (y, x) for a plane, or (z, y, x) for a volume. They are as the
        network gives them, about 5 long. NaN counts as no flow.
    probability : Image or array, optional
        The network's logit for lying in a cell. By default it is the last channel of the flows.
    threshold : float
        The foreground is where `probability` is above this.
    max_flow_error : float, optional
        In a plane, an object is dropped if the mean squared difference between its flows and those
        that its shape implies is above this, 0.4 by default. Zero keeps all. Volumes have no such
        test.
    min_size : int
        Objects with fewer voxels are dropped.
    max_share : float
        Objects that fill more than this share of the image are dropped.
    steps : int
        How many steps each voxel takes. A step is about one voxel long.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        uint32, without the axis ``c``.

    Examples
    --------
    >>> offsets = np.mgrid[-10:11, -10:11]
    >>> radius = np.hypot(*offsets)
    >>> labels = vm.flows_to_labels(-5 * offsets / np.maximum(radius, 1), 6 - radius)
    >>> int(labels.max()), int(labels.sum())
    (1, 109)
    """
    operand = Operand(flows, axes, usual_axes="cyx czyx")
    return operand.apply(
        "flows_to_labels",
        probability=_options.without_channels(operand, probability),
        threshold=threshold,
        max_flow_error=max_flow_error,
        min_size=min_size,
        max_share=max_share,
        steps=steps,
    )


def frc(
    image: Any, other: Any, *, channel: int | str | None = None, axes: str | None = None
) -> Resolution:
    """Measure resolution by Fourier ring correlation, with the threshold 1/7.

    See Nieuwenhuizen et al., Nature Methods 10, 557 (2013). For results of `esrrf`, the figure is
    never finer than the closest pair of lines that it separates with the blinking of their movie.
    Without a specimen, or without blinking, the figure is NaN and ``reason`` says why.

    Parameters
    ----------
    image : Image or array
        One plane, such as the reconstruction from the even frames.
    other : Image or array
        A plane of the same shape that shows the same scene with independent noise, such as the
        reconstruction from the odd frames.
    channel : int or str, optional
        The channel to use, if there are several.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> scene = vm.gaussian(rng.random((256, 256)), 2)
    >>> round(vm.frc(rng.normal(scene, 0.01), rng.normal(scene, 0.01)).resolution)
    4
    """
    operand = Operand(image, axes)
    return _adapters.frc(operand, other=_options.alike(operand, other), channel=channel)


@overload
def gaussian(
    image: Image,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def gaussian(
    image: NDArray[Any],
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def gaussian(
    image: OtherArray,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def gaussian(
    image: Any,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Blur with a Gaussian.

    Parameters
    ----------
    image : Image or array
        Timepoints and channels are blurred separately.
    sigma : float, tuple or dict
        The standard deviation. Zero switches an axis off.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    truncate : float
        The kernel ends at this many sigmas.
    unit : {"px", "um"}
        The unit of the sizes. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32, equal to SciPy's ``gaussian_filter`` within 1e-5 of the largest input value.

    Examples
    --------
    >>> spike = np.array([0, 0, 100, 0, 0], dtype=np.uint8)
    >>> vm.gaussian(spike, 1).round().tolist()
    [5.0, 24.0, 40.0, 24.0, 5.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "gaussian",
        sigma=operand.sizes("sigma", sigma),
        mode=mode,
        cval=cval,
        truncate=truncate,
        unit=unit,
    )


@overload
def gradient_magnitude(
    image: Image,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def gradient_magnitude(
    image: NDArray[Any],
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def gradient_magnitude(
    image: OtherArray,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def gradient_magnitude(
    image: Any,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Give the steepness of a Gaussian blur, which is high at edges.

    Parameters
    ----------
    image : Image or array
        The input.
    sigma : float, tuple or dict
        The standard deviation. Zero switches an axis off.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    truncate : float
        The kernel ends at this many sigmas.
    unit : {"px", "um"}
        The unit of the sigma. With µm, the slope is per µm too.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32. In pixels, it equals SciPy's ``gaussian_gradient_magnitude`` within 1e-5 of the
        largest input value. SciPy's differs where a sigma is zero, and for a `cval` other than
        zero, which it applies to each axis anew.

    Examples
    --------
    >>> vm.gradient_magnitude(3 * np.arange(20), 1)[8:12].round(2).tolist()
    [3.0, 3.0, 3.0, 3.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "gradient_magnitude",
        sigma=operand.sizes("sigma", sigma),
        mode=mode,
        cval=cval,
        truncate=truncate,
        unit=unit,
    )


@overload
def grow_cells(
    nuclei: Image,
    guide: Any,
    stain: Literal["membrane", "cytoplasm"] = "membrane",
    *,
    distance: float | None = None,
    sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def grow_cells(
    nuclei: NDArray[Any],
    guide: NDArray[Any],
    stain: Literal["membrane", "cytoplasm"] = "membrane",
    *,
    distance: float | None = None,
    sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def grow_cells(
    nuclei: NDArray[Any],
    guide: Image | OtherArray | Mapping[Any, Any],
    stain: Literal["membrane", "cytoplasm"] = "membrane",
    *,
    distance: float | None = None,
    sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
@overload
def grow_cells(
    nuclei: OtherArray,
    guide: Any,
    stain: Literal["membrane", "cytoplasm"] = "membrane",
    *,
    distance: float | None = None,
    sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def grow_cells(
    nuclei: Any,
    guide: Any,
    stain: Literal["membrane", "cytoplasm"] = "membrane",
    *,
    distance: float | None = None,
    sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Grow a cell around each nucleus, along a stain of the membranes or of the cytoplasm.

    A cell holds its nucleus and has its label, in uint32. With membranes, cells meet on the bright
    ridges between nuclei, as in `watershed`, and fill the image unless `distance` limits them. With
    cytoplasm, they share what lies above Li's threshold, as in `masked_voronoi`.

    Parameters
    ----------
    nuclei : Image or array
        Integer labels, such as those of `segment_nuclei`.
    guide : Image or array
        The stain, of the same shape.
    stain : {"membrane", "cytoplasm"}
        What the guide shows.
    distance : float, optional
        How far a cell may reach beyond the nearest nucleus. Pixels are those of the finest axis.
    sigma : float, tuple or dict, optional
        The blur of the guide. By default 1 pixel along the finest axis, and the same length along
        the others.
    unit : {"px", "um"}
        The unit of the distance and of a sigma that is given.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> walls = np.array([0, 0, 9, 1, 0, 0, 0])
    >>> vm.grow_cells(np.array([1, 0, 0, 0, 0, 0, 2]), walls, sigma=0).tolist()
    [1, 1, 1, 2, 2, 2, 2]
    """
    operand = Operand(nuclei, axes)
    return operand.apply(
        "grow_cells",
        guide=_options.alike(operand, guide),
        stain=stain,
        distance=distance,
        sigma=operand.sizes("sigma", sigma),
        unit=unit,
    )


@overload
def h_maxima(
    image: Image, h: float, *, connectivity: int | None = None, axes: str | None = None
) -> Image: ...
@overload
def h_maxima(
    image: NDArray[Any], h: float, *, connectivity: int | None = None, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def h_maxima(
    image: OtherArray, h: float, *, connectivity: int | None = None, axes: str | None = None
) -> Any: ...
def h_maxima(
    image: Any, h: float, *, connectivity: int | None = None, axes: str | None = None
) -> Any:
    """Mark the peaks that stand `h` or more above the pass to a higher one, as scikit-image does.

    The highest peak counts if the image's range is at least `h`. Peaks of equal height all count.

    Parameters
    ----------
    image : Image or array
        The result is a boolean mask of the same shape.
    h : float
        The least height of a peak above its pass.
    connectivity : int, optional
        Along how many axes at once two neighbours may differ; all by default.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.h_maxima(np.array([0, 5, 4, 6, 1, 4, 0]), 3).tolist()
    [False, False, False, True, False, True, False]
    """
    operand = Operand(image, axes)
    return operand.apply("h_maxima", h=h, connectivity=connectivity)


@overload
def has_data(image: Image, *, axes: str | None = None) -> Image: ...
@overload
def has_data(image: NDArray[Any], *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def has_data(image: OtherArray, *, axes: str | None = None) -> Any: ...
def has_data(image: Any, *, axes: str | None = None) -> Any:
    """Make a mask that is false in the corners that deskewing or rotating left empty.

    An `Image`, and the TIFF or OME-Zarr that is saved from it, knows where its data ends. An array
    does not, so all of it is data.

    Parameters
    ----------
    image : Image or array
        The input.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> turned = vm.rotate(vm.lazy(np.ones((3, 3))), 45)
    >>> int(vm.has_data(turned).compute().sum())
    4
    """
    operand = Operand(image, axes)
    return operand.apply("has_data")


@overload
def hessian_eigenvalues(
    image: Image,
    sigma: Sizes,
    *,
    index: int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def hessian_eigenvalues(
    image: NDArray[Any],
    sigma: Sizes,
    *,
    index: int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def hessian_eigenvalues(
    image: OtherArray,
    sigma: Sizes,
    *,
    index: int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def hessian_eigenvalues(
    image: Any,
    sigma: Sizes,
    *,
    index: int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Give the eigenvalues of the second derivatives of a Gaussian blur, highest first.

    There is one for each axis whose sigma is not zero. A bright blob has all negative, and a bright
    ridge all but the first.

    Parameters
    ----------
    image : Image or array
        The input.
    sigma : float, tuple or dict
        The standard deviation. Zero switches an axis off.
    index : int, optional
        Give only this eigenvalue: 0 is the highest and -1 the lowest. Without it they lie along a
        new ``c`` axis, so an image with channels needs it.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    truncate : float
        The kernel ends at this many sigmas.
    unit : {"px", "um"}
        The unit of the sigma. With µm, the derivatives are per µm² too.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> ridge = np.zeros((9, 9))
    >>> ridge[4] = 10
    >>> along, across = vm.hessian_eigenvalues(ridge, 1)
    >>> round(float(along[4, 4])), round(float(across[4, 4]))
    (0, -4)
    """
    operand = Operand(image, axes)
    return operand.apply(
        "hessian_eigenvalues",
        sigma=operand.sizes("sigma", sigma),
        index=index,
        mode=mode,
        cval=cval,
        truncate=truncate,
        unit=unit,
    )


def histogram(
    image: Any,
    bins: int = 256,
    *,
    range: float | Sequence[float] | None = None,
    axes: str | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Count the values of each timepoint and channel, as `numpy.histogram` does.

    Parameters
    ----------
    image : Image or array
        NaN and the infinities are left out.
    bins : int
        The number of bins, which are of equal width. The last includes its upper edge.
    range : sequence of float, optional
        The first and last edge. By default, each volume's lowest and highest value.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    counts, edges : ndarray
        The image's ``t`` and ``c`` axes come first, and then the bins or their edges.

    Examples
    --------
    >>> vm.histogram(np.array([0, 1, 1, 4]), 2)
    (array([3, 1]), array([0., 2., 4.]))
    """
    operand = Operand(image, axes)
    return _adapters.histogram(operand, bins=bins, range=range)


@overload
def label(mask: Image, *, connectivity: int | None = None, axes: str | None = None) -> Image: ...
@overload
def label(
    mask: NDArray[Any], *, connectivity: int | None = None, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def label(mask: OtherArray, *, connectivity: int | None = None, axes: str | None = None) -> Any: ...
def label(mask: Any, *, connectivity: int | None = None, axes: str | None = None) -> Any:
    """Label the connected objects of a mask, as `scipy.ndimage.label` does.

    The result is uint32. Labels count from 1 in the order of each object's first voxel, and start
    again in each timepoint and channel.

    Parameters
    ----------
    mask : Image or array
        Everything but zero is foreground.
    connectivity : int, optional
        Along how many axes at once two neighbours may differ: 1 joins across faces only, which is
        SciPy's default. By default corners join too, as in scikit-image.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> mask = np.array([[1, 0, 0, 1], [0, 1, 0, 1]])
    >>> vm.label(mask).tolist()
    [[1, 0, 0, 2], [0, 1, 0, 2]]
    >>> vm.label(mask, connectivity=1).tolist()
    [[1, 0, 0, 2], [0, 3, 0, 2]]
    """
    operand = Operand(mask, axes)
    return operand.apply("label", connectivity=connectivity)


@overload
def laplacian_of_gaussian(
    image: Image,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def laplacian_of_gaussian(
    image: NDArray[Any],
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def laplacian_of_gaussian(
    image: OtherArray,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def laplacian_of_gaussian(
    image: Any,
    sigma: Sizes,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Sum the second derivatives of a Gaussian blur.

    Bright blobs come out negative. Unlike SciPy's ``gaussian_laplace``, it gives zero on an even
    image.

    Parameters
    ----------
    image : Image or array
        The input.
    sigma : float, tuple or dict
        The standard deviation. Zero switches an axis off.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    truncate : float
        The kernel ends at this many sigmas.
    unit : {"px", "um"}
        The unit of the sigma. With µm, the derivatives are per µm² too.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> int(vm.laplacian_of_gaussian(np.array([0, 0, 0, 50, 0, 0, 0]), 1).argmin())
    3
    """
    operand = Operand(image, axes)
    return operand.apply(
        "laplacian_of_gaussian",
        sigma=operand.sizes("sigma", sigma),
        mode=mode,
        cval=cval,
        truncate=truncate,
        unit=unit,
    )


@overload
def local_maxima(
    image: Image,
    *,
    connectivity: int | None = None,
    min_height: float | None = None,
    min_distance: Sizes | None = None,
    unit: Literal["px", "um"] | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def local_maxima(
    image: NDArray[Any],
    *,
    connectivity: int | None = None,
    min_height: float | None = None,
    min_distance: Sizes | None = None,
    unit: Literal["px", "um"] | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def local_maxima(
    image: OtherArray,
    *,
    connectivity: int | None = None,
    min_height: float | None = None,
    min_distance: Sizes | None = None,
    unit: Literal["px", "um"] | None = None,
    axes: str | None = None,
) -> Any: ...
def local_maxima(
    image: Any,
    *,
    connectivity: int | None = None,
    min_height: float | None = None,
    min_distance: Sizes | None = None,
    unit: Literal["px", "um"] | None = None,
    axes: str | None = None,
) -> Any:
    """Mark the peaks of an image, as scikit-image's `local_maxima` does.

    A peak is connected voxels of one value, any number of them, whose other neighbours are all
    lower. It may touch the border. NaN is lower than everything, and a constant image has no peak.

    Parameters
    ----------
    image : Image or array
        The result is a boolean mask of the same shape.
    connectivity : int, optional
        Along how many axes at once two neighbours may differ; all by default.
    min_height : float, optional
        The lowest value that a peak may have.
    min_distance : float, tuple or dict, optional
        Keep only the voxels of peaks that have nothing higher within this distance along each axis.
    unit : {"px", "um"}, optional
        The unit of `min_distance`; pixels by default.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.local_maxima(np.array([1, 3, 3, 0, 2, 2, 4])).tolist()
    [False, True, True, False, False, False, True]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "local_maxima",
        connectivity=connectivity,
        min_height=min_height,
        min_distance=operand.sizes("min_distance", min_distance),
        unit=unit,
    )


@overload
def masked_voronoi(seeds: Image, mask: Any, *, axes: str | None = None) -> Image: ...
@overload
def masked_voronoi(
    seeds: NDArray[Any], mask: NDArray[Any], *, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def masked_voronoi(
    seeds: NDArray[Any], mask: Image | OtherArray | Mapping[Any, Any], *, axes: str | None = None
) -> Any: ...
@overload
def masked_voronoi(seeds: OtherArray, mask: Any, *, axes: str | None = None) -> Any: ...
def masked_voronoi(seeds: Any, mask: Any, *, axes: str | None = None) -> Any:
    """Grow seeds through a mask until they meet.

    Steps reach all neighbours and those across faces in turn, as in clEsperanto. A voxel takes the
    label that reaches it first, or the highest of several. The result is uint32, and zero outside
    the mask and where no seed arrives.

    Parameters
    ----------
    seeds : Image or array
        Integer labels, which keep their numbers. Or a mask, whose objects are numbered as by
        `label`: booleans, floats, or integers that are only 0 and 1, or 0 and the highest of an
        unsigned type. Voxels outside `mask` do not grow.
    mask : Image or array
        Of the same shape. Growth passes wherever it is not zero.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.masked_voronoi(np.array([1, 0, 0, 1, 0, 0]), np.array([1, 1, 1, 1, 0, 1])).tolist()
    [1, 1, 2, 2, 0, 0]
    >>> vm.masked_voronoi(np.array([0, 7, 9, 0]), np.ones(4)).tolist()
    [7, 7, 9, 9]
    """
    operand = Operand(seeds, axes)
    return operand.apply("masked_voronoi", mask=_options.alike(operand, mask))


@overload
def maximum(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def maximum(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def maximum(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def maximum(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the highest value of its neighbourhood.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.maximum(np.array([4, 1, 5, 9]), 1).tolist()
    [4, 5, 9, 9]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "maximum",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def mean(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def mean(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def mean(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def mean(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the mean of its neighbourhood, in float32.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.mean(np.array([0, 0, 9, 0]), 1).tolist()
    [0.0, 3.0, 3.0, 3.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "mean",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


def measure(
    labels: Any,
    intensity: Any = None,
    *,
    properties: str | Sequence[str] | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Columns:
    """Measure each object, with the column names of scikit-image's ``regionprops_table``.

    Parameters
    ----------
    labels : Image or array
        Integers, with 0 for the background. They need not be consecutive.
    intensity : Image or array, optional
        The values to measure within each object. If it has channels and the labels have none, each
        channel gets its own columns: ``intensity_mean-0`` and so on.
    properties : str or sequence of str, optional
        By default ``area``, ``centroid``, ``bbox``, ``moments_central``, ``axis_major_length`` and
        ``axis_minor_length``, and with an intensity ``intensity_sum``, ``intensity_mean``,
        ``intensity_min``, ``intensity_max``, ``intensity_std`` and ``centroid_weighted``. There are
        also ``num_pixels``, ``area_bbox``, ``extent``, ``equivalent_diameter_area``, ``moments``,
        ``inertia_tensor``, ``inertia_tensor_eigvals`` and, in 2D, ``eccentricity`` and
        ``orientation``. Moments go up to the second order. These take a second pass:
        ``area_convex``, ``solidity``, ``feret_diameter_max``, ``intensity_median``,
        ``intensity_percentile_90`` or any other from 0 to 100, in 2D ``perimeter``,
        ``perimeter_crofton`` and ``feret_diameter_min``, and in 3D ``surface_area``.
    unit : {"px", "um"}
        The unit of lengths, areas and positions. µm use the labels' spacing. Bounding boxes stay
        indices.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.
    intensity_axes : str, optional
        The same for `intensity`. By default it has the axes of `labels`, and one more dimension at
        either end is channels.

    Returns
    -------
    dict of ndarray
        A row for each label that occurs, sorted by ``t``, ``c`` (if the labels have those axes) and
        ``label``. Sums are exact, so neither tiling nor the device changes a bit.

    Examples
    --------
    >>> table = vm.measure(np.array([[1, 1, 0, 7]]), np.array([[2, 4, 9, 5]]))
    >>> table["label"], table["area"], table["intensity_mean"]
    (array([1, 7]), array([2., 1.]), array([3., 5.]))
    """
    operand = Operand(labels, axes)
    return operand.analyze(
        "measure",
        intensity=_options.intensity(operand, intensity, intensity_axes),
        properties=properties,
        unit=unit,
        order=_options.axis_order(operand),
    )["objects"]


@overload
def median(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def median(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def median(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def median(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the median of its neighbourhood, exactly as SciPy does.

    Parameters
    ----------
    image : Image or array
        Timepoints and channels are filtered separately.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        Of the input's type. Of two middle values it has the higher, and NaN counts as higher than
        any number.

    Examples
    --------
    >>> speck = np.zeros((5, 5), dtype=np.uint8)
    >>> speck[2, 2] = 255
    >>> int(vm.median(speck, 1).max())
    0
    """
    operand = Operand(image, axes)
    return operand.apply(
        "median",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def minimum(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def minimum(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def minimum(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def minimum(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the lowest value of its neighbourhood.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.minimum(np.array([4, 1, 5, 9]), 1).tolist()
    [1, 1, 1, 5]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "minimum",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def mode(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def mode(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def mode(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def mode(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the most frequent value of its neighbourhood, or the lowest of those.

    It smooths labels and classes without inventing values.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.mode(np.array([7, 7, 2, 7, 4, 4]), 1).tolist()
    [7, 7, 7, 2, 4, 4]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "mode",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


def neighbors(
    labels: Any, distance: Sizes = 0, *, unit: Literal["px", "um"] = "px", axes: str | None = None
) -> Columns:
    """List the pairs of objects that touch, or that lie within a distance of each other.

    Parameters
    ----------
    labels : Image or array
        Integers, with 0 for the background, which is nobody's neighbour.
    distance : float, tuple or dict
        The widest gap between neighbours: the centres of two of their pixels are at most this and
        one pixel apart. With zero, they share a face.
    unit : {"px", "um"}
        The unit of the distance and of the contacts. µm use the labels' spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    dict of ndarray
        A row for each pair, sorted: ``t`` and ``c`` if the labels have those axes, ``label``,
        ``neighbor`` (the higher of the two) and ``contact``. That is the area of the faces that
        they share, or in 2D the length of the sides. It is zero for objects that do not touch.

    Examples
    --------
    >>> labels = np.array([[1, 2, 0, 3], [1, 2, 0, 3]])
    >>> table = vm.neighbors(labels, distance=1)
    >>> table["label"], table["neighbor"], table["contact"]
    (array([1, 2]), array([2, 3]), array([2., 0.]))
    """
    operand = Operand(labels, axes)
    return operand.analyze("neighbors", distance=operand.sizes("distance", distance), unit=unit)[
        "pairs"
    ]


@overload
def normalize(
    image: Image, low: float = 1, high: float = 99.8, *, clip: bool = False, axes: str | None = None
) -> Image: ...
@overload
def normalize(
    image: NDArray[Any],
    low: float = 1,
    high: float = 99.8,
    *,
    clip: bool = False,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def normalize(
    image: OtherArray,
    low: float = 1,
    high: float = 99.8,
    *,
    clip: bool = False,
    axes: str | None = None,
) -> Any: ...
def normalize(
    image: Any, low: float = 1, high: float = 99.8, *, clip: bool = False, axes: str | None = None
) -> Any:
    """Map the percentiles `low` and `high` to 0 and 1, for each timepoint and channel.

    The percentiles are exact, and leave out NaN and infinity. If they are equal, the image is only
    shifted.

    Parameters
    ----------
    image : Image or array
        The input.
    low : float
        The percentile that becomes 0.
    high : float
        The percentile that becomes 1.
    clip : bool
        Limit the result to the range from 0 to 1.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> vm.normalize(np.array([10, 20, 30, 40, 50]), 25, 75).tolist()
    [-0.5, 0.0, 0.5, 1.0, 1.5]
    """
    operand = Operand(image, axes)
    return operand.apply("normalize", low=low, high=high, clip=clip)


@overload
def open_labels(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def open_labels(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def open_labels(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def open_labels(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Remove the parts of each object in which the footprint does not fit.

    The image's edge is repeated.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball, a box or a boolean array, as in `median`.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.open_labels(np.array([0, 1, 2, 2, 2, 0]), 1).tolist()
    [0, 0, 2, 2, 2, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "open_labels",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        unit=unit,
    )


@overload
def opening(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def opening(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def opening(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def opening(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Remove bright spots in which the footprint does not fit: an erosion, then a dilation.

    The result has the input's type.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.opening(np.array([0, 9, 0, 5, 5, 5]), 1).tolist()
    [0, 0, 0, 5, 5, 5]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "opening",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def orthogonal_projections(image: Image, *, axes: str | None = None) -> Image: ...
@overload
def orthogonal_projections(image: NDArray[Any], *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def orthogonal_projections(image: OtherArray, *, axes: str | None = None) -> Any: ...
def orthogonal_projections(image: Any, *, axes: str | None = None) -> Any:
    """Lay out the three maximum projections of a volume in one picture.

    That along ``z`` has that along ``y`` below it and that along ``x`` to its right, four pixels
    away. A voxel is a pixel in each, so `rescale` a volume whose voxels are not cubes first.

    Parameters
    ----------
    image : Image or array
        The input.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.orthogonal_projections(np.ones((5, 20, 30))).shape
    (29, 39)
    """
    operand = Operand(image, axes)
    return operand.apply("orthogonal_projections")


@overload
def outlines(labels: Image, *, axes: str | None = None) -> Image: ...
@overload
def outlines(labels: NDArray[Any], *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def outlines(labels: OtherArray, *, axes: str | None = None) -> Any: ...
def outlines(labels: Any, *, axes: str | None = None) -> Any:
    """Keep the pixels of each object that share a face with another object or the background.

    They keep their labels. The image's edge is no outline. A mask gives a mask.

    Parameters
    ----------
    labels : Image or array
        The input.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.outlines(np.array([0, 1, 1, 1, 2, 2, 2])).tolist()
    [0, 1, 0, 1, 2, 0, 0]
    """
    operand = Operand(labels, axes)
    return operand.apply("outlines")


@overload
def pad(
    image: Image,
    width: float | Sequence[Any] | Mapping[str, Any],
    *,
    after: Sizes | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def pad(
    image: NDArray[Any],
    width: float | Sequence[Any] | Mapping[str, Any],
    *,
    after: Sizes | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def pad(
    image: OtherArray,
    width: float | Sequence[Any] | Mapping[str, Any],
    *,
    after: Sizes | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def pad(
    image: Any,
    width: float | Sequence[Any] | Mapping[str, Any],
    *,
    after: Sizes | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Add a border. The origin moves, so the old voxels stay where they were.

    Parameters
    ----------
    image : Image or array
        The input.
    width : float, tuple or dict
        The border's width. In Python, an entry may be ``(before, after)``.
    after : float, tuple or dict, optional
        The width at the far end of each axis, if that differs.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        With SciPy's meanings, as in the filters: NumPy calls ``"reflect"`` ``"symmetric"``.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the sizes. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.pad(np.array([1, 2, 3]), {"x": (1, 2)}, mode="mirror").tolist()
    [2, 1, 2, 3, 2, 1]
    """
    operand = Operand(image, axes)
    return _adapters.pad(
        operand,
        width=operand.sizes("width", width),
        after=operand.sizes("after", after),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def paint_labels(
    labels: Image,
    column: str,
    *,
    intensity: Any = None,
    table: Any = None,
    dtype: DTypeLike = "float32",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Image: ...
@overload
def paint_labels(
    labels: NDArray[Any],
    column: str,
    *,
    intensity: NDArray[Any] | None = None,
    table: Any = None,
    dtype: DTypeLike = "float32",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def paint_labels(
    labels: NDArray[Any],
    column: str,
    *,
    intensity: Image | OtherArray | Mapping[Any, Any],
    table: Any = None,
    dtype: DTypeLike = "float32",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Any: ...
@overload
def paint_labels(
    labels: OtherArray,
    column: str,
    *,
    intensity: Any = None,
    table: Any = None,
    dtype: DTypeLike = "float32",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Any: ...
def paint_labels(
    labels: Any,
    column: str,
    *,
    intensity: Any = None,
    table: Any = None,
    dtype: DTypeLike = "float32",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
    intensity_axes: str | None = None,
) -> Any:
    """Fill each object with one of its measurements. The background is 0.

    Parameters
    ----------
    labels : Image or array
        Integers, with 0 for the background.
    column : str
        A column of `measure`, or of `table`.
    intensity : Image or array, optional
        The values to measure within each object, as in `measure`.
    table : dict of columns or data frame, optional
        Your own values, as in `filter_labels`. Objects without a row become 0.
    dtype : dtype
        The type of the result: float32 or float64.
    unit : {"px", "um"}
        The unit of lengths, areas and positions. µm use the labels' spacing. Bounding boxes stay
        indices.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.
    intensity_axes : str, optional
        The same for `intensity`. By default it has the axes of `labels`, and one more dimension at
        either end is channels.

    Examples
    --------
    >>> vm.paint_labels(np.array([4, 0, 9, 9]), "area").tolist()
    [1.0, 0.0, 2.0, 2.0]
    >>> vm.paint_labels(np.array([4, 0, 9]), "age", table={"label": [9], "age": [0.5]}).tolist()
    [0.0, 0.0, 0.5]
    """
    operand = Operand(labels, axes)
    return _adapters.paint_labels(
        operand,
        column=column,
        intensity=_options.intensity(operand, intensity, intensity_axes),
        table=_options.table(table),
        dtype=_options.type_name(dtype),
        unit=unit,
        order=_options.axis_order(operand),
    )


@overload
def percentile(
    image: Image,
    radius: Sizes | None = None,
    q: float | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def percentile(
    image: NDArray[Any],
    radius: Sizes | None = None,
    q: float | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def percentile(
    image: OtherArray,
    radius: Sizes | None = None,
    q: float | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def percentile(
    image: Any,
    radius: Sizes | None = None,
    q: float | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the `q`-th percentile of its neighbourhood, from 0 to 100.

    Of n sorted values it takes number ``int(n * q / 100)``, as SciPy does, and never interpolates.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    q : float
        The percentile, from 0 to 100.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.percentile(np.arange(7), 2, 20).tolist()
    [0, 0, 1, 2, 3, 4, 5]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "percentile",
        radius=operand.sizes("radius", radius),
        q=q,
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


def polygons(labels: Any, *, axes: str | None = None) -> Columns:
    """Trace the outline of each object, for a GeoJSON file that QuPath reads.

    Parameters
    ----------
    labels : Image or array
        Integers, with 0 for the background. A stack is traced plane by plane.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    dict of ndarray
        A row for each object, in the order of `measure`, or in a stack for each of its planes
        ``z``. ``geometry`` is the text of a GeoJSON ``Polygon`` or ``MultiPolygon`` that covers
        exactly its pixels. Points are (x, y) in pixels, from the image's upper left corner.

    Examples
    --------
    >>> vm.polygons(np.array([[0, 4, 4]]))["geometry"][0]
    '{"type":"Polygon","coordinates":[[[1,0],[3,0],[3,1],[1,1],[1,0]]]}'
    """
    operand = Operand(labels, axes)
    return operand.analyze("polygons")["polygons"]


@overload
def prepare_psf(
    bead: Image,
    *,
    background: float | Literal["auto"] = "auto",
    energy: float = 0.99,
    to_spacing: Sizes | None = None,
    like: Any = None,
    psf_skewed: bool | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def prepare_psf(
    bead: NDArray[Any],
    *,
    background: float | Literal["auto"] = "auto",
    energy: float = 0.99,
    to_spacing: Sizes | None = None,
    like: NDArray[Any] | None = None,
    psf_skewed: bool | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def prepare_psf(
    bead: NDArray[Any],
    *,
    background: float | Literal["auto"] = "auto",
    energy: float = 0.99,
    to_spacing: Sizes | None = None,
    like: Image | OtherArray | Mapping[Any, Any],
    psf_skewed: bool | None = None,
    axes: str | None = None,
) -> Any: ...
@overload
def prepare_psf(
    bead: OtherArray,
    *,
    background: float | Literal["auto"] = "auto",
    energy: float = 0.99,
    to_spacing: Sizes | None = None,
    like: Any = None,
    psf_skewed: bool | None = None,
    axes: str | None = None,
) -> Any: ...
def prepare_psf(
    bead: Any,
    *,
    background: float | Literal["auto"] = "auto",
    energy: float = 0.99,
    to_spacing: Sizes | None = None,
    like: Any = None,
    psf_skewed: bool | None = None,
    axes: str | None = None,
) -> Any:
    """Make a PSF from the image of a bead.

    The background is subtracted, and the brightest bead is cut free of the noise around it, centred
    to a fraction of a voxel, cropped and normalised.

    Parameters
    ----------
    bead : Image or array
        Each channel gives a PSF. An `Image` passes its spacing and geometry on, so that
        `deconvolve` can fit the PSF to the data.
    background : float or "auto"
        ``"auto"`` is the median of the first and last planes, or of the focal plane if a widefield
        bead's haze makes that darker.
    energy : float
        The share of the bead's light that the crop keeps. A smaller PSF needs smaller halos.
    to_spacing : float, tuple or dict, optional
        The spacing in µm to resample to.
    like : Image or array, optional
        The data whose spacing and skew the PSF is to have. Its pixels are not read.
    psf_skewed : bool, optional
        With `like`: whether the bead is skewed already, as in `deconvolve`.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32, with odd lengths and a sum of one in each channel.

    Examples
    --------
    >>> bead = np.full(12, 100)
    >>> bead[2:5] += [200, 400, 200]
    >>> vm.prepare_psf(bead).tolist()
    [0.25, 0.5, 0.25]
    """
    operand = Operand(bead, axes)
    return operand.apply(
        "prepare_psf",
        background=background,
        energy=energy,
        to_spacing=operand.sizes("to_spacing", to_spacing),
        like=_options.independent(operand, like),
        psf_skewed=psf_skewed,
    )


@overload
def project(
    image: Image,
    axis: str | int,
    method: Literal["max", "min", "sum", "mean", "std", "argmax", "argmin"] = "max",
    *,
    axes: str | None = None,
) -> Image: ...
@overload
def project(
    image: NDArray[Any],
    axis: str | int,
    method: Literal["max", "min", "sum", "mean", "std", "argmax", "argmin"] = "max",
    *,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def project(
    image: OtherArray,
    axis: str | int,
    method: Literal["max", "min", "sum", "mean", "std", "argmax", "argmin"] = "max",
    *,
    axes: str | None = None,
) -> Any: ...
def project(
    image: Any,
    axis: str | int,
    method: Literal["max", "min", "sum", "mean", "std", "argmax", "argmin"] = "max",
    *,
    axes: str | None = None,
) -> Any:
    """Project along one axis, which may be of any length.

    Parameters
    ----------
    image : Image or array
        The other axes keep their spacing.
    axis : str or int
        The axis to remove.
    method : {"max", "min", "sum", "mean", "std", "argmax", "argmin"}
        ``max`` and ``min`` keep the type, ``sum`` has 64 bits, and ``mean`` and ``std`` (divisor n)
        are float32, summed in float64. ``argmax`` and ``argmin`` give the first index of the
        extreme, as uint32. NaN spreads, as in NumPy.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.project(np.array([[1, 5], [3, 2]]), "y").tolist()
    [3, 5]
    """
    operand = Operand(image, axes)
    return operand.apply("project", axis=operand.axis(axis), method=method)


@overload
def rays_to_labels(
    distances: Image,
    probability: Any = None,
    grid: Sizes = 1,
    *,
    threshold: float = 0.5,
    max_overlap: float = 0.4,
    anisotropy: float | Sequence[float] | None = None,
    border: int = 2,
    axes: str | None = None,
) -> Image: ...
@overload
def rays_to_labels(
    distances: NDArray[Any],
    probability: NDArray[Any] | None = None,
    grid: Sizes = 1,
    *,
    threshold: float = 0.5,
    max_overlap: float = 0.4,
    anisotropy: float | Sequence[float] | None = None,
    border: int = 2,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def rays_to_labels(
    distances: NDArray[Any],
    probability: Image | OtherArray | Mapping[Any, Any],
    grid: Sizes = 1,
    *,
    threshold: float = 0.5,
    max_overlap: float = 0.4,
    anisotropy: float | Sequence[float] | None = None,
    border: int = 2,
    axes: str | None = None,
) -> Any: ...
@overload
def rays_to_labels(
    distances: OtherArray,
    probability: Any = None,
    grid: Sizes = 1,
    *,
    threshold: float = 0.5,
    max_overlap: float = 0.4,
    anisotropy: float | Sequence[float] | None = None,
    border: int = 2,
    axes: str | None = None,
) -> Any: ...
def rays_to_labels(
    distances: Any,
    probability: Any = None,
    grid: Sizes = 1,
    *,
    threshold: float = 0.5,
    max_overlap: float = 0.4,
    anisotropy: float | Sequence[float] | None = None,
    border: int = 2,
    axes: str | None = None,
) -> Any:
    """Turn the rays of a StarDist network into labels.

    Each probable cell of the grid proposes a star-convex shape. A shape is dropped if it overlaps a
    more probable one that is kept, and the more probable wins a shared voxel. Labels count from 1
    in the order of their first voxels, and start again in each timepoint.

    Parameters
    ----------
    distances : Image or array
        The lengths of the rays along ``c``, in pixels. For an array in StarDist's own order, pass
        ``axes="yxc"`` or ``axes="zyxc"``. The rays of a volume are those of its golden spiral.
    probability : Image or array, optional
        The probability of each cell of the grid. By default it is the first channel of the
        distances.
    grid : float, tuple or dict
        How many pixels lie between the cells.
    threshold : float
        Cells with a higher probability propose a shape. A trained model states its own.
    max_overlap : float
        The most that two shapes may share, as a part of the smaller. A trained model states its
        own.
    anisotropy : sequence of float, optional
        For a volume, the anisotropy that the model's rays were made with, along z, y and x.
    border : int
        How many cells at the image's edges propose nothing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        uint32, without the axis ``c``, and `grid` times as long along each axis.

    Examples
    --------
    >>> probability = np.zeros((20, 20))
    >>> probability[6, 6], probability[6, 7], probability[14, 13] = 0.9, 0.8, 0.7
    >>> labels = vm.rays_to_labels(np.full((32, 20, 20), 3.5), probability)
    >>> np.bincount(labels.ravel())[1:].tolist()
    [37, 37]
    """
    operand = Operand(distances, axes, usual_axes="cyx czyx")
    return operand.apply(
        "rays_to_labels",
        probability=_options.without_channels(operand, probability),
        grid=operand.sizes("grid", grid),
        threshold=threshold,
        max_overlap=max_overlap,
        anisotropy=anisotropy,
        border=border,
    )


@overload
def reconstruction(
    seed: Image,
    mask: Any,
    method: Literal["dilation", "erosion"] = "dilation",
    *,
    connectivity: int | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def reconstruction(
    seed: NDArray[Any],
    mask: NDArray[Any],
    method: Literal["dilation", "erosion"] = "dilation",
    *,
    connectivity: int | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def reconstruction(
    seed: NDArray[Any],
    mask: Image | OtherArray | Mapping[Any, Any],
    method: Literal["dilation", "erosion"] = "dilation",
    *,
    connectivity: int | None = None,
    axes: str | None = None,
) -> Any: ...
@overload
def reconstruction(
    seed: OtherArray,
    mask: Any,
    method: Literal["dilation", "erosion"] = "dilation",
    *,
    connectivity: int | None = None,
    axes: str | None = None,
) -> Any: ...
def reconstruction(
    seed: Any,
    mask: Any,
    method: Literal["dilation", "erosion"] = "dilation",
    *,
    connectivity: int | None = None,
    axes: str | None = None,
) -> Any:
    """Spread the values of a seed image as far as a mask allows, as scikit-image does.

    The result has a type that holds both images. Nothing spreads through NaN in the mask.

    Parameters
    ----------
    seed : Image or array
        The values that spread. Where one lies beyond the mask, it starts from the mask's value.
    mask : Image or array
        Of the same shape: the limit of each voxel.
    method : {"dilation", "erosion"}
        Whether high or low values spread.
    connectivity : int, optional
        Along how many axes at once two neighbours may differ; all by default.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.reconstruction(np.array([0, 4, 0, 0, 0]), np.array([3, 5, 5, 1, 6])).tolist()
    [3, 4, 4, 1, 1]
    """
    operand = Operand(seed, axes)
    return operand.apply(
        "reconstruction",
        mask=_options.alike(operand, mask),
        method=method,
        connectivity=connectivity,
    )


def register(
    moving: Any,
    fixed: Any,
    model: Literal["translation", "rigid", "affine", "deformable"] = "rigid",
    *,
    metric: Literal["correlation", "mutual_information"] = "correlation",
    channel: int | str | None = None,
    stiffness: float | None = None,
    axes: str | None = None,
) -> Transform:
    """Find where each voxel of a fixed image lies in a moving one.

    It goes by both images' spacings, and needs no first guess: the images may be shifted by half
    their size, turned about z by any angle, and tilted by 20°.

    Parameters
    ----------
    moving : Image or array
        One timepoint, with the spatial axes of `fixed`. Its size and spacing may differ.
    fixed : Image or array
        The image that stays as it is.
    model : {"translation", "rigid", "affine", "deformable"}
        How the images may differ.
    metric : {"correlation", "mutual_information"}
        ``correlation`` suits one stain, and ``mutual_information`` two.
    channel : int or str, optional
        The channel to go by; by default the mean of all.
    stiffness : float, optional
        How much a deformation resists bending; by default 1, or less if the images need it.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Transform
        For `warp`. It maps points, has an inverse, and can be saved.

    Examples
    --------
    >>> scene = vm.gaussian(np.random.default_rng(0).random((90, 90)), 1)
    >>> found = vm.register(scene[:80, :80], scene[3:83, 5:85], "translation")
    >>> found.map_points([10, 10]).round(1).tolist()
    [13.0, 15.0]
    """
    operand = Operand(moving, axes)
    return _adapters.register(
        operand,
        fixed=_options.counterpart(operand, fixed),
        model=model,
        metric=metric,
        channel=channel,
        stiffness=stiffness,
    )


@overload
def relabel(labels: Image, *, axes: str | None = None) -> Image: ...
@overload
def relabel(labels: NDArray[Any], *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def relabel(labels: OtherArray, *, axes: str | None = None) -> Any: ...
def relabel(labels: Any, *, axes: str | None = None) -> Any:
    """Renumber the objects of each timepoint and channel from 1, in their order, as uint32.

    Parameters
    ----------
    labels : Image or array
        The input.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.relabel(np.array([900, 0, 5, 5, 1])).tolist()
    [3, 0, 2, 2, 1]
    """
    operand = Operand(labels, axes)
    return operand.apply("relabel")


def rename_channels(image: Any, names: str | Sequence[str], *, axes: str | None = None) -> Image:
    """Name the channels, in order. Where two images meet, their channels are paired by name.

    The result is an `Image` even for an array, which has no place for names.

    Parameters
    ----------
    image : Image or array
        The input.
    names : str or sequence of str
        One name for each channel, in order.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.rename_channels(np.zeros((2, 4, 5)), ["DAPI", "GFP"], axes="cyx").channels
    ('DAPI', 'GFP')
    """
    operand = Operand(lazy(image, axes=axes), None)
    return lazy(operand.apply("rename_channels", names=names))


@overload
def render(
    image: Image,
    *,
    channels: int | str | Sequence[int | str] | None = None,
    timepoint: int | None = None,
    plane: int | None = None,
    contrast: ArrayLike | None = None,
    colors: str | Sequence[str] | None = None,
    labels: Any = None,
    scale_bar: float | Literal["auto"] = "auto",
    time_stamp: bool = True,
    size: int | None = None,
    frame_rate: float | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def render(
    image: NDArray[Any],
    *,
    channels: int | str | Sequence[int | str] | None = None,
    timepoint: int | None = None,
    plane: int | None = None,
    contrast: ArrayLike | None = None,
    colors: str | Sequence[str] | None = None,
    labels: NDArray[Any] | None = None,
    scale_bar: float | Literal["auto"] = "auto",
    time_stamp: bool = True,
    size: int | None = None,
    frame_rate: float | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def render(
    image: NDArray[Any],
    *,
    channels: int | str | Sequence[int | str] | None = None,
    timepoint: int | None = None,
    plane: int | None = None,
    contrast: ArrayLike | None = None,
    colors: str | Sequence[str] | None = None,
    labels: Image | OtherArray | Mapping[Any, Any],
    scale_bar: float | Literal["auto"] = "auto",
    time_stamp: bool = True,
    size: int | None = None,
    frame_rate: float | None = None,
    axes: str | None = None,
) -> Any: ...
@overload
def render(
    image: OtherArray,
    *,
    channels: int | str | Sequence[int | str] | None = None,
    timepoint: int | None = None,
    plane: int | None = None,
    contrast: ArrayLike | None = None,
    colors: str | Sequence[str] | None = None,
    labels: Any = None,
    scale_bar: float | Literal["auto"] = "auto",
    time_stamp: bool = True,
    size: int | None = None,
    frame_rate: float | None = None,
    axes: str | None = None,
) -> Any: ...
def render(
    image: Any,
    *,
    channels: int | str | Sequence[int | str] | None = None,
    timepoint: int | None = None,
    plane: int | None = None,
    contrast: ArrayLike | None = None,
    colors: str | Sequence[str] | None = None,
    labels: Any = None,
    scale_bar: float | Literal["auto"] = "auto",
    time_stamp: bool = True,
    size: int | None = None,
    frame_rate: float | None = None,
    axes: str | None = None,
) -> Any:
    """Make a picture for a figure, or the frames of a movie.

    Save it as ``.png``, or a time-lapse as ``.gif`` or ``.mp4``. All frames have one contrast.

    Parameters
    ----------
    image : Image or array
        A stack shows its maximum along ``z``, or with labels its middle plane, unless `plane` is
        given. Labels alone are shown in colours.
    channels : int, str or sequence, optional
        The channels to show, by name or by index from 0. `contrast` and `colors` follow their
        order. By default all.
    timepoint : int, optional
        The one timepoint to show, from 0. By default all.
    plane : int, optional
        The one plane of a stack to show, from 0.
    contrast : array, optional
        The values for black and for full colour: one pair, or one for each channel. By default the
        percentiles 0.1 and 99.9 of what is shown.
    colors : str or sequence of str, optional
        For each channel, a name such as ``green`` or ``magenta``, or ``#rrggbb``. By default the
        file's own, or else ones that colour-blind readers can tell apart.
    labels : Image or array, optional
        Objects to outline, on the image's grid.
    scale_bar : float or "auto"
        Its length in µm, or 0 for none. ``"auto"`` is a round length, if the spacing is known.
    time_stamp : bool
        Whether the frames of a time-lapse show their time.
    size : int, optional
        The pixels along the longer side. By default a small image is enlarged by a whole factor,
        and a large one shrinks to 2048.
    frame_rate : float, optional
        The frames a second of a ``.gif`` or ``.mp4``. By default a movie lasts about ten seconds,
        at 4 to 25 frames a second.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        uint8 red, green and blue, as ``cyx`` or ``tcyx``.

    Examples
    --------
    >>> vm.render(np.array([[0, 1], [2, 4]]), contrast=(0, 4), colors="red", size=2)[0].tolist()
    [[0, 64], [128, 255]]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "render",
        channels=channels,
        timepoint=timepoint,
        plane=plane,
        contrast=_options.rows(contrast),
        colors=colors,
        labels=_options.without_channels(operand, labels),
        scale_bar=scale_bar,
        time_stamp=time_stamp,
        size=size,
        frame_rate=frame_rate,
    )


@overload
def rescale(
    image: Image,
    scale: Sizes | None = None,
    *,
    voxel_size: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    anti_alias: bool | None = None,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def rescale(
    image: NDArray[Any],
    scale: Sizes | None = None,
    *,
    voxel_size: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    anti_alias: bool | None = None,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def rescale(
    image: OtherArray,
    scale: Sizes | None = None,
    *,
    voxel_size: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    anti_alias: bool | None = None,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any: ...
def rescale(
    image: Any,
    scale: Sizes | None = None,
    *,
    voxel_size: Sizes | None = None,
    order: Literal[0, 1, 3] | None = None,
    anti_alias: bool | None = None,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any:
    """Resample to finer or coarser voxels.

    With `scale` this is `scipy.ndimage.zoom` with ``grid_mode=True, mode="reflect"``: the image
    keeps its extent.

    Parameters
    ----------
    image : Image or array
        Its spacing and origin follow.
    scale : float, tuple or dict, optional
        How many times as many voxels. An axis that is left out stays as it is.
    voxel_size : float, tuple or dict, optional
        In place of `scale`, the new spacing in µm.
    order : {0, 1, 3}, optional
        0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
        labels.
    anti_alias : bool, optional
        Whether to blur before shrinking, with a sigma of (factor - 1) / 2. By default it does where
        an axis shrinks more than 2.5 times, except for masks, labels and ``order=0``.
    dtype : dtype, optional
        The result's type; the input's by default. Interpolation is in float32.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.rescale(np.array([[0, 8]]), {"x": 2}).tolist()
    [[0, 2, 6, 8]]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "rescale",
        scale=operand.sizes("scale", scale),
        voxel_size=operand.sizes("voxel_size", voxel_size),
        order=order,
        anti_alias=anti_alias,
        dtype=_options.type_name(dtype),
    )


@overload
def rotate(
    image: Image,
    angle: float,
    *,
    plane: Literal["yx", "zx", "zy"] = "yx",
    reshape: bool = True,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def rotate(
    image: NDArray[Any],
    angle: float,
    *,
    plane: Literal["yx", "zx", "zy"] = "yx",
    reshape: bool = True,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def rotate(
    image: OtherArray,
    angle: float,
    *,
    plane: Literal["yx", "zx", "zy"] = "yx",
    reshape: bool = True,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any: ...
def rotate(
    image: Any,
    angle: float,
    *,
    plane: Literal["yx", "zx", "zy"] = "yx",
    reshape: bool = True,
    order: Literal[0, 1, 3] | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "constant",
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any:
    """Rotate about the centre, as `scipy.ndimage.rotate` does.

    Where the plane's axes differ in spacing, shapes are kept and both get the finer spacing.

    Parameters
    ----------
    image : Image or array
        Each timepoint and channel turns alike.
    angle : float
        Degrees, anticlockwise when the plane's first axis points down.
    plane : {"yx", "zx", "zy"}
        The axes that turn.
    reshape : bool
        Whether the result grows to hold the whole image.
    order : {0, 1, 3}, optional
        0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
        labels.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the edge. ``wrap`` is SciPy's ``grid-wrap``.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    dtype : dtype, optional
        The result's type; the input's by default. Interpolation is in float32.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.rotate(np.array([[1, 2], [3, 4]]), 90).tolist()
    [[2, 4], [1, 3]]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "rotate",
        angle=angle,
        plane=plane,
        reshape=reshape,
        order=order,
        mode=mode,
        cval=cval,
        dtype=_options.type_name(dtype),
    )


@overload
def segment_nuclei(
    image: Image,
    diameter: float | None = None,
    *,
    dark: bool | None = None,
    rgb: bool | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def segment_nuclei(
    image: NDArray[Any],
    diameter: float | None = None,
    *,
    dark: bool | None = None,
    rgb: bool | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def segment_nuclei(
    image: OtherArray,
    diameter: float | None = None,
    *,
    dark: bool | None = None,
    rgb: bool | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def segment_nuclei(
    image: Any,
    diameter: float | None = None,
    *,
    dark: bool | None = None,
    rgb: bool | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Label nuclei, with no parameter needed, and split those that touch.

    It finds their size, and whether they are bright or dark, in each timepoint and channel. Each
    is outlined at half its own brightness above the local background, whatever the light.
    Noise and specks are no nuclei, and an empty field has none. Sizes follow the spacing.

    The result is uint32, with labels from 1 in each volume. A colour picture gives one volume.

    Parameters
    ----------
    image : Image or array
        A nuclear stain in fluorescence or in transmitted light, in 2D or 3D.
    diameter : float, optional
        The diameter of a typical nucleus, if it should not be found from the image.
    dark : bool, optional
        Whether the nuclei are darker than their background. By default the image decides.
    rgb : bool, optional
        Whether the channels are the red, green and blue of one picture. By default three channels
        of uint8 are, unless they have other names.
    unit : {"px", "um"}
        The unit of the diameter. Pixels are those of the finest axis.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> y, x = np.ogrid[:60, :70]
    >>> nuclei = sum(np.hypot(y - 30, x - at) < 8 for at in (24, 39)) > 0
    >>> vm.segment_nuclei(100 * nuclei)[30, ::7].tolist()
    [0, 0, 0, 1, 1, 2, 2, 0, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply("segment_nuclei", diameter=diameter, dark=dark, rgb=rgb, unit=unit)


@overload
def separate_stains(
    image: Image,
    matrix: float | Sequence[float] | None = None,
    *,
    stains: Literal["hed", "hdx"] | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def separate_stains(
    image: NDArray[Any],
    matrix: float | Sequence[float] | None = None,
    *,
    stains: Literal["hed", "hdx"] | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def separate_stains(
    image: OtherArray,
    matrix: float | Sequence[float] | None = None,
    *,
    stains: Literal["hed", "hdx"] | None = None,
    axes: str | None = None,
) -> Any: ...
def separate_stains(
    image: Any,
    matrix: float | Sequence[float] | None = None,
    *,
    stains: Literal["hed", "hdx"] | None = None,
    axes: str | None = None,
) -> Any:
    """Split a colour picture into the amounts of three stains, as scikit-image does.

    The result is float32, with a channel for each stain. Amounts are never negative.

    Parameters
    ----------
    image : Image or array
        Red, green and blue as its channels. White is the highest value of an integer type, or 1.0.
    matrix : sequence of float, optional
        The 3 by 3 matrix from optical densities to stains, such as scikit-image's ``hed_from_rgb``,
        or its nine numbers row by row.
    stains : {"hed", "hdx"}, optional
        The stains, if no matrix is given; ``"hed"`` by default.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> blue = np.array([[[70, 63, 143]]], np.uint8)
    >>> vm.separate_stains(blue, axes="yxc").argmax().item()
    0
    """
    operand = Operand(image, axes)
    return _adapters.separate_stains(operand, matrix=matrix, stains=stains)


@overload
def skeletonize(mask: Image, *, axes: str | None = None) -> Image: ...
@overload
def skeletonize(mask: NDArray[Any], *, axes: str | None = None) -> NDArray[Any]: ...
@overload
def skeletonize(mask: OtherArray, *, axes: str | None = None) -> Any: ...
def skeletonize(mask: Any, *, axes: str | None = None) -> Any:
    """Thin a mask to lines one voxel wide that keep its objects, holes and tunnels.

    A plane gives scikit-image's `skeletonize`. In a stack the lines have the same topology as
    scikit-image's, but not the same voxels, since its method visits them one by one.

    Parameters
    ----------
    mask : Image or array
        Everything but zero is foreground. The result is a boolean mask.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.skeletonize(np.ones((3, 9))).sum(axis=0).max().item()
    1
    """
    operand = Operand(mask, axes)
    return operand.apply("skeletonize")


@overload
def sobel(
    image: Image,
    *,
    axis: str | int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def sobel(
    image: NDArray[Any],
    *,
    axis: str | int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def sobel(
    image: OtherArray,
    *,
    axis: str | int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def sobel(
    image: Any,
    *,
    axis: str | int | None = None,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Give the strength of edges, scaled as scikit-image's ``sobel`` is.

    Parameters
    ----------
    image : Image or array
        The input.
    axis : str or int, optional
        Give the signed difference along this axis, and not the root mean square of all.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        With µm, each difference is divided by the spacing along its axis.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> vm.sobel(np.array([0, 0, 8, 8])).tolist()
    [0.0, 8.0, 8.0, 0.0]
    """
    operand = Operand(image, axes)
    return operand.apply("sobel", axis=operand.axis(axis), mode=mode, cval=cval, unit=unit)


def statistics(
    image: Any, *, percentiles: float | Sequence[float] | None = None, axes: str | None = None
) -> dict[str, Any]:
    """Describe the values of each timepoint and channel, leaving out NaN and the infinities.

    Parameters
    ----------
    image : Image or array
        Read at once, in tiles. Sums are exact and rounded once.
    percentiles : sequence of float, optional
        From 0 to 100. They are exact, and interpolated as `numpy.percentile` does by default.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    dict
        ``count``, ``min``, ``max``, ``sum``, ``mean``, ``std`` (divisor n) and, for example,
        ``percentile-99.8``. Each is a number or, if the image has a ``t`` or ``c`` axis, an array
        that broadcasts against it.

    Examples
    --------
    >>> found = vm.statistics(np.array([[1, 2], [3, 10]]), percentiles=50)
    >>> found["mean"], found["percentile-50"]
    (4.0, 2.5)
    """
    operand = Operand(image, axes)
    return _adapters.statistics(operand, percentiles=percentiles)


@overload
def subtract_background(
    image: Image,
    radius: Sizes,
    *,
    method: Literal["rolling_ball", "opening", "median", "gaussian"] = "rolling_ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def subtract_background(
    image: NDArray[Any],
    radius: Sizes,
    *,
    method: Literal["rolling_ball", "opening", "median", "gaussian"] = "rolling_ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def subtract_background(
    image: OtherArray,
    radius: Sizes,
    *,
    method: Literal["rolling_ball", "opening", "median", "gaussian"] = "rolling_ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def subtract_background(
    image: Any,
    radius: Sizes,
    *,
    method: Literal["rolling_ball", "opening", "median", "gaussian"] = "rolling_ball",
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Estimate an uneven background, subtract it, and clip at zero.

    For a background that is known, use ``vm.clip(image - background, 0)``.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        Larger than the objects to keep. Zero switches an axis off, so ``(0, 50, 50)`` treats each
        plane of a stack alone.
    method : {"rolling_ball", "opening", "median", "gaussian"}
        The background is scikit-image's ``rolling_ball``, the `opening` with a box, whose cost does
        not grow with the radius, the `median` in a ball, or the `gaussian` with this sigma.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> vm.subtract_background(np.array([20, 20, 90, 20, 20]), 2, method="opening").tolist()
    [0.0, 0.0, 70.0, 0.0, 0.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "subtract_background", radius=operand.sizes("radius", radius), method=method, unit=unit
    )


def theoretical_psf(
    *,
    like: Any = None,
    na: float | None = None,
    wavelength: float | None = None,
    refractive_index: float | None = None,
    spacing: Sizes | None = None,
    shape: Sizes | None = None,
    modality: Literal["widefield", "confocal", "light_sheet"] | None = None,
    sheet_thickness: float | None = None,
    pinhole: float | None = None,
    excitation: float | None = None,
    sample_index: float | None = None,
    depth: float | None = None,
) -> Image:
    """Compute the PSF of an ideal objective, for when no bead was measured.

    The model is scalar diffraction, averaged over each camera pixel. Its only aberration is that of
    a sample whose refractive index differs from the immersion's (Gibson and Lanni).

    Parameters
    ----------
    like : Image or array, optional
        An image whose optics, wavelengths and spacing stand for the options that are left out. The
        PSF then has its channels, and is no larger than it needs.
    na : float, optional
        The detection objective's numerical aperture.
    wavelength : float, optional
        The emission wavelength in nm.
    refractive_index : float, optional
        That of the immersion medium: 1 for air, 1.33 for water and 1.518 for oil.
    spacing : float, tuple or dict, optional
        In µm, along z, y and x. Along y and x alone, it gives the focal plane.
    shape : float, tuple or dict, optional
        In voxels. By default the PSF reaches far enough along z to hold a widefield microscope's
        haze, and `deconvolve` uses as much of it as the stack is deep.
    modality : {"widefield", "confocal", "light_sheet"}, optional
        By default confocal with a pinhole, a light sheet with a thickness, and otherwise widefield.
    sheet_thickness : float, optional
        The full width at half maximum of a Gaussian light sheet, in µm.
    pinhole : float, optional
        The diameter of a confocal pinhole, in Airy units.
    excitation : float, optional
        The excitation wavelength of a confocal microscope in nm. By default, the emission's.
    sample_index : float, optional
        The refractive index of the sample, if it differs from the immersion's.
    depth : float, optional
        How far below the coverslip the point lies in such a sample, in µm. By default, half the
        depth of `like`.

    Returns
    -------
    Image
        float32 with a sum of one in each channel, which knows its spacing. ``np.asarray`` gives the
        values.

    Examples
    --------
    >>> psf = vm.theoretical_psf(na=1.1, wavelength=520, refractive_index=1.33, spacing=0.2)
    >>> psf.shape
    (101, 101, 101)
    """
    return _adapters.theoretical_psf(
        like=like,
        na=na,
        wavelength=wavelength,
        refractive_index=refractive_index,
        spacing=spacing,
        shape=shape,
        modality=modality,
        sheet_thickness=sheet_thickness,
        pinhole=pinhole,
        excitation=excitation,
        sample_index=sample_index,
        depth=depth,
    )


@overload
def threshold(
    image: Image,
    method: Literal["otsu", "li", "yen", "triangle"] = "otsu",
    *,
    bins: int | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def threshold(
    image: NDArray[Any],
    method: Literal["otsu", "li", "yen", "triangle"] = "otsu",
    *,
    bins: int | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def threshold(
    image: OtherArray,
    method: Literal["otsu", "li", "yen", "triangle"] = "otsu",
    *,
    bins: int | None = None,
    axes: str | None = None,
) -> Any: ...
def threshold(
    image: Any,
    method: Literal["otsu", "li", "yen", "triangle"] = "otsu",
    *,
    bins: int | None = None,
    axes: str | None = None,
) -> Any:
    """Mark what lies above the automatic threshold of each timepoint and channel.

    This is ``image > threshold_otsu(image)`` and so on, except that an `Image` stays lazy.

    Parameters
    ----------
    image : Image or array
        The input.
    method : {"otsu", "li", "yen", "triangle"}
        How the threshold is chosen.
    bins : int, optional
        The number of bins for a float image, 256 by default. Integers have a bin for each value.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.threshold(np.array([1, 2, 9, 8])).tolist()
    [False, False, True, True]
    """
    operand = Operand(image, axes)
    return operand.apply("threshold", method=method, bins=bins)


def threshold_li(image: Any, *, axes: str | None = None) -> Any:
    """Find the threshold of least cross entropy (Li and Tam, 1998); see `threshold_otsu`.

    A float image is read once for each iteration, and an integer image once or twice in all.

    Parameters
    ----------
    image : Image or array
        The input.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> round(vm.threshold_li(np.array([1, 2, 9, 8])), 2)
    3.58
    """
    operand = Operand(image, axes)
    return _adapters.threshold_li(operand)


@overload
def threshold_local(
    image: Image,
    block_size: Sizes,
    method: Literal["gaussian", "mean", "median"] = "gaussian",
    *,
    offset: float = 0.0,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "reflect",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def threshold_local(
    image: NDArray[Any],
    block_size: Sizes,
    method: Literal["gaussian", "mean", "median"] = "gaussian",
    *,
    offset: float = 0.0,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "reflect",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def threshold_local(
    image: OtherArray,
    block_size: Sizes,
    method: Literal["gaussian", "mean", "median"] = "gaussian",
    *,
    offset: float = 0.0,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "reflect",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def threshold_local(
    image: Any,
    block_size: Sizes,
    method: Literal["gaussian", "mean", "median"] = "gaussian",
    *,
    offset: float = 0.0,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "reflect",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Give each voxel a threshold from the block around it, as scikit-image does.

    The result is float32, and ``image > threshold`` is the foreground.

    Parameters
    ----------
    image : Image or array
        The input.
    block_size : float, tuple or dict
        The block's width, which is an odd number of pixels. A width in µm is rounded to one.
    method : {"gaussian", "mean", "median"}
        How the block is averaged.
    offset : float
        This is subtracted from the average.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the block's width.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.threshold_local(np.array([1, 2, 9, 4, 5]), 3, "median", offset=1).tolist()
    [0.0, 1.0, 3.0, 4.0, 4.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "threshold_local",
        block_size=operand.sizes("block_size", block_size),
        method=method,
        offset=offset,
        mode=mode,
        cval=cval,
        unit=unit,
    )


def threshold_otsu(image: Any, *, bins: int = 256, axes: str | None = None) -> Any:
    """Find the threshold that best separates two classes of values (Otsu, 1979).

    Parameters
    ----------
    image : Image or array
        Read at once, in tiles. NaN and the infinities are left out.
    bins : int
        The number of bins for a float image. Integers have a bin for each value, as in
        scikit-image.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    number or ndarray
        scikit-image's threshold; ``image > threshold`` is the foreground. With a ``t`` or ``c``
        axis, one for each timepoint and channel, in an array that broadcasts against the image.

    Examples
    --------
    >>> vm.threshold_otsu(np.array([1, 2, 9, 8]))
    2
    >>> vm.threshold_otsu(np.array([[1, 2, 9, 8], [5, 30, 7, 40]]), axes="tx").tolist()
    [[2], [7]]
    """
    operand = Operand(image, axes)
    return _adapters.threshold_otsu(operand, bins=bins)


def threshold_triangle(image: Any, *, bins: int = 256, axes: str | None = None) -> Any:
    """Find the foot of the histogram's peak (Zack et al., 1977); see `threshold_otsu`.

    It suits images that are nearly all background.

    Parameters
    ----------
    image : Image or array
        The input.
    bins : int
        The number of bins for a float image. Integers have a bin for each value, as in
        scikit-image.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.threshold_triangle(np.array([1, 1, 1, 1, 2, 2, 6, 9]))
    3
    """
    operand = Operand(image, axes)
    return _adapters.threshold_triangle(operand, bins=bins)


def threshold_yen(image: Any, *, bins: int = 256, axes: str | None = None) -> Any:
    """Find the threshold of greatest entropic correlation (Yen et al., 1995); see `threshold_otsu`.

    Parameters
    ----------
    image : Image or array
        The input.
    bins : int
        The number of bins for a float image. Integers have a bin for each value, as in
        scikit-image.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.threshold_yen(np.array([1, 2, 9, 8]))
    2
    """
    operand = Operand(image, axes)
    return _adapters.threshold_yen(operand, bins=bins)


@overload
def transpose(image: Image, order: Axes | None = None, *, axes: str | None = None) -> Image: ...
@overload
def transpose(
    image: NDArray[Any], order: Axes | None = None, *, axes: str | None = None
) -> NDArray[Any]: ...
@overload
def transpose(image: OtherArray, order: Axes | None = None, *, axes: str | None = None) -> Any: ...
def transpose(image: Any, order: Axes | None = None, *, axes: str | None = None) -> Any:
    """Exchange axes, as NumPy does. The letters stay in place, and the spacings move.

    Parameters
    ----------
    image : Image or array
        The input.
    order : str, int or sequence, optional
        The old axes in their new order. Those that it leaves out stay. By default the spatial axes
        are reversed. ``"yzx"`` shows a stack from its side.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> side = vm.transpose(vm.lazy(np.zeros((5, 20, 30)), spacing=(2, 0.5, 0.5)), "yzx")
    >>> side.shape, side.spacing
    ((20, 5, 30), {'z': 0.5, 'y': 2.0, 'x': 0.5})
    """
    operand = Operand(image, axes)
    return _adapters.transpose(operand, order=_options.letters(operand, "order", order))


@overload
def unsharp_mask(
    image: Image,
    sigma: Sizes | None = None,
    amount: float = 1.0,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def unsharp_mask(
    image: NDArray[Any],
    sigma: Sizes | None = None,
    amount: float = 1.0,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def unsharp_mask(
    image: OtherArray,
    sigma: Sizes | None = None,
    amount: float = 1.0,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def unsharp_mask(
    image: Any,
    sigma: Sizes | None = None,
    amount: float = 1.0,
    *,
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    truncate: float = 4.0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Sharpen: add `amount` times what a Gaussian blur removes. Nothing is clipped.

    Parameters
    ----------
    image : Image or array
        The input.
    sigma : float, tuple or dict, optional
        The blur's standard deviation. By default one pixel along the finest axis, and the same
        length along the others.
    amount : float
        How many times to add the detail.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    truncate : float
        The kernel ends at this many sigmas.
    unit : {"px", "um"}
        The unit of the sizes. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Returns
    -------
    Image or array
        float32.

    Examples
    --------
    >>> vm.unsharp_mask(np.array([0, 0, 10, 10])).round().tolist()
    [-1.0, -3.0, 13.0, 11.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "unsharp_mask",
        sigma=operand.sizes("sigma", sigma),
        amount=amount,
        mode=mode,
        cval=cval,
        truncate=truncate,
        unit=unit,
    )


@overload
def variance(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def variance(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def variance(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def variance(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Replace each voxel by the variance of its neighbourhood, with divisor n, in float32.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.variance(np.array([5, 5, 5, 8]), 1).tolist()
    [0.0, 0.0, 2.0, 2.0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "variance",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


@overload
def voronoi_otsu(
    image: Image,
    *,
    spot_sigma: Sizes | None = None,
    outline_sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def voronoi_otsu(
    image: NDArray[Any],
    *,
    spot_sigma: Sizes | None = None,
    outline_sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def voronoi_otsu(
    image: OtherArray,
    *,
    spot_sigma: Sizes | None = None,
    outline_sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def voronoi_otsu(
    image: Any,
    *,
    spot_sigma: Sizes | None = None,
    outline_sigma: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Label bright, roundish objects such as nuclei, and split those that touch.

    This is clEsperanto's Voronoi-Otsu labelling. The peaks of one blur grow, as in
    `masked_voronoi`, through the part of another blur that is above Otsu's threshold. Each
    timepoint and channel has one threshold, and labels from 1. The result is uint32.

    Noise, uneven light and hot pixels are no objects, so an empty field has none. A few very bright
    specks do not raise the threshold.

    Parameters
    ----------
    image : Image or array
        Bright objects on a dark background.
    spot_sigma : float, tuple or dict, optional
        The blur before peaks are found. Raise it if objects are split, and lower it if they merge.
        By default 2 pixels along the finest axis, and the same length along the others.
    outline_sigma : float, tuple or dict, optional
        The blur before the threshold, with the same default. More gives smoother outlines.
    unit : {"px", "um"}
        The unit of the sigmas that are given.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> y, x = np.ogrid[:30, :50]
    >>> nuclei = sum(np.exp(-((y - 15) ** 2 + (x - at) ** 2) / 50) for at in (17, 32))
    >>> vm.voronoi_otsu(nuclei)[15, ::7].tolist()
    [0, 0, 1, 1, 2, 2, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "voronoi_otsu",
        spot_sigma=operand.sizes("spot_sigma", spot_sigma),
        outline_sigma=operand.sizes("outline_sigma", outline_sigma),
        unit=unit,
    )


@overload
def warp(
    moving: Image,
    transform: Transform | PathLike,
    *,
    order: Literal[0, 1, 3] | None = None,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Image: ...
@overload
def warp(
    moving: NDArray[Any],
    transform: Transform | PathLike,
    *,
    order: Literal[0, 1, 3] | None = None,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def warp(
    moving: OtherArray,
    transform: Transform | PathLike,
    *,
    order: Literal[0, 1, 3] | None = None,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any: ...
def warp(
    moving: Any,
    transform: Transform | PathLike,
    *,
    order: Literal[0, 1, 3] | None = None,
    cval: float = 0,
    dtype: DTypeLike | None = None,
    axes: str | None = None,
) -> Any:
    """Put a moving image on the grid of the fixed one, through the result of `register`.

    Parameters
    ----------
    moving : Image or array
        The moving image, or any with its spatial shape, such as its labels. Each timepoint and
        channel is mapped alike.
    transform : Transform or path
        The result of `register`.
    order : {0, 1, 3}, optional
        0 for the nearest voxel, 1 for linear, or 3 for cubic splines. The default is 1, or 0 for
        labels, masks and integers of 32 bits or more, which is how arrays hold labels.
    cval : float
        The value where the moving image does not reach.
    dtype : dtype, optional
        The result's type; the input's by default. Interpolation is in float32.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> scene = vm.gaussian(np.random.default_rng(0).random((90, 90)), 1)
    >>> moving, fixed = scene[:80, :80], scene[3:83, 5:85]
    >>> moved = vm.warp(moving, vm.register(moving, fixed))
    >>> bool(abs(moved - fixed)[:70, :70].max() < 0.01)
    True
    """
    operand = Operand(moving, axes)
    return operand.apply(
        "warp",
        transform=_options.transform(transform),
        order=order,
        cval=cval,
        dtype=_options.type_name(dtype),
    )


@overload
def watershed(
    image: Image,
    markers: Any = None,
    *,
    mask: Any = None,
    connectivity: int = 1,
    axes: str | None = None,
) -> Image: ...
@overload
def watershed(
    image: NDArray[Any],
    markers: NDArray[Any] | None = None,
    *,
    mask: NDArray[Any] | None = None,
    connectivity: int = 1,
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def watershed(
    image: NDArray[Any],
    markers: Image | OtherArray | Mapping[Any, Any],
    *,
    mask: Any = None,
    connectivity: int = 1,
    axes: str | None = None,
) -> Any: ...
@overload
def watershed(
    image: OtherArray,
    markers: Any = None,
    *,
    mask: Any = None,
    connectivity: int = 1,
    axes: str | None = None,
) -> Any: ...
def watershed(
    image: Any,
    markers: Any = None,
    *,
    mask: Any = None,
    connectivity: int = 1,
    axes: str | None = None,
) -> Any:
    """Flood an image from markers. Each voxel takes the label that reaches it first.

    This equals scikit-image's `watershed` wherever no tie decides. A plateau is divided by
    distance, and a tie goes to the smallest label, so the result is the same for every tiling and
    device. It is uint32, and zero outside the mask and where no flood arrives.

    Parameters
    ----------
    image : Image or array
        The heights, which are low within objects and high between them. NaN is the highest.
    markers : Image or array, optional
        Integer labels of the same shape, which keep their numbers. The objects of a boolean or
        float mask are numbered as by `label`. By default the markers are the image's local minima.
    mask : Image or array, optional
        Of the same shape. Only voxels where it is not zero are flooded.
    connectivity : int
        Along how many axes at once a flood may step.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.watershed(np.array([1, 2, 5, 3, 2, 1]), np.array([7, 0, 0, 0, 0, 4])).tolist()
    [7, 7, 7, 4, 4, 4]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "watershed",
        markers=_options.alike(operand, markers),
        mask=_options.alike(operand, mask),
        connectivity=connectivity,
    )


@overload
def white_tophat(
    image: Image,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Image: ...
@overload
def white_tophat(
    image: NDArray[Any],
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> NDArray[Any]: ...
@overload
def white_tophat(
    image: OtherArray,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any: ...
def white_tophat(
    image: Any,
    radius: Sizes | None = None,
    *,
    footprint: ArrayLike = "ball",
    mode: Literal["nearest", "reflect", "mirror", "wrap", "constant"] = "nearest",
    cval: float = 0,
    unit: Literal["px", "um"] = "px",
    axes: str | None = None,
) -> Any:
    """Keep small bright spots: the image less its `opening`, and never negative.

    The result has the input's type.

    Parameters
    ----------
    image : Image or array
        The input.
    radius : float, tuple or dict
        How far the neighbourhood reaches. Zero switches an axis off.
    footprint : "ball", "box" or array
        A ball holds the offsets with Σ(dᵢ/rᵢ)² ≤ 1. A boolean array covers the spatial axes, is
        centred at ``n // 2``, and needs no radius.
    mode : {"nearest", "reflect", "mirror", "wrap", "constant"}
        What lies beyond the image's edge, with SciPy's meanings.
    cval : float
        The value beyond the edge in constant mode. Other modes refuse one.
    unit : {"px", "um"}
        The unit of the radius. µm need an image with a spacing.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> vm.white_tophat(np.array([2, 9, 2, 5, 5, 5]), 1).tolist()
    [0, 7, 0, 0, 0, 0]
    """
    operand = Operand(image, axes)
    return operand.apply(
        "white_tophat",
        radius=operand.sizes("radius", radius),
        footprint=_options.footprint(operand, footprint),
        mode=mode,
        cval=cval,
        unit=unit,
    )


def with_geometry(
    image: Any,
    *,
    angle: float | None = None,
    step: float | None = None,
    pixel_size: float | None = None,
    skew: Literal["x", "y"] | None = None,
    reverse: bool | None = None,
    objective: bool | None = None,
    axes: str | None = None,
) -> Image:
    """Record how a raw light-sheet stack was taken, for `deconvolve`, `deskew` and saved files.

    The pixels stay as they are. The result is an `Image` even for an array, which has no place for
    this.

    Parameters
    ----------
    image : Image or array
        The input.
    angle : float, optional
        Degrees between the sheet and the coverslip, up to 90.
    step : float, optional
        How far the stage moves between planes, in µm.
    pixel_size : float, optional
        The camera's pixel in the sample, in µm.
    skew : {"x", "y"}, optional
        The camera axis that runs up the sheet.
    reverse : bool, optional
        Whether the planes were taken in the opposite order.
    objective : bool, optional
        Whether the objective moved in place of the sample, so that the planes have no shear.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> raw = vm.with_geometry(np.ones((40, 8, 20)), angle=30, step=0.3, pixel_size=0.15, skew="x")
    >>> vm.deskew(raw).shape
    (10, 8, 97)
    """
    operand = Operand(lazy(image, axes=axes), None)
    return lazy(
        operand.apply(
            "with_geometry",
            angle=angle,
            step=step,
            pixel_size=pixel_size,
            skew=skew,
            reverse=reverse,
            objective=objective,
        )
    )


def with_metadata(
    image: Any,
    *,
    spacing: Sizes | None = None,
    origin: Sizes | None = None,
    channels: str | Sequence[str] | None = None,
    optics: Optics | Mapping[str, Any] | str | None = None,
    excitation: float | Sequence[float] | Mapping[Any, float] | None = None,
    emission: float | Sequence[float] | Mapping[Any, float] | None = None,
    colors: str | Sequence[str] | None = None,
    axes: str | None = None,
) -> Image:
    """Add or correct what is known of an image. What is left out stays as it is.

    The result is an `Image` even for an array, which has no place for it.

    Parameters
    ----------
    image : Image or array
        The input.
    spacing : float, tuple or dict, optional
        The distance between voxels in µm, or in seconds for t.
    origin : float, tuple or dict, optional
        The position of the first voxel, along axes that have a spacing.
    channels : str or sequence of str, optional
        One name for each channel, in order.
    optics : Optics or dict, optional
        Any of ``na``, ``immersion_index``, ``sample_index``, ``modality``, ``pinhole`` in Airy
        units and ``sheet_thickness`` in µm, as in ``na=1.4,modality=confocal``.
    excitation : float, list or dict, optional
        The excitation wavelength in nm, for all channels or for each.
    emission : float, list or dict, optional
        The emission wavelength in nm, for all channels or for each.
    colors : str or sequence of str, optional
        The colour of each channel, as ``#RRGGBB`` or a name such as green or magenta.
    axes : str, optional
        The letter of each dimension of an array; needed above three dimensions.

    Examples
    --------
    >>> image = vm.with_metadata(np.zeros((4, 5)), spacing=0.1, optics={"na": 1.4})
    >>> image.spacing, image.optics.na
    ({'y': 0.1, 'x': 0.1}, 1.4)
    """
    operand = Operand(lazy(image, axes=axes), None)
    return lazy(
        operand.apply(
            "with_metadata",
            spacing=operand.sizes("spacing", spacing),
            origin=operand.sizes("origin", origin),
            channels=channels,
            optics=_options.optics(optics),
            excitation=excitation,
            emission=emission,
            colors=colors,
        )
    )
