"""The panel that processes a whole light-sheet experiment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QLineEdit

import voxelmill as vm

from .controls import Menu, number_in
from .reader import scene_layers
from .task import PathField, Task

_GEOMETRY = {"angle": "Angle (°)", "step": "Step (µm)", "pixel_size": "Pixel size (µm)"}
_PSF_SCANS = [("from its file", None), ("moving the sample", True), ("moving the objective", False)]
_JOINING = {
    "stitch": "Stitch the tiles",
    "correct_bleaching": "Correct bleaching",
    "align_channels": "Align the channels",
    "correct_drift": "Correct drift",
}


class Experiment(Task):
    """`voxelmill.lattice` from fields."""

    def __init__(self, napari_viewer: Any) -> None:
        summary = "Deskew every stack of a light-sheet experiment, and deconvolve it if you wish."
        super().__init__(napari_viewer, summary, "Process")
        self.source = PathField("a file or folder", "File", "Folder")
        self.out = PathField("a folder", "Folder")
        self.geometry_fields = {name: QLineEdit() for name in _GEOMETRY}
        self.skew = Menu([("from the files", None), ("y", "y"), ("x", "x")])
        self.iterations = QLineEdit(placeholderText="none; 10 is usual")
        self.psf = PathField("the PSF folder", "File", "Folder")
        self.psf_skewed = Menu(_PSF_SCANS)
        self.background = QLineEdit(placeholderText="measured, if deconvolving")
        self.timepoints = QLineEdit(placeholderText="all; or as 0:3")
        self.joining = {name: QCheckBox(text) for name, text in _JOINING.items()}
        self.overwrite = QCheckBox("Replace results of other options")
        self.add_row("Experiment", self.source)
        self.add_row("Write to", self.out, "Stacks that these options already made are kept.")
        for name, field in self.geometry_fields.items():
            field.setPlaceholderText("from the files")
            self.add_row(_GEOMETRY[name], field)
        self.add_row("Skewed along", self.skew)
        self.add_row("Iterations", self.iterations, "Of deconvolution.")
        self.add_row("PSF", self.psf, "A stack of one bead, or a folder of them by wavelength.")
        self.add_row("PSF taken by", self.psf_skewed)
        self.add_row("Background", self.background, "The value that the camera gives in the dark.")
        self.add_row("Timepoints", self.timepoints, "Try the first few before the whole series.")
        for box in (*self.joining.values(), self.overwrite):
            self.add_row("", box)
        self.column.addStretch()

    def work(self) -> Callable[[], Any]:
        """Process the stacks, and open the views from the coverslip."""
        source = str(self.source.value("the experiment"))
        out = str(self.out.value("a folder to write to"))
        iterations, psf = number_in(self.iterations, "Iterations", int), self.psf.value()
        background = number_in(self.background, "Background")
        is_deconvolved = iterations is not None or psf is not None
        joining = {name: box.isChecked() for name, box in self.joining.items()}
        options: dict[str, Any] = {
            **{key: number_in(line, _GEOMETRY[key]) for key, line in self.geometry_fields.items()},
            **joining,
            "skew": self.skew.value(),
            "iterations": iterations,
            "psf": psf,
            "psf_skewed": self.psf_skewed.value(),
            "background": "auto" if background is None and is_deconvolved else background,
            "timepoints": self.timepoints.text().strip() or None,
            "overwrite": self.overwrite.isChecked(),
        }

        def process() -> Any:
            report = vm.lattice(source, out, resume=True, quiet=True, **options)
            views = str(Path(out, "coverslip.ome.zarr" if any(joining.values()) else "coverslip"))
            return report, scene_layers(views, vm.scenes(views), 0)

        return process

    def deliver(self, value: Any) -> str:
        """Show the result."""
        report, specs = value
        self.add_layers(specs, alone=True)
        return f"Processed {len(report.stacks)} stack{'s' * (len(report.stacks) != 1)}."
