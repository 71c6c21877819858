"""A small preview of an image, if it can be computed quickly."""

import dataclasses
import json
import math
import time

import numpy as np

from . import _native, _running, _settings, _watch
from ._arguments import spatial
from ._image import Image, plan
from ._operations import render

_SIDE = 256
_MAX_PLANE = 4096
_MAX_BYTES = 256e6
_MAX_SECONDS = 0.5
_MAX_CHANNELS = 3


@dataclasses.dataclass(frozen=True)
class Thumbnail:
    """A PNG, and which part of the image it shows."""

    png: bytes
    caption: str


class _Deadline:
    """Ends a run that takes too long. The plan shows memory use, but not computing time."""

    def __init__(self) -> None:
        self._end = time.monotonic() + _MAX_SECONDS

    def advance(self, fraction: float, text: str) -> None:
        if time.monotonic() > self._end:
            raise TimeoutError

    def warn(self, message: str) -> None:
        """Leave warnings to the user's own run."""


def thumbnail(image: Image) -> Thumbnail | None:
    """Draw the middle plane of the first timepoint, unless that could be slow."""
    if len(spatial(image.axes)) < 2 or image.size == 0 or not _reads_only_local_data(image):
        return None
    # The CPU needs no driver to be loaded and no kernel to be compiled.
    with _settings.using(device="cpu"), _watch.observed_by(_Deadline()):
        for side in (_MAX_PLANE, _SIDE):
            plane, caption = _middle_of(image, side)
            if _is_cheap(plane):
                try:
                    return Thumbnail(_png_of(render(plane, size=_SIDE)), caption)
                except TimeoutError:
                    return None
    return None


def _reads_only_local_data(image: Image) -> bool:
    """Whether only local files and host memory are read. Other sources may block for any time."""
    text, arrays = image._graph.recipe()
    steps = json.loads(text)["steps"]
    return (
        not image._graph.has_stages()
        and all(isinstance(wrapped.array, np.ndarray) for wrapped in arrays)
        and not any("://" in str(step.get("args", {}).get("path")) for step in steps)
    )


def _middle_of(image: Image, side: int) -> tuple[Image, str]:
    indices: dict[str, int | slice] = {}
    words = []
    for axis, length in zip(image.axes, image.shape, strict=True):
        if axis in image.axes[-2:]:
            start = max(0, (length - side) // 2)
            indices[axis] = slice(start, start + side)
            words += [f"{axis} {start}:{start + side}"] if length > side else []
        elif axis == "c":
            shown = 1 if image.is_labels else _MAX_CHANNELS
            indices[axis] = slice(shown)
            words += [f"c 0:{shown}"] if length > shown else []
        else:
            indices[axis] = 0 if axis == "t" else length // 2
            words.append(f"{axis} {indices[axis]}")
    return image.isel(**indices), ", ".join(words)


def _is_cheap(image: Image) -> bool:
    planned = plan(image)
    # The working set is that of all lanes together, and each lane takes tiles in turn.
    rounds = math.ceil(planned.tiles / _native.cores())
    return rounds * planned.device_bytes <= _MAX_BYTES


def _png_of(picture: Image) -> bytes:
    colours = np.empty(picture.shape, picture.dtype)
    # Unlike `compute` and `save`, this leaves `last_run` as it is.
    _running.watched(_native.compute, picture._graph, colours)
    return _native.encode_png(picture.shape[-1], np.moveaxis(colours, 0, -1).tobytes())
