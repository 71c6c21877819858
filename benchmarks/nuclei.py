"""The watershed and reconstruction beside scikit-image, and nuclei with no parameter."""

import importlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.ndimage
from harness import Array, Bench, Row, apart, timed_once

import voxelmill as vm

VOLUME = (128, 512, 512)
MARKERS = 4000
SLIDE = 16384
# The slide repeats a field of this side, with one nucleus in each square of PITCH.
FIELD, PITCH = 2048, 32
SMALL_CARD = "1.5GB"


def _landscape() -> tuple[Array, Array]:
    """Make smooth noise, and markers at random places."""
    random = np.random.default_rng(0)
    heights = scipy.ndimage.gaussian_filter(random.random(VOLUME, np.float32), 3)
    markers = np.zeros(VOLUME, np.uint32)
    markers.flat[random.choice(markers.size, MARKERS, replace=False)] = np.arange(1, MARKERS + 1)
    return heights, markers


def _slide() -> Array:
    """Make nuclei of radius 8 and unequal brightness, some of which touch, with shot noise."""
    random = np.random.default_rng(0)
    places = np.mgrid[PITCH // 2 : FIELD : PITCH, PITCH // 2 : FIELD : PITCH].reshape(2, -1)
    centres = np.zeros((FIELD, FIELD), np.float32)
    jitter = random.integers(-8, 9, places.shape)
    centres[tuple(places + jitter)] = random.uniform(150, 300, places.shape[1])
    field = random.poisson(100 + vm.gaussian(vm.dilation(centres, 8), 1)).astype(np.uint16)
    return np.tile(field, (SLIDE // FIELD,) * 2)


def run_scikit_image(name: str, path: Path) -> float:
    """Time its function on the stored arrays, and store the result in their place."""
    module = "segmentation" if name == "watershed" else "morphology"
    function = getattr(importlib.import_module(f"skimage.{module}"), name)
    with np.load(path) as stored:
        arrays = list(stored.values())
    seconds, result = timed_once(lambda: function(*arrays))
    np.savez(path, result)
    return seconds


def _flood(bench: Bench, name: str, arrays: tuple[Array, Array]) -> Iterator[Row]:
    def call() -> Array:
        return np.asarray(getattr(vm, name)(*arrays))

    seconds, result, _ = bench.time(call)
    row = Row(name, VOLUME, seconds, bool(result.all()))
    if bench.with_peers:
        path = bench.folder / "arrays.npz"
        np.savez(path, *arrays)
        theirs = apart(run_scikit_image, name, path)
        with np.load(path) as stored:
            # Ties decide a few voxels of a watershed.
            is_right = bool(np.mean(stored["arr_0"] != result) <= 1e-2 * (name == "watershed"))
        target = (3 if bench.device == "cpu" else 500) if name == "watershed" else None
        row = Row(name, VOLUME, seconds, is_right).against("scikit-image", theirs, target)
    yield row
    for memory, most in [(SMALL_CARD, 2), ("300MB", 20)]:
        tight, again, _ = bench.time(call, memory=memory)
        row = Row(f"{name}, {memory}", VOLUME, tight, np.array_equal(again, result))
        yield row.beside("all memory", seconds, most)


def _nuclei(bench: Bench) -> Iterator[Row]:
    slide = _slide()
    seconds, labels, _ = bench.time(lambda: vm.segment_nuclei(slide))
    is_right = abs(int(labels.max()) / (SLIDE // PITCH) ** 2 - 1) < 1e-3
    yield Row("segment_nuclei", slide.shape, seconds, is_right).within(0.5)
    tight, again, _ = bench.time(lambda: vm.segment_nuclei(slide), memory=SMALL_CARD)
    row = Row(f"segment_nuclei, {SMALL_CARD}", slide.shape, tight, np.array_equal(again, labels))
    yield row.beside("all memory", seconds, 2)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants_long("watershed"):
        yield from _flood(bench, "watershed", _landscape())
    if bench.wants_long("reconstruction"):
        heights, _ = _landscape()
        yield from _flood(bench, "reconstruction", (heights - heights.std(), heights))
    if bench.wants_long("segment_nuclei"):
        yield from _nuclei(bench)
