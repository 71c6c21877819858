"""Light-sheet stacks, as seen from the coverslip."""

from .._errors import InputError
from .._image import Image
from ._calling import Operation, filtering, named
from ._engine import deskew
from ._grids import volume, window
from ._matrices import AffineTransform
from ._transforms import resampled
from ._types import SAME

__all__ = ["deskew_x", "deskew_y"]


def _deskewing(skew: str) -> Operation:
    def body(
        input_image: Image,
        output_image: Image | None = None,
        angle: float = 30,
        voxel_size_x: float = 1.0,
        voxel_size_y: float = 1.0,
        voxel_size_z: float = 1.0,
        scale_factor: float = 1.0,
        *,
        linear_interpolation: bool = True,
    ) -> Image:
        sizes = (voxel_size_x, voxel_size_y, voxel_size_z, scale_factor)
        if not all(each > 0 for each in sizes):
            raise InputError(f"The voxel sizes and scale_factor must be above zero: {sizes}.")
        shape = None if output_image is None else volume(output_image).shape
        if not linear_interpolation:
            transform = getattr(AffineTransform(), f"deskew_{skew}")(angle, *sizes)
            return resampled(volume(input_image), transform, shape, False, True)
        flat = deskew(
            volume(input_image),
            angle=angle,
            step=voxel_size_z,
            pixel_size=voxel_size_x if skew == "x" else voxel_size_y,
            skew=skew,
            reverse=False,
            objective=False,
            dtype="float32",
        )
        if scale_factor != 1:
            flat = resampled(flat, AffineTransform().scale(*[scale_factor] * 3), None, True, True)
        return window(flat, {}, shape, "constant")

    summary = f"""Deskew a stack whose {skew} runs up the light sheet, and turn it to the coverslip.

    `angle` is in degrees, and `voxel_size_z` is the stage's step. ``linear_interpolation=False``
    takes the nearest voxel, as pyclesperanto_prototype does.

    Examples
    --------
    >>> import voxelmill.cle as cle
    >>> cle.deskew_{skew}(np.ones((20, 10, 10)), angle=30, voxel_size_z=2).depth
    5
    """
    return named(f"deskew_{skew}", summary, filtering(SAME)(body))


deskew_x, deskew_y = map(_deskewing, "xy")
