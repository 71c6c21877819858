"""Asking where a result is to be saved."""

import re
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from .._errors import InputError
from .controls import usable_layers
from .data import files_behind
from .source import full_resolution

_FORMATS = {"OME-Zarr (*.ome.zarr)": ".ome.zarr", "OME-TIFF (*.ome.tif)": ".ome.tif"}


def ask_destination(parent: QWidget, viewer: Any, name: str) -> tuple[Path, bool] | None:
    """Give the path and whether it may be replaced, or None if the user backs out."""
    chosen, kind = QFileDialog.getSaveFileName(
        parent,
        "Save the result",
        re.sub(r"[^\w-]+", "_", name),
        ";;".join(_FORMATS),
        # The name that counts is the one with its ending, and the dialog knows no Zarr folders.
        options=QFileDialog.Option.DontConfirmOverwrite,
    )
    if not chosen:
        return None
    has_ending = chosen.lower().endswith((".zarr", ".tif", ".tiff", ".btf"))
    path = Path(chosen if has_ending else chosen + _FORMATS.get(kind, ".ome.zarr"))
    _check_not_open(viewer, path)
    if path.exists():
        question = f"{path.name} exists. Replace it?"
    elif Path(f"{path}.partial").exists():
        question = (
            f"{path.name} was begun before. Finish it if it is this result, or else replace it?"
        )
    else:
        return path, False
    return (path, True) if _agrees(parent, question) else None


def ask_file(parent: QWidget, title: str, name: str, kind: str) -> str | None:
    """Give the path for a small file that ends as `name` does, or None if the user backs out."""
    ending = Path(name).suffix
    dialog = QFileDialog(parent, title, name, f"{kind} (*{ending})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(ending[1:])
    return dialog.selectedFiles()[0] if dialog.exec() else None


def _check_not_open(viewer: Any, path: Path) -> None:
    for layer in usable_layers(viewer):
        for file in files_behind(full_resolution(layer)):
            if file.resolve().is_relative_to(path.resolve()):
                raise InputError(
                    f"The layer {layer.name} reads {path.name}. Remove it, or choose another name."
                )


def _agrees(parent: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(
        QMessageBox.Icon.Question, "voxelmill", question, buttons.Yes | buttons.No, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    return bool(box.exec() == buttons.Yes)
