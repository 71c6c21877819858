"""Seeded mutation of files, and absurd ones, in a process whose memory is capped."""

import json
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import voxelmill as vm
from support import formats
from support.files import write_imaris
from support.inputs import noise
from support.processes import linux_only, python

pytestmark = [linux_only, pytest.mark.usefixtures("cpu")]

# Any other exception, or a crash, fails the child.
READER = """
    import json, resource, warnings
    from pathlib import Path
    from support.files import mutated, mutated_json
    warnings.simplefilter("ignore")
    vm.configure(device="cpu", host_memory="200MB")
    vm.lazy(np.zeros(1)).compute()
    resource.setrlimit(resource.RLIMIT_DATA, (memory("VmData") + 10**9,) * 2)

    def outcome(path):
        try:
            for level in range(vm.levels(path, scene=0)):
                image = vm.open(path, scene=0, level=level)
                for end in (slice(40), slice(-40, None)):
                    image[(end,) * image.ndim].compute()
        except vm.FileError as error:
            assert Path(path).name in str(error), error
            return str(error)
        except vm.BudgetError:
            return "too large"
        return "read"
"""


def imaris(path):
    array = noise((1, 2, 2, 4, 8)) % 9
    write_imaris(path, [array], chunks=(2, 4, 4), compression="gzip", shuffle=True)


def pyramid(path):
    array = noise((2, 20, 20), "uint8") % 2
    with tifffile.TiffWriter(path, ome=True) as tiff:
        metadata = {
            "axes": "CYX",
            "Channel": {"EmissionWavelength": [500, 600]},
            "UUID": "urn:uuid:0",
        }
        tiff.write(array, subifds=1, tile=(16, 16), compression="zlib", metadata=metadata)
        tiff.write(array[:, ::2, ::2], subfiletype=1, compression="zlib")


def jpeg(path):
    tifffile.imwrite(path, noise((20, 20, 3), "uint8") // 64, tile=(16, 16), compression="jpeg")


def jpeg2000(path):
    tifffile.imwrite(path, noise((20, 20)) % 4, compression="jpeg2000")


@pytest.mark.parametrize("write", [imaris, pyramid, jpeg, jpeg2000])
def test_a_mutated_file_gives_pixels_or_a_file_error(tmp_path, write):
    write(tmp_path / "seed")
    code = """
    seed, rng, outcomes = Path("seed").read_bytes(), np.random.default_rng(0), []
    for _ in range(int(os.getenv("VOXELMILL_TEST_MUTATIONS", 400))):
        Path("mutant").unlink(missing_ok=True)
        Path("mutant").write_bytes(mutated(rng, seed))
        outcomes.append(outcome("mutant"))
    report(read=outcomes.count("read") / len(outcomes))
    """
    assert 0.05 < python(READER + code, cwd=tmp_path)["read"] < 0.95


SMALL = noise((2, 2, 2, 4, 5)) % 3


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset(
            "a", data=SMALL[0], chunks=(1, 2, 4, 5), scaleoffset=0, compression="lzf"
        )


def zipped(path):
    vm.save({path.with_suffix(".zarr"): SMALL[0, 0]})
    shutil.make_archive(path.with_suffix(""), "zip", path.with_suffix(".zarr"))


def write_n5(path):
    formats.write_n5(path, SMALL[0, 0], (2, 4, 3), resolution=[1, 2, 3], units=["um"] * 3)


# What is opened, how it is written, and the file within or beside it that is damaged.
SEEDS = {
    "a.dv": (lambda path: formats.write_deltavision(path, SMALL), ""),
    "a.mrc": (lambda path: formats.write_mrc(path, SMALL[0, 0]), ""),
    "a.nii": (lambda path: formats.write_nifti(path, SMALL[0, 0]), ""),
    "a.nrrd": (lambda path: formats.write_nrrd(path, SMALL[0], "gzip", spacings="1 2 3"), ""),
    "a.png": (lambda path: Image.fromarray(SMALL[0, 0, 0]).save(path), ""),
    "a.jpg": (lambda path: Image.fromarray(noise((16, 16, 3), "uint8")).save(path), ""),
    "a.h5": (hdf5, ""),
    "a.zip": (zipped, ""),
    "a.xml": (lambda path: formats.write_bdv(path, [SMALL], "hdf5"), ""),
    "a.n5": (write_n5, "attributes.json"),
    "b.n5": (write_n5, "0/0/0"),
    "a.ndtiff": (lambda path: formats.write_ndtiff(path, [SMALL]), "NDTiff.index"),
}
SAMPLES = [
    "metamorph/9987_B02.TIF",
    "metamorph/MetamorphImage.tif",
    "olympus/test.oib",
    "slides/small.svs",
    "tiff/small_la.tiff",
]
DAMAGE = """
    path = os.environ["SEED"]
    file, rng = Path(path, os.environ["WITHIN"]), np.random.default_rng(0)
    seed = file.read_bytes()

    def of(data):
        file.unlink()
        file.write_bytes(data)
        try:
            for end in (slice(40), slice(-40, None)):
                image = vm.open(path, scene=0)
                image[(end,) * image.ndim].compute()
        except (vm.FileError, vm.BudgetError):
            return False
        return True

    # Large files keep their headers at either end.
    ends = [slice(None)] if len(seed) < 20_000 else [slice(3000), slice(-8000, None)]
    read = []
    for number in range(int(os.getenv("VOXELMILL_TEST_MUTATIONS", 300))):
        data, end = bytearray(seed), ends[number % len(ends)]
        data[end] = mutated(rng, seed[end])
        read.append(of(data))
    cuts = [of(seed[: len(seed) * share // 10]) for share in range(7)]
    report(is_whole=of(seed), read=sum(read) / len(read), cuts=cuts)
"""


@pytest.mark.parametrize("name", [*SEEDS, *SAMPLES])
def test_other_formats_that_are_mutated_or_cut(sample, tmp_path, name):
    path, (write, within) = tmp_path / name.rpartition("/")[2], SEEDS.get(name, (None, ""))
    if write:
        write(path)
    else:
        path.write_bytes(sample(f"more_formats/{name}").read_bytes())
    found = python(READER + DAMAGE, cwd=tmp_path, SEED=path.name, WITHIN=within)
    assert found["is_whole"]
    assert found["read"] < 1 or not write
    # An index may end after any plane, as that of a run that stopped does.
    assert not any(found["cuts"]) or name == "a.ndtiff"


def test_mutated_ome_zarr_metadata(tmp_path):
    vm.lazy(noise((3, 4, 300)), spacing=0.5).save(tmp_path / "a.zarr")
    document = json.loads((tmp_path / "a.zarr/zarr.json").read_text())
    geometry, light = vars(vm.Geometry(30, 0.5, "x")), [{"excitation": 488, "emission": None}]
    record = {"geometry": geometry, "spacing": [None] * 2 + [0.5] * 3, "wavelengths": light}
    document["attributes"]["voxelmill"].update(record, provenance=None)
    (tmp_path / "a.zarr/zarr.json").write_text(json.dumps(document))
    code = """
    rng, outcomes = np.random.default_rng(0), []
    for file in map(Path, ["a.zarr/zarr.json", "a.zarr/1/zarr.json"]):
        seed = json.loads(file.read_text())
        for _ in range(int(os.getenv("VOXELMILL_TEST_MUTATIONS", 500))):
            file.unlink()
            file.write_text(json.dumps(mutated_json(rng, mutated_json(rng, seed))))
            outcomes.append(outcome("a.zarr"))
        file.write_text(json.dumps(seed))
    report(read=outcomes.count("read") / len(outcomes))
    """
    assert 0.05 < python(READER + code, cwd=tmp_path)["read"] < 0.95


def test_any_names_open_in_some_order_or_are_refused(tmp_path):
    rng, pieces = np.random.default_rng(0), ["0", "1", "10", "9" * 45, ".", "c", "nm", "_", "é"]
    vm.save({tmp_path / "plane.tif": noise((2, 2))})
    for number in range(200):
        folder = tmp_path / str(number)
        folder.mkdir()
        stem = "a" + "".join(rng.choice(pieces, rng.integers(3)))
        names = {stem + "".join(rng.choice(pieces, rng.integers(3))) + ".tif" for _ in range(3)}
        for name in names:
            (folder / name).hardlink_to(tmp_path / "plane.tif")
        assert 1 <= len(vm.scenes(folder / "*")) <= len(names)
        try:
            vm.scenes(folder)
        except vm.FileError as error:
            assert "pattern" in str(error)  # noqa: PT017 - either outcome will do


def test_absurd_and_broken_files_say_why_in_little_memory(tmp_path):
    tifffile.imwrite(tmp_path / "huge.tif", noise((4, 5)), metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(2**30)
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (2**25, 2**25)}
        np.lib.format.write_array_header_1_0(file, header)
    vm.save({tmp_path / "bad.zarr": noise((40, 50))})
    chunk = tmp_path / "bad.zarr/0/c/0/0"
    chunk.write_bytes(chunk.read_bytes()[:99] + b"damage" + chunk.read_bytes()[105:])
    for name in ("cut", "gap", "huge", "sum"):
        write_imaris(tmp_path / f"{name}.ims", [noise((3, 1, 4, 16, 16))], fletcher32=True)
    first = "DataSet/ResolutionLevel 0/TimePoint 0/Channel 0"
    (tmp_path / "cut.ims").write_bytes((tmp_path / "cut.ims").read_bytes()[:-100])
    with h5py.File(tmp_path / "gap.ims", "r+") as file:
        del file["DataSet/ResolutionLevel 0/TimePoint 1"]
    with h5py.File(tmp_path / "huge.ims", "r+") as file:
        file[first].attrs["ImageSizeX"] = str(2**50)
    write_imaris(tmp_path / "lost.ims", [noise((1, 1, 4, 16, 16))])
    with h5py.File(tmp_path / "lost.ims", "r+") as file:
        shape = file[first].pop("Data").shape
        file[first].create_dataset("Data", shape, "u2", chunks=(2, 8, 8))[:2] = 1
    with h5py.File(tmp_path / "sum.ims", "r+") as file:
        file[first]["Data"].id.write_direct_chunk((0, 0, 0), b"\1" * 2052)
    h5py.File(tmp_path / "other.h5", "w").close()
    causes = {
        "huge.tif": "cannot hold",
        "huge.npy": "truncated",
        "bad.zarr": "cannot be decoded",
        "cut.ims": "truncated",
        "gap.ims": "TimePoint is missing",
        "huge.ims": "beyond its data",
        "lost.ims": "of its grid is missing",
        "sum.ims": "checksum",
        "other.h5": "h5py",
    }
    code = f"""
    peak = memory("VmHWM")
    outcomes = {{name: outcome(name) for name in {list(causes)}}}
    report(**outcomes, growth=memory("VmHWM") - peak)
    """
    facts = python(READER + code, cwd=tmp_path)
    assert {name: facts[name] for name, cause in causes.items() if cause not in facts[name]} == {}
    assert facts["growth"] < 50e6
