"""A whole slide from OME-Zarr to nuclei, cells, spots per cell and neighbours."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.ndimage
from harness import Bench, Row, apart, peak_bytes

import voxelmill as vm

SIDE = 100_000
# The pattern's period is no multiple of any chunk or tile, so those cut cells everywhere.
PERIOD, PITCH = 2500, 100
DEVICE_BYTES, HOST_BYTES = 2_000_000_000, 8_000_000_000


def _write(path: Path, side: int) -> None:
    """Give each square of the slide a nucleus in one channel, and two spots in the other."""
    y, x = np.ogrid[:PERIOD, :PERIOD]
    is_nucleus = np.hypot(y % PITCH - PITCH // 2, x % PITCH - PITCH // 2) < 13
    is_spot = (y % PITCH == 25) & np.isin(x % PITCH, (30, 70))
    light = scipy.ndimage.gaussian_filter([80.0 * is_nucleus, 1500.0 * is_spot], (0, 1.5, 1.5))
    pattern = np.random.default_rng(0).poisson(10 + light).astype(np.uint8)
    more = (0, side - PERIOD)
    vm.pad(vm.lazy(pattern, axes="cyx"), {"y": more, "x": more}, mode="wrap").save(path)


def _count(folder: Path, device: str, side: int) -> tuple[float, int, int, bool]:
    """Give the seconds, the peaks of device and host memory, and whether all counts are right."""
    slide = vm.open(folder / "slide.ome.zarr")
    began = time.perf_counter()
    peaks = []

    def note(step: str) -> None:
        peaks.append(run.device_bytes if (run := vm.last_run()) else 0)
        print(f"{step} after {time.perf_counter() - began:.0f} s", file=sys.stderr)

    with vm.using(device=device, memory=DEVICE_BYTES, host_memory=HOST_BYTES // 2, progress=False):
        vm.segment_nuclei(slide[0]).save(folder / "nuclei.ome.zarr")
        note("nuclei")
        vm.expand_labels(vm.open(folder / "nuclei.ome.zarr"), 42).save(folder / "cells.ome.zarr")
        note("cells")
        cells = vm.open(folder / "cells.ome.zarr")
        spots = vm.detect_spots(slide[1])
        note("spots")
        per_cell = np.bincount(vm.relate(spots, cells)["parent"])[1:]
        note("spots per cell")
        pairs = len(vm.neighbors(cells)["label"])
        note("neighbours")
    across = side // PITCH
    is_right = np.array_equal(per_cell, [2] * across**2) and pairs == 2 * across * (across - 1)
    return time.perf_counter() - began, max(peaks), peak_bytes(), is_right


def rows(bench: Bench, side: int = SIDE) -> Iterator[Row]:
    """Write the slide, and count it in a process of its own."""
    if not bench.wants_long("slide of cells"):
        return
    with vm.using(progress=False):
        _write(bench.folder / "slide.ome.zarr", side)
    seconds, device_bytes, host_bytes, is_right = apart(_count, bench.folder, bench.device, side)
    fits = device_bytes <= DEVICE_BYTES and host_bytes <= HOST_BYTES
    held = f"device {device_bytes / 1e9:.2f} GB, host {host_bytes / 1e9:.2f} GB"
    yield Row(f"slide of cells: {held}", (side, side), seconds, is_right and fits)
