"""The panel that measures objects, and shows them as a table."""

import csv
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHBoxLayout,
    QPushButton,
    QTableView,
)

import voxelmill as vm

from .._arguments import spatial
from . import likely
from .camera import world_per_unit
from .controls import LayerMenu, Menu, set_help
from .counting import count_text
from .history import Step
from .layers import LayerSpec, Memo, Style, lazy_layers
from .saving import ask_file
from .source import Source, plain_source
from .task import Task

Columns = dict[str, NDArray[Any]]

_SHAPE = ["area", "equivalent_diameter_area", "centroid"]
_INTENSITY = ["intensity_mean", "intensity_max", "intensity_sum"]
_HEADINGS = {
    "equivalent_diameter_area": "diameter",
    "intensity_mean": "mean brightness",
    "intensity_max": "peak brightness",
    "intensity_sum": "total brightness",
}


def _headings(table: Columns, axes: str) -> dict[str, str]:
    """Give plain words for the columns, which have scikit-image's names."""
    words = _HEADINGS | {f"centroid-{nth}": axis for nth, axis in enumerate(axes)}
    words["area"] = "volume" if len(axes) == 3 else "area"
    return {name: words.get(name, name) for name in table}


class _Rows(QAbstractTableModel):
    """Columns of any length. Sorting only changes `order`."""

    def __init__(self, columns: Columns, axes: str) -> None:
        super().__init__()
        self.headings = _headings(columns, axes)
        self.columns = columns
        self._names = list(columns)
        self.order = np.arange(len(columns.get("label", ())))

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self._names)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.columns[self._names[index.column()]][self.order[index.row()]]
        return f"{value:.6g}" if isinstance(value, np.floating) else str(value)

    def headerData(self, at: int, side: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if side != Qt.Orientation.Horizontal:
            return None
        name = self._names[at]
        return {
            Qt.ItemDataRole.DisplayRole: self.headings[name],
            Qt.ItemDataRole.ToolTipRole: f"In the exported table, this is {name}.",
        }.get(role)

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self._names):
            self.beginResetModel()
            self.order = np.argsort(self.columns[self._names[column]], kind="stable")
            self.order = self.order[:: 1 if order == Qt.SortOrder.AscendingOrder else -1]
            self.endResetModel()


class Measurements(Task):
    """A row for each object of a Labels layer, which the layer's ``features`` hold too."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer, "Measure the objects, and then click a row to see one.", "Measure"
        )
        self.labels["measure"] = self.run.text()
        self._measured: tuple[Any, Source, bool] | None = None
        self._table = _Rows({}, "")
        self._ring: Any = None
        self.objects = LayerMenu(self.viewer, likely.labels, follows=True)
        self.intensity = LayerMenu(self.viewer, self._origin(), "none")
        self.columns = Menu(
            [("Size, place and brightness", False), ("All, with shape and orientation", True)]
        )
        self.view = QTableView()
        self.colour_by = Menu()
        self.colour = QPushButton("Colour by")
        self.export = QPushButton("Export…")
        self.add_row(
            "Objects",
            self.objects,
            "A Labels layer, such as one from Segmentation.",
            option="labels",
        )
        self.add_row(
            "Brightness from",
            self.intensity,
            "The image to measure within each object.",
            option="intensity",
        )
        self.add_row("Columns", self.columns)
        set_help(self.colour, "Add a layer in which each object has its value of this column.")
        self.view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.view.verticalHeader().hide()
        self.view.setSortingEnabled(True)
        buttons = QHBoxLayout()
        for widget, stretch in ((self.colour, 0), (self.colour_by, 1), (self.export, 0)):
            buttons.addWidget(widget, stretch)
        self.column.addWidget(self.view, 1)
        self.column.addLayout(buttons)
        self.objects.changed.connect(lambda: self.intensity.prefer(self._origin()))
        self.colour.clicked.connect(lambda: self.start(self._colouring, self._add_colours))
        self.export.clicked.connect(lambda: self.start(self._exporting, str))
        self._show({}, "")

    def _origin(self) -> likely.Score:
        return functools.partial(likely.origin_of, self.objects.value())

    def work(self) -> Callable[[], Any]:
        """Measure in µm where all of the voxels' sizes are known."""
        if (layer := self.objects.value()) is None:
            raise vm.InputError("There are no objects yet. Find some with Segmentation.")
        labels = plain_source(layer)
        chosen = self.intensity.value()
        light = None if chosen is None else plain_source(chosen, labels.frame.axes)
        is_calibrated = all(a in labels.image.spacing for a in labels.image.axes if a in "zyx")
        options: dict[str, Any] = {"unit": "um" if is_calibrated else "px"}
        if not self.columns.value():
            options["properties"] = _SHAPE + (_INTENSITY if light else [])
        measuring = (light.history if light else None, Step("measure", options))

        def measure() -> Any:
            table = vm.measure(labels.image, light.image if light else None, **options)
            return (layer, labels, is_calibrated), measuring, table

        return measure

    def deliver(self, value: Any) -> str:
        """Show the table, and keep it with its layer."""
        self._measured, measuring, table = value
        layer, labels, is_calibrated = value[0]
        # napari finds an object's row by the column "index".
        layer.features = {"index": table["label"], **table}
        Memo.amend(layer, measuring=measuring)
        axes = spatial(labels.image.axes)
        self._show(table, axes)
        size = "volumes in µm³" if len(axes) == 3 else "areas in µm²"
        units = f"Lengths are in µm, and {size}" if is_calibrated else "Sizes are in pixels"
        return f"{count_text(table)}. {units}."

    def _show(self, table: Columns, axes: str) -> None:
        self._table = _Rows(table, axes)
        self.view.setModel(self._table)
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.view.resizeColumnsToContents()
        self.view.selectionModel().currentRowChanged.connect(self._look_at_row)
        measured = [name for name in table if name not in ("label", "t", "c")]
        self.colour_by.offer((self._table.headings[name], name) for name in measured)
        self.colour.setEnabled(self._table.rowCount() > 0)
        self.export.setEnabled(bool(table))

    def _look_at_row(self, index: QModelIndex) -> None:
        if not index.isValid() or self._measured is None:
            return
        layer, labels, is_calibrated = self._measured
        if layer not in self.viewer.layers:
            return
        row = {key: all[self._table.order[index.row()]] for key, all in self._table.columns.items()}
        image = labels.image
        for nth, axis in enumerate(a for a in image.axes if a in "zyx"):
            row[axis] = row[f"centroid-{nth}"] / (image.spacing[axis] if is_calibrated else 1)
        voxel = [round(float(row.get(axis, 0))) for axis in labels.frame.axes]
        dims = self.viewer.dims
        others = dims.ndim - layer.ndim
        world = world_per_unit(self.viewer, layer.units) * layer.data_to_world(voxel)
        dims.point = (*dims.point[:others], *world)
        self.viewer.scene.camera.center = tuple(dims.point[dim] for dim in dims.displayed)
        layer.selected_label = int(row["label"])
        layer.visible = True
        self._remove_ring()
        pixel = image.spacing["x"] if is_calibrated else 1
        self._ring = self.viewer.add_points(
            [voxel],
            name="selected object",
            size=8 + 1.5 * row.get("equivalent_diameter_area", 20 * pixel) / pixel,
            face_color="transparent",
            border_color="yellow",
            **labels.frame.placement(),
        )
        self.viewer.layers.selection.active = layer

    def _remove_ring(self) -> None:
        if self._ring in self.viewer.layers:
            self.viewer.layers.remove(self._ring)
        self._ring = None

    def hideEvent(self, event: Any) -> None:
        """Take the ring around the selected object away with the panel."""
        self._remove_ring()

    def _colouring(self) -> Callable[[], Any]:
        assert self._measured is not None
        layer, labels, _ = self._measured
        name = self.colour_by.value()
        table = self._table.columns
        finite = table[name][np.isfinite(table[name])]
        low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
        limits = low, high if high > low else low + 1
        look = {"colormap": "inferno", "contrast_limits": limits, "blending": "translucent"}
        style = Style(
            f"{layer.name} → Coloured by {self._table.headings[name]}", labels.frame, [look]
        )
        return lambda: lazy_layers([vm.paint_labels(labels.image, name, table=table)], style, {})

    def _add_colours(self, specs: list[LayerSpec]) -> str:
        (layer,) = self.add_layers(specs)
        Memo.amend(layer, is_colouring=True)
        self.refresh_layers(None)
        low, high = layer.contrast_limits
        return f"Black is {low:.4g}, and pale yellow {high:.4g}."

    def _exporting(self) -> Callable[[], Any]:
        return exporting(self, self._table.columns)


def exporting(parent: Task, table: Columns) -> Callable[[], str]:
    """Ask for a CSV file, and give the job that writes a table to it."""
    if (path := ask_file(parent, "Export the table", "objects.csv", "CSV")) is None:
        return lambda: "Nothing was exported."

    def write() -> str:
        with Path(path).open("w", newline="", encoding="utf-8") as file:
            rows = zip(*(column.tolist() for column in table.values()), strict=True)
            csv.writer(file).writerows(itertools.chain([table], rows))
        return f"Wrote {path}."

    return write
