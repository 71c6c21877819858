"""Folders and patterns open as what their names and headers say, or not at all."""

import pickle

import numpy as np
import pytest
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.inputs import noise
from support.processes import command

pytestmark = pytest.mark.usefixtures("cpu")


def planes_named(folder, names):
    planes = noise((len(names), 4, 5))
    for name, plane in zip(names, planes, strict=True):
        tifffile.imwrite(folder / f"{name}.tif", plane)
    return planes


def write_ome(path, array, axes, channels=None, **metadata):
    if channels:
        metadata["Channel"] = {"Name": channels}
    tifffile.imwrite(path, array, photometric="minisblack", metadata={"axes": axes, **metadata})


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("cell_t000 cell_t001 cell_t002", "tyx"),
        ("pos3_z1_T9 pos3_z1_T10", "tyx"),
        ("cellT1 cellT2", "tyx"),
        ("time=0.5 time=1.0", "tyx"),
        ("a_0ms a_250ms a_500ms", "tyx"),
        ("t4_z1 t4_z2", "zyx"),
        ("z_-1.0 z_-0.5 z_0.0 z_0.5", "zyx"),
        ("z_-10 z_-9 z_-8", "zyx"),
        ("z-2 z-1 z0 z1", "zyx"),
        ("z--1 z-0 z-1", "zyx"),
        ("z-0.5 z+0.0 z+0.5", "zyx"),
        ("z-1 z-2 z-3", "zyx"),
        ("2026-01-05_t-1 2026-01-05_t-2", "tyx"),
    ],
)
def test_names_state_the_axis_and_the_order(tmp_path, names, axes):
    planes = planes_named(tmp_path, names.split())
    for path in (tmp_path, tmp_path / "*.tif"):
        image = vm.open(path)
        assert image.axes == axes
        assert_same(image.compute(), planes)


def test_frames_are_not_blurred_together(tmp_path):
    (tmp_path / "in").mkdir()
    for t in range(5):
        tifffile.imwrite(tmp_path / f"in/cell_t{t:03}.tif", np.full((8, 8), 1000 * (t == 2), "u2"))
    command("convert", tmp_path / "in", tmp_path / "movie.ome.tif")
    blurred = vm.gaussian(vm.open(tmp_path / "movie.ome.tif"), 1).compute()
    np.testing.assert_allclose(blurred[:, 0, 0], [0, 0, 1000, 0, 0], rtol=1e-5)


def test_movies_named_by_depth_are_slices(tmp_path):
    movies = noise((2, 5, 6, 7))
    for z, movie in enumerate(movies):
        write_ome(tmp_path / f"plane{z}.ome.tif", movie, "TYX")
    assert_same(vm.open(tmp_path).compute(), movies.swapaxes(0, 1))


@pytest.mark.parametrize("axes", [None, "tcyx", "ctyx"])
def test_time_and_channels_keep_their_places(tmp_path, axes):
    movie = noise((3, 2, 6, 7))
    for t, frame in enumerate(movie):
        write_ome(tmp_path / f"t{t}.ome.tif", frame, "CYX")
    assert_same(vm.open(tmp_path, axes=axes).compute(), movie)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("left right", "left.tif is followed by right.tif"),
        ("t1 t2 t4", "t2.tif is followed by t4.tif"),
        ("cell_488 cell_561", "cell_488.tif is followed by cell_561.tif"),
    ],
)
def test_names_that_are_no_sequence_need_axes(tmp_path, names, cause):
    planes = planes_named(tmp_path, names.split())
    with pytest.raises(vm.InputError, match=f"{cause}.*axes="):
        vm.open(tmp_path / "*.tif")
    assert_same(vm.open(tmp_path / "*.tif", axes="tyx").compute(), planes)


@pytest.mark.parametrize(
    "names",
    [
        "dapi gfp",
        "t0_z0 t0_z1 t1_z0 t1_z1",
        "pos1 pos2",
        "plate_B02 plate_B03",
        "A1 A2 A3",
        "r01c01f01 r01c02f01",
    ],
)
def test_axes_stacks_channels_grids_and_fields_in_their_order(tmp_path, names):
    planes = planes_named(tmp_path, names.split())
    assert_same(vm.open(tmp_path / "*.tif", axes="tyx").compute(), planes)


def test_a_time_lapse_with_a_gap_is_still_taken_for_one(tmp_path):
    planes_named(tmp_path, ["cell_t0", "cell_t5", "cell_t15"])
    with pytest.raises(vm.InputError, match='such as "tyx"'):
        vm.open(tmp_path / "*.tif")


def test_channels_that_imagej_named_after_their_files_are_paired(tmp_path):
    movie = noise((2, 2, 6, 7), "uint16")
    for t, order in enumerate([slice(None), slice(None, None, -1)]):
        labels = [f"cell_t{t}_DAPI.tif", f"cell_t{t}_GFP.tif"][order]
        metadata = {"axes": "CYX", "Labels": labels}
        tifffile.imwrite(tmp_path / f"t{t}.tif", movie[t, order], imagej=True, metadata=metadata)
    assert_same(vm.open(tmp_path).compute(), movie)
    first, second = (vm.open(tmp_path / f"t{t}.tif") for t in range(2))
    assert_same(np.maximum(first, second).compute(), movie.max(0))


@pytest.mark.filterwarnings("ignore::voxelmill.AxesWarning")
@pytest.mark.parametrize("names", ["cell_t0 cell_t1", "s1 s2"])
def test_a_recipe_from_0_1_still_stacks_planes_along_z(tmp_path, names):
    planes = planes_named(tmp_path, names.split())
    image = vm.project(vm.open(tmp_path / "*.tif", axes="zyx"), "z")
    text, _ = image._graph.recipe()
    assert text.count('"axes":"zyx"') == 1
    stored = vm._native.Graph.of_recipe(text.replace('"axes":"zyx"', '"axes":null'), [])
    assert_same(vm.Image(stored).compute(), planes.max(0))


def test_a_pickle_keeps_the_axis_that_the_names_state(tmp_path):
    planes_named(tmp_path, ["cell_t0", "cell_t1"])
    assert pickle.loads(pickle.dumps(vm.open(tmp_path))).axes == "tyx"


def test_headers_tell_of_other_stains_and_fields(tmp_path):
    for index, stain in enumerate(["DAPI", "GFP"]):
        write_ome(tmp_path / f"stain{index}.ome.tif", noise((6, 7)), "YX", [stain])
        place = {"PositionX": [900.0 * index], "PositionXUnit": ["µm"]}
        path = tmp_path / f"image{index}.ome.tif"
        write_ome(path, noise((6, 7)), "YX", PhysicalSizeX=0.1, Plane=place)
    with pytest.raises(vm.InputError, match=r"GFP.*DAPI"):
        vm.open(tmp_path / "stain*")
    with pytest.raises(vm.InputError, match="stage positions"):
        vm.open(tmp_path / "image*")


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.ome.zarr"])
@pytest.mark.parametrize(("shape", "axes"), [((6, 7), "ZYX"), ((5, 6, 7), "TZYX")])
def test_a_guess_stays_a_guess_in_outputs(tmp_path, name, shape, axes):
    for index in range(2):
        write_ome(tmp_path / f"image{index}.ome.tif", noise(shape), axes[1:])
    with pytest.warns(vm.AxesWarning):
        guess = vm.open(tmp_path / "image*")
    (guess + 1).astype("uint16").save(tmp_path / name)
    with pytest.warns(vm.AxesWarning, match="was made from"):
        assert vm.open(tmp_path / name)._info["z_is_guessed"] == (axes == "ZYX")
    settled = [vm.open(tmp_path / name, axes=axes.lower()), vm.project(guess, axes[0].lower())]
    for index, image in enumerate(settled):
        image.save(tmp_path / f"{index}{name}")
        vm.open(tmp_path / f"{index}{name}")


def test_channels_are_paired_by_name(tmp_path):
    stains, movie = ["DAPI", "GFP", "RFP"], noise((3, 3, 5, 6, 7))
    for t, order in enumerate([[0, 1, 2], [1, 2, 0], [2, 1, 0]]):
        write_ome(tmp_path / f"t{t}.ome.tif", movie[t, order], "CZYX", [stains[c] for c in order])
    image = vm.open(tmp_path)
    assert image.channels == tuple(stains)
    assert_same(image.compute(), movie)
    assert_same(pickle.loads(pickle.dumps(image))[1:, 1:, 2].compute(), movie[1:, 1:, 2])
    write_ome(tmp_path / "t3.ome.tif", movie[0], "CZYX", ["DAPI", "GFP", "Cy5"])
    with pytest.raises(vm.FileError, match=r"t3\.ome\.tif.*Cy5"):
        vm.open(tmp_path, axes="tczyx")


def test_conflicting_calibrations_are_refused(tmp_path):
    for t, size in enumerate([0.1, 0.10001, 0.5]):
        path = tmp_path / f"t{t}.ome.tif"
        write_ome(path, noise((6, 7)), "YX", PhysicalSizeX=size, PhysicalSizeY=size)
    assert vm.open(tmp_path / "t[01]*").spacing == {"y": 0.1, "x": 0.1}
    with pytest.raises(vm.InputError, match=r"0\.1 µm along y, and t2\.ome\.tif of 0\.5.*spacing="):
        vm.open(tmp_path)
    assert vm.open(tmp_path, spacing=0.5).spacing == {"y": 0.5, "x": 0.5}
