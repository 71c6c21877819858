"""The steps that led from a file to a layer, and the pipeline file that repeats them."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import InputError
from .._image import Image


class Step(NamedTuple):
    """An operation, and its options as a pipeline file has them."""

    operation: str
    options: Mapping[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """`file` has `axes`, perhaps renamed by the user. `flaw` is why no pipeline can repeat it."""

    file: str = ""
    axes: str = ""
    is_renamed: bool = False
    steps: tuple[Step, ...] = ()
    flaw: str = ""

    @property
    def has_work(self) -> bool:
        """Whether any step does more than choose a channel."""
        return any(step.operation != "slice" for step in self.steps)

    def then(self, *steps: Step) -> "History":
        """Add steps."""
        return dataclasses.replace(self, steps=(*self.steps, *steps))

    def flawed(self, flaw: str) -> "History":
        """Note something that a pipeline cannot do."""
        return dataclasses.replace(self, flaw=self.flaw or flaw)

    def renamed(self, old: str, new: str) -> "History":
        """Give the axes `old` other letters."""
        if old == new:
            return self
        if len(old) != len(new) or self.has_work:
            return self.flawed("its axes were renamed after a step")
        axes = (self.axes or old).translate(str.maketrans(old, new))
        return dataclasses.replace(self, axes=axes, is_renamed=True)


class LayerOption(NamedTuple):
    """The value of an option that is another layer, and the label of its field."""

    image: Image
    history: History
    label: str


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


class _Writer:
    """Names each step once, however many histories start with it."""

    def __init__(self, file: str) -> None:
        self._file = file
        self.files: dict[str, str] = {}
        self.steps: dict[str, dict[str, Any]] = {}

    def add(self, source: str, step: Step) -> str:
        options = {key: self._plain(key, value) for key, value in step.options.items()}
        keys = {"operation": step.operation, "input": source, **options}
        for name, known in self.steps.items():
            if {key: known[key] for key in known if key != "output"} == keys:
                return name
        name = f"{step.operation}_{len(self.steps) + 1}"
        self.steps[name] = keys
        return name

    def _plain(self, option: str, value: Any) -> Any:
        if not isinstance(value, LayerOption):
            return value
        if self._file and value.history.file == self._file:
            return self.follow(value.history)
        made_by = json.loads(value.image._graph.recipe()[0])["steps"]
        if [each["operation"] for each in made_by] != ["open"]:
            raise InputError(
                f"The layer under “{value.label}” is neither from this image nor a whole file. "
                "Save it, open that, and take the step again."
            )
        path = made_by[0]["args"]["path"]
        return self.files.setdefault(path, f"{option}_file_{len(self.files) + 1}")

    def follow(self, history: History) -> str:
        if history.flaw:
            raise InputError(f"No pipeline can repeat this layer, since {history.flaw}.")
        name = "input"
        for step in history.steps:
            name = self.add(name, step)
        return name


def pipeline_text(result: History, measuring: tuple[History | None, Step] | None) -> str:
    """Give a pipeline that saves the `result`, and measures it as `measuring` says."""
    if not result.has_work and not result.flaw:
        raise InputError("No step made this layer. Choose a result.")
    writer = _Writer(result.file)
    last = writer.follow(result)
    writer.steps[last]["output"] = f"{{name}}_{result.steps[-1].operation}.ome.tif"
    if measuring is not None:
        intensity, step = measuring
        if intensity is not None and intensity.file != result.file:
            raise InputError("The intensities come from another file. Measure without them.")
        options = {"intensity": writer.follow(intensity)} if intensity else {}
        table = writer.add(last, Step(step.operation, {**step.options, **options}))
        writer.steps[table]["output"] = "objects.csv"
    tables: dict[str, Mapping[str, Any]] = {
        "input": {"axes": result.axes} if result.is_renamed else {},
        "files": {name: path for path, name in writer.files.items()},
        **{f"steps.{name}": keys for name, keys in writer.steps.items()},
    }
    lines = ["version = 1"]
    for title, keys in tables.items():
        lines += ["", f"[{title}]"] if keys else []
        lines += [f"{key} = {_toml(value)}" for key, value in keys.items()]
    return "\n".join(lines) + "\n"
