"""pyclesperanto's functions, for images of any size.

Change ``import pyclesperanto as cle`` to ``import voxelmill.cle as cle``. Arrays are (z, y, x), and
options are in the order x, y, z. A function takes its images, then an optional output, then its
options. It returns the output, or a new `Array`. ``docs/pyclesperanto.md`` lists what differs.

>>> import voxelmill.cle as cle
>>> mask = cle.threshold_otsu(cle.push([[9, 0, 8, 7], [0, 0, 0, 9]]))
>>> cle.pull(cle.connected_component_labeling(mask))
array([[1, 0, 2, 2],
       [0, 0, 0, 2]], dtype=uint32)
"""

# ruff: noqa: F401, F403
from typing import Any as _Any

from .. import __version__
from .._devices import Device
from . import _missing, fft, transform
from ._arithmetic import *
from ._arrange import *
from ._array import Array
from ._creation import *
from ._derivatives import *
from ._deskew import *
from ._devices import *
from ._display import *
from ._editing import *
from ._expressions import *
from ._filters import *
from ._label_selection import *
from ._label_shapes import *
from ._labelling import *
from ._logic import *
from ._mathematics import *
from ._matrices import *
from ._measurement import *
from ._meshes import *
from ._morphology import *
from ._neighbor_maps import *
from ._neighbor_matrices import *
from ._neighbor_statistics import *
from ._points import *
from ._projections import *
from ._prototype import *
from ._reading import *
from ._reductions import *
from ._thresholds import *
from ._transforms import *

# What scripts annotate their images with.
Image = _Any

# A star import must not shadow the built-ins.
__all__ = [name for name in dir() if name[0] != "_" and name not in ("range", "round", "set")]


def __getattr__(name: str) -> _Any:
    return _missing.stand_in(__name__, name)
