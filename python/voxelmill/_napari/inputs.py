"""The rows of a panel that say which layer is the input, and what it holds."""

from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout

from . import likely
from .calibration import Calibration
from .controls import LayerMenu, Menu, Note, caption, set_help, usable_layers
from .source import Source, channels_with, possible_axes, source_of

LABELS = {"axes": "Axes", "spacing": "Voxel (µm)"}


class Inputs(QObject):
    """`changed` comes whenever `source` would give something else."""

    changed = Signal()

    def __init__(self, viewer: Any, layout: QFormLayout, *, prefers_time: bool) -> None:
        super().__init__(layout)
        self._viewer = viewer
        self._prefers_time = prefers_time
        self._known_channels: list[Any] = []
        self.layer = LayerMenu(viewer, likely.specimen)
        self.axes = Menu()
        self.all_channels = QCheckBox("All channels of this image")
        self.facts = Note(wraps=False)
        set_help(self.axes, "What each dimension is: t is time, c is channel, and z is depth.")
        set_help(self.facts, "Sizes in µm come from the layer's scale, if it has units.")
        layout.addRow(caption("Layer"), self.layer)
        layout.addRow("", self.all_channels)
        layout.addRow(LABELS["axes"], self.axes)
        layout.addRow("", self.facts)
        self.calibration = Calibration(viewer)
        layout.addRow(LABELS["spacing"], self.calibration)
        self.layer.changed.connect(self._adopt_layer)
        self.layer.edited.connect(self._notice_edit)
        self.axes.changed.connect(self._adopt_channels)
        self.all_channels.toggled.connect(self.changed)
        self._adopt_layer()

    def layers(self) -> list[Any]:
        """List the chosen layer, or all of its image's channels."""
        if self.layer.value() is None:
            return []
        return self._channels() if self.all_channels.isChecked() else [self.layer.value()]

    def source(self) -> Source | None:
        """Give the input as it is now, and describe it."""
        self.facts.say("")
        if not (layers := self.layers()):
            return None
        source = source_of(layers, self.axes.value())
        self.facts.say(source.describe())
        self.calibration.follow(layers[0], self.axes.value(), source.image.spacing)
        return source

    def refresh(self) -> None:
        """Follow the viewer's list of layers, once the menu has."""
        if self._channels() != self._known_channels:
            self._adopt_channels()

    def _channels(self) -> list[Any]:
        layer = self.layer.value()
        if layer is None:
            return []
        has_own = "c" in (self.axes.value() or "")
        return [layer] if has_own else channels_with(layer, usable_layers(self._viewer))

    def _adopt_layer(self) -> None:
        self._offer_axes(None)
        self._adopt_channels()

    def _offer_axes(self, preferred: str | None) -> None:
        layer = self.layer.value()
        listed = [] if layer is None else possible_axes(layer, prefers_time=self._prefers_time)
        self.axes.offer([(axes, axes) for axes in listed], preferred)

    def _adopt_channels(self) -> None:
        self._known_channels = self._channels()
        self.all_channels.setVisible(len(self._known_channels) > 1)
        self.changed.emit()

    def _notice_edit(self, event: Any) -> None:
        if event.source in self._known_channels:
            self._offer_axes(None if event.type == "axis_labels" else self.axes.value())
            self._adopt_channels()
