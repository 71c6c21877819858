"""The operators of the lazy image."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

if TYPE_CHECKING:
    from ._image import Image

# The names that NumPy's own ufuncs had before version 2.
_RENAMED = {"true_divide": "divide"}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


@functools.cache
def _evaluate() -> Callable[..., "Image"]:
    # Operands are made of images, whose class needs this module first.
    from ._values import evaluate

    return evaluate


def _call(function: str, *values: Any) -> "Image":
    named = dict(zip("abc", values, strict=False))
    expression = f"{function}({', '.join(named)})"
    return _evaluate()(expression, named, None, keeps_float64=function in _COMPARISONS)


def _is_operand(value: Any) -> bool:
    return isinstance(value, Arithmetic | int | float | list | tuple) or hasattr(value, "dtype")


def _binary(function: str, *, reflected: bool = False) -> Callable[[Any, Any], "Image"]:
    def operator(self: Any, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        return _call(function, other, self) if reflected else _call(function, self, other)

    return operator


def _both_ways(function: str) -> tuple[Callable[[Any, Any], "Image"], ...]:
    return _binary(function), _binary(function, reflected=True)


class Arithmetic:
    """The operators that `Image` has. Each gives a lazy `Image`; see `voxelmill.calculate`."""

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __pow__, __rpow__ = _both_ways("power")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__ = _binary("left_shift")
    __rshift__ = _binary("right_shift")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> "Image":
        return _call("negative", self)

    def __pos__(self) -> "Image":
        return _call("positive", self)

    def __abs__(self) -> "Image":
        return _call("absolute", self)

    def __invert__(self) -> "Image":
        return _call("invert", self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # NumPy would otherwise compute the whole image.
        if method != "__call__" or options:
            what = f"{', '.join(options)}=" if method == "__call__" else f"{method}()"
            raise TypeError(
                f"np.{ufunc.__name__} with {what} cannot take a lazy Image. Compute the image "
                "first, or use vm.project, vm.statistics or astype."
            )
        if not all(map(_is_operand, inputs)):
            return NotImplemented
        return _call(_RENAMED.get(ufunc.__name__, ufunc.__name__), *inputs)

    def clip(self, min: Any = None, max: Any = None, out: None = None) -> "Image":
        """Limit the values, as `voxelmill.clip` does. ``np.clip`` calls this."""
        from ._values import clip

        if out is not None:
            raise TypeError("A lazy Image has no out=. Use compute(out=...) on the result.")
        return clip(cast("Image", self), min, max)
