"""Functions of each pixel's value."""

from .._image import Image
from ._calling import Operation, named, pointwise
from ._engine import calculate
from ._types import FLOAT, SAME, real

__all__ = [
    "absolute", "acos", "asin", "atan", "ceil", "cos", "cosh", "cubic_root", "degrees_to_radians",
    "exponential", "exponential2", "exponential10", "floor", "invert", "logarithm", "logarithm2",
    "logarithm10", "radians_to_degrees", "reciprocal", "round", "sign", "sin", "sinh", "square",
    "square_root", "tan", "tanh", "truncate",
]  # fmt: skip


def _exact(name: str, formula: str, summary: str) -> Operation:
    def body(input_image: Image) -> Image:
        return calculate(formula, a=input_image)

    return named(name, f"Give {summary}, in the image's type.", pointwise(SAME)(body))


def _rounding(name: str, formula: str, direction: str) -> Operation:
    def body(input_image: Image) -> Image:
        return calculate(formula, a=input_image) if input_image.dtype.kind == "f" else input_image

    return named(name, f"Round {direction}, in the image's type.", pointwise(SAME)(body))


def _in_floats(name: str, formula: str, summary: str) -> Operation:
    def body(input_image: Image) -> Image:
        return calculate(formula, a=real(input_image))

    return named(name, f"Give {summary}, as float32.", pointwise(FLOAT)(body))


absolute = _exact("absolute", "abs(a)", "the magnitude")
sign = _exact("sign", "sign(a)", "-1, 0 or 1")

ceil = _rounding("ceil", "ceil(a)", "up")
floor = _rounding("floor", "floor(a)", "down")
truncate = _rounding("truncate", "trunc(a)", "towards zero")
round = _rounding(
    "round",
    "where(abs(a - trunc(a)) >= 0.5, trunc(a) + sign(a), trunc(a))",
    "to the nearest whole number, with halves away from zero",
)

invert = _in_floats("invert", "-a", "the negative")
reciprocal = _in_floats("reciprocal", "1 / a", "one divided by the value")
square = _in_floats("square", "a * a", "the square")
square_root = _in_floats("square_root", "sqrt(a)", "the square root")
cubic_root = _in_floats("cubic_root", "cbrt(a)", "the cube root")
exponential = _in_floats("exponential", "exp(a)", "e to the power of the value")
exponential2 = _in_floats("exponential2", "exp2(a)", "2 to the power of the value")
exponential10 = _in_floats("exponential10", "10.0 ** a", "10 to the power of the value")
logarithm = _in_floats("logarithm", "log(a)", "the natural logarithm")
logarithm2 = _in_floats("logarithm2", "log2(a)", "the logarithm to base 2")
logarithm10 = _in_floats("logarithm10", "log10(a)", "the logarithm to base 10")
sin = _in_floats("sin", "sin(a)", "the sine")
cos = _in_floats("cos", "cos(a)", "the cosine")
tan = _in_floats("tan", "tan(a)", "the tangent")
asin = _in_floats("asin", "arcsin(a)", "the inverse sine")
acos = _in_floats("acos", "arccos(a)", "the inverse cosine")
atan = _in_floats("atan", "arctan(a)", "the inverse tangent")
sinh = _in_floats("sinh", "sinh(a)", "the hyperbolic sine")
cosh = _in_floats("cosh", "cosh(a)", "the hyperbolic cosine")
tanh = _in_floats("tanh", "tanh(a)", "the hyperbolic tangent")
degrees_to_radians = _in_floats("degrees_to_radians", "deg2rad(a)", "an angle in radians")
radians_to_degrees = _in_floats("radians_to_degrees", "rad2deg(a)", "an angle in degrees")
