"""What files keep beside their pixels, previews, folders of files, and the guards on outputs."""

import json
import pickle

import dask.array as da
import h5py
import imagecodecs
import numpy as np
import ome_types
import pytest
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.inputs import noise
from support.packages import package
from support.processes import command, names_in

pytestmark = pytest.mark.usefixtures("cpu")

NAMES = ['<DAPI & "β">', "GFP"]
FORMATS = ["é 1.ome.tif", "é 1.tif", "é 1.ome.zarr"]


@pytest.fixture
def stained(tmp_path):
    light = {"ExcitationWavelength": [0.405, 488], "ExcitationWavelengthUnit": ["µm", "nm"]}
    channels = {"Name": NAMES, **light, "EmissionWavelength": [461.5, 0]}
    metadata = {"axes": "CYX", "Channel": channels}
    tifffile.imwrite(tmp_path / "in.ome.tif", noise((2, 9, 10)), metadata=metadata)
    return vm.open(tmp_path / "in.ome.tif")


@pytest.mark.parametrize("name", FORMATS)
def test_names_and_wavelengths_survive(stained, tmp_path, name):
    vm.median(stained, 1).save(tmp_path / name)
    again = vm.open(tmp_path / name)
    assert (again.channels, again.wavelengths) == (tuple(NAMES), ((405, 461.5), (488, None)))
    assert "405 → 462 nm, 488 → ? nm" in command("info", tmp_path / name).stdout
    assert vm.open(tmp_path / name, axes="zyx").wavelengths == ()


def test_other_readers_find_names_and_wavelengths(stained, tmp_path):
    stained.save(tmp_path / "a.ome.tif")
    stained.save(tmp_path / "a.zarr", ome_zarr_version="0.4")
    ome = ome_types.from_tiff(tmp_path / "a.ome.tif", validate=True)
    first = ome.images[0].pixels.channels[0]
    assert (first.excitation_wavelength, first.emission_wavelength) == (405, 461.5)
    group = package("zarr").open_group(tmp_path / "a.zarr", mode="r")
    model = package("ome_zarr_models.v04").Image.from_zarr(group)
    assert [channel.label for channel in model.attributes.omero.channels] == NAMES


def test_wavelengths_of_makers_files(sample):
    assert vm.open(sample("formats/czi/LLS7_small.czi")).wavelengths == ((561, 642), (488, 561))
    assert vm.open(sample("formats/nd2/example-multichannel.nd2")).wavelengths[1] == (405, 450)


def edit_group(store, change):
    document = json.loads((store / "zarr.json").read_text())
    change(document["attributes"])
    (store / "zarr.json").write_text(json.dumps(document))


def test_geometry_survives_until_another_program_rescales(tmp_path):
    store, geometry = tmp_path / "raw.zarr", vm.Geometry(31.8, 0.1, "y", reverse=True)
    vm.lazy(noise((4, 9, 300)), spacing=0.1).save(store)
    record = {"geometry": vars(geometry), "spacing": [None, None, 0.1, 0.1, 0.1]}
    edit_group(store, lambda attributes: attributes["voxelmill"].update(record))
    for name in FORMATS:
        vm.median(vm.open(store), 1).save(tmp_path / name)
        assert vm.open(tmp_path / name).geometry == geometry
    assert "31.8°, step 0.1 µm, skew along y, reversed" in command("info", store).stdout
    assert vm.open(store, level=1).geometry.step == 0.2
    assert vm.open(store, spacing={"z": 0.4}).geometry.step == 0.4
    assert vm.open(store, axes="tyx").geometry is None

    def rescale(attributes):
        level = attributes["ome"]["multiscales"][0]["datasets"][0]
        level["coordinateTransformations"][0]["scale"][0] = 3

    edit_group(store, rescale)
    assert vm.open(store).geometry is None


def test_only_an_unlabelled_z_is_a_guess(tmp_path):
    array = noise((5, 6, 7))
    np.save(tmp_path / "a.npy", array)
    with pytest.warns(vm.AxesWarning):
        guesses = [vm.open(tmp_path / "a.npy"), pickle.loads(pickle.dumps(vm.lazy(array)))]
    known = [vm.open(tmp_path / "a.npy", axes="zyx"), vm.lazy(array, axes="zyx"), vm.lazy(array[0])]
    assert [image._info["z_is_guessed"] for image in guesses + known] == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "bool"])
@pytest.mark.parametrize(
    ("axes", "shape"),
    [("yx", (70, 90)), ("cyx", (3, 70, 90)), ("zx", (7, 90)), ("tczy", (1, 3, 9, 20)), ("x", (9,))],
)
def test_a_png_holds_a_plane_exactly(tmp_path, axes, shape, dtype):
    array = noise(shape, dtype)
    with vm.using(memory="5KB"):
        vm.lazy(array, axes=axes, spacing=0.25).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    expected = np.moveaxis(array.squeeze(), 0, 2) if "c" in axes else np.atleast_2d(array)
    expected = expected * np.uint8(255) if dtype == "bool" else expected
    assert_same(imagecodecs.png_decode(data), expected)
    assert b'"provenance"' in data
    assert (b"pHYs" + (4_000_000).to_bytes(4, "big") * 2 in data) == (axes != "x")
    assert names_in(tmp_path) == ["a.png"]


@pytest.mark.parametrize(
    ("image", "options", "remedy"),
    [
        (vm.lazy(noise((4, 5), "float32")), {}, "astype"),
        (vm.lazy(noise((3, 4, 5))), {}, "with render"),
        (vm.lazy(noise((2, 4, 5)), axes="cyx"), {}, "isel"),
        (vm.lazy(noise((4, 5))), {"compression": "zstd"}, "deflate"),
        (vm.lazy(noise((4, 5))), {"resume": True}, "only OME-Zarr"),
    ],
)
def test_what_a_png_cannot_hold(tmp_path, image, options, remedy):
    with pytest.raises(vm.InputError, match=remedy):
        image.save(tmp_path / "a.png", **options)
    assert names_in(tmp_path) == []


@pytest.mark.filterwarnings("ignore::voxelmill.AxesWarning")
@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("a_ch0.tif a_ch1.tif a_ch3.tif", "cyx"),
        ("C1-cell.tif C2-cell.tif", "cyx"),
        ("cell_488nm.zarr cell_561nm.zarr", "cyx"),
        ("epoch1.tif epoch2.tif", "zyx"),
        ("ch0_z1.tif ch0_z2.tif", "zyx"),
        ("z400nm.tif z500nm.tif", "zyx"),
        ("z0.25.tif z0.5.tif z0.75.tif z1.tif", "zyx"),
        ("scan1.9.tif scan1.10.tif scan1.11.tif", "zyx"),
        ("z9.ome.zarr z10.ome.zarr", "zyx"),
    ],
)
def test_names_give_the_order_and_the_axis(tmp_path, names, axes):
    planes = noise((len(names.split()), 4, 5))
    vm.save({tmp_path / name: plane for name, plane in zip(names.split(), planes, strict=True)})
    for image in (vm.open(tmp_path), vm.open(tmp_path / "*")):
        assert image.axes == axes
        assert_same(image.compute(), planes)


def test_files_of_one_channel_each_keep_their_names(stained, tmp_path):
    vm.save({tmp_path / f"w{c}.ome.tif": stained.isel(c=c) for c in range(2)})
    assert vm.open(tmp_path / "w*").channels == tuple(NAMES)


@pytest.mark.parametrize("name", ["a.tif", "a.zarr", "a.png"])
def test_overwriting_a_link_replaces_what_it_leads_to(tmp_path, name):
    (tmp_path / "far").mkdir()
    vm.save({tmp_path / "far" / name: noise((4, 5)), tmp_path / f"new{name}": noise((6, 7))})
    (tmp_path / name).symlink_to(tmp_path / "far" / name)
    if not (tmp_path / name).is_symlink():
        pytest.skip("Wine makes no symbolic links")
    vm.save({tmp_path / name: noise((6, 7))}, overwrite=True)
    assert (tmp_path / name).is_symlink()
    inner = "0/c/0/0" if name == "a.zarr" else ""
    assert (tmp_path / "far" / name / inner).read_bytes() == (
        tmp_path / f"new{name}" / inner
    ).read_bytes()
    with pytest.raises(vm.InputError, match="twice"):
        vm.save(
            dict.fromkeys([tmp_path / name, tmp_path / "far" / name], noise((4, 5))), overwrite=True
        )


def test_outputs_that_may_surprise_give_a_warning(tmp_path):
    with pytest.warns(vm.OutputWarning, match="ImageJ has no such type"):
        vm.project(vm.lazy(noise((3, 4, 5))), "z", "sum").save(tmp_path / "a.tif")
    with pytest.warns(vm.OutputWarning, match="cannot be resumed"):
        vm.save({tmp_path / "a.zarr": noise((4, 5))}, resume=True)


def test_out_may_not_lie_behind_any_input(tmp_path):
    zarr = package("zarr")
    array = noise((8, 9))
    store = zarr.create_array(tmp_path / "a.zarr", data=array, compressors=None)
    chunk = np.memmap(tmp_path / "a.zarr/c/0/0", "uint16", "r+", shape=(8, 9))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("a", data=array)
        file.flush()
        inside = np.memmap(tmp_path / "a.h5", "uint16", "r+", data.id.get_offset(), (8, 9))
        for image, out in [
            (vm.lazy(data), inside),
            (vm.lazy(store), chunk),
            (vm.open(tmp_path / "a.zarr"), chunk),
            (vm.lazy(da.from_zarr(store)), chunk),
        ]:
            with pytest.raises(vm.InputError, match="overlaps"):
                vm.median(image, 1).compute(out=out)
