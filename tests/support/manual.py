"""The blocks of code in the README and the docs.

A comment on the line above a fence changes what is done with its block:

    <!-- not run: REASON -->    It is only parsed, and its names and flags are looked up.
    <!-- output -->             It is what the block before prints. `...` stands for anything.
    <!-- file: NAME -->         It is saved under that name.

`<!-- setup`, lines of Python and `-->` make a block that is run and that readers do not see.
"""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^<!-- setup\n(?P<setup>.*?)^-->"
    r"|^(?: *<!-- (?P<mark>[^\n]*) -->\n+)? *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    line: int
    language: str
    mark: str
    code: str


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for found in BLOCK.finditer(text):
        part = "code" if found["setup"] is None else "setup"
        language = found["language"] if part == "code" else "python"
        line = text.count("\n", 0, found.start(part)) + 1
        yield Block(line, language, found["mark"] or "", textwrap.dedent(found[part]))


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))
