"""The engine's operations, typed for the lazy images that they are given here."""

from collections.abc import Callable
from typing import Any

from .. import _operations, _values
from .._image import Image
from .._sources import Wrapped

_Lazy = Callable[..., Image]

bin: _Lazy = _operations.bin
pad: _Lazy = _operations.pad
stack: _Lazy = _values.stack
transpose: _Lazy = _operations.transpose
convolve: _Lazy = _operations.convolve
sobel: _Lazy = _operations.sobel
gaussian: _Lazy = _operations.gaussian
maximum: _Lazy = _operations.maximum
mean: _Lazy = _operations.mean
median: _Lazy = _operations.median
minimum: _Lazy = _operations.minimum
mode: _Lazy = _operations.mode
variance: _Lazy = _operations.variance
dilate_labels: _Lazy = _operations.dilate_labels
affine: _Lazy = _operations.affine
deskew: _Lazy = _operations.deskew
paint_labels: _Lazy = _operations.paint_labels
relabel: _Lazy = _operations.relabel
label: _Lazy = _operations.label
local_maxima: _Lazy = _operations.local_maxima
masked_voronoi: _Lazy = _operations.masked_voronoi
calculate: _Lazy = _values.calculate
project: _Lazy = _operations.project
where: _Lazy = _values.where


def lazy(array: Any) -> Image:
    """Wrap an array as pyclesperanto takes it: three dimensions are never a colour picture."""
    return Image(Wrapped.of(array, None).graph())
