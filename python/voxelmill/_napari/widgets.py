"""The panels in napari's menu. napari gives the viewer to an argument named ``napari_viewer``."""

from typing import Any

from . import catalogue, likely
from .panel import Panel


class Filters(Panel):
    """Filters and projections."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.FILTERS, likely.specimen)


class LightSheet(Panel):
    """Deskewing and deconvolution."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.LIGHT_SHEET, likely.raw_stack)


class Esrrf(Panel):
    """Super-resolution from movies."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.ESRRF, likely.movie, prefers_time=True)


class Segmentation(Panel):
    """Finding objects, and tidying labels."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.SEGMENTATION, likely.nuclei)
