"""Graphs of labels, as lists of edges, and what each label's neighbours have in common.

Contacts come from the engine's sparse table, so only the functions that give a matrix need room
for one.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from .._errors import InputError
from .._image import Image
from .._operations import neighbors
from ._grids import volume, with_ndim
from ._objects import Column, as_labels, measured
from ._types import cast

# The distances that are held at once.
_BLOCK = 2**22


@dataclasses.dataclass(frozen=True)
class Graph:
    """Edges from `own` to `other` among `size` labels. In a matrix, `own` is the column."""

    own: Column
    other: Column
    weight: Column
    size: int

    @classmethod
    def of_matrix(cls, matrix: Column) -> "Graph":
        """Take the entries that are not zero."""
        other, own = np.nonzero(matrix)
        return cls(own, other, matrix[other, own], matrix.shape[1])

    def matrix(self) -> Column:
        """Give the weights, with zero where there is no edge."""
        matrix = np.zeros((self.size, self.size), self.weight.dtype)
        matrix[self.other, self.own] = self.weight
        return matrix

    def where(self, is_kept: Column) -> "Graph":
        """Keep some edges."""
        return Graph(self.own[is_kept], self.other[is_kept], self.weight[is_kept], self.size)

    def weighted(self, weight: Column | float) -> "Graph":
        """Give the edges other weights."""
        return dataclasses.replace(self, weight=np.broadcast_to(weight, self.own.shape))

    def without_background(self) -> "Graph":
        """Keep the edges between two different objects."""
        return self.where((self.own > 0) & (self.other > 0) & (self.own != self.other))

    def with_loops(self) -> "Graph":
        """Make each label a neighbour of itself, once."""
        edges = self.where(self.own != self.other)
        own, other = (np.append(ends, np.arange(self.size)) for ends in (edges.own, edges.other))
        return Graph(own, other, np.ones(len(own)), self.size)

    def counts(self) -> Column:
        """Give each label's number of edges."""
        return np.bincount(self.own, minlength=self.size)

    def sums(self) -> Column:
        """Give the sum of each label's weights."""
        return np.bincount(self.own, self.weight, self.size)

    def portions(self) -> "Graph":
        """Divide each label's weights by their sum."""
        return self.weighted((self.weight / self.sums()[self.own]).astype(np.float32))

    def between(self, low: float, high: float) -> "Graph":
        """Keep the edges whose weights lie strictly within a range."""
        return self.where((self.weight > np.float32(low)) & (self.weight < np.float32(high)))

    def _sorted(self, key: Column) -> tuple["Graph", Column]:
        """Order the edges by label and then by `key`. Also give where each label's begin."""
        counts = self.counts()
        return self.where(np.lexsort((self.other, key, self.own))), np.cumsum(counts) - counts

    def strongest(self, n: int) -> "Graph":
        """Keep each label's `n` edges with the highest weights, and of equal ones the first."""
        edges, starts = self._sorted(-self.weight.astype(np.float64))
        return edges.where(np.arange(len(edges.own)) - starts[edges.own] < n)

    def then(self, step: "Graph") -> "Graph":
        """Give the edges that lead along one of these and then along one of `step`."""
        step, starts = step._sorted(step.other)
        counts = step.counts()[self.other]
        reached = step.other[np.repeat(starts[self.other], counts) + steps_within(counts)]
        own, other = np.unique([np.repeat(self.own, counts), reached], axis=1)
        return Graph(own, other, np.ones(len(own)), self.size)

    def statistic(self, name: str) -> Column:
        """Give a statistic of each label's weights, or zero if it has none.

        Of an even number the median is the higher, and of several modes the lowest counts.
        """
        counts = self.counts()
        if name == "mean":
            return self.sums() / np.maximum(counts, 1)
        if name == "standard_deviation":
            squares = (self.weight - self.statistic("mean")[self.own]) ** 2
            return np.sqrt(self.weighted(squares).statistic("mean"))
        if name == "mode":
            (own, weight), times = np.unique([self.own, self.weight], axis=1, return_counts=True)
            tallies = Graph(own.astype(np.int64), np.arange(len(own)), times, self.size)
            chosen = tallies.strongest(1)
            return chosen.weighted(weight[chosen.other]).sums()
        edges, starts = self._sorted(self.weight)
        ranks = {"minimum": 0, "median": counts // 2, "maximum": counts - 1}[name]
        picked: Column = np.append(edges.weight, 0)[np.where(counts > 0, starts + ranks, -1)]
        return picked

    def of_values(self, name: str, values: Column) -> Column:
        """Give a statistic of each label's value and its neighbours'. The mode is theirs alone."""
        edges = self.where(self.own != self.other) if name == "mode" else self.with_loops()
        return edges.weighted(values[edges.other].astype(np.float64)).statistic(name)


def steps_within(counts: Column) -> Column:
    """Count from zero up to each of `counts` in turn."""
    steps: Column = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return steps


def contacts(labels: Image) -> Graph:
    """Give the number of faces that each two labels share. The background is label 0."""
    numbers = cast(as_labels(labels) + 1, np.uint32)
    table = neighbors(volume(numbers))
    low = table["label"] - 1
    high = table["neighbor"] - 1
    # Only an image of one value has a label without contacts.
    size = high.max() + 1 if len(high) else measured(numbers)["label"].max(initial=1)
    weight = np.tile(table["contact"], 2)
    return Graph(np.append(low, high), np.append(high, low), weight, int(size))


def square(matrix: Image) -> Column:
    """Compute a matrix that has a row and a column for each label."""
    entries: Column = with_ndim(matrix, 2).compute()
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise InputError(
            f"The matrix must have a row and a column for each label, but is {matrix.shape}."
        )
    return entries


def count_of(n: int) -> int:
    """Check a number of neighbours."""
    if not (n >= 1 and float(n).is_integer()):
        raise InputError(f"n must be a whole number of at least 1, but is {n!r}.")
    return int(n)


def distances(first: Column, second: Column) -> Column:
    """Give the distance from each of `first` to each of `second`, which have a point a column."""
    squares = sum(np.subtract.outer(a, b) ** 2 for a, b in zip(first, second, strict=True))
    found: Column = np.sqrt(squares).astype(np.float32)
    return found


def is_within(gaps: Column, low: float, high: float) -> Column:
    """Say which distances lie in a range, whose ends count. A negative end is open."""
    return (gaps >= np.float32(low)) & (gaps <= (np.float32(high) if high >= 0 else np.inf))


@dataclasses.dataclass(frozen=True)
class Centroids:
    """The labels that occur, and a column of z, y and x for each label from 0 to the highest."""

    ids: Column
    places: Column

    @classmethod
    def of_points(cls, points: Column) -> "Centroids":
        """Take the rows x, y and perhaps z of a point list, whose points are labels from 1."""
        places = np.pad(points.astype(np.float64), [(0, 3 - len(points)), (1, 0)])[::-1]
        return cls(np.arange(1, points.shape[1] + 1), places)

    @classmethod
    def of(cls, labels: Image) -> "Centroids":
        """Measure labels."""
        table = measured(as_labels(labels), ["centroid"])
        places = np.zeros((3, table["label"].max(initial=0) + 1))
        places[:, table["label"]] = np.array([table[f"centroid-{n}"] for n in range(3)], "f4")
        return cls(table["label"], places)

    @property
    def size(self) -> int:
        """One more than the highest label."""
        return int(self.places.shape[1])

    def lengths(self, graph: Graph) -> Graph:
        """Weigh each edge by its length."""
        steps = self.places[:, graph.own] - self.places[:, graph.other]
        return graph.weighted(np.linalg.norm(steps, axis=0))

    def blocks(self, others: "Centroids | None" = None) -> Iterator[tuple[Column, Column]]:
        """Give some labels at a time, with their distances to all. That to itself is NaN."""
        to = others or self
        step = max(_BLOCK // max(len(to.ids), 1), 1)
        for first in range(0, len(self.ids), step):
            ids = self.ids[first : first + step]
            gaps = distances(self.places[:, ids], to.places[:, to.ids])
            if others is None:
                np.fill_diagonal(gaps[:, first:], np.nan)
            yield ids, gaps

    def count_within(self, low: float, high: float, others: "Centroids | None" = None) -> Column:
        """Give each label's number of others at a distance within a range."""
        counts = np.zeros(self.size, np.int64)
        for ids, gaps in self.blocks(others):
            counts[ids] = is_within(gaps, low, high).sum(1)
        return counts

    def within(self, low: float, high: float) -> Graph:
        """Join the labels at a distance within a range. The weights are the distances."""
        return self._joined((ids, gaps, is_within(gaps, low, high)) for ids, gaps in self.blocks())

    def nearest(self, n: int, others: "Centroids | None" = None) -> Graph:
        """Join each label to its `n` nearest. The weights are the distances."""
        n = count_of(n)
        blocks = ((ids, gaps, among_lowest(gaps, n)) for ids, gaps in self.blocks(others))
        return self._joined(blocks, others)

    def _joined(
        self, blocks: Iterator[tuple[Column, Column, Column]], others: "Centroids | None" = None
    ) -> Graph:
        parts = [(self.ids[:0], self.ids[:0], np.zeros(0, np.float32))]
        for ids, gaps, is_edge in blocks:
            rows, columns = np.nonzero(is_edge)
            parts.append((ids[rows], (others or self).ids[columns], gaps[is_edge]))
        own, other, weight = map(np.concatenate, zip(*parts, strict=True))
        return Graph(own, other, weight, self.size)


def among_lowest(rows: Column, n: int) -> Column:
    """Mark the `n` lowest of each row, and of equal ones the first. NaN is never marked."""
    if n >= rows.shape[1]:
        return ~np.isnan(rows)
    limit = np.nan_to_num(np.partition(rows, n - 1)[:, n - 1 : n], nan=np.inf)
    is_lower = rows < limit
    is_tied = rows == limit
    marked: Column = is_lower | is_tied & (is_tied.cumsum(1) <= n - is_lower.sum(1, keepdims=True))
    return marked
