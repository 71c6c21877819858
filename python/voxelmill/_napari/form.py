"""The fields for an operation's options."""

import re
from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import QLocale, Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QSizePolicy,
    QWidget,
)

import voxelmill as vm

from . import likely
from .catalogue import Operation
from .controls import LayerMenu, Menu, caption, form_in, number_in, set_help
from .history import LayerOption
from .parameters import Parameter, parameters_of
from .source import plain_source

_WORDS = {
    True: "yes", False: "no", "px": "pixels", "um": "µm", "rl": "Richardson-Lucy",
    "biggs": "Biggs-Andrews", "wiener_butterworth": "Wiener-Butterworth",
    "omw": "OTF-masked Wiener", "avg": "average", "var": "variance", "std": "standard deviation",
}  # fmt: skip
_UNSET = "not set"
_LIKELY = {"psf": likely.psf, "guide": likely.cell_stain}


class _Spinner(QDoubleSpinBox):
    """A number, shown without trailing zeros."""

    def __init__(self, value: float, *, decimals: int = 4, least: float = -1e9) -> None:
        super().__init__()
        self.setLocale(QLocale.c())
        self.setDecimals(decimals)
        self.setRange(least, 1e9)
        self.setSingleStep(1 if decimals == 0 else 0.01 if 0 < value < 1 else 0.5)
        self.setValue(value)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(60)

    def textFromValue(self, value: float) -> str:
        return f"{value:.12g}"

    def validate(self, text: str, position: int) -> Any:
        return super().validate(text.replace(",", "."), position)


class _Sizes(QWidget):
    """One size within the plane, and one along z."""

    changed = Signal()

    def __init__(self, value: float) -> None:
        super().__init__()
        self.is_edited = False
        self.xy = _Spinner(value, least=0)
        self.z = _Spinner(value, least=0)
        self._z_label = QLabel("z")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for label, spinner in ((QLabel("xy"), self.xy), (self._z_label, self.z)):
            layout.addWidget(label)
            layout.addWidget(spinner, 1)
            spinner.valueChanged.connect(self._edit)

    def _edit(self) -> None:
        self.is_edited = True
        self.changed.emit()

    def suggest(self, xy: float, z: float) -> None:
        """Show these sizes, unless the user has entered others."""
        for spinner, value in () if self.is_edited else ((self.xy, xy), (self.z, z)):
            spinner.blockSignals(True)
            spinner.setValue(value)
            spinner.blockSignals(False)

    def along(self, axes: str) -> dict[str, float]:
        """Show the fields for an image with these axes, and give their values."""
        self.z.setVisible("z" in axes)
        self._z_label.setVisible("z" in axes)
        return {a: (self.z if a == "z" else self.xy).value() for a in axes if a in "zyx"}


class Form(QWidget):
    """A field for each option, in `fields` by name. `labels` has their labels."""

    changed = Signal()

    def __init__(self, operation: Operation, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._parameters = parameters_of(operation)
        self._in_pixels = {p.name: p.finest_pixels for p in self._parameters if p.finest_pixels}
        self.fields: dict[str, Any] = {}
        self.labels = {each.name: each.label for each in self._parameters}
        self._folded: list[QWidget] = []
        layout = form_in(self)
        for parameter in sorted(self._parameters, key=lambda each: each.is_advanced):
            if parameter.is_advanced and not self._folded:
                more = QCheckBox("More options")
                more.toggled.connect(self._unfold)
                layout.addRow("", more)
            label = caption(parameter.label)
            field = self._field_for(parameter)
            layout.addRow(label, field)
            for widget in (label, field):
                set_help(widget, parameter.help)
            self.fields[parameter.name] = field
            self._folded += [label, field] if parameter.is_advanced else []
        self._unfold(False)

    def _unfold(self, is_open: bool) -> None:
        for widget in self._folded:
            widget.setVisible(is_open)

    def _field_for(self, parameter: Parameter) -> QWidget:
        kind = parameter.kind
        default = parameter.default
        if kind == "switch":
            box = QCheckBox()
            box.setChecked(default)
            box.toggled.connect(self.changed)
            return box
        if kind in ("whole", "number") and default is None:
            line = QLineEdit()
            is_found = re.search("by default|found from", parameter.help, re.IGNORECASE)
            line.setPlaceholderText("automatic" if is_found else _UNSET)
            line.textChanged.connect(self.changed)
            return line
        if kind in ("whole", "number"):
            spinner = _Spinner(default, decimals=0 if kind == "whole" else 4)
            spinner.valueChanged.connect(self.changed)
            return spinner
        field: Any
        if kind == "choice":
            entries = [(_WORDS.get(c, str(c).replace("_", " ")), c) for c in parameter.choices]
            field = Menu()
            field.offer([(_UNSET, None), *entries] if default is None else entries, default)
        elif kind == "sizes":
            field = _Sizes(default)
        else:
            field = LayerMenu(
                self._viewer, _LIKELY.get(parameter.name, lambda _: 0), "choose a layer"
            )
            field.edited.connect(self.changed)
        field.changed.connect(self.changed)
        return field

    def show_known(self, image: vm.Image) -> None:
        """Show what the image's own calibration gives for the options that are left unset."""
        self._show_default_sizes(image)
        # Stripes have an angle too, which is not that of the light sheet.
        if "skew" not in self.fields:
            return
        sheet = image.geometry
        known: Mapping[str, Any] = {
            **dict.fromkeys(("angle", "skew", "reverse", "objective")),
            "step": image.spacing.get("z"),
            "pixel_size": image.spacing.get(sheet.skew if sheet else "x"),
            **(vars(sheet) if sheet else {}),
        }
        for name in known.keys() & self.fields.keys():
            value = known[name]
            field = self.fields[name]
            word = f"{value:.4g}" if isinstance(value, float) else _WORDS.get(value, value)
            text = _UNSET if value is None else f"{word}, from the image"
            if isinstance(field, Menu):
                field.setItemText(0, text)
            else:
                field.setPlaceholderText(text)

    def _show_default_sizes(self, image: vm.Image) -> None:
        steps = {axis: step for axis, step in image.spacing.items() if step and axis in "zyx"}
        finest = min(steps.values(), default=1)
        units = (self.fields[each.name] for each in self._parameters if "um" in each.choices)
        is_in_microns = any(field.value() == "um" for field in units)
        for name, pixels in self._in_pixels.items():
            if is_in_microns:
                self.fields[name].suggest(pixels * finest, pixels * finest)
            else:
                self.fields[name].suggest(*(pixels * finest / steps.get(a, finest) for a in "xz"))

    def options(self, axes: str) -> dict[str, Any]:
        """Give the options that are set, for an image with these axes."""
        values = {each.name: self._value_of(each, axes) for each in self._parameters}
        return {name: value for name, value in values.items() if value is not None}

    def _value_of(self, parameter: Parameter, axes: str) -> Any:
        field = self.fields[parameter.name]
        if isinstance(field, QCheckBox):
            return field.isChecked()
        if isinstance(field, _Sizes):
            sizes = field.along(axes)
            return sizes if field.is_edited or parameter.name not in self._in_pixels else None
        if isinstance(field, LayerMenu):
            if (layer := field.value()) is None:
                raise vm.InputError(
                    f"Choose a layer under “{parameter.label}”. Open its file first if need be."
                )
            source = plain_source(layer)
            return LayerOption(source.image, source.history, parameter.label)
        if isinstance(field, Menu):
            return field.value()
        number = int if parameter.kind == "whole" else float
        if isinstance(field, _Spinner):
            return number(field.value())
        return number_in(field, parameter.label, number)
