"""Pyramids and label images: writing them, and choosing a level."""

import json
import struct

import numpy as np
import ome_types
import pytest
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.files import halved
from support.inputs import noise
from support.packages import package
from support.processes import command

zarr = package("zarr")
pytestmark = pytest.mark.usefixtures("cpu")

SPACING = {"z": 0.5, "y": 0.5, "x": 0.5}


def models(version):
    return package(f"ome_zarr_models.v{version.replace('.', '')}")


def large(planes, dtype):
    """Planes just over the size at which an OME-TIFF gets a pyramid."""
    return np.tile(noise((planes, 1367, 59), dtype), (1, 3, 70))[..., :4109]


@pytest.mark.parametrize(
    ("planes", "dtype", "compression"),
    [(2, "uint8", None), (1, "uint16", "zstd"), (1, "bool", "deflate")],
)
def test_a_large_plane_is_tiled_and_has_a_pyramid(tmp_path, planes, dtype, compression):
    expected, path = large(planes, dtype), tmp_path / "slide.ome.tif"
    with vm.using(memory="20MB"):
        vm.lazy(expected, axes="cyx", spacing=0.5).save(path, compression=compression)
    ome_types.from_tiff(path, validate=True)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages[0].tile == (512, 512)
        assert len(tiff.series[0].levels) == vm.levels(path) == 5
        for number, level in enumerate(tiff.series[0].levels):
            image, size = vm.open(path, level=number), 0.5 * 2**number
            assert np.array_equal(level.asarray(), expected.squeeze())
            assert np.array_equal(image.compute(), expected.squeeze())
            assert (image.spacing["y"], image.origin["x"]) == (size, (size - 0.5) / 2)
            expected = halved(expected, (1, 2, 2))


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif"])
def test_levels_that_tifffile_wrote(tmp_path, name):
    array, path = noise((2, 130, 99)), tmp_path / name
    options = {"tile": (16, 16), "compression": "zlib"}
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    with tifffile.TiffWriter(path) as tiff:
        calibration = {"resolution": (4e4, 4e4), "resolutionunit": "centimeter"}
        tiff.write(array, subifds=2, metadata=metadata, **calibration, **options)
        for step in (3, 8):
            tiff.write(array[:, ::step, ::step], subfiletype=1, **options)
    for level, step in enumerate((1, 3, 8)):
        assert_same(vm.open(path, level=level).compute(), array[:, ::step, ::step])
        assert vm.open(path, level=level).spacing == {"y": step / 4, "x": step / 4}
    with pytest.raises(vm.InputError, match=r"no level 3.* to 2"):
        vm.open(path, level=3)


def test_a_level_of_a_czi_mosaic(tmp_path):
    czi, path = package("pylibCZIrw.czi"), tmp_path / "a.czi"
    fine, coarse = noise((32, 48)), noise((16, 24), seed=1)
    with czi.create_czi(str(path)) as writer:
        for tile, y in [(fine[:16], 0), (fine[16:], 16), (coarse, 0)]:
            writer.write(tile[..., None], (0, y))
        writer.write_metadata(scale_x=1e-6, scale_y=1e-6)

    # The library writes no pyramids, so the last tile is made to span twice its stored size.
    def extents(span):
        sides = [(b"X", 0, 24 * span, 0, 24), (b"Y", 0, 16 * span, 0, 16)]
        return b"".join(struct.pack("<4siifi", *side) for side in sides)

    data = bytearray(path.read_bytes().replace(extents(1), extents(2)))
    for place in (data.index(extents(2)), data.rindex(extents(2))):
        # The kind of pyramid, in the subblock's entry and in the directory's.
        data[data.rindex(b"DV", 0, place) + 22] = 2
    path.write_bytes(data)
    with czi.open_czi(str(path)) as reader:
        assert_same(reader.read(zoom=0.5)[..., 0], coarse)
    assert_same(vm.open(path).compute(), fine)
    assert_same(vm.open(path, level=1)[3:, 5:].compute(), coarse[3:, 5:])
    assert (vm.levels(path), vm.open(path, level=1).spacing) == (2, {"y": 2, "x": 2})


def test_a_level_of_a_store_by_number_or_by_folder(tmp_path):
    array, path = noise((5, 300, 601)), tmp_path / "a.ome.zarr"
    vm.lazy(array, spacing=SPACING).save(path)
    assert json.loads(command("info", path, "--json").stdout)["levels"] == vm.levels(path) == 3
    for image in (vm.open(path, level=1), vm.open(path / "1")):
        assert (image.spacing, image.origin["z"]) == (dict.fromkeys("zyx", 1), 0.25)
        assert_same(image.compute(), halved(array, (2, 2, 2)))


@pytest.mark.parametrize("level", [1, -1, 0.5, True])
def test_a_level_that_is_not_there(tmp_path, level):
    vm.save({tmp_path / "a.tif": noise((4, 5))})
    with pytest.raises(vm.InputError, match="level"):
        vm.open(tmp_path / "a.tif", level=level)


@pytest.mark.parametrize("version", ["0.5", "0.4"])
@pytest.mark.parametrize("axes", ["yx", "zyx", "tyx", "tczyx", "zx"])
def test_ome_zarr_models_accepts_every_output(tmp_path, axes, version):
    lengths, spacing = {"t": 2, "c": 2, "z": 3, "y": 9, "x": 300}, {"t": 2.5, **SPACING}
    spacing = {axis: spacing[axis] for axis in axes if axis != "c"}
    array = noise([lengths[axis] for axis in axes])
    vm.lazy(array, axes=axes, spacing=spacing).save(tmp_path / "a.zarr", ome_zarr_version=version)
    model = models(version).Image.from_zarr(zarr.open_group(tmp_path / "a.zarr", mode="r"))
    multiscale = getattr(model.attributes, "ome", model.attributes).multiscales[0]
    scale = multiscale.datasets[0].coordinateTransformations[0].scale
    pairs = zip(multiscale.axes, scale, strict=True)
    assert {axis.name: size for axis, size in pairs if axis.unit} == spacing
    assert len(multiscale.datasets) == 2


@pytest.mark.parametrize(
    ("version", "dtype"), [("0.5", "uint32"), ("0.4", "int64"), ("0.5", "uint8")]
)
def test_labels_join_their_image_and_are_never_averaged(tmp_path, version, dtype):
    store, shape = tmp_path / "cells.ome.zarr", (5, 21, 601)
    vm.lazy(noise((2, *shape)), axes="czyx", spacing=SPACING).save(store, ome_zarr_version=version)
    labels = np.array([0, 3, 100, np.iinfo(dtype).max], dtype)[noise(shape) % 4]
    for name in ("nuclei", "é 2", "nuclei"):
        vm.lazy(labels, spacing=SPACING).save(store / "labels" / name, overwrite=True)
    group = zarr.open_group(store, mode="r")
    listed = models(version).Labels.from_zarr(group["labels"]).attributes
    assert getattr(listed, "ome", listed).labels == ["nuclei", "é 2"]
    models(version).Image.from_zarr(group)
    assert not vm.open(store).is_labels

    # A copy through a TIFF is still labels, and stands alone.
    vm.open(store / "labels/nuclei").save(
        tmp_path / "copy.ome.tif" if dtype != "int64" else tmp_path / "copy.zarr"
    )
    vm.open(next(tmp_path.glob("copy.*"))).save(tmp_path / "alone.zarr", ome_zarr_version=version)
    models(version).ImageLabel.from_zarr(zarr.open_group(tmp_path / "alone.zarr", mode="r"))
    for level in range(3):
        assert_same(group[f"labels/nuclei/{level}"][:], labels[None])
        alone = vm.open(tmp_path / "alone.zarr", level=level)
        assert alone.is_labels
        assert_same(alone.compute(), labels)
        labels = halved(labels, (2, 2, 2), labels=True)


def test_labels_that_cannot_join(tmp_path):
    store = tmp_path / "a.zarr"
    vm.save({store: noise((8, 9))})
    with pytest.raises(vm.InputError, match="integers"):
        vm.save({store / "labels/a": noise((8, 9), "float32")})
    with pytest.raises(vm.InputError, match=r"is OME-Zarr 0\.5"):
        vm.save({store / "labels/a": noise((8, 9))}, ome_zarr_version="0.4")
    with pytest.raises(vm.InputError, match="lies inside"):
        vm.save({store: noise((8, 9)), store / "labels/a": noise((8, 9))}, overwrite=True)
    assert not (store / "labels").exists()
    vm.median(vm.open(store), 1).save(store / "labels/a")
    assert vm.open(store / "labels/a").is_labels


def test_labels_must_fit_their_image(tmp_path):
    store = tmp_path / "a.zarr"
    vm.lazy(noise((3, 41, 601)), spacing=0.5).save(store)
    image = vm.open(store)
    fitting = [vm.open(store, level=1), image[:, 10:30, 200:], image.isel(z=1)]
    fitting += [vm.open(store, spacing=0.3), vm.open(store, level=1)[:, :9, 50:]]
    for number, labels in enumerate(fitting):
        labels.save(store / f"labels/{number}")
        assert vm.open(store / f"labels/{number}").shape == labels.shape
    for labels in [
        vm.lazy(noise((32, 32))),
        vm.lazy(noise((64, 64)), spacing=0.5),
        vm.with_metadata(noise((32, 32)), spacing=0.5, origin=1000),
        vm.lazy(noise((2, 41, 601)), axes="tyx"),
    ]:
        with pytest.raises(vm.InputError, match="do not fit their image"):
            labels.save(store / "labels/wrong")
    assert not list(store.glob("labels/wrong*"))


def test_labels_from_an_array_take_the_calibration_of_their_image(tmp_path):
    store = tmp_path / "a.zarr"
    vm.lazy(noise((4, 8, 9)), spacing=SPACING)[:, 2:].save(store)
    vm.save({store / "labels/a": noise((4, 6, 9))})
    vm.lazy(noise((4, 6, 9)), spacing=SPACING).save(store / "labels/b")
    for labels in (vm.open(store / "labels/a"), vm.open(store / "labels/b")):
        assert (labels.spacing, labels.origin) == (SPACING, vm.open(store).origin)


def test_the_maximum_of_labels_is_labels():
    labels = vm.label(vm.lazy(noise((3, 8, 9))) > 0)
    assert vm.project(labels, "z").is_labels
    assert not vm.project(labels, "z", "sum").is_labels


def test_labels_before_their_image(tmp_path):
    store = tmp_path / "a.zarr"
    with pytest.raises(vm.InputError, match="Save the image first"):
        vm.save({store: noise((8, 9)), store / "labels/a": noise((8, 9))})
