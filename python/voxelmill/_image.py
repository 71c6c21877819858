"""The lazy image, and getting one in and out of files."""

import dataclasses
import json
import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native, _settings
from ._arguments import element_type, path_of, spacing_of, to_json
from ._errors import BudgetError, InputError, InputIndexError, warn
from ._reports import Plan, read_plan, record_run
from ._sources import Wrapped
from ._watch import Watcher

PathLike = str | os.PathLike[str]
_LONGEST = 2**62


class Image:
    """A recipe for any region of an image. Nothing is read until it is computed or saved.

    Get one from `open` or `lazy`. Its axes are a subset of ``tczyx``, in that order. Indexing
    with integers and slices gives a lazy `Image`, and so does every operation. It can be pickled:
    files are stored by path, and arrays by value.
    """

    # NumPy would otherwise compute the whole image to do arithmetic with it.
    __array_ufunc__ = None

    def __init__(self, graph: _native.Graph) -> None:
        if not isinstance(graph, _native.Graph):
            raise InputError("Make an Image with vm.open(path) or vm.lazy(array).")
        self._graph = graph
        self._info = json.loads(graph.info())

    @property
    def axes(self) -> str:
        """One letter for each dimension."""
        return str(self._info["axes"])

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._info["shape"])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return element_type(self._info["dtype"])

    @property
    def spacing(self) -> dict[str, float]:
        """The distance between voxels in µm, or in seconds for ``t``, where it is known."""
        pairs = zip(self.axes, self._info["spacing"], strict=True)
        return {axis: spacing for axis, spacing in pairs if spacing is not None}

    @property
    def origin(self) -> dict[str, float]:
        """The position of the first voxel along each axis that has a spacing. It follows crops."""
        return {axis: self._info["origin"][self.axes.index(axis)] for axis in self.spacing}

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels' names, or none."""
        return tuple(self._info["channels"])

    @property
    def geometry(self) -> None:
        """The light-sheet geometry of raw data. TIFF files and arrays have none."""
        return None

    def _apply(self, operation: str, **options: Any) -> "Image":
        return Image(_native.Graph.apply(operation, [self._graph], to_json(options)))

    def isel(self, **indices: int | slice | str) -> "Image":
        """Index by axis name. A channel may be given by its name.

        Examples
        --------
        >>> image = vm.lazy(np.zeros((4, 2, 30, 40)), axes="tcyx")
        >>> image.isel(t=0, x=slice(10, 20)).shape
        (2, 30, 10)
        """
        selectors = {axis: self._selector(axis, index) for axis, index in indices.items()}
        return self._apply("slice", **selectors)

    def _selector(self, axis: str, index: Any) -> int | list[int | None]:
        if len(axis) != 1 or axis not in self.axes:
            raise InputIndexError(f'The image has no axis {axis!r}. Its axes are "{self.axes}".')
        if axis == "c" and isinstance(index, str):
            if index not in self.channels:
                raise InputIndexError(f"No channel is named {index!r}. Names: {self.channels}.")
            return self.channels.index(index)
        if isinstance(index, slice):
            bounds = [index.start, index.stop, index.step]
            return [None if bound is None else _integer(bound) for bound in bounds]
        position, length = _integer(index), self.shape[self.axes.index(axis)]
        if not -length <= position < length:
            raise InputIndexError(
                f"Index {index} is outside axis {axis}, which has length {length}."
            )
        return position

    def __getitem__(self, key: Any) -> "Image":
        indices = list(key) if isinstance(key, tuple) else [key]
        ellipses = [place for place, index in enumerate(indices) if index is Ellipsis]
        if len(ellipses) > 1 or len(indices) - len(ellipses) > self.ndim:
            raise InputIndexError(f'There are too many indices for the axes "{self.axes}".')
        for place in ellipses:
            indices[place : place + 1] = [slice(None)] * (self.ndim - len(indices) + 1)
        return self.isel(**dict(zip(self.axes, indices, strict=False)))

    def astype(self, dtype: DTypeLike) -> "Image":
        """Change the element type, as `voxelmill.astype` does."""
        return self._apply("astype", dtype=element_type(dtype).name)

    def compute(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Compute the pixels.

        Parameters
        ----------
        out : ndarray, optional
            A writable array of the image's shape and type to fill, such as a memory map. If the
            call fails, it is left partly filled.

        Raises
        ------
        BudgetError
            Before any work, if the result is too large for host memory. Use `save`.
        """
        if out is None:
            out = self._allocate(self.shape)
        else:
            self._check_out(out)
        self._fill(out)
        return out

    def _allocate(self, shape: tuple[int, ...]) -> NDArray[Any]:
        _native.check_result_fits(self._graph)
        try:
            return np.empty(shape, self.dtype)
        except MemoryError as cause:
            raise BudgetError(f"{cause}. Use save to stream the result to a file.") from None

    def _fill(self, out: NDArray[Any]) -> None:
        _run(_native.compute, self._graph, out)

    def _check_out(self, out: Any) -> None:
        if not (
            isinstance(out, np.ndarray)
            and out.flags.writeable
            and (out.shape, out.dtype.newbyteorder("=")) == (self.shape, self.dtype)
            and not _repeats_elements(out)
        ):
            raise InputError(f"out must be a writable NumPy array of {self.shape} {self.dtype}.")
        arrays = [wrapped.array for wrapped in self._graph.recipe()[1]]
        arrays = [array for array in arrays if isinstance(array, np.ndarray)]
        files = [*self._graph.files(), *filter(None, map(_mapped_file, arrays))]
        target = _mapped_file(out)
        if any(np.may_share_memory(out, array) for array in arrays) or (
            target is not None and any(file.exists() and target.samefile(file) for file in files)
        ):
            raise InputError(
                "out overlaps the input, so tiles would read what others have overwritten. "
                "Use a separate array."
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("An Image is lazy, so its pixels cannot be had without a copy.")
        return np.asarray(self.compute(), dtype)

    def save(
        self, path: PathLike, *, overwrite: bool = False, compression: str | None = None
    ) -> None:
        """Stream the image to a file, with the options of `voxelmill.save`."""
        save({path_of(path): self}, overwrite=overwrite, compression=compression)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """Give a lazy dask array whose chunks are computed under the settings that hold now."""
        import dask.array
        from dask.base import tokenize

        settings = dataclasses.replace(_settings.current(), progress=False)
        fingerprint = self._graph.fingerprint()
        return dask.array.from_array(
            _Chunks(self, settings),
            chunks=chunks,
            name=f"voxelmill-{tokenize(fingerprint, settings, chunks)}" if fingerprint else False,
            fancy=False,
            meta=np.empty((0,) * self.ndim, self.dtype),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        text, attachments = self._graph.recipe()
        return _unpickle, (text, [(each.array, each.axes, each.spacing) for each in attachments])

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An image without axes has no length.")
        return self.shape[0]

    def __bool__(self) -> bool:
        raise InputError("An Image has no truth value. Compute it, then use any() or all().")

    def __repr__(self) -> str:
        spacing = f", spacing={self.spacing}" if self.spacing else ""
        return f"<voxelmill.Image {self.shape} {self.dtype}, axes={self.axes!r}{spacing}>"


# Pickles refer to this function by name, so it keeps its name, its module and its arguments.
def _unpickle(text: str, attachments: list[tuple[Any, str, list[tuple[str, float]]]]) -> Image:
    sources = [Wrapped(*attachment).graph() for attachment in attachments]
    return Image(_native.Graph.of_recipe(text, sources))


class _Chunks:
    """An image that computes whatever dask slices from it."""

    def __init__(self, image: Image, settings: _settings.Settings) -> None:
        self._image, self._settings = image, settings
        self.shape, self.dtype, self.ndim = image.shape, image.dtype, image.ndim

    def __getitem__(self, key: Any) -> NDArray[Any]:
        with _settings.using(**dataclasses.asdict(self._settings)):
            return self._image[key].compute()


def _integer(index: Any) -> int:
    if isinstance(index, bool | np.bool_) or not hasattr(index, "__index__") or np.ndim(index):
        raise InputIndexError(
            f"An Image takes integers, slices and ... as indices, but not {type(index).__name__}. "
            "Compute it first."
        )
    return max(-_LONGEST, min(operator.index(index), _LONGEST))


def _repeats_elements(array: NDArray[Any]) -> bool:
    pairs = zip(array.strides, array.shape, strict=True)
    return array.size > 0 and any(stride == 0 and length > 1 for stride, length in pairs)


def _mapped_file(array: Any) -> Path | None:
    while array is not None and not isinstance(array, np.memmap):
        array = getattr(array, "base", None)
    name = getattr(array, "filename", None)
    return Path(name) if name and Path(name).exists() else None


def _run(function: Any, *arguments: Any) -> None:
    settings = _settings.current()
    watcher = Watcher(settings.progress)
    try:
        record_run(function(*arguments, settings, watcher))
    finally:
        watcher.close()


def lazy(array: Any, *, axes: str | None = None, spacing: Any = None) -> Image:
    """Wrap an array as an `Image`, without reading or copying it.

    Parameters
    ----------
    array
        A NumPy, memory-mapped, zarr, h5py or dask array, or anything with ``shape``, ``dtype``
        and slicing. It is read when the image is computed, perhaps from several threads.
    axes : str, optional
        One of ``tczyx`` for each dimension, in any order; needed above three dimensions. The
        `Image` has them in the order ``tczyx``.
    spacing : float, tuple or dict, optional
        µm, or seconds for ``t``: for every spatial axis, in array order, or by name.
    """
    if not isinstance(array, Image):
        return Image(Wrapped.of(array, axes, spacing).graph())
    if spacing is not None or axes not in (None, array.axes):
        raise InputError(
            f'This Image already has its spacing and the axes "{array.axes}". '
            "To change them, give them to the vm.open or vm.lazy call that made it."
        )
    return array


def open(
    path: PathLike,
    *,
    scene: int | str | None = None,
    axes: str | None = None,
    spacing: Any = None,
    squeeze: bool = True,
) -> Image:
    """Open a TIFF, BigTIFF, ImageJ or OME-TIFF file as an `Image`, without reading its pixels.

    Parameters
    ----------
    path : str or path
        The file.
    scene : int or str, optional
        Which position or well; needed if there are several. See `scenes`.
    axes : str, optional
        New labels for the axes that the image would otherwise have: ``"tyx"`` makes a movie of
        what opens as ``zyx``.
    spacing : float, tuple or dict, optional
        Replaces the file's calibration, as in `lazy`.
    squeeze : bool
        Whether ``t``, ``c`` and ``z`` of length one are left out.
    """
    if not isinstance(scene, str | None):
        if isinstance(scene, bool) or not hasattr(scene, "__index__") or not 0 <= scene < _LONGEST:
            raise InputError(f"scene must be a name or an index from 0, but is {scene!r}.")
        scene = operator.index(scene)
    if not isinstance(axes, str | None):
        raise InputError(f'axes must be text such as "zyx", but is {axes!r}.')
    path, squeeze = path_of(path), bool(squeeze)
    graph, notices = _native.Graph.open(path, scene, axes, [], squeeze)
    if spacing is not None:
        pairs = spacing_of(spacing, axes.lower() if axes else Image(graph).axes)
        graph, notices = _native.Graph.open(path, scene, axes, pairs, squeeze)
    warn(json.loads(notices))
    return Image(graph)


def scenes(path: PathLike) -> list[str]:
    """List the names of a file's positions or wells."""
    return _native.scenes(path_of(path))


def save(
    outputs: Mapping[Any, Any], *, overwrite: bool = False, compression: str | None = None
) -> None:
    """Stream images to files. Each file appears under its name only when all are complete.

    Images of one shape are written in one pass, with their common steps computed once.

    Parameters
    ----------
    outputs : dict
        The `Image` or array for each path: ``.ome.tif`` for OME-TIFF, ``.tif`` for ImageJ.
    overwrite : bool
        Whether existing files may be replaced. A file that is being read never is.
    compression : {None, "zstd", "deflate", "lzw"}
        All are lossless.
    """
    if not isinstance(outputs, Mapping):
        raise InputError('save takes a dict of images by path, such as {"out.ome.tif": image}.')
    if not isinstance(compression, str | None):
        raise InputError(f'compression must be a name such as "zstd", but is {compression!r}.')
    graphs = [(path_of(path), lazy(image)._graph) for path, image in outputs.items()]
    _run(_native.save, graphs, bool(overwrite), compression)


def plan(image: Image) -> Plan:
    """Say where an image would be computed, in how many tiles and with how much memory.

    It reads no pixels, and raises the `BudgetError` or `DeviceError` that the run would.
    """
    return read_plan(*_native.plan(lazy(image)._graph, _settings.current()))
