"""Affine maps from input to output positions, as 4×4 matrices on (x, y, z, 1)."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._errors import InputError
from ._grids import letter

__all__ = ["AffineTransform", "AffineTransform3D"]

_IDENTITY = np.eye(4)


def matrix_of(given: Any) -> NDArray[np.float64]:
    """Give the 4×4 matrix for 16 numbers, a plane's 9, or a transform of scikit-image's."""
    if isinstance(given, AffineTransform):
        return given._matrix
    entries = np.asarray(np.eye(4) if given is None else getattr(given, "params", given))
    if entries.dtype.kind not in "iuf" or entries.size not in (9, 16):
        raise InputError(f"A transform is a 3×3 or 4×4 matrix of numbers, but this is {given!r}.")
    if entries.size == 16:
        matrix = entries.reshape(4, 4).astype(np.float64)
    else:
        matrix = np.eye(4)
        matrix[np.ix_([0, 1, 3], [0, 1, 3])] = entries.reshape(3, 3)
    *zeros, one = matrix[3].tolist()
    if not (all(abs(each) <= 1e-8 for each in zeros) and abs(one - 1) <= 1e-5):
        raise InputError(f"An affine matrix ends in the row 0, 0, 0, 1, but this in {matrix[3]}.")
    return matrix


def inverse_of(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Invert a matrix, or say that it flattens the image."""
    with contextlib.suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(matrix)
        # This estimates the condition number, and is NaN for a matrix that is not finite.
        condition = float(abs(matrix[:3, :3]).max()) * float(abs(inverse[:3, :3]).max())
        if condition < 1e15 and math.isfinite(inverse.sum()):
            return inverse.astype(np.float64)
    raise InputError("The transform has no inverse. Check for a factor of zero or for NaN.")


class AffineTransform:
    """A map that is built step by step. Each method adds a step, and returns the map.

    A step applies after the earlier ones, except a shear, which applies before them.

    Examples
    --------
    >>> moved = cle.AffineTransform().scale(2, 1, 1).translate(1, 0, 0)
    >>> cle.affine_transform([[5, 6, 7, 8]], transform_matrix=moved).tolist()
    [[0, 5, 5, 6]]
    """

    def __init__(self, matrix: Any = None) -> None:
        self._matrix: NDArray[np.float64] = (
            _IDENTITY if matrix is None else matrix_of(matrix)
        ).copy()

    def _then(self, entries: dict[tuple[int, int], float]) -> "AffineTransform":
        step = _IDENTITY.copy()
        for place, entry in entries.items():
            step[place] = entry
        self._matrix = step @ self._matrix
        return self

    def concatenate(self, transform: Any) -> "AffineTransform":
        """Add another transform."""
        self._matrix = matrix_of(transform) @ self._matrix
        return self

    def scale(
        self, scale_x: float = 1, scale_y: float = 1, scale_z: float = 1
    ) -> "AffineTransform":
        """Scale about the origin."""
        return self._then({(0, 0): scale_x, (1, 1): scale_y, (2, 2): scale_z})

    def translate(
        self, translate_x: float = 0, translate_y: float = 0, translate_z: float = 0
    ) -> "AffineTransform":
        """Move."""
        return self._then({(0, 3): translate_x, (1, 3): translate_y, (2, 3): translate_z})

    def center(self, shape: Sequence[int], undo: bool = False) -> "AffineTransform":
        """Move the centre of an image of this width, height and depth to the origin, or back."""
        return self.translate(*(n / 2 if undo else -n / 2 for n in shape))

    def rotate(self, axis: int = 2, angle_deg: float = 0) -> "AffineTransform":
        """Turn right-handedly about x (0), y (1) or z (2)."""
        a = ("xyz".index(letter(axis)) + 1) % 3
        b = (int(axis) + 2) % 3
        cos = math.cos(math.radians(angle_deg))
        sin = math.sin(math.radians(angle_deg))
        return self._then({(a, a): cos, (a, b): -sin, (b, a): sin, (b, b): cos})

    def rotate_around_x_axis(self, angle_deg: float) -> "AffineTransform":
        """Turn y towards z."""
        return self.rotate(0, angle_deg)

    def rotate_around_y_axis(self, angle_deg: float) -> "AffineTransform":
        """Turn z towards x."""
        return self.rotate(1, angle_deg)

    def rotate_around_z_axis(self, angle_deg: float) -> "AffineTransform":
        """Turn x towards y."""
        return self.rotate(2, angle_deg)

    def _shear(self, a: int, b: int, first: float, second: float) -> "AffineTransform":
        slopes = [math.tan(math.radians(angle)) for angle in (first, second)]
        shear = AffineTransform()._then({(a, b): slopes[0], (b, a): slopes[1]})
        self._matrix = self._matrix @ shear._matrix
        return self

    def shear_in_x_plane(self, shear_y_deg: float = 0, shear_z_deg: float = 0) -> "AffineTransform":
        """Shear y by z, and z by y."""
        return self._shear(1, 2, shear_y_deg, shear_z_deg)

    def shear_in_y_plane(self, shear_x_deg: float = 0, shear_z_deg: float = 0) -> "AffineTransform":
        """Shear x by z, and z by x."""
        return self._shear(0, 2, shear_x_deg, shear_z_deg)

    def shear_in_z_plane(self, shear_x_deg: float = 0, shear_y_deg: float = 0) -> "AffineTransform":
        """Shear x by y, and y by x."""
        return self._shear(0, 1, shear_x_deg, shear_y_deg)

    def _deskew(self, axis: int, angle: float, pitch: float, factor: float) -> "AffineTransform":
        cos = math.cos(math.radians(angle))
        sin = math.sin(math.radians(angle))
        self._then({(axis, axis): cos, (axis, 2): pitch, (2, axis): -sin, (2, 2): 0})
        return self.scale(factor, factor, factor)

    def deskew_x(
        self,
        angle_deg: float,
        voxel_size_x: float,
        voxel_size_y: float,
        voxel_size_z: float,
        scale_factor: float,
    ) -> "AffineTransform":
        """Add the map of `voxelmill.cle.deskew_x`."""
        return self._deskew(0, angle_deg, voxel_size_z / voxel_size_x, scale_factor)

    def deskew_y(
        self,
        angle_deg: float,
        voxel_size_x: float,
        voxel_size_y: float,
        voxel_size_z: float,
        scale_factor: float,
    ) -> "AffineTransform":
        """Add the map of `voxelmill.cle.deskew_y`."""
        return self._deskew(1, angle_deg, voxel_size_z / voxel_size_y, scale_factor)

    def copy(self) -> "AffineTransform":
        """Give an equal transform."""
        return type(self)(self)

    def inverse(self) -> "AffineTransform":
        """Give the transform that undoes this one."""
        return type(self)(inverse_of(self._matrix))

    def get_matrix(self) -> NDArray[np.float32]:
        """Give the matrix."""
        return self._matrix.astype(np.float32)

    def get_inverse(self) -> NDArray[np.float32]:
        """Give the matrix's inverse."""
        return self.inverse().get_matrix()

    def get_transpose(self) -> NDArray[np.float32]:
        """Give the matrix's transpose."""
        return self.get_matrix().T

    def get_inverse_transpose(self) -> NDArray[np.float32]:
        """Give the transpose of the matrix's inverse."""
        return self.get_inverse().T

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.get_matrix(), dtype)

    def __getitem__(self, key: Any) -> Any:
        return self.get_matrix()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._matrix[key] = value


class AffineTransform3D(AffineTransform):
    """pyclesperanto_prototype's transform, whose `center` takes a shape in array order."""

    def center(self, shape: Sequence[int], undo: bool = False) -> AffineTransform:
        """Move the centre of an array of this shape to the origin, or back."""
        return super().center(shape[::-1], undo)

    def rotate(self, axis: int = 2, angle_in_degrees: float = 0) -> AffineTransform:
        """Turn right-handedly about x (0), y (1) or z (2)."""
        return super().rotate(axis, angle_in_degrees)
