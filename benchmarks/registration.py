"""Deformable registration beside warpfield, and removing stripes."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import Array, Bench, Row, apart, specimen, timed

import voxelmill as vm

VOLUME = (256, 1024, 1024)
STRIPED = (134, 1536, 1536)


def _shifts(z: Any, y: Any, x: Any) -> list[Any]:
    """Give a smooth displacement of up to 6 voxels. Each component depends on one other axis."""
    return [3 * np.sin(x / 110), 6 * np.sin(z / 70 + 1), 6 * np.cos(y / 130)]


def _pair() -> tuple[Array, Array]:
    """Make the moving image, and a fixed one that shows it at each voxel plus its shifts."""
    random = np.random.default_rng(0)
    block = np.float32(random.random((131, 257, 263)) < 4e-3)
    block = 100 + 4e4 * scipy.ndimage.gaussian_filter(block, 1.8, mode="wrap")
    # Blocks of the scene differ in how they are rolled, so that it has no period.
    moving = np.empty(VOLUME, np.float32)
    for at in np.ndindex(2, 4, 4):
        rolled = np.roll(block, random.integers(100, size=3), (0, 1, 2))[:128, :256, :256]
        moving[tuple(slice(n * m, n * m + m) for n, m in zip(at, rolled.shape, strict=True))] = (
            rolled
        )

    def moved(plane: Array, axis: int, by: float) -> Array:
        whole, part = int(by // 1), np.float32(by % 1)
        near, far = (np.roll(plane, -whole - n, axis) for n in (0, 1))
        return np.asarray(near + part * (far - near))

    # Shearing three times moves whole planes, which is quick.
    fixed = moving.copy()
    for z in range(VOLUME[0]):
        fixed[z] = moved(fixed[z], 0, _shifts(z, 0, 0)[1])
    for y in range(VOLUME[1]):
        fixed[:, y] = moved(fixed[:, y], 1, _shifts(0, y, 0)[2])
    across = np.ascontiguousarray(vm.transpose(fixed, "xzy"))
    for x in range(VOLUME[2]):
        across[x] = moved(across[x], 0, _shifts(0, 0, x)[0])
    return moving, vm.transpose(across, "yxz")


def _true(places: Array) -> Array:
    z, y, x = places.T
    z = z + _shifts(z, y, x)[0]
    return np.column_stack([z, y + _shifts(z, y, x)[1], x + _shifts(z, y, x)[2]])


def run_warpfield(folder: Path) -> float:
    """Time its default recipe, after a first call that compiles."""
    import warpfield

    moving, fixed = (np.load(folder / f"{name}.npy") for name in ("moving", "fixed"))
    recipe = warpfield.Recipe.from_yaml("default.yml")
    return timed(lambda: warpfield.register_volumes(fixed, moving, recipe, verbose=False), 1, 1)[0]


def _deformable(bench: Bench) -> Iterator[Row]:
    moving, fixed = _pair()
    places = np.random.default_rng(0).uniform(0.05, 0.95, (5000, 3)) * VOLUME

    def both() -> tuple[vm.Transform, Array]:
        found = vm.register(moving, fixed, "deformable")
        return found, vm.warp(moving, found)

    for memory in (None, "1.5GB"):
        seconds, (found, _), launch = bench.time(both, memory=memory)
        error = np.sqrt(((found.map_points(places) - _true(places)) ** 2).sum(1).mean())
        name = f"deformable registration{', 1.5 GB' if memory else ''}, to {error:.2f} voxels"
        row = Row(name, VOLUME, seconds, bool(error < 0.3), launch)
        if not memory and bench.with_peers and importlib.util.find_spec("warpfield"):
            np.save(bench.folder / "moving.npy", moving)
            np.save(bench.folder / "fixed.npy", fixed)
            row = row.against("warpfield", apart(run_warpfield, bench.folder), 4)
        yield row


def _stripes(bench: Bench) -> Iterator[Row]:
    shadows = np.where(np.random.default_rng(0).random((STRIPED[1], 1)) < 0.1, 0.6, 1)
    image = specimen(STRIPED).copy()
    clean = np.float32(image[5])
    np.multiply(image, np.float32(shadows), out=image, casting="unsafe")
    for memory in (None, "1.5GB"):
        seconds, even, launch = bench.time(lambda: vm.destripe(image), memory=memory)
        before, after = (np.diff(np.median(each[5] / clean, 1)).std() for each in (image, even))
        name = f"destripe{', 1.5 GB' if memory else ''}, leaving {after / before:.0%}"
        row = Row(name, STRIPED, seconds, bool(after < 0.15 * before), launch)
        yield row if bench.device == "cpu" else row.within(0.4 if memory else 0.2)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants_long("deformable registration"):
        yield from _deformable(bench)
    if bench.wants_long("destripe"):
        yield from _stripes(bench)
