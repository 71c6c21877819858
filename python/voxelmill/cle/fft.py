"""Convolution and deconvolution of an image that wraps around, as ``pyclesperanto.fft`` has them.

`voxelmill.deconvolve` is much faster than `deconvolve`, and treats the edges better.
"""

from . import _missing
from ._fft import convolve, deconvolve, smooth_shape

__all__ = ["convolve", "deconvolve", "smooth_shape"]


def __getattr__(name: str) -> object:
    return _missing.stand_in(__name__, name)
