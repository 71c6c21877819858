"""Formats beside TIFF and Zarr, against their references and in any region."""

import json
import pickle
import shutil
import xml.etree.ElementTree as ET
import zipfile

import numpy as np
import pytest

import voxelmill as vm
from support import formats
from support.checks import assert_same
from support.inputs import noise, random_slice
from support.packages import package
from support.processes import command

h5py, tifffile, zarr = package("h5py"), package("tifffile"), package("zarr")
Pillow = package("PIL.Image")
pytestmark = pytest.mark.usefixtures("cpu")

MOVIE = noise((3, 2, 4, 22, 30))
VOLUME = MOVIE[0, 0]


def assert_reads(image, expected, axes):
    assert image.axes == axes
    assert_same(pickle.loads(pickle.dumps(image)).compute(), expected)
    random = np.random.default_rng(0)
    for _ in range(5):
        key = tuple(random_slice(random, length) for length in expected.shape)
        assert_same(image[key].compute(), expected[key])


# Where the manifest's reader leaves the axes unnamed, or lists a plate's files.
AXES = {
    "hdf5/from-fiji.h5": "yx",
    "n5/z5py.n5": "cyx",
    "zarr/sample_float32_8bit_range.zarr.zip": "cyx",
    "scanimage/Blank-IPA_1s_16r_032.tif": "tyx",
    "plates/TimePoint_1": "cyx",
    "plates/CV8000-Minimal-DataSet-2C-3W-4S-FP2-stack": "czyx",
    "tiff/small_la.tiff": "cyx",
}
# The manifest's reader misses these sizes, which the files state.
PIXELS = {
    "metamorph/Beads_1.nd": 0.13426944,
    "plates/CV8000-Minimal-DataSet-2C-3W-4S-FP2-stack": 0.325,
}


def test_every_sample_has_the_pixels_axes_and_spacing_of_its_manifest(sample):
    for entry in json.loads(sample("more_formats/manifest.json").read_text()):
        name, path = entry["path"], sample(f"more_formats/{entry['path']}")
        image = vm.open(path, scene=0, axes="yxc" if name.startswith("n5") else None)
        lengths = dict(zip(entry["axes"].lower().replace("s", "c"), entry["shape"], strict=True))
        if name not in AXES:
            stated = {axis: lengths[axis] for axis in "tczyx" if lengths.get(axis, 1) > 1}
            assert dict(zip(image.axes, image.shape, strict=True)) == stated, name
        assert image.axes == AXES.get(name, image.axes)
        sizes = entry["pixel_size_um"] or dict.fromkeys("YX" * (name in PIXELS), PIXELS.get(name))
        for axis in set("zyx") & set(image.axes) - ({"z"} if name in PIXELS else set()):
            assert image.spacing.get(axis, 0) == pytest.approx(sizes.get(axis.upper()) or 0), name
        parts = [vm.open(path, scene=n) for n in (0, 1)] if "TimePoint" in name else [image]
        total = sum(part.compute().sum(dtype="float64") for part in parts)
        if name.endswith((".svs", "rand_uint16.ome.tiff")):
            # JPEG decoders round differently.
            reference = tifffile.imread(path)
            reference = np.moveaxis(reference, -1, 0) if name.endswith(".svs") else reference
            assert np.abs(image.compute().astype(int) - reference).max() <= 1
        else:
            assert total == entry["sum_float64"], name


def test_a_slide_has_its_pyramid_and_no_thumbnails(tmp_path):
    rows, columns = np.mgrid[:512, :768]
    picture = np.stack([rows // 3, columns // 3, (rows + columns) // 6], -1).astype("uint8")
    head = "Aperio Image Library v1\n768x512 (256x256) RAW|AppMag = 20|MPP = 0.5"
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        options = {"photometric": "rgb", "metadata": None, "compression": "zlib"}
        tiff.write(picture, tile=(256, 256), description=head, **options)
        tiff.write(
            picture[::8, ::8], description="Aperio Image Library v1\n768x512 -> 96x64", **options
        )
        tiff.write(
            picture[::2, ::2], tile=(256, 256), description="Aperio Image Library v1", **options
        )
    assert (len(vm.scenes(tmp_path / "a.svs")), vm.levels(tmp_path / "a.svs")) == (1, 2)
    for level in (0, 1):
        image = vm.open(tmp_path / "a.svs", level=level)
        assert image.spacing == dict.fromkeys("yx", 0.5 * (1 + level))
        assert_reads(image, np.moveaxis(picture[:: 1 + level, :: 1 + level], -1, 0), "cyx")


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_packed_tiff(tmp_path, bits):
    array = (VOLUME[0, :, :29] % (1 << bits)).astype("uint8" if bits < 8 else "uint16")
    rows = [np.packbits(row[:, None] >> np.arange(bits)[::-1] & 1).tobytes() for row in array]
    tifffile.imwrite(tmp_path / "a.tif", array, metadata=None, rowsperstrip=len(array))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(bits)
        tiff.filehandle.seek(tiff.pages[0].dataoffsets[0])
        tiff.filehandle.write(b"".join(rows))
    assert_same(tifffile.imread(tmp_path / "a.tif"), array)
    assert_reads(vm.open(tmp_path / "a.tif"), array, "yx")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_png_is_what_pillow_reads(tmp_path, mode):
    colour = Pillow.fromarray(noise((21, 35, 3), "uint8"))
    picture = Pillow.fromarray(VOLUME[0]) if mode == "I;16" else colour.convert(mode)
    picture.save(tmp_path / "a.png", dpi=(72, 72))
    expected, image = np.array(Pillow.open(tmp_path / "a.png")), vm.open(tmp_path / "a.png")
    expected = expected.view("uint8") != 0 if mode == "1" else expected
    assert_reads(
        image,
        np.moveaxis(expected, 2, 0) if expected.ndim == 3 else expected,
        "cyx"[-expected.ndim :],
    )
    assert image.spacing == {}


def test_png_keeps_its_exact_spacing_and_jpeg_is_near_pillows(tmp_path):
    vm.lazy(VOLUME[0], spacing=0.123456).save(tmp_path / "a.png")
    assert vm.open(tmp_path / "a.png").spacing == dict.fromkeys("yx", 0.123456)
    Pillow.fromarray(noise((40, 50, 3), "uint8")).save(tmp_path / "a.jpg", subsampling=0)
    expected = np.moveaxis(np.array(Pillow.open(tmp_path / "a.jpg")), 2, 0)
    assert np.abs(vm.open(tmp_path / "a.jpg").compute() - expected.astype(int)).max() <= 3


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf"}, {"scaleoffset": 0}],
)
def test_hdf5_with_labels_and_a_voxel_size(tmp_path, options):
    array = MOVIE % 300 + 7
    with h5py.File(tmp_path / "a.h5", "w") as file:
        chunks = (1, 3, 8, 16, 2) if options else None
        data = file.create_dataset(
            "a/raw", data=np.moveaxis(array, 1, -1), chunks=chunks, **options
        )
        for dimension, letter in zip(data.dims, "tzyxc", strict=True):
            dimension.label = letter
        sparse = file.create_dataset("b", (4, 22, 30), "int64", chunks=(2, 8, 8))
        sparse[:2], sparse.attrs["element_size_um"] = VOLUME[:2], [2, 0.5, 0.25]
        file["names"] = ["no", "image"]
    assert vm.scenes(tmp_path / "a.h5") == ["a/raw", "b"]
    assert_reads(vm.open(tmp_path / "a.h5", scene="a/raw"), array, "tczyx")
    image = vm.open(tmp_path / "a.h5", scene="b")
    assert image.spacing == {"z": 2, "y": 0.5, "x": 0.25}
    assert_reads(image, np.concatenate([VOLUME[:2], 0 * VOLUME[:2]]).astype("int64"), "zyx")


@pytest.mark.parametrize("compression", ["raw", "gzip"])
def test_an_n5_pyramid(tmp_path, compression):
    array = VOLUME * (np.arange(30) > 15).astype("uint16")
    size = {"pixelResolution": {"dimensions": [250, 500, 2000], "unit": "nm"}}
    formats.write_n5(tmp_path / "a.n5/raw/s0", array, (3, 8, 16), compression, **size)
    formats.write_n5(tmp_path / "a.n5/raw/s1", array[:, ::2, ::2], (3, 8, 16), compression)
    assert_reads(vm.open(tmp_path / "a.n5"), array, "zyx")
    coarse = vm.open(tmp_path / "a.n5", level=1)
    assert coarse.spacing == {"z": 2, "y": 1, "x": 0.5}
    assert_reads(coarse, array[:, ::2, ::2], "zyx")


@pytest.mark.parametrize("storage", ["hdf5", "n5"])
def test_bigdataviewer_tiles_are_scenes_with_their_places(tmp_path, storage):
    tiles = [MOVIE | 0x8000, MOVIE // 3]
    formats.write_bdv(tmp_path / "a.xml", tiles, storage)
    assert vm.scenes(tmp_path / "a.xml") == ["tile 0", "tile 1"]
    for number, tile in enumerate(tiles):
        image = vm.open(tmp_path / "a.xml", scene=number)
        assert (image.spacing, image.channels) == ({"z": 2, "y": 0.5, "x": 0.5}, ("488", "561"))
        assert image.origin == {"z": 0, "y": 0, "x": 50 * number}
        assert_reads(image, tile, "tczyx")
    assert_reads(vm.open(tmp_path / "a.xml", scene=1, level=1), tiles[1][..., ::2, ::2], "tczyx")


def test_bigdataviewer_xml_is_written_over_ome_zarr(tmp_path):
    names, spacing = ['a<b & "c"', "GFP"], {"t": 3.0, "z": 2.0, "y": 0.5, "x": 0.5}
    image = vm.with_metadata(MOVIE, axes="tczyx", spacing=spacing, origin={"x": 7}, channels=names)
    image.save(tmp_path / "a.xml")
    root = ET.parse(tmp_path / "a.xml").getroot()
    assert [name.text for name in root.iterfind(".//Channel/name")] == names
    for group in root.iter("zgroup"):
        c, t = map(int, group.get("indicies").split())
        stored = zarr.open_array(tmp_path / group.get("path") / "0", mode="r", zarr_format=2)
        assert_same(stored[t, c], MOVIE[int(group.get("tp")), int(group.get("setup"))])
    again = vm.open(tmp_path / "a.xml")
    assert (again.spacing, again.origin, again.channels) == (spacing, image.origin, tuple(names))
    assert_reads(again, MOVIE, "tczyx")
    with pytest.raises(vm.InputError, match="still being read"):
        again.save(tmp_path / "a.xml", overwrite=True)
    (tmp_path / "b.xml").write_text("mine")
    with pytest.raises(vm.Error, match="overwrite"):
        image.save(tmp_path / "b.xml")
    command("project", tmp_path / "a.xml", tmp_path / "c.xml", "--axis", "z")
    assert_same(vm.open(tmp_path / "c.xml").compute(), MOVIE.max(2))


@pytest.mark.parametrize(("order", "endian"), [("ctz", "<"), ("tzc", ">"), ("tcz", "<")])
def test_deltavision(tmp_path, order, endian):
    formats.write_deltavision(tmp_path / "a.dv", MOVIE, order, endian)
    image = vm.open(tmp_path / "a.dv")
    assert image.spacing == {"t": 2.5, "z": 0.3, "y": 0.2, "x": 0.1}
    assert (image.origin["x"], image.wavelengths[1].emission) == (100, 605)
    assert_reads(image, MOVIE, "tczyx")


def test_mrc_and_nifti(tmp_path):
    formats.write_mrc(tmp_path / "a.mrc", VOLUME)
    assert vm.open(tmp_path / "a.mrc").spacing == pytest.approx(dict.fromkeys("zyx", 5e-4))
    assert_reads(vm.open(tmp_path / "a.mrc"), VOLUME.astype("float32"), "zyx")
    for name in ("a.nii", "a.nii.gz"):
        formats.write_nifti(tmp_path / name, VOLUME)
        assert vm.open(tmp_path / name).spacing == dict.fromkeys("zyx", 25)
        assert_reads(vm.open(tmp_path / name), VOLUME, "zyx")


@pytest.mark.parametrize(
    ("name", "encoding"), [("a.nrrd", "raw"), ("a.nrrd", "gzip"), ("a.nhdr", "gzip")]
)
def test_nrrd_with_channels(tmp_path, name, encoding):
    space = {
        "space_directions": "none (0,10,0) (20,0,0) (0,0,-30)",
        "space_units": '"nm" "nm" "nm"',
    }
    formats.write_nrrd(tmp_path / name, np.moveaxis(MOVIE[0], 0, -1), encoding, **space)
    assert vm.open(tmp_path / name).spacing == {"z": 0.03, "y": 0.02, "x": 0.01}
    assert_reads(vm.open(tmp_path / name), MOVIE[0], "czyx")


def test_a_size_that_is_not_believed_is_never_lost_in_silence(tmp_path):
    formats.write_nrrd(tmp_path / "a.nrrd", VOLUME, spacings="25 25 25")
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[0], resolution=(1e4 / 30,) * 2, resolutionunit=3)
    tifffile.imwrite(tmp_path / "b.ome.tif", VOLUME[0], metadata={"PhysicalSizeX": 3e-8})
    for name, size in [("a.nrrd", "25"), ("a.tif", "30"), ("b.ome.tif", "0.00000003")]:
        with pytest.warns(vm.AdjustmentWarning, match=f"spacing of {size} .*spacing="):
            assert vm.open(tmp_path / name).spacing == {}
        assert vm.open(tmp_path / name, spacing=2).spacing["x"] == 2


def test_ndtiff_positions_and_a_run_that_stopped(tmp_path):
    formats.write_ndtiff(tmp_path / "a", [MOVIE, MOVIE[::-1]])
    assert vm.scenes(tmp_path / "a") == ["position 0", "position 1"]
    image = vm.open(tmp_path / "a", scene=1)
    assert image.spacing == {"t": 1.5, "z": 2, "y": 0.25, "x": 0.25}
    assert (image.channels, image.origin["x"]) == (("GFP", "DAPI"), 50)
    assert_reads(image, MOVIE[::-1], "tczyx")
    formats.write_ndtiff(tmp_path / "b", [MOVIE], planes=19)
    with pytest.warns(vm.AdjustmentWarning, match="2 of its 3"):
        assert_same(vm.open(tmp_path / "b").compute(), MOVIE[:2])


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_zipped_store(tmp_path, method, version):
    array = noise((2, 300, 400))
    vm.lazy(array, spacing=0.5).save(tmp_path / "a.zarr", ome_zarr_version=version)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for path in (tmp_path / "a.zarr").rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    coarse = vm.open(tmp_path / "a.zarr", level=1).compute()
    shutil.rmtree(tmp_path / "a.zarr")
    assert vm.open(tmp_path / "a.zip").spacing == dict.fromkeys("zyx", 0.5)
    assert_reads(vm.open(tmp_path / "a.zip"), array, "zyx")
    assert_same(vm.open(tmp_path / "a.zip", level=1).compute(), coarse)


def test_only_bigdataviewers_cells_are_unsigned(tmp_path):
    with package("h5py").File(tmp_path / "a.h5", "w") as file:
        file["mine/cells"] = file["t00000/s00/0/cells"] = np.full((8, 8), -1, "int16")
    assert [vm.open(tmp_path / "a.h5", scene=n).compute()[0, 0] for n in (0, 1)] == [-1, 65535]


def test_a_nifti_size_without_a_unit_is_not_lost_in_silence(tmp_path):
    formats.write_nifti(tmp_path / "a.nii", noise((3, 4, 5)))
    data = bytearray((tmp_path / "a.nii").read_bytes())
    data[123] = 0
    (tmp_path / "a.nii").write_bytes(data)
    with pytest.warns(vm.AdjustmentWarning, match="spacing of 25"):
        vm.open(tmp_path / "a.nii")
