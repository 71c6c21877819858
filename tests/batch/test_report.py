"""The HTML page that a batch leaves."""

import base64
import html.parser
import io
import shutil
import sys

import numpy as np
import pytest
from PIL import Image as Picture

import voxelmill as vm
from support.processes import run

PIPELINE = """
version = 1
[steps.nuclei]
operation = "voronoi_otsu"
spot_sigma = 3
output = "{name}.ome.tif"
[steps.table]
operation = "measure"
output = "objects.csv"
"""
HOSTILE = "a&amp;b" if sys.platform == "win32" else "<img src=x onerror=document.write(6*7)>&amp;"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.texts, self.sources = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.sources += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []


@pytest.fixture
def batch(cpu, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "p.toml").write_text(PIPELINE)
    for name, count in ((HOSTILE, 2), ("plain", 3)):
        spots = np.zeros((40, 120), np.float32)
        spots[20, 20 : 40 * count : 40] = 1000
        vm.lazy(vm.gaussian(spots, 3)).save(tmp_path / f"in/{name}.tif")
    (tmp_path / "in/torn.tif").write_bytes(b"II*")

    def start(**options):
        with pytest.raises(vm.BatchError):
            vm.run(tmp_path / "p.toml", tmp_path / "in/*", tmp_path / "out", quiet=True, **options)
        return tmp_path / "out/voxelmill-report.html"

    return start


def assert_whole(text):
    assert "pytest" not in text
    page = Page(text)
    at = page.texts.index("objects")
    assert page.texts[at + 1 : at + 5] == [f"{HOSTILE}.tif", "2", "plain.tif", "3"]
    assert "torn.tif" in page.texts[page.texts.index("Failures") + 1]
    assert "voronoi_otsu (spot_sigma = 3" in page.texts[page.texts.index("Methods") + 1]
    assert any(each.startswith("Otsu") for each in page.texts)
    for source, count in zip(page.sources, (2, 3), strict=True):
        picture = Picture.open(io.BytesIO(base64.b64decode(source.partition("base64,")[2])))
        assert vm.label(np.asarray(picture).any(axis=2)).max() == count


def test_it_has_counts_pictures_failures_and_methods_even_after_resuming(batch):
    assert_whole(batch().read_text("utf-8"))
    assert_whole(batch(resume=True).read_text("utf-8"))


def test_it_is_no_input_of_the_next_batch(batch, tmp_path):
    (batch().parent / "objects.csv").unlink()
    report = vm.run(tmp_path / "p.toml", tmp_path / "out/*", tmp_path / "next", quiet=True)
    assert len(report.inputs) == 2


def test_a_page_of_that_name_from_elsewhere_is_kept(batch):
    batch().write_text("mine")
    assert batch(overwrite=True).read_text() == "mine"


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_reads_it_alike(batch, tmp_path):
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    assert_whole(
        run(["chromium", *flags, f"--user-data-dir={tmp_path}/b", batch().as_uri()]).stdout
    )
