"""Every operation that has a counterpart in cuCIM, CuPy or pyclesperanto."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sweep_inputs import TYPES, Inputs

import voxelmill as vm

# A library's call gets its namespace and the inputs. That of cuCIM and CuPy has `xp`, `ndi` and
# scikit-image's modules.
Call = Callable[[Any, Inputs], Any]
EDGE = {"mode": "nearest"}
COLUMNS = ["area", "centroid", "bbox", "intensity_mean", "intensity_min", "intensity_max"]


@dataclasses.dataclass(frozen=True)
class Case:
    """One operation. `arrays` gives the right result, and the other peers are only timed.

    A sampled voxel agrees within `tolerance` of the largest value, and `share` of them must.
    """

    name: str
    ours: Call
    arrays: Call | None = None
    cucim: Call | None = None
    cle: Call | None = None
    types: tuple[str, ...] = TYPES
    tolerance: float = 1e-4
    share: float = 1


@dataclasses.dataclass(frozen=True)
class Plain:
    """A call with one input and options that a command takes too."""

    operation: str
    input: str
    options: Mapping[str, Any]

    def __call__(self, _: Any, given: Inputs) -> Any:
        """Make the call."""
        return getattr(vm, self.operation)(getattr(given, self.input), **self.options)


def _plain(operation: str, input: str = "image", **options: Any) -> Plain:
    return Plain(operation, input, options)


@functools.cache
def _ball(xp: Any, radius: int, ndim: int) -> Any:
    offsets = np.indices((2 * radius + 1,) * ndim) - radius
    return xp.asarray(np.square(offsets).sum(0) <= radius**2)


def _blur(m: Any, image: Any, sigma: float, order: Any = 0) -> Any:
    return m.ndi.gaussian_filter(image, sigma, order, output=np.float32, **EDGE)


def _box_mean(m: Any, image: Any, side: int = 5) -> Any:
    return m.ndi.uniform_filter(image, side, output=np.float32, **EDGE)


def _variance(m: Any, d: Inputs) -> Any:
    centred = d.image.astype(np.float32) - d.image.ravel()[0]
    return _box_mean(m, centred**2) - _box_mean(m, centred) ** 2


def _sobel(m: Any, d: Inputs) -> Any:
    image = d.image.astype(np.float32)
    squares = (m.ndi.sobel(image, axis, **EDGE) ** 2 for axis in range(d.ndim))
    return m.xp.sqrt(sum(squares) / d.ndim) / 4 ** (d.ndim - 1)


def _hessian(m: Any, d: Inputs) -> Any:
    """Solve for the lowest eigenvalue in closed form, which is far faster than `eigvalsh`."""
    xp = m.xp
    if d.ndim == 2:
        a, b, c = (_blur(m, d.image, 2, (2 - n, n)) for n in range(3))
        return (a + c) / 2 - xp.hypot((a - c) / 2, b)
    orders = [(2, 0, 0), (0, 2, 0), (0, 0, 2), (1, 1, 0), (1, 0, 1), (0, 1, 1)]
    zz, yy, xx, zy, zx, yx = (_blur(m, d.image, 2, order) for order in orders)
    mean = (zz + yy + xx) / 3
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = xp.sqrt((zz**2 + yy**2 + xx**2) / 6 + (zy**2 + zx**2 + yx**2) / 3)
    determinant = zz * yy * xx + 2 * zy * zx * yx - zz * yx**2 - yy * zx**2 - xx * zy**2
    angle = xp.arccos(xp.clip(determinant / (2 * spread**3), -1, 1))
    return mean + 2 * spread * xp.cos((angle + 2 * np.pi) / 3)


def _normalize(m: Any, d: Inputs) -> Any:
    low, high = m.xp.percentile(d.image, m.xp.array([1, 99.8])).astype(np.float32)
    return (d.image - low) / (high - low)


def _rolling_ball(m: Any, d: Inputs) -> Any:
    room = 9 - np.square(np.indices((7,) * d.ndim) - 3).sum(0)
    depths = m.xp.asarray(np.sqrt(np.maximum(room, 0)) - 3, np.float32)
    values = d.image.astype(np.float32)
    ball = _ball(m.xp, 3, d.ndim)
    return values - m.ndi.grey_erosion(values, footprint=ball, structure=depths, **EDGE)


def _bin(m: Any, d: Inputs) -> Any:
    even = d.image[tuple(slice(n // 2 * 2) for n in d.shape)]
    blocks = even.reshape([k for n in d.shape for k in (n // 2, 2)])
    return blocks.mean(tuple(range(1, 2 * d.ndim, 2)), np.float32)


def _eroded(m: Any, labels: Any) -> Any:
    lowest = m.ndi.minimum_filter(labels, 3, **EDGE)
    return labels * (lowest == m.ndi.maximum_filter(labels, 3, **EDGE))


def _dilated(m: Any, labels: Any) -> Any:
    return m.xp.where(labels, labels, m.ndi.maximum_filter(labels, 3, **EDGE))


def _areas(m: Any, labels: Any) -> Any:
    return m.xp.bincount(labels.ravel())


def _painted(m: Any, d: Inputs) -> Any:
    areas = _areas(m, d.labels).astype(np.float32)
    areas[0] = 0
    return areas[d.labels]


def _rank(name: str, peer: str, cle: str, radius: int, footprint: str) -> Case:
    def arrays(m: Any, d: Inputs) -> Any:
        if footprint == "box":
            return getattr(m.ndi, peer)(d.image, 2 * radius + 1, **EDGE)
        return getattr(m.ndi, peer)(d.image, footprint=_ball(m.xp, radius, d.ndim), **EDGE)

    shape = "box" if footprint == "box" else "sphere"
    return Case(
        f"{name}, {footprint} {radius}",
        _plain(name, radius=radius, footprint=footprint),
        arrays,
        cle=lambda c, d: getattr(c, cle)(d.image, **d.radii(radius), connectivity=shape),
    )


def _projection(method: str, axis: int, cle: str = "", **options: Any) -> Case:
    return Case(
        f"project, {method} along {'x' if axis else 'the first axis'}",
        lambda _, d: vm.project(d.image, axis, method),  # type: ignore[call-overload]
        lambda m, d: getattr(d.image, method)(axis, **options),
        cle=(lambda c, d: getattr(c, cle.format(d.axes[axis]))(d.image)) if cle else None,
    )


def _threshold(method: str, types: tuple[str, ...] = TYPES, suffix: str = "") -> Case:
    name = f"threshold_{method}"
    return Case(
        name + suffix,
        lambda _, d: getattr(vm, name)(d.image),
        lambda m, d: getattr(m.filters, name)(d.image),
        types=types,
        tolerance=0.01,
    )


def _label(input: str, name: str) -> Case:
    return Case(
        name,
        _plain("label", input),
        lambda m, d: m.ndi.label(getattr(d, input), np.ones((3,) * d.ndim))[0],
        cle=(lambda c, d: c.connected_component_labeling(d.mask)) if input == "mask" else None,
    )


POINTWISE = [
    Case("astype", _plain("astype", dtype="float32"), lambda m, d: d.image.astype(np.float32),
         types=("uint16", "uint8")),
    Case("calculate, arithmetic",
         lambda _, d: vm.calculate("(image - 100.0) * 0.5", image=d.image),
         lambda m, d: (d.image - np.float32(100)) * np.float32(0.5)),
    Case("calculate, logic",
         lambda _, d: vm.calculate("(image > 45) & (image < 105)", image=d.image),
         lambda m, d: (d.image > 45) & (d.image < 105)),
    Case("where", lambda _, d: vm.where(d.mask, d.image, 0),
         lambda m, d: m.xp.where(d.mask, d.image, 0), cle=lambda c, d: c.mask(d.image, d.mask)),
    Case("clip", _plain("clip", min=45, max=105), lambda m, d: m.xp.clip(d.image, 45, 105),
         cle=lambda c, d: c.clip(d.image, min_intensity=45, max_intensity=105)),
    Case("normalize", _plain("normalize"), _normalize),
    Case("correct_flat_field", lambda _, d: vm.correct_flat_field(d.image, d.uint16),
         lambda m, d: d.image * (np.float32(d.uint16.mean().item()) / d.uint16),
         types=("float32",)),
]  # fmt: skip

FILTERS = [
    Case("gaussian, 2", _plain("gaussian", sigma=2), lambda m, d: _blur(m, d.image, 2),
         lambda m, d: m.filters.gaussian(d.image, sigma=2, preserve_range=True),
         lambda c, d: c.gaussian_blur(d.image, **d.radii(2, "sigma"))),
    Case("difference_of_gaussians", _plain("difference_of_gaussians", low_sigma=1, high_sigma=3),
         lambda m, d: _blur(m, d.image, 1) - _blur(m, d.image, 3),
         lambda m, d: m.filters.difference_of_gaussians(d.image, 1, 3),
         lambda c, d: c.difference_of_gaussian(
             d.image, **d.radii(1, "sigma1"), **d.radii(3, "sigma2"))),
    Case("laplacian_of_gaussian", _plain("laplacian_of_gaussian", sigma=2),
         lambda m, d: m.ndi.gaussian_laplace(d.image, 2, output=np.float32, **EDGE),
         tolerance=0.02),
    Case("gradient_magnitude", _plain("gradient_magnitude", sigma=2),
         lambda m, d: m.ndi.gaussian_gradient_magnitude(d.image, 2, output=np.float32, **EDGE)),
    Case("hessian_eigenvalues", _plain("hessian_eigenvalues", sigma=2, index=-1), _hessian,
         tolerance=0.02),
    Case("sobel", _plain("sobel"), _sobel, lambda m, d: m.filters.sobel(d.image),
         lambda c, d: c.sobel(d.image)),
    Case("unsharp_mask", _plain("unsharp_mask", sigma=2),
         lambda m, d: d.image * np.float32(2) - _blur(m, d.image, 2)),
    Case("mean, box 2", _plain("mean", radius=2, footprint="box"),
         lambda m, d: _box_mean(m, d.image),
         cle=lambda c, d: c.mean_filter(d.image, **d.radii(2))),
    Case("variance, box 2", _plain("variance", radius=2, footprint="box"), _variance,
         cle=lambda c, d: c.variance_filter(d.image, **d.radii(2)), tolerance=1e-3),
    Case("convolve, ball 2",
         lambda _, d: vm.convolve(d.image, _ball(np, 2, d.ndim).astype(np.float32)),
         lambda m, d: m.ndi.convolve(
             d.image, _ball(m.xp, 2, d.ndim).astype(np.float32), output=np.float32, **EDGE)),
    Case("subtract_background, rolling ball 3", _plain("subtract_background", radius=3),
         _rolling_ball),
    _rank("median", "median_filter", "median", 1, "box"),
    _rank("median", "median_filter", "median", 2, "ball"),
    Case("percentile, ball 2", _plain("percentile", radius=2, q=20),
         lambda m, d: m.ndi.percentile_filter(
             d.image, 20, footprint=_ball(m.xp, 2, d.ndim), **EDGE)),
    _rank("minimum", "minimum_filter", "minimum_filter", 1, "box"),
    _rank("maximum", "maximum_filter", "maximum_filter", 7, "box"),
    _rank("erosion", "grey_erosion", "minimum_filter", 2, "ball"),
    _rank("dilation", "grey_dilation", "maximum_filter", 4, "ball"),
    _rank("opening", "grey_opening", "grayscale_opening", 2, "box"),
    _rank("closing", "grey_closing", "grayscale_closing", 2, "ball"),
    _rank("white_tophat", "white_tophat", "top_hat", 7, "box"),
    _rank("black_tophat", "black_tophat", "bottom_hat", 3, "ball"),
    Case("dilation of a mask, ball 3", _plain("dilation", "mask", radius=3),
         lambda m, d: m.ndi.binary_dilation(d.mask, _ball(m.xp, 3, d.ndim)),
         lambda m, d: m.morphology.dilation(d.mask, _ball(m.xp, 3, d.ndim))),
    Case("mode, box 1", _plain("mode", "uint8", radius=1, footprint="box"),
         cle=lambda c, d: c.mode(d.uint8, **d.radii(1))),
]  # fmt: skip

GEOMETRY = [
    Case("pad", _plain("pad", width=4), lambda m, d: m.xp.pad(d.image, 4)),
    Case("flip", _plain("flip", axis="x"), lambda m, d: d.image[..., ::-1].copy(),
         cle=lambda c, d: c.flip(d.image, flip_x=True, flip_y=False, flip_z=False)),
    Case("transpose", _plain("transpose", order="xy"),
         lambda m, d: d.image.swapaxes(-1, -2).copy(), cle=lambda c, d: c.transpose_xy(d.image)),
    Case("stack", lambda _, d: vm.stack([d.image, d.image], "y"),
         lambda m, d: m.xp.concatenate([d.image, d.image], -2)),
    Case("bin, 2", _plain("bin", factor=2), _bin),
    Case("rescale, 0.7", _plain("rescale", scale=0.7, anti_alias=False, dtype="float32"),
         lambda m, d: m.ndi.zoom(d.image, 0.7, np.float32, 1, "nearest", grid_mode=True),
         tolerance=0.02),
    Case("rotate, 30", _plain("rotate", angle=30, reshape=False, dtype="float32"),
         lambda m, d: m.ndi.rotate(d.image, 30, (-1, -2), False, np.float32, 1),
         tolerance=0.02, share=0.99),
    Case("affine, a shift",
         lambda _, d: vm.affine(d.image, np.eye(d.ndim), offset=[0.3] * d.ndim, dtype="float32"),
         lambda m, d: m.ndi.shift(d.image, -0.3, np.float32, 1), tolerance=0.02),
    _projection("max", 0, "maximum_{}_projection"),
    _projection("std", 0),
    _projection("argmax", 0),
    _projection("max", -1, "maximum_{}_projection"),
    _projection("mean", -1, "mean_{}_projection", dtype=np.float32),
]  # fmt: skip

STATISTICS = [
    Case("statistics", lambda _, d: vm.statistics(d.image)["std"],
         lambda m, d: m.xp.stack([d.image.min(), d.image.max(), d.image.mean(), d.image.std()])[3]),
    Case("histogram", lambda _, d: vm.histogram(d.image)[0],
         lambda m, d: m.xp.histogram(d.image, 256)[0], share=0.95),
    _threshold("otsu"),
    _threshold("yen"),
    _threshold("triangle"),
    _threshold("li", ("uint16",)),
    _threshold("li", ("float32",), " of floats"),
    Case("threshold", _plain("threshold"),
         lambda m, d: d.image > m.filters.threshold_otsu(d.image),
         cle=lambda c, d: c.threshold_otsu(d.image), share=0.99),
]  # fmt: skip

LABELS = [
    _label("mask", "label"),
    _label("noise", "label of noise"),
    Case("fill_holes", _plain("fill_holes", "mask"),
         lambda m, d: m.ndi.binary_fill_holes(d.mask) if max(d.shape) < 2000 else None),
    Case("distance_transform", _plain("distance_transform", "background"),
         # That of cuCIM crashes on a volume.
         lambda m, d: m.distance_transform(d.background) if np.prod(d.shape) < 2e8 else None),
    Case("expand_labels, 3", _plain("expand_labels", "labels", distance=3),
         lambda m, d: m.segmentation.expand_labels(d.labels, 3) if np.prod(d.shape) < 2e8 else None,
         share=0.98),
    Case("local_maxima", _plain("local_maxima", "float32"),
         lambda m, d: d.float32 == m.ndi.maximum_filter(d.float32, 3, **EDGE),
         cle=lambda c, d: c.detect_maxima(d.float32), share=0.97),
    Case("measure", lambda _, d: vm.measure(d.labels, d.image, properties=COLUMNS),
         lambda m, d: m.measure.regionprops_table(d.labels, d.image, COLUMNS)),
    Case("clear_border", _plain("clear_border", "labels"),
         lambda m, d: m.segmentation.clear_border(d.labels),
         cle=lambda c, d: c.exclude_labels_on_edges(d.labels)),
    Case("filter_labels", _plain("filter_labels", "labels", at_least=40),
         lambda m, d: d.labels * (_areas(m, d.labels) >= 40)[d.labels],
         cle=lambda c, d: c.remove_small_labels(d.labels, minimum_size=40)),
    Case("relabel", _plain("relabel", "labels"),
         lambda m, d: m.segmentation.relabel_sequential(d.labels)[0],
         cle=lambda c, d: c.relabel_sequential(d.labels)),
    Case("paint_labels", _plain("paint_labels", "labels", column="area"), _painted,
         cle=lambda c, d: c.pixel_count_map(d.labels)),
    Case("outlines", lambda _, d: vm.outlines(d.labels),
         lambda m, d: d.labels * m.segmentation.find_boundaries(d.labels, mode="inner"),
         cle=lambda c, d: c.reduce_labels_to_label_edges(d.labels), share=0.995),
    Case("erode_labels", _plain("erode_labels", "labels", radius=1, footprint="box"),
         lambda m, d: _eroded(m, d.labels)),
    Case("dilate_labels", _plain("dilate_labels", "labels", radius=1, footprint="box"),
         lambda m, d: _dilated(m, d.labels), cle=lambda c, d: c.dilate_labels(d.labels, radius=1)),
    Case("open_labels", _plain("open_labels", "labels", radius=1, footprint="box"),
         lambda m, d: _dilated(m, _eroded(m, d.labels))),
    Case("close_labels", _plain("close_labels", "labels", radius=1, footprint="box"),
         lambda m, d: m.xp.where(d.labels, d.labels, _eroded(m, _dilated(m, d.labels)))),
    Case("voronoi_otsu", _plain("voronoi_otsu", spot_sigma=2, outline_sigma=2),
         cle=lambda c, d: c.voronoi_otsu_labeling(d.image, spot_sigma=2, outline_sigma=2)),
]  # fmt: skip

CASES = [*POINTWISE, *FILTERS, *GEOMETRY, *STATISTICS, *LABELS]
