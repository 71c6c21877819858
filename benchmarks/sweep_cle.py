"""The most used functions of pyclesperanto that compute an image, and some scripts.

The same call goes to `voxelmill.cle` and to pyclesperanto, with its inputs already pushed.
"""

from typing import Any

import numpy as np
from sweep_cases import Call, Case
from sweep_inputs import Inputs


def _case(name: str, call: Call, share: float = 1, types: tuple[str, ...] = Case.types) -> Case:
    return Case(name, call, cle=call, tolerance=1e-3, share=share, types=types)


def _function(name: str, *inputs: str, share: float = 1, **options: Any) -> Case:
    """Give the case of a function. A radius or sigma is for each axis that the image has."""

    def call(c: Any, d: Inputs) -> Any:
        keywords = dict(options)
        for size in {"radii", "sigmas"} & set(options):
            keywords |= d.radii(keywords.pop(size), "radius" if size == "radii" else "sigma")
        return getattr(c, name)(*(getattr(d, each) for each in inputs), **keywords)

    return _case(name, call, share)


def _segment(c: Any, d: Inputs) -> Any:
    smooth = c.gaussian_blur(d.image, **d.radii(1, "sigma"))
    labels = c.connected_component_labeling(c.threshold_otsu(c.top_hat(smooth, **d.radii(5))))
    labels = c.exclude_labels_on_edges(c.remove_small_labels(labels, minimum_size=10))
    return c.mean_intensity_map(d.image, c.dilate_labels(labels, radius=2))


def _blur_repeatedly(c: Any, d: Inputs) -> float:
    image = d.image
    for _ in range(20):
        image = c.gaussian_blur(image, **d.radii(1, "sigma"))
        highest: float = c.maximum_of_all_pixels(image)
    return highest


def _copy_slice(c: Any, d: Inputs) -> Any:
    return c.copy_slice(d.image, c.create(d.shape[1:]), 3) if d.ndim == 3 else None


def _deskew(c: Any, d: Inputs) -> Any:
    return c.deskew_y(d.float32, angle=30, voxel_size_z=2) if d.ndim == 3 else None


def _spots(c: Any, d: Inputs) -> Any:
    points = np.random.default_rng(0).integers(0, d.shape[::-1], (1000, d.ndim)).T
    return c.pointlist_to_labelled_spots(c.push(points.astype(np.float32)), c.create_like(d.labels))


def _replace(c: Any, d: Inputs) -> Any:
    return c.replace_intensities(d.labels, c.push(np.arange(50_000, dtype=np.float32) % 7))


def _exclude(c: Any, d: Inputs) -> Any:
    values = c.push(np.arange(int(c.maximum_of_all_pixels(d.labels)) + 1, dtype=np.float32) % 7)
    return c.exclude_labels_with_map_values_within_range(
        values, d.labels, minimum_value_range=2, maximum_value_range=3
    )


def _set_column(c: Any, d: Inputs) -> Any:
    return c.set_column(d.background, 0, 0)


def _shift(c: Any, d: Inputs) -> Any:
    matrix = np.eye(4)
    matrix[:2, 3] = 3, 5
    return c.affine_transform(d.float32, transform_matrix=matrix.ravel().tolist())


def _statistics(c: Any, d: Inputs) -> Any:
    table = c.statistics_of_labelled_pixels(d.image, d.labels)
    return {name: table[name] for name in ("area", "mean_intensity", "centroid_x")}


CASES = [
    _case("push", lambda c, d: c.push(d.on_host)),
    _case("pull", lambda c, d: c.pull(d.image)),
    _case("create_like", lambda c, d: c.create_like(d.image).shape),
    _function("voronoi_otsu_labeling", "image", spot_sigma=2, outline_sigma=2, share=0.8),
    _function("gaussian_blur", "image", sigmas=2),
    _case("replace_intensities", _replace),
    _function("maximum_x_projection", "image"),
    _function("maximum_y_projection", "image"),
    _function("maximum_z_projection", "image"),
    _function("threshold_otsu", "image", share=0.99),
    _function("scale", "float32", factor_x=0.5, factor_y=0.5, share=0.99),
    _case("affine_transform", _shift),
    _function("top_hat_box", "image", radii=5),
    _function("detect_label_edges", "labels"),
    _function("dilate_labels", "labels", radius=2),
    _case("copy_slice", _copy_slice),
    _function("voronoi_labeling", "mask", share=0.98),
    _function("centroids_of_labels", "labels"),
    _function("eroded_otsu_labeling", "image", number_of_erosions=1, share=0.8),
    _function("exclude_labels_on_edges", "labels"),
    _case("deskew_y", _deskew, 0.9),
    _function("maximum_box", "image", radii=2),
    _function("maximum_of_all_pixels", "image"),
    _function("mean_intensity_map", "image", "labels"),
    _case("statistics_of_labelled_pixels", _statistics),
    _function("extend_labeling_via_voronoi", "labels"),
    _function("flip", "image"),
    _function("label", "mask"),
    _function("mean_of_all_pixels", "image"),
    _function("read_intensities_from_map", "labels", "labels"),
    _case("set_column", _set_column),
    _function("binary_and", "mask", "noise"),
    _function("crop", "image", start_x=9, start_y=9, width=400, height=400),
    _function("greater_constant", "image", scalar=45),
    _function("rotate", "float32", angle_z=30, share=0.98),
    _function("closing_labels", "labels", radius=1, share=0.9),
    _function("multiply_images", "float32", "float32"),
    _case("pointlist_to_labelled_spots", _spots),
    _function("binary_not", "mask"),
    _function("detect_maxima_box", "float32", share=0.99),
    _case("exclude_labels_with_map_values_within_range", _exclude),
    _function("maximum_sphere", "image", radii=2),
    _case("script: from a blur to an intensity map", _segment, 0.98),
    _case("script: 20 blurs, each with its maximum", _blur_repeatedly),
    _function("sum_of_all_pixels", "image"),
    _function("smooth_labels", "labels", radius=2),
    _function("morphological_chan_vese", "image", num_iter=10, share=0.98),
]
