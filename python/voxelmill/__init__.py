"""GPU image processing for microscopy images of any size.

An array in gives an array out, at once. An `Image` in gives a lazy `Image` out, which is computed
tile by tile when it is saved or turned into an array.

>>> import numpy as np
>>> import voxelmill as vm
>>> vm.median(np.array([[1, 9, 2, 3]], dtype=np.uint16), (0, 1))
array([[1, 2, 3, 3]], dtype=uint16)
"""

from ._devices import Device, devices, release
from ._errors import (
    AxesWarning,
    BudgetError,
    ClippingWarning,
    DeviceError,
    Error,
    FallbackWarning,
    FileError,
    InputError,
    OverheadWarning,
    Warning,
)
from ._files import open, save, scenes
from ._filters import gaussian, maximum, median, minimum, percentile
from ._image import Image, lazy, plan
from ._native import VERSION as __version__
from ._reports import Plan, Run, last_run
from ._settings import configure, using
from ._values import astype, project

__all__ = [
    "AxesWarning",
    "BudgetError",
    "ClippingWarning",
    "Device",
    "DeviceError",
    "Error",
    "FallbackWarning",
    "FileError",
    "Image",
    "InputError",
    "OverheadWarning",
    "Plan",
    "Run",
    "Warning",
    "__version__",
    "astype",
    "configure",
    "devices",
    "gaussian",
    "last_run",
    "lazy",
    "maximum",
    "median",
    "minimum",
    "open",
    "percentile",
    "plan",
    "project",
    "release",
    "save",
    "scenes",
    "using",
]
