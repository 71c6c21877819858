"""The inputs of the sweep, which change with its seed."""

import dataclasses
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import Array

import voxelmill as vm

SIZES = {
    "small": (512, 512),
    "frame": (1024, 1024),
    "stack": (64, 512, 512),
    "slide": (8500, 8500),
    "volume": (148, 1200, 1300),
}
TYPES = ("uint16", "uint16", "float32", "uint8")
OFFSET = 100
# The side of the block of points that repeats under the noise.
PERIOD = {2: 2048, 3: 200}


def write_inputs(folder: Path, size: str, seed: int) -> None:
    """Save blurred random points with shot noise, in each type, and masks and labels of them."""
    random = np.random.default_rng([seed, list(SIZES).index(size)])
    shape = [round(n * random.uniform(1, 1.08)) for n in SIZES[size]]
    ndim = len(shape)
    density = random.uniform(0.7e-3, 1.3e-3) / 5 ** (ndim - 2)
    points = random.random([min(n, PERIOD[ndim]) for n in shape]) < density
    peak = random.uniform(80, 120)
    points = points * np.float32(peak * (8 * np.pi) ** (ndim / 2))
    block = scipy.ndimage.gaussian_filter(points, 2, mode="wrap") + OFFSET
    inner = np.ix_(*(np.arange(n) % m for n, m in zip(shape[1:], block.shape[1:], strict=True)))
    image = np.empty(shape, np.uint16)

    def fill(index: int) -> None:
        noise = np.random.default_rng([seed, index])
        image[index] = noise.poisson(block[index % len(block)][inner])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(shape[0])))
    with vm.using(device="cpu", progress=False):
        mask = (vm.gaussian(vm.lazy(image), 1) > OFFSET + peak / 5).compute()
        arrays = {
            "uint16": image,
            "float32": vm.calculate("image * 0.37", image=image),
            "uint8": vm.calculate("uint8(minimum(image // 2, 255))", image=image),
            "mask": mask,
            "background": ~mask,
            "noise": image > OFFSET + 5,
            "labels": vm.label(mask),
        }
    for name, array in arrays.items():
        np.save(folder / f"{size}-{name}.npy", array)


@functools.lru_cache(maxsize=8)
def load(folder: Path, size: str, name: str) -> Array:
    """Read an input."""
    array: Array = np.load(folder / f"{size}-{name}.npy")
    return array


@dataclasses.dataclass
class Inputs:
    """The inputs of one case. `fetch` gives each by its name, as the library's kind of array."""

    fetch: Callable[[str], Any]
    dtype: str
    shape: tuple[int, ...]

    def __getattr__(self, name: str) -> Any:
        array = self.fetch(self.dtype if name == "image" else name)
        setattr(self, name, array)
        return array

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def axes(self) -> str:
        """The letter of each axis."""
        return "zyx"[-self.ndim :]

    def radii(self, radius: float, name: str = "radius") -> dict[str, float]:
        """Give a size as pyclesperanto's keywords, with zero for an axis that is absent."""
        return {f"{name}_{axis}": radius * (axis in self.axes) for axis in "xyz"}
