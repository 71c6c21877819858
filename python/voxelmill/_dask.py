"""Operations on dask arrays, as tasks of dask's own graph."""

import dataclasses
import functools
import itertools
import math
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _running, _settings
from ._errors import InputError
from ._image import Image
from ._sources import Wrapped, to_numpy

Index = tuple[int, ...]

# With at most this many chunks, each computes a broadcast reduction itself, in parallel.
_FEW_CHUNKS = 4


def _chunks_in(edges: NDArray[Any], start: int, stop: int) -> list[int]:
    """List the chunks along an axis that hold any of these indices."""
    first = np.searchsorted(edges, start, "right") - 1
    end = np.searchsorted(edges, stop, "left")
    return [chunk for chunk in range(first, end) if edges[chunk] < edges[chunk + 1]]


@dataclasses.dataclass
class _PartialArray:
    """An array of which only some chunks are loaded.

    It has the shape of the whole array, so edge rules need no special case.
    """

    edges: list[NDArray[Any]]
    dtype: np.dtype[Any]
    held: dict[Index, NDArray[Any]]

    @property
    def shape(self) -> Index:
        return tuple(int(edges[-1]) for edges in self.edges)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        piece = np.empty([part.stop - part.start for part in key], self.dtype)
        along = list(zip(self.edges, key, strict=True))
        for index in itertools.product(*(_chunks_in(e, p.start, p.stop) for e, p in along)):
            target = []
            source = []
            for chunk, (edges, part) in zip(index, along, strict=True):
                start = max(part.start, edges[chunk])
                stop = min(part.stop, edges[chunk + 1])
                target.append(slice(start - part.start, stop - part.start))
                source.append(slice(start - edges[chunk], stop - edges[chunk]))
            piece[tuple(target)] = self.held[index][tuple(source)]
        return piece


@dataclasses.dataclass
class _ChunkOperation:
    """What all tasks of one operation share."""

    operate: Callable[[Image], Image]
    described: Wrapped
    edges: list[NDArray[Any]]
    dtype: np.dtype[Any]
    settings: _settings.Settings

    def _checked(self, index: Index, chunk: Any) -> NDArray[Any]:
        """Give a chunk's values. Fail if they do not fit the declared shape and dtype."""
        values = to_numpy(chunk)
        spans = zip(self.edges, index, strict=True)
        shape = tuple(int(edges[n + 1] - edges[n]) for edges, n in spans)
        is_held = self.dtype.kind in "fb" or np.can_cast(values.dtype, self.dtype)
        with np.errstate(invalid="ignore"):
            if values.shape == shape and (is_held or (values.astype(self.dtype) == values).all()):
                return values
        raise InputError(
            f"Chunk {index} of the dask array should be {shape} {self.dtype}, but is "
            f"{values.shape} {values.dtype}. Correct the array's chunks or dtype."
        )

    def chunk(self, index: Index, inputs: list[Index], chunks: Sequence[Any]) -> NDArray[Any]:
        held = {at: self._checked(at, chunk) for at, chunk in zip(inputs, chunks, strict=True)}
        source = dataclasses.replace(
            self.described, array=_PartialArray(self.edges, self.dtype, held)
        )
        result = self.operate(Image(source.graph()))
        axes = source.axes
        spans = zip(axes, self.edges, index, strict=True)
        result = result.isel(**{axis: slice(*edges[n : n + 2]) for axis, edges, n in spans})
        with _settings.using(**dataclasses.asdict(self.settings)):
            return result.compute().transpose([result.axes.index(axis) for axis in axes])


def map_chunks(source: Wrapped, result: Image, name: str, operate: Callable[[Image], Image]) -> Any:
    """Give `result`, which is `operate` of `source` and has its shape, as a dask array.

    Each task depends on just the chunks that its halo reaches, so dask computes each input once.
    """
    import dask.array
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph

    array, axes, described = source.array, source.axes, dataclasses.replace(source, array=None)
    settings = dataclasses.replace(_settings.current(), progress=False)
    edges = [np.cumsum([0, *lengths]) for lengths in array.chunks]
    operation = _ChunkOperation(operate, described, edges, array.dtype, settings)
    facts = dataclasses.astuple(described)
    name = f"{name}-{tokenize(array.name, facts, result._graph.recipe()[0], settings)}"

    def reached(axis: str, edges: NDArray[Any], chunk: int) -> list[int]:
        ranges = result._graph.reach(axis, int(edges[chunk]), int(edges[chunk + 1]))
        return sorted({found for span in ranges for found in _chunks_in(edges, *span)})

    reaches = [
        [reached(axis, along, chunk) for chunk in range(len(along) - 1)]
        for axis, along in zip(axes, edges, strict=True)
    ]
    tasks = {}
    for index in np.ndindex(*array.numblocks):
        inputs = list(itertools.product(*(r[n] for r, n in zip(reaches, index, strict=True))))
        keys = [(array.name, *each) for each in inputs]
        tasks[(name, *index)] = (functools.partial(operation.chunk, index, inputs), keys)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[array])
    meta = np.empty((0,) * array.ndim, result.dtype)
    return dask.array.Array(graph, name, array.chunks, meta=meta)


class _Prepasses:
    """The passes over a whole image that all chunks depend on. They run once, when needed.

    Their results are kept, since an operation that streams the array computes it piece by piece.
    """

    def __init__(
        self,
        image: Image,
        settings: _settings.Settings,
        found: list[bytes] | None = None,
        keeps_broadcasts: bool = False,
    ) -> None:
        self._image = image
        self._settings = settings
        self._found = found
        self._keeps_broadcasts = keeps_broadcasts
        self._lock = threading.Lock()
        self._resolved: Image | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Prepasses, (self._image, self._settings, self._found, self._keeps_broadcasts)

    def _resolve(self) -> Image:
        with self._lock, _settings.using(**dataclasses.asdict(self._settings)):
            if self._resolved is None:
                graph, found = _running.watched(
                    _native.run_prepasses, self._image._graph, self._found, self._keeps_broadcasts
                )
                self._resolved = Image(graph)
                self._found = self._found or found
            return self._resolved

    def run(self) -> "_Prepasses":
        self._resolve()
        return self

    def chunk(self, key: tuple[slice, ...]) -> NDArray[Any]:
        with _settings.using(**dataclasses.asdict(self._settings)):
            return self._resolve()[key].compute()


def repeats_a_reduction(image: Image, chunks: Any) -> bool:
    """Say whether many of these chunks would each compute the same part of a reduction."""
    from dask.array.core import normalize_chunks

    if not (axes := image._graph.broadcast_axes()):
        return False
    along = zip(image.axes, normalize_chunks(chunks, image.shape, dtype=image.dtype), strict=True)
    return math.prod(len(lengths) for axis, lengths in along if axis in axes) > _FEW_CHUNKS


def of_staged(
    image: Image, chunks: Any, settings: _settings.Settings, fingerprint: str | None
) -> Any:
    """Give an image that needs passes over a whole volume as a dask array with one prepass task."""
    import dask.array
    from dask.array.core import normalize_chunks, slices_from_chunks
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph

    chunks = normalize_chunks(chunks, image.shape, dtype=image.dtype)
    token = tokenize(fingerprint or uuid.uuid4().hex, settings)
    prepass = f"voxelmill-prepass-{token}"
    name = f"voxelmill-{tokenize(token, chunks)}"
    pieces = zip(np.ndindex(*map(len, chunks)), slices_from_chunks(chunks), strict=True)
    layers = {
        prepass: {
            prepass: (_Prepasses(image, settings, None, repeats_a_reduction(image, chunks)).run,)
        },
        name: {(name, *index): (_Prepasses.chunk, prepass, key) for index, key in pieces},
    }
    graph = HighLevelGraph(layers, {prepass: set(), name: {prepass}})
    return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * image.ndim, image.dtype))
