"""What all panels that compute have in common: one job, with its progress and its outcome."""

from collections.abc import Callable
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from .camera import hide_all_but, look_at
from .controls import PANEL_WIDTH, DeviceMenu, LayerMenu, Note, unproxied
from .jobs import Job, Worker
from .layers import LayerSpec


class Runner(QWidget):
    """Runs one job at a time. A subclass lays out `device`, `waiting` and `outcome`.

    `labels` has the panel's words for the names that the engine's messages use.
    """

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = unproxied(viewer)
        self.labels: dict[str, str] = {}
        self.device = DeviceMenu()
        self.outcome = Note(labels=self.labels)
        self.progress = QProgressBar(visible=False)
        self.cancel = QPushButton("Cancel", visible=False)
        self.waiting = QHBoxLayout()
        self.waiting.addWidget(self.progress, 1)
        self.waiting.addWidget(self.cancel)
        self.setMinimumWidth(PANEL_WIDTH)
        self._deliver: Callable[[Job], str] | None = None
        self._worker = Worker(self)
        self._worker.advanced.connect(self._advance)
        self._worker.finished.connect(self._finish)
        self.cancel.clicked.connect(self._worker.cancel)
        layers = self.viewer.layers.events
        for event in (layers.inserted, layers.removed, layers.moved, layers.renamed):
            event.connect(self.refresh_layers)

    @property
    def is_running(self) -> bool:
        """Whether the job is under way."""
        return self._worker.is_busy

    @property
    def is_busy(self) -> bool:
        """Whether anything is under way."""
        return self.is_running or self.device.worker.is_busy

    def begin(self, work: Callable[[], Any], deliver: Callable[[Job], str]) -> None:
        """Do `work` on another thread. If it succeeds, `deliver` shows it and gives a sentence."""
        self._deliver = deliver
        self.outcome.say("")
        self.progress.setValue(0)
        self._worker.start(work)
        self.enable()

    def enable(self) -> None:
        """Show and enable the controls that can be used now."""
        self.progress.setVisible(self.is_running)
        self.cancel.setVisible(self.is_running)

    def add_layers(self, specs: list[LayerSpec], *, alone: bool = False) -> list[Any]:
        """Add layers. Those with coordinates of their own are shown `alone`."""
        added = [self.viewer.add_layer(Layer.create(*spec)) for spec in specs]
        if alone and added:
            hide_all_but(self.viewer, added)
            look_at(self.viewer, added[0])
        return added

    def refresh_layers(self, event: Any) -> None:
        """Follow the viewer's list of layers."""
        for menu in self.findChildren(LayerMenu):
            menu.refresh()

    def changeEvent(self, event: Any) -> None:
        """End the job when napari closes the panel, since nothing could cancel it afterwards."""
        super().changeEvent(event)
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._worker.cancel()

    def _advance(self, job: Job) -> None:
        self.progress.setValue(round(100 * job.fraction))
        self.progress.setFormat(f"%p%, {job.time_left}")
        self.outcome.report(job)

    def _finish(self, job: Job) -> None:
        deliver = self._deliver
        self._deliver = None
        self.enable()
        sentence = "" if job.value is None or deliver is None else deliver(job)
        self.outcome.report(job, sentence, "done")
