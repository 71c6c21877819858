"""What a new process waits for: the import, and its first result once the driver is ready."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import scipy.ndimage
from harness import Bench, Row, specimen, timed

import voxelmill as vm

SHAPE = (16, 256, 256)
IMPORT = "import voxelmill, beyond NumPy"
FIRST = "first result of a process, warm kernel cache"
COMMAND = "the command, a Gaussian of a TIFF file on the CPU"
FRAME = (512, 512)
# Listing the devices loads and starts the drivers. Opening the card is part of the first result.
CHILD = """
import json, sys, time
import numpy as np
began = time.perf_counter()
import voxelmill as vm
vm.median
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
    if bench.wants(COMMAND):
        yield command_row(bench)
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


def command_row(bench: Bench) -> Row:
    """Time the whole process."""
    source, output = bench.folder / "frame.ome.tif", bench.folder / "smooth.ome.tif"
    vm.lazy(specimen(FRAME)).save(source, overwrite=True)
    command = [sys.executable, "-m", "voxelmill", "gaussian", str(source), str(output)]
    command += ["--sigma=2", "--device=cpu", "--overwrite"]
    seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), 9, 3)
    right = scipy.ndimage.gaussian_filter(specimen(FRAME), 2, output="f4", mode="nearest")
    return Row(COMMAND, FRAME, seconds, np.allclose(vm.open(output), right, 1e-5)).within(0.1)
