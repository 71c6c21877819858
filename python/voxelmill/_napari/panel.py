"""The widget that plans, previews and runs the operations of one family."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from .._errors import Error
from .camera import hide_all_but, look_at
from .catalogue import Operation
from .controls import PANEL_WIDTH, DeviceMenu, LayerMenu, Menu, Note, form_in, set_help, unproxied
from .form import Form
from .inputs import Inputs
from .jobs import Job, Worker, readable
from .layers import LayerSpec
from .parameters import summary_of
from .preview import Preview
from .request import Prepared, Request
from .saving import ask_destination

_REST_MILLISECONDS = 150
_BROWSE_HELP = "Add a layer at once, which computes each plane when it is shown."

_NO_LABELS = (
    "This takes a Labels layer. Make one with Nuclei or Threshold, or right-click a layer that "
    "holds labels and choose Convert to Labels."
)


class Panel(QWidget):
    """Every change is planned on another thread, and the buttons act on the plan that is shown."""

    def __init__(
        self, viewer: Any, operations: Sequence[Operation], *, prefers_time: bool = False
    ) -> None:
        super().__init__()
        self._viewer = unproxied(viewer)
        self._prepared: Prepared | None = None
        self._running: tuple[Operation, list[Any]] | None = None
        self._forms: dict[Operation, Form] = {}
        self._planner = Worker(self)
        self._runner = Worker(self)
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.setInterval(_REST_MILLISECONDS)

        self.operation = Menu((each.title, each) for each in operations)
        self.summary = Note()
        self.device = DeviceMenu()
        self.preview = Preview(self._viewer)
        self.plan = Note()
        self.advice = Note()
        self.outcome = Note()
        self.run, self.browse, self.save = map(QPushButton, ("Run", "Browse", "Save…"))
        self.progress = QProgressBar()
        self.cancel = QPushButton("Cancel")
        self._lay_out(prefers_time)
        self._connect()
        self._choose_operation()

    def _lay_out(self, prefers_time: bool) -> None:
        choices = QWidget()
        content = QWidget()
        scroller = QScrollArea()
        rows = form_in(choices)
        self.inputs = Inputs(self._viewer, rows, prefers_time=prefers_time)
        rows.addRow("Device", self.device)
        rows.addRow("Operation", self.operation)
        self._column = QVBoxLayout(content)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(8)
        self._column.addWidget(choices)
        self._column.addWidget(self.summary)
        self._column.addStretch()
        scroller.setWidget(content)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)

        set_help(self.run, "Compute all of the result into memory.")
        set_help(self.save, "Stream the result to a file of any size, and open it from there.")
        buttons = QHBoxLayout()
        progress = QHBoxLayout()
        layout = QVBoxLayout(self)
        for widget in (self.preview, self.browse, self.save, self.run):
            buttons.addWidget(widget, 1)
        progress.addWidget(self.progress, 1)
        progress.addWidget(self.cancel)
        layout.addWidget(scroller, 1)
        for note in (self.outcome, self.preview.note, self.advice, self.plan):
            layout.addWidget(note)
        layout.addLayout(progress)
        layout.addLayout(buttons)
        self.setMinimumWidth(PANEL_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def _connect(self) -> None:
        self.operation.changed.connect(self._choose_operation)
        self.inputs.changed.connect(self._expire)
        self.device.changed.connect(self._expire)
        self._rest.timeout.connect(self._start_plan)
        self._planner.finished.connect(self._show_plan)
        self._runner.advanced.connect(self._advance)
        self._runner.finished.connect(self._finish)
        self.run.clicked.connect(self._run)
        self.browse.clicked.connect(self._browse)
        self.save.clicked.connect(self._save)
        self.cancel.clicked.connect(self._runner.cancel)
        layers = self._viewer.layers.events
        for event in (layers.inserted, layers.removed, layers.moved, layers.renamed):
            event.connect(self._refresh_layers)

    @property
    def form(self) -> Form:
        """The fields of the chosen operation."""
        return self._forms[self.operation.value()]

    @property
    def is_busy(self) -> bool:
        """Whether anything is under way or about to start."""
        parts = (self._planner, self._runner, self.device.worker, self.preview)
        return self._rest.isActive() or any(part.is_busy for part in parts)

    def hideEvent(self, event: Any) -> None:
        """Take the preview away with the panel, though not when the window is minimised."""
        if not event.spontaneous():
            self.preview.setChecked(False)

    def changeEvent(self, event: Any) -> None:
        """End the run when napari closes the panel, since nothing could cancel it afterwards."""
        super().changeEvent(event)
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._runner.cancel()

    def _refresh_layers(self, event: Any) -> None:
        self.inputs.refresh()
        for form in self._forms.values():
            for menu in form.findChildren(LayerMenu):
                menu.refresh()

    def _choose_operation(self) -> None:
        operation = self.operation.value()
        if operation not in self._forms:
            self._forms[operation] = Form(operation, self._viewer)
            self.form.changed.connect(self._expire)
            self._column.insertWidget(self._column.count() - 1, self.form)
        for each, form in self._forms.items():
            form.setVisible(each is operation)
        self.inputs.layer.take_only_labels(operation.takes_labels)
        self.summary.say(summary_of(operation))
        self.outcome.say("")
        self.preview.follow(None, [])
        self._expire()

    def _expire(self) -> None:
        self._planner.abandon()
        self._prepared = None
        self.preview.expire()
        self._enable()
        self._rest.start()

    def _start_plan(self) -> None:
        try:
            if (source := self.inputs.source()) is None:
                self._give_up()
                takes_labels = self.operation.value().takes_labels
                self.advice.say(_NO_LABELS if takes_labels else "Open an image to begin.")
                return
            self.form.show_known(source.image)
            options = self.form.options(source.image.axes)
        except Exception as error:
            self._give_up()
            self.advice.say(readable(error), "error")
            return
        self._planner.start(
            Request(self.operation.value(), source, options, self.device.value()).prepare
        )

    def _give_up(self) -> None:
        self.plan.say("")
        self.preview.follow(None, [])

    def _show_plan(self, job: Job) -> None:
        if (prepared := job.value) is None:
            self._give_up()
        else:
            self._prepared = prepared
            self.plan.say(prepared.describe())
            self.preview.follow(prepared, self.inputs.layers())
        if prepared is None or prepared.fits_memory:
            self.advice.report(job)
        else:
            self.advice.report(job, "This is too large for memory. Save it to a file.", "warning")
        self._enable()

    def _enable(self) -> None:
        prepared = self._prepared
        is_running = self._runner.is_busy
        is_ready = prepared is not None and not is_running
        is_local = prepared is None or prepared.is_local
        self.save.setEnabled(is_ready)
        self.run.setEnabled(is_ready and prepared is not None and prepared.fits_memory)
        self.browse.setEnabled(is_ready and is_local)
        set_help(
            self.browse,
            _BROWSE_HELP if is_local else "Each plane would take a whole volume's work.",
        )
        self.preview.setEnabled(not is_running)
        self.progress.setVisible(is_running)
        self.cancel.setVisible(is_running)

    def _run(self) -> None:
        self._start(lambda prepared: prepared.counted(prepared.run()))

    def _browse(self) -> None:
        self._start(lambda prepared: (prepared.browse(), ""))

    def _save(self) -> None:
        if self._prepared is None:
            return
        try:
            destination = ask_destination(self, self._viewer, self._prepared.style.name)
        except (Error, OSError) as error:
            self.outcome.say(readable(error), "error")
            return
        if destination is not None:
            path, overwrite = destination
            self._start(lambda prepared: prepared.counted(prepared.save(path, overwrite=overwrite)))

    def _start(self, deliver: Callable[[Prepared], tuple[list[LayerSpec], str]]) -> None:
        if self._prepared is None:
            return
        self.preview.setChecked(False)
        self._running = self._prepared.request.operation, self.inputs.layers()
        self._runner.start(functools.partial(deliver, self._prepared))
        self.outcome.say("")
        self.progress.setValue(0)
        self._enable()

    def _advance(self, job: Job) -> None:
        self.progress.setValue(round(100 * job.fraction))
        self.progress.setFormat(f"%p%, {job.time_left}")
        self.outcome.report(job)

    def _finish(self, job: Job) -> None:
        running = self._running
        self._running = None
        self._enable()
        specs, count = job.value or ([], "")
        self.outcome.report(job, f"{count}\nDone in {job.seconds:.1f} s.".strip())
        if job.value is None or running is None:
            return
        operation, inputs = running
        added = [self._viewer.add_layer(Layer.create(*spec)) for spec in specs]
        if operation.moves:
            hide_all_but(self._viewer, added)
            look_at(self._viewer, added[0])
        for layer in inputs:
            # Labels go over their image. Anything else takes its input's place.
            layer.visible &= type(layer) is not type(added[0])
