"""The lazy image."""

import dataclasses
import functools
import json
import math
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _indexing, _native, _reconstructions, _running, _settings
from ._acquisition import Geometry, Optics, Wavelengths
from ._arguments import PathLike, element_type, name_of, path_of, type_named
from ._arithmetic import Arithmetic
from ._errors import InputError
from ._reports import Plan, read_plan
from ._sources import Wrapped

__all__ = ["Image", "lazy", "plan"]

_Out = TypeVar("_Out")


class Image(Arithmetic):
    """A recipe for any region of an image. Nothing is read until it is computed or saved.

    Get one from `open` or `lazy`. Its axes are a subset of ``tczyx``, in that order. Indexing
    with integers and slices gives a lazy `Image`, and so does every operation. It can be pickled:
    arrays are stored by value, and files by path, which must not have changed when it is loaded.
    """

    def __init__(self, graph: _native.Graph) -> None:
        if not isinstance(graph, _native.Graph):
            raise InputError("Make an Image with vm.open(path) or vm.lazy(array).")
        self._graph = graph

    @functools.cached_property
    def _info(self) -> Any:
        return json.loads(self._graph.info())

    @property
    def axes(self) -> str:
        """One letter for each dimension."""
        return self._graph.axes

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._graph.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.axes)

    @property
    def size(self) -> int:
        """The number of voxels."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return type_named(self._graph.dtype)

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
    def wavelengths(self) -> tuple[Wavelengths, ...]:
        """Each channel's excitation and emission in nm, or nothing if the file states none."""
        pairs = [(each["excitation"], each["emission"]) for each in self._info["wavelengths"]]
        return tuple(Wavelengths(*pair) for pair in pairs) if any(map(any, pairs)) else ()

    @property
    def colors(self) -> tuple[str | None, ...]:
        """Each channel's colour as ``#RRGGBB``, or nothing if the file states none."""
        colors = tuple(each.get("color") for each in self._info["wavelengths"])
        return colors if any(colors) else ()

    @property
    def optics(self) -> Optics:
        """The objective, modality and pinhole, as far as they are known."""
        return Optics(**self._info["optics"])

    @property
    def geometry(self) -> Geometry | None:
        """The light-sheet geometry, if known. Slicing, `deskew` and saving keep it."""
        stated = self._info["geometry"]
        return None if stated is None else Geometry(**stated)

    @property
    def is_labels(self) -> bool:
        """Whether values name objects. Such an image is saved as labels, and never averaged."""
        return self._graph.is_labels

    def _apply(self, operation: str, **options: Any) -> "Image":
        return Image(_native.Graph.apply(operation, [self._graph], options))

    def isel(self, **indices: int | slice | str) -> "Image":
        """Index by axis name. A channel may be given by its name.

        Examples
        --------
        >>> image = vm.lazy(np.zeros((4, 2, 30, 40)), axes="tcyx")
        >>> image.isel(t=0, x=slice(10, 20)).shape
        (2, 30, 10)
        """
        lengths = dict(zip(self.axes, self.shape, strict=True))
        selectors = {
            axis: _indexing.selector(axis, index, lengths, self.channels)
            for axis, index in indices.items()
        }
        return self._apply("slice", **selectors)

    def __getitem__(self, key: Any) -> "Image":
        return self.isel(**_indexing.by_axis(key, self.axes))

    def astype(self, dtype: DTypeLike) -> "Image":
        """Change the element type, as `voxelmill.astype` does."""
        return self._apply("astype", dtype=name_of(element_type(dtype)))

    @overload
    def compute(self, out: None = None) -> NDArray[Any]: ...
    @overload
    def compute(self, out: _Out) -> _Out: ...
    def compute(self, out: Any = None) -> Any:
        """Compute the pixels.

        Parameters
        ----------
        out : array, optional
            A writable array of the image's shape and type to fill and return, such as a memory map
            or an array of CuPy's or PyTorch's on a GPU. A failure leaves it partly filled.

        Raises
        ------
        BudgetError
            Before any work, if the result is too large for host memory. Use `save`.
        """
        if out is None:
            out = _running.allocate(self._graph, self.shape, self.dtype)
        else:
            _running.check_out(self._graph, self.shape, self.dtype, out)
        _running.fill(self._graph, out)
        _reconstructions.remember(out, self._graph)
        return out

    def persist(self) -> "Image":
        """Compute the pixels now, and give an equal `Image` that reads them.

        They stay on the device while there is room, and otherwise in host memory or a scratch file.
        A result from files keeps its recipe, so outputs record the steps and a pickle repeats them.
        One from an array is pickled by value.

        Examples
        --------
        >>> smooth = vm.gaussian(vm.lazy(np.eye(9)), 1).persist()
        >>> [int(vm.label(smooth > level).compute().max()) for level in (0.1, 0.9)]
        [1, 0]
        """
        from ._persisted import persist

        kept = persist(self)
        # An array may change, and its recipe would then give other pixels.
        if self._graph.fingerprint() is None:
            return kept
        return Image(kept._graph.as_copy_of(self._graph))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("An Image is lazy, so its pixels cannot be had without a copy.")
        return np.asarray(self.compute(), dtype)

    def save(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        resume: bool = False,
        compression: str | None = None,
        ome_zarr_version: str | None = None,
        client: Any = None,
    ) -> None:
        """Stream the image to a file, with the options of `voxelmill.save`."""
        writing = _running.Writing(overwrite, resume, compression, ome_zarr_version)
        _running.write([(path_of(path), self._graph)], writing, client)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """Give a lazy dask array whose chunks are computed under the settings that hold now."""
        import dask.array
        from dask.base import tokenize

        from ._dask import of_staged, repeats_a_reduction

        settings = dataclasses.replace(_settings.current(), progress=False)
        # A store's chunks can change unseen, and dask would answer with the old ones.
        is_store = any(file.is_dir() for file in self._graph.files())
        fingerprint = None if is_store else self._graph.fingerprint()
        if self._graph.has_stages() or repeats_a_reduction(self, chunks):
            return of_staged(self, chunks, settings, fingerprint)
        return dask.array.from_array(
            _Chunks(self, settings),
            chunks=chunks,
            name=f"voxelmill-{tokenize(fingerprint, settings, chunks)}" if fingerprint else False,
            fancy=False,
            meta=np.empty((0,) * self.ndim, self.dtype),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        text, attachments = self._graph.recipe()
        names = [field.name for field in dataclasses.fields(Wrapped)]
        arrays = [tuple(getattr(each, name) for name in names) for each in attachments]
        return _unpickle, (text, arrays)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An image without axes has no length.")
        return self.shape[0]

    def __bool__(self) -> bool:
        raise InputError(
            "An Image has no truth value. To combine conditions, put each in brackets, as in "
            "(a > 1) & (a < 5). For one answer, compute the image, then use any() or all()."
        )

    def __repr__(self) -> str:
        spacing = f", spacing={self.spacing}" if self.spacing else ""
        return f"<voxelmill.Image {self.shape} {self.dtype}, axes={self.axes!r}{spacing}>"

    def _repr_html_(self) -> str:
        from ._description import describe

        return describe(self)


# Pickles refer to this function by name, so it keeps its name, its module and its arguments.
def _unpickle(text: str, attachments: list[tuple[Any, ...]]) -> Image:
    sources = [Wrapped(*attachment).graph() for attachment in attachments]
    return Image(_native.Graph.of_recipe(text, sources))


class _Chunks:
    """An image that computes whatever dask slices from it."""

    def __init__(self, image: Image, settings: _settings.Settings) -> None:
        self._image = image
        self._settings = settings
        self.shape = image.shape
        self.dtype = image.dtype
        self.ndim = image.ndim

    def __getitem__(self, key: Any) -> NDArray[Any]:
        with _settings.using(**dataclasses.asdict(self._settings)):
            return self._image[key].compute()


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
        µm, or seconds for ``t``: for every spatial axis, in array order, or by name. For an
        xarray array, axes that are left out take theirs from evenly spaced coordinates.
    """
    if not isinstance(array, Image):
        wrapped = Wrapped.of(array, axes, spacing)
        wrapped.refuse_if_picture()
        return Image(wrapped.graph())
    if spacing is not None or axes not in (None, array.axes):
        raise InputError(
            f'This Image already has its spacing and the axes "{array.axes}". '
            "To change them, give them to the vm.open or vm.lazy call that made it."
        )
    return array


def plan(
    image: Image,
    *,
    path: PathLike | None = None,
    compression: str | None = None,
    ome_zarr_version: str | None = None,
) -> Plan:
    """Say where an image would be computed, in how many tiles and with how much memory.

    It reads no pixels, and raises the `BudgetError` or `DeviceError` that the run would. The plan
    is that of `Image.compute`, or with a `path` that of `Image.save`, which may tile differently.
    """
    if path is None and (compression, ome_zarr_version) != (None, None):
        raise InputError("compression and ome_zarr_version are a file's options. Give a path too.")
    file = None if path is None else path_of(path)
    writing = _running.Writing(True, False, compression, ome_zarr_version)
    return read_plan(*_native.plan(lazy(image)._graph, file, writing, _settings.current()))
