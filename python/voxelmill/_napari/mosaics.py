"""The panel that stitches tiles."""

import re
from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QCheckBox, QLineEdit

import voxelmill as vm

from .controls import number_in
from .reader import layers_of, levels_of, name_of
from .task import PathField, Task


class Stitching(Task):
    """From tiles on disk to one image, in a file or computed as it is shown."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Align a microscope's tiles, and join them.", "Stitch")
        self.tiles = PathField("a file or folder", "File", "Folder")
        self.scene = QLineEdit(placeholderText="only if the file has several")
        self.grid = QLineEdit(placeholderText="from the files; or rows x columns")
        self.overlap = QLineEdit(placeholderText="10, for a grid")
        self.snake = QCheckBox("Every other row runs backwards")
        self.shading = QCheckBox("Even out the illumination", checked=True)
        self.channel = QLineEdit(placeholderText="all together")
        self.max_shift = QLineEdit(placeholderText="automatic")
        self.out = PathField("optional: a name that ends in .ome.zarr")
        self.overwrite = QCheckBox("Replace a file of that name")
        self.add_row("Tiles", self.tiles, "A mosaic file, a folder, or a TileConfiguration.txt.")
        self.add_row(
            "Mosaic",
            self.scene,
            "The name or number of one mosaic in a CZI or LIF file.",
            option="scene",
        )
        self.add_row(
            "Grid",
            self.grid,
            "For tiles without positions, row by row from the top.",
            option="grid",
        )
        self.add_row("Overlap (%)", self.overlap, option="overlap")
        self.add_row("", self.snake, option="snake")
        self.add_row(
            "Channel", self.channel, "The name or number of the one to align by.", option="channel"
        )
        self.add_row(
            "Max shift", self.max_shift, "How many pixels the stage may be off.", option="max_shift"
        )
        self.add_row("", self.shading, option="shading")
        self.add_row("Save as", self.out, "A large mosaic shows far sooner from a saved file.")
        self.add_row("", self.overwrite, option="overwrite")
        self.column.addStretch()

    def _grid(self) -> tuple[int, int] | None:
        text = self.grid.text().strip()
        if found := re.fullmatch(r"(\d+)\s*[xX×*, ]\s*(\d+)", text):
            return int(found[1]), int(found[2])
        if text:
            raise vm.InputError(f"Grid must be rows and columns, as in 3 x 4, but is {text}.")
        return None

    def work(self) -> Callable[[], Any]:
        """Align, fuse, and save if there is a name."""
        path = str(self.tiles.value("the tiles"))
        percent = number_in(self.overlap, "Overlap")
        if percent is not None and not 0 <= percent < 100:
            raise vm.InputError(f"Overlap must be at least 0 and under 100%, but is {percent:g}.")
        finding: dict[str, Any] = {
            "grid": self._grid(),
            "overlap": None if percent is None else percent / 100,
            "snake": self.snake.isChecked(),
            "scene": self.scene.text().strip() or None,
        }
        out, channel = self.out.value(), self.channel.text().strip()
        options: dict[str, Any] = {
            "channel": int(channel) if channel.isdecimal() else channel or None,
            "max_shift": number_in(self.max_shift, "Max shift"),
            "shading": self.shading.isChecked(),
        }

        overwrite = self.overwrite.isChecked()

        def stitch() -> Any:
            mosaic = vm.open_mosaic(path, **finding)
            whole = vm.stitch(mosaic, **options)
            if out is not None:
                whole.save(out, overwrite=overwrite)
            levels = [whole] if out is None else levels_of(out)
            return mosaic, out, layers_of(levels, f"{name_of(path)} → Stitched")

        return stitch

    def deliver(self, value: Any) -> str:
        """Show the image."""
        mosaic, out, specs = value
        self.add_layers(specs, alone=True)
        place = (
            f"It is saved as {out}." if out else "To keep it, fill in “Save as” and stitch again."
        )
        return f"Joined {len(mosaic.tiles)} tiles into one image. {place}"
