"""Pipeline files. The command runs in this process, which is much quicker than one each time."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.inputs import noise
from support.processes import names_in
from voxelmill import _native

PIPELINE = """\
version = 1  # Sizes are in µm.

[input]
spacing = { y = 0.5, x = 0.5 }

[files]
dark = 'references/dark.tif'

[steps.signal]
operation = "calculate"
expression = "maximum(image - dark, 0)"

[steps.smooth]
operation = "gaussian"
sigma = 1.0
unit = "um"
output = ["{name}.ome.zarr", "smooth/{name}.ome.tif"]

[steps.binned]
operation = "bin"
input = "signal"
factor = 2
method = "max"
output = "{name}_binned.tif"

[steps.numbers]
operation = "statistics"
input = "smooth"
output = "numbers.csv"
"""
IMAGES = {"a": noise((30, 40), seed=1), "b": noise((24, 40), seed=2)}
DARK = noise((1, 40), seed=3)
REPORT = "voxelmill-report.html"
OUTPUTS = ["a.ome.zarr", "a_binned.tif", "b.ome.zarr", "b_binned.tif", "numbers.csv", "smooth"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a pipeline that lies in a folder of its own. Gives the status and what was printed."""
    monkeypatch.chdir(tmp_path)
    Path("recipes/references").mkdir(parents=True)
    tifffile.imwrite("recipes/references/dark.tif", DARK)
    for name, image in IMAGES.items():
        tifffile.imwrite(f"{name}.tif", image)

    def run(text, *flags, inputs=("a.tif", "b.tif")):
        Path("recipes/p.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        arguments = ["run", "recipes/p.toml", *inputs, "--out", "out", "--device", "cpu", *flags]
        status = _native.main(["voxelmill", *arguments])
        printed = capfd.readouterr()
        return status, printed.out + printed.err

    return run


def succeeds(done):
    assert done[0] == 0, done[1]
    return done[1]


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def check_outputs():
    rows = rows_of("out/numbers.csv")
    assert [row["file"] for row in rows] == ["a.tif", "b.tif"]
    for (name, image), row in zip(IMAGES.items(), rows, strict=True):
        signal = np.maximum(image.astype(np.int32) - DARK, 0)
        smooth = vm.gaussian(signal, 2)
        assert_same(vm.open(f"out/{name}.ome.zarr").compute(), smooth)
        assert_same(tifffile.imread(f"out/smooth/{name}.ome.tif"), smooth)
        binned = vm.open(f"out/{name}_binned.tif")
        np.testing.assert_array_equal(binned.compute(), vm.bin(signal, 2, "max"))
        assert binned.spacing == {"y": 1, "x": 1}
        assert float(row["mean"]) == pytest.approx(smooth.mean(dtype=float), rel=1e-12)


def written():
    files = [path for path in Path("out").rglob("*") if ".voxelmill-run" not in path.parts]
    return {str(path): path.stat().st_mtime_ns for path in files if path.is_file()}


SAVED_AS = {
    "plain": PIPELINE,
    "byte-order mark": PIPELINE.encode("utf-8-sig"),
    "UTF-16": PIPELINE.replace("\n", "\r\n").encode("utf-16"),
    "Windows line ends": PIPELINE.replace("\n", "\r\n"),
    "Windows paths": PIPELINE.replace("references/", "references\\").replace("th/", "th\\\\"),
    "2 for 2.0": PIPELINE.replace("1.0", "1").replace("= 2", "= 2.0").replace("= 1 ", "= 1.0 "),
    "numbers in quotes": PIPELINE.replace("1.0", '"1"'),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them(cpu, run, text):
    succeeds(run(text))
    assert names_in(Path("out")) == [".voxelmill-run", *OUTPUTS, REPORT]
    check_outputs()


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("version = 1", "", 1, "Add version = 1"),
        ("version = 1", "version = 2", 1, "newer voxelmill"),
        ("[files]", "[file]", 6, "Did you mean files"),
        ("spacing =", "spaceing =", 4, "Did you mean spacing"),
        ('"gaussian"', '"gausian"', 14, "Did you mean gaussian"),
        ('"gaussian"', "gaussian", 14, "text in quotes"),
        ('"gaussian"', "“gaussian”", 14, "straight quotes"),
        ("sigma =", "sigam =", 15, "Did you mean sigma"),
        ("sigma = 1.0", "", 13, "needs sigma"),
        ("1.0", "1,5", 15, "with a point"),
        ("1.0", "-1", 15, "not negative"),
        ('"max"', '"largest"', 23, "one of mean"),
        ('input = "signal"', 'input = "singal"', 21, "Did you mean signal"),
        ('input = "signal"', 'input = "numbers"', 21, "not above"),
        ('input = "signal"', 'input = "x.tif"', 21, r"\[files\]"),
        ("- dark", "- drak", 11, "Did you mean dark"),
        ("dark, 0)", "dark, 0", 11, "closing bracket"),
        ("- dark", "- 100", 7, "Nothing uses dark"),
        ("[steps.binned]", "[steps.smooth]", 19, "its own name"),
        ("'references/dark.tif'", '"references\\dark.tif"', 7, "single quotes"),
        ("'references/dark.tif'", '"references\\new.tif"', 7, "single quotes"),
        ("'references/dark.tif'", "'Q:\\dark.tif'", 7, "Windows drive|Cannot read"),
        ("dark.tif", "missing.tif", 7, "missing.tif"),
        ("{name}_binned", "{nmae}_binned", 24, "Did you mean {name}"),
        ("{name}_binned", "binned", 24, "written twice"),
        ("{name}_binned", "../{name}", 24, "within the folder"),
        ("binned.tif", "binned.jpg", 24, "ome.zarr"),
        ("numbers.csv", "numbers.tif", 29, r"\.csv"),
        ('"statistics"', '"histogram"\nbins = -3', 28, "bins must be"),
    ],
)
def test_a_mistake_is_shown_at_its_line_before_any_work(run, old, new, line, message):
    status, printed = run(PIPELINE.replace(old, new, 1))
    assert status == 2
    assert re.search(rf"p\.toml:{line}: .*({message})", printed), printed
    assert not Path("out").exists()


def test_other_encodings_and_files_are_named(run):
    assert "p.toml:1: This character is not UTF-8" in run(PIPELINE.encode("cp1252"))[1]
    assert "pipeline file comes first" in run(Path("a.tif").read_bytes())[1]


def test_every_input_is_checked_before_the_first_is_computed(run):
    tifffile.imwrite("b.tif", noise((30, 41)))
    status, printed = run(PIPELINE)
    assert status == 2
    assert "cannot be combined" in printed
    assert "The input is b.tif" in printed
    assert not Path("out").exists()


def test_plan_writes_nothing(run):
    printed = succeeds(run(PIPELINE, "--plan", "--json", "--quiet"))
    shapes = [json.loads(line)["shape"] for line in printed.splitlines()]
    assert shapes == [[30, 40], [30, 40], [15, 20], [24, 40], [24, 40], [12, 20]]
    assert not Path("out").exists()


def test_resume_redoes_only_what_is_missing(cpu, run):
    succeeds(run(PIPELINE))
    before = written()
    assert run(PIPELINE)[0] == 2
    succeeds(run(SAVED_AS["2 for 2.0"], "--resume"))
    assert written() == before

    for name in ("b_binned.tif", "numbers.csv"):
        Path("out", name).unlink()
    succeeds(run(PIPELINE, "--resume"))
    changed = {Path(path).name for path, time in written().items() if time != before[path]}
    assert changed == {"b_binned.tif", "numbers.csv", REPORT}
    check_outputs()


def test_resume_never_keeps_the_result_of_other_options(run):
    succeeds(run(PIPELINE))
    before, edited = written(), PIPELINE.replace('"max"', '"min"')
    status, printed = run(edited, "--resume")
    assert (status, written()) == (2, before)
    assert "--resume --overwrite" in printed
    succeeds(run(edited, "--resume", "--overwrite"))
    changed = {Path(path).name for path, time in written().items() if time != before[path]}
    assert changed == {"a_binned.tif", "b_binned.tif", REPORT}


def test_a_table_keeps_its_rows_when_a_later_input_fails(run):
    text = 'version = 1\n[steps.n]\noperation = "statistics"\noutput = "n.csv"\n'
    tifffile.imwrite("b.tif", IMAGES["b"], compression="zlib")
    with tifffile.TiffFile("b.tif") as file, Path("b.tif").open("r+b") as raw:
        raw.seek(file.pages[0].dataoffsets[0])
        raw.write(b"damaged")
    assert run(text)[0] == 1
    assert [row["file"] for row in rows_of("out/n.csv")] == ["a.tif"]
    tifffile.imwrite("b.tif", IMAGES["b"])
    assert len(succeeds(run(text, "--resume", "--json", "--quiet")).splitlines()) == 1
    means = [float(row["mean"]) for row in rows_of("out/n.csv")]
    assert means == pytest.approx([image.mean() for image in IMAGES.values()])


def test_no_output_replaces_another_images_input(run):
    text = 'version = 1\n[steps.f]\noperation = "flip"\naxis = "x"\noutput = "{name}_f.tif"\n'
    succeeds(run(text))
    before = written()
    status, printed = run(text, "--overwrite", inputs=("a.tif", "out/a_f.tif"))
    assert (status, written()) == (2, before)
    assert "both the inputs and the outputs" in printed


def test_images_as_options_and_files_for_each_input(run):
    for name, image in IMAGES.items():
        tifffile.imwrite(f"{name}_other.tif", image // 2)
    text = """version = 1
        files.other = { path = "{folder}/{name}_other.tif", axes = "yx" }
        [steps.both]
        operation = "stack"
        images = ["other", "input"]
        axis = "c"
        output = "{name}.ome.tif"
        [steps.numbers]
        operation = "statistics"
        output = { statistics = "{name}.csv" }
    """
    succeeds(run(text, "--spacing", "y=2,x=3"))
    for name, image in IMAGES.items():
        result = vm.open(f"out/{name}.ome.tif")
        assert_same(result.compute(), np.stack([image, image // 2, image]))
        assert result.spacing == {"y": 2, "x": 3}
        assert [row["c"] for row in rows_of(f"out/{name}.csv")] == ["0", "1", "2"]


def test_scenes_are_inputs_of_their_own(run):
    with tifffile.TiffWriter("wells.ome.tif") as file:
        for name, image in IMAGES.items():
            file.write(image, metadata={"Name": name})
    succeeds(run(PIPELINE, inputs=["wells.ome.tif"]))
    assert [row["scene"] for row in rows_of("out/numbers.csv")] == ["a", "b"]
    assert vm.open("out/wells_s1_binned.tif").shape == (12, 20)


def test_the_example_in_the_docs(run):
    page = (Path(__file__).parents[2] / "docs" / "pipelines.md").read_text(encoding="utf-8")
    image = np.full((60, 60), 100, np.uint16)
    image[10:20, 10:20], image[35:50, 30:45] = 900, 1500
    tifffile.imwrite("a.tif", image)
    Path("recipes/calibration").mkdir()
    tifffile.imwrite("recipes/calibration/flat.tif", np.full_like(image, 500))
    succeeds(run(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1], inputs=["a.tif"]))
    labels, rows = tifffile.imread("out/labels/a.ome.tif"), rows_of("out/objects.csv")
    assert [float(row["area"]) for row in rows] == np.bincount(labels.ravel())[1:].tolist()
    assert [float(row["intensity_max"]) for row in rows] == [800, 1400]


@pytest.mark.parametrize(
    ("first", "second", "is_doubted"),
    [
        ("", 'expression = "2 * input"', True),
        ('output = "s{name}.tif"', 'expression = "2 * input"\ninput = "smooth"', True),
        ('output = "s{name}.tif"', 'expression = "2 * input"', False),
        ("", 'expression = "2 * image"', False),
        ("", 'expression = "input - smooth"\ninput = "smooth"', False),
    ],
)
def test_an_expression_that_passes_over_its_input_is_doubted(run, first, second, is_doubted):
    smooth = f'[steps.smooth]\noperation = "gaussian"\nsigma = 1\n{first}\n'
    last = f'[steps.last]\noperation = "calculate"\n{second}\noutput = "{{name}}.tif"\n'
    printed = succeeds(run(f"version = 1\n{smooth}{last}"))
    assert ("does not use smooth" in printed) == is_doubted
