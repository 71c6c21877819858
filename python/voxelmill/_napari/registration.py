"""The panel that lays one layer over another."""

import functools
from collections.abc import Callable
from typing import Any

import voxelmill as vm

from . import likely
from .controls import LayerMenu, Menu
from .history import History
from .layers import Style, computed_layers
from .source import plain_source
from .task import Task

_MODELS = [
    ("Shift and turn", "rigid"),
    ("Shift", "translation"),
    ("Shift, turn and stretch", "affine"),
    ("Any smooth deformation", "deformable"),
]
_METRICS = [("The same stain", "correlation"), ("Different stains", "mutual_information")]


class Registration(Task):
    """Registers two layers, and adds the moving one on the grid of the fixed one."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Lay one image over another of its specimen.", "Register")
        self.labels["register"] = self.run.text()
        self.moving = LayerMenu(self.viewer, likely.specimen)
        self.fixed = LayerMenu(self.viewer, self._partner(), "choose a layer")
        self.model = Menu(_MODELS)
        self.metric = Menu(_METRICS)
        self.add_row("Move", self.moving)
        self.add_row("Onto", self.fixed, "This one stays where it is.", option="fixed")
        self.add_row("By", self.model, "Take the simplest that fits.", option="model")
        self.add_row("They show", self.metric, option="metric")
        self.column.addStretch()
        self.moving.changed.connect(lambda: self.fixed.prefer(self._partner()))

    def _partner(self) -> likely.Score:
        return functools.partial(likely.partner_of, self.moving.value())

    def work(self) -> Callable[[], Any]:
        """Register, and warp into memory."""
        pair = self.moving.value(), self.fixed.value()
        if None in pair or pair[0] is pair[1]:
            raise vm.InputError("Choose two different layers.")
        moving, fixed = map(plain_source, pair)
        model, metric = self.model.value(), self.metric.value()
        look = {**moving.looks[0], "colormap": "magenta", "blending": "additive"}
        history = History().flawed("it was registered to another layer")
        style = Style(f"{moving.name} → Registered", fixed.frame, [look], history=history)

        def register() -> Any:
            transform = vm.register(moving.image, fixed.image, model, metric=metric)
            warped = vm.warp(moving.image, transform)
            return pair, transform, computed_layers(warped, warped.compute(), style)

        return register

    def deliver(self, value: Any) -> str:
        """Show the result in magenta over the fixed image."""
        (moving, fixed), transform, specs = value
        self.add_layers(specs)
        moving.visible, fixed.visible = False, True
        return (
            f"They now correlate by {transform.correlation:.2f}, where 1 is a perfect match. "
            "The moved image is magenta."
        )
