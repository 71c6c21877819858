"""A fused chain beside the Gaussian alone."""

from collections.abc import Iterator

import numpy as np
from harness import Array, Bench, Row, specimen

import voxelmill as vm

NAME = "toolbox: Gaussian, subtract, clip, threshold"
# 1 GB of uint16.
SHAPE = (256, 1408, 1408)


def rows(bench: Bench) -> Iterator[Row]:
    """Time the chain on a GPU."""
    if not bench.wants(NAME, by_default=bench.device != "cpu"):
        return
    image = specimen(SHAPE)

    def chain() -> Array:
        blurred = vm.gaussian(vm.lazy(image), 2)
        return np.asarray(vm.clip(blurred - 100, 0, 500) > 20)

    alone, blurred, _ = bench.time(lambda: vm.gaussian(image, 2), max_seconds=1)
    seconds, mask, longest = bench.time(chain, max_seconds=1)
    is_right = np.array_equal(mask[::16], np.clip(blurred[::16] - 100, 0, 500) > 20)
    yield Row(NAME, SHAPE, seconds, is_right, longest).beside("the Gaussian alone", alone, 1.3)
