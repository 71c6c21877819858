"""The panel that saves the steps behind a layer, and runs them on a folder."""

import glob
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QPushButton

import voxelmill as vm

from .._native import BATCH_REPORT
from . import likely
from .catalogue import title_of
from .controls import LayerMenu, Note
from .history import pipeline_text
from .layers import Memo
from .saving import ask_file
from .task import PathField, Task


class Batch(Task):
    """A pipeline file, from a result or from disk, on many images."""

    def __init__(self, napari_viewer: Any) -> None:
        summary = "Save the steps that made a layer, and repeat them on a folder of images."
        super().__init__(napari_viewer, summary, "Run on the folder")
        self.result = LayerMenu(self.viewer, likely.result, follows=True)
        self.steps = Note(wraps=False)
        self.save = QPushButton("Save the steps…")
        self.pipeline = PathField("a .toml file", "File")
        self.images = PathField("a folder or pattern", "Folder")
        self.out = PathField("a folder", "Folder")
        self.overwrite = QCheckBox("Replace results of other steps")
        self.add_row("Result", self.result, "Its table is included, if it has been measured.")
        self.add_row("", self.steps)
        self.add_row("", self.save)
        self.add_row("Steps file", self.pipeline)
        self.add_row("Images", self.images, "In a folder, the files that end as the result's did.")
        self.add_row("Write to", self.out, "Results that these steps already made are kept.")
        self.add_row("", self.overwrite, option="overwrite")
        self.column.addStretch()
        self.result.changed.connect(self._describe)
        self.save.clicked.connect(self._save)
        self._describe()

    def _memo(self) -> Memo:
        return Memo() if self.result.value() is None else Memo.of(self.result.value())

    def _describe(self) -> None:
        memo = self._memo()
        steps = [*memo.history.steps, *([memo.measuring[1]] if memo.measuring else [])]
        lines = [f"{number}. {title_of(step)}" for number, step in enumerate(steps, 1)]
        self.steps.say("\n".join(lines) or "No steps yet.")

    def _save(self) -> None:
        memo = self._memo()
        try:
            text = pipeline_text(memo.history, memo.measuring)
            if (path := ask_file(self, "Save the steps", "steps.toml", "Pipeline")) is None:
                return
            Path(path).write_text(text, encoding="utf-8")
        except (vm.Error, OSError) as error:
            self.outcome.refuse(error)
            return
        self.pipeline.line.setText(path)
        self.outcome.say(f"Wrote {path}. Now choose the images, and where to write.", "done")

    def work(self) -> Callable[[], Any]:
        """Run the pipeline. Inputs that fail are named, and the others are done."""
        pipeline = str(self.pipeline.value("a pipeline file, or save the steps of a result"))
        images = str(self.images.value("the folder of images"))
        out = str(self.out.value("a folder to write to"))
        if Path(images).is_dir():
            images = str(Path(glob.escape(images), "*" + Path(self._memo().history.file).suffix))
        overwrite = self.overwrite.isChecked()
        return lambda: (
            out,
            vm.run(pipeline, images, out, resume=True, overwrite=overwrite, quiet=True),
        )

    def deliver(self, value: Any) -> str:
        """Say where the results are."""
        out, report = value
        count = len(report.inputs)
        lines = [f"The results of {count} image{'s' * (count != 1)} are in {out}."]
        lines += [f"{path.name} has the rows of all images." for path in report.tables]
        if Path(out, BATCH_REPORT).exists():
            lines.append(f"Open {BATCH_REPORT} in a browser to check each result.")
        return "\n".join(lines)
