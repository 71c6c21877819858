"""Controls that the widgets share."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from napari.layers import Image, Labels
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QLabel,
    QLineEdit,
    QSizePolicy,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QWidget,
)

import voxelmill as vm

from .._html import bytes_text
from . import likely
from .jobs import Job, Worker
from .layers import Memo
from .wording import message_of, reworded

Tone = Literal["plain", "done", "warning", "error"]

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
    "done": "QLabel { background: rgba(60, 180, 110, 60); padding: 5px; border-radius: 3px; }",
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
    """Text that is never read as markup, and takes no room while it is empty.

    Errors and warnings name options by their `labels`.
    """

    def __init__(self, *, wraps: bool = True, labels: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._labels = {} if labels is None else labels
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

    def refuse(self, error: Exception) -> None:
        """Say what stands in the way."""
        self.say(reworded(message_of(error), self._labels), "error")

    def report(self, job: Job, success: str = "", tone: Tone = "plain") -> None:
        """Say how a job ended, with its warnings."""
        if job.was_cancelled:
            success = "Cancelled."
            tone = "plain"
        problems = [reworded(each, self._labels) for each in (job.error, *job.warnings) if each]
        text = "\n\n".join(filter(None, [success, *problems]))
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

    Until the user picks one, the layer with the highest `score` is chosen. Among equals the choice
    stays, unless the menu `follows` the newest. With a `prompt`, no unlikely layer is chosen.
    """

    edited = Signal(object)

    def __init__(
        self, viewer: Any, score: likely.Score, prompt: str = "", *, follows: bool = False
    ) -> None:
        super().__init__()
        self._viewer = viewer
        self._score = score
        self._prompt = prompt
        self._follows = follows
        self._is_picked = False
        self._before_labels: tuple[Any, bool] = (None, False)
        self.refresh()
        self.currentIndexChanged.connect(self.keep)

    def keep(self) -> None:
        """Take the choice as the user's, which no likelier layer replaces."""
        self._is_picked = True

    @property
    def _only_labels(self) -> bool:
        return self._score is likely.labels

    def prefer(self, score: likely.Score) -> None:
        """Choose by another score. For labels that is the newest, and afterwards as before."""
        current = self.value()
        if score is likely.labels:
            if not self._only_labels:
                self._before_labels = current, self._is_picked
            current = None
            self._is_picked = False
        elif self._only_labels:
            current, self._is_picked = self._before_labels
        self._score = score
        self._offer_layers(current)

    def refresh(self) -> None:
        """Follow the viewer's list of layers."""
        for layer in usable_layers(self._viewer):
            layer.events.connect(self._notice)
        self._offer_layers(self.value())

    def _offer_layers(self, current: Any) -> None:
        layers = list(reversed(usable_layers(self._viewer)))
        layers = [each for each in layers if isinstance(each, Labels) or not self._only_labels]
        entries = [(self._prompt, None)] if self._prompt else []
        entries += [(layer.name, layer) for layer in layers]
        self._is_picked &= any(layer is current for _, layer in entries)
        self.offer(entries, current if self._is_picked else self._likeliest(layers, current))

    def _likeliest(self, layers: Sequence[Any], current: Any) -> Any:
        def rank(layer: Any) -> tuple[int, ...]:
            if self._follows:
                return (self._score(layer),)
            is_active = layer is self._viewer.layers.selection.active and not self._only_labels
            return self._score(layer), layer is current, is_active, layer.visible

        offered = [layer for layer in layers if self._score(layer) > 0 or not self._prompt]
        return max(offered, key=rank, default=None)

    def paintEvent(self, event: Any) -> None:
        """Shorten a long name in its middle, to keep its channel and its last step."""
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        control = QStyle.ComplexControl.CC_ComboBox
        part = QStyle.SubControl.SC_ComboBoxEditField
        width = self.style().subControlRect(control, option, part, self).width()
        middle = Qt.TextElideMode.ElideMiddle
        option.currentText = self.fontMetrics().elidedText(option.currentText, middle, width)
        painter = QStylePainter(self)
        painter.drawComplexControl(control, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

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
