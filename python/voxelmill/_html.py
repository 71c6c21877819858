"""Tables for notebooks. Every cell is escaped."""

import html
from collections.abc import Iterable, Sequence

_CELL = 'style="text-align:left;padding:2px 10px"'
_PREFIXES = ("", "k", "M", "G", "T", "P")


def _cells(tag: str, texts: Iterable[object]) -> str:
    # Notebooks would read the text between two dollar signs as mathematics.
    escaped = (html.escape(str(text)).replace("$", "<span>$</span>") for text in texts)
    return "".join(f"<{tag} {_CELL}>{text}</{tag}>" for text in escaped)


def table(rows: Iterable[Sequence[object]], heading: Sequence[str] = ()) -> str:
    """Give a table whose first column names the rows."""
    head = f"<thead><tr>{_cells('th', heading)}</tr></thead>" if heading else ""
    body = "".join(f"<tr>{_cells('th', row[:1])}{_cells('td', row[1:])}</tr>" for row in rows)
    return f'<table style="margin:0;width:auto">{head}<tbody>{body}</tbody></table>'


def bytes_text(count: float) -> str:
    """Give a size to three digits, in decimal units."""
    rounded = float(f"{count:.3g}")
    power = min((len(f"{rounded:.0f}") - 1) // 3, len(_PREFIXES) - 1)
    return f"{rounded / 1000**power:g} {_PREFIXES[power]}B"


def shape_text(shape: Iterable[int]) -> str:
    """Give lengths as ``3 × 512 × 512``."""
    return " × ".join(map(str, shape))
