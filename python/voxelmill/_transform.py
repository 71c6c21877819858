"""The result of registering two images."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import PathLike, path_of, switch
from ._errors import InputError

__all__ = ["Transform", "open_transform"]


class Transform:
    """For each voxel of a fixed image, its place in a moving one. `register` makes it.

    Attributes
    ----------
    matrix : ndarray
        The affine part, from voxels to voxels, with the offset as its last column, as `affine`
        takes it.
    correlation : float
        How alike the images' details are under it, from 0 to 1.
    smallest_jacobian : float
        The least factor by which it changes a volume. At zero it would fold.
    """

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._columns = {axis: np.asarray(table[axis], np.float64) for axis in "zyx"}
        rows = np.stack([column[:6] for column in self._columns.values()], axis=1)
        self._first = 0 if rows[5, 0] else 1
        self.matrix = np.column_stack([rows[1:4], rows[4]])[self._first :, self._first :]
        self.correlation = float(rows[0, 1])
        self.smallest_jacobian = float(rows[0, 2])

    @property
    def inverse(self) -> "Transform":
        """The transform from the moving image to the fixed one."""
        return Transform(_native.invert_transform(list(self._columns.items()))["transform"])

    def map_points(self, points: ArrayLike) -> NDArray[np.float64]:
        """Take voxels of the fixed image to the moving one. Each row is (z, y, x) or (y, x)."""
        try:
            given = np.asarray(points, np.float64)
        except (TypeError, ValueError):
            given = np.zeros(0)
        if given.shape[-1:] != (3 - self._first,):
            axes = ", ".join("zyx"[self._first :])
            raise InputError(f"points must have a row ({axes}) for each, but are {points!r:.80}.")
        rows = np.zeros((*given.shape[:-1], 3))
        rows[..., self._first :] = given
        mapped = _native.map_points(list(self._columns.items()), rows.ravel())
        return mapped.reshape(rows.shape)[..., self._first :]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a ``.tfm`` file, which `open_transform` and ITK read."""
        columns = list(self._columns.items())
        _native.save_transform(columns, path_of(path), switch("overwrite", overwrite))

    def __repr__(self) -> str:
        return f"<voxelmill.Transform with a correlation of {self.correlation:.2f}>"


def open_transform(path: PathLike) -> Transform:
    """Read a transform that `Transform.save` or the command wrote."""
    return Transform(_native.open_transform(path_of(path))["transform"])
