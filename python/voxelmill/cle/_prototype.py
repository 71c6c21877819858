"""Older names: pyclesperanto_prototype's, and those that pyclesperanto has deprecated."""

from . import (
    _arithmetic,
    _arrange,
    _creation,
    _devices,
    _editing,
    _label_shapes,
    _labelling,
    _logic,
    _mathematics,
    _measurement,
    _morphology,
    _points,
    _projections,
    _transforms,
)
from . import _label_selection as _selection
from ._calling import variant
from ._reductions import array_equal

__all__ = [
    "arg_maximum_x_projection", "arg_maximum_y_projection", "arg_maximum_z_projection",
    "arg_minimum_x_projection", "arg_minimum_y_projection", "arg_minimum_z_projection",
    "array_equiv", "available_device_names", "binary_intersection", "binary_union", "cbrt",
    "centroids_of_background_and_labels", "cl_info", "close_index_gaps_in_label_map",
    "combine_horizontally", "combine_vertically", "concatenate_stacks",
    "connected_components_labeling_box", "connected_components_labeling_diamond",
    "create_binary_like", "create_zyx", "dilate_box_slice_by_slice", "dilate_sphere_slice_by_slice",
    "erode_box_slice_by_slice", "erode_sphere_slice_by_slice", "exclude_labels_out_of_size_range",
    "exclude_labels_with_values_out_of_range", "exclude_labels_with_values_within_range", "exp",
    "extend_labels_with_maximum_radius", "fabs", "fill_diagonal", "flag_existing_intensities",
    "label_centroids_to_pointlist", "label_maximum_extension_map",
    "label_maximum_extension_ratio_map", "label_maximum_intensity_map", "label_mean_extension_map",
    "label_minimum_intensity_map", "label_standard_deviation_intensity_map", "label_to_mask", "log",
    "logical_and", "logical_not", "logical_or", "logical_xor", "map_array", "maximum", "minimum",
    "mod", "multiply_image_and_coordinate", "nparray", "pull_zyx", "push_zyx", "remainder",
    "resample", "set_non_zero_pixels_to_pixel_index", "set_wait_for_kernel_finish", "sqrt",
    "standard_deviation_z_projection", "threshold",
]  # fmt: skip

pull_zyx = variant("pull_zyx", _creation.pull)
nparray = variant("nparray", _creation.pull)
push_zyx = variant("push_zyx", _creation.push)
create_zyx = variant("create_zyx", _creation.create)
create_binary_like = variant("create_binary_like", _creation.create_like, dtype="uint8")
available_device_names = variant("available_device_names", _devices.list_available_devices)
cl_info = variant("cl_info", _devices.info)
set_wait_for_kernel_finish = variant(
    "set_wait_for_kernel_finish", _devices.wait_for_kernel_to_finish
)

fabs = variant("fabs", _mathematics.absolute)
sqrt = variant("sqrt", _mathematics.square_root)
cbrt = variant("cbrt", _mathematics.cubic_root)
exp = variant("exp", _mathematics.exponential)
log = variant("log", _mathematics.logarithm)
maximum = variant("maximum", _arithmetic.maximum_images)
minimum = variant("minimum", _arithmetic.minimum_images)
mod = variant("mod", _arithmetic.modulo_images)
remainder = variant("remainder", _arithmetic.modulo_images)
multiply_image_and_coordinate = variant(
    "multiply_image_and_coordinate", _arithmetic.multiply_image_and_position
)
set_non_zero_pixels_to_pixel_index = variant(
    "set_non_zero_pixels_to_pixel_index", _arithmetic.set_nonzero_pixels_to_pixelindex
)
binary_intersection = variant("binary_intersection", _logic.binary_and)
binary_union = variant("binary_union", _logic.binary_or)
logical_and = variant("logical_and", _logic.binary_and)
logical_or = variant("logical_or", _logic.binary_or)
logical_xor = variant("logical_xor", _logic.binary_xor)
logical_not = variant("logical_not", _logic.binary_not)
threshold = variant("threshold", _logic.greater_constant)
label_to_mask = variant("label_to_mask", _logic.equal_constant)
fill_diagonal = variant("fill_diagonal", _editing.set_where_x_equals_y)
array_equiv = variant("array_equiv", array_equal)

_PLANAR = {"radius_x": 1, "radius_y": 1, "radius_z": 0}
erode_box_slice_by_slice = variant(
    "erode_box_slice_by_slice", _morphology.binary_erode, **_PLANAR, connectivity="box"
)
erode_sphere_slice_by_slice = variant(
    "erode_sphere_slice_by_slice", _morphology.binary_erode, **_PLANAR, connectivity="sphere"
)
dilate_box_slice_by_slice = variant(
    "dilate_box_slice_by_slice", _morphology.binary_dilate, **_PLANAR, connectivity="box"
)
dilate_sphere_slice_by_slice = variant(
    "dilate_sphere_slice_by_slice", _morphology.binary_dilate, **_PLANAR, connectivity="sphere"
)

arg_maximum_x_projection = variant(
    "arg_maximum_x_projection", _projections.x_position_of_maximum_x_projection
)
arg_maximum_y_projection = variant(
    "arg_maximum_y_projection", _projections.y_position_of_maximum_y_projection
)
arg_maximum_z_projection = variant(
    "arg_maximum_z_projection", _projections.z_position_of_maximum_z_projection
)
arg_minimum_x_projection = variant(
    "arg_minimum_x_projection", _projections.x_position_of_minimum_x_projection
)
arg_minimum_y_projection = variant(
    "arg_minimum_y_projection", _projections.y_position_of_minimum_y_projection
)
arg_minimum_z_projection = variant(
    "arg_minimum_z_projection", _projections.z_position_of_minimum_z_projection
)
standard_deviation_z_projection = variant(
    "standard_deviation_z_projection", _projections.std_z_projection, ddof=1
)

combine_horizontally = variant("combine_horizontally", _arrange.concatenate_along_x)
combine_vertically = variant("combine_vertically", _arrange.concatenate_along_y)
concatenate_stacks = variant("concatenate_stacks", _arrange.concatenate_along_z)
resample = variant("resample", _transforms.scale, centered=False, resize=True)

connected_components_labeling_box = variant(
    "connected_components_labeling_box", _labelling.connected_component_labeling, connectivity="box"
)
connected_components_labeling_diamond = variant(
    "connected_components_labeling_diamond",
    _labelling.connected_component_labeling,
    connectivity="sphere",
)
extend_labels_with_maximum_radius = variant(
    "extend_labels_with_maximum_radius", _label_shapes.dilate_labels
)
close_index_gaps_in_label_map = variant(
    "close_index_gaps_in_label_map", _selection.relabel_sequential
)
map_array = variant("map_array", _selection.replace_values)
exclude_labels_out_of_size_range = variant(
    "exclude_labels_out_of_size_range", _selection.filter_label_by_size
)
exclude_labels_with_values_within_range = variant(
    "exclude_labels_with_values_within_range",
    _selection.exclude_labels_with_map_values_within_range,
)
exclude_labels_with_values_out_of_range = variant(
    "exclude_labels_with_values_out_of_range",
    _selection.exclude_labels_with_map_values_out_of_range,
)

flag_existing_intensities = variant("flag_existing_intensities", _measurement.flag_existing_labels)
label_minimum_intensity_map = variant(
    "label_minimum_intensity_map", _measurement.minimum_intensity_map
)
label_maximum_intensity_map = variant(
    "label_maximum_intensity_map", _measurement.maximum_intensity_map
)
label_standard_deviation_intensity_map = variant(
    "label_standard_deviation_intensity_map", _measurement.standard_deviation_intensity_map
)
label_mean_extension_map = variant("label_mean_extension_map", _measurement.mean_extension_map)
label_maximum_extension_map = variant(
    "label_maximum_extension_map", _measurement.maximum_extension_map
)
label_maximum_extension_ratio_map = variant(
    "label_maximum_extension_ratio_map", _measurement.extension_ratio_map
)
label_centroids_to_pointlist = variant("label_centroids_to_pointlist", _points.centroids_of_labels)
centroids_of_background_and_labels = variant(
    "centroids_of_background_and_labels", _points.centroids_of_labels, include_background=True
)
