"""The manual as a site."""

import json
import sys

from support.manual import PAGES, ROOT
from support.packages import package
from support.processes import run


def test_every_page_is_built_and_can_be_searched(tmp_path):
    package("mkdocs")
    run([sys.executable, "-m", "mkdocs", "build", "-f", ROOT / "mkdocs.yml", "-d", tmp_path])
    index = json.loads((tmp_path / "search/search_index.json").read_text("utf-8"))["docs"]
    assert len({entry["location"].partition("#")[0] for entry in index}) == len(PAGES)
    assert 'href="guides/stitching/"' in (tmp_path / "index.html").read_text("utf-8")
