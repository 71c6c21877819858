"""Running a graph into an array or into files, without harming its inputs."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _cluster, _gpu_arrays, _native, _settings
from ._errors import BudgetError, InputError
from ._reports import record_run
from ._sources import library_of
from ._watch import Watcher

_Result = TypeVar("_Result")

_OVERLAP = (
    "out overlaps the input, so tiles would read what others have overwritten. "
    "Use a separate array."
)


def allocate(graph: _native.Graph, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Allocate an array for a graph's result."""
    _native.check_result_fits(graph)
    try:
        return np.empty(shape, dtype)
    except MemoryError as cause:
        raise BudgetError(f"{cause}. Use save to stream the result to a file.") from None


def check_out(graph: _native.Graph, shape: tuple[int, ...], dtype: np.dtype[Any], out: Any) -> None:
    """Refuse an array that cannot take a graph's result."""
    if _gpu_arrays.card_of(out) is not None:
        _check_out_on_card(graph, shape, dtype, out)
        return
    if not (
        isinstance(out, np.ndarray)
        and out.flags.writeable
        and (out.shape, out.dtype.newbyteorder("=")) == (shape, dtype)
        and not _repeats_elements(out)
    ):
        raise InputError(
            f"out must be a writable NumPy array of {shape} {dtype}, or such an array of CuPy's or "
            "PyTorch's on a card that is reached through CUDA."
        )
    arrays = [wrapped.array for wrapped in graph.recipe()[1]]
    target = _mapped_file(out)
    held = [source for array in arrays for source in _sources_of(array)]
    read = [*graph.files(), *(file for array in arrays for file in files_behind(array))]
    if any(isinstance(array, np.ndarray) and np.may_share_memory(out, array) for array in held) or (
        # A store is listed as its folder, and `out` may map a chunk inside that folder.
        target is not None and any(_is_among(place, read) for place in _with_folders(target))
    ):
        raise InputError(_OVERLAP)


def _check_out_on_card(
    graph: _native.Graph, shape: tuple[int, ...], dtype: np.dtype[Any], out: Any
) -> None:
    fits = (tuple(out.shape), _gpu_arrays.dtype_of(out)) == (shape, dtype)
    if not fits or _gpu_arrays.repeats_elements(out) or getattr(out, "requires_grad", False):
        raise InputError(f"out must be an array of {shape} {dtype} that takes no gradient.")
    held = [source for wrapped in graph.recipe()[1] for source in _sources_of(wrapped.array)]
    if any(_gpu_arrays.may_overlap(out, array) for array in held):
        raise InputError(_OVERLAP)


def fill(
    graph: _native.Graph, out: Any, order: Sequence[int] | None = None, *, is_new: bool = False
) -> None:
    """Compute a graph into an array, whose dimensions taken in `order` are the graph's.

    `is_new` says that an array on a GPU was allocated for this result.
    """
    if isinstance(out, np.ndarray):
        record_run(watched(_native.compute, graph, out.transpose(order) if order else out))
    else:
        record_run(watched(_native.compute_tensor, graph, _gpu_arrays.capsule(out, order), is_new))


@dataclasses.dataclass(frozen=True)
class Writing:
    """Choices about how files are written."""

    overwrite: bool
    resume: bool
    compression: str | None
    ome_zarr_version: str | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_switch = name in ("overwrite", "resume")
            if not isinstance(value, bool | np.bool_ if is_switch else str | None):
                expected = "True or False" if is_switch else "text"
                raise InputError(f"{name} must be {expected}, but is {value!r}.")


def write(outputs: list[tuple[str, _native.Graph]], writing: Writing, client: Any = None) -> None:
    """Compute graphs into files, here or on the cluster of `client`."""
    # The engine knows the files that it opened itself, but not those behind others' arrays.
    arrays = [wrapped.array for _, graph in outputs for wrapped in graph.recipe()[1]]
    files = {file for array in arrays for file in files_behind(array)}
    read = [place for file in files for place in _with_folders(file)]
    for path, _ in outputs:
        if _is_among(Path(path), read):
            raise InputError(
                f"{path} is or holds an input, through a memory map or an open array. "
                "Choose another name."
            )
    record_run(watched(_native.save, outputs, writing, client=client))


def watched(function: Callable[..., _Result], *arguments: Any, client: Any = None) -> _Result:
    """Call a native function under the current settings, showing its progress and warnings."""
    settings = _settings.current() if client is None else _cluster.settings(client)
    watcher = Watcher(settings.progress)
    try:
        return function(*arguments, settings, watcher)
    finally:
        watcher.close()


def _repeats_elements(array: NDArray[Any]) -> bool:
    pairs = zip(array.strides, array.shape, strict=True)
    return array.size > 0 and any(stride == 0 and length > 1 for stride, length in pairs)


def _mapped_file(array: Any) -> Path | None:
    while array is not None and not isinstance(array, np.memmap):
        array = getattr(array, "base", None)
    name = getattr(array, "filename", None)
    return Path(name) if name else None


def _with_folders(file: Path) -> list[Path]:
    return [file.resolve(), *file.resolve().parents]


def _sources_of(array: Any) -> list[Any]:
    if library_of(array) != "dask":
        return [array]
    # dask.array.from_array and from_zarr keep their source, or its chunks, under such a name.
    names = ("original", "array-")
    layers = [layer for name, layer in array.dask.layers.items() if name.startswith(names)]
    return [getattr(held, "value", held) for layer in layers for held in layer.values()]


def files_behind(array: Any) -> list[Path]:
    """List the files and folders that another library's array reads, as far as can be told."""
    return [file for source in _sources_of(array) for file in _own_files(source)]


def _own_files(array: Any) -> list[Path]:
    library = library_of(array)
    if library == "zarr":
        root = getattr(array.store, "root", None) or getattr(array.store, "path", None)
        return [Path(root, array.path)] if isinstance(root, str | Path) else []
    if library == "h5py":
        return [Path(array.file.filename)]
    return list(filter(None, [_mapped_file(array)]))


def _is_among(path: Path, files: Sequence[Path | None]) -> bool:
    def is_same(file: Path) -> bool:
        try:
            return path.samefile(file)
        except (OSError, ValueError):
            return False

    return any(map(is_same, filter(None, files)))
