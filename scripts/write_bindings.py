"""Write the Python function and the Rust method of each operation, from the schema on stdin.

With the argument --check, fail if they are not current instead. `scripts/generate` runs this.
"""

import ast
import dataclasses
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PYTHON_FILE = ROOT / "python" / "voxelmill" / "_operations.py"
RUST_FILE = ROOT / "crates" / "voxelmill" / "src" / "methods.rs"
ADAPTERS = {
    node.name: node
    for node in ast.parse(PYTHON_FILE.with_name("_adapters.py").read_text("utf-8")).body
    if isinstance(node, ast.FunctionDef)
}

PYTHON_HEADER = '''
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
'''
RUST_HEADER = """\
//! A method for each operation. Written by `scripts/generate`: edit the structs, not this.

#[allow(clippy::wildcard_imports)]
use voxelmill_ops::api::*;

use crate::{Axis, DType, Image, Result};
"""
AXES_DOC = "The letter of each dimension of an array; needed above three dimensions."
OTHER_AXES_DOC = (
    "The same for `{}`. By default it has the axes of `{}`, and one more dimension at either end "
    "is channels."
)

Schema = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Kind:
    """How Python takes a kind of parameter. In `conversion`, `{0}` is the parameter's name."""

    annotation: str
    described: str
    conversion: str = "{0}"


KINDS = {
    "switch": Kind("bool", "bool"),
    "whole": Kind("int", "int"),
    "number": Kind("float", "float"),
    "number_or_auto": Kind('float | Literal["auto"]', 'float or "auto"'),
    "numbers": Kind("float | Sequence[float]", "sequence of float"),
    "number_by_channel": Kind(
        "float | Sequence[float] | Mapping[Any, float]", "float, list or dict"
    ),
    "text": Kind("str", "str"),
    "names": Kind("str | Sequence[str]", "str or sequence of str"),
    "sizes": Kind("Sizes", "float, tuple or dict", 'operand.sizes("{0}", {0})'),
    "axis": Kind("str | int", "str or int", "operand.axis({0})"),
    "axes": Kind("Axes", "str, int or sequence", '_options.letters(operand, "{0}", {0})'),
    "dtype": Kind("DTypeLike", "dtype", "_options.type_name({0})"),
    "footprint": Kind("ArrayLike", '"ball", "box" or array', "_options.footprint(operand, {0})"),
    "matrix": Kind("ArrayLike", "array", "_options.matrix(operand, {0})"),
    "channel": Kind("int | str", "int or str"),
    "channels": Kind("int | str | Sequence[int | str]", "int, str or sequence"),
    "drift": Kind("Drift | ArrayLike", '"auto", Drift or array', "_options.drift({0})"),
    "transform": Kind("Transform | PathLike", "Transform or path", "_options.transform({0})"),
    "table": Kind("Any", "dict of columns or data frame", "_options.table({0})"),
    "optics": Kind("Optics | Mapping[str, Any] | str", "Optics or dict", "_options.optics({0})"),
    "image": Kind("Any", "Image or array"),
    "images": Kind("Any", "Image, array, list or dict"),
}
ROLES = {
    "independent": "_options.independent(operand, {0})",
    "kernel": '_options.kernel(operand, "{0}", {0})',
    "alike": "_options.alike(operand, {0})",
    "repeated": "_options.repeated(operand, {0})",
    "intensity": "_options.intensity(operand, {0}, {0}_axes)",
    "without_channels": "_options.without_channels(operand, {0})",
    "counterpart": "_options.counterpart(operand, {0})",
    "rows": "_options.rows({0})",
    "axis_order": "_options.axis_order(operand)",
}


def kind_of(param: Schema) -> Kind:
    """Give the kind of a parameter, with its own choices and role."""
    if param["choices"]:
        choices = ", ".join(map(json.dumps, param["choices"]))
        return Kind(f"Literal[{choices}]", f"{{{choices}}}")
    kind = KINDS[param["kind"]]
    if param["kind"] == "images":
        return dataclasses.replace(kind, conversion='_options.kernels(operand, "{0}", {0})')
    if param["kind"] == "image" or param["role"] != "independent":
        return dataclasses.replace(kind, conversion=ROLES[param["role"]])
    return kind


def sections_of(doc: str) -> dict[str, str]:
    """Split a Rust doc comment at its headings. The text before the first has an empty name."""
    first, *rest = re.split(r"^# (\w+)\n", doc, flags=re.MULTILINE)
    named = {"": first, **dict(zip(rest[::2], rest[1::2], strict=True))}
    return {
        name: re.sub(r"^```.*\n?", "", text, flags=re.M).strip() for name, text in named.items()
    }


def entry(name: str, described: str, text: str) -> str:
    """Give one item of a NumPy docstring's list."""
    head = f"{name} : {described}" if described else name
    body = textwrap.fill(" ".join(text.split()), 92, break_on_hyphens=False)
    return f"{head}\n{textwrap.indent(body, '    ')}".rstrip()


class Function:
    """The Python function of one operation or analysis."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.name: str = schema["name"]
        self.input: str | None = schema["input"]
        self.adapter = ADAPTERS.get(self.name)
        self.params = [param for param in schema["params"] if param["role"] != "axis_order"]
        self.has_own_axes = [param["name"] for param in self.params if param["role"] == "intensity"]
        self.is_analysis = bool(schema["tables"])
        self.is_always_lazy = schema["properties"]["only_describes"] or not self.input

    def is_positional(self, param: Schema) -> bool:
        """Say whether a parameter comes before the star."""
        return bool(self.input) and (param["need"] != "optional" or param["positional"])

    def declaration(self, param: Schema, image_type: str, needs_default: bool) -> str:
        """Give a parameter as the signature has it. A keyword of the adapter brings its type."""
        annotation = (
            image_type if param["kind"] in ("image", "images") else kind_of(param).annotation
        )
        if param["may_be_auto"] and annotation != "Any":
            annotation += ' | Literal["auto"]'
        for given in self.adapter.args.kwonlyargs if self.adapter else []:
            if given.arg == param["name"] and given.annotation:
                annotation = ast.unparse(given.annotation)
        default = param["default"]
        if default is None and param["need"] == "required" and not needs_default:
            return f"{param['name']}: {annotation}"
        if default is None:
            return f"{param['name']}: {annotation}{'' if annotation == 'Any' else ' | None'} = None"
        spelt = repr(tuple(default) if isinstance(default, list) else default)
        return f"{param['name']}: {annotation} = {spelt}"

    def signature(self, image_type: str, other_type: str, result: str) -> str:
        """Give the line that starts a definition."""
        parts = [f"{self.input}: {image_type}"] if self.input else []
        for param in filter(self.is_positional, self.params):
            parts.append(self.declaration(param, other_type, " = " in parts[-1]))
        parts.append("*")
        keywords = [param for param in self.params if not self.is_positional(param)]
        parts += [self.declaration(param, other_type, False) for param in keywords]
        axes = ["axes", *(f"{name}_axes" for name in self.has_own_axes)] if self.input else []
        parts += [f"{name}: str | None = None" for name in axes]
        return f"def {self.name}({', '.join(parts)}) -> {result}:"

    def returns(self, text: str) -> str:
        """Give the docstring's section on the result."""
        doc = ast.get_docstring(self.adapter) if self.adapter else None
        if own := (doc or "").partition("Returns\n-------\n")[2]:
            return own
        kind = "Image" if self.is_always_lazy else "Image or array"
        return text and entry("dict of ndarray" if self.is_analysis else kind, "", text)

    def docstring(self) -> str:
        """Give the documentation in NumPy's style."""
        sections = sections_of(self.schema["doc"])
        entries = []
        if self.input:
            entries.append(entry(self.input, "Image or array", sections.get("Input", "The input.")))
        for param in sorted(self.params, key=lambda param: not self.is_positional(param)):
            is_absent = param["need"] == "optional" and param["default"] is None
            described = kind_of(param).described + ", optional" * is_absent
            entries.append(entry(param["name"], described, param["doc"]))
        if self.input:
            entries.append(entry("axes", "str, optional", AXES_DOC))
        for name in self.has_own_axes:
            text = OTHER_AXES_DOC.format(name, self.input)
            entries.append(entry(f"{name}_axes", "str, optional", text))
        titled = {
            "Parameters": "\n".join(entries),
            "Returns": self.returns(sections.get("Returns", "")),
            "Examples": sections["Examples"],
        }
        parts = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in titled.items() if text]
        return '"""' + "\n\n".join([sections[""], *parts]) + '\n"""'

    def body(self) -> str:
        """Give the statements that convert the options and make the call."""
        if not self.input:
            options = ", ".join(f"{param['name']}={param['name']}" for param in self.params)
            return f"return _adapters.{self.name}({options})"
        if self.is_always_lazy:
            operand = f"Operand(lazy({self.input}, axes=axes), None)"
        elif self.schema["array_axes"]:
            operand = f'Operand({self.input}, axes, usual_axes="{self.schema["array_axes"]}")'
        else:
            operand = f"Operand({self.input}, axes)"
        options = "".join(
            f", {param['name']}={kind_of(param).conversion.format(param['name'])}"
            for param in self.schema["params"]
        )
        if self.adapter:
            call = f"_adapters.{self.name}(operand{options})"
        elif self.is_analysis:
            call = f'operand.analyze("{self.name}"{options})["{self.schema["tables"][0]}"]'
        elif self.is_always_lazy:
            call = f'lazy(operand.apply("{self.name}"{options}))'
        else:
            call = f'operand.apply("{self.name}"{options})'
        return f"operand = {operand}\nreturn {call}"

    def overloads(self) -> list[str]:
        """Give signatures of which at most one fits a call, so that its result has one type."""
        array = "NDArray[Any]"
        forms = [self.signature("Image", "Any", "Image"), self.signature(array, array, array)]
        if images := [param for param in self.params if param["kind"] in ("image", "images")]:
            # A further image that is lazy makes the result lazy.
            name = images[0]["name"]
            others = f"{name}: Image | OtherArray | Mapping[Any, Any]"
            beside_array = self.signature(array, "Any", "Any")
            forms.append(re.sub(rf"\b{name}: Any( = None)?", others, beside_array))
        return [*forms, self.signature("OtherArray", "Any", "Any")]

    def source(self) -> str:
        """Give the definition, with overloads that let the input's type decide the result's."""
        overloads = []
        if self.is_analysis:
            own = self.adapter and self.adapter.returns
            result = ast.unparse(own) if own else "Columns"
        elif self.is_always_lazy:
            result = "Image"
        else:
            result = "Any"
            overloads = [f"@overload\n{signature} ..." for signature in self.overloads()]
        body = textwrap.indent(f"{self.docstring()}\n{self.body()}", "    ")
        return "\n".join([*overloads, self.signature("Any", "Any", result), body])


def rust_method(schema: Schema) -> str:
    """Give the method that applies an operation with its defaults."""
    needed = [param for param in schema["params"] if param["need"] != "optional"]
    optional = [param for param in schema["params"] if param["argument"]]
    declared = ["&self"]
    for param in needed + optional:
        is_image = param["kind"] in ("image", "images")
        taken_as = "&Self" if is_image else f"impl Into<{param['rust_type']}>"
        declared.append(f"{param['name']}: {taken_as}")
    struct = schema["rust_type"]
    built = f"{struct}::new({', '.join(param['name'] for param in needed)})"
    built += "".join(f".{param['name']}({param['name']})" for param in optional)
    more = "has the options" if len(declared) <= len(schema["params"]) else "says more"
    return (
        f"/// {schema['doc'].splitlines()[0]}\n///\n/// [`{struct}`] {more}.\n"
        f"pub fn {schema['name']}({', '.join(declared)}) -> Result<Self> {{ self.apply({built}) }}"
    )


def formatted(text: str, *command: str) -> str:
    """Pass text through a formatter."""
    done = subprocess.run(
        command, input=text.encode(), cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    return done.stdout.decode()


def bindings(schemas: list[Schema]) -> dict[Path, str]:
    """Give the text of each generated file."""
    wanted = sorted((s for s in schemas if not s["properties"]["by_hand"]), key=lambda s: s["name"])
    names = f"__all__ = {[schema['name'] for schema in wanted]}"
    python = "\n\n".join(
        [f"{PYTHON_HEADER}\n{names}", *(Function(each).source() for each in wanted)]
    )
    methods = [rust_method(each) for each in wanted if each["input"] and not each["tables"]]
    rust = RUST_HEADER + "\nimpl Image {\n" + "\n\n".join(methods) + "\n}\n"
    return {
        PYTHON_FILE: formatted(python, sys.executable, "-m", "ruff", "format", "-"),
        RUST_FILE: formatted(rust, "rustfmt", "--edition", "2024"),
    }


if __name__ == "__main__":
    for path, text in bindings(json.loads(sys.stdin.buffer.read())).items():
        if sys.argv[1:] != ["--check"]:
            path.write_bytes(text.encode())
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path.name} is not current. Run scripts/generate.")
