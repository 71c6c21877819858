"""Processing a whole light-sheet experiment."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from numpy.typing import DTypeLike

from . import _native
from ._arguments import PathLike, element_type, path_of, to_json
from ._batch import BatchWatcher, batch_settings
from ._errors import Error

__all__ = ["LatticeError", "LatticeReport", "LatticeStack", "lattice"]


@dataclasses.dataclass(frozen=True)
class LatticeStack:
    """What became of one channel at one time.

    Attributes
    ----------
    name : str
        Its place in the experiment.
    status : {"done", "skipped", "failed", "planned"}
        A stack is skipped if an earlier run made its outputs.
    outputs : list of Path
        Its files.
    background : float or None
        The level that was subtracted.
    error : str or None
        Why it failed.
    """

    name: str
    status: str
    outputs: list[Path]
    background: float | None
    error: str | None


@dataclasses.dataclass(frozen=True)
class LatticeReport:
    """What `lattice` used and did.

    Attributes
    ----------
    channels : list of dict
        Each channel's geometry and PSF, and where they came from.
    stacks : list of LatticeStack
        In the order of their names.
    plans : list of dict
        With ``plan=True``, the fields of a `Plan` for each output of each channel's first stack.
    device : str or None
        The id of the device, if anything was computed.
    seconds : float
        How long it took.
    """

    channels: list[dict[str, Any]]
    stacks: list[LatticeStack] = dataclasses.field(repr=False)
    plans: list[dict[str, Any]]
    device: str | None
    seconds: float


class LatticeError(Error):
    """Some stacks failed, and the rest are done. ``report`` is the `LatticeReport`."""

    report: LatticeReport


def lattice(
    source: PathLike,
    out: PathLike,
    *,
    outputs: str | Iterable[str] = ("coverslip", "mip_z"),
    background: float | Literal["auto"] | None = None,
    psf: PathLike | Mapping[int | str, PathLike] | None = None,
    iterations: int | None = None,
    method: str | None = None,
    psf_skewed: bool | None = None,
    psf_step: float | None = None,
    psf_prepared: bool = False,
    angle: float | None = None,
    step: float | None = None,
    pixel_size: float | None = None,
    skew: Literal["x", "y"] | None = None,
    reverse: bool | None = None,
    objective: bool | None = None,
    settings: PathLike | None = None,
    timepoints: int | slice | str | Iterable[int] | None = None,
    channels: int | str | Iterable[int | str] | None = None,
    rois: PathLike | None = None,
    scene: int | str | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    format: Literal["ome.tif", "tif", "ome.zarr"] = "ome.tif",
    one_store: bool = False,
    stitch: bool = False,
    overlap: float | None = None,
    correct_bleaching: bool = False,
    align_channels: bool = False,
    correct_drift: bool = False,
    compression: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    watch: bool = False,
    idle_timeout: float | None = None,
    plan: bool = False,
    quiet: bool = False,
    client: Any = None,
) -> LatticeReport:
    """Deskew, deconvolve and project every stack of a light-sheet experiment.

    Parameters
    ----------
    source : path
        A Janelia or Monash folder tree, a Zeiss LLS7 CZI, or any stack that `open` reads.
    out : path
        The folder to write to. It gets a folder for each output, with a file for each stack.
    outputs : list of str
        Any of ``skewed``, ``deconvolved`` (still skewed), ``sheared``, ``coverslip``, its maxima
        ``mip_z``, ``mip_y`` and ``mip_x`` (``projections`` is all three), and their ``montage``.
    background : float or "auto", optional
        The level to subtract, which deconvolving needs. ``"auto"`` estimates the camera's offset
        from each channel's first stack.
    psf : path or dict, optional
        A bead, a folder of beads by wavelength, or one for each channel's index, name or
        wavelength. Without it, deconvolving looks in the experiment's ``PSF`` folder.
    iterations, method : optional
        As in `deconvolve`. Either of them, or `psf`, asks for deconvolution.
    psf_skewed, psf_step : optional
        Whether the bead was scanned as the sample was, and the µm between its planes, where its
        file and settings do not tell.
    one_store : bool
        Whether each output is also gathered into one OME-Zarr image of the whole experiment.
    stitch, correct_bleaching, align_channels, correct_drift : bool
        Whether to do these, in this order, to the views from the coverslip, and write the result
        as ``coverslip.ome.zarr``.
    overlap : float, optional
        For `stitch`, as in `open_mosaic`.
    psf_prepared : bool
        Whether to use the whole PSF, without `prepare_psf`.
    angle, step, pixel_size, skew, reverse, objective : optional
        As in `deskew`. They take the place of what the files tell.
    settings : path, optional
        A ``Settings.txt`` to use for every stack.
    timepoints, channels : optional
        A subset: timepoints by number from 0, and channels by index, name or wavelength.
    rois : path, optional
        A Fiji ``.roi`` or ``.zip`` drawn on ``mip_z``. Only those boxes are computed.
    scene, axes : optional
        As in `open`. Every scene is processed by default.
    dtype : dtype, optional
        The outputs' type: by default float32 if deconvolved, and else the input's.
    format, compression : str
        As in `save`.
    overwrite, resume : bool
        Whether to replace outputs, and whether to keep those made with the same options.
    watch : bool
        Whether to go on processing stacks as the microscope finishes them, until Ctrl-C.
    idle_timeout : float, optional
        Stops watching once no file has changed for this many seconds.
    plan : bool
        Whether to stop before any work, with the plans in the report.
    quiet : bool
        Whether to leave out the lines on standard error on what is used and done.
    client : dask.distributed.Client, optional
        Spreads the stacks over its workers, which must see all files under the same paths.

    Raises
    ------
    LatticeError
        If any stack failed, once the others are done.

    Examples
    --------
    >>> vm.lattice("day1", "out", psf={488: "bead.tif"}, background=100)  # doctest: +SKIP
    """
    options = {
        "outputs": _listed(outputs),
        "background": background,
        "psf": _keyed(psf),
        "iterations": iterations,
        "method": method,
        "psf_skewed": psf_skewed,
        "psf_step": psf_step,
        "psf_prepared": psf_prepared,
        "one_store": one_store,
        "stitch": stitch,
        "overlap": overlap,
        "correct_bleaching": correct_bleaching,
        "align_channels": align_channels,
        "correct_drift": correct_drift,
        "angle": angle,
        "step": step,
        "pixel_size": pixel_size,
        "skew": skew,
        "reverse": reverse,
        "objective": objective,
        "settings": None if settings is None else path_of(settings),
        "timepoints": _listed(timepoints),
        "channels": _listed(channels),
        "rois": None if rois is None else path_of(rois),
        "scene": scene,
        "axes": axes,
        "dtype": None if dtype is None else element_type(dtype).name,
        "format": format,
        "compression": compression,
        "overwrite": overwrite,
        "resume": resume,
        "watch": watch,
        "idle_timeout": idle_timeout,
        "plan": plan,
    }
    current = batch_settings(client, plan)
    with contextlib.closing(BatchWatcher(current.progress, quiet)) as observer:
        summary, failures = _native.run_lattice(
            path_of(source), path_of(out), to_json(options), current, observer
        )
    fields = json.loads(summary)
    fields["stacks"] = [
        LatticeStack(**{**stack, "outputs": list(map(Path, stack["outputs"]))})
        for stack in fields["stacks"]
    ]
    report = LatticeReport(**fields)
    if failures is not None:
        error = LatticeError(failures)
        error.report = report
        raise error
    return report


def _listed(items: Any) -> Any:
    if isinstance(items, slice):
        return ":".join("" if n is None else str(n) for n in (items.start, items.stop, items.step))
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else items


def _keyed(psf: Any) -> list[tuple[str | None, str]] | None:
    if isinstance(psf, Mapping):
        return [(str(channel), path_of(path)) for channel, path in psf.items()]
    return None if psf is None else [(None, path_of(psf))]
