"""Affine transforms. Pixel i covers [i, i + 1), and there are zeros around the image."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from .._image import Image
from ._calling import filtering
from ._engine import affine, pad
from ._grids import length, with_ndim
from ._matrices import AffineTransform, inverse_of, matrix_of
from ._types import OWN

__all__ = [
    "affine_transform", "make_anisotropic", "make_isotropic", "rigid_transform", "rotate", "scale",
    "translate",
]  # fmt: skip


def _lengths(shape: Sequence[int]) -> tuple[int, ...]:
    return (1, 1, *shape)[-3:]


def resampled(
    image: Image, transform: Any, shape: Sequence[int] | None, interpolate: bool, resize: bool
) -> Image:
    """Apply a transform. The result has `shape`, or else the image's or one that holds it all."""
    matrix = matrix_of(transform)
    inverse = inverse_of(matrix)
    lengths: Sequence[int] = _lengths(image.shape)
    if resize:
        corners = (
            np.array(list(itertools.product(*[(0, n) for n in lengths[::-1]], [1]))) @ matrix.T
        )
        matrix = matrix.copy()
        matrix[:3, 3] -= corners.min(0)[:3]
        inverse = inverse_of(matrix)
        lengths = [max(int(n + 0.5), 1) for n in np.ptp(corners, axis=0)[2::-1]]
    lengths = lengths if shape is None else _lengths(shape)
    # Indices count from the centre of the first pixel, which is in the padding.
    linear = inverse[2::-1, 2::-1].tolist()
    offset = ((inverse @ [0.5, 0.5, 0.5, 1])[2::-1] + 0.5).tolist()
    stays_in_plane = interpolate or max(map(abs, [*linear[0][1:], offset[0] - 1])) <= 1e-9
    if length(image, "z") == lengths[0] == 1 and stays_in_plane:
        linear = [row[1:] for row in linear[1:]]
        offset = offset[1:]
        lengths = lengths[1:]
    source = with_ndim(image, len(lengths))
    order, dtype = (1, np.float32) if interpolate else (0, None)
    result = affine(
        pad(source, 1), linear, offset=offset, output_shape=lengths, order=order, dtype=dtype
    )
    return with_ndim(result, image.ndim)


def _shape(output: Image | None) -> Sequence[int] | None:
    return None if output is None else output.shape


def _about_centre(image: Image, transform: AffineTransform, centered: bool) -> AffineTransform:
    sizes = _lengths(image.shape)[::-1] if centered else (0, 0, 0)
    return AffineTransform().center(sizes).concatenate(transform).center(sizes, undo=True)


def _turned(image: Image, x: float, y: float, z: float, centered: bool) -> AffineTransform:
    return _about_centre(image, AffineTransform().rotate(0, x).rotate(1, y).rotate(2, z), centered)


@filtering(OWN)
def affine_transform(
    input_image: Image,
    output_image: Image | None = None,
    transform_matrix: Any = None,
    interpolate: bool = False,
    resize: bool = False,
) -> Image:
    """Move the pixels by a matrix or an `AffineTransform`, from input to output positions.

    `interpolate` gives float32, linearly. `resize` makes the result just hold the whole image.
    """
    return resampled(input_image, transform_matrix, _shape(output_image), interpolate, resize)


@filtering(OWN)
def translate(
    input_image: Image,
    output_image: Image | None = None,
    translate_x: float = 0,
    translate_y: float = 0,
    translate_z: float = 0,
    interpolate: bool = False,
) -> Image:
    """Move the image.

    Examples
    --------
    >>> cle.translate([[1, 2, 3]], translate_x=1).tolist()
    [[0, 1, 2]]
    """
    transform = AffineTransform().translate(translate_x, translate_y, translate_z)
    return resampled(input_image, transform, _shape(output_image), interpolate, False)


@filtering(OWN)
def rotate(
    input_image: Image,
    output_image: Image | None = None,
    angle_x: float = 0,
    angle_y: float = 0,
    angle_z: float = 0,
    centered: bool = True,
    interpolate: bool = False,
    resize: bool = False,
) -> Image:
    """Turn by degrees about x, then y, then z."""
    transform = _turned(input_image, angle_x, angle_y, angle_z, centered)
    return resampled(input_image, transform, _shape(output_image), interpolate, resize)


@filtering(OWN)
def rigid_transform(
    input_image: Image,
    output_image: Image | None = None,
    translate_x: float = 0,
    translate_y: float = 0,
    translate_z: float = 0,
    angle_x: float = 0,
    angle_y: float = 0,
    angle_z: float = 0,
    centered: bool = True,
    interpolate: bool = False,
    resize: bool = False,
) -> Image:
    """`rotate`, then `translate`."""
    transform = _turned(input_image, angle_x, angle_y, angle_z, centered)
    transform.translate(translate_x, translate_y, translate_z)
    return resampled(input_image, transform, _shape(output_image), interpolate, resize)


@filtering(OWN)
def scale(
    input_image: Image,
    output_image: Image | None = None,
    factor_x: float = 1,
    factor_y: float = 1,
    factor_z: float = 1,
    centered: bool = True,
    interpolate: bool = False,
    resize: bool = False,
) -> Image:
    """Enlarge or shrink, without smoothing first."""
    scaling = AffineTransform().scale(factor_x, factor_y, factor_z)
    transform = _about_centre(input_image, scaling, centered)
    return resampled(input_image, transform, _shape(output_image), interpolate, resize)


def _respaced(image: Image, old: Sequence[float], new: Sequence[float], interpolate: bool) -> Image:
    if not all(each > 0 for each in (*old, *new)):
        raise InputError(f"Spacings must be above zero, but go from {old} to {new}.")
    factors = np.divide(old, new)[: image.ndim]
    return resampled(image, AffineTransform().scale(*factors), None, interpolate, True)


@filtering(OWN)
def make_isotropic(
    input_image: Image,
    current_spacing_x: float = 1.0,
    current_spacing_y: float = 1.0,
    current_spacing_z: float = 1.0,
    target_spacing: float = -1.0,
    interpolate: bool = True,
) -> Image:
    """Resample to one spacing along all axes: by default the finest of the present ones."""
    old = (current_spacing_x, current_spacing_y, current_spacing_z)
    new = target_spacing if target_spacing > 0 else min(old)
    return _respaced(input_image, old, (new,) * 3, interpolate)


@filtering(OWN)
def make_anisotropic(
    input_image: Image,
    current_spacing: float = -1.0,
    target_spacing_x: float = -1.0,
    target_spacing_y: float = -1.0,
    target_spacing_z: float = -1.0,
    interpolate: bool = True,
) -> Image:
    """Resample from one spacing to one for each axis. All four must be given."""
    new = (target_spacing_x, target_spacing_y, target_spacing_z)
    return _respaced(input_image, (current_spacing,) * 3, new, interpolate)
