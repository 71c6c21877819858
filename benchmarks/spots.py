"""Detecting spots, finding neighbours, and both on a whole slide."""

import os
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.spatial
from harness import STACK, Array, Bench, Row, apart

import voxelmill as vm

SMALL = "1.5GB"
SIGMA = 1.5
SLIDE = 100_000
# The pattern's period is no multiple of any chunk or tile, so those cut cells everywhere.
PERIOD, PITCH = 2500, 50
DEVICE_BYTES, HOST_BYTES = 2_000_000_000, 8_000_000_000


def _spots(shape: tuple[int, int, int], density: float) -> tuple[Array, Array]:
    """Make spots at random voxels, with shot noise. Also give their positions."""
    is_spot = np.random.default_rng(0).random((shape[0], 256, 256)) < density
    block = 100 + scipy.ndimage.gaussian_filter(is_spot * np.float32(15_000), SIGMA, mode="wrap")
    repeats = (shape[1] // 256, shape[2] // 256)
    image = np.empty(shape, np.uint16)

    def fill(z: int) -> None:
        image[z] = np.random.default_rng(z).poisson(np.tile(block[z], repeats))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(shape[0])))
    return image, np.argwhere(np.tile(is_spot, (1, *repeats)))


def _bricks(shape: tuple[int, int, int], side: int = 22) -> tuple[Array, int]:
    """Make cells that fill a stack. Also count the faces between them."""
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    # Layers are shifted against each other, so that a cell has about fourteen neighbours.
    layer = z // side
    row = (y + 7 * layer) // side
    column = (x.astype(np.uint32) + ((11 * row + 5 * layer) % side).astype(np.uint32)) // side
    labels = (1 + (layer * 1000 + row) * 1000).astype(np.uint32) + column
    return labels, sum(int(np.count_nonzero(np.diff(labels, axis=axis))) for axis in range(3))


def spot_rows(bench: Bench, shape: tuple[int, int, int], density: float) -> Iterator[Row]:
    """Time `detect_spots` with no parameter. Crowded spots have no target."""
    image, true = _spots(shape, density)
    times = []
    for memory in (None, SMALL):
        seconds, table, launch = bench.time(lambda: vm.detect_spots(image), memory=memory)
        found = np.column_stack([table[axis] for axis in "zyx"])
        is_near = scipy.spatial.KDTree(true).query(found)[0] < 2
        is_right = 2 * is_near.sum() / (len(found) + len(true)) > 0.9
        name = f"detect_spots, {len(true)} spots" + (f", in {memory}" if memory else "")
        row = Row(name, shape, seconds, bool(is_right), launch)
        times.append(seconds)
        if memory:
            yield row.beside("uncapped", times[0], 2)
        else:
            yield row.within(0.1) if density <= 1e-4 else row


def neighbor_rows(bench: Bench, shape: tuple[int, int, int]) -> Iterator[Row]:
    """Time `neighbors`."""
    labels, faces = _bricks(shape)
    seconds, table, launch = bench.time(lambda: vm.neighbors(labels))
    name = f"neighbors, {len(table['label'])} pairs"
    yield Row(name, shape, seconds, table["contact"].sum() == faces, launch).within(0.1)
    capped, table, launch = bench.time(lambda: vm.neighbors(labels), memory=SMALL)
    row = Row(f"{name}, in {SMALL}", shape, capped, table["contact"].sum() == faces, launch)
    yield row.beside("uncapped", seconds, 2)


class _Repeated:
    """A plane that repeats one pattern, and is made as it is read. Labels go on counting."""

    def __init__(self, pattern: Array, side: int, step: int = 0) -> None:
        self._strip = np.hstack([pattern + n * step for n in range(side // PERIOD)])
        self._step = step * (side // PERIOD)
        self.shape = (side, side)
        self.dtype = pattern.dtype

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        strips, rows = np.divmod(np.arange(*key[0].indices(self.shape[0])), PERIOD)
        box: Array = self._strip[rows, key[1]] + (strips[:, None] * self._step).astype(self.dtype)
        return box


def _count(folder: Path, device: str) -> tuple[float, int, int, Array, int]:
    """Give the seconds, the peaks of device and host memory, the spots per cell and the pairs."""
    image, cells = (vm.open(folder / f"{name}.ome.zarr") for name in ("spots", "cells"))
    began = time.perf_counter()
    with vm.using(device=device, memory=DEVICE_BYTES, host_memory=HOST_BYTES // 2, progress=False):
        spots = vm.detect_spots(image)
        runs = [vm.last_run()]
        per_cell = np.bincount(vm.relate(spots, cells)["parent"])[1:]
        runs.append(vm.last_run())
        pairs = len(vm.neighbors(cells)["label"])
        runs.append(vm.last_run())
    seconds = time.perf_counter() - began
    device_bytes = max(run.device_bytes for run in runs if run)
    host_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, device_bytes, host_bytes, np.unique(per_cell), pairs


def slide_row(bench: Bench, side: int = SLIDE) -> Row:
    """Write a slide of square cells with two spots each, and count those from OME-Zarr."""
    y, x = np.ogrid[:PERIOD, :PERIOD]
    is_spot = (y % PITCH == 25) & np.isin(x % PITCH, (14, 35))
    mean = 100 + scipy.ndimage.gaussian_filter(is_spot * np.float32(5000), SIGMA)
    spots = np.random.default_rng(0).poisson(mean).astype(np.uint16)
    cells = (1 + y // PITCH * (PERIOD // PITCH) + x // PITCH).astype(np.uint32)
    with vm.using(progress=False):
        vm.lazy(_Repeated(spots, side)).save(bench.folder / "spots.ome.zarr")
        vm.lazy(_Repeated(cells, side, int(cells.max()))).save(bench.folder / "cells.ome.zarr")
    seconds, device_bytes, host_bytes, counts, pairs = apart(_count, bench.folder, bench.device)
    across = side // PITCH
    is_right = counts.tolist() == [2] and pairs == 2 * across * (across - 1)
    fits = device_bytes <= DEVICE_BYTES and host_bytes <= HOST_BYTES
    held = f"device {device_bytes / 1e9:.2f} GB, host {host_bytes / 1e9:.2f} GB"
    return Row(
        f"slide, spots per cell and neighbours: {held}", (side, side), seconds, is_right and fits
    )


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants("detect_spots"):
        yield from spot_rows(bench, STACK, 1e-4)
    if bench.wants_long("crowded spots"):
        yield from spot_rows(bench, STACK, 1e-3)
    if bench.wants("neighbors"):
        yield from neighbor_rows(bench, STACK)
    if bench.wants_long("slide of spots"):
        yield slide_row(bench)
