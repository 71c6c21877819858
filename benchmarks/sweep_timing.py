"""Timing the sweep's cases in one library. Each function here runs in a process of its own."""

import dataclasses
import functools
import importlib
import importlib.util
import itertools
import math
import multiprocessing
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import types
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sweep_cases
import sweep_cle
from harness import PEER_TIMEOUT, Array
from sweep_cases import Call, Case, Plain
from sweep_inputs import Inputs, load

import voxelmill as vm

SAMPLES = 2048
MAX_REPEATS = 25
# A call is repeated until it has taken this long.
ENOUGH_SECONDS = 0.04
SKIMAGE = ("filters", "measure", "morphology", "segmentation")

# By interface, size and case: the seconds, the peer's name and samples of the result.
Timings = dict[tuple[str, str, str], tuple[float, str, Array]]


@dataclasses.dataclass(frozen=True)
class Job:
    """What to time. `names` are those of cases, by interface."""

    folder: Path
    device: str
    seed: int
    sizes: tuple[str, ...]
    names: dict[str, list[str]]
    records: Path = Path()

    def cases(self, *interfaces: str) -> list[Case]:
        """Give the cases that any of these interfaces has."""
        names = {name for each in interfaces for name in self.names.get(each, ())}
        cases = sweep_cle.CASES if interfaces == ("cle",) else sweep_cases.CASES
        return [case for case in cases if case.name in names]

    def inputs(self, case: Case, size: str, convert: Callable[[Array], Any]) -> Inputs:
        """Give a case's inputs, each converted when it is first used."""
        dtype = case.types[zlib.crc32(f"{self.seed} {case.name}".encode()) % len(case.types)]

        def fetch(name: str) -> Any:
            array = load(self.folder, size, dtype if name == "on_host" else name)
            return array if name == "on_host" else convert(array)

        return Inputs(fetch, dtype, load(self.folder, size, "mask").shape)


@dataclasses.dataclass(frozen=True)
class Library:
    """How arrays reach a library's device and come back, and how to wait for it."""

    namespace: Any
    push: Callable[[Array], Any] = lambda array: array
    pull: Callable[[Any], Any] = lambda array: array
    wait: Callable[[], None] = lambda: None


def _to_host(result: Any, pull: Callable[[Any], Any]) -> Any:
    if isinstance(result, dict):
        return {name: _to_host(column, pull) for name, column in result.items()}
    is_there = isinstance(result, np.ndarray | np.generic) or not hasattr(result, "shape")
    return result if is_there else pull(result)


def _samples(result: Any) -> Array:
    """Give a result's size and some of its values, wherever it is."""
    if isinstance(result, dict):
        return np.concatenate([_samples(result[name]) for name in sorted(set(result) - {"label"})])
    is_on_card = type(result).__module__.startswith("cupy")
    flat: Any = (result if is_on_card else np.asarray(result)).ravel()
    values = flat[np.random.default_rng(0).integers(0, flat.size, SAMPLES)]
    return np.append(float(flat.size), values.get() if is_on_card else values).astype(np.float32)


def _median_time(call: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    result = None
    while len(times) < MAX_REPEATS and sum(times) < ENOUGH_SECONDS:
        result = None
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def _time(job: Job, library: Library, case: Case, call: Call, size: str, interface: str) -> Any:
    """Give the seconds and samples of the result. None if the library lacks the case there."""
    pushed = job.inputs(case, size, library.push)

    def on_device() -> Any:
        result = call(library.namespace, pushed)
        library.wait()
        return result

    def from_host() -> Any:
        given = Inputs(pushed.fetch, pushed.dtype, pushed.shape)
        return _to_host(call(library.namespace, given), library.pull)

    if on_device() is None:
        return None
    seconds, result = _median_time(from_host if interface == "numpy" else on_device)
    return seconds, _samples(result)


def _time_all(
    job: Job, libraries: dict[str, Library], calls: Callable[[Case], dict[str, Call | None]]
) -> None:
    """Time each call that has not begun, into a file of its own. A failure ends the process."""
    warnings.simplefilter("ignore")
    for size, (interface, library) in itertools.product(job.sizes, libraries.items()):
        is_left_out = interface == "cle" and size not in ("frame", "stack")
        for case in [] if is_left_out else job.cases(interface):
            for nth, (peer, call) in enumerate(calls(case).items()):
                record = job.records / f"{interface} {size} {case.name.replace(':', '')} {nth}"
                if call is None or record.exists():
                    continue
                key = interface, size, case.name
                record.write_bytes(pickle.dumps((key, (math.inf, peer, np.zeros(1)))))
                if timing := _time(job, library, case, call, size, interface):
                    record.write_bytes(pickle.dumps((key, (timing[0], peer, timing[1]))))
                else:
                    record.write_bytes(b"")


def collect(timer: Callable[[Job], None], job: Job) -> Timings:
    """Run a timer in a new process, and again after each crash. A call that failed takes for ever.

    Of a case's calls, the time is the fastest's and the samples are the first's.
    """
    job = dataclasses.replace(job, records=Path(tempfile.mkdtemp(dir=job.folder)))
    began = time.perf_counter()
    begun = -1
    while begun < (begun := len(list(job.records.iterdir()))):
        process = multiprocessing.get_context("spawn").Process(target=timer, args=[job])
        process.start()
        process.join(PEER_TIMEOUT)
        process.kill()
        if process.exitcode == 0:
            break
    print(f"{timer.__name__} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
    timings: Timings = {}
    for record in filter(None, map(Path.read_bytes, sorted(job.records.iterdir()))):
        key, (seconds, peer, samples) = pickle.loads(record)
        first = timings.get(key, (seconds, peer, samples))
        seconds, peer = min(first[:2], (seconds, peer))
        timings[key] = seconds, peer, first[2]
    return timings


def _cupy(namespace: Any) -> Library:
    import cupy

    return Library(namespace, cupy.asarray, cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize)


def _cle(module: Any) -> Library:
    module.wait_for_kernel_to_finish(True)
    return Library(module, module.push, module.pull)


def has_cupy(device: str) -> bool:
    """Say whether CuPy can work on a device."""
    return device.startswith("cuda") and importlib.util.find_spec("cupy") is not None


def time_voxelmill(job: Job) -> None:
    """Time NumPy, GPU arrays and `cle`."""
    from voxelmill import cle

    vm.configure(device="auto" if job.device == vm.devices()[0].id else job.device, progress=False)
    libraries = {"numpy": Library(None), "cle": _cle(cle)}
    if has_cupy(job.device):
        libraries["card"] = _cupy(None)
    _time_all(job, libraries, lambda case: {"voxelmill": case.ours})


def time_arrays(job: Job) -> None:
    """Time CuPy and cuCIM, or on any other device SciPy and scikit-image."""
    on_card = has_cupy(job.device)
    xp, ndi, skimage = ("cupy", "cupyx.scipy.ndimage", "cucim.skimage")
    if not on_card:
        xp, ndi, skimage = ("numpy", "scipy.ndimage", "skimage")
    modules = {"xp": xp, "ndi": ndi} | {name: f"{skimage}.{name}" for name in SKIMAGE}
    m = types.SimpleNamespace(**{key: importlib.import_module(n) for key, n in modules.items()})
    distances = importlib.import_module("cucim.core.operations.morphology") if on_card else m.ndi
    m.distance_transform = distances.distance_transform_edt
    libraries = {"numpy": _cupy(m), "card": _cupy(m)} if on_card else {"numpy": Library(m)}
    name = "CuPy" if on_card else "SciPy"
    _time_all(
        job,
        libraries,
        lambda case: {f"{name} or {skimage.partition('.')[0]}": case.arrays, skimage: case.cucim},
    )


def time_pyclesperanto(job: Job) -> None:
    """Time pyclesperanto on the same card."""
    import pyclesperanto

    name = next(each.name for each in vm.devices() if job.device in (each.id, *each.other_ids))
    pyclesperanto.select_device(name)
    libraries = dict.fromkeys(["numpy", "card", "cle"], _cle(pyclesperanto))
    _time_all(job, libraries, lambda case: {"pyclesperanto": case.cle})


def time_commands(job: Job) -> Timings:
    """Time the command from an uncompressed TIFF to another, once for each case."""
    timings: Timings = {}
    for size in job.sizes:
        for case in job.cases("command"):
            if not isinstance(call := case.ours, Plain):
                continue
            source = job.folder / "input.ome.tif"
            output = job.folder / "output.ome.tif"
            image = getattr(job.inputs(case, size, lambda array: array), call.input)
            vm.lazy(image).save(source, overwrite=True)
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in call.options.items()]
            command = [sys.executable, "-m", "voxelmill", call.operation.replace("_", "-")]
            command += [str(source), str(output), *flags, "--overwrite", f"--device={job.device}"]
            began = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds = time.perf_counter() - began
            samples = _samples(vm.open(output).compute())
            timings["command", size, case.name] = seconds, "voxelmill", samples
    return timings


@functools.cache
def script_overhead(job_folder: Path, device: str, size: str) -> float:
    """Time a peer's script that only starts, reads a TIFF and writes one."""
    source = job_folder / "input.ome.tif"
    vm.lazy(load(job_folder, size, "uint16")).save(source, overwrite=True)
    start = (
        "import cupy, cupyx.scipy.ndimage; cupy.empty(1)"
        if has_cupy(device)
        else "import scipy.ndimage"
    )
    script = f"{start}; import sys, tifffile as t; t.imwrite(sys.argv[2], t.imread(sys.argv[1]))"
    command = [sys.executable, "-c", script, str(source), str(job_folder / "copy.tif")]
    subprocess.run(command, check=True)
    return _median_time(lambda: subprocess.run(command, check=True))[0]
