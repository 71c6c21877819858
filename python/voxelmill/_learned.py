"""Learned models, and any other way to segment, over images of any size."""

import dataclasses
import math
import numbers
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._arguments import in_order
from ._errors import InputError
from ._image import Image
from ._map_tiles import TileFunction
from ._networks import Module
from ._operand import Operand
from ._operations import flows_to_labels, normalize, rescale, transpose
from ._sources import to_numpy
from ._types import Sizes
from ._values import stack

__all__ = ["cellpose", "predict", "segment_tiles"]

# The diameter, in pixels, that Cellpose's networks are trained for.
_CELLPOSE_DIAMETER = 30


def _is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def predict(
    model: Any,
    image: Any,
    *,
    normalization: Literal["percentiles", "standard", "none"] = "percentiles",
    percentiles: Sequence[float] | None = None,
    sigmoid: bool = False,
    window: Sizes | None = None,
    overlap: Sizes | None = None,
    axes: str | None = None,
) -> Any:
    """Run a neural network over an image of any size.

    The network's stride and receptive field are measured at once, on noise, so that its windows
    leave no seams. A network that sees all of its window gets a fixed lattice of windows that are
    blended. Either way the result does not depend on the memory.

    Parameters
    ----------
    model : path or torch.nn.Module
        An ONNX file, or a module on any device. It takes a batch of one image with the channels of
        `image`. A network for planes goes through a stack plane by plane.
    image : Image or array
        The input.
    normalization : {"percentiles", "standard", "none"}
        How the image is scaled, by the statistics of each whole timepoint and channel: two
        percentiles to 0 and 1, to zero mean and unit variance, or not at all.
    percentiles : (float, float), optional
        Those two percentiles, by default 1 and 99.8.
    sigmoid : bool
        Turn logits into probabilities.
    window : int, tuple or dict, optional
        The pixels that the network takes at once. By default 512 in a plane and 128 in a volume,
        unless the model states them.
    overlap : int, tuple or dict, optional
        Blend windows that share this many pixels, in place of measuring the network.
    axes : str, optional
        The letter of each dimension of an array; needed for channels, and above three dimensions.

    Returns
    -------
    Image or array
        float32, with the network's outputs along ``c`` if there are several.

    Examples
    --------
    >>> nuclei = vm.predict("unet.onnx", vm.open("slide.ome.zarr"), sigmoid=True)  # doctest: +SKIP
    """
    is_file = isinstance(model, str | os.PathLike)
    if not (is_file or _is_module(model)):
        raise InputError(
            "predict takes the model first, as the path of an ONNX file or a PyTorch module, but "
            f"got {type(model).__name__}."
        )
    operand = Operand(image, axes)
    return operand.apply(
        "predict" if is_file else "predict_module",
        model=str(Path(model).absolute()) if is_file else operand.also(Module(model)),
        normalization=normalization,
        percentiles=percentiles,
        sigmoid=sigmoid,
        window=operand.sizes("window", window),
        overlap=operand.sizes("overlap", overlap),
    )


# Pickles refer to this class by name, so it keeps its name, its module and its fields.
@dataclasses.dataclass(frozen=True, eq=False)
class LabelFunction(TileFunction):
    """A function from a window to its labels, which have no channels."""

    def apply(self, tiles: list[tuple[bytearray, str]], shape: list[int]) -> NDArray[Any]:
        """Call the function on a window. Its axes and the result's are in engine order."""
        engine = in_order(self.over)
        window = np.frombuffer(*tiles[0]).reshape([-1] * ("c" in engine) + shape)
        returned = self.function(
            np.ascontiguousarray(window.transpose(*map(engine.index, self.over)))
        )
        space = self.over.replace("c", "")
        expected = tuple(shape[in_order(space).index(axis)] for axis in space)
        labels = None if isinstance(returned, tuple) else to_numpy(returned, "function's result")
        if labels is None or labels.shape != expected or labels.dtype.kind not in "iu":
            is_array = labels is not None and labels.ndim > 0
            got = f"{labels.shape} {labels.dtype}" if labels is not None and is_array else ""
            raise InputError(
                f"segment_tiles: {self.name} must return integer labels of shape {expected}, but "
                f"returned {got or type(returned).__name__}. Return only the labels, and label a "
                "mask first."
            )
        if labels.min() < 0 or labels.max() >= 2**32:
            raise InputError(
                f"segment_tiles: {self.name} returned labels from {labels.min()} to "
                f"{labels.max()}. Use zero for the background, and numbers that uint32 holds."
            )
        return labels.astype(np.uint32, copy=False).transpose(*map(space.index, in_order(space)))


def segment_tiles(
    function: Callable[[NDArray[Any]], Any],
    image: Any,
    *,
    diameter: Sizes,
    window: Sizes | None = None,
    unit: Literal["px", "um"] = "px",
    concurrent: bool = False,
    key: str | None = None,
    axes: str | None = None,
) -> Any:
    """Segment an image of any size with your own function, and join its labels.

    The function is called on overlapping windows. Each object is taken whole from the window in
    which it lies furthest from an edge. The windows depend on the image's shape, `diameter` and
    `window` alone, so the result is the same with any memory.

    Parameters
    ----------
    function : callable
        From a NumPy array with the spatial axes and any channels, in the image's order, to integer
        labels without channels. An exception ends the run and reaches the caller.
    image : Image or array
        Each timepoint is segmented by itself.
    diameter : float, tuple or dict
        The length of the largest object. Windows share twice that. An object that no window holds
        is joined from its parts, with a `QualityWarning`.
    window : float, tuple or dict, optional
        The length of a window, at least three diameters. By default it is 1024 pixels in a plane
        and 128 in a volume, or six diameters if that is more.
    unit : {"px", "um"}
        The unit of `diameter` and `window`.
    concurrent : bool
        Whether several threads may be in the function at once.
    key : str, optional
        Stands for the function when a run is resumed, as for `map_tiles`.
    axes : str, optional
        The letter of each dimension of an array; needed for channels, and above three dimensions.

    Returns
    -------
    Image or array
        uint32. Labels count from 1 in the order of each object's first voxel.

    Examples
    --------
    >>> from scipy import ndimage
    >>> dots = np.tile(np.pad(np.ones((3, 3)), 1), (10, 10))
    >>> int(vm.segment_tiles(lambda a: ndimage.label(a)[0], dots, diameter=3, window=16).max())
    100
    """
    if not callable(function):
        raise InputError(
            "segment_tiles takes the function first and then the image, but got "
            f"{type(function).__name__} first."
        )
    if not isinstance(key, str | None):
        raise InputError(f"segment_tiles: key must be text, but is {key!r}.")
    operand = Operand(image, axes)
    held = LabelFunction(function, operand.axes.replace("t", ""), np.dtype(np.uint32), key)
    return operand.apply(
        "segment_tiles",
        function=operand.also(held),
        diameter=operand.sizes("diameter", diameter),
        window=operand.sizes("window", window),
        unit=unit,
        concurrent=concurrent,
    )


def cellpose(
    image: Any,
    model: Any,
    *,
    diameter: float | None = None,
    anisotropy: float | None = None,
    threshold: float = 0,
    max_flow_error: float | None = None,
    min_size: int = 15,
    axes: str | None = None,
) -> Any:
    """Segment an image of any size with a model of your own Cellpose 4 installation.

    This is `normalize`, the model's network on Cellpose's own windows, and `flows_to_labels`.
    A stack is segmented in 3D, from its three orthogonal stacks of planes.

    Parameters
    ----------
    image : Image or array
        With up to three channels.
    model : cellpose.models.CellposeModel
        It runs on the device that it is on.
    diameter : float, optional
        The usual diameter of a cell, in pixels along x. The image is rescaled to make that 30.
    anisotropy : float, optional
        For a stack, its spacing along z divided by that along x. By default it is the image's own.
    threshold : float
        Cellpose's ``cellprob_threshold``.
    max_flow_error : float, optional
        Cellpose's ``flow_threshold``, 0.4 by default. It applies to planes only.
    min_size : int
        Objects with fewer voxels are dropped.
    axes : str, optional
        The letter of each dimension of an array; needed for channels, and above three dimensions.

    Returns
    -------
    Image or array
        uint32 labels, without the axis ``c``.

    Examples
    --------
    >>> from cellpose.models import CellposeModel  # doctest: +SKIP
    >>> cells = vm.cellpose(vm.open("slide.ome.zarr"), CellposeModel(gpu=True))  # doctest: +SKIP
    """
    if not (_is_module(getattr(model, "net", None)) and hasattr(model, "eval")):
        raise InputError(
            "cellpose takes the image first and then a cellpose.models.CellposeModel, but got "
            f"{type(model).__name__} as the model."
        )
    if getattr(model.net, "nchan", 3) != 3 or hasattr(model.net, "downsample"):
        raise InputError(
            "cellpose takes the models of Cellpose 4. For an earlier one, pass its eval to "
            "segment_tiles."
        )
    for name, value in (("diameter", diameter), ("anisotropy", anisotropy)):
        if not (value is None or (isinstance(value, numbers.Real) and 0 < value < math.inf)):
            raise InputError(f"cellpose: {name} must be a positive number, but is {value!r}.")
    operand = Operand(image, axes)
    source = operand.image
    lengths = dict(zip(source.axes, source.shape, strict=True))
    if lengths.get("c", 1) > 3 or not {"y", "x"} <= lengths.keys():
        raise InputError(
            "cellpose takes the axes y and x and up to three channels, but the image has the "
            f'shape {source.shape} along "{source.axes}". Select the channels, or correct the axes.'
        )
    scale = _CELLPOSE_DIAMETER / diameter if diameter else 1
    scales = {"y": scale, "x": scale}
    if lengths.get("z", 1) > 1:
        spacing = source.spacing
        own = spacing["z"] / spacing["x"] if {"z", "x"} <= spacing.keys() else 1
        scales["z"] = scale * (anisotropy or own)
    elif anisotropy is not None:
        raise InputError("cellpose: anisotropy is for a stack. Leave it out for a plane.")
    scaled = {axis: max(1, int(lengths[axis] * by)) for axis, by in scales.items()}
    output = _cellpose_output(_resized(normalize(source, 1, 99), scaled), model, "z" in scales)
    labels = flows_to_labels(
        _resized(output, {axis: lengths[axis] for axis in scaled}),
        threshold=threshold,
        max_flow_error=max_flow_error,
        min_size=min_size,
        steps=min(max(int(200 / scale), 1), 10_000),
    )
    return operand.give(labels)


def _resized(image: Image, lengths: dict[str, int]) -> Image:
    scales = {axis: n / image.shape[image.axes.index(axis)] for axis, n in lengths.items()}
    return image if set(scales.values()) == {1} else rescale(image, scales, anti_alias=False)


def _cellpose_output(image: Image, model: Any, is_volume: bool) -> Image:
    """Give the flows and then the logit."""
    window = 256 if getattr(model, "backbone", "sam_vitl") == "sam_vitl" else 384

    def of_planes(planes: Image) -> Image:
        operand = Operand(planes, None)
        output: Image = operand.apply(
            "predict_module",
            model=operand.also(Module(model.net, min_channels=3)),
            normalization="none",
            window={"y": window, "x": window},
            as_cellpose=True,
        )
        return output.isel(c=slice(-3, None))

    def channels(order: str, back: str) -> list[Image]:
        output = transpose(of_planes(transpose(image, order)), back)
        return [output.isel(c=channel) for channel in range(3)]

    if not is_volume:
        return of_planes(image)
    yx, zx, zy = channels("zyx", "zyx"), channels("yzx", "yzx"), channels("xzy", "yxz")
    return stack([zx[0] + zy[0], yx[0] + zy[1], yx[1] + zx[1], yx[2] + zx[2] + zy[2]], "c")
