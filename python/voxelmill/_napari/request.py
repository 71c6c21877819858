"""What the user has asked for, and the ways to deliver it. All of it runs off the GUI's thread."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import voxelmill as vm

from .. import _native
from .._html import bytes_text, shape_text
from .._watch import give_notices
from .catalogue import ESRRF, Operation
from .counting import count_layers
from .frames import Frame
from .layers import LayerSpec, Style, computed_layers, lazy_layers
from .reader import levels_of
from .source import Source

_SLOW_SECONDS = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """An operation with its input and options, and the keywords of `voxelmill.using`."""

    operation: Operation
    source: Source
    options: Mapping[str, Any]
    settings: Mapping[str, Any]

    def prepare(self) -> "Prepared":
        """Build and plan the result."""
        self._check()
        with vm.using(**self.settings):
            result = self.operation.apply(self.source.image, self.options)
            return Prepared(self, result, vm.plan(result), _fits_memory(result))

    def _check(self) -> None:
        source = self.source
        operation = self.operation
        if source.image.size == 0:
            raise vm.InputError(f"{source.name} is empty.")
        if operation in ESRRF and "t" not in source.image.axes:
            raise vm.InputError("This needs a movie. If one axis is time, say so under Axes.")
        # An array cannot tell the engine that it is deskewed.
        if "deskew" in operation.names and source.geometry and source.geometry.deskewed:
            raise vm.InputError(f"{source.name} is already deskewed. Choose a raw stack.")


def _fits_memory(image: vm.Image) -> bool:
    try:
        _native.check_result_fits(image._graph)
    except vm.BudgetError:
        return False
    return True


@dataclasses.dataclass(frozen=True, eq=False)
class Prepared:
    """A request that is known to be possible."""

    request: Request
    result: vm.Image
    plan: vm.Plan
    fits_memory: bool

    @property
    def is_local(self) -> bool:
        """Whether a part of the result can be had without a pass over a whole volume."""
        return not self.result._graph.has_stages()

    @property
    def frame(self) -> Frame:
        """Where the result lies."""
        options = self.request.options
        return self.request.source.frame.of_result(
            self.result,
            moves=self.request.operation.moves,
            frames_per_step=options.get("rolling_step", options.get("frames_per_timepoint", 1)),
        )

    @property
    def style(self) -> Style:
        """How the result is presented: in the input's colours."""
        source = self.request.source
        operation = self.request.operation
        dropped = () if operation.keeps_range else ("contrast_limits",)
        looks = [{key: look[key] for key in look if key not in dropped} for look in source.looks]
        geometry = source.geometry if source.geometry and source.geometry.deskewed else None
        history = source.history.then(*operation.steps(self.request.options))
        return Style(f"{source.name} → {operation.title}", self.frame, looks, geometry, history)

    def describe(self) -> str:
        """Give the plan in a few lines."""
        plan = self.plan
        size = bytes_text(self.result.size * self.result.dtype.itemsize)
        costs = [
            f"{plan.tiles} tile{'s' * (plan.tiles != 1)}",
            f"{bytes_text(plan.device_bytes)} of device memory",
        ]
        if plan.scratch_bytes:
            costs.append(f"{bytes_text(plan.scratch_bytes)} of scratch files")
        return (
            f"Result: {shape_text(plan.shape)} {plan.dtype} ({plan.axes}), {size}\n"
            f"Runs on: {plan.device_name} ({plan.device})\n"
            f"Takes: {', '.join(costs)}"
        )

    def counted(self, specs: list[LayerSpec]) -> tuple[list[LayerSpec], str]:
        """Give layers that have been computed, with a count of any objects in them."""
        has_objects = self.result.is_labels and self.result.dtype.kind in "iu"
        with vm.using(**self.request.settings):
            return specs, count_layers(specs, self.frame.axes) if has_objects else ""

    def run(self) -> list[LayerSpec]:
        """Compute the result into memory."""
        with vm.using(**self.request.settings):
            return computed_layers(self.result, self.result.compute(), self.style)

    def browse(self) -> list[LayerSpec]:
        """Give layers that compute each plane when it is shown. One is tried here first."""
        specs = lazy_layers([self.result], self.style, self.request.settings)
        data = specs[0].data
        start = time.monotonic()
        data[tuple(length // 2 for length in data.shape[:-2])].__array__()
        if (seconds := time.monotonic() - start) > _SLOW_SECONDS:
            message = (
                f"A plane takes about {seconds:.0f} s, and the window waits for it unless "
                "Preferences > Experimental > Render Images Asynchronously is on."
            )
            give_notices([{"kind": "overhead", "message": message}])
        return specs

    def save(self, path: Path, *, overwrite: bool) -> list[LayerSpec]:
        """Stream the result to a file, and give layers that read it from there."""
        can_resume = path.suffix.lower() == ".zarr" and bool(self.result._graph.fingerprint())
        with vm.using(**self.request.settings):
            self.result.save(path, overwrite=overwrite, resume=overwrite and can_resume)
        return lazy_layers(levels_of(str(path)), self.style, {})
