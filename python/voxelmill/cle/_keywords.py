"""pyclesperanto_prototype's keywords, and what they are called today."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")

# An old keyword stands for the first of its listed parameters that the function has.
_OUTPUT = (
    *("output_image", "output_image1", "output_labels"),
    *("centroids_coordinates", "dspointlistt", "matrix_destination"),
    *("output_image_matrix", "output_image_index_list", "output_image_vector"),
)
_FIRST = ("input_image", "input_image0", "input_binary", "label_image", "label", "array")
_RENAMED: dict[tuple[str, ...], str] = {
    _OUTPUT: """destination dst output target destination_max destination_min destination_image
        destination_pointlist binary_destination labeling_destination labels_destination
        label_map_destination label_image_destination labelled_spots_destination spots_destination
        pointlist_destination flag_vector_destination values_destination maximum_intensity_map
        minimum_intensity_map standard_deviation_intensity_map touch_matrix_destination
        touch_count_matrix_destination touch_portion_matrix_destination distance_vector_destination
        parametric_map_destination""",
    _FIRST: """source src source1 image image1 summand1 operand1 divident stack1 labels_input
        labels_input1 label_map_input label_source label_src labeling_source binary_input
        binary_source input_spots input_labelled_spots source_stack labels pointlist
        positions_and_values any_array gpu_array""",
    ("input_image1",): """source2 image2 summand2 operand2 divisor stack2 labels_input2
        convolution_kernel new_values_vector""",
    ("intensity", "input_image"): "intensity_image",
    ("labels", "input_image1", "input_image", "input_image_label"): "label_map",
    ("matrix", "input_image_touch_matrix"): "touch_matrix",
    ("input_image_distance_matrix", "input_image_matrix"): "distance_matrix touch_portion_matrix",
    ("vector",): "values",
    ("min_distance",): "minimum_touch_portion",
    ("max_distance",): "maximum_touch_portion",
    ("ignore_background",): "ignore_touching_background",
    ("label",): "label_image labelmap label_index",
    ("scalar",): "constant",
    ("scalar", "input_image1"): "exponent",
    ("flag", "output_image0"): "flag_dst",
    ("list",): "binary_flaglist",
    ("mask",): "mask_image",
    ("map",): "map_image parametric_map",
    ("values_map",): "values_vector",
    ("position",): "z_position",
    ("dim",): "dimensions",
    ("min_intensity",): "a_min",
    ("max_intensity",): "a_max",
    ("relabel",): "relabel_islands",
    ("angle",): "angle_in_degrees",
    ("centered",): "rotate_around_center",
    ("interpolate",): "linear_interpolation",
    ("resize",): "auto_size",
    ("transform_matrix",): "transform",
    ("device_id",): "name device_index",
    ("device_type",): "dev_type",
    ("wait",): "wait_for_kernel_finish",
    **{(f"angle_{axis}",): f"angle_around_{axis}_in_degrees" for axis in "xyz"},
    **{(f"exclude_{axis}",): f"exclude_in_{axis}" for axis in "xyz"},
    **{(f"{n}_eigenvalue",): f"{n}_eigenvalue_destination" for n in ("small", "middle", "large")},
}
_MEANINGS = {old: new for new, olds in _RENAMED.items() for old in olds.split()}
# Functions in which an old keyword has another meaning than usual.
_EXCEPTIONS = {
    "subtract_images": {"subtrahend": "input_image0", "minuend": "input_image1"},
    "binary_subtract": {"minuend": "input_image0", "subtrahend": "input_image1"},
    "multiply_images": {"factor1": "input_image0", "factor2": "input_image1"},
    "set_image_borders": {"destination": "input_image"},
    "statistics_of_background_and_labelled_pixels": {"source": "intensity"},
}


def translated(name: str, signature: inspect.Signature, given: dict[str, Any]) -> dict[str, Any]:
    """Rename the keywords of a call that the function itself does not have."""
    known = signature.parameters
    keywords = {}
    for word, value in given.items():
        meanings = (word, _EXCEPTIONS.get(name, {}).get(word), *_MEANINGS.get(word, ()))
        meaning = next((each for each in meanings if each is not None and each in known), word)
        if meaning in keywords:
            raise TypeError(f"{meaning} is given twice, once under an older name")
        keywords[meaning] = value
    return keywords


def with_old_keywords(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Let a function that takes no images be called with the older keywords too."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> _Result:
        return function(*args, **translated(function.__name__, signature, keywords))

    return call
