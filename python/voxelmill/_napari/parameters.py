"""The options that a form has, from the operations' declarations."""

import dataclasses
import re
from typing import Any, Literal

from .catalogue import Operation, Schema, label_of

Control = Literal["switch", "choice", "whole", "number", "sizes", "layer"]

_CONTROLS: dict[str, Control] = {
    "switch": "switch",
    "whole": "whole",
    "number": "number",
    "number_or_auto": "number",
    "number_by_channel": "number",
    "sizes": "sizes",
    "image": "layer",
    "images": "layer",
}


@dataclasses.dataclass(frozen=True)
class Parameter:
    """An option. One whose `default` is None may be left unset, and is then not passed.

    With `finest_pixels`, the default is that many pixels along the finest axis, whatever the unit.
    """

    name: str
    kind: Control
    default: Any
    choices: tuple[Any, ...]
    help: str
    label: str
    is_advanced: bool
    finest_pixels: float | None


def summary_of(operation: Operation) -> str:
    """Give the first sentence of the documentation, without its comparison to other libraries."""
    first: str = operation.schemas[0]["summary"].partition(". ")[0]
    first = re.sub(r", (exactly |scaled )?as \S*(SciPy|scipy|scikit).*", "", first)
    return operation.summary or first + "."


def parameters_of(operation: Operation) -> list[Parameter]:
    """List the options of each operation in turn, but for those that no control can hold."""
    found: dict[str, Parameter] = {}
    for schema in operation.schemas:
        for param in schema["params"]:
            if not param["not_in_forms"] and (parameter := _read(param)):
                found.setdefault(parameter.name, parameter)
    return list(found.values())


def _read(param: Schema) -> Parameter | None:
    default = param["default"] if param["start"] is None else param["start"]
    default = param["finest_pixels"] or default
    shapes = ["ball", "box"] if param["kind"] == "footprint" else []
    choices = tuple(param["suggestions"] or param["choices"] or shapes)
    control = "choice" if choices else _CONTROLS.get(param["kind"])
    if control is None or (control == "layer" and param["need"] == "optional"):
        return None
    if control == "switch" and default is None:
        control = "choice"
        choices = (True, False)
    elif control == "sizes" and default is None:
        control = "number"
    elif control == "number" and isinstance(default, str):
        default = None
    return Parameter(
        param["name"],
        control,
        default,
        choices,
        help=param["help"] + ".",
        label=label_of(param),
        is_advanced=param["advanced"],
        finest_pixels=param["finest_pixels"],
    )
