"""Labels from a network's flows and rays, beside Cellpose and StarDist."""

import functools
import importlib.util
import multiprocessing
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import Array, Bench, Row, apart, timed_once

import voxelmill as vm

Shape = tuple[int, ...]


def _balls(shape: Shape, pitch: int, radius: float, grid: int = 1) -> tuple[Array, Array, int]:
    """Put a ball in each cell of a lattice.

    For each `grid`-th voxel this gives its offset from its ball's centre and that ball's radius. It
    also gives the number of balls.
    """
    random = np.random.default_rng(0)
    counts = [length // pitch for length in shape]
    radii = (random.uniform(0.85, 1.15, counts) * radius).astype("float32")
    slack = (pitch / 2 - radii - 1) * random.uniform(-1, 1, (len(shape), *counts))
    centres = ((np.indices(counts) + 0.5) * pitch + slack).astype("float32")
    places = np.ix_(*(np.arange(0, length, grid) for length in shape))
    cells = tuple(np.minimum(at // pitch, n - 1) for at, n in zip(places, counts, strict=True))
    offsets = [at.astype("float32") - own[cells] for at, own in zip(places, centres, strict=True)]
    return np.stack(offsets), radii[cells], radii.size


def _noise(shape: Shape, seed: int) -> Array:
    """Make smooth noise of unit variance, which repeats."""
    white = np.random.default_rng(seed).normal(size=[61] * len(shape)).astype("float32")
    block = scipy.ndimage.gaussian_filter(white, 2, mode="wrap")
    return np.asarray((block / block.std())[np.ix_(*(np.arange(n) % 61 for n in shape))])


def _flows(shape: Shape, pitch: int, radius: float) -> tuple[Array, Array, int]:
    offsets, radii, count = _balls(shape, pitch, radius)
    distance = np.linalg.norm(offsets, axis=0)
    flows = -5 * offsets / np.maximum(distance, 1.5)
    for seed, component in enumerate(flows):
        component += 0.5 * _noise(shape, seed)
    return flows, radii - distance, count


def _rays(shape: Shape, pitch: int, radius: float, grid: int) -> tuple[Array, Array, int]:
    offsets, radii, count = _balls(shape, pitch, radius, grid)
    if len(shape) == 2:
        angles = np.arange(32) * 2 * np.pi / 32
        directions = np.column_stack([np.sin(angles), np.cos(angles)])
    else:
        z, angles = np.linspace(-1, 1, 96), np.arange(96) * np.pi * (3 - np.sqrt(5))
        directions = np.column_stack([z, *np.sqrt(1 - z**2) * [np.sin(angles), np.cos(angles)]])
    probability = np.maximum(1 - np.linalg.norm(offsets, axis=0) / radii, 0)
    is_inside = probability > 0
    inner = offsets[:, is_inside]
    room = radii[is_inside] ** 2 - (inner**2).sum(0)
    distances = np.full((len(directions), *radii.shape), 0.5, "float32")
    random = np.random.default_rng(1)
    for lengths, direction in zip(distances, directions, strict=True):
        along = direction @ inner
        lengths[is_inside] = (np.sqrt(along**2 + room) - along) * random.normal(1, 0.03, len(room))
    return distances, probability, count


def _f1(found: Array, other: Array) -> float:
    """Score the objects that match at an IoU above a half."""
    pairs, shared = np.unique(
        found.astype("int64") << 32 | other.astype("int64"), return_counts=True
    )
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    sizes = [np.bincount(labels, shared) for labels in (first, second)]
    matches = (first > 0) & (second > 0) & (3 * shared > sizes[0][first] + sizes[1][second])
    return float(2 * matches.sum() / sum(np.count_nonzero(size[1:]) for size in sizes))


def run_cellpose(path: Path, is_on_cpu: bool) -> tuple[float, Array]:
    """Time its post-processing, after a warm-up on a corner."""
    import torch
    from cellpose import dynamics

    device = torch.device("cpu" if is_on_cpu or not torch.cuda.is_available() else "cuda")

    def masks(flows: Array, logit: Array) -> Any:
        return dynamics.resize_and_compute_masks(flows, logit, do_3D=logit.ndim == 3, device=device)

    flows, logit = np.load(path).values()
    masks(flows[..., :100, :100], logit[..., :100, :100])
    return timed_once(lambda: masks(flows, logit))


def run_stardist(path: Path, grid: int) -> tuple[float, Array]:
    """Time its suppression and painting. In a plane it is fastest with about 8 threads."""
    distances, probability = np.load(path).values()
    cores = multiprocessing.cpu_count()
    os.environ["OMP_NUM_THREADS"] = str(min(cores, 8 if probability.ndim == 2 else 16))
    import stardist

    distances = np.ascontiguousarray(np.moveaxis(distances, 0, -1))
    shape = tuple(grid * length for length in probability.shape)
    options = {"grid": (grid,) * len(shape), "nms_thresh": 0.4}

    def labels() -> Any:
        if len(shape) == 2:
            at, scores, lengths = stardist.non_maximum_suppression(
                distances, probability, **options
            )
            return stardist.polygons_to_label(lengths, at, shape, scores)
        rays = stardist.Rays_GoldenSpiral(distances.shape[-1])
        at, scores, lengths = stardist.non_maximum_suppression_3d(
            distances, probability, rays, **options
        )
        return stardist.polyhedron_to_label(lengths, at, rays, shape, scores, verbose=False)

    return timed_once(labels)


def _rows(
    bench: Bench,
    name: str,
    maps: tuple[Array, Array, int],
    label: Callable[[Any, Any], Any],
    target: tuple[float, float],
    peer: tuple[str, Callable[[Path, Any], tuple[float, Array]], Any],
) -> Iterator[Row]:
    """Time one workload. `target` is its seconds, and its ratio to the peer on a GPU."""
    components, probability, count = maps
    seconds, labels, launch = bench.time(lambda: label(components, probability))
    row = Row(
        name, labels.shape, seconds, bool(abs(int(labels.max()) - count) <= count / 100), launch
    )
    is_on_cpu = bench.device == "cpu"
    yield row if is_on_cpu else row.within(target[0])
    package, run_peer, option = peer
    if bench.with_peers and importlib.util.find_spec(package.lower()):
        np.savez(bench.folder / "maps.npz", components, probability)
        their_seconds, theirs = apart(run_peer, bench.folder / "maps.npz", option)
        matched = Row(
            f"{name}, beside its peer", labels.shape, seconds, _f1(labels, theirs) >= 0.99
        )
        yield matched.against(package, their_seconds, 3 if is_on_cpu else target[1])
    tight, same, launch = bench.time(lambda: label(components, probability), memory="1.5GB")
    row = Row(f"{name}, in 1.5 GB", labels.shape, tight, np.array_equal(same, labels), launch)
    yield row.beside("unlimited", seconds, 2)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    for name, shape, pitch, radius, target in [
        ("flows_to_labels, 2D", (4096, 4096), 43, 12.0, (0.05, 50)),
        ("flows_to_labels, 3D", (100, 500, 500), 25, 9.0, (0.055, 30)),
    ]:
        if bench.wants(name):
            peer = ("Cellpose", run_cellpose, bench.device == "cpu")
            yield from _rows(
                bench, name, _flows(shape, pitch, radius), vm.flows_to_labels, target, peer
            )
    for name, shape, pitch, radius, grid, target in [
        ("rays_to_labels, 2D", (4096, 4096), 43, 14, 2, (0.047, 100)),
        ("rays_to_labels, 3D", (100, 200, 200), 25, 7.2, 1, (0.08, 200)),
    ]:
        if bench.wants(name):
            maps = _rays(shape, pitch, radius, grid)
            label = functools.partial(vm.rays_to_labels, grid=grid)
            yield from _rows(bench, name, maps, label, target, ("StarDist", run_stardist, grid))
