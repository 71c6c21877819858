"""Controls that the widgets share."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from napari.layers import Image, Labels
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QLabel, QLineEdit, QSizePolicy, QWidget

import voxelmill as vm

from .._html import bytes_text
from .jobs import Job, Worker
from .layers import Memo

Tone = Literal["plain", "warning", "error"]

PANEL_WIDTH = 380
_LABEL_WIDTH = 105
_EDITS = (
    "data",
    "paint",
    "axis_labels",
    "scale",
    "translate",
    "rotate",
    "shear",
    "affine",
    "units",
)
# Tints that leave the theme's text readable, whether it is dark or light.
_STYLES = {
    "plain": "",
    "warning": "QLabel { background: rgba(230, 170, 0, 60); padding: 5px; border-radius: 3px; }",
    "error": "QLabel { background: rgba(230, 60, 60, 70); padding: 5px; border-radius: 3px; }",
}


def unproxied(viewer: Any) -> Any:
    """Give the viewer itself. napari's proxy swaps the warning filters, which threads share."""
    return getattr(viewer, "__wrapped__", viewer)


def set_help(widget: QWidget, text: str) -> None:
    """Give a widget a tooltip that wraps, and shows `text` as it is."""
    widget.setToolTip(f"<p>{html.escape(text)}</p>" if text else "")


def form_in(widget: QWidget) -> QFormLayout:
    """Give a widget rows of a label and a field."""
    layout = QFormLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def caption(text: str) -> QLabel:
    """Give the label of a row, so wide that the fields of several forms line up."""
    label = QLabel(text)
    label.setStyleSheet(f"QLabel {{ min-width: {_LABEL_WIDTH}px; }}")
    return label


def number_in(field: QLineEdit, label: str, number: type = float) -> Any:
    """Read a number, which may have a decimal comma. An empty field gives None."""
    text = field.text().strip()
    try:
        return number(text.replace(",", ".")) if text else None
    except ValueError:
        expected = "a whole number" if number is int else "a number"
        raise vm.InputError(f"{label} must be {expected}, but is {text}.") from None


class Note(QLabel):
    """Text that is never read as markup, and takes no room while it is empty."""

    def __init__(self, *, wraps: bool = True) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(wraps)
        # A long path must not widen the dock.
        self.setMinimumWidth(1)
        self.hide()

    def say(self, text: str, tone: Tone = "plain") -> None:
        """Replace the text."""
        self.setText(text)
        self.setStyleSheet(_STYLES[tone])
        self.setVisible(bool(text))

    def report(self, job: Job, success: str = "", tone: Tone = "plain") -> None:
        """Say how a job ended, with its warnings."""
        outcome = "Cancelled." if job.was_cancelled else job.error or success
        text = "\n\n".join(filter(None, [outcome, *job.warnings]))
        self.say(text, "error" if job.error else "warning" if job.warnings else tone)


class Menu(QComboBox):
    """A choice among any objects. `changed` comes only when the chosen one is another."""

    changed = Signal()

    def __init__(self, entries: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(90)
        self.setMaxVisibleItems(25)
        self._values: list[Any] = []
        self.offer(entries)
        self.currentIndexChanged.connect(self.changed)

    def value(self) -> Any:
        """Give the chosen object, or None if there is none."""
        return self._values[self.currentIndex()] if self._values else None

    def choose(self, value: Any) -> None:
        """Choose an object, if it is on offer."""
        if value in self._values:
            self.setCurrentIndex(self._values.index(value))

    def offer(self, entries: Iterable[tuple[str, Any]], preferred: Any = None) -> None:
        """Replace the entries, and choose `preferred` if it is among them, or else the first."""
        before = self.value()
        listed = list(entries)
        self.blockSignals(True)
        self.clear()
        self._values = [value for _, value in listed]
        self.addItems([text for text, _ in listed])
        self.setCurrentIndex(self._values.index(preferred) if preferred in self._values else 0)
        self.blockSignals(False)
        if self.value() != before:
            self.changed.emit()


class LayerMenu(Menu):
    """The viewer's images and labels, the newest first.

    With a `prompt`, none is chosen until the user chooses.
    """

    edited = Signal(object)

    def __init__(self, viewer: Any, prompt: str = "") -> None:
        super().__init__()
        self._viewer = viewer
        self._prompt = prompt
        self._only_labels = False
        self._before_labels: Any = None
        self.refresh()

    def take_only_labels(self, only_labels: bool) -> None:
        """Offer only labels and choose the newest, or offer all and restore the earlier choice."""
        if only_labels and not self._only_labels:
            self._before_labels = self.value()
        if only_labels or self._only_labels:
            self._only_labels = only_labels
            self.offer(self._entries(), None if only_labels else self._before_labels)

    def _entries(self) -> list[tuple[str, Any]]:
        layers = reversed(usable_layers(self._viewer))
        return [
            (each.name, each)
            for each in layers
            if isinstance(each, Labels) or not self._only_labels
        ]

    def refresh(self) -> None:
        """Follow the viewer's list of layers."""
        for layer in usable_layers(self._viewer):
            layer.events.connect(self._notice)
        entries = self._entries()
        if self._prompt:
            self.offer([(self._prompt, None), *entries], self.value())
        else:
            is_kept = any(layer is self.value() for _, layer in entries)
            self.offer(entries, self.value() if is_kept else self._viewer.layers.selection.active)

    def _notice(self, event: Any) -> None:
        if event.type == "paint":
            history = Memo.of(event.source).history.flawed("it was painted by hand")
            Memo.amend(event.source, history=history)
        if event.type in _EDITS:
            self.edited.emit(event)


def usable_layers(viewer: Any) -> Sequence[Any]:
    """List the layers that can be an input."""
    return [
        layer
        for layer in viewer.layers
        if isinstance(layer, Image | Labels) and not Memo.of(layer).is_preview
    ]


class DeviceMenu(Menu):
    """The devices, as keywords for `voxelmill.using`. The drivers load on another thread."""

    def __init__(self) -> None:
        super().__init__([("Automatic", {})])
        self.worker = Worker(self)
        self.worker.finished.connect(self._list)
        self.worker.start(vm.devices)

    def _list(self, job: Job) -> None:
        entries: list[tuple[str, Any]] = [("Automatic", {})]
        for device in job.value or []:
            text = f"{device.id}: {device.name}, {bytes_text(device.memory)}"
            entries.append((text, {"device": device.id}))
        if sum(device.kind == "discrete" for device in job.value or []) > 1:
            entries.append(("All GPUs", {"device": "all"}))
        self.offer(entries)
