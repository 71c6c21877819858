"""Write docs/api.md from the installed package's docstrings. With the argument -, print it."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import voxelmill as vm

HEADER = """# API reference

<!-- Written by scripts/write_api.py. Edit the docstrings, not this page. -->

Every name of the Python package, as `help()` shows it. The examples follow `import numpy as np` and
`import voxelmill as vm`. [Operations](operations.md) has the rules that all follow.
"""
SECTION = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)
# An entry is a line at the margin, and the indented lines below it.
ENTRY = re.compile(r"^(\S.*)((?:\n+ .*)*)", re.MULTILINE)
LISTS = {"Parameters", "Other Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"}


def signature(name: str, function: Any) -> str:
    """Give a call without annotations, which each version of Python prints in its own way."""
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    call = f"{name}{full.replace(parameters=bare, return_annotation=full.empty)}"
    return textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False)


def entries(text: str) -> str:
    """Turn ``name : type`` and its description into an item of a list."""
    items = []
    for head, description in ENTRY.findall(text):
        name, _, kind = head.partition(" : ")
        label = f"`{name}` ({kind})" if kind else f"`{name}`"
        items.append(": ".join(filter(None, [f"- {label}", " ".join(description.split())])))
    return "\n".join(items)


def described(thing: Any) -> Iterator[str]:
    """Give the paragraphs of a numpy docstring, as Markdown."""
    summary, *sections = SECTION.split(inspect.cleandoc(thing.__doc__))
    yield summary.strip()
    for title, text in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        if title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield f"**{title}**\n\n{entries(text) if title in LISTS else text}"


def members(kind: type) -> Iterator[tuple[str, Any]]:
    """Give the public methods and properties that the package defines."""
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("voxelmill")]
    for name, member in {k: v for base in own for k, v in vars(base).items()}.items():
        if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
            yield name, member


def section(name: str, thing: Any, level: int = 2) -> Iterator[str]:
    """Give the paragraphs on one name."""
    yield f"{'#' * level} `{name}`"
    if inspect.isfunction(thing):
        yield f"```text\n{signature(name, thing)}\n```"
    elif inspect.isclass(thing) and issubclass(thing, Exception):
        yield "Derives from " + " and ".join(f"`{b.__name__}`" for b in thing.__bases__) + "."
    if not thing.__doc__:
        sys.exit(f"{name} has no docstring.")
    yield from described(thing)
    if inspect.isclass(thing):
        for part, member in members(thing):
            yield from section(f"{name}.{part}", member, level + 1)


def page() -> str:
    """Give the whole reference: an index, and then each name."""
    names = [name for name in dir(vm) if name[0] != "_" and callable(getattr(vm, name))]
    groups: dict[str, list[str]] = {"Functions": [], "Classes": [], "Errors and warnings": []}
    for name in names:
        thing = getattr(vm, name)
        kind = "Classes" if inspect.isclass(thing) else "Functions"
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        groups["Errors and warnings" if is_error else kind].append(name)
    paragraphs = [HEADER.strip()]
    for title, group in groups.items():
        links = ",\n".join(f"[`{name}`](#{name.lower()})" for name in group)
        paragraphs.append(f"**{title}:**\n{links}")
    for group in groups.values():
        paragraphs += [part for name in group for part in section(name, getattr(vm, name))]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["-"]:
        sys.stdout.buffer.write(page().encode())
    else:
        (Path(__file__).parents[1] / "docs" / "api.md").write_bytes(page().encode())
