"""How likely a layer is to be the one that a field wants. Higher is likelier, and 0 is unlikely."""

import re
from collections.abc import Callable
from typing import Any

from napari.layers import Labels

from .layers import Memo, split_name

Score = Callable[[Any], int]


def _is_stain(layer: Any, pattern: str) -> bool:
    channel, rest = split_name(layer.name)
    return re.search(pattern, channel or rest, re.IGNORECASE) is not None


def _is_nuclear(layer: Any) -> bool:
    return _is_stain(layer, "dapi|hoechst|draq|nuc|h2b|dna|^405")


def labels(layer: Any) -> int:
    """Score objects or a mask."""
    return isinstance(layer, Labels)


def psf(layer: Any) -> int:
    """Score a point spread function. One that was made from a bead beats the bead."""
    steps = [step.operation for step in Memo.of(layer).history.steps]
    is_named = re.search("psf|bead", layer.name, re.IGNORECASE) is not None
    if labels(layer) or "deconvolve" in steps:
        return 0
    return 2 if "prepare_psf" in steps else is_named


def bead(layer: Any) -> int:
    """Score the stack that a PSF is made from."""
    return psf(layer) == 1


def specimen(layer: Any) -> int:
    """Score an image of the sample itself."""
    return not (labels(layer) or psf(layer) or Memo.of(layer).is_colouring)


def raw_stack(layer: Any) -> int:
    """Score a light-sheet stack that is still skewed."""
    sheet = Memo.of(layer).geometry
    is_raw = layer.ndim >= 3 and not (sheet and sheet.deskewed)
    return specimen(layer) * (1 + is_raw + (is_raw and sheet is not None))


def movie(layer: Any) -> int:
    """Score a series of frames."""
    return specimen(layer) * (1 + int(layer.ndim >= 3) + ("t" in layer.axis_labels))


def nuclei(layer: Any) -> int:
    """Score a stain of nuclei. Where no name tells, that is usually the first channel."""
    return specimen(layer) * (1 + (Memo.of(layer).channel_index == 0) + 2 * _is_nuclear(layer))


def cell_stain(layer: Any) -> int:
    """Score a stain of membranes or cytoplasm."""
    return specimen(layer) * _is_stain(layer, "memb|wall|wga|cadherin|actin|phalloidin|cyto|mask")


def spots(layer: Any) -> int:
    """Score a stain of single molecules."""
    is_probe = _is_stain(layer, "fish|rna|spot|probe|foci|punct")
    is_other = _is_nuclear(layer) or cell_stain(layer) > 0
    return specimen(layer) * (2 + is_probe - is_other)


def result(layer: Any) -> int:
    """Score a layer whose steps can be saved."""
    return Memo.of(layer).history.has_work


def origin_of(made: Any, layer: Any) -> int:
    """Score the image that the labels `made` were found in. The least processed wins."""
    if made is None or labels(layer) or Memo.of(layer).is_colouring or layer.ndim != made.ndim:
        return 0
    own = Memo.of(made).history
    other = Memo.of(layer).history
    is_origin = other.file == own.file and own.steps[: len(other.steps)] == other.steps
    return is_origin * (1 + len(own.steps) - len(other.steps))


def partner_of(moving: Any, layer: Any) -> int:
    """Score the image that `moving` is to be laid over, which best shows the same channel."""
    if moving is None or layer is moving or layer.ndim != moving.ndim:
        return 0
    is_alike = split_name(layer.name)[0] == split_name(moving.name)[0]
    is_registered = bool(Memo.of(layer).history.flaw)
    return specimen(layer) * (1 + (is_alike and not is_registered))
