"""The entries of each widget's menu. An operation names its menus in its own declaration."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import voxelmill as vm

from .. import _native
from .history import LayerOption, Step

Schema = dict[str, Any]

_SCHEMAS: dict[str, Schema] = {each["name"]: each for each in json.loads(_native.schema())}
# A threshold that is typed is an expression, and borrows the automatic one's declaration.
_LEVEL = {"name": "level", "kind": "number", "choices": None, "default": 100.0}
_SCHEMAS["above"] = {
    **_SCHEMAS["threshold"],
    "name": "above",
    "menus": [],
    "params": [
        {**_SCHEMAS["threshold"]["params"][0], **_LEVEL, "help": "The brightest background"}
    ],
}
TITLES = {name: schema["title"] for name, schema in _SCHEMAS.items() if schema["menus"]}
TITLES["with_geometry"] = "Deconvolve and deskew"
# Panels take these steps for the user, so no menu has a title for them.
_UNLISTED = {
    "calculate": "Manual threshold",
    "measure": "Measure",
    "slice": "Take the channel",
    "with_geometry": "Set the light-sheet geometry",
    "with_metadata": "Set the voxel size",
}


def title_of(step: Step) -> str:
    """Give a step's name as the panels have it."""
    title = _UNLISTED.get(step.operation) or TITLES[step.operation]
    return f"{title} {step.options['c']}" if step.operation == "slice" else title


def label_of(param: Schema) -> str:
    """Give the label of a declared option's field."""
    return str(param["label"] or param["name"].replace("_", " ").capitalize())


def declared(operation: str, name: str) -> Schema:
    """Give the declaration of an operation's option."""
    params: list[Schema] = _SCHEMAS[operation]["params"]
    return next(each for each in params if each["name"] == name)


@dataclasses.dataclass(frozen=True, eq=False)
class Operation:
    """One entry of a widget's menu: one or more operations, which are applied in turn.

    An option goes to the first that has it. `summary` replaces that of the first.
    """

    title: str
    names: tuple[str, ...]
    summary: str = ""

    @property
    def schemas(self) -> list[Schema]:
        """The declaration of each operation."""
        return [_SCHEMAS[name] for name in self.names]

    @property
    def keeps_range(self) -> bool:
        """Whether the result is as bright as the input, and so best seen with the same contrast."""
        return all(schema["properties"]["keeps_range"] for schema in self.schemas)

    @property
    def moves(self) -> bool:
        """Whether the result has coordinates of its own, and does not lie over the input."""
        return any(schema["properties"]["moves"] for schema in self.schemas)

    @property
    def spans_time(self) -> bool:
        """Whether one timepoint of the result may depend on several of the input."""
        return any(schema["properties"]["spans_time"] for schema in self.schemas)

    @property
    def takes_labels(self) -> bool:
        """Whether the input is labels or a mask, so that only Labels layers are offered."""
        return bool(self.schemas[0]["properties"]["takes_labels"])

    def steps(self, options: Mapping[str, Any]) -> list[Step]:
        """Give each operation its options."""
        left = dict(options)
        steps = []
        for schema in self.schemas:
            names = [param["name"] for param in schema["params"] if param["name"] in left]
            step = Step(schema["name"], {name: left.pop(name) for name in names})
            if step.operation == "above":
                step = Step("calculate", {"expression": f"image > {step.options['level']!r}"})
            steps.append(step)
        return steps

    def apply(self, image: vm.Image, options: Mapping[str, Any]) -> vm.Image:
        """Give the lazy result."""
        values = {
            name: value.image if isinstance(value, LayerOption) else value
            for name, value in options.items()
        }
        for name, own in self.steps(values):
            if name == "calculate":
                image = vm.calculate(own["expression"], image=image)
            else:
                image = getattr(vm, name)(image, **own)
        return image


def _menu(name: str, first: tuple[str, ...] = (), *chains: Operation) -> tuple[Operation, ...]:
    """List the operations named `first`, then the `chains`, then all others of the menu."""
    offered = [each for each in _SCHEMAS if name in _SCHEMAS[each]["menus"] and each not in first]
    single = [Operation(_SCHEMAS[each]["title"], (each,)) for each in (*first, *offered)]
    return (*single[: len(first)], *chains, *single[len(first) :])


FILTERS = _menu("filters")
LIGHT_SHEET = _menu(
    "light_sheet",
    ("deskew", "deconvolve"),
    Operation(
        TITLES["with_geometry"],
        ("with_geometry", "deconvolve", "deskew"),
        "Deconvolve a raw light-sheet stack, and then deskew it, in one pass.",
    ),
)
ESRRF = _menu("esrrf")
SEGMENTATION = _menu(
    "segmentation",
    ("segment_nuclei", "voronoi_otsu", "threshold"),
    Operation(
        "Threshold and label",
        ("threshold", "label"),
        "Label the connected objects that lie above an automatic threshold.",
    ),
    Operation(
        "Manual threshold and label",
        ("above", "label"),
        "Label the connected objects that are brighter than a level.",
    ),
)
