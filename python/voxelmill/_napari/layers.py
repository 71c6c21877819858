"""Images as descriptions of layers, one for each channel. None of this needs the GUI's thread."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._acquisition import Geometry
from .._image import Image
from .._settings import using
from .data import LazyData, arranged
from .frames import Frame
from .history import History, Step

_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue", "bop orange", "bop purple")
_NAMED = {
    "#FF0000": "red", "#00FF00": "green", "#0000FF": "blue", "#00FFFF": "cyan",
    "#FF00FF": "magenta", "#FFFF00": "yellow", "#FFFFFF": "gray",
}  # fmt: skip
_BY_EMISSION = ((490, "cyan"), (560, "green"), (640, "red"), (math.inf, "magenta"))
MAX_CHANNELS = len(_COLOURS)
# napari shortens a name in its middle, and leaves about this many letters at each end.
_SHOWN_LETTERS = 12
_SAMPLED_SIDE = 1024
_SAMPLED_VOXELS = 2**20


class LayerSpec(NamedTuple):
    """A layer in the form that napari takes from readers."""

    data: Any
    keywords: dict[str, Any]
    kind: str


@dataclasses.dataclass(frozen=True)
class Memo:
    """What a layer's ``metadata["voxelmill"]`` holds. Channels of one image share a `family`.

    `axes` and `spacing` are those that its `history` gives. `measuring` is how its table was made.
    A layer `is_colouring` if it shows a column of such a table.
    """

    family: int | None = None
    channel: str | None = None
    geometry: Geometry | None = None
    channel_index: int = 0
    is_preview: bool = False
    is_colouring: bool = False
    history: History = dataclasses.field(default_factory=History)
    axes: str = ""
    spacing: Mapping[str, float] = dataclasses.field(default_factory=dict)
    measuring: tuple[History | None, Step] | None = None

    @classmethod
    def of(cls, layer: Any) -> "Memo":
        """Give a layer's memo, which is empty unless the layer is ours."""
        found = layer.metadata.get("voxelmill")
        return found if isinstance(found, cls) else cls()

    @classmethod
    def amend(cls, layer: Any, **changes: Any) -> None:
        """Change a layer's memo."""
        layer.metadata["voxelmill"] = dataclasses.replace(cls.of(layer), **changes)


_families = itertools.count()


@dataclasses.dataclass(frozen=True)
class Style:
    """How to present an image. `looks` has keywords for each channel, or none to choose them."""

    name: str
    frame: Frame
    looks: Sequence[Mapping[str, Any]] = ()
    geometry: Geometry | None = None
    history: History = dataclasses.field(default_factory=History)


def channel_captions(names: Sequence[str]) -> list[str]:
    """Give what starts each channel's layer name. Long names lose the words that all start with."""
    shared = ""
    if len(names) > 1 and max(map(len, names)) > _SHOWN_LETTERS:
        starts = itertools.accumulate(re.findall(r"[^\W_]*[\W_]", names[0]))
        shared = max((s for s in starts if all(n.startswith(s) for n in names)), default="")
    own = (re.sub(r"\.tiff?$", "", name.removeprefix(shared)) for name in names)
    return [name.replace(": ", " ") or f"channel {index}" for index, name in enumerate(own)]


def split_name(name: str) -> tuple[str, str]:
    """Give the channel that a layer's name starts with, which may be none, and the rest."""
    channel, colon, rest = name.partition(": ")
    return (channel, rest) if colon else ("", name)


def lazy_layers(
    levels: Sequence[Image], style: Style, settings: Mapping[str, Any]
) -> list[LayerSpec]:
    """Describe layers that are read on demand. Only a sample is read now, for the contrast."""
    specs = []
    for channel, keywords, kind in _channels(levels[0], style):
        images = [level.isel(**channel) for level in levels]
        data = [LazyData(image, style.frame.axes, settings) for image in images]
        if kind == "image" and "contrast_limits" not in keywords:
            with using(progress=False, **settings):
                # The coarsest level shows the most, but averages the brightest spots away.
                samples = [_sample_of(image).ravel() for image in images[:1] + images[1:][-1:]]
            keywords["contrast_limits"] = _contrast_limits(np.concatenate(samples))
        keywords["multiscale"] = len(data) > 1
        specs.append(LayerSpec(data if len(data) > 1 else data[0], keywords, kind))
    return specs


def computed_layers(image: Image, values: NDArray[Any], style: Style) -> list[LayerSpec]:
    """Describe layers that hold the `values` of an image."""
    specs = []
    for channel, keywords, kind in _channels(image, style):
        part = values[tuple(channel.get(axis, slice(None)) for axis in image.axes)]
        axes = "".join(axis for axis in image.axes if axis not in channel)
        if kind == "image" and "contrast_limits" not in keywords:
            stride = math.ceil((part.size / _SAMPLED_VOXELS) ** (1 / part.ndim)) or 1
            keywords["contrast_limits"] = _contrast_limits(
                part[(slice(None, None, stride),) * part.ndim]
            )
        specs.append(LayerSpec(arranged(part, axes, style.frame.axes), keywords, kind))
    return specs


def _channels(image: Image, style: Style) -> Iterator[tuple[dict[str, int], dict[str, Any], str]]:
    """Give the index, keywords and kind of each layer. A frame with ``c`` makes that a slider."""
    is_labels = image.dtype == bool or (image.is_labels and image.dtype.kind != "f")
    is_split = "c" in image.axes and "c" not in style.frame.axes
    count = image.shape[image.axes.index("c")] if is_split else 1
    family = next(_families)
    looks = style.looks if len(style.looks) == count else _looks(image, count)
    captions = channel_captions(image.channels or [""] * count)
    for index, look in enumerate(looks):
        channel = (image.channels[index] if image.channels else "") if is_split else None
        has_own_name = channel and image.channels.count(channel) == 1
        steps = [Step("slice", {"c": channel if has_own_name else index})] if is_split else []
        memo = Memo(
            family if count > 1 else None,
            channel,
            image.geometry or style.geometry,
            channel_index=index,
            history=style.history.then(*steps),
            axes=style.frame.axes,
            spacing=dict(image.spacing),
        )
        keywords = {
            "name": f"{captions[index]}: {style.name}" if count > 1 else style.name,
            "metadata": {"voxelmill": memo},
            **style.frame.placement(),
            **({} if is_labels else {"rgb": False, **look}),
        }
        yield {"c": index} if is_split else {}, keywords, "labels" if is_labels else "image"


def _looks(image: Image, count: int) -> list[dict[str, Any]]:
    if count == 1:
        return [{}]
    initials = "".join(name[:1].lower() for name in image.channels)
    is_bytes = image.dtype == np.uint8
    # Files do not tell colour from three channels, but an unnamed plane of bytes is colour.
    if initials == "rgb" or (count == 3 and not initials and is_bytes and image.axes == "cyx"):
        limits = {"contrast_limits": (0, 255)} if is_bytes else {}
        return [{"colormap": c, "blending": "additive", **limits} for c in ("red", "green", "blue")]
    colours: list[str | None] = [None] * count
    for index, channel in enumerate(image.wavelengths):
        if channel.emission:
            colour = next(name for end, name in _BY_EMISSION if channel.emission < end)
            colours[index] = None if colour in colours else colour
    # Fiji and the makers' programs show a channel in the colour that its file states.
    for index, stated in enumerate(image.colors):
        colours[index] = _NAMED.get(stated or "", stated) or colours[index]
    spare = itertools.cycle([colour for colour in _COLOURS if colour not in colours])
    return [{"colormap": colour or next(spare), "blending": "additive"} for colour in colours]


def _sample_of(image: Image) -> NDArray[Any]:
    """Read the centre of the middle plane of the first timepoint."""
    indices: dict[str, int | slice] = {}
    for axis, length in zip(image.axes, image.shape, strict=True):
        start = max(0, (length - _SAMPLED_SIDE) // 2)
        plane = 0 if axis == "t" else length // 2
        indices[axis] = slice(start, start + _SAMPLED_SIDE) if axis in image.axes[-2:] else plane
    return image.isel(**indices).compute()


def _contrast_limits(values: NDArray[Any]) -> tuple[float, float]:
    """Choose the values for black and white, so that a few hot pixels do not darken the rest."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if finite.size == 0:
        return 0.0, 1.0
    for share in (0.1, 0):
        low, high = map(float, np.percentile(finite, [share, 100 - share]))
        if low < high:
            return low, high
    return min(low, 0.0), max(high, 1.0)
