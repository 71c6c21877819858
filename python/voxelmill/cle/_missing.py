"""What pyclesperanto and its prototype have and this package lacks, with the reasons."""

from collections.abc import Callable
from typing import Any, NoReturn

from .._errors import InputError

_OWN_KERNELS = "voxelmill runs no kernels but its own. Use voxelmill.map_tiles for your own code"
REASONS = {
    "artificial_tissue": "Its random pattern cannot be reproduced. Use artificial_tissue_2d",
    "block_enumerate": "It is a step within pyclesperanto's labelling. Use label_spots",
    "clahe": "The engine has no local histograms. Use normalize, or scikit-image's",
    "kuwahara_filter": "Its weighting is not documented. Use median to keep edges",
    "skeletonize": "The engine has no thinning. Use scikit-image's",
    "fft": "A whole spectrum cannot be tiled. Use fft.convolve, or NumPy's",
    "ifft": "A whole spectrum cannot be tiled. Use fft.convolve, or NumPy's",
    "affine_transform_deskew": "Use deskew_x or deskew_y, and affine_transform for any further map",
    "compute_output_shape_from_transform": (
        "Use the shape of affine_transform(..., resize=True), which is known before any work"
    ),
    "execute": _OWN_KERNELS,
    "native_execute": _OWN_KERNELS,
    "categories": "It serves napari's assistant",
    "operation": "It serves napari's assistant. Use getattr",
    "operations": "It serves napari's assistant",
}
# What only the prototype has, by what to use instead.
_INSTEAD = {
    "create, with the shape": """create_2d_xy create_2d_xz create_2d_yx create_2d_yz create_2d_zx
        create_2d_zy create_from_pointlist create_image create_matrix_from_pointlists
        create_pointlist_from_labelmap create_square_matrix_from_labelmap
        create_square_matrix_from_pointlist create_square_matrix_from_two_labelmaps
        create_vector_from_labelmap create_vector_from_square_matrix empty_image
        empty_image_like""",
    "mean_intensity_map, then remove_labels_with_map_values_*": """
        exclude_labels_with_average_values_out_of_range
        exclude_labels_with_average_values_within_range""",
    "remove_labels_with_map_values_*, with equal limits": """
        exclude_labels_with_map_values_equal_to_constant
        exclude_labels_with_map_values_not_equal_to_constant
        exclude_labels_with_values_equal_to_constant
        exclude_labels_with_values_not_equal_to_constant""",
    "labels_statistics": """push_regionprops push_regionprops_column regionprops
        statistics_of_image""",
    "read_values_from_positions, which takes the image first": "read_intensities_from_positions",
    "jaccard_index: 2 J / (1 + J)": "sorensen_dice_coefficient",
    "an assignment to a slice, or skimage.draw": "draw_box draw_line draw_sphere",
    "voxelmill.map_tiles for your own code": "execute_separable_kernel plugin_function",
    "select_device": "set_device_scoring_key",
    "voxelmill.neighbors, whose table lists the edges": """n_nearest_labels_to_igraph
        n_nearest_labels_to_networkx proximal_labels_to_igraph proximal_labels_to_networkx
        touching_labels_to_igraph touching_labels_to_networkx""",
    "pyclesperanto_prototype on the pulled array": """apply_vector_field artificial_objects_2d
        draw_angle_mesh_between_touching_labels generate_angle_matrix
        generate_maximum_intensity_between_points_matrix generate_should_touch_matrix
        generate_mean_intensity_between_points_matrix generate_touch_mean_intensity_matrix
        generate_minimum_intensity_between_points_matrix is_matrix_symmetric
        generate_standard_deviation_intensity_between_points_matrix
        generate_touch_mean_intensity_within_range_matrix merge_annotated_touching_labels
        merge_labels_according_to_touch_matrix point_index_list_to_touch_matrix
        touch_portion_within_range_neighbor_count
        downsample_slice_by_slice_half_median downsample_xy_by_half_median
        euclidean_distance_from_label_centroid_map fill_zeros_inpainting
        label_nonzero_pixel_count_map label_nonzero_pixel_count_ratio_map label_overlap_count_map
        merge_labels_with_border_intensity_within_range prefix_in_x
        stitch_horizontally_linear_blending stitch_vertically_linear_blending subtract_labels
        z_position_range_projection""",
}
REASONS |= {
    name: f"Only pyclesperanto_prototype has it. Use {instead}"
    for instead, names in _INSTEAD.items()
    for name in names.split()
}


class NotOfferedError(InputError, NotImplementedError):
    """A function of pyclesperanto's that voxelmill does not have."""


def stand_in(module: str, name: str) -> Callable[..., NoReturn]:
    """Give a function that says why `name` is missing, so that importing it still works."""
    if name not in REASONS:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    message = f"{name} is not offered. {REASONS[name]}."

    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise NotOfferedError(message)

    return refuse
