"""What a file says about how its image was taken."""

import dataclasses
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Geometry:
    """How a light-sheet stack was acquired.

    Attributes
    ----------
    angle : float
        Degrees between the sheet and the coverslip.
    step : float
        µm that the stage or objective moves between planes.
    skew : {"x", "y"}
        The camera axis that runs up the sheet.
    reverse : bool
        Whether the planes were taken in the opposite order.
    objective : bool
        Whether the objective moved in place of the sample, so that the planes have no shear.
    deskewed : bool
        Whether `deskew` is done. The other fields then tell how the raw data was taken.
    """

    angle: float
    step: float
    skew: str
    reverse: bool = False
    objective: bool = False
    deskewed: bool = False


class Wavelengths(NamedTuple):
    """A channel's wavelengths in nm. One that is not known is ``None``."""

    excitation: float | None
    emission: float | None


@dataclasses.dataclass(frozen=True)
class Optics:
    """What is known of the microscope. A fact that is not known is ``None``.

    Attributes
    ----------
    na : float
        The detection objective's numerical aperture.
    immersion_index, sample_index : float
        The refractive indices of the immersion medium and of the sample.
    modality : {"widefield", "confocal", "light_sheet"}
        How the image was formed.
    pinhole : float
        The diameter of a confocal pinhole, in Airy units.
    sheet_thickness : float
        The full width at half maximum of a light sheet, in µm.
    """

    na: float | None = None
    immersion_index: float | None = None
    sample_index: float | None = None
    modality: str | None = None
    pinhole: float | None = None
    sheet_thickness: float | None = None
