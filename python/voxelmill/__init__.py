"""GPU image processing for microscopy images of any size.

An array in gives an array out, at once. An `Image` in gives a lazy `Image` out, which is computed
tile by tile when it is saved or turned into an array.

>>> import numpy as np
>>> import voxelmill as vm
>>> vm.median(np.array([[1, 9, 2, 3]], dtype=np.uint16), (0, 1))
array([[1, 2, 3, 3]], dtype=uint16)
"""

import importlib as _importlib

from . import _native

__version__ = _native.VERSION
# Importing typing for this name would slow the command's start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    # The command needs neither NumPy nor the functions, which take longer to import than it runs.
    def _load() -> dict[str, object]:
        if "__all__" in globals():
            return globals()
        public = vars(_importlib.import_module("._public", __name__))
        names = {name: value for name, value in public.items() if name[0] != "_"}
        # A star import must not take the built-in `bin` away.
        globals().update(names, __all__=["__version__", *sorted(names.keys() - {"bin"})])
        return globals()

    def __getattr__(name: str) -> object:
        if (name[:1] != "_" or name == "__all__") and name in _load():
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(_load().keys() - {"_load", "__getattr__", "__dir__"})


del TYPE_CHECKING
