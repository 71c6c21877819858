"""Getting images in and out of files."""

import json
import operator
from collections.abc import Mapping
from typing import Any

from . import _native, _running
from ._acquisition import Geometry, Optics, Wavelengths
from ._arguments import LONGEST, PathLike, path_of, spacing_of
from ._errors import InputError, warn
from ._image import Image, lazy

__all__ = ["Geometry", "Optics", "Wavelengths", "levels", "open", "save", "scenes"]


def open(
    path: PathLike,
    *,
    scene: int | str | None = None,
    level: int = 0,
    axes: str | None = None,
    spacing: Any = None,
    squeeze: bool = True,
    incomplete: bool = False,
) -> Image:
    """Open a file as an `Image`, without reading its pixels.

    Parameters
    ----------
    path : str or path
        A microscope's file, a store or an address; or a folder, a pattern or a template such as
        ``"plate/{well}_s{field}_w{c}.tif"``, whose files make one experiment.
    scene : int or str, optional
        Which position or well; needed if there are several. See `scenes`.
    level : int
        Which level of a pyramid, from 0 for the full resolution. See `levels`.
    axes : str, optional
        New labels for the axes that the image would otherwise have: ``"tyx"`` makes a movie of
        what opens as ``zyx``.
    spacing : float, tuple or dict, optional
        Replaces the file's calibration, as in `lazy`.
    squeeze : bool
        Whether ``t``, ``c`` and ``z`` of length one are left out.
    incomplete : bool
        Whether to take the whole timepoints of an acquisition that stopped, or the one file of a
        set whose others are gone.
    """
    if not _is_index(level):
        raise InputError(f"level must be a whole number from 0, but is {level!r}.")
    scene = _scene_of(scene)
    level = operator.index(level)
    if not isinstance(axes, str | None):
        raise InputError(f'axes must be text such as "zyx", but is {axes!r}.')
    path = path_of(path)
    switches = bool(squeeze), bool(incomplete)
    pairs = []
    if spacing is not None:
        found = _native.Graph.axes_of(path, scene, axes, switches)
        pairs = spacing_of(spacing, axes.lower() if axes else found)
    graph, notices = _native.Graph.open(path, scene, level, axes, pairs, switches)
    warn(json.loads(notices))
    return Image(graph)


def _is_index(value: Any) -> bool:
    return not isinstance(value, bool) and hasattr(value, "__index__") and 0 <= value < LONGEST


def _scene_of(scene: Any) -> int | str | None:
    if isinstance(scene, str | None):
        return scene
    if not _is_index(scene):
        raise InputError(f"scene must be a name or an index from 0, but is {scene!r}.")
    return operator.index(scene)


def levels(path: PathLike, *, scene: int | str | None = None) -> int:
    """Count the levels of a file's pyramid. A file without one has one level."""
    return _native.Graph.levels(path_of(path), _scene_of(scene))


def scenes(path: PathLike) -> list[str]:
    """List the names of a file's positions or wells."""
    return _native.scenes(path_of(path))


def save(
    outputs: Mapping[Any, Any],
    *,
    overwrite: bool = False,
    resume: bool = False,
    compression: str | None = None,
    ome_zarr_version: str | None = None,
    client: Any = None,
) -> None:
    """Stream images to files. None appears under its name until all are computed.

    The images are written in one pass, with their common steps computed once.

    Parameters
    ----------
    outputs : dict
        The `Image` or array for each path: ``.ome.zarr`` for OME-Zarr, ``.ome.tif`` for OME-TIFF,
        ``.tif`` for ImageJ, ``.xml`` for BigDataViewer, ``.png`` for a preview,
        ``IMAGE.zarr/labels/NAME`` for the labels of a stored image, and ``PLATE.zarr/B/7/0`` for a
        field of a plate. OME-Zarr also goes to ``s3://``, ``gs://`` and ``az://``.
    overwrite : bool
        Whether existing files may be replaced. A file that is being read never is.
    resume : bool
        Whether to finish OME-Zarr outputs that an earlier run left unfinished. The images must
        come from the same files through the same calls.
    compression : {"none", "blosc", "zstd", "deflate", "lzw"}, optional
        All are lossless. By default OME-Zarr has blosc, or zstd in version 0.4, and TIFF none.
    ome_zarr_version : {"0.5", "0.4"}, optional
        0.5 by default.
    client : dask.distributed.Client, optional
        Computes on its workers, each of which reads its own input and writes its own shards. The
        outputs must be OME-Zarr, and all files must have the same paths on every machine.
    """
    if not isinstance(outputs, Mapping):
        raise InputError('save takes a dict of images by path, such as {"out.ome.tif": image}.')
    if any(isinstance(image, Mapping) for image in outputs.values()):
        raise InputError("save writes images, but got a table. Use vm.save_table(table, path).")
    graphs = [(path_of(path), lazy(image)._graph) for path, image in outputs.items()]
    writing = _running.Writing(overwrite, resume, compression, ome_zarr_version)
    _running.write(graphs, writing, client)
