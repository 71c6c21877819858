"""`voxelmill segment`, against the functions that it is made of."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image as Picture

import voxelmill as vm
from support.checks import assert_same
from support.processes import command, names_in
from support.segmentation import balls, photographed


def nuclei(seed, count, shape=(96, 128)):
    """Round spots of different sizes that do not touch. The first lies on the border."""
    random = np.random.default_rng(seed)
    y, x = np.indices(shape)
    places = [(row, column) for row in range(12, 90, 24) for column in range(12, 120, 24)]
    image = random.normal(100, 3, shape)
    for nth, (row, column) in enumerate([(1, 12), *places[1:count]]):
        image += 900 * np.exp(-((y - row) ** 2 + (x - column) ** 2) / (18 + 12 * (nth % 2)))
    return image.astype(np.uint16)


SERIES = np.array([[nuclei(t, 2), nuclei(t, 7 + t)] for t in range(3)])


@pytest.fixture
def here(tmp_path, cpu):
    """Runs the command in a folder with a calibrated series of two channels."""
    sizes = {"PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    metadata = {"axes": "TCYX", "Channel": {"Name": ["GFP", "DAPI"]}, **sizes}
    tifffile.imwrite(tmp_path / "in.ome.tif", SERIES, metadata=metadata)
    return lambda line, **options: command(
        "segment", *line.split(), cwd=tmp_path, **{"VOXELMILL_DEVICE": "cpu", **options}
    )


def read_table(path):
    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def assert_table(path, expected, unit="px"):
    found = read_table(path)
    assert set(found.pop("unit")) == {unit}
    assert list(found) == list(expected)
    for name, column in expected.items():
        assert_same(np.array(found[name], column.dtype), column)


def test_labels_table_count_and_preview(here, tmp_path, device):
    line = "in.ome.tif out.ome.zarr --channel DAPI --table t.csv --table-unit um --preview p.png"
    done = here(line, VOXELMILL_DEVICE=device)
    assert done.stdout == "t=0: 7 objects\nt=1: 8 objects\nt=2: 9 objects\n24 objects\n"
    image, labels = vm.open(tmp_path / "in.ome.tif"), vm.open(tmp_path / "out.ome.zarr")
    assert labels.is_labels
    assert_same(labels.compute(), vm.segment_nuclei(image.isel(c=1)).compute())
    assert_table(tmp_path / "t.csv", vm.measure(labels, image, unit="um"), "um")

    picture = np.asarray(Picture.open(tmp_path / "p.png"))
    enlarged = labels[0].compute().repeat(10, axis=0).repeat(10, axis=1)
    assert_same(np.ptp(picture, axis=2) > 0, vm.outlines(enlarged > 0))
    assert picture[120, 360].tolist() == [255] * 3


def test_each_channel_is_segmented_by_default(here, tmp_path):
    done = here("in.ome.tif out.ome.tif --table t.csv --properties area,intensity_max --json")
    outcome = json.loads(done.stdout)
    assert (outcome["count"], outcome["counts"]) == (None, [2, 7, 2, 8, 2, 9])
    labels = vm.open(tmp_path / "out.ome.tif")
    expected = vm.measure(labels, SERIES, properties=["area", "intensity_max"])
    assert_table(tmp_path / "t.csv", expected)


def test_channels_have_no_common_total_and_the_table_follows_the_unit(here, tmp_path):
    done = here("in.ome.tif out.ome.tif --unit um --spot-sigma 1 --table t.csv --properties area")
    assert done.stdout.endswith("t=2,c=DAPI: 9 objects\nc=GFP: 6 objects\nc=DAPI: 24 objects\n")
    areas = vm.measure(vm.open(tmp_path / "out.ome.tif"), properties="area", unit="um")
    assert_table(tmp_path / "t.csv", areas, "um")


def test_sigmas_select_voronoi_otsu_and_the_other_method_does_not_resume_it(here, tmp_path):
    here("in.ome.tif out.ome.zarr --channel DAPI --spot-sigma 2")
    expected = vm.voronoi_otsu(SERIES[:, 1], spot_sigma=2, axes="tyx")
    assert_same(vm.open(tmp_path / "out.ome.zarr").compute(), expected)
    here("in.ome.tif out.ome.zarr --channel DAPI --resume", status=2)


@pytest.mark.parametrize("stain", ["membrane", "cytoplasm"])
def test_cells_are_grown_in_many_files(here, tmp_path, stain):
    expected = {}
    for name, count in {"a": 2, "b": 3}.items():
        cells = balls((2, count), 14)
        guide = cells if stain == "cytoplasm" else vm.outlines(cells)
        stains = np.array([photographed(vm.erode_labels(cells, 7)), photographed(guide)])
        vm.lazy(stains, axes="cyx").save(tmp_path / f"well_{name}.ome.tif")
        found = vm.segment_nuclei(stains[0], 14)
        expected[name] = vm.grow_cells(found, stains[1], stain, distance=6)
        assert np.count_nonzero(expected[name]) > 2 * np.count_nonzero(found)
    flags = f"--channel 0 --diameter 14 --{stain} 1 --cell-distance 6 --table t.csv"
    here(f"well_*.ome.tif cells_{{name}}.ome.tif {flags}")
    for name, cells in expected.items():
        assert_same(vm.open(tmp_path / f"cells_well_{name}.ome.tif").compute(), cells)
    areas = np.concatenate([np.bincount(cells.ravel())[1:] for cells in expected.values()])
    assert len(areas) == 10
    assert_same(np.float64(read_table(tmp_path / "t.csv")["area"]), areas.astype(float))


def test_a_colour_picture_is_one_image(here, tmp_path):
    light = 255 - photographed(balls((3, 4), 9), 100) // 2
    Picture.fromarray(np.dstack([light] * 3).astype(np.uint8)).save(tmp_path / "stained.png")
    assert here("stained.png out.ome.tif --table t.csv --preview p.png").stdout == "12 objects\n"


def test_small_and_cut_objects_can_be_dropped(here, tmp_path):
    labels = vm.segment_nuclei(SERIES[:, 1], axes="tyx")
    area = int(np.median(vm.measure(labels, axes="tyx")["area"])) + 1
    here(f"in.ome.tif out.ome.tif --channel 1 --min-area {area} --clear-border")
    kept = vm.clear_border(vm.filter_labels(labels, at_least=area, axes="tyx"), axes="tyx")
    assert 0 < vm.relabel(kept, axes="tyx").max() < 6
    assert_same(vm.open(tmp_path / "out.ome.tif").compute(), vm.relabel(kept, axes="tyx"))


def test_large_timepoints_go_one_by_one_into_one_output(here, tmp_path):
    series = np.full((2, 2900, 2900), 12, np.uint8)
    series[0, :96, :128], series[1, -96:, -128:] = nuclei(0, 3) // 8, nuclei(1, 5) // 8
    tifffile.imwrite(tmp_path / "long.ome.tif", series, metadata={"axes": "TYX"})
    done = here("long.ome.tif out.ome.zarr --table t.csv --preview p.png")
    assert done.stdout == "t=0: 3 objects\nt=1: 5 objects\n8 objects\n"
    assert "the middle 2048 by 2048 pixels" in done.stderr
    assert_table(tmp_path / "t.csv", vm.measure(vm.open(tmp_path / "out.ome.zarr"), series))


def test_scenes_share_a_table_and_an_empty_one_has_no_rows(here, tmp_path):
    scenes = {"=A1": nuclei(0, 3), "empty": np.zeros((96, 128), np.uint16), "B,2": nuclei(1, 1)}
    with tifffile.TiffWriter(tmp_path / "wells.ome.tif") as file:
        for name, image in scenes.items():
            file.write(image, metadata={"axes": "YX", "Name": name})
    done = here("wells.ome.tif out.ome.tif --table t.csv")
    assert done.stdout == "=A1: 3 objects\nempty: 0 objects\nB,2: 1 object\n"
    table = read_table(tmp_path / "t.csv")
    assert (table["scene"], table["label"]) == (["'=A1"] * 3 + ["B,2"], ["1", "2", "3", "1"])
    assert vm.open(tmp_path / "out_s2.ome.tif").compute().max() == 1
    here("wells.ome.tif none.ome.tif --scene empty --table none.csv")
    assert read_table(tmp_path / "none.csv") == {name: [] for name in list(table)[1:]}


def test_a_channel_of_an_image_without_any_is_refused_by_its_flag(here, tmp_path):
    tifffile.imwrite(tmp_path / "plane.tif", SERIES[0, 1])
    done = here("plane.tif out.ome.tif --channel DAPI", status=2)
    assert '--channel is "DAPI", but the image has no channels' in done.stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--table t.csv --preview p.png --plan", 0, "tiles"),
        ("--channel RFP", 2, "DAPI"),
        ("--table in.ome.tif --overwrite", 2, "is an input"),
        ("--table out.ome.zarr/t.csv", 2, "its own place"),
        ("--table t.xlsx", 2, "End the name in .csv"),
        ("--table t.csv --properties colour", 2, "cannot measure"),
        ("--table t.csv --preview missing/p.png", 1, "folder"),
        ("--min-area -1", 2, "not negative"),
        ("--diameter 9 --spot-sigma 2", 2, "cannot be used with"),
        ("--membrane GFP", 2, "--channel"),
        ("--channel DAPI --cell-distance 3", 2, "--membrane"),
        ("--channel DAPI --cytoplasm RFP", 2, "GFP"),
    ],
)
def test_plans_and_refusals_write_nothing(here, tmp_path, options, status, message):
    done = here(f"in.ome.tif out.ome.zarr {options}", status=status)
    assert message in done.stdout + done.stderr
    assert names_in(tmp_path) == ["in.ome.tif"]
