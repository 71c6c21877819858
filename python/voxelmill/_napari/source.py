"""Layers as the input of an operation."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from napari.layers import Labels

from .._acquisition import Geometry
from .._errors import InputError
from .._html import shape_text
from .._image import Image
from .._operations import with_geometry
from .._sources import Wrapped, library_of
from .._values import stack
from .._xarray import DIMENSIONS
from .data import LazyData
from .frames import Frame
from .history import History, Step
from .layers import Memo, split_name

_USUAL_AXES = {
    2: ["yx"],
    3: ["zyx", "tyx", "cyx"],
    4: ["tzyx", "czyx", "tcyx", "zcyx"],
    5: ["tczyx", "tzcyx", "ctzyx"],
}


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """What work on another thread needs of a layer, or of the layers of an image's channels."""

    name: str
    image: Image
    frame: Frame
    looks: Sequence[Mapping[str, Any]]
    geometry: Geometry | None
    history: History

    def describe(self) -> str:
        """Say what the operation will take the layer to be."""
        image = self.image
        sizes = [f"{image.spacing[axis]:.4g}" for axis in "zyx" if axis in image.spacing]
        voxels = f"of {' × '.join(sizes)} µm" if sizes else "of unknown size"
        return f"{shape_text(image.shape)} {image.dtype}\nvoxels {voxels}"


def full_resolution(layer: Any) -> Any:
    """Give a layer's data, or the first level of its pyramid."""
    return layer.data[0] if layer.multiscale else layer.data


def possible_axes(layer: Any, *, prefers_time: bool) -> list[str]:
    """List what a layer's axes could be. What it says of itself comes first."""
    data = full_resolution(layer)
    usual = [
        axes for axes in _USUAL_AXES.get(layer.ndim, []) if not (_is_rgb(layer) and "c" in axes)
    ]
    namings = [layer.axis_labels, data.dims if library_of(data) == "xarray" else ()]
    stated = ["".join(DIMENSIONS.get(str(name).lower(), "") for name in names) for names in namings]
    image = data.image if isinstance(data, LazyData) else data
    if isinstance(image, Image):
        stated = [] if image._info["z_is_guessed"] else [*stated, image.axes]
    stated = [axes for axes in stated if len(set(axes)) == len(axes) == layer.ndim]
    if prefers_time:
        usual.sort(key=lambda axes: "t" not in axes)
    return list(dict.fromkeys([*stated[:1], *usual]))


def channels_with(layer: Any, layers: Sequence[Any]) -> list[Any]:
    """List the layers of the channels of `layer`'s image, unless they were moved apart."""

    def identity(of: Any) -> tuple[Any, ...]:
        return Memo.of(of).family, full_resolution(of).shape, *of.scale, *of.translate

    if Memo.of(layer).family is None:
        return [layer]
    return [other for other in layers if identity(other) == identity(layer)]


def source_of(layers: Sequence[Any], axes: str) -> Source:
    """Take one layer, or several as channels. No pixels are read."""
    first = layers[0]
    if not axes:
        raise InputError(f"An image has at most five axes, but {first.name} has more.")
    images = [_image_of(layer, axes) for layer in layers]
    looks = [
        {}
        if isinstance(layer, Labels) or _is_rgb(layer)
        else {key: getattr(layer, key) for key in ("colormap", "blending", "contrast_limits")}
        for layer in layers
    ]
    return Source(
        first.name if len(layers) == 1 else split_name(first.name)[1],
        images[0] if len(layers) == 1 else stack(images, "c"),
        Frame.of_layer(first, axes, full_resolution(first).shape),
        looks,
        Memo.of(first).geometry,
        _history_of(layers, axes),
    )


def plain_source(layer: Any, axes: str = "") -> Source:
    """Take a layer with the likeliest axes, which are `axes` if it has that many."""
    likeliest = next(iter(possible_axes(layer, prefers_time=False)), "")
    return source_of([layer], axes if len(axes) == layer.ndim else likeliest)


def _history_of(layers: Sequence[Any], axes: str) -> History:
    """Add to a layer's history what the user has changed since."""
    memo = Memo.of(layers[0])
    history = memo.history
    if len(layers) > 1:
        history = dataclasses.replace(history, steps=history.steps[:-1])
    usual = memo.axes or _USUAL_AXES.get(len(axes), [axes])[0]
    history = history.renamed(usual, axes)
    spacing = _calibration(layers[0], axes)[0]
    if any(not math.isclose(size, memo.spacing.get(axis, 0)) for axis, size in spacing.items()):
        return history.then(Step("with_metadata", {"spacing": spacing}))
    return history


def _is_rgb(layer: Any) -> bool:
    return bool(getattr(layer, "rgb", False))


def _calibration(layer: Any, axes: str) -> tuple[dict[str, float], dict[str, float]]:
    """Give the spacing and origin in µm or seconds. A scale without a unit is no calibration."""
    spacing = {}
    origin = {}
    along = zip(axes, layer.scale, layer.translate, layer.units, strict=True)
    for axis, scale, translate, unit in along:
        wanted = "s" if axis == "t" else "um"
        if axis != "c" and unit.is_compatible_with(wanted):
            size = (1 * unit).m_as(wanted)
            spacing[axis], origin[axis] = float(abs(scale) * size), float(translate * size)
    return spacing, origin


def _image_of(layer: Any, axes: str) -> Image:
    data = full_resolution(layer)
    memo = Memo.of(layer)
    spacing, origin = _calibration(layer, axes)
    if isinstance(data, Image) and data.axes == axes and not spacing:
        return data
    if isinstance(data, LazyData) and data.axes == axes and _lies_at(data.image, spacing, origin):
        return data.image
    wrapped = Wrapped.of(data, axes + "c" if _is_rgb(layer) else axes, spacing)
    wrapped = dataclasses.replace(
        wrapped,
        origin=tuple((dict(wrapped.origin) | origin).items()),
        channels=(memo.channel,) if memo.channel and "c" not in wrapped.axes else wrapped.channels,
        is_labels=isinstance(layer, Labels),
    )
    image = Image(wrapped.graph())
    lengths = dict(zip(image.axes, image.shape, strict=True))
    image = image.isel(**{axis: 0 for axis in "tcz" if lengths.get(axis) == 1})
    sheet = memo.geometry
    if sheet is None or sheet.deskewed or not {"z", sheet.skew} <= image.spacing.keys():
        return image
    scan: dict[str, Any] = {
        name: getattr(sheet, name) for name in ("angle", "skew", "reverse", "objective")
    }
    return with_geometry(image, **scan)


def _lies_at(image: Image, spacing: Mapping[str, float], origin: Mapping[str, float]) -> bool:
    """Whether the user has left the layer's calibration as it was."""
    return all(
        math.isclose(image.spacing.get(axis, 0), spacing.get(axis, 0))
        and (axis not in origin or math.isclose(image.origin[axis], origin[axis], abs_tol=1e-9))
        for axis in image.axes
    )
