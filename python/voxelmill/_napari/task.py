"""The frame of a panel that has some fields and one job."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QEvent, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

import voxelmill as vm

from .camera import hide_all_but, look_at
from .controls import PANEL_WIDTH, DeviceMenu, LayerMenu, Note, form_in, set_help, unproxied
from .jobs import Job, Worker, readable
from .layers import LayerSpec


class PathField(QWidget):
    """A path that is typed or picked. Each of `kinds` is "File" or "Folder", and gets a button."""

    changed = Signal()

    def __init__(self, hint: str, *kinds: str) -> None:
        super().__init__()
        self.line = QLineEdit()
        self.line.setPlaceholderText(hint)
        self.line.textChanged.connect(self.changed)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.line, 1)
        for kind in kinds:
            layout.addWidget(button := QPushButton(f"{kind}…"))
            button.clicked.connect(self._pick_file if kind == "File" else self._pick_folder)

    def _pick_file(self) -> None:
        self.line.setText(QFileDialog.getOpenFileName(self)[0] or self.line.text())

    def _pick_folder(self) -> None:
        self.line.setText(QFileDialog.getExistingDirectory(self) or self.line.text())

    def value(self, needed: str = "") -> str | None:
        """Give the path, or None. If it is `needed`, its lack is an error with those words."""
        # Windows copies a path with quotes around it.
        text = self.line.text().strip().strip('"')
        if needed and not text:
            raise vm.InputError(f"Choose {needed}.")
        return str(Path(text).expanduser()) if text.startswith("~") else text or None


class Task(QWidget):
    """`work` reads the fields, and gives what runs on another thread. `deliver` shows its value."""

    def __init__(self, viewer: Any, summary: str, verb: str) -> None:
        super().__init__()
        self.viewer = unproxied(viewer)
        self._worker = Worker(self)
        self._deliver: Callable[[Any], str] = self.deliver
        self.device = DeviceMenu()
        self.outcome = Note()
        self.run = QPushButton(verb)
        self.progress = QProgressBar()
        self.cancel = QPushButton("Cancel")
        fields = QWidget()
        self._rows = form_in(fields)
        self._rows.addRow("Device", self.device)
        introduction = Note()
        waiting = QHBoxLayout()
        waiting.addWidget(self.progress, 1)
        waiting.addWidget(self.cancel)
        self.column = QVBoxLayout(self)
        for widget in (introduction, fields, self.run):
            self.column.addWidget(widget)
        self.column.addLayout(waiting)
        self.column.addWidget(self.outcome)
        introduction.say(summary)
        self.setMinimumWidth(PANEL_WIDTH)
        self.run.clicked.connect(lambda: self.start(self.work, self.deliver))
        self.cancel.clicked.connect(self._worker.cancel)
        self._worker.advanced.connect(self._advance)
        self._worker.finished.connect(self._finish)
        layers = self.viewer.layers.events
        for event in (layers.inserted, layers.removed, layers.moved, layers.renamed):
            event.connect(self._refresh_layers)
        self._enable()

    def add_row(self, label: str, field: QWidget, help: str = "") -> None:
        """Add a field above the choice of a device."""
        self._rows.insertRow(self._rows.rowCount() - 1, label, field)
        set_help(field, help)

    def work(self) -> Callable[[], Any]:
        """Give the job for the fields as they are."""
        raise NotImplementedError

    def deliver(self, value: Any) -> str:
        """Show the job's value, and give a sentence on it."""
        raise NotImplementedError

    @property
    def is_busy(self) -> bool:
        """Whether anything is under way."""
        return self._worker.is_busy or self.device.worker.is_busy

    def start(self, work: Callable[[], Callable[[], Any]], deliver: Callable[[Any], str]) -> None:
        """Begin a job, or say what stands in its way."""
        if self._worker.is_busy:
            return
        try:
            job = work()
        except Exception as error:
            self.outcome.say(readable(error), "error")
            return
        settings = self.device.value()

        def on_device() -> Any:
            with vm.using(**settings):
                return job()

        self._deliver = deliver
        self.outcome.say("")
        self.progress.setValue(0)
        self._worker.start(on_device)
        self._enable()

    def add_layers(self, specs: list[LayerSpec], *, alone: bool = False) -> list[Any]:
        """Add layers. Those with coordinates of their own are shown `alone`."""
        added = [self.viewer.add_layer(Layer.create(*spec)) for spec in specs]
        if alone and added:
            hide_all_but(self.viewer, added)
            look_at(self.viewer, added[0])
        return added

    def changeEvent(self, event: Any) -> None:
        """End the job when napari closes the panel, since nothing could cancel it afterwards."""
        super().changeEvent(event)
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._worker.cancel()

    def _refresh_layers(self, event: Any) -> None:
        for menu in self.findChildren(LayerMenu):
            menu.refresh()

    def _enable(self) -> None:
        self.run.setEnabled(not self._worker.is_busy)
        self.progress.setVisible(self._worker.is_busy)
        self.cancel.setVisible(self._worker.is_busy)

    def _advance(self, job: Job) -> None:
        self.progress.setValue(round(100 * job.fraction))
        self.progress.setFormat(f"%p%, {job.time_left}")

    def _finish(self, job: Job) -> None:
        self._enable()
        self.outcome.report(job, "" if job.value is None else self._deliver(job.value))
