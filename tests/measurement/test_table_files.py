"""Tables as Parquet and GeoJSON, read back by pyarrow and shapely."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import tifffile

import voxelmill as vm
from support.measurement import assert_tables_equal, blobs, in_tiles, tissue
from support.processes import command
from support.spots import drawn, lattice

TEXTS = ["007", "=1+1", 'a "b",\n\\', "µm 細胞", "</script>", ""]
PIPELINE = """version = 1
[files]
cells = "cells.tif"
[steps.spots]
operation = "detect_spots"
output = ["spots.parquet", "{name}.geojson"]
[steps.owners]
operation = "relate"
input = "cells"
spots = { from = "spots" }
output = "owners.parquet"
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images():
    """Spots in two files and none in a third, and cells."""
    random = np.random.default_rng(0)
    made = {"cells": tissue(0, (60, 80), 5, 20)}
    for name, photons in {"01": 0, "02": 3000, "03": 5000}.items():
        mean = drawn((60, 80), lattice(random, (60, 80), 20), 1.3, photons)
        made[name] = random.poisson(mean + 10).astype("u2")
    for name, image in made.items():
        tifffile.imwrite(f"{name}.tif", image)
    return made


def read(path):
    table = pq.read_table(path)
    return {name: table[name].to_numpy() for name in table.column_names}


def features(path):
    collection = json.loads(Path(path).read_text("utf-8"), parse_constant=pytest.fail)
    assert collection["type"] == "FeatureCollection"
    return collection["features"]


def test_parquet_keeps_types_and_values():
    table = {
        "label": np.array([1, 2, 3, 4, -5, 2**63 - 1]),
        "mean-β.1": np.array([0.1, np.nan, np.inf, -0.0, 1e-300, 2.0]),
        "=text": np.array(TEXTS, object),
    }
    for rows in (np.arange(6), np.arange(0), np.arange(300_000) % 6):
        part = {name: column[rows] for name, column in table.items()}
        vm.save_table(part, "t.parquet", overwrite=True)
        assert_tables_equal(read("t.parquet"), part)
        assert pq.read_schema("t.parquet").types == [pa.int64(), pa.float64(), pa.string()]


@pytest.mark.parametrize(
    ("table", "path", "why"),
    [
        ({"a": [1]}, "t.xlsx", "End the name in .csv or .parquet"),
        ({"a": [1]}, "t.geojson", "needs the column geometry"),
        ({"y": [1], "x": [np.nan]}, "t.geojson", "finite numbers"),
        ({"y": [1], "x": [1], "unit": ["um"]}, "t.geojson", "in pixels"),
        ({"geometry": ['{"type":"Point","coordinates":[0,0]},"a":{}']}, "t.geojson", "no GeoJSON"),
        ({"a": [1], "b": [1, 2]}, "t.parquet", "of one length"),
        ({}, "t.parquet", "no columns"),
    ],
)
def test_a_table_that_cannot_be_written_leaves_no_file(table, path, why):
    with pytest.raises(vm.InputError, match=why):
        vm.save_table(table, path)
    assert not list(Path().iterdir())


def test_polygons_are_valid_and_cover_exactly_their_pixels(device):
    labels = blobs(1, (90, 200))
    random = np.random.default_rng(2)
    labels[:, :30] = 1000 * (random.random((90, 30)) < 0.7)
    labels[:, 30:50] = random.integers(1001, 1003, (90, 20))
    y, x = np.mgrid[-10:11, -10:11]
    labels[:21, 60:81] = 2000 * (np.maximum(abs(y), abs(x)) % 2)
    table = vm.polygons(labels)
    assert table["label"].tolist() == np.unique(labels)[1:].tolist()
    rows, columns = np.indices(labels.shape) + 0.5
    for label, text in zip(table["label"], table["geometry"], strict=True):
        shape = shapely.from_geojson(text)
        assert shape.is_valid, shapely.is_valid_reason(shape)
        assert shape.area == np.count_nonzero(labels == label)
        assert shapely.contains_xy(shape, columns[labels == label], rows[labels == label]).all()
    assert_tables_equal(in_tiles(lambda: vm.polygons(labels), "100KB"), table)


def test_geojson_has_planes_measurements_and_text(cpu):
    labels = np.zeros((2, 3, 4, 9), "u1")
    labels[0, 0, 1, :4] = [1, 2, 3, 4]
    labels[1, 1:, 2, 5] = 9
    table = vm.polygons(labels, axes="tzyx")
    table |= {"name": TEXTS, 'a "note"': TEXTS, "classification": ["Tumor"] * 6}
    vm.save_table(table | {"mean": [0.5, np.nan, 1, 1, 1, 1]}, "cells.geojson")
    found = features("cells.geojson")
    assert [each["properties"]["name"] for each in found] == TEXTS
    assert [each["properties"]["metadata"]['a "note"'] for each in found] == TEXTS
    assert found[0]["properties"]["classification"] == {"name": "Tumor"}
    assert found[0]["properties"]["measurements"] == {"t": 0, "label": 1, "z": 0, "mean": 0.5}
    assert "mean" not in found[1]["properties"]["measurements"]
    assert found[5]["geometry"] == {
        "type": "Polygon",
        "coordinates": [[[5, 2], [6, 2], [6, 3], [5, 3], [5, 2]]],
        "plane": {"c": -1, "z": 2, "t": 1},
    }


def test_commands_write_and_read_these_files(cpu, images):
    on_cpu = ("--device", "cpu")
    command("polygons", "cells.tif", "--table", "cells.geojson", *on_cpu)
    assert len(features("cells.geojson")) == 5
    expected = vm.relate(vm.detect_spots(images["02"]), images["cells"])
    for spots in ("spots.parquet", "spots.csv"):
        command("detect-spots", "02.tif", "--table", spots, *on_cpu)
        command("relate", "cells.tif", "--spots", spots, "--table", f"{spots}.parquet", *on_cpu)
        found = read(f"{spots}.parquet")
        assert set(found.pop("unit")) == {"px"}
        assert_tables_equal(found, expected)

    pq.write_table(pa.table({"y": pa.array([30, None], pa.int32()), "x": [40.0, 1]}), "own.parquet")
    command("relate", "cells.tif", "--spots", "own.parquet", "--table", "o.parquet", *on_cpu)
    assert read("o.parquet")["parent"].tolist() == [images["cells"][30, 40], 0]
    Path("own.parquet").write_bytes(Path("own.parquet").read_bytes()[:-20])
    refusal = command("relate", "cells.tif", "--spots", "own.parquet", *on_cpu, status=2)
    assert "Give a whole table" in refusal.stderr
    refusal = command("measure", "cells.tif", "--table", "m.geojson", *on_cpu, status=2)
    assert "outlines that polygons gives" in refusal.stderr


def test_segment_writes_parquet(cpu, images):
    for table in ("t.csv", "t.parquet"):
        options = ("--spot-sigma", "1", "--table", table, "--device", "cpu", "--overwrite")
        command("segment", "0[23].tif", "{name}.ome.tif", *options)
    text = np.genfromtxt("t.csv", delimiter=",", names=True, dtype=None, deletechars="")
    found = read("t.parquet")
    assert ",".join(found) == Path("t.csv").read_text().splitlines()[0]
    assert len(text) > 0
    for name, column in zip(text.dtype.names, found.values(), strict=True):
        assert column.tolist() == text[name].tolist()
        assert (column.dtype == np.int64) == (text[name].dtype == np.int64)


def test_a_pipeline_gathers_parquet_and_relates_its_own_spots(cpu, images):
    Path("p.toml").write_text(PIPELINE)
    vm.run("p.toml", "0?.tif", "out", quiet=True)
    spots, owners = read("out/spots.parquet"), read("out/owners.parquet")
    assert spots["file"].tolist() == ["02.tif"] * 12 + ["03.tif"] * 12
    expected = vm.relate(vm.detect_spots(images["03"]), images["cells"])
    assert_tables_equal({name: owners[name][12:] for name in list(owners)[1:]}, expected)
    assert features("out/01.geojson") == []
    points = [each["geometry"]["coordinates"] for each in features("out/03.geojson")]
    assert points == (np.column_stack([expected["x"], expected["y"]]) + 0.5).tolist()
    Path("p.toml").write_text(PIPELINE.replace("{name}", "all"))
    with pytest.raises(vm.InputError, match="of one image"):
        vm.run("p.toml", "0?.tif", "other", quiet=True)
