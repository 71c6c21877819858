"""The panel that finds spots, and counts them in each cell."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtWidgets import QLineEdit, QPushButton

import voxelmill as vm

from . import likely
from .controls import LayerMenu, number_in
from .counting import count_text
from .source import plain_source
from .table import Columns, exporting
from .task import Task


class Spots(Task):
    """Adds a Points layer, whose ``features`` are the table."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Find spots such as single molecules.", "Find spots")
        self.labels["detect_spots"] = self.run.text()
        self._table: Columns = {}
        self.layer = LayerMenu(self.viewer, likely.spots)
        self.cells = LayerMenu(self.viewer, likely.labels, "none", follows=True)
        self.sigma = QLineEdit(placeholderText="measured")
        self.threshold = QLineEdit(placeholderText="automatic")
        self.export = QPushButton("Export…", enabled=False)
        self.add_row("Layer", self.layer)
        self.add_row(
            "Cells",
            self.cells,
            "Each spot gets the label that it lies in, as parent.",
            option="labels",
        )
        self.add_row(
            "Sigma (pixels)", self.sigma, "The standard deviation of a spot.", option="sigma"
        )
        self.add_row(
            "Threshold",
            self.threshold,
            "About the least height above the background.",
            option="threshold",
        )
        self.column.addWidget(self.export)
        self.column.addStretch()
        self.export.clicked.connect(lambda: self.start(lambda: exporting(self, self._table), str))

    def work(self) -> Callable[[], Any]:
        """Detect, in pixels, and relate."""
        if self.layer.value() is None:
            raise vm.InputError("Open an image to begin.")
        source = plain_source(self.layer.value())
        chosen = self.cells.value()
        cells = None if chosen is None else plain_source(chosen, source.frame.axes).image
        sigma, threshold = number_in(self.sigma, "Sigma"), number_in(self.threshold, "Threshold")

        def detect() -> Any:
            table = vm.detect_spots(source.image, sigma, threshold=threshold)
            return source, table if cells is None else vm.relate(table, cells)

        return detect

    def deliver(self, value: Any) -> str:
        """Draw a ring around each spot."""
        source, table = value
        self._table = table
        self.export.setEnabled(True)
        self.viewer.add_points(
            np.column_stack([table.get(axis, 0 * table["x"]) for axis in source.frame.axes]),
            name=f"{source.name} → Spots",
            features=table,
            size=5 * table["sigma"].max(initial=1),
            face_color="transparent",
            border_color="yellow",
            **source.frame.placement(),
        )
        inside = f", {np.count_nonzero(table['parent']):,} in cells" if "parent" in table else ""
        return f"{count_text(table, 'spot')}{inside}."
