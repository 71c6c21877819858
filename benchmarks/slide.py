"""A whole slide with a known number of nuclei, from OME-Zarr to labels and a table."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Bench, Row, apart

import voxelmill as vm

SIDE = 100_000
# The pattern's period is no multiple of any chunk or tile, so those cut nuclei everywhere.
PERIOD, PITCH = 2500, 50
DEVICE_BYTES, HOST_BYTES = 2_000_000_000, 8_000_000_000


class Slide:
    """An array that is made as it is read. One nucleus in five touches another."""

    dtype = np.dtype(np.uint16)

    def __init__(self, side: int) -> None:
        random, cells = np.random.default_rng(0), PERIOD // PITCH
        y, x = np.ogrid[:PITCH, :PITCH]
        centre_y, centre_x = random.uniform(20, 30, (2, cells, cells, 1, 1))
        is_pair = random.random((cells, cells, 1, 1)) < 1 / 9
        sides = [-7.5 * is_pair, 7.5 * is_pair]
        bells = sum(np.exp(-((y - centre_y) ** 2 + (x - centre_x - s) ** 2) / 32) for s in sides)
        pattern = (100 + 1000 * bells / (2 - is_pair)).transpose(0, 2, 1, 3).reshape(PERIOD, -1)
        self._strip = np.tile(random.poisson(pattern).astype(self.dtype), side // PERIOD)
        self.shape = (side, side)
        self.count = (cells**2 + int(is_pair.sum())) * (side // PERIOD) ** 2

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        """Give a box."""
        return self._strip[np.arange(*key[0].indices(self.shape[0])) % PERIOD, key[1]]


def segment(folder: Path, device: str) -> tuple[float, int, dict[str, Any]]:
    """Run the command. Gives its seconds, its peak of resident memory and its report."""
    command = [sys.executable, "-m", "voxelmill", "segment", "slide.ome.zarr", "labels.ome.zarr"]
    command += ["--spot-sigma", "3.5", "--table", "nuclei.csv", "--device", device, "--json"]
    command += ["--memory", str(DEVICE_BYTES), "--host-memory", str(HOST_BYTES), "--quiet"]
    began = time.perf_counter()
    ended = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE)
    seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, 1024 * usage.ru_maxrss, json.loads(ended.stdout)


def row(bench: Bench, side: int = SIDE) -> Row:
    """Write the slide, which takes 27 GB of disk, and count its nuclei."""
    slide = Slide(side)
    with vm.using(progress=False):
        vm.lazy(slide).save(bench.folder / "slide.ome.zarr", compression="none")
    seconds, host_bytes, report = apart(segment, bench.folder, bench.device)
    with (bench.folder / "nuclei.csv").open("rb") as table:
        count = sum(1 for _ in table) - 1
    highest = vm.open(bench.folder / "labels.ome.zarr")[-PITCH:].compute().max()
    device_bytes = report["device_bytes"]
    fits = device_bytes <= DEVICE_BYTES and host_bytes <= HOST_BYTES
    held = f"device {device_bytes / 1e9:.2f} GB, host {host_bytes / 1e9:.2f} GB"
    name = f"whole slide: {count} nuclei, {held}"
    is_right = bool(count == highest == slide.count and fits)
    return Row(name, slide.shape, seconds, is_right, report["longest_launch"])
