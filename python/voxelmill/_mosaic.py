"""Tiles with positions, and stitching them."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import LONGEST, PathLike, path_of, spacing_of, spatial, switch
from ._errors import InputError, warn
from ._image import Image, lazy
from ._operand import Columns
from ._running import watched

__all__ = ["Mosaic", "align_tiles", "estimate_shading", "fuse", "open_mosaic", "stitch"]

_Parts = tuple[list[_native.Graph], list[list[float]], list[str]]


class Mosaic:
    """Tiles, and the position of each one's first voxel.

    Parameters
    ----------
    tiles : sequence of Image or array
        Of one type, with the same axes, channels and spacing. Their sizes may differ.
    positions : array
        A row for each tile: y and x, or z, y and x.
    unit : {"px", "um"}
        That of the positions.

    Attributes
    ----------
    tiles : tuple of Image
        The tiles.
    names : tuple of str
        What messages and tables call them.
    positions : ndarray
        A row for each tile and a column for each of its spatial axes, in `unit`.
    seams : dict of ndarray
        From `align_tiles`, a row for each overlap: its ``first`` and ``second`` tile, ``status``,
        ``correlation``, and in pixels its ``z``, ``y``, ``x``, ``uncertainty`` and ``residual``.
    unmeasured : tuple of int
        The tiles that no seam places.

    Examples
    --------
    >>> mosaic = vm.Mosaic([np.full((1, 3), 2), np.full((1, 3), 6)], [(0, 0), (0, 2)])
    >>> vm.fuse(mosaic).compute().tolist()
    [[2, 2, 4, 6, 6]]
    """

    def __init__(self, tiles: Iterable[Any], positions: ArrayLike, *, unit: str = "px") -> None:
        if not isinstance(tiles, Iterable) or isinstance(tiles, str | Image):
            raise InputError("tiles must be a list of images or arrays. open_mosaic takes a path.")
        if unit not in ("px", "um"):
            raise InputError(f'unit must be "px" or "um", but is {unit!r}.')
        self.tiles = tuple(map(lazy, tiles))
        self.names = tuple(f"tile {index}" for index in range(len(self.tiles)))
        self.unit = unit
        self.seams: Columns = {}
        self.unmeasured = tuple(range(len(self.tiles)))
        self._figure = ""
        self.positions = self._checked(positions)
        self._parts()

    def _checked(self, positions: ArrayLike) -> NDArray[np.float64]:
        axes = spatial(self.tiles[0].axes) if self.tiles else "yx"
        try:
            given = np.array(positions, np.float64)
        except (TypeError, ValueError):
            given = np.zeros(0)
        if axes not in ("yx", "zyx") or given.ndim != 2 or not 2 <= given.shape[1] <= len(axes):
            raise InputError(
                "Tiles need the axes y and x, and positions a row of numbers for each tile: y and "
                f'x, or z, y and x for stacks. The tiles have "{axes}".'
            )
        return np.pad(given, ((0, 0), (len(axes) - given.shape[1], 0)))

    def _parts(self) -> _Parts:
        given = self._checked(self.positions)
        rows = np.pad(given, ((0, 0), (3 - given.shape[1], 0))).tolist()
        graphs, names = [tile._graph for tile in self.tiles], list(self.names)
        return graphs, _native.check_mosaic((graphs, rows, names), self.unit == "um"), names

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the positions for `open_mosaic`: as Fiji's ``.txt``, or BigStitcher's ``.xml``."""
        _native.save_positions(self._parts(), path_of(path), switch("overwrite", overwrite))

    def save_picture(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Draw the seams that `align_tiles` measured into a ``.png`` or ``.svg`` file."""
        if not self._figure:
            raise InputError("This mosaic has no seams yet. Measure them with align_tiles.")
        _native.save_picture(self._figure, path_of(path), switch("overwrite", overwrite))

    def _repr_png_(self) -> bytes | None:
        return _native.draw_png(self._figure) if self._figure else None

    def __repr__(self) -> str:
        count = len(self.tiles)
        return f"<voxelmill.Mosaic of {count} tiles, {count - len(self.unmeasured)} measured>"


def _number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, but is {value!r}.")
    return float(value)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _aligning(channel: Any, max_shift: Any) -> tuple[str | None, float | None]:
    return _text(channel), None if max_shift is None else _number("max_shift", max_shift)


def _mosaic(given: Mosaic | PathLike) -> Mosaic:
    return given if isinstance(given, Mosaic) else open_mosaic(given)


def open_mosaic(
    path: PathLike,
    *,
    grid: tuple[int, int] | None = None,
    overlap: float | None = None,
    snake: bool = False,
    scene: int | str | None = None,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
) -> Mosaic:
    """Find tiles and their positions, in pixels, without reading the tiles.

    Parameters
    ----------
    path : str or path
        A ``TileConfiguration.txt`` or its folder; or a file, folder, pattern or template whose
        scenes or files state stage positions.
    grid : (int, int), optional
        The rows and columns of tiles without positions. They go row by row from the top left.
    overlap : float, optional
        The share by which the tiles of a grid, or with Janelia's names, overlap: 0.1 by default.
    snake : bool
        Whether every other row of the grid runs from right to left.
    scene : int or str, optional
        One of the several mosaics of a CZI or LIF file.
    axes, spacing : optional
        As in `open`, with `spacing` by axis.
    """
    counts = None
    if grid is not None:
        counts = tuple(grid) if isinstance(grid, Iterable) else ()
        if len(counts) != 2 or not all(
            isinstance(n, int | np.integer) and 0 < n < LONGEST for n in counts
        ):
            raise InputError(f"grid must be (rows, columns), but is {grid!r}.")
    share = None if overlap is None else _number("overlap", overlap)
    layout = (counts, share, switch("snake", snake), _text(scene))
    if not isinstance(spacing, Mapping | None):
        raise InputError(f'spacing must be by axis, such as {{"y": 0.1, "x": 0.1}}: {spacing!r}.')
    sizes = spacing_of(spacing, "tzyx") if spacing else []
    graphs, rows, names, notices = _native.open_mosaic(path_of(path), layout, _text(axes), sizes)
    warn(json.loads(notices))
    tiles = [Image(graph) for graph in graphs]
    mosaic = Mosaic(tiles, np.array(rows)[:, -len(spatial(tiles[0].axes)) :])
    mosaic.names = tuple(names)
    return mosaic


def align_tiles(
    mosaic: Mosaic | PathLike, *, channel: int | str | None = None, max_shift: float | None = None
) -> Mosaic:
    """Measure where the tiles lie, to a fraction of a pixel, in their first timepoint.

    Parameters
    ----------
    mosaic : Mosaic or path
        The tiles, where the stage put them.
    channel : int or str, optional
        The channel to go by; by default the sum of all.
    max_shift : float, optional
        The stage's greatest error in pixels; by default a tenth of a tile, and at least 12.

    Returns
    -------
    Mosaic
        The tiles with measured `positions`, and their `seams`. If the seams show that the lens
        distorts, the tiles are lazy images without that distortion.
    """
    given = _mosaic(mosaic)
    found = watched(_native.align_tiles, given._parts(), *_aligning(channel, max_shift))
    graphs, rows, tables, unmeasured, figure = found
    axes, spacing = spatial(given.tiles[0].axes), given.tiles[0].spacing
    scale = [spacing.get(axis, 1) if given.unit == "um" else 1 for axis in axes]
    aligned = Mosaic(map(Image, graphs), np.array(rows)[:, -len(axes) :] * scale, unit=given.unit)
    aligned.names, aligned.unmeasured, aligned._figure = given.names, tuple(unmeasured), figure
    aligned.seams = {name: np.asarray(column) for name, column in tables["seams"].items()}
    return aligned


def estimate_shading(mosaic: Any, *, background: float = 0) -> Image:
    """Estimate a flat field for `correct_flat_field` from aligned tiles or from many planes.

    Parameters
    ----------
    mosaic : Mosaic, path, Image or array
        Tiles of one height and width, whose overlaps are compared. Or an image whose planes along
        ``t`` and ``z`` show different places.
    background : float
        The value that the camera gives without light. Give `correct_flat_field` the same.

    Returns
    -------
    Image
        What an even sample would look like, as float32 with a plane for each channel.
    """
    level = _number("background", background)
    if not isinstance(mosaic, Mosaic | str | os.PathLike):
        return Image(watched(_native.shading_of_planes, lazy(mosaic)._graph, level))
    return Image(watched(_native.estimate_shading, _mosaic(mosaic)._parts(), level))


def fuse(mosaic: Mosaic | PathLike, *, blend: str | None = None, shading: bool = False) -> Image:
    """Join tiles at their positions into one lazy `Image` of their type.

    Parameters
    ----------
    mosaic : Mosaic or path
        The tiles. Where none lies, the result is zero.
    blend : {"smooth", "nearest", "max"}, optional
        In an overlap: a mean that fades from tile to tile, the tile that a voxel lies deepest in,
        or the highest value. By default smooth, and nearest for labels and masks.
    shading : bool
        Whether to estimate the illumination from the overlaps now, and even it out.
    """
    parts = _mosaic(mosaic)._parts()
    return Image(watched(_native.fuse, parts, _text(blend), switch("shading", shading)))


def stitch(
    mosaic: Mosaic | PathLike,
    *,
    channel: int | str | None = None,
    max_shift: float | None = None,
    blend: str | None = None,
    shading: bool = True,
) -> Image:
    """Align tiles, even out their shading, and fuse them into one lazy `Image`.

    Parameters
    ----------
    mosaic : Mosaic or path
        The tiles, or what `open_mosaic` takes.
    channel, max_shift : optional
        As in `align_tiles`.
    blend : {"smooth", "nearest", "max"}, optional
        As in `fuse`. ``"nearest"`` changes no value, and so leaves the shading too.
    shading : bool
        Whether to even out the illumination, where the overlaps show that it is uneven.
    """
    options = (*_aligning(channel, max_shift), _text(blend), switch("shading", shading))
    return Image(watched(_native.stitch, _mosaic(mosaic)._parts(), options))
