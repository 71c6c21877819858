"""`evaluate`, whose expressions are in OpenCL C. They are translated for `voxelmill.calculate`."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._errors import InputError
from .._values import is_number
from ._array import Array, as_array, derived
from ._engine import calculate
from ._grids import constant
from ._types import real

__all__ = ["evaluate"]

_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[fF]?|\w+|[<>=!]=|&&|\|\||\S")
# The binary operators, from those that bind least.
_LEVELS = [("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%")]
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_CONSTANTS = {"M_PI": math.pi, "M_E": math.e, "INFINITY": math.inf, "NAN": math.nan}
_UNARY = """abs cbrt ceil cos cosh degrees exp exp2 expm1 fabs floor log log10
    log1p log2 radians rint sign sin sinh sqrt tan tanh trunc"""
_FUNCTIONS = {
    **{name: f"{name}({{0}})" for name in _UNARY.split()},
    **{name: f"{name}({{0}}, {{1}})" for name in ("fmax", "fmin", "hypot")},
    **{name: f"arc{name[1:]}({{0}})" for name in ("acos", "asin", "asinh", "atan")},
    **dict.fromkeys(("pow", "pown", "powr"), "power({0}, {1})"),
    "atan2": "arctan2({0}, {1})",
    **{name: f"float32({name}({{0}}))" for name in ("isfinite", "isinf", "isnan")},
    "clamp": "fmin(fmax({0}, {1}), {2})",
    "exp10": "power(10.0, {0})",
    "fma": "({0} * {1} + {2})",
    "fmod": "(sign({0}) * (abs({0}) % abs({1})))",
    "max": "fmax({0}, {1})",
    "min": "fmin({0}, {1})",
    "mix": "({0} + ({1} - {0}) * {2})",
    "round": "(trunc({0}) + trunc(2.0 * ({0} - trunc({0}))))",
    "rsqrt": "(1.0 / sqrt({0}))",
    "step": "float32({1} >= {0})",
}


class _Term(NamedTuple):
    """An expression of floats, and whether C would take it for an integer."""

    text: str
    is_whole: bool = False


class _Parser:
    """Reads one expression. `names` has the translation of each parameter."""

    def __init__(self, expression: str, names: Mapping[str, str]) -> None:
        self.expression = expression
        self.names = names
        self.tokens = ["", *reversed(_TOKEN.findall(expression))]

    def refuse(self, why: str) -> NoReturn:
        raise InputError(f"evaluate cannot read {self.expression!r}: {why}.")

    def takes(self, *tokens: str) -> bool:
        """Move past `tokens` if they come next."""
        are_next = self.tokens[-len(tokens) :] == list(reversed(tokens))
        if are_next:
            del self.tokens[-len(tokens) :]
        return are_next

    def expect(self, token: str) -> None:
        if not self.takes(token):
            self.refuse(f"{self.tokens[-1] or 'the end'} stands where {token or 'the end'} should")

    def conditional(self) -> _Term:
        condition = self.binary(0)
        if not self.takes("?"):
            return condition
        first = self.conditional()
        self.expect(":")
        second = self.conditional()
        text = f"where({condition.text} != 0, {first.text}, {second.text})"
        return _Term(text, first.is_whole and second.is_whole)

    def binary(self, level: int) -> _Term:
        left = self.unary()
        while _PRECEDENCE.get(self.tokens[-1], -1) >= level:
            sign = self.tokens.pop()
            left = _combined(left, sign, self.binary(_PRECEDENCE[sign] + 1))
        return left

    def unary(self) -> _Term:
        if self.takes("-"):
            term = self.unary()
            return _Term(f"(-{term.text})", term.is_whole)
        if self.takes("!"):
            return _Term(f"float32({self.unary().text} == 0)", True)
        if self.takes("(", "int", ")"):
            return _Term(f"trunc({self.unary().text})", True)
        if self.takes("(", "float", ")"):
            return _Term(self.unary().text)
        if self.takes("+"):
            return self.unary()
        if self.takes("("):
            term = self.conditional()
            self.expect(")")
            return term
        return self.word()

    def word(self) -> _Term:
        word = self.tokens[-1]
        if not re.match(r"\w|\.\d", word):
            self.refuse(f"{word or 'the end'} stands where a value should")
        self.tokens.pop()
        if word[0] in ".0123456789":
            return _Term(_number(float(word.rstrip("fF"))), word.isdigit())
        if self.takes("("):
            return self.call(word)
        if word in self.names:
            return _Term(self.names[word])
        if word.removesuffix("_F") not in _CONSTANTS:
            self.refuse(f"{word} is not among the parameters")
        return _Term(_number(_CONSTANTS[word.removesuffix("_F")]))

    def call(self, name: str) -> _Term:
        if name not in _FUNCTIONS:
            self.refuse(f"{name} is none of the functions {', '.join(sorted(_FUNCTIONS))}")
        arguments = [self.conditional()]
        while self.takes(","):
            arguments.append(self.conditional())
        self.expect(")")
        count = len(set(re.findall(r"\{\d\}", _FUNCTIONS[name])))
        if len(arguments) != count:
            self.refuse(f"{name} takes {count} argument(s)")
        keeps_type = name in ("abs", "clamp", "max", "min")
        text = _FUNCTIONS[name].format(*(argument.text for argument in arguments))
        return _Term(text, keeps_type and all(argument.is_whole for argument in arguments))


def _number(value: Any) -> str:
    return f"float32({float(value)!r})"


def _combined(left: _Term, sign: str, right: _Term) -> _Term:
    is_whole = left.is_whole and right.is_whole
    if sign in ("&&", "||"):
        return _Term(f"float32(({left.text} != 0) {sign[0]} ({right.text} != 0))", True)
    if sign == "%":
        return _Term(_FUNCTIONS["fmod"].format(left.text, right.text), is_whole)
    text = f"({left.text} {sign} {right.text})"
    if sign not in ("+", "-", "*", "/"):
        return _Term(f"float32{text}", True)
    return _Term(f"trunc{text}" if is_whole and sign == "/" else text, is_whole)


def evaluate(expression: str, parameters: Mapping[str, Any]) -> Array:
    """Compute an expression in OpenCL C pixel by pixel. Arrays and numbers are read as float32.

    Examples
    --------
    >>> cle.evaluate("a > 1 ? pow(a, n) : 0", {"a": [1, 2, 3], "n": 2}).tolist()
    [0.0, 4.0, 9.0]
    """
    arrays = {name: as_array(each) for name, each in parameters.items() if not is_number(each)}
    names = {name: f"image{nth}" for nth, name in enumerate(arrays)}
    images = {names[name]: real(array._read()) for name, array in arrays.items()}
    numbers = {name: _number(each) for name, each in parameters.items() if name not in arrays}
    parser = _Parser(expression, names | numbers)
    text = parser.conditional().text
    parser.expect("")
    try:
        shape = np.broadcast_shapes(*(image.shape for image in images.values())) or (1, 1)
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"evaluate cannot broadcast {shapes}. Give arrays of one shape.") from None
    used = {name: image for name, image in images.items() if re.search(rf"\b{name}\b", text)}
    result = calculate(f"zeros + {text}", zeros=constant(shape, 0, np.float32), **used)
    return derived(real(result), list(arrays.values()))
