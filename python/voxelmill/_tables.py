"""The functions that take tables, and so have signatures of their own."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from . import _native, _options
from ._arguments import PathLike, path_of, switch
from ._errors import InputError
from ._operand import Columns, Operand, Table

__all__ = ["relate", "save_table"]


def _is_table(given: Any) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "columns")


def relate(
    children: Any, parents: Any, *, unit: Literal["px", "um"] = "px", axes: str | None = None
) -> Columns:
    """Find the parent of each object or spot: the object of another image that it lies in.

    Parameters
    ----------
    children : Image, array, dict of columns or data frame
        Labels, or spots with a column for each of the parents' axes, as `detect_spots` gives. An
        object's parent is the one that covers most of it, or of several the lowest. A spot's is the
        label of the nearest pixel.
    parents : Image or array
        Labels. They may lack the children's ``t`` or ``c``.
    unit : {"px", "um"}
        The unit of the spots' positions. µm use the parents' spacing.
    axes : str, optional
        The letter of each dimension of the arrays; needed above three dimensions.

    Returns
    -------
    dict of ndarray
        For labels, a row for each child with its ``label``, its ``parent``, and the share of it
        that lies there, as ``overlap``. For spots, their table with the column ``parent``. Without
        a parent, that is 0.

    Examples
    --------
    >>> cells = np.array([[1, 1, 0, 2]])
    >>> vm.relate(np.array([[5, 0, 6, 6]]), cells)["parent"]
    array([1, 2])
    >>> vm.relate({"y": [0, 0], "x": [2.2, 2.8]}, cells)["parent"]
    array([0, 2])
    """
    if _is_table(parents):
        raise InputError("relate takes the spots first, and then the parents' labels. Swap them.")
    operand = Operand(parents, axes)
    if not _is_table(children):
        labels = _options.alike(operand, children)
        return operand.analyze("relate", children=labels, unit=unit)["children"]
    columns = {name: children[name] for name in children.keys()}  # noqa: SIM118 - a data frame
    needed = {name: columns[name] for name in (*"tczyx", "unit") if name in columns}
    found = operand.analyze("relate", spots=Table(needed), unit=unit)["children"]
    return {name: np.asarray(values) for name, values in columns.items()} | {
        "parent": found["parent"]
    }


def save_table(table: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table as ``.csv``, ``.parquet`` or ``.geojson``.

    Parameters
    ----------
    table : dict of columns or data frame
        Columns become 64-bit integers, 64-bit floats or text. For GeoJSON it needs the ``geometry``
        that `polygons` gives, or ``y`` and ``x`` in pixels.
    path : path
        The file appears only when it is complete.
    overwrite : bool
        Whether to replace a file that exists.

    Examples
    --------
    >>> vm.save_table(vm.measure(np.array([[1, 1, 0, 2]])), "objects.parquet")
    """
    columns = _options.table(table) or Table({})
    _native.save_table(columns.native(), path_of(path), switch("overwrite", overwrite))
