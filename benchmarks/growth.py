"""Work that must grow no faster than its size. Each case runs at 1x and at 10x.

To add a case, list a function in `CASES`. It gets a folder and a size, makes its inputs, and
returns the call to measure, which says whether its result is right. Each run has a process of its
own, so that the peak of resident memory is the case's alone.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tifffile
from harness import Bench, Row, apart, peak_bytes, timed_once

import voxelmill as vm

Call = Callable[[], bool]
Case = Callable[[Path, int], Call]

# Ten times the size may take this many times as long.
MAX_RATIO = 15
# No case needs more, with Python and a GPU's driver.
MAX_MEGABYTES = 700


def _less_the_mean(folder: Path, frames: int) -> Call:
    levels = (np.arange(frames) % 100).astype(np.uint16)
    movie = vm.lazy(np.broadcast_to(levels[:, None, None], (frames, 128, 128)), axes="tyx")
    path = folder / "out.ome.zarr"

    def call() -> bool:
        with vm.using(host_memory="100MB"):
            (movie - vm.project(movie, "t", "mean")).save(path)
        return np.allclose(vm.open(path)[-1].compute(), levels[-1] - levels.mean())

    return call


def _normalize_chain(folder: Path, steps: int) -> Call:
    pixels = np.random.default_rng(0).random((1024, 1024), np.float32)

    def call() -> bool:
        image = vm.lazy(pixels)
        for _ in range(steps):
            image = vm.normalize(image)
        low, high = np.percentile(pixels, [1, 99.8])
        return np.allclose(image.compute(), (pixels - low) / (high - low), atol=1e-4)

    return call


def _scenes_of_a_file(folder: Path, scenes: int) -> Call:
    path = folder / "fields.ome.tif"
    with tifffile.TiffWriter(path) as tiff:
        for scene in range(scenes):
            tiff.write(np.full((8, 8), scene, np.uint16), metadata={"axes": "YX"})

    def call() -> bool:
        firsts = [vm.open(path, scene=name).compute()[0, 0] for name in vm.scenes(path)]
        return firsts == list(range(scenes))

    return call


def _plan_labels(folder: Path, timepoints: int) -> Call:
    frames = np.broadcast_to(np.zeros((512, 512), np.float32), (timepoints, 512, 512))
    movie = vm.lazy(frames, axes="tyx")

    def call() -> bool:
        both = vm.voronoi_otsu(movie), vm.label(vm.threshold(movie))
        return all(vm.plan(labels).tiles > 0 for labels in both)

    return call


# Each with its size at 1x.
CASES: dict[str, tuple[Case, int]] = {
    # Both sizes exceed the memory that it is given.
    "frames less their mean": (_less_the_mean, 4000),
    "planning labels": (_plan_labels, 100_000),
    "chain of normalize": (_normalize_chain, 20),
    "scenes of a file": (_scenes_of_a_file, 150),
}


def _measure(name: str, size: int, device: str, parent: Path) -> tuple[float, bool, float]:
    vm.configure(device=device, progress=False)
    # Starts the device, which is no part of the case.
    vm.gaussian(np.ones(8), 1)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        return *timed_once(CASES[name][0](Path(folder), size)), peak_bytes() / 1e6


def rows(bench: Bench) -> Iterator[Row]:
    """Give two rows for each case. A first run fills the kernel cache."""
    for name, (_, size) in CASES.items():
        if not bench.wants(f"growth: {name}"):
            continue
        apart(_measure, name, size, bench.device, bench.folder)
        measured = []
        for factor in (1, 10):
            count = factor * size
            seconds, is_right, peak = apart(_measure, name, count, bench.device, bench.folder)
            title = f"growth: {name}, {factor}x, peak {peak:.0f} MB"
            measured.append(Row(title, (count,), seconds, is_right and peak <= MAX_MEGABYTES))
        yield measured[0]
        yield measured[1].beside("1x", measured[0].seconds, MAX_RATIO)
