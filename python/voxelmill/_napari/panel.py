"""The widget that plans, previews and runs the operations of one family."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from .._errors import Error
from . import likely
from .catalogue import TITLES, Operation
from .controls import Menu, Note, form_in, set_help
from .form import Form
from .inputs import LABELS, Inputs
from .jobs import Job, Worker
from .layers import LayerSpec
from .parameters import summary_of
from .preview import Preview
from .request import Prepared, Request
from .runner import Runner
from .saving import ask_destination

_REST_MILLISECONDS = 150
_BROWSE_HELP = "Add a layer at once, which computes each plane when it is shown."

_NO_LABELS = (
    "This takes a Labels layer. Make one with Nuclei or Threshold, or right-click a layer that "
    "holds labels and choose Convert to Labels."
)


class Panel(Runner):
    """Every change is planned on another thread, and the buttons act on the plan that is shown.

    `score` tells which layer is likely to be the input.
    """

    def __init__(
        self,
        viewer: Any,
        operations: Sequence[Operation],
        score: likely.Score,
        *,
        prefers_time: bool = False,
    ) -> None:
        super().__init__(viewer)
        self._score = score
        self._prepared: Prepared | None = None
        self._forms: dict[Operation, Form] = {}
        self._planner = Worker(self)
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.setInterval(_REST_MILLISECONDS)

        self.operation = Menu((each.title, each) for each in operations)
        self.summary = Note()
        self.preview = Preview(self.viewer, self.labels)
        self.plan = Note()
        self.advice = Note(labels=self.labels)
        self.run, self.browse, self.save = map(QPushButton, ("Run", "Browse", "Save…"))
        self._lay_out(prefers_time)
        self._connect()
        self._choose_operation()

    def _lay_out(self, prefers_time: bool) -> None:
        choices = QWidget()
        content = QWidget()
        scroller = QScrollArea()
        rows = form_in(choices)
        self.inputs = Inputs(self.viewer, rows, prefers_time=prefers_time)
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
        layout = QVBoxLayout(self)
        for widget in (self.preview, self.browse, self.save, self.run):
            buttons.addWidget(widget, 1)
        layout.addWidget(scroller, 1)
        for note in (self.plan, self.preview.note, self.advice, self.outcome):
            layout.addWidget(note)
        layout.addLayout(self.waiting)
        layout.addLayout(buttons)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def _connect(self) -> None:
        self.operation.changed.connect(self._choose_operation)
        self.inputs.changed.connect(self._expire)
        self.device.changed.connect(self._expire)
        self._rest.timeout.connect(self._start_plan)
        self._planner.finished.connect(self._show_plan)
        self.run.clicked.connect(self._run)
        self.browse.clicked.connect(self._browse)
        self.save.clicked.connect(self._save)

    @property
    def form(self) -> Form:
        """The fields of the chosen operation."""
        return self._forms[self.operation.value()]

    @property
    def is_busy(self) -> bool:
        """Whether anything is under way or about to start."""
        is_planning = self._rest.isActive() or self._planner.is_busy
        return is_planning or self.preview.is_busy or super().is_busy

    def hideEvent(self, event: Any) -> None:
        """Take the preview away with the panel, though not when the window is minimised."""
        if not event.spontaneous():
            self.preview.setChecked(False)

    def refresh_layers(self, event: Any) -> None:
        """Follow the viewer's list of layers, and the channels among them."""
        super().refresh_layers(event)
        self.inputs.refresh()

    def _choose_operation(self) -> None:
        operation = self.operation.value()
        if operation not in self._forms:
            self._forms[operation] = Form(operation, self.viewer)
            self.form.changed.connect(self._expire)
            self._column.insertWidget(self._column.count() - 1, self.form)
        for each, form in self._forms.items():
            form.setVisible(each is operation)
        self.labels.clear()
        titles = TITLES | dict.fromkeys(operation.names, operation.title)
        self.labels.update(titles | LABELS | self.form.labels)
        own = likely.bead if operation.names == ("prepare_psf",) else self._score
        self.inputs.layer.prefer(likely.labels if operation.takes_labels else own)
        self.summary.say(summary_of(operation))
        self.outcome.say("")
        self.preview.follow(None, [])
        self._expire()

    def _expire(self) -> None:
        self._planner.abandon()
        self._prepared = None
        self.preview.expire()
        self.enable()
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
            self.advice.refuse(error)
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
        self.enable()

    def enable(self) -> None:
        """Enable the buttons that the plan allows."""
        super().enable()
        prepared = self._prepared
        is_ready = prepared is not None and not self.is_running
        is_local = prepared is None or prepared.is_local
        self.save.setEnabled(is_ready)
        self.run.setEnabled(is_ready and prepared is not None and prepared.fits_memory)
        self.browse.setEnabled(is_ready and is_local)
        set_help(
            self.browse,
            _BROWSE_HELP if is_local else "Each plane would take a whole volume's work.",
        )
        self.preview.setEnabled(not self.is_running)

    def _run(self) -> None:
        self._start(lambda prepared: prepared.counted(prepared.run()))

    def _browse(self) -> None:
        self._start(lambda prepared: (prepared.browse(), ""))

    def _save(self) -> None:
        if self._prepared is None:
            return
        try:
            destination = ask_destination(self, self.viewer, self._prepared.style.name)
        except (Error, OSError) as error:
            self.outcome.refuse(error)
            return
        if destination is not None:
            path, overwrite = destination
            self._start(lambda prepared: prepared.counted(prepared.save(path, overwrite=overwrite)))

    def _start(self, compute: Callable[[Prepared], tuple[list[LayerSpec], str]]) -> None:
        if self._prepared is None:
            return
        self.preview.setChecked(False)
        self.inputs.layer.keep()
        show = functools.partial(self._show, self._prepared.request.operation, self.inputs.layers())
        self.begin(functools.partial(compute, self._prepared), show)

    def _show(self, operation: Operation, inputs: list[Any], job: Job) -> str:
        specs, count = job.value
        added = self.add_layers(specs, alone=operation.moves)
        for layer in inputs:
            # Labels go over their image. Anything else takes its input's place.
            layer.visible &= type(layer) is not type(added[0])
        return f"{count}\nDone in {job.seconds:.1f} s.".strip()
