"""The workflows on one camera frame, from Python and as a whole command from file to file."""

import csv
import dataclasses
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import Array, Bench, Row, timed

import voxelmill as vm

SIDE, PITCH = 512, 32
COUNT = (SIDE // PITCH) ** 2
SHIFT = (3, -5)
TILE, STEP = 288, 224


@dataclasses.dataclass(frozen=True)
class Workload:
    """A call, the arguments of the command that does the same, and a check of either's result."""

    call: Callable[[], Any]
    arguments: str
    read: Callable[[Path], Any]
    is_right: Callable[[Any], Any]


def _frame(radius: int, seed: int) -> Array:
    """Put a disc, or with radius zero a spot, in each square of the frame."""
    random = np.random.default_rng(seed)
    places = np.mgrid[PITCH // 2 : SIDE : PITCH, PITCH // 2 : SIDE : PITCH].reshape(2, -1)
    is_outside = np.ones((SIDE, SIDE), bool)
    is_outside[tuple(places + random.integers(-6, 7, places.shape))] = False
    is_lit = scipy.ndimage.distance_transform_edt(is_outside) <= radius
    light = scipy.ndimage.gaussian_filter(is_lit * (400.0 if radius else 5e3), 1.5)
    return np.asarray(random.poisson(100 + light), np.uint16)


def _image(folder: Path) -> Array:
    return np.asarray(vm.open(folder / "out.ome.tif").compute())


def _table(folder: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((folder / "out.csv").read_text().splitlines()))


def _workloads(folder: Path) -> dict[str, Workload]:
    """Write the inputs, and give the workloads by name."""
    nuclei, spots = _frame(8, 0), _frame(0, 1)
    moved = np.roll(nuclei, SHIFT, (0, 1))
    shadows = np.where(np.random.default_rng(2).random((SIDE, 1)) < 0.1, 0.6, 1)
    striped = (spots * shadows).astype(np.uint16)
    corners = STEP * np.array(list(np.ndindex(2, 2)))
    tiles = [spots[y : y + TILE, x : x + TILE] for y, x in corners]
    images = {"nuclei": nuclei, "spots": spots, "moved": moved, "striped": striped}
    images |= {f"tile{number}": tile for number, tile in enumerate(tiles)}
    vm.save({folder / f"{name}.ome.tif": image for name, image in images.items()})
    middle = np.full((1, 2), SIDE / 2)
    return {
        "segment_nuclei": Workload(
            lambda: vm.segment_nuclei(nuclei),
            "segment-nuclei nuclei.ome.tif out.ome.tif",
            _image,
            lambda labels: labels.max() == COUNT,
        ),
        "detect_spots": Workload(
            lambda: vm.detect_spots(spots)["x"],
            "detect-spots spots.ome.tif --table out.csv",
            _table,
            lambda found: len(found) == COUNT,
        ),
        "register, rigid": Workload(
            lambda: vm.register(moved, nuclei),
            "register moved.ome.tif --fixed nuclei.ome.tif --transform out.tfm",
            lambda folder: vm.open_transform(folder / "out.tfm"),
            lambda found: np.allclose(found.map_points(middle), middle + SHIFT, atol=0.1),
        ),
        "destripe": Workload(
            lambda: vm.destripe(striped),
            "destripe striped.ome.tif out.ome.tif",
            _image,
            lambda even: np.log(even / spots).std() < 0.1 * np.log(shadows).std(),
        ),
        "stitch, 2x2": Workload(
            lambda: vm.stitch(
                vm.Mosaic(tiles, corners + np.array([[0], [2], [-3], [1]]))
            ).compute(),
            "stitch tile?.ome.tif out.ome.tif --grid 2x2 --overlap 0.23",
            _image,
            lambda fused: np.corrcoef(fused.ravel(), spots.ravel())[0, 1] > 0.999,
        ),
        "render": Workload(
            lambda: np.asarray(vm.render(nuclei)),
            "render nuclei.ome.tif out.png",
            lambda folder: vm.open(folder / "out.png").compute(),
            lambda picture: np.corrcoef(picture[0, ::2, ::2].ravel(), nuclei.ravel())[0, 1] > 0.99,
        ),
    }


def _command_row(bench: Bench, name: str, workload: Workload) -> Row:
    command = [sys.executable, "-m", "voxelmill", *workload.arguments.split()]
    command += ["--device", bench.device, "--overwrite", "--quiet"]
    seconds, _ = timed(lambda: subprocess.check_output(command, cwd=bench.folder), 3, 1)
    is_right = bool(workload.is_right(workload.read(bench.folder)))
    return Row(f"small: {name}, the command", (SIDE, SIDE), seconds, is_right)


def rows(bench: Bench) -> Iterator[Row]:
    """Give two rows for each workload."""
    for name, workload in _workloads(bench.folder).items():
        if bench.wants(f"small: {name}"):
            seconds, result, _ = bench.time(workload.call, max_seconds=0.5)
            yield Row(f"small: {name}", (SIDE, SIDE), seconds, bool(workload.is_right(result)))
            yield _command_row(bench, name, workload)
