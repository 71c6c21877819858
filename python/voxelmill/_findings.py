"""The results of judging a reconstruction, each with its picture."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import PathLike, path_of, switch
from ._operand import Columns

__all__ = ["Drift", "ErrorMap", "Resolution", "Sweep"]


@dataclasses.dataclass(frozen=True, eq=False)
class Pictured:
    """A result that notebooks show as a picture."""

    _figure: str = dataclasses.field(repr=False)

    def save_picture(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Draw the result into a ``.png`` or ``.svg`` file."""
        _native.save_picture(self._figure, path_of(path), switch("overwrite", overwrite))

    def _repr_png_(self) -> bytes:
        return _native.draw_png(self._figure)


@dataclasses.dataclass(frozen=True, eq=False)
class Drift(Pictured):
    """How a sample moved during a movie.

    Attributes
    ----------
    shifts : ndarray
        The (y, x) of each frame relative to the first, in pixels.
    z : ndarray
        The same along z, in planes. It is zero unless the movie has 16 planes or more.
    blocks : dict of ndarray
        What was measured: the middle ``frame`` of each block, its ``y`` and ``x``, and the
        ``correlation`` and ``uncertainty`` (a rough standard error, in pixels) of its surest match
        with another block. Blocks that match no other are left out.
    """

    shifts: NDArray[np.float64]
    blocks: Columns = dataclasses.field(repr=False)
    z: NDArray[np.float64] = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class ErrorMap(Pictured):
    """How well ``alpha * gaussian(reconstruction, sigma) + beta`` explains the raw image.

    Attributes
    ----------
    rsp : float
        Their Pearson correlation; 1 is perfect.
    rse : float
        Their RMS difference, in the units of the raw image.
    sigma, alpha, beta : float
        The fit. ``sigma`` is in pixels of the reconstruction.
    map : Image or array
        The absolute difference at each pixel of the reconstruction, as float32.
    """

    rsp: float
    rse: float
    sigma: float
    alpha: float
    beta: float
    map: Any = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Resolution(Pictured):
    """The period of the finest detail that an image holds.

    Attributes
    ----------
    resolution : float
        In pixels of the image. NaN if there is no figure that describes the specimen.
    resolution_um : float
        The same in µm. NaN if the spacing is unknown.
    reason : str
        Why there is no figure. Empty if there is one.
    curve : dict of ndarray
        ``frequency``, in cycles per pixel, and ``correlation``. `frc` adds ``smoothed``.
        `decorrelation` adds ``sigma``, the blur that was subtracted for that row's curve.
    """

    resolution: float
    resolution_um: float
    curve: Columns = dataclasses.field(repr=False)
    reason: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep(Pictured):
    """The scores of eSRRF's parameters.

    Attributes
    ----------
    radius, sensitivity : float
        The pair with the highest likeness. NaN if none has a resolution.
    reason : str
        Why no pair was chosen. Empty if one was.
    table : dict of ndarray
        A row per pair: ``radius``, ``sensitivity``, ``rsp``, ``rse``, ``resolution`` (in pixels of
        the reconstruction), ``resolution_um``, ``qnr``, ``likeness``, and the ``reason`` if it has
        no resolution.
    """

    radius: float
    sensitivity: float
    table: Columns = dataclasses.field(repr=False)
    reason: str = ""
