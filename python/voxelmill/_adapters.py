"""What some generated functions do beyond converting their options.

A function here that has an operation's name takes the place of the plain call. It gets the operand
and the converted options. For an analysis, its annotation and its docstring describe the result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _running, _xarray
from ._arguments import by_name, in_order, plain, spatial
from ._findings import Drift, ErrorMap, Resolution, Sweep
from ._image import Image, lazy
from ._operand import Columns, Operand, Table
from ._origin import traced
from ._reports import record_run
from ._sources import Wrapped
from ._transform import Transform
from ._values import is_number


def pad(
    operand: Operand, *, width: float | Sequence[Any] | Mapping[str, Any], **options: Any
) -> Any:
    """Split widths that are pairs."""
    if isinstance(width, dict) and options["after"] is None:
        pairs = {
            axis: size if isinstance(size, list) and len(size) == 2 else [size, size]
            for axis, size in plain(width).items()
        }
        width = {axis: pair[0] for axis, pair in pairs.items()}
        options["after"] = {axis: pair[1] for axis, pair in pairs.items()}
    return operand.apply("pad", width=width, **options)


def flip(operand: Operand, axis: str | None) -> Any:
    """Flip an xarray's coordinates too."""
    operand.move_labels = lambda given: _xarray.flipped(given, operand.axes, axis or "")
    return operand.apply("flip", axis=axis)


def transpose(operand: Operand, order: str | None) -> Any:
    """Take the order to be of the array's own dimensions, and move an xarray's coordinates."""
    if order is None:
        order = "".join(axis for axis in reversed(operand.axes) if axis in "zyx")
    places = [axis for axis in operand.axes if axis in order]
    if len(places) == len(order):
        order = "".join(order[places.index(axis)] for axis in in_order(order))
    moves = dict(zip(order, in_order(order), strict=False))
    operand.move_labels = lambda given: _xarray.transposed(given, operand.axes, moves)
    return operand.apply("transpose", order=order)


def correct_flat_field(operand: Operand, flat: Any, dark: Any, background: float) -> Any:
    """Take a number for `dark` as the background."""
    if dark is not None and is_number(dark) and background == 0:
        background = dark
        dark = None
    return operand.apply("correct_flat_field", flat=flat, dark=dark, background=background)


def theoretical_psf(like: Any, spacing: Any, shape: Any, **options: Any) -> Image:
    """Name the axes of the sizes, which are y and x if there are two."""
    given = plain(spacing)
    axes = "yx" if isinstance(given, list | dict) and len(given) == 2 else "zyx"
    if like is not None:
        options["like"] = lazy(like)
        axes = spatial(options["like"].axes)
    options |= {"spacing": by_name("spacing", given, axes), "shape": by_name("shape", shape, axes)}
    return Image(_native.Graph.apply("theoretical_psf", [], options))


def _is_integer_mask(given: Any) -> bool:
    """Tell a mask from labels where the values are at hand. This package's labels are uint32."""
    if not isinstance(given, np.ndarray) or given.dtype.kind not in "iu" or given.dtype == "uint32":
        return False
    highest = given.max(initial=0)
    if highest == 255 and given.dtype == "uint8":
        return bool(np.count_nonzero(given) == np.count_nonzero(given == highest))
    return bool(highest <= 1 and given.min(initial=0) == 0)


def fill_holes(operand: Operand, **options: Any) -> Any:
    """Take an array of integers with only two values as a mask."""
    if _is_integer_mask(operand.given):
        operand = Operand(
            np.not_equal(operand.given, 0), operand.axes if operand.has_given_axes else None
        )
    return operand.apply("fill_holes", **options)


def separate_stains(operand: Operand, matrix: Any, **options: Any) -> Any:
    """Give a matrix row by row."""
    rows = plain(matrix)
    if isinstance(rows, list) and all(isinstance(row, list) and len(row) == 3 for row in rows):
        matrix = [weight for row in rows for weight in row]
    return operand.apply("separate_stains", matrix=matrix, **options)


def _needed_columns(table: Table | None, column: str) -> Table | None:
    if table is None:
        return None
    names = [name for name in ("t", "c", "label", column) if name in table.columns]
    return Table({name: table.columns[name] for name in names})


def filter_labels(operand: Operand, by: str, table: Table | None, **options: Any) -> Any:
    """Leave out the table's other columns, which may hold anything."""
    return operand.apply("filter_labels", by=by, table=_needed_columns(table, by), **options)


def paint_labels(operand: Operand, column: str, table: Table | None, **options: Any) -> Any:
    """Leave out the table's other columns, which may hold anything."""
    table = _needed_columns(table, column)
    return operand.apply("paint_labels", column=column, table=table, **options)


def _by_volume(operand: Operand, column: NDArray[Any], length: int) -> NDArray[Any]:
    """Give `length` values per volume, behind the input's ``t`` and ``c`` in its own order."""
    image = operand.image
    lengths = {axis: n for axis, n in zip(image.axes, image.shape, strict=True) if axis in "tc"}
    order = [list(lengths).index(axis) for axis in operand.axes if axis in lengths]
    return column.reshape(*lengths.values(), length).transpose(*order, len(order))


def _broadcastable(operand: Operand, column: NDArray[Any]) -> Any:
    """Give one value per volume: a number, or an array with the input's dimensions."""
    if operand.axes == spatial(operand.axes):
        return column.item()
    values = _by_volume(operand, column, 1)[..., 0]
    return np.expand_dims(values, [n for n, axis in enumerate(operand.axes) if axis not in "tc"])


def statistics(operand: Operand, **options: Any) -> dict[str, Any]:
    """Give each column in the shape of the input.

    Returns
    -------
    dict
        ``count``, ``min``, ``max``, ``sum``, ``mean``, ``std`` (divisor n) and, for example,
        ``percentile-99.8``. Each is a number or, if the image has a ``t`` or ``c`` axis, an array
        that broadcasts against it.
    """
    table = operand.analyze("statistics", **options)["statistics"]
    names = [name for name in table if name not in ("t", "c")]
    return {name: _broadcastable(operand, table[name]) for name in names}


def histogram(
    operand: Operand, bins: int, **options: Any
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Give the table as NumPy's histogram is.

    Returns
    -------
    counts, edges : ndarray
        The image's ``t`` and ``c`` axes come first, and then the bins or their edges.
    """
    table = operand.analyze("histogram", bins=bins, **options)["histogram"]
    counts, lows, highs = (
        _by_volume(operand, table[name], int(bins)) for name in ("count", "low", "high")
    )
    return counts, np.concatenate([lows, highs[..., -1:]], axis=-1)


def _thresholds(operand: Operand, analysis: str, is_a_pixel_value: bool, **options: Any) -> Any:
    values = operand.analyze(analysis, **options)["thresholds"]["threshold"]
    is_whole = is_a_pixel_value and operand.image.dtype.kind != "f"
    if is_whole and (np.abs(values) < 2.0**63).all():
        values = values.astype(np.int64)
    return _broadcastable(operand, values)


def threshold_otsu(operand: Operand, **options: Any) -> Any:
    """Give the thresholds in the shape of the input.

    Returns
    -------
    number or ndarray
        scikit-image's threshold; ``image > threshold`` is the foreground. With a ``t`` or ``c``
        axis, one for each timepoint and channel, in an array that broadcasts against the image.
    """
    return _thresholds(operand, "threshold_otsu", True, **options)


def threshold_li(operand: Operand) -> Any:
    """As `threshold_otsu`."""
    return _thresholds(operand, "threshold_li", False)


def threshold_yen(operand: Operand, **options: Any) -> Any:
    """As `threshold_otsu`."""
    return _thresholds(operand, "threshold_yen", True, **options)


def threshold_triangle(operand: Operand, **options: Any) -> Any:
    """As `threshold_otsu`."""
    return _thresholds(operand, "threshold_triangle", True, **options)


def _investigate(
    name: str, images: list[Image], **options: Any
) -> tuple[dict[str, Columns], str, list[Any]]:
    """Give the tables, the figure, and the images that an analysis makes."""
    graphs = [image._graph for image in images]
    tables, figure, made, report = _running.watched(_native.investigate, name, graphs, options)
    record_run(report)
    return tables, figure, [] if made is None else [Image(made)]


def _first_row(table: Columns) -> dict[str, Any]:
    return {name: np.asarray(column)[0].item() for name, column in table.items()}


def estimate_drift(operand: Operand, **options: Any) -> Drift:
    """Give the tables as a result that can draw itself."""
    tables, figure, _ = _investigate("estimate_drift", [operand.image], **options)
    shifts = np.stack([tables["frames"]["y"], tables["frames"]["x"]], axis=1)
    depths = tables["frames"].get("z", np.zeros(len(shifts)))
    return Drift(figure, shifts, tables["blocks"], depths)


def register(operand: Operand, **options: Any) -> Transform:
    """Give the table as a transform.

    Returns
    -------
    Transform
        For `warp`. It maps points, has an inverse, and can be saved.
    """
    return Transform(operand.analyze("register", **options)["transform"])


def error_map(operand: Operand, reference: Image | None, **options: Any) -> ErrorMap:
    """Give the map as the same kind of thing as the reconstruction."""
    images = [operand.image, lazy(reference)]
    tables, figure, (errors,) = _investigate("error_map", images, reference=0, **options)
    errors = Operand(operand.given, operand.axes if operand.has_given_axes else None).give(errors)
    if isinstance(errors, Image):
        # Over an array, it can be pickled and saved like any other.
        spacing = list(errors.spacing.items())
        origin = tuple(errors.origin.items())
        errors = Image(Wrapped(errors.compute(), errors.axes, spacing, origin=origin).graph())
    return ErrorMap(figure, **_first_row(tables["fit"]), map=errors)


def frc(operand: Operand, other: Image, **options: Any) -> Resolution:
    """Trace both images to their movies."""
    images = [traced(operand.image), traced(other)]
    tables, figure, _ = _investigate("frc", images, other=0, **options)
    return Resolution(figure, **_first_row(tables["resolution"]), curve=tables["curve"])


def decorrelation(operand: Operand, **options: Any) -> Resolution:
    """Trace the image to its movie."""
    tables, figure, _ = _investigate("decorrelation", [traced(operand.image)], **options)
    return Resolution(figure, **_first_row(tables["resolution"]), curve=tables["curves"])


def esrrf_sweep(operand: Operand, **options: Any) -> Sweep:
    """Give the best pair beside the table."""
    tables, figure, _ = _investigate("esrrf_sweep", [operand.image], **options)
    table = tables["scores"]
    if np.isnan(table["likeness"]).all():
        return Sweep(figure, np.nan, np.nan, table, str(table["reason"][0]))
    best = np.nanargmax(table["likeness"])
    return Sweep(figure, float(table["radius"][best]), float(table["sensitivity"][best]), table)
