"""Aligning and fusing tiles, beside multiview-stitcher, and at ten times the number of tiles."""

import dataclasses
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import Array, Bench, Row, apart, timed_once

import voxelmill as vm

JITTER = 4
CORNER = 3000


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


def run_multiview(path: Path, stage: Array) -> tuple[float, float, Array, Array]:
    """Time its registration and its fusion, with their defaults.

    Also give its positions, and a corner of its result that holds four tiles.
    """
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
    fusing, fused = timed_once(lambda: fusion.fuse(images, transform_key="found").data.compute())
    moves = [spatial_image_utils.get_affine_from_sim(each, "found").data for each in images]
    positions = stage + np.squeeze(moves)[:, :2, 2]
    return aligning, fusing, positions, np.squeeze(fused)[:CORNER, :CORNER]


def _beside_multiview(
    bench: Bench, ours: list[Row], tiles: list[Array], stage: Array, true: Array
) -> list[Row]:
    """Add the peer's times. At its own positions, its fusion must show what voxelmill's does."""
    np.save(bench.folder / "tiles.npy", tiles)
    aligning, fusing, positions, theirs = apart(run_multiview, bench.folder / "tiles.npy", stage)
    with vm.using(device=bench.device, progress=False):
        fused = vm.fuse(vm.Mosaic(tiles, positions))[:CORNER, :CORNER].compute()
    # The two interpolate differently, and fill the ragged margin differently.
    inner = (slice(3 * JITTER, -3 * JITTER),) * 2
    agreement = np.corrcoef(fused[inner].ravel(), theirs[inner].ravel())[0, 1]
    fusion = dataclasses.replace(ours[1], is_right=ours[1].is_right and bool(agreement > 0.99))
    return [
        ours[0].against(f"multiview-stitcher, to {_error(positions, true):.2f} px,", aligning, 10),
        fusion.against(f"multiview-stitcher, correlated by {agreement:.3f},", fusing, 10),
    ]


def _error(positions: Array, true: Array) -> float:
    error = positions - true
    return float((error - error.mean(0)).std())


def _rows(
    bench: Bench, counts: tuple[int, int], shape: tuple[int, ...], target: float | None
) -> Iterator[Row]:
    tiles, stage, true = _tiles(counts, shape, 0.1 if target else 0.3)
    mosaic, whole = vm.Mosaic(tiles, stage), (*counts, *shape)
    aligning, aligned, _ = bench.time(lambda: vm.align_tiles(mosaic))
    error = _error(aligned.positions, true)
    is_right = error < (0.03 if target else 0.3)
    fusing, fused, _ = bench.time(lambda: vm.fuse(aligned).compute())
    pair = [
        Row(f"stitching, align to {error:.3f} px", whole, aligning, is_right),
        Row("stitching, fuse", whole, fusing, _holds(fused, tiles[0], true)),
    ]
    has_peer = bench.with_peers and importlib.util.find_spec("multiview_stitcher")
    if target and len(shape) == 2 and has_peer:
        pair = _beside_multiview(bench, pair, tiles, stage, true)
    yield from pair
    for memory in (None, "1.5GB") if target else ():
        seconds, fused, _ = bench.time(lambda: vm.stitch(mosaic).compute(), memory=memory)
        name = "stitching, with shading" + (f", {memory}" if memory else "")
        row = Row(name, whole, seconds, _holds(fused, tiles[0], true))
        yield row.within((target or 0) * (2 if memory else 1))


def _holds(fused: Array, first: Array, true: Array) -> bool:
    """Say whether the half of the first tile that overlaps no other is where it belongs."""
    own = first[tuple(slice(length // 2) for length in first.shape)]
    start = true[0] - true.min(0)
    found = fused[tuple(map(slice, start, start + own.shape))]
    return bool(np.corrcoef(found.ravel(), own.ravel())[0, 1] > 0.98)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants_long("stitching, 2D"):
        yield from _rows(bench, (10, 10), (2048, 2048), 0.5)
    if bench.wants_long("stitching, 3D"):
        yield from _rows(bench, (3, 3), (128, 1024, 1024), 1)
    for counts in [(40, 50), (125, 160)] if bench.wants_long("stitching, many") else []:
        yield from _rows(bench, counts, (96, 96), None)
