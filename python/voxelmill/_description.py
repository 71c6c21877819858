"""How a notebook shows an `Image`: its axes, the steps that make it, and a thumbnail."""

import base64
import contextlib
import html
import inspect
import json
import sys
from typing import Any

from ._html import bytes_text, shape_text, table
from ._image import Image
from ._map_tiles import TileFunction
from ._networks import Module
from ._sources import Wrapped, library_of
from ._thumbnail import thumbnail

_MAX_STEPS = 12
_LONGEST_TEXT = 160


def describe(image: Image) -> str:
    """Give the HTML. A file that has gone or a run that would fail only leaves parts out."""
    parts = [table(_facts(image))]
    if image.axes:
        parts.append(table(_axes(image), ("axis", "length", "spacing", "origin")))
    picture = ""
    with contextlib.suppress(Exception):
        parts.append(table(_steps(image), ("step", "")))
        picture = _picture(image)
    layout = "display:grid;gap:8px;place-content:start;justify-items:start"
    column = f'<div style="{layout}">{"".join(parts)}</div>'
    return f'<div style="display:flex;flex-wrap:wrap;gap:16px">{picture}{column}</div>'


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"


def _facts(image: Image) -> list[tuple[str, str]]:
    kind = f"{image.dtype} labels" if image.is_labels else image.dtype
    size = bytes_text(image.size * image.dtype.itemsize)
    rows = [("voxelmill.Image", f"{shape_text(image.shape)} {kind}, {size} once computed")]
    if image.channels:
        rows.append(("channels", _shortened(", ".join(image.channels))))
    if (sheet := image.geometry) is not None:
        marks = [name for name in ("reverse", "objective", "deskewed") if getattr(sheet, name)]
        words = [f"{sheet.angle:g}° along {sheet.skew}", f"step {sheet.step:g} µm", *marks]
        rows.append(("light sheet", ", ".join(words)))
    return rows


def _axes(image: Image) -> list[tuple[object, ...]]:
    def quantity(values: dict[str, float], axis: str) -> str:
        return f"{values[axis]:g} {'s' if axis == 't' else 'µm'}" if axis in values else ""

    return [
        (axis, length, quantity(image.spacing, axis), quantity(image.origin, axis))
        for axis, length in zip(image.axes, image.shape, strict=True)
    ]


def _steps(image: Image) -> list[tuple[object, str]]:
    recipe, arrays = image._graph.recipe()
    rows: list[tuple[object, str]] = [
        (place + 1, _shortened(_step(place, step, arrays)))
        for place, step in enumerate(json.loads(recipe)["steps"])
    ]
    if len(rows) > _MAX_STEPS:
        rows[2 : 3 - _MAX_STEPS] = [("…", f"{len(rows) - _MAX_STEPS + 1} more")]
    return rows


def _step(place: int, step: dict[str, Any], arrays: list[Wrapped]) -> str:
    if "attachment" in step:
        array = arrays[step["attachment"]].array
        if isinstance(array, TileFunction):
            return "your function"
        if isinstance(array, Module):
            return "your model"
        return f"{library_of(array)} array, {shape_text(array.shape)} {array.dtype}"
    name = step["operation"]
    inputs = step["inputs"]
    options = step["args"]
    if name == "slice":
        words = [f"{axis}={text}" for axis in options if (text := _index(options[axis])) != ":"]
    else:
        usual = _defaults(name)
        if name == "open":
            usual |= {"stamp": options.get("stamp"), "spacing": []}
        words = [f"{key}={value!r}" for key, value in options.items() if usual.get(key) != value]
    if inputs not in ([], [place - 1]):
        words[:0] = [f"step {each + 1}" for each in inputs]
    return f"{name}({', '.join(words)})"


def _index(index: Any) -> str:
    if not isinstance(index, list):
        return str(index)
    return ":".join("" if bound is None else str(bound) for bound in index).removesuffix(":")


def _defaults(name: str) -> dict[str, Any]:
    """Give the defaults of the package's function of this name, which need not be shown."""
    function = getattr(sys.modules["voxelmill"], name, None)
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    return {key: parameter.default for key, parameter in parameters.items()}


def _picture(image: Image) -> str:
    if (drawn := thumbnail(image)) is None:
        return ""
    source = f"data:image/png;base64,{base64.b64encode(drawn.png).decode()}"
    return (
        f'<div><img src="{source}" alt="thumbnail">'
        f'<div style="font-size:smaller">{html.escape(drawn.caption)}</div></div>'
    )
