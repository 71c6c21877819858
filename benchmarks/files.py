"""Opening long files, and a Gaussian from file to file beside plain I/O and dask-image.

The Gaussian takes minutes and 25 GB of disk. Each of its times is of one run, from opening the
input to the finished output. Nobody forces outputs to disk, so a real one makes the times depend on
when the system flushes them.
"""

import dataclasses
import importlib.util
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.ndimage
import tifffile
from harness import Bench, Row, apart, specimen, timed, timed_once

import voxelmill as vm

MANY_PLANES = (100_000, 32, 32)
SMALL, LARGE = (96, 2048, 2048), (960, 2048, 2048)
SIGMA = 2
# The inputs repeat a specimen of this many planes.
PERIOD = 32
PIECE = 4 << 20
# They divide the image, so that no two of dask's tasks write one chunk.
DASK_CHUNKS = (96, 512, 512)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    if bench.wants("open 100,000 planes") and bench.device == "cpu":
        yield from openings(bench)
    if bench.wants_long("file to file"):
        yield from gaussians(bench)


def openings(bench: Bench) -> Iterator[Row]:
    """Open files with a directory for each plane."""
    planes = np.random.default_rng(0).integers(0, 100, MANY_PLANES, "uint8")
    tifffile.imwrite(bench.folder / "ImageJ.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(bench.folder / "OME-TIFF.tif", planes, ome=True, metadata={"axes": "ZYX"})
    vm.save({bench.folder / "zstd OME-TIFF.ome.tif": planes}, compression="zstd")
    for path in sorted(bench.folder.glob("*.tif")):
        seconds, image = timed(lambda path=path: vm.open(path), bench.repeats, 1)  # type: ignore[misc]
        is_right = image.shape == MANY_PLANES and np.array_equal(image[-1], planes[-1])
        name = f"open 100,000 planes, {path.name.partition('.')[0]}"
        yield Row(name, MANY_PLANES, seconds, is_right).within(1)
        path.unlink()


def write_stack(path: Path, shape: tuple[int, ...]) -> None:
    """Write an uncompressed OME-TIFF without holding it in memory."""
    block = specimen((PERIOD, *shape[1:]))
    planes = (block[z % PERIOD] for z in range(shape[0]))
    options = {"bigtiff": True, "metadata": {"axes": "ZYX"}}
    tifffile.imwrite(path, planes, shape=shape, dtype=block.dtype, **options)


def gaussians(bench: Bench) -> Iterator[Row]:
    """Filter each size in each format."""
    for shape in (SMALL, LARGE):
        tiff, store = bench.folder / "in.ome.tif", bench.folder / "in.ome.zarr"
        write_stack(tiff, shape)
        row = gaussian_row(bench, tiff, "OME-TIFF")
        with_peers = bench.with_peers and shape == LARGE
        if with_peers:
            row = row.beside("read + write", plain_io(tiff, 2 * tiff.stat().st_size), 1.5)
        yield row

        vm.open(tiff).save(store)
        tiff.unlink()
        row = gaussian_row(bench, store, "OME-Zarr")
        if with_peers and importlib.util.find_spec("dask_image"):
            output = bench.folder / "dask.zarr"
            row = row.against("dask-image", apart(run_dask, store, output), 3)
            row = dataclasses.replace(row, is_right=row.is_right and is_blurred(store, output))
            remove(output)
        yield row
        remove(store)


def gaussian_row(bench: Bench, source: Path, kind: str) -> Row:
    """Time and check one run. Its name tells the most memory that its process held."""
    output, shape = source.with_name(source.name.replace("in", "out")), vm.open(source).shape
    seconds, peak = apart(run_voxelmill, bench.device, source, output)
    is_right = is_blurred(source, output)
    remove(output)
    name = f"file to file, {kind}, {2e-9 * np.prod(shape):.1f} GB, peak {peak / 1e9:.2f} GB"
    return Row(name, shape, seconds, is_right)


def run_voxelmill(device: str, source: Path, output: Path) -> tuple[float, int]:
    """Give the seconds and the peak of resident memory, with the kernels already compiled."""
    with vm.using(device=device, progress=False):
        vm.gaussian(vm.open(source)[:20, :64, :64], SIGMA).compute()
        return watched(lambda: vm.gaussian(vm.open(source), SIGMA).save(output))


def watched(call: Callable[[], None]) -> tuple[float, int]:
    """Time a call while sampling this process's resident memory, as Linux tells it."""
    pages, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            pages.append(int(Path("/proc/self/statm").read_text().split()[1]))

    threading.Thread(target=sample, daemon=True).start()
    seconds, _ = timed_once(call)
    done.set()
    return seconds, max(pages) * os.sysconf("SC_PAGE_SIZE")


def run_dask(source: Path, output: Path) -> float:
    """Time the same work with the same codec on all cores. It makes no pyramid."""
    import dask.array
    import dask_image.ndfilters
    import zarr

    began = time.perf_counter()
    image = dask.array.from_zarr(str(source / "0"), chunks=DASK_CHUNKS).astype("float32")
    blurred = dask_image.ndfilters.gaussian_filter(image, SIGMA, mode="nearest")
    options = {"compressors": zarr.codecs.ZstdCodec(level=1), "dimension_names": list("zyx")}
    store = zarr.create_array(output, shape=image.shape, chunks=DASK_CHUNKS, dtype="f4", **options)
    blurred.store(store, lock=False)
    return time.perf_counter() - began


def plain_io(source: Path, output_bytes: int) -> float:
    """Time reading a file on all cores, then writing as many bytes from start to end."""
    output, size = source.with_name("plain"), source.stat().st_size
    threads = os.cpu_count() or 1

    def read(share: int) -> None:
        piece = bytearray(PIECE)
        with source.open("rb", buffering=0) as file:
            for position in range(share * PIECE, size, threads * PIECE):
                file.seek(position)
                file.readinto(piece)

    piece = np.random.default_rng(0).bytes(PIECE)
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))
    with output.open("wb") as file:
        for _ in range(output_bytes // PIECE):
            file.write(piece)
    seconds = time.perf_counter() - began
    output.unlink()
    return seconds


def is_blurred(source: Path, output: Path) -> bool:
    """Compare both corners and seeded random boxes with SciPy."""
    image, result, side, halo = vm.open(source), vm.open(output), 40, 4 * SIGMA
    last = np.array(image.shape) - side
    for start in [0 * last, last, *np.random.default_rng(0).integers(0, last + 1, (4, 3))]:
        outer = tuple(slice(max(at - halo, 0), at + side + halo) for at in start)
        inner = tuple(slice(min(at, halo), min(at, halo) + side) for at in start)
        with vm.using(device="cpu"):
            found, given = result[outer].compute()[inner], image[outer].compute()
        expected = scipy.ndimage.gaussian_filter(given, SIGMA, output="f4", mode="nearest")[inner]
        if not np.abs(found - expected).max() <= 1e-5 * expected.max():
            return False
    return True


def remove(path: Path) -> None:
    """Remove a file or a store."""
    (shutil.rmtree if path.is_dir() else os.remove)(path)
