"""Hooks for MkDocs. The README is the site's first page, and its groups of pages are the menu."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def on_config(config: Any) -> None:
    """Make the menu."""
    groups = re.findall(r"^\| (.+?) \| (\[.+) \|$", README.partition("## Documentation")[2], re.M)
    config.nav = [
        {group: [{title: page} for title, page in re.findall(r"\[(.+?)\]\(docs/(.+?)\)", links)]}
        for group, links in groups
    ]


def on_files(files: Any, config: Any) -> None:
    """Add the README, without its links to files outside the manual."""
    text = re.sub(r"\[([^]]+)\]\((?!docs/|https:|#)[^)]+\)", r"\1", README)
    files.append(File.generated(config, "index.md", content=text.replace("](docs/", "](")))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Lead links to the README to the first page, and drop others that leave the manual."""
    up = "../" * page.file.src_uri.count("/")
    markdown = markdown.replace(f"]({up}../README.md", f"]({up}index.md")
    return re.sub(rf"\[([^]]+)\]\({re.escape(up)}\.\./[^)]+\)", r"\1", markdown)
