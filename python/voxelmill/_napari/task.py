"""The frame of a panel that has some fields and one job."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

import voxelmill as vm

from .controls import Note, form_in, set_help
from .runner import Runner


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


class Task(Runner):
    """`work` reads the fields, and gives what runs on another thread. `deliver` shows its value."""

    def __init__(self, viewer: Any, summary: str, verb: str) -> None:
        super().__init__(viewer)
        self.run = QPushButton(verb)
        fields = QWidget()
        self._rows = form_in(fields)
        self._rows.addRow("Device", self.device)
        introduction = Note()
        self.column = QVBoxLayout(self)
        for widget in (introduction, fields, self.run):
            self.column.addWidget(widget)
        self.column.addLayout(self.waiting)
        self.column.addWidget(self.outcome)
        introduction.say(summary)
        self.run.clicked.connect(lambda: self.start(self.work, self.deliver))

    def add_row(self, label: str, field: QWidget, help: str = "", *, option: str = "") -> None:
        """Add a field above the choice of a device. `option` is the engine's name for it."""
        if option:
            self.labels[option] = label or field.text()
        self._rows.insertRow(self._rows.rowCount() - 1, label, field)
        set_help(field, help)

    def work(self) -> Callable[[], Any]:
        """Give the job for the fields as they are."""
        raise NotImplementedError

    def deliver(self, value: Any) -> str:
        """Show the job's value, and give a sentence on it."""
        raise NotImplementedError

    def start(self, work: Callable[[], Callable[[], Any]], deliver: Callable[[Any], str]) -> None:
        """Begin a job, or say what stands in its way."""
        if self.is_running:
            return
        try:
            job = work()
        except Exception as error:
            self.outcome.refuse(error)
            return
        settings = self.device.value()

        def on_device() -> Any:
            with vm.using(**settings):
                return job()

        self.begin(on_device, lambda done: deliver(done.value))

    def enable(self) -> None:
        """Allow one job at a time."""
        super().enable()
        self.run.setEnabled(not self.is_running)
