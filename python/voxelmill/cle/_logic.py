"""Comparisons, logic and masking. A binary image is uint8, and all but zero counts as true."""

from .._image import Image
from ._calling import Operation, named, pointwise
from ._engine import calculate, where
from ._types import BINARY, COMMON, SAME

__all__ = [
    "binary_and", "binary_not", "binary_or", "binary_subtract", "binary_xor", "equal",
    "equal_constant", "greater", "greater_constant", "greater_or_equal",
    "greater_or_equal_constant", "mask", "mask_label", "not_equal", "not_equal_constant", "smaller",
    "smaller_constant", "smaller_or_equal", "smaller_or_equal_constant",
]  # fmt: skip


def _of_images(name: str, formula: str) -> Operation:
    def body(input_image0: Image, input_image1: Image) -> Image:
        return calculate(formula, a=input_image0, b=input_image1)

    summary = f"Give 1 where ``{formula}`` holds for the images a and b, and else 0."
    return named(name, summary, pointwise(BINARY)(body))


def _of_number(name: str, operator: str) -> Operation:
    def body(input_image: Image, scalar: float = 0) -> Image:
        return calculate(f"a {operator} number", a=input_image, number=scalar)

    summary = f"Give 1 where ``input_image {operator} scalar``, and else 0."
    return named(name, summary, pointwise(BINARY)(body))


equal = _of_images("equal", "a == b")
not_equal = _of_images("not_equal", "a != b")
greater = _of_images("greater", "a > b")
greater_or_equal = _of_images("greater_or_equal", "a >= b")
smaller = _of_images("smaller", "a < b")
smaller_or_equal = _of_images("smaller_or_equal", "a <= b")
binary_and = _of_images("binary_and", "logical_and(a, b)")
binary_or = _of_images("binary_or", "logical_or(a, b)")
binary_xor = _of_images("binary_xor", "logical_xor(a, b)")
binary_subtract = _of_images("binary_subtract", "logical_and(a, logical_not(b))")

equal_constant = _of_number("equal_constant", "==")
not_equal_constant = _of_number("not_equal_constant", "!=")
greater_constant = _of_number("greater_constant", ">")
greater_or_equal_constant = _of_number("greater_or_equal_constant", ">=")
smaller_constant = _of_number("smaller_constant", "<")
smaller_or_equal_constant = _of_number("smaller_or_equal_constant", "<=")


@pointwise(BINARY)
def binary_not(input_image: Image) -> Image:
    """Give 1 where the image is zero, and else 0."""
    return input_image == 0


@pointwise(SAME)
def mask(input_image: Image, mask: Image) -> Image:
    """Keep the image where the mask is not zero.

    Examples
    --------
    >>> cle.mask([5, 6, 7], [1, 0, 1]).tolist()
    [5, 0, 7]
    """
    return where(mask, input_image, 0)


@pointwise(COMMON)
def mask_label(input_image0: Image, input_image1: Image, label: float = 1) -> Image:
    """Keep the first image where the second has a label."""
    return where(input_image1 == label, input_image0, 0)
