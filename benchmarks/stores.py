"""Reading, writing and filtering OME-Zarr, beside tensorstore. Give a RAM disk as the folder.

tensorstore gets the same shards and chunks, and writes no pyramid.
"""

import dataclasses
import importlib.util
import json
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Bench, Row, apart, specimen, timed

import voxelmill as vm

# 3.2 GB of uint16.
SHAPE = (384, 2048, 2048)
PERIOD = 32
RADIUS = (2, 6, 6)
REPEATS = 3
# How many times as fast as tensorstore with each codec voxelmill is to be with its default.
TARGETS = {"zstd": 2, "blosc": 1}


def _stack() -> Array:
    return np.tile(specimen((PERIOD, *SHAPE[1:])), (SHAPE[0] // PERIOD, 1, 1))


def _time_writing(write: Callable[[], Any], store: Path) -> float:
    """Give the median time. Removing the store before each is left out."""
    times = []
    for _ in range(REPEATS):
        shutil.rmtree(store, ignore_errors=True)
        began = time.perf_counter()
        write()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def _bytes_in(store: Path) -> int:
    return sum(file.stat().st_size for file in store.rglob("*") if file.is_file())


def run_tensorstore(store: Path, output: Path) -> tuple[float, float, bool]:
    """Time reading a store's first level and writing it again, and say whether it read right."""
    import tensorstore

    def spec(path: Path) -> dict[str, Any]:
        return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}

    def write() -> None:
        metadata = json.loads((store / "0" / "zarr.json").read_text())
        options = {"metadata": metadata, "context": {"file_io_sync": False}}
        tensorstore.open(spec(output) | options, create=True).result().write(stack).result()

    opened = tensorstore.open(spec(store / "0")).result()
    reading, stack = timed(lambda: opened.read().result(), REPEATS, 5)
    writing = _time_writing(write, output)
    shutil.rmtree(output)
    return reading, writing, np.array_equal(stack[-PERIOD:], specimen((PERIOD, *SHAPE[1:])))


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if not bench.wants("OME-Zarr", by_default=bench.device != "cpu"):
        return
    stack = _stack()
    source, output = bench.folder / "in.ome.zarr", bench.folder / "out.ome.zarr"
    with vm.using(device=bench.device, progress=False):
        writing = _time_writing(lambda: vm.lazy(stack).save(source), source)
        reading, found = timed(lambda: vm.open(source).compute(), REPEATS, 5)
        is_right = np.array_equal(found, stack)
        del found

        median = vm.median(vm.open(source), RADIUS)
        seconds = _time_writing(lambda: median.save(output), output)
        corner = vm.median(stack[:40, :300, :300], RADIUS)[:38, :294, :294]
        is_median = np.array_equal(vm.open(output)[:38, :294, :294].compute(), corner)
        size = _bytes_in(output)
        median.save(output, compression="zstd", overwrite=True)
        name = f"OME-Zarr, median to another, {size / _bytes_in(output):.2f} of the bytes of zstd"
        yield Row(name, SHAPE, seconds, is_median).within(1.1)
        shutil.rmtree(output)

        for codec, target in TARGETS.items():
            pair = [
                Row("OME-Zarr, read", SHAPE, reading, is_right),
                Row("OME-Zarr, write with a pyramid", SHAPE, writing, is_right),
            ]
            if not (bench.with_peers and importlib.util.find_spec("tensorstore")):
                yield from pair
                break
            vm.lazy(stack).save(source, compression=codec, overwrite=True)
            *times, peer_is_right = apart(run_tensorstore, source, output)
            for row, peer in zip(pair, times, strict=True):
                compared = row.against(f"tensorstore, {codec}", peer, target)
                yield dataclasses.replace(compared, is_right=is_right and peer_is_right)
    shutil.rmtree(source)
