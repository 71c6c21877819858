"""Running a pipeline file on many images."""

import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from . import _cluster, _native
from ._arguments import PathLike, path_of
from ._errors import Error, InputError
from ._settings import Settings
from ._watch import Watcher

__all__ = ["BatchError", "BatchInput", "BatchReport", "run"]


@dataclasses.dataclass(frozen=True)
class BatchInput:
    """What became of one input of `run`.

    Attributes
    ----------
    name : str
        Its path, and its scene if the file has several.
    status : {"done", "skipped", "failed", "planned"}
        An input is skipped if an earlier run made its outputs.
    outputs : list of Path
        Its own files.
    error : str or None
        Why it failed.
    """

    name: str
    status: Literal["done", "skipped", "failed", "planned"]
    outputs: list[Path]
    error: str | None


@dataclasses.dataclass(frozen=True)
class BatchReport:
    """What `run` did.

    Attributes
    ----------
    inputs : list of BatchInput
        In the order in which they were given or found.
    tables : list of Path
        The tables that gather the rows of all inputs.
    plans : list of dict
        With ``plan=True``, the ``output`` and the fields of a `Plan` for each image.
    device : str or None
        The id of the device, if anything was computed.
    seconds : float
        How long it took.
    """

    inputs: list[BatchInput] = dataclasses.field(repr=False)
    tables: list[Path]
    plans: list[dict[str, Any]]
    device: str | None
    seconds: float


class BatchError(Error):
    """Some inputs failed, and the rest are done. ``report`` is the `BatchReport`."""

    report: BatchReport


@dataclasses.dataclass(frozen=True)
class _BatchOptions:
    reading: list[tuple[str, str]]
    as_one: bool
    overwrite: bool
    resume: bool
    compression: str | None
    ome_zarr_version: str | None
    plan: bool
    watch: bool
    idle_timeout: float | None


class BatchWatcher(Watcher):
    """Also prints a batch's lines on what is used and done."""

    def __init__(self, progress: bool | None, quiet: bool) -> None:
        super().__init__(progress)
        self._quiet = quiet

    def status(self, text: str) -> None:
        """Print a line on what is used or done."""
        if not self._quiet:
            self.close()
            with contextlib.suppress(OSError, ValueError):
                print(text, file=sys.stderr)


def batch_settings(client: Any, plan: bool) -> Settings:
    """Give the current settings, with the cluster of `client` if there is one."""
    if plan and client is not None:
        raise InputError(
            "A plan is for one machine. Leave out client, and ask on one like a worker."
        )
    return _cluster.settings(client)


def run(
    pipeline: PathLike,
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    scene: int | str | None = None,
    level: int | None = None,
    incomplete: bool | None = None,
    as_one: bool = False,
    compression: str | None = None,
    ome_zarr_version: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    watch: bool = False,
    idle_timeout: float | None = None,
    plan: bool = False,
    quiet: bool = False,
    client: Any = None,
) -> BatchReport:
    """Run the steps of a pipeline file on each image, as ``voxelmill run`` does.

    Every input is checked first. Then several are read, computed and written at a time.

    Parameters
    ----------
    pipeline : path
        The pipeline file, in TOML.
    inputs : path or list of paths
        Images, or patterns of them. Each scene of each file is an input of its own.
    out : path
        The folder for the outputs.
    axes, spacing, scene, level, incomplete : optional
        As in `open`, with `spacing` by axis. Each replaces that key of the file's ``[input]``.
    as_one : bool
        Whether the files of each pattern are one image.
    compression, ome_zarr_version : str, optional
        As in `save`.
    overwrite, resume : bool
        Whether to replace outputs, and whether to keep those made from the same inputs and steps.
    watch : bool
        Whether to go on processing files as they are finished, until Ctrl-C. The inputs are then
        folders or patterns.
    idle_timeout : float, optional
        Stops watching once no file has changed for this many seconds.
    plan : bool
        Whether to stop before any work, with the plans in the report.
    quiet : bool
        Whether to leave out the lines on standard error on what is done.
    client : dask.distributed.Client, optional
        Computes on its workers, which must see all files under the same paths.

    Raises
    ------
    BatchError
        If any input failed, once the others and the gathered tables are written.

    Examples
    --------
    >>> vm.run("nuclei.toml", "plate/*.czi", "results", resume=True)  # doctest: +SKIP
    """
    is_one = isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable)
    given: Any = [inputs] if is_one else inputs
    if not isinstance(spacing, Mapping | None):
        raise InputError(
            f'spacing must be by axis, as in {{"y": 0.1, "x": 0.1}}, but is {spacing!r}.'
        )
    sizes = ",".join(f"{axis}={size}" for axis, size in (spacing or {}).items()) or None
    reading = {
        "axes": axes,
        "spacing": sizes,
        "scene": scene,
        "level": level,
        "incomplete": incomplete,
    }
    try:
        seconds = None if idle_timeout is None else float(idle_timeout)
    except (TypeError, ValueError):
        raise InputError(f"idle_timeout must be seconds, but is {idle_timeout!r}.") from None
    options = _BatchOptions(
        reading=[(key, str(value)) for key, value in reading.items() if value is not None],
        as_one=_switch("as_one", as_one),
        overwrite=_switch("overwrite", overwrite),
        resume=_switch("resume", resume),
        compression=None if compression is None else str(compression),
        ome_zarr_version=None if ome_zarr_version is None else str(ome_zarr_version),
        plan=_switch("plan", plan),
        watch=_switch("watch", watch),
        idle_timeout=seconds,
    )
    paths = [path_of(path) for path in given]
    current = batch_settings(client, plan)
    with contextlib.closing(BatchWatcher(current.progress, quiet)) as watcher:
        summary, failures = _native.run_pipeline(
            path_of(pipeline), paths, path_of(out), options, current, watcher
        )
    fields = json.loads(summary)
    fields["tables"] = list(map(Path, fields["tables"]))
    fields["inputs"] = [
        BatchInput(**{**each, "outputs": list(map(Path, each["outputs"]))})
        for each in fields["inputs"]
    ]
    report = BatchReport(**fields)
    if failures is not None:
        error = BatchError(failures)
        error.report = report
        raise error
    return report


def _switch(name: str, value: Any) -> bool:
    # Text such as "no" would count as true, and replace files.
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)
