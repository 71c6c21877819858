"""The panels in napari's menu. napari gives the viewer to an argument named ``napari_viewer``."""

import re
from typing import Any

from napari.layers import Labels

from . import catalogue
from .controls import unproxied, usable_layers
from .layers import Memo
from .panel import Panel


class Filters(Panel):
    """Filters and projections."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.FILTERS)


class LightSheet(Panel):
    """Deskewing and deconvolution."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.LIGHT_SHEET)


class Esrrf(Panel):
    """Super-resolution from movies."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.ESRRF, prefers_time=True)


class Segmentation(Panel):
    """Finding objects, and tidying labels."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, catalogue.SEGMENTATION)
        for layer in usable_layers(unproxied(napari_viewer)):
            is_nuclear = re.search("dapi|hoechst|nuc|h2b", Memo.of(layer).channel or "", re.I)
            if is_nuclear and not isinstance(layer, Labels):
                self.inputs.layer.choose(layer)
