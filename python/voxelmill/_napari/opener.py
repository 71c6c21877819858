"""The widget that opens what the File menu cannot: one scene of many, an address or a pattern."""

import functools
from typing import Any

from napari.layers import Layer
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QLineEdit, QPushButton, QWidget

from .. import _files
from .camera import look_at
from .controls import PANEL_WIDTH, Menu, Note, form_in, set_help, unproxied
from .jobs import Job, Worker
from .reader import scene_layers


class Opener(QWidget):
    """Lists the scenes at a path, and adds the chosen one. Files are read on another thread."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = unproxied(napari_viewer)
        self._lister = Worker(self)
        self._reader = Worker(self)
        self._listed = ""
        self._names: list[str] = []
        self.path = QLineEdit()
        self.scene = Menu()
        self.axes = QLineEdit()
        self.open = QPushButton("Open")
        self.outcome = Note(labels={"axes": "Axes", "scene": "Scene"})
        self.path.setPlaceholderText("a file, folder, pattern or address")
        self.axes.setPlaceholderText("as in the file")
        set_help(self.axes, "New letters for the axes: tyx makes a movie of what opens as zyx.")
        pickers = QHBoxLayout()
        for text, slot in (("File…", self._pick_file), ("Folder…", self._pick_folder)):
            pickers.addWidget(button := QPushButton(text))
            button.clicked.connect(slot)
        rows = form_in(self)
        rows.setContentsMargins(9, 9, 9, 9)
        rows.addRow("Path", self.path)
        rows.addRow("", pickers)
        rows.addRow("Scene", self.scene)
        rows.addRow("Axes", self.axes)
        rows.addRow("", self.open)
        rows.addRow(self.outcome)
        self.setMinimumWidth(PANEL_WIDTH)

        self.path.editingFinished.connect(self._list)
        self._lister.finished.connect(self._show_scenes)
        self.open.clicked.connect(self._read)
        self._reader.finished.connect(self._add)
        active = self._viewer.layers.selection.active
        self.open.setEnabled(False)
        self._use(active.source.path if active is not None else None)

    @property
    def is_busy(self) -> bool:
        """Whether a file is being read."""
        return self._lister.is_busy or self._reader.is_busy

    def _pick_file(self) -> None:
        self._use(QFileDialog.getOpenFileName(self, "Open an image")[0])

    def _pick_folder(self) -> None:
        self._use(QFileDialog.getExistingDirectory(self, "Open a Zarr store or a folder of images"))

    def _use(self, path: str | None) -> None:
        if path:
            self.path.setText(path)
            self._list()

    def _list(self) -> None:
        path = self.path.text().strip()
        if path == self._listed and self._names:
            return
        self._listed = path
        self._names = []
        self.scene.offer([])
        self.open.setEnabled(False)
        self._lister.abandon()
        if path:
            self._lister.start(functools.partial(_files.scenes, path))

    def _show_scenes(self, job: Job) -> None:
        self._names = job.value or []
        self.scene.offer(
            (name or f"scene {index}", index) for index, name in enumerate(self._names)
        )
        self.open.setEnabled(bool(self._names))
        self.outcome.report(job)

    def _read(self) -> None:
        axes = self.axes.text().strip() or None
        self.outcome.say("Opening…")
        self._reader.start(
            functools.partial(scene_layers, self._listed, self._names, self.scene.value(), axes)
        )

    def _add(self, job: Job) -> None:
        self.outcome.report(job)
        if added := [self._viewer.add_layer(Layer.create(*spec)) for spec in job.value or []]:
            look_at(self._viewer, added[0])
