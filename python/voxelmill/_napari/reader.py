"""Opening files as layers that are read on demand."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import _files
from .._errors import AdjustmentWarning, Error, InputError
from .._image import Image
from .._values import stack
from .frames import Frame
from .history import History
from .layers import MAX_CHANNELS, LayerSpec, Style, channel_captions, lazy_layers

_MAX_SCENES = 8


def reader_for(path: str | list[str]) -> Callable[[Any], list[LayerSpec]]:
    """Give napari the reader. Its errors say more than turning a file down would."""
    return _read if isinstance(path, str) else _read_stack


def _read(path: str) -> list[LayerSpec]:
    names = _files.scenes(path)
    if len(names) <= 1:
        return scene_layers(path, names, 0)
    if len(names) > _MAX_SCENES:
        _warn(f"This is the first of {len(names)} scenes. Plugins > voxelmill > Open has the rest.")
        return scene_layers(path, names, 0)
    specs: list[LayerSpec] = []
    failures = []
    for scene in range(len(names)):
        try:
            found = scene_layers(path, names, scene)
        except Error as error:
            failures.append(error)
            _warn(f"Scene {names[scene]} is left out. {error}")
            continue
        for spec in found:
            spec.keywords["visible"] = not specs
        specs += found
    if not specs:
        raise failures[0]
    return specs


def _read_stack(paths: list[str]) -> list[LayerSpec]:
    images = [_files.open(path) for path in paths]
    axis = "t" if {"t", "z"} & set(images[0].axes) else "z"
    return layers_of([stack(images, axis)], name_of(paths[0]))


def scene_layers(
    path: str, names: Sequence[str], scene: int, axes: str | None = None, *, name: str = ""
) -> list[LayerSpec]:
    """Describe the channels of a scene, and the labels that an OME-Zarr folder keeps with it."""
    name = name or name_of(path)
    name += f" {names[scene]}" if len(names) > 1 else ""
    levels = levels_of(path, scene, axes)
    specs = layers_of(levels, name, History(path, levels[0].axes, is_renamed=axes is not None))
    folder = Path(path, names[scene] if len(names) > 1 else "", "labels")
    for store in sorted(folder.iterdir()) if folder.is_dir() and axes is None else []:
        if store.is_dir() and store.suffix != ".partial":
            try:
                specs += layers_of(levels_of(str(store)), f"{name} {store.name}")
            except Error as error:
                _warn(f"The labels {store.name} are left out. {error}")
    return specs


def levels_of(path: str, scene: int | None = None, axes: str | None = None) -> list[Image]:
    """Open each level of a pyramid, from the finest."""
    return [
        _files.open(path, scene=scene, level=level, axes=axes)
        for level in range(_files.levels(path, scene=scene))
    ]


def layers_of(levels: list[Image], name: str, history: History | None = None) -> list[LayerSpec]:
    """Describe the layers of an image, from the levels of its pyramid."""
    image = levels[0]
    lengths = dict(zip(image.axes, image.shape, strict=True))
    axes = image.axes if lengths.get("c", 0) > MAX_CHANNELS else image.axes.replace("c", "")
    if len(axes) < 2 or image.size == 0:
        raise InputError(f"{name} has the shape {image.shape}, which napari cannot show.")
    # napari matches axes from the last, so a slider for channels goes first, to shift no other.
    axes = "".join(sorted(axes, key=lambda axis: axis != "c"))
    if len(image.channels) == 1 and image.channels[0]:
        name = f"{channel_captions(image.channels)[0]}: {name}"
    style = Style(name, Frame.of_image(image, axes), history=history or History())
    return lazy_layers(levels, style, {})


def name_of(path: str) -> str:
    """Give the name of a file or folder without its endings."""
    name = Path(path).name
    return Path(name).stem.removesuffix(".companion").removesuffix(".ome") or name


def _warn(message: str) -> None:
    warnings.warn(message, AdjustmentWarning, stacklevel=2)
