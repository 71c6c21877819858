"""Opening and reading a large file of each format, beside its usual Python reader.

The files are in the page cache. A format whose peer is not installed is timed alone.
"""

import contextlib
import importlib
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Bench, Row, specimen, timed, timed_once

import voxelmill as vm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
formats = importlib.import_module("support.formats")

VOLUME, PLANE = (128, 1024, 1024), (8192, 8192)
WELLS, FIELDS, CHANNELS = 384, 9, 4
Writer = Callable[[Path, Array], Any]
Reader = Callable[[Any, Path], Any]


def _write_picture(path: Path, plane: Array) -> None:
    importlib.import_module("PIL.Image").fromarray(plane).save(path, compress_level=1)


def _write_hdf5(path: Path, volume: Array) -> None:
    with importlib.import_module("h5py").File(path, "w") as file:
        file.create_dataset("data", data=volume, chunks=(16, 128, 128), compression=1)


def _write_zip(path: Path, volume: Array) -> None:
    zarr = importlib.import_module("zarr")
    with zarr.storage.ZipStore(path, mode="w") as store:
        zarr.create_array(store, data=volume, chunks=(16, 256, 256))


def _write_slide(path: Path, plane: Array) -> None:
    # tifffile needs it for JPEG. Without it, this ImportError leaves the row out.
    importlib.import_module("imagecodecs")
    text = "Aperio Image Library v12\n8192x8192 (256x256) JPEG/RGB Q=75|MPP = 0.5"
    options = {"tile": (256, 256), "compression": "jpeg", "description": text, "metadata": None}
    importlib.import_module("tifffile").imwrite(path, np.dstack([plane] * 3), **options)


def _write_ndtiff(path: Path, volume: Array) -> None:
    dataset = importlib.import_module("ndstorage").NDTiffDataset(
        str(path), summary_metadata={}, writable=True
    )
    for z, plane in enumerate(volume):
        dataset.put_image({"z": z}, plane, {})
    dataset.finish()


def _read_ndtiff(ndstorage: Any, path: Path) -> Array:
    with contextlib.redirect_stdout(None):
        dataset = ndstorage.Dataset(str(path))
    return np.stack([dataset.read_image(z=z) for z in range(VOLUME[0])])


def _read_n5(tensorstore: Any, path: Path) -> Any:
    spec = {"driver": "n5", "kvstore": {"driver": "file", "path": str(path)}}
    return tensorstore.open(spec).result().read(order="F").result().T


def _read_picture(image: Any, path: Path) -> Array:
    return np.asarray(image.open(path))


def _read_nrrd(nrrd: Any, path: Path) -> Any:
    return nrrd.read(str(path), index_order="C")[0]


def _read_nifti(nibabel: Any, path: Path) -> Array:
    return np.asarray(nibabel.load(path, mmap=False).dataobj).T


# The file's name, the shape and type of its pixels, its writer, and the peer's module and call.
CASES: list[tuple[str, tuple[int, ...], str, Writer, str, Reader]] = [
    ("a.png", PLANE, "uint16", _write_picture, "PIL.Image", _read_picture),
    ("a.jpg", PLANE, "uint8", _write_picture, "PIL.Image", _read_picture),
    (
        "a.svs",
        PLANE,
        "uint8",
        _write_slide,
        "tifffile",
        lambda m, path: m.imread(path, maxworkers=64)[..., 0],
    ),
    ("a.h5", VOLUME, "uint16", _write_hdf5, "h5py", lambda m, path: m.File(path)["data"][...]),
    (
        "a.n5",
        VOLUME,
        "uint16",
        lambda path, v: formats.write_n5(path, v, (64, 128, 128)),
        "tensorstore",
        _read_n5,
    ),
    (
        "a.zarr.zip",
        VOLUME,
        "uint16",
        _write_zip,
        "zarr",
        lambda m, path: m.open(m.storage.ZipStore(path), mode="r")[...],
    ),
    ("a.mrc", VOLUME, "float32", formats.write_mrc, "mrcfile", lambda m, path: m.read(path)),
    (
        "a.dv",
        VOLUME,
        "uint16",
        lambda path, v: formats.write_deltavision(path, v[None, None]),
        "mrc",
        lambda m, path: np.array(m.imread(str(path))),
    ),
    ("a.nrrd", VOLUME, "uint16", formats.write_nrrd, "nrrd", _read_nrrd),
    (
        "gzip.nrrd",
        VOLUME,
        "uint16",
        lambda path, v: formats.write_nrrd(path, v, "gzip"),
        "nrrd",
        _read_nrrd,
    ),
    ("a.nii", VOLUME, "uint16", formats.write_nifti, "nibabel", _read_nifti),
    ("a.nii.gz", VOLUME, "uint16", formats.write_nifti, "nibabel", _read_nifti),
    ("ndtiff", VOLUME, "uint16", _write_ndtiff, "ndstorage", _read_ndtiff),
]


def _format_row(bench: Bench, path: Path, case: tuple[Any, ...]) -> Row:
    name, shape, dtype, write, module, read = case
    pixels = specimen(shape)
    pixels = (pixels.clip(0, 255) if dtype == "uint8" else pixels).astype(dtype)
    write(path, pixels)
    seconds, found = timed(lambda: vm.open(path).compute(), bench.repeats, 3)
    found = found[0] if found.ndim > pixels.ndim else found
    is_lossy = path.suffix in (".jpg", ".svs")
    is_right = (
        np.abs(found - pixels.astype("f4")).mean() < 10
        if is_lossy
        else np.array_equal(found, pixels)
    )
    row = Row(f"reading {name}", shape, seconds, bool(is_right))
    with contextlib.suppress(ImportError):
        peer = importlib.import_module(module)
        row = row.against(module, timed(lambda: read(peer, path), bench.repeats, 3)[0], 1)
    return row


def _plate_rows(bench: Bench, folder: Path, wells: int) -> Iterator[Row]:
    plane = np.zeros((64, 64), "uint16")
    plane[8::16, 8::16] = 500
    (folder / "in").mkdir(parents=True)
    vm.save({folder / "plane.tif": plane})
    for well, field, c in np.ndindex(wells, FIELDS, CHANNELS):
        name = f"x_{chr(65 + well // 24)}{well % 24 + 1:02}_s{field + 1}_w{c + 1}.tif"
        shutil.copyfile(folder / "plane.tif", folder / "in" / name)
    shape = (wells, FIELDS, CHANNELS)

    # A new file makes the folder another, which is listed anew.
    def reopen() -> vm.Image:
        (marker := folder / "in/.changed").touch()
        marker.unlink()
        return vm.open(folder / "in", scene=wells)

    seconds, image = timed(reopen, 3, 5)
    yield Row("a plate, opening", shape, seconds, image.shape == (CHANNELS, 64, 64)).within(1)
    (folder / "p.toml").write_text(
        'version = 1\n[steps.a]\noperation = "slice"\nc = 0\n[steps.b]\noperation = "label"\n'
        '[steps.c]\noperation = "measure"\nintensity = "input"\noutput = "all.csv"'
    )

    def measure() -> None:
        shutil.rmtree(folder / "out", ignore_errors=True)
        vm.run(folder / "p.toml", folder / "in", folder / "out", quiet=True)

    seconds, _ = timed_once(measure)
    lines = (folder / "out/all.csv").read_text().count("\n")
    yield Row("a plate, to one table", shape, seconds, lines == 1 + 16 * wells * FIELDS)


def rows(bench: Bench) -> Iterator[Row]:
    """Run each workload."""
    folder = bench.folder / "readers"
    with vm.using(device="cpu", progress=False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in CASES:
            if bench.wants_long(f"reading {case[0]}"):
                folder.mkdir()
                with contextlib.suppress(ImportError):
                    yield _format_row(bench, folder / case[0], case)
                shutil.rmtree(folder)
        for wells in (WELLS // 10, WELLS) if bench.wants_long("a plate") else ():
            yield from _plate_rows(bench, folder, wells)
            shutil.rmtree(folder)
