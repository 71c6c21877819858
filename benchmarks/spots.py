"""Detecting spots, and finding neighbours."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.ndimage
import scipy.spatial
from harness import STACK, Array, Bench, Row

import voxelmill as vm

SMALL = "1.5GB"
SIGMA = 1.5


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


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants("detect_spots"):
        yield from spot_rows(bench, STACK, 1e-4)
    if bench.wants_long("crowded spots"):
        yield from spot_rows(bench, STACK, 1e-3)
    if bench.wants("neighbors"):
        yield from neighbor_rows(bench, STACK)
