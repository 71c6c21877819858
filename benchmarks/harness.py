"""What every family's benchmark shares.

A family is a module with ``rows(bench)``, which yields a `Row` per workload on ``bench.device``.
"""

import atexit
import dataclasses
import functools
import multiprocessing.pool
import os
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

import voxelmill as vm

Array = NDArray[Any]
T = TypeVar("T")

STACK = (134, 1536, 1536)
PEER_TIMEOUT = 600


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of the table."""

    name: str
    shape: tuple[int, ...]
    seconds: float
    is_right: bool
    longest_launch: float = 0.0
    peer: str = ""
    ratio: str = ""
    target: str = ""

    def against(self, peer: str, seconds: float, target: float | None = None) -> "Row":
        """Compare with a peer, which it should beat `target` times over."""
        ratio = seconds / self.seconds
        goal = f"{target:g}x {_verdict(ratio >= target)}" if target else ""
        return dataclasses.replace(
            self, peer=f"{peer} {seconds:.3g} s", ratio=f"{ratio:.1f}x", target=goal
        )

    def beside(self, what: str, seconds: float, most: float) -> "Row":
        """Compare with other work, which it should take at `most` so many times as long as."""
        ratio = self.seconds / seconds
        return dataclasses.replace(
            self,
            peer=f"{what} {seconds:.3g} s",
            ratio=f"{ratio:.2f}x as long",
            target=f"{most:g}x {_verdict(ratio <= most)}",
        )

    def within(self, seconds: float) -> "Row":
        """Compare with a time."""
        return dataclasses.replace(
            self, target=f"{seconds:g} s {_verdict(self.seconds <= seconds)}"
        )


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


@dataclasses.dataclass(frozen=True)
class Bench:
    """The choices of one run. `folder` is for temporary files."""

    device: str
    folder: Path
    repeats: int
    only: tuple[str, ...]
    with_peers: bool
    with_long: bool

    def wants(self, name: str, *, by_default: bool = True) -> bool:
        """Say whether a workload is to run."""
        return any(re.search(part, name) for part in self.only) if self.only else by_default

    def wants_long(self, name: str) -> bool:
        """As `wants`, for one that takes minutes or tens of gigabytes."""
        return self.wants(name, by_default=self.with_long)

    def time(
        self, call: Callable[[], T], *, memory: str | None = None, max_seconds: float = 3
    ) -> tuple[float, T, float]:
        """Time voxelmill. Gives the seconds, a result and the longest launch."""
        launches = []

        def watched() -> T:
            result = call()
            launches.append(getattr(vm.last_run(), "longest_launch", 0.0))
            return result

        with vm.using(device=self.device, memory=memory, progress=False):
            return *timed(watched, self.repeats, max_seconds), max(launches)


def timed(
    call: Callable[[], T], repeats: int, max_seconds: float, warm_up: Callable[[], T] | None = None
) -> tuple[float, T]:
    """Give the median time after a warm-up, and a result. Slow calls are repeated less."""
    result = (warm_up or call)()
    times: list[float] = []
    while len(times) < repeats and sum(times) < max_seconds:
        del result
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def timed_once(call: Callable[[], T]) -> tuple[float, T]:
    """Time one slow call that has nothing left to compile."""
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def peak_bytes() -> int:
    """Give this process's peak memory on Linux, and else zero. `getrusage` counts its parent's."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Run a module's function in a process of its own. Pass large arrays as files."""
    # Unlike a pool's worker, this one may start processes, as multiview-stitcher does.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        worker = pool.submit(os.getpid).result()
        call = pool.submit(function, *arguments)
        if wait([call], PEER_TIMEOUT).not_done:
            os.kill(worker, signal.SIGTERM)
        return call.result()


def with_peer(peer: str, function: Callable[..., T], *arguments: Any) -> T:
    """As `apart`, in the one process that a peer has for the whole run."""
    call = functools.partial(_leaving_the_card, function, arguments)
    return _process_of(peer).apply_async(call).get(PEER_TIMEOUT)


@functools.cache
def _process_of(peer: str) -> multiprocessing.pool.Pool:
    pool = multiprocessing.get_context("spawn").Pool(1)
    atexit.register(pool.terminate)
    return pool


def _leaving_the_card(function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    result = function(*arguments)
    if cupy := sys.modules.get("cupy"):
        cupy.fft.config.get_plan_cache().clear()
        cupy.get_default_memory_pool().free_all_blocks()
    return result


@functools.lru_cache(maxsize=8)
def specimen(shape: tuple[int, ...], dtype: str = "uint16") -> Array:
    """Make blurred random points on an offset of 100, with shot noise."""
    random = np.random.default_rng(0)
    block = (random.random([min(n, 256) for n in shape]) < 1e-3) * np.float32(50_000)
    block = scipy.ndimage.gaussian_filter(block, 2, mode="wrap") + 100
    image = np.empty(shape, dtype)
    inner = np.ix_(*(np.arange(n) % m for n, m in zip(shape[1:], block.shape[1:], strict=True)))

    def fill(index: int) -> None:
        image[index] = np.random.default_rng(index).poisson(block[index % len(block)][inner])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(shape[0])))
    return image
