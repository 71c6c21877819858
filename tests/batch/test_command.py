"""The command line."""

import inspect
import json
import re
import shutil
import sysconfig

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import voxelmill as vm
from support import expected
from support.checks import assert_same
from support.inputs import noise
from support.processes import command, names_in, run

STACK = noise((2, 5, 30, 40))


@pytest.fixture
def here(tmp_path):
    """Runs a command line in a folder with a calibrated two-channel stack."""
    sizes = {"PhysicalSizeZ": 1.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes}
    tifffile.imwrite(tmp_path / "in.ome.tif", STACK, metadata=metadata)
    return lambda line, **options: command(
        *line.split(), cwd=tmp_path, **{"VOXELMILL_DEVICE": "cpu", **options}
    )


@pytest.mark.parametrize("budget", [[], ["--memory", "256KB"]], ids=["whole", "256KB"])
def test_a_real_stack_equals_scipy_and_keeps_its_calibration(device, sample, tmp_path, budget):
    source, output = sample("formats/imagej/mitotic_plate_calibrated.tiff"), tmp_path / "out.tif"
    options = ["--radius", "z=1,y=3,x=3", "--device", device, "--json", *budget]
    done = command("median", source, output, *options)
    report = json.loads(done.stdout)
    assert report["device"] == device
    assert f"({device})" in done.stderr
    if budget:
        assert report["tiles"] > 1
        assert report["device_bytes"] <= 256_000
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(output) as after:
        cells = expected.ball((1, 3, 3))
        right = ndimage.median_filter(before.asarray(), footprint=cells, mode="nearest")
        assert_same(after.asarray(), right)
        assert after.series[0].axes == "ZYX"
        assert after.imagej_metadata["spacing"] == before.imagej_metadata["spacing"]
        assert after.imagej_metadata["unit"] in ("um", "micron", "\\u00B5m")
        assert after.pages[0].resolution == pytest.approx(before.pages[0].resolution, rel=1e-9)


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("median --radius 1 --unit um", lambda i: vm.median(i, (1, 2, 2))),
        (
            "minimum --radius z=0,y=1,x=2 --footprint box",
            lambda i: vm.minimum(i, (0, 1, 2), footprint="box"),
        ),
        ("maximum --radius 1.5 --mode wrap", lambda i: vm.maximum(i, 1.5, mode="wrap")),
        (
            "percentile --radius 1 --q 20 --mode constant --cval 9",
            lambda i: vm.percentile(i, 1, 20, mode="constant", cval=9),
        ),
        ("gaussian --sigma 1 --truncate 2", lambda i: vm.gaussian(i, 1, truncate=2)),
        ("project --axis z --method mean", lambda i: vm.project(i, "z", "mean")),
        ("slice --c GFP --z -1 --y -9: --x ::-2", lambda i: i[1, -1, -9:, ::-2]),
        ("astype --dtype float32 --compression zstd", lambda i: i.astype("float32")),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_each_operation_equals_pythons(cpu, here, tmp_path, line, call):
    assert here(f"{line} in.ome.tif out.ome.tif").stdout == ""
    right, written = call(vm.open(tmp_path / "in.ome.tif")), vm.open(tmp_path / "out.ome.tif")
    assert_same(written.compute(), right.compute())
    assert (written.axes, written.spacing) == (right.axes, right.spacing)


def test_the_installed_script():
    script = shutil.which("voxelmill", path=sysconfig.get_path("scripts"))
    if script is None:
        pytest.skip("the package is not installed with its script")
    assert run([script, "--version"]).stdout == f"voxelmill {vm.__version__}\n"


def test_every_operation_is_a_command_and_a_function():
    listed = set(re.findall(r"^  ([a-z][\w-]*)  ", command("--help").stdout, re.MULTILINE))
    functions = {name.replace("_", "-") for name, _ in inspect.getmembers(vm, inspect.isfunction)}
    assert listed - functions == {
        "completions", "convert", "demo", "doctor", "help", "info", "segment", "slice",
    }  # fmt: skip
    assert functions - listed == {
        "configure", "last-run", "lazy", "levels", "map-tiles", "open", "plan", "release", "save",
        "save-table", "scenes", "using", "where",
        # They take Python objects.
        "cellpose", "segment-tiles",
        # The stitch command does these.
        "align-tiles", "estimate-shading", "fuse", "open-mosaic",
        "open-transform",
    }  # fmt: skip


def test_a_table_that_cannot_be_written_says_what_to_do(here, tmp_path):
    assert "in .csv" in here("statistics in.ome.tif --table t.XLSX", status=2).stderr
    here("statistics in.ome.tif --table t.txt")
    assert "--overwrite" in here("statistics in.ome.tif --table t.txt", status=2).stderr
    with pytest.raises(vm.InputError, match="save_table"):
        vm.save({tmp_path / "t.csv": vm.measure([0, 1])})
    assert names_in(tmp_path) == ["in.ome.tif", "t.txt"]


def test_a_plan_writes_nothing_and_foretells_the_run(here, tmp_path):
    line = "median in.ome.tif out.tif --radius 1 --memory 20KB"
    assert "2 x 5 x 30 x 40 uint16" in here(f"{line} --plan").stdout
    plan = json.loads(here(f"{line} --plan --json").stdout)
    assert names_in(tmp_path) == ["in.ome.tif"]
    report = json.loads(here(f"{line} --json").stdout)
    assert report["tiles"] == plan["tiles"] > 1
    assert report["device_bytes"] <= plan["device_bytes"] <= 20_000


def test_an_output_is_replaced_only_when_asked(here, tmp_path):
    (tmp_path / "out.tif").write_text("earlier")
    assert "--overwrite" in here("slice in.ome.tif out.tif --c 0", status=2).stderr
    assert (tmp_path / "out.tif").read_text() == "earlier"
    here("slice in.ome.tif out.tif --c 0 --overwrite")
    assert_same(tifffile.imread(tmp_path / "out.tif"), STACK[0])


def test_quiet_shows_only_warnings(here):
    assert here("astype in.ome.tif a.tif --dtype float32 --quiet").stderr == ""
    lines = here("astype in.ome.tif b.tif --dtype uint8 --quiet").stderr.splitlines()
    assert len(lines) == 1
    assert "clipped" in lines[0]


def test_flags_outrank_the_environment(here):
    line = "median in.ome.tif out.tif --radius 1"
    assert "at least" in here(line, status=1, VOXELMILL_MEMORY=10).stderr
    done = here(
        f"{line} --memory 1MB --device cpu --json", VOXELMILL_MEMORY=10, VOXELMILL_DEVICE="no"
    )
    assert json.loads(done.stdout)["device"] == "cpu"


def test_info(here):
    facts = json.loads(here("info in.ome.tif --json").stdout)
    assert (facts["axes"], facts["shape"], facts["dtype"]) == ("czyx", [2, 5, 30, 40], "uint16")
    assert (facts["spacing"], facts["channels"]) == ({"z": 1, "y": 0.5, "x": 0.5}, ["DAPI", "GFP"])
    text = here("info in.ome.tif --axes ctyx --spacing t=7 --scene 0").stdout
    assert "t=7 s" in text
    assert "x=0.5 µm" in text


def test_every_scene_is_processed_unless_one_is_named(here, tmp_path):
    with tifffile.TiffWriter(tmp_path / "wells.ome.tif") as tiff:
        for name, well in zip(["A1", "../B2"], STACK, strict=True):
            tiff.write(well, metadata={"axes": "ZYX", "Name": name})
    here("project wells.ome.tif all.ome.tif --axis z")
    here("project wells.ome.tif one.tif --axis z --scene ../B2")
    written = [
        tifffile.imread(tmp_path / n) for n in ("all_s0.ome.tif", "all_s1.ome.tif", "one.tif")
    ]
    assert_same(np.stack(written), STACK.max(1)[[0, 1, 1]])

    (tmp_path / "all_s0.ome.tif").unlink()
    assert "all_s1" in here("project wells.ome.tif all.ome.tif --axis z", status=2).stderr
    assert not (tmp_path / "all_s0.ome.tif").exists()
