"""Deskewing, affine maps, and a whole light-sheet experiment."""

import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from harness import STACK, Array, Bench, Row, apart, peak_bytes, specimen, timed, with_peer

import voxelmill as vm

ZEISS: dict[str, Any] = {"angle": 30, "step": 0.3, "pixel_size": 0.145, "skew": "y"}
WIDE: dict[str, Any] = {"angle": 35, "step": 1.2, "pixel_size": 0.101, "skew": "x"}
JANELIA: dict[str, Any] = {"angle": 31.8, "step": 0.3, "pixel_size": 0.104, "skew": "x"}
WIDE_STACK, LATTICE_STACK = (401, 2304, 512), (300, 512, 1024)
TIMEPOINTS, WAVELENGTHS, ITERATIONS = 10, (488, 560), 10


def rows(bench: Bench) -> Iterator[Row]:
    """Time each workload."""
    on_gpu = bench.device != "cpu"
    if bench.wants("deskew y", by_default=on_gpu):
        yield from _deskew_y(bench, on_gpu)
    if bench.wants("deskew x", by_default=on_gpu):
        yield from _deskew_x(bench)
    if bench.wants("rotate", by_default=on_gpu):
        yield _rotate(bench)
    if bench.wants("lattice", by_default=on_gpu):
        yield _lattice(bench)


def _is_deskewed(result: Array, raw: Array, geometry: dict[str, Any]) -> bool:
    """Compare the first, a middle and the last section with the formula in float64."""
    across = 1 if geometry["skew"] == "x" else 2
    sin, cos = np.sin(np.radians(geometry["angle"])), np.cos(np.radians(geometry["angle"]))
    ratio = geometry["step"] / geometry["pixel_size"]
    height, along = np.indices(result.take(0, across).shape)
    plane, part = np.divmod((along - height[::-1] * cos / sin) / ratio, 1)
    near = height[::-1] / sin + part * ratio * cos
    feet = [[plane, near], [plane + 1, near - ratio * cos]]
    for index in (0, raw.shape[across] // 3, -1):
        section = raw.take(index, across).astype(np.float64)
        before, after = (
            scipy.ndimage.map_coordinates(section, foot, order=1, cval=np.nan) for foot in feet
        )
        expected = np.nan_to_num(before + part * (after - before))
        # A tap that lies on the stack's very edge may round to either side of it.
        is_clear = np.ones(expected.shape, bool)
        for place in (plane + part, near, near - ratio * cos):
            is_clear &= np.abs(place - np.rint(place)) > 1e-5
        tolerance = 0.01 if result.dtype.kind == "f" else 0.51
        if not (np.abs(result.take(index, across) - expected)[is_clear] <= tolerance).all():
            return False
    return True


def _pyclesperanto(path: Path) -> float:
    import pyclesperanto as cle

    raw, size = np.load(path), ZEISS["pixel_size"]
    sizes = {"voxel_size_x": size, "voxel_size_y": size, "voxel_size_z": ZEISS["step"]}
    return timed(lambda: cle.pull(cle.deskew_y(raw, angle=ZEISS["angle"], **sizes)), 3, 3)[0]


def _deskew(bench: Bench, name: str, raw: Array, memory: str | None, **options: Any) -> Row:
    seconds, result, launch = bench.time(
        lambda: vm.deskew(raw, **options), memory=memory, max_seconds=1.5
    )
    return Row(name, raw.shape, seconds, _is_deskewed(result, raw, options), launch)


def _deskew_y(bench: Bench, on_gpu: bool) -> Iterator[Row]:
    raw = specimen(STACK)
    row = _deskew(bench, "deskew y", raw, None, **ZEISS)
    if on_gpu and bench.with_peers:
        np.save(bench.folder / "raw.npy", raw)
        peer = with_peer("pyclesperanto", _pyclesperanto, bench.folder / "raw.npy")
        row = row.against("pyclesperanto", peer, 5)
    yield row
    if on_gpu:
        limited = _deskew(bench, "deskew y in 1.5 GB", raw, "1.5GB", **ZEISS)
        yield limited.beside("unlimited", row.seconds, 1.5)


def _deskew_x(bench: Bench) -> Iterator[Row]:
    raw = specimen(WIDE_STACK)
    row = _deskew(bench, "deskew x to 294x2304x5184", raw, None, **WIDE)
    yield row.within(0.7)
    yield _deskew(bench, "deskew x in 1.5 GB", raw, "1.5GB", **WIDE).beside(
        "unlimited", row.seconds, 1.5
    )
    yield _deskew(bench, "deskew x to float32 in 1.5 GB", raw, "1.5GB", **WIDE, dtype="float32")
    top = vm.project(vm.deskew(vm.lazy(raw), **WIDE), "z")
    seconds, result, launch = bench.time(top.compute, max_seconds=1)
    is_right = np.array_equal(result[-2:], vm.deskew(raw[:, -2:], **WIDE).max(0))
    yield Row("deskew x, projected", raw.shape, seconds, is_right, launch)


def _rotate(bench: Bench) -> Row:
    image = specimen(STACK)
    seconds, result, launch = bench.time(lambda: vm.rotate(image, 30, reshape=False), max_seconds=1)
    expected = scipy.ndimage.rotate(image[-1], 30, reshape=False, order=1, output=np.float64)
    is_right = bool(np.abs(result[-1] - expected).max() <= 0.51)
    return Row("rotate by 30 degrees", image.shape, seconds, is_right, launch)


def _lattice(bench: Bench) -> Row:
    """Compare a run over a folder with its computing alone, and its reading and writing alone."""
    raw, source, out = specimen(LATTICE_STACK), bench.folder / "raw", bench.folder / "out"
    source.mkdir()
    files = [
        source / f"cell_ch{channel}_stack{t:04}_{nm}nm_0000000msec_0000000000msecAbs.tif"
        for t in range(TIMEPOINTS)
        for channel, nm in enumerate(WAVELENGTHS)
    ]
    vm.lazy(raw, axes="zyx").save(files[0])
    with ThreadPoolExecutor() as pool:
        list(pool.map(shutil.copy, files[:1] * len(files), files[1:]))
    z, y, x = np.ogrid[-15:16, -15:16, -15:16]
    psf = np.exp(-(z**2 + y**2 + (x + z / 2) ** 2) / 30).astype(np.float32)
    vm.lazy(psf, axes="zyx").save(bench.folder / "psf.tif")

    computing, launch, top = _computing_alone(bench, raw, psf, len(files))
    seconds, early, late = apart(_run_lattice, bench.folder, bench.device)
    tops = [vm.open(file).compute().astype(int) for file in (out / "mip_z").iterdir()]
    is_right = (
        len(tops) == len(files) and np.abs(np.array(tops) - top).max() <= 1 + 1e-3 * top.max()
    )
    written = sum(file.stat().st_size for file in out.rglob("*.tif")) // len(files)
    _empty(out)
    moving = _moving_alone(files, out, written)
    _empty(out)
    _empty(source)

    memory = f"{late / 1e9:.1f} GB of RAM; {early / 1e9:.1f} for 12"
    row = Row(
        f"lattice, {len(files)} stacks ({memory})", raw.shape, seconds, bool(is_right), launch
    )
    (_, faster), (slowest, slower) = sorted([(computing, "computing"), (moving, "files")])
    return row.beside(f"{faster} alone {min(computing, moving):.3g} s, {slower}", slowest, 1.3)


def _computing_alone(
    bench: Bench, raw: Array, psf: Array, count: int
) -> tuple[float, float, Array]:
    """Compute `count` stacks, three at a time, from memory into arrays that are used again.

    The projection is not timed, which errs against the workflow: as a call of its own it would
    upload the volume again, while the workflow takes it from the tiles on the device.
    """
    data = vm.with_geometry(raw, **JANELIA)
    sharp = vm.deconvolve(data, psf, ITERATIONS, background=100, psf_skewed=True)
    flat, own, launches = vm.deskew(sharp, dtype="uint16"), threading.local(), []

    def compute(_: int) -> Any:
        if not hasattr(own, "volume"):
            own.volume = np.empty(flat.shape, flat.dtype)
        with vm.using(device=bench.device, progress=False):
            flat.compute(out=own.volume)
            launches.append(getattr(vm.last_run(), "longest_launch", 0.0))
        return own.volume

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(compute, range(3)))
        began = time.perf_counter()
        *_, volume = pool.map(compute, range(count))
        return time.perf_counter() - began, max(launches), volume.max(0)


def _moving_alone(files: list[Path], out: Path, written: int) -> float:
    """Read each file, and write as many bytes as its outputs have, by plain calls, all at once."""

    def move(file: Path) -> None:
        piece = memoryview(bytearray(1 << 20))
        with file.open("rb", 0) as source, (out / file.name).open("wb") as sink:
            while source.readinto(piece):
                pass
            for start in range(0, written, len(piece)):
                sink.write(piece[: written - start])

    began = time.perf_counter()
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(move, files))
    return time.perf_counter() - began


def _empty(folder: Path) -> None:
    """Remove the files side by side, as a RAM disk takes long to free their pages."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(Path.unlink, [path for path in folder.rglob("*") if path.is_file()]))


def _run_lattice(folder: Path, device: str) -> tuple[float, int, int]:
    """Give the seconds for the whole folder, and the peak memory for 12 stacks and for all."""

    def run(**subset: Any) -> tuple[float, int]:
        _empty(folder / "out")
        began = time.perf_counter()
        vm.lattice(folder / "raw", folder / "out", **options, **subset)
        return time.perf_counter() - began, peak_bytes()

    options = {"psf": folder / "psf.tif", "psf_skewed": True, "psf_prepared": True, **JANELIA}
    options.update(iterations=ITERATIONS, background=100, dtype="uint16", quiet=True)
    vm.configure(device=device, progress=False)
    early = run(timepoints=range(6))[1]
    seconds, late = run()
    return seconds, early, late
