"""Counts of objects in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import voxelmill as vm

from .data import LazyData
from .layers import LayerSpec


def count_text(table: Mapping[str, Any], noun: str = "object") -> str:
    """Say how many rows a table has."""
    count = len(next(iter(table.values())))
    timepoints = len(np.unique(table.get("t", ())))
    spread = f" in {timepoints} timepoints" if timepoints > 1 else ""
    return f"{count:,} {noun}{'s' * (count != 1)}{spread}"


def count_layers(specs: Sequence[LayerSpec], axes: str) -> str:
    """Count the objects of each of these Labels layers."""
    lines = []
    for data, keywords, _ in specs:
        finest = data[0] if keywords.get("multiscale") else data
        labels = finest.image if isinstance(finest, LazyData) else vm.lazy(finest, axes=axes)
        name = f" in {keywords['name']}" if len(specs) > 1 else ""
        lines.append(f"{count_text(vm.measure(labels, properties='num_pixels'))}{name}.")
    return "\n".join(lines)
