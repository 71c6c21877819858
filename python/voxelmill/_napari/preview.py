"""A layer that follows the view and the options, and shows what Run would give there."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from napari.layers import Labels, Layer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox

from .camera import hide_all_but, look_at
from .controls import Note, set_help
from .jobs import Job, Worker
from .region import Glimpse, View, glimpse, view_of
from .request import Prepared

_REST_MILLISECONDS = 120
_EXACT = "The preview shows what Run would give."
_APPROXIMATE = (
    "The preview is approximate. This operation depends on the whole image, and the preview has "
    "seen only the part in view: thresholds, numbering and objects at its edges may differ."
)
_CUT = " It covers the framed part of the view."


class Preview(QCheckBox):
    """The switch for the preview, which also keeps it up to date. It reports in `note`."""

    def __init__(self, viewer: Any, labels: Mapping[str, str]) -> None:
        super().__init__("Preview")
        set_help(
            self, "Compute only what is in view, again whenever the view or an option changes."
        )
        self.note = Note(labels=labels)
        self.worker = Worker(self)
        self.layers: list[Any] = []
        self._viewer = viewer
        self._prepared: Prepared | None = None
        self._inputs: Sequence[Any] = []
        self._hidden: list[Any] = []
        self._shown: Glimpse | None = None
        self._view: View | None = None
        self._has_moved = False
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.setInterval(_REST_MILLISECONDS)
        self._rest.timeout.connect(self._update)
        self.toggled.connect(self._switch)
        self.worker.advanced.connect(self._advance)
        self.worker.finished.connect(self._finish)
        dims = viewer.dims.events
        camera = viewer.scene.camera.events
        for event in (dims.point, dims.order, dims.ndisplay, camera.center, camera.zoom):
            event.connect(self._wake)
        viewer.canvas.events.size.connect(self._wake)
        viewer.layers.events.removed.connect(self._notice_removal)

    @property
    def is_busy(self) -> bool:
        """Whether the layers are about to change."""
        return bool(self._rest.isActive() or self.worker.is_busy)

    def expire(self) -> None:
        """Hear that the options have changed, so that what is shown no longer holds."""
        self.worker.abandon()
        self._prepared = self._shown = self._view = None
        self.note.say("Updating the preview…" if self.layers else "")

    def follow(self, prepared: Prepared | None, inputs: Sequence[Any]) -> None:
        """Show another result, or with None, nothing."""
        self.expire()
        if prepared is None or inputs != self._inputs:
            self._restore_view()
        self._prepared = prepared
        self._inputs = inputs
        if prepared is None:
            self._clear()
        self._wake()

    def _wake(self, event: Any = None) -> None:
        if self.isChecked() and self._prepared is not None:
            self._rest.start()

    def _switch(self, is_on: bool) -> None:
        if is_on:
            self._wake()
        else:
            self._clear()

    def _notice_removal(self, event: Any) -> None:
        if event.value in self.layers:
            self.layers.remove(event.value)
            # napari is still in the middle of removing, perhaps of several layers.
            QTimer.singleShot(0, self._switch_off)

    def _switch_off(self) -> None:
        self.setChecked(False)

    def _clear(self) -> None:
        self._rest.stop()
        self.worker.abandon()
        self._shown = self._view = None
        self._remove_layers()
        self._restore_view()
        self.note.say("")

    def _remove_layers(self) -> None:
        layers = self.layers
        self.layers = []
        for layer in layers:
            self._viewer.layers.remove(layer)

    def _restore_view(self) -> None:
        if self._has_moved:
            self._remove_layers()
            if inputs := [layer for layer in self._inputs if layer in self._viewer.layers]:
                look_at(self._viewer, inputs[0])
        for layer in self._hidden:
            layer.visible = True
        self._hidden = []
        self._has_moved = False

    def _update(self) -> None:
        if (prepared := self._prepared) is None or not self._viewer.layers:
            return
        is_elsewhere = prepared.request.operation.moves and not self._has_moved
        view = view_of(self._viewer, prepared.frame, whole_plane=is_elsewhere)
        if view == self._view:
            return
        self._view = view
        if self._shown is not None and self._shown.covers(view):
            self.worker.abandon()
            self._describe(self._shown)
        else:
            self.worker.start(functools.partial(glimpse, prepared, view))

    def _advance(self, job: Job) -> None:
        self.note.say(f"Updating the preview… {job.fraction:.0%}")

    def _finish(self, job: Job) -> None:
        if job.value is None or self._prepared is None:
            self._shown = None
            self._remove_layers()
            self._restore_view()
            self.note.report(job)
            return
        self._show(job.value, keeps_contrast=self._shown is not None)
        self._shown = job.value
        self._describe(job.value)
        if self._prepared.request.operation.moves and not self._has_moved:
            self._hidden = hide_all_but(self._viewer, self.layers)
            self._has_moved = True
            look_at(self._viewer, self.layers[0])
        # Labels that the operation drops would show through.
        for layer in self._inputs:
            if isinstance(layer, Labels) and layer.visible:
                layer.visible = False
                self._hidden.append(layer)

    def _describe(self, shown: Glimpse) -> None:
        is_cut = self._view is not None and self._view.is_cut and shown.box == self._view.box
        for layer in self.layers:
            layer.bounding_box.visible = is_cut
        text = (_EXACT if shown.is_exact else _APPROXIMATE) + (_CUT if is_cut else "")
        self.note.say(text, "plain" if shown.is_exact else "warning")

    def _show(self, shown: Glimpse, *, keeps_contrast: bool) -> None:
        kinds = [(type(layer).__name__.lower(), layer.ndim) for layer in self.layers]
        if kinds != [(spec.kind, spec.data.ndim) for spec in shown.specs]:
            self._remove_layers()
            selected = set(self._viewer.layers.selection)
            self.layers = [self._viewer.add_layer(Layer.create(*spec)) for spec in shown.specs]
            self._viewer.layers.selection = selected
            return
        for layer, spec in zip(self.layers, shown.specs, strict=True):
            layer.data = spec.data
            names = ["name", "scale", "translate", "affine", "axis_labels", "units"]
            if spec.kind == "image" and not keeps_contrast:
                layer.contrast_limits_range = spec.keywords["contrast_limits"]
                names += ["contrast_limits", *spec.keywords.keys() & {"colormap"}]
            for name in names:
                setattr(layer, name, spec.keywords[name])
