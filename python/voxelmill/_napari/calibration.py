"""The fields in which the size of a layer's voxels is typed."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from qtpy.QtWidgets import QHBoxLayout, QLabel, QLineEdit, QWidget

import voxelmill as vm

from .camera import look_at
from .controls import number_in, set_help, usable_layers
from .source import full_resolution


class Calibration(QWidget):
    """Sets the scale of a layer, and of those that lie voxel on voxel with it."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layer: Any = None
        self._axes = ""
        self.xy, self.z = QLineEdit(), QLineEdit()
        self._z_label = QLabel("z")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for label, field, axes in ((QLabel("xy"), self.xy, "yx"), (self._z_label, self.z, "z")):
            field.setPlaceholderText("unknown")
            field.editingFinished.connect(functools.partial(self._apply, field, axes))
            layout.addWidget(label)
            layout.addWidget(field, 1)
        set_help(self, "Type the size if the file lacks it, and press Enter.")

    def follow(self, layer: Any, axes: str, spacing: Mapping[str, float]) -> None:
        """Show a layer's sizes, except in a field that is being typed in."""
        self._layer, self._axes = layer, axes
        for field, axis in ((self.xy, "x"), (self.z, "z")):
            if not field.isModified():
                field.setText(f"{spacing[axis]:.6g}" if axis in spacing else "")
        self.z.setVisible("z" in axes)
        self._z_label.setVisible("z" in axes)

    def _apply(self, field: QLineEdit, axes: str) -> None:
        if not field.isModified() or (chosen := self._layer) not in self._viewer.layers:
            return
        field.setModified(False)
        try:
            size = number_in(field, "")
        except vm.InputError:
            size = None
        if size is None or not 0 < size < math.inf:
            field.clear()
            return

        def grid(layer: Any) -> tuple[Any, ...]:
            return full_resolution(layer).shape[: layer.ndim], *layer.scale, *layer.translate

        scale, units = list(chosen.scale), list(chosen.units)
        for dim, axis in enumerate(self._axes):
            if axis in axes:
                scale[dim], units[dim] = size, "um"
        for layer in [each for each in usable_layers(self._viewer) if grid(each) == grid(chosen)]:
            layer.units, layer.scale = units, scale
        look_at(self._viewer, chosen)
