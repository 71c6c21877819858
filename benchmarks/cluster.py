"""What dask adds to a run, on a local cluster with one worker and one thread. It needs no GPU."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import distributed
import numpy as np
import zarr
from harness import Bench, Row, specimen

import voxelmill as vm
from voxelmill._cluster import _client

# Blocks are cut as for this many workers.
WORKERS = 100
SMALL = (64, 2048, 2048)
# 10 TB of uint16.
HUGE = (5000, 31_623, 31_623)


class _Scheduled(Exception):
    """Ends a run once the scheduler holds all tasks of its pass."""


def overhead(bench: Bench, client: Any) -> Row:
    """Give the time that a block takes beyond its share of the same run in one process."""
    source, here, there = (bench.folder / f"{name}.zarr" for name in ("in", "here", "there"))
    # Version 0.4 has small files, and so allows many blocks.
    options: dict[str, Any] = {"overwrite": True, "ome_zarr_version": "0.4", "compression": "none"}
    vm.lazy(specimen(SMALL, "uint8")).save(source, **options)
    image = vm.open(source) > 110
    alone, *_ = bench.time(lambda: image.save(here, **options))
    with (
        mock.patch.object(_client.Cluster, "workers", return_value=WORKERS),
        mock.patch.object(
            _client.Tasks, "submit", autospec=True, side_effect=_client.Tasks.submit
        ) as submit,
    ):

        def save() -> None:
            submit.reset_mock()
            image.save(there, client=client, **options)

        shared, *_ = bench.time(save)
    blocks = sum(len(call.args[1]) for call in submit.call_args_list)
    is_right = np.array_equal(vm.open(there).compute(), vm.open(here).compute())
    name = f"cluster: overhead per task, of {blocks}"
    return Row(name, SMALL, (shared - alone) / blocks, is_right)


def graph(bench: Bench, client: Any) -> Row:
    """Give the time from the call until the scheduler holds a task for every block.

    The input has no chunk files. Those of a real one are listed first, so that it can be resumed.
    """
    source: Path = bench.folder / "huge.zarr"
    zarr.create_array(source, shape=HUGE, dtype="uint16", chunks=(64, 256, 256))
    # A run is refused if its output cannot fit the disk, and a mask needs the least room.
    image = vm.median(vm.open(source, axes="zyx"), (2, 6, 6)) > 110
    scheduler, gate = client.cluster.scheduler, distributed.Event(client=client)
    found: dict[str, Any] = {"blocks": 0}

    class Held(_client.Tasks):
        def submit(self, tasks: Sequence[str], **placement: Any) -> None:
            if not placement and not found["blocks"]:
                # The worker must not start on them.
                found["gate"] = client.submit(gate.wait, priority=9)
            found["blocks"] += 0 if placement else len(tasks)
            super().submit(tasks, **placement)

        def next(self) -> tuple[int, bytes] | None:
            if found["blocks"] and len(scheduler.tasks) > found["blocks"]:
                found["seconds"] = time.perf_counter() - began
                raise _Scheduled
            return super().next()

    with (
        mock.patch.object(_client, "Tasks", Held),
        mock.patch.object(_client.Cluster, "workers", return_value=WORKERS),
        vm.using(device=bench.device, progress=False),
    ):
        began = time.perf_counter()
        try:
            image.save(bench.folder / "never.zarr", client=client)
        except _Scheduled:
            gate.set()
    name = f"cluster: the {found['blocks']} tasks of a 10 TB median"
    return Row(name, HUGE, found["seconds"], found["blocks"] >= WORKERS)


def rows(bench: Bench) -> Iterator[Row]:
    """Run the workloads."""
    named = {"cluster: overhead per task": overhead, "cluster: tasks of a 10 TB median": graph}
    wanted = [workload for name, workload in named.items() if bench.wants_long(name)]
    if not wanted:
        return
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        for workload in wanted:
            yield workload(bench, client)
