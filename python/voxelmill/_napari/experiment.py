"""The panel that processes a whole light-sheet experiment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

import voxelmill as vm

from . import likely
from .catalogue import TITLES, declared, label_of
from .controls import Menu, number_in, usable_layers
from .layers import Memo
from .reader import name_of, scene_layers
from .task import PathField, Task

_GEOMETRY = ("angle", "step", "pixel_size")
_FROM_FILES = ("from the files", None)
_PSF_SCANS = [
    ("from its file", None),
    ("yes: the sample moved", True),
    ("no: the objective moved", False),
]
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
        self.geometry_fields = {
            name: QLineEdit(placeholderText=_FROM_FILES[0]) for name in _GEOMETRY
        }
        self.skew = Menu([_FROM_FILES, ("y, as on the Zeiss LLS7", "y"), ("x, as at Janelia", "x")])
        self.reverse = Menu([_FROM_FILES, ("yes", True), ("no", False)])
        self.iterations = QLineEdit(placeholderText="none; 10 is usual")
        self.psf = PathField("the PSF folder", "File", "Folder")
        self.psf_skewed = Menu(_PSF_SCANS)
        self.psf_step = QLineEdit(placeholderText="from its file")
        self.background = QLineEdit(placeholderText="measured, if deconvolving")
        self.timepoints = QLineEdit(placeholderText="all; or as 0:3")
        self.joining = {name: QCheckBox(text) for name, text in _JOINING.items()}
        self.overwrite = QCheckBox("Replace results of other options")
        self.add_row("Experiment", self.source)
        self.add_row("Write to", self.out, "Stacks that these options already made are kept.")
        for name, field in {
            **self.geometry_fields,
            "skew": self.skew,
            "reverse": self.reverse,
        }.items():
            self._add_declared("deskew", name, field)
        self._add_declared("deconvolve", "iterations", self.iterations)
        self.add_row(
            "PSF", self.psf, "A stack of one bead, or a folder of them by wavelength.", option="psf"
        )
        self._add_declared("deconvolve", "psf_skewed", self.psf_skewed)
        self.add_row(
            "PSF step (µm)", self.psf_step, "Between the bead's planes.", option="psf_step"
        )
        self._add_declared("deconvolve", "background", self.background)
        self.add_row(
            "Timepoints",
            self.timepoints,
            "Try the first few before the whole series.",
            option="timepoints",
        )
        boxes = QWidget()
        grid = QGridLayout(boxes)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, box in enumerate(self.joining.values()):
            grid.addWidget(box, *divmod(index, 2))
        self.labels.update(TITLES | _JOINING | self.labels)
        self.add_row("Afterwards", boxes)
        self.add_row("", self.overwrite, option="overwrite")
        self.column.addStretch()
        stacks = [
            each for each in reversed(usable_layers(self.viewer)) if likely.raw_stack(each) > 1
        ]
        if stacks:
            self.source.line.setText(Memo.of(max(stacks, key=likely.raw_stack)).history.file)

    def _add_declared(self, operation: str, name: str, field: QWidget) -> None:
        param = declared(operation, name)
        self.add_row(label_of(param), field, param["help"] + ".", option=name)

    def work(self) -> Callable[[], Any]:
        """Process the stacks, and open the views from the coverslip."""
        source = str(self.source.value("the experiment"))
        out = str(self.out.value("a folder to write to"))
        iterations, psf = number_in(self.iterations, "Iterations", int), self.psf.value()
        background = number_in(self.background, "Background")
        is_deconvolved = iterations is not None or psf is not None
        joining = {name: box.isChecked() for name, box in self.joining.items()}
        options: dict[str, Any] = {
            **{
                key: number_in(line, self.labels[key]) for key, line in self.geometry_fields.items()
            },
            **joining,
            "skew": self.skew.value(),
            "reverse": self.reverse.value(),
            "psf_step": number_in(self.psf_step, self.labels["psf_step"]),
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
            name = f"{name_of(source)} → Coverslip view"
            return report, out, scene_layers(views, vm.scenes(views), 0, name=name)

        return process

    def deliver(self, value: Any) -> str:
        """Show the result."""
        report, out, specs = value
        self.add_layers(specs, alone=True)
        count = len(report.stacks)
        return f"Processed {count} stack{'s' * (count != 1)}. The results are in {out}."
