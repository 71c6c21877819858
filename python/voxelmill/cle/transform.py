"""Affine transforms, under the names that ``pyclesperanto.transform`` has."""

from . import _missing
from ._matrices import AffineTransform
from ._transforms import affine_transform

__all__ = ["AffineTransform", "affine_transform"]


def __getattr__(name: str) -> object:
    return _missing.stand_in(__name__, name)
