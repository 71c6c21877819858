"""Small calls, many threads, and a card that other programs use too.

PyTorch plays the other program. The rows with it fill the card, so they count as long workloads.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import multiprocessing
import random
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import STACK, Array, Bench, Row, apart, specimen, timed, timed_once, with_peer
from headline import WORKLOADS, matches

import segmentation
import voxelmill as vm

GB = 10**9
FRAME = (512, 512)
TILE, TILES_ALONG, THREADS = 250, 100, 16
# The peer compiles kernels anew for tile after tile. So on the same tiles it is stopped at a
# multiple of our time, and its best case is repeats of a few tiles that it has seen.
PEER_MAX_RATIO, PEER_TILES, PEER_REPEATS = 3.5, 8, 125
PROCESSES = 8


def time_cupy_median(frame: Array) -> float:
    """Time the peer's 3x3 median."""
    import cupy
    from cupyx.scipy.ndimage import median_filter

    return timed(lambda: median_filter(cupy.asarray(frame), 3, mode="nearest").get(), 500, 1)[0]


def _small_calls(bench: Bench) -> Iterator[Row]:
    frame = specimen(FRAME)
    call = functools.partial(vm.median, frame, 1, footprint="box")
    seconds, result, _ = dataclasses.replace(bench, repeats=500).time(call, max_seconds=1)
    right = scipy.ndimage.median_filter(frame, 3, mode="nearest")
    row = Row("small calls: median, 3x3", FRAME, seconds, np.array_equal(result, right))
    if bench.with_peers and bench.device != "cpu" and importlib.util.find_spec("cupy"):
        row = row.against("CuPy", with_peer("cupy", time_cupy_median, frame))
    yield row

    def is_right(_: int) -> bool:
        with vm.using(device=bench.device):
            return bool(call()[-1, -1] == right[-1, -1])

    with ThreadPoolExecutor(THREADS) as pool:
        together, answers = timed(lambda: list(pool.map(is_right, range(1000))), 3, 1)
    row = Row(f"small calls: each, from {THREADS} threads", FRAME, together / 1000, all(answers))
    yield row.against("one thread", seconds)


def _over_tiles(function: Callable[[Array], Any], image: Array, threads: int) -> Any:
    import dask.array

    tiles = dask.array.from_array(image, TILE, name=False)
    labels = tiles.map_blocks(function, meta=np.empty((0, 0), np.uint32))
    return labels.compute(scheduler="threads", num_workers=threads)


def _pyclesperanto_labels(tile: Array) -> Any:
    import pyclesperanto as cle

    return np.asarray(cle.voronoi_otsu_labeling(tile, **segmentation.SIGMAS))


def time_pyclesperanto_repeats(few: Array) -> float:
    """Give the peer's seconds per tile, once its kernels are compiled."""
    _over_tiles(_pyclesperanto_labels, few, 1)
    image = np.tile(few, (PEER_REPEATS, 1))
    seconds, _ = timed_once(lambda: _over_tiles(_pyclesperanto_labels, image, THREADS))
    return seconds / (image.size / TILE**2)


def time_pyclesperanto_tiles(path: Path, max_seconds: float) -> tuple[float, int]:
    """Give the peer's seconds on a saved image, and how many tiles it did in `max_seconds`."""
    image, done = np.load(path), []
    deadline = time.perf_counter() + max_seconds

    def segment(tile: Array) -> Any:
        if time.perf_counter() > deadline:
            raise TimeoutError
        labels = _pyclesperanto_labels(tile)
        done.append(time.perf_counter() <= deadline)
        return labels

    try:
        return timed_once(lambda: _over_tiles(segment, image, THREADS))[0], len(done)
    except TimeoutError:
        return max_seconds, sum(done)


def _dask_tiles(bench: Bench) -> Iterator[Row]:
    def segment(tile: Array) -> Any:
        with vm.using(device=bench.device):
            return vm.voronoi_otsu(tile, **segmentation.SIGMAS)

    image = specimen((TILE * TILES_ALONG,) * 2)
    # Through dask, whose imports take seconds, as for the peer.
    few = image[:TILE, : TILE * PEER_TILES]
    _over_tiles(segment, few, 1)
    seconds, labels = timed_once(lambda: _over_tiles(segment, image, THREADS))
    is_right = matches(labels, _over_tiles(segment, image, 1)) and labels.any()
    row = Row(f"dask tiles: voronoi_otsu, {THREADS} threads", image.shape, seconds, is_right)
    if not (bench.with_peers and importlib.util.find_spec("pyclesperanto")):
        yield row
        return
    per_tile = with_peer("pyclesperanto", time_pyclesperanto_repeats, few)
    yield row.against("pyclesperanto on repeats, scaled up", per_tile * TILES_ALONG**2, 3)
    np.save(path := bench.folder / "tiles.npy", image)
    peer, done = with_peer(
        "pyclesperanto", time_pyclesperanto_tiles, path, PEER_MAX_RATIO * seconds
    )
    yield row.against(f"pyclesperanto, {done} of the same tiles in", peer, 3)


def hold_memory(orders: Any) -> None:
    """Leave as many bytes of the card free as it is told, or with None take and free by turns."""
    import torch

    held: list[Any] = []

    def leave(free: float) -> None:
        held.clear()
        torch.cuda.empty_cache()
        with contextlib.suppress(torch.OutOfMemoryError):
            size = int(max(torch.cuda.mem_get_info()[0] - free, 0))
            held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))

    turns = random.Random(0)
    while True:
        free = orders.recv()
        leave(GB if free is None else free)
        orders.send(torch.cuda.mem_get_info()[0])
        while free is None and not orders.poll(turns.uniform(0.005, 0.1)):
            leave(turns.choice([0.02, 0.2, 1, 4, 100]) * GB)


@contextlib.contextmanager
def _neighbour() -> Iterator[Callable[[int | None], None]]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=hold_memory, args=(theirs,))
    process.start()
    theirs.close()

    def leave(free: int | None) -> None:
        vm.release()
        ours.send(free)
        if ours.recv() > 1.05 * (free or 1000 * GB):
            raise RuntimeError("PyTorch could not take the card's memory.")

    try:
        yield leave
    finally:
        process.kill()
        process.join()


def _beside_pytorch(bench: Bench, name: str, leave: Callable[[int | None], None]) -> Iterator[Row]:
    workload = WORKLOADS[name]
    image = specimen(workload.shape)
    leave(1000 * GB)
    right = workload.call(image)
    for what, free, calls in [("1 GB free", GB, 1), ("memory comes and goes", None, 2)]:
        is_right, seconds, warning_count = True, 0.0, 0
        for _ in range(calls):
            leave(free)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                took, result = timed_once(functools.partial(workload.call, image))
            seconds = max(seconds, took)
            warning_count += sum(issubclass(each.category, vm.Warning) for each in caught)
            is_right &= matches(result, right, workload.tolerance)
            del result
        row = Row(f"crowded, {what}: {name}", workload.shape, seconds, is_right)
        yield dataclasses.replace(row, peer=f"{warning_count} warnings")


def share_the_card(folder: Path, device: str) -> bool:
    """Filter the folder's input a few times, and say whether that gave the folder's result."""
    image, right = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("input", "result"))
    warnings.simplefilter("ignore", vm.Warning)
    with vm.using(device=device):
        return all(np.array_equal(WORKLOADS["median"].call(image), right) for _ in range(3))


def _many_processes(bench: Bench, leave: Callable[[int | None], None]) -> Row:
    leave(1000 * GB)
    np.save(bench.folder / "input.npy", specimen(STACK))
    np.save(bench.folder / "result.npy", WORKLOADS["median"].call(specimen(STACK)))
    leave(4 * GB)
    began = time.perf_counter()
    with ThreadPoolExecutor(PROCESSES) as pool:
        work = functools.partial(apart, share_the_card, bench.folder)
        answers = list(pool.map(work, [bench.device] * PROCESSES))
    name = f"crowded, 4 GB free: {PROCESSES} processes, 3 medians each"
    return Row(name, STACK, time.perf_counter() - began, all(answers))


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants("small calls", by_default=bench.device != "cpu"):
        yield from _small_calls(bench)
    if bench.device != "cpu" and bench.wants("dask tiles"):
        yield from _dask_tiles(bench)
    named = ["processes", *WORKLOADS]
    wanted = [name for name in named if bench.wants_long(f"crowded: {name}")]
    if bench.device != "cpu" and wanted:
        with _neighbour() as leave, vm.using(device=bench.device, progress=False):
            for name in wanted:
                if name in WORKLOADS:
                    yield from _beside_pytorch(bench, name, leave)
                else:
                    yield _many_processes(bench, leave)
