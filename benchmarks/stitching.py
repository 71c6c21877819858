"""Aligning and fusing tiles, beside multiview-stitcher, and at ten times the number of tiles."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import Array, Bench, Row, apart, timed_once

import voxelmill as vm

JITTER = 4


def _tiles(
    counts: tuple[int, int], shape: tuple[int, ...], overlap: float
) -> tuple[list[Array], Array, Array]:
    """Cut tiles from a scene that repeats. Also give the stage's positions, and the true ones."""
    random = np.random.default_rng(0)
    period = (shape[0] + 11, 397, 401) if len(shape) == 3 else (1499, 1511)
    scene = scipy.ndimage.gaussian_filter(
        np.float32(random.random(period) < 3e-3), 1.5, mode="wrap"
    )
    # Each tile takes the scene with another draw of noise than its neighbours.
    draws = [random.poisson(100 + 1000 * scene / scene.max()).astype("uint16") for _ in range(2)]
    places = np.array([(0,) * (len(shape) - 2) + at for at in np.ndindex(*counts)])
    stage = places * np.round(np.multiply(shape, 1 - overlap)).astype(int)
    true = stage + random.integers(-JITTER, JITTER + 1, stage.shape)

    def cut(place: Array, start: Array) -> Array:
        indices = [np.arange(at, at + n) % m for at, n, m in zip(start, shape, period, strict=True)]
        return np.ascontiguousarray(draws[place.sum() % 2][np.ix_(*indices)])

    return list(map(cut, places, true)), stage, true


def run_multiview(path: Path, stage: Array) -> tuple[float, float]:
    """Time its registration and its fusion, with their defaults."""
    from multiview_stitcher import fusion, msi_utils, registration, spatial_image_utils

    def view(tile: Array, at: Array) -> Any:
        place = dict(zip("yx", map(float, at), strict=True))
        image = spatial_image_utils.get_sim_from_array(
            tile, dims=["y", "x"], translation=place, transform_key="stage"
        )
        return msi_utils.get_msim_from_sim(image, scale_factors=[])

    views = list(map(view, np.load(path), stage))
    keys = {"transform_key": "stage", "new_transform_key": "found"}
    aligning, _ = timed_once(lambda: registration.register(views, reg_channel_index=0, **keys))
    images = [msi_utils.get_sim_from_msim(each) for each in views]
    return aligning, timed_once(lambda: fusion.fuse(images, transform_key="found").data.compute())[
        0
    ]


def _rows(
    bench: Bench, counts: tuple[int, int], shape: tuple[int, ...], target: float | None
) -> Iterator[Row]:
    tiles, stage, true = _tiles(counts, shape, 0.1 if target else 0.3)
    mosaic, whole = vm.Mosaic(tiles, stage), (*counts, *shape)
    aligning, aligned, _ = bench.time(lambda: vm.align_tiles(mosaic))
    error = aligned.positions - true
    is_right = bool((error - error.mean(0)).std() < (0.03 if target else 0.3))
    fusing, _, _ = bench.time(lambda: vm.fuse(aligned).compute())
    pair = [
        Row("stitching, align", whole, aligning, is_right),
        Row("stitching, fuse", whole, fusing, is_right),
    ]
    if (
        target
        and len(shape) == 2
        and bench.with_peers
        and importlib.util.find_spec("multiview_stitcher")
    ):
        np.save(bench.folder / "tiles.npy", tiles)
        times = apart(run_multiview, bench.folder / "tiles.npy", stage)
        pair = [
            row.against("multiview-stitcher", time, 10)
            for row, time in zip(pair, times, strict=True)
        ]
    yield from pair
    if target:
        seconds, _, _ = bench.time(lambda: vm.stitch(mosaic).compute())
        yield Row("stitching, with shading", whole, seconds, is_right).within(target)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants_long("stitching, 2D"):
        yield from _rows(bench, (10, 10), (2048, 2048), 0.5)
    if bench.wants_long("stitching, 3D"):
        yield from _rows(bench, (3, 3), (128, 1024, 1024), 1)
    for counts in [(40, 50), (125, 160)] if bench.wants_long("stitching, many") else []:
        yield from _rows(bench, counts, (96, 96), None)
