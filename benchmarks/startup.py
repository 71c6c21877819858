"""What a new process waits for: the import, and its first result once the driver is ready."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import scipy.ndimage
from harness import Bench, Row, specimen

SHAPE = (16, 256, 256)
IMPORT = "import voxelmill, beyond NumPy"
FIRST = "first result of a process, warm kernel cache"
# Listing the devices loads and starts the drivers. Opening the card is part of the first result.
CHILD = """
import json, sys, time
import numpy as np
began = time.perf_counter()
import voxelmill as vm
imported = time.perf_counter() - began
stack = np.load(sys.argv[2] + "/stack.npy")
vm.configure(device=sys.argv[1], progress=False)
vm.devices()
began = time.perf_counter()
result = vm.median(stack, 1, footprint="box")
first = time.perf_counter() - began
np.save(sys.argv[2] + "/result.npy", result)
print(json.dumps([imported, first, vm.last_run().longest_launch]))
"""


def rows(bench: Bench) -> Iterator[Row]:
    """Give the median of a few processes, after one that fills the caches."""
    if not any(bench.wants(name, by_default=bench.device != "cpu") for name in (IMPORT, FIRST)):
        return
    stack = specimen(SHAPE)
    np.save(bench.folder / "stack.npy", stack)
    command = [sys.executable, "-c", CHILD, bench.device, str(bench.folder)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(1 + min(bench.repeats, 3))]
    imported, first, launches = zip(*runs[1:], strict=True)
    right = scipy.ndimage.median_filter(stack, 3, mode="nearest")
    is_right = np.array_equal(np.load(bench.folder / "result.npy"), right)
    if bench.wants(IMPORT):
        yield Row(IMPORT, (), statistics.median(imported), is_right).within(0.1)
    if bench.wants(FIRST):
        yield Row(FIRST, SHAPE, statistics.median(first), is_right, max(launches)).within(1)
