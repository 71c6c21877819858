"""Time each workload beside its peer, check every result, and print a table.

A time is the median of several whole calls: a pageable NumPy array in, a freshly allocated one out,
kernels already compiled. Each peer runs in a process of its own.
"""

import argparse
import functools
import importlib.util
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from workloads import CPU, GPU, Array, Workload, specimen

import voxelmill as vm

PEER_TIMEOUT = 600
MOST_SLOWDOWN = 1.5
HEADING = ["Workload", "Shape", "voxelmill", "Peer", "Ratio", "Target", "Longest launch", "Result"]


def timed(call: Callable[[], Array], repeats: int, patience: float) -> tuple[float, Array]:
    """Give the median time after a warm-up, and a result. Slow calls are repeated less."""
    result = call()
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        del result
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def run_peer(workload: Workload, folder: Path) -> float:
    """Time the peer on the folder's input, and leave its result there."""
    image = np.load(folder / "input.npy")
    if workload.peer == "cupy":
        import cupy
        import cupyx.scipy.ndimage

        def call() -> Array:
            on_device = workload.with_ndimage(cupyx.scipy.ndimage, cupy.asarray(image))
            return np.asarray(on_device.get())
    else:
        import scipy.ndimage

        call = functools.partial(workload.with_ndimage, scipy.ndimage, image)
    seconds, result = timed(call, repeats=9, patience=8)
    np.save(folder / "peer.npy", result)
    return seconds


def verdict(is_met: bool) -> str:
    """Say whether a target was met."""
    return "met" if is_met else "MISSED"


class Bench:
    """Keeps the latest input and peer's result, which neighbouring rows share."""

    def __init__(self, folder: Path, repeats: int) -> None:
        self._folder, self._repeats = folder, repeats
        self._specimen = functools.lru_cache(maxsize=1)(specimen)
        self._peer: tuple[object, float] = (None, 0.0)
        self._unlimited: dict[object, float] = {}
        self.wrong = 0

    def _peer_seconds(self, workload: Workload, image: Array) -> float | None:
        if workload.peer is None or importlib.util.find_spec(workload.peer) is None:
            return None
        key = (workload.work, workload.peer)
        if self._peer[0] != key:
            np.save(self._folder / "input.npy", image)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                job = pool.apply_async(run_peer, (workload, self._folder))
                self._peer = (key, job.get(PEER_TIMEOUT))
        return self._peer[1]

    def row(self, workload: Workload, device: str) -> list[str]:
        """Run one workload."""
        image = self._specimen(workload.shape, workload.dtype)
        launches = []

        def call() -> Array:
            result = getattr(vm, workload.operation)(image, workload.size, **workload.options())
            launches.append(getattr(vm.last_run(), "longest_launch", 0.0))
            return np.asarray(result)

        with vm.using(device=device, memory=workload.memory, progress=False):
            seconds, result = timed(call, self._repeats, patience=8)
        is_right = workload.check_samples(image, result)
        peer = self._peer_seconds(workload, image)
        comparison = [f"no {workload.peer}" if workload.peer else "", "", ""]
        if peer is not None:
            is_right &= workload.agree(result, np.load(self._folder / "peer.npy", mmap_mode="r"))
            ratio = peer / seconds
            target = f"{workload.target:g}x {verdict(ratio >= workload.target)}"
            comparison = [f"{workload.peer} {peer:.3g} s", f"{ratio:.1f}x", target]
        if workload.memory is None:
            self._unlimited[workload.work] = seconds
        elif unlimited := self._unlimited.get(workload.work):
            ratio = seconds / unlimited
            target = f"{MOST_SLOWDOWN}x {verdict(ratio <= MOST_SLOWDOWN)}"
            comparison = ["itself, unlimited", f"{ratio:.2f}x as long", target]
        self.wrong += not is_right
        return [
            workload.name,
            "x".join(map(str, workload.shape)),
            f"{seconds:.3g} s",
            *comparison,
            f"{1000 * max(launches):.1f} ms" if max(launches) else "",
            "right" if is_right else "WRONG",
        ]


def print_table(title: str, rows: list[list[str]]) -> None:
    """Print rows as an aligned Markdown table."""
    widths = [max(map(len, column)) for column in zip(HEADING, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in [HEADING, ["-" * width for width in widths], *rows]:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    """Run the benchmark. The exit status is 1 if any result was wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="an id; the best GPU and cpu by default")
    parser.add_argument("--only", default="", help="run the workloads whose name contains this")
    parser.add_argument("--repeats", type=int, default=15, help="timed calls per workload")
    options = parser.parse_args()
    names = {device.id: device.name for device in vm.devices()}
    if unknown := set(options.device or []) - set(names):
        parser.error(f"no such device: {', '.join(unknown)}. Choose from {', '.join(names)}.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), max(options.repeats, 1))
        for device in options.device or dict.fromkeys([next(iter(names)), "cpu"]):
            workloads = CPU if device == "cpu" else GPU
            rows = [bench.row(each, device) for each in workloads if options.only in each.name]
            print_table(f"{names[device]} ({device}), {os.cpu_count()} cores", rows)
    return 1 if bench.wrong else 0


if __name__ == "__main__":
    sys.exit(main())
