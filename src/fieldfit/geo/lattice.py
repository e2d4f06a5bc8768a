"""Sets of nodes of the triangular lattice with unit spacing, stored as runs along its rows.

Node (column, row) lies at x = column + row / 2, y = row √3 / 2, and its key is
row × WIDTH + column. Work goes by the number of runs, so empty and solid areas both cost little.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array

WIDTH = 2**31
ROW_HEIGHT = math.sqrt(3) / 2  # also the area for each node
BATCH = 200_000  # runs to sort at a time
FAR = 2**62


class Runs(NamedTuple):
    """The keys from each start up to but not including its stop. Runs are in order, and apart."""

    starts: Array
    stops: Array

    @property
    def size(self) -> int:
        return int((self.stops - self.starts).sum())

    def keys(self) -> Array:
        return _ranges(self.starts, self.stops)

    def holds(self, keys: Array) -> Array:
        return np.asarray(keys < np.r_[-FAR, self.stops][self.starts.searchsorted(keys, "right")])

    def complement(self) -> "Runs":
        starts, stops = np.r_[-FAR, self.stops], np.r_[self.starts, FAR]
        inside = (starts < FAR) & (stops > -FAR)
        return Runs(starts[inside], stops[inside])

    def intersection(self, other: "Runs") -> "Runs":
        return union(self.complement(), other.complement()).complement()

    def dilated(self, radius: float) -> "Runs":
        """Every node within this distance of the set."""
        rows = np.arange(-int(radius / ROW_HEIGHT), int(radius / ROW_HEIGHT) + 1)
        first, stop = _chords(np.zeros(1), np.zeros(1), rows, radius)
        batches = _batches(np.flatnonzero(first < stop), len(self.starts))
        return union(*(_merged(self.starts + first[b], self.stops + stop[b] - 1) for b in batches))

    def eroded(self, radius: float) -> "Runs":
        starts, stops = self.complement().dilated(radius)
        return Runs(stops[:-1], starts[1:])

    def halved(self) -> "Runs":
        """The nodes that are also on the lattice of twice the spacing, in its own keys."""
        even = _rows(self.starts) % 2 == 0
        return _merged((self.starts[even] + 1) // 2, (self.stops[even] + 1) // 2)


def union(*sets: Runs) -> Runs:
    return _merged(*(np.concatenate(ends) for ends in zip(*sets, strict=True)))


def discs(centres: Array, radius: float) -> Runs:
    """The nodes within a distance of any of these points."""
    x, y = centres.T
    lowest = np.ceil((y - radius) / ROW_HEIGHT).astype(np.int64)
    batches = _batches(np.arange(int(2 * radius / ROW_HEIGHT) + 1), len(centres))
    return union(*(_merged(*_chords(x, y, lowest + steps, radius)) for steps in batches))


def enclosed(segments: Array, among: Runs | None = None) -> Runs:
    """The nodes inside some rings, given as (segment, end, axis), by the even-odd rule."""
    x, y = segments[..., 0], segments[..., 1] / ROW_HEIGHT
    if among is None:
        rows = np.arange(math.floor(y.min()), math.ceil(y.max()) + 1)
    else:
        rows = np.unique(_rows(among.starts))
    first, stop = rows.searchsorted(y.min(axis=1)), rows.searchsorted(y.max(axis=1))
    row = rows[_ranges(first, stop)]
    (x0, x1), (y0, y1) = (np.repeat(axis, stop - first, axis=0).T for axis in (x, y))
    column = x0 + (row - y0) / (y1 - y0) * (x1 - x0) - row / 2
    crossings = np.sort(row * WIDTH + np.ceil(column).astype(np.int64))
    inside = _merged(crossings[::2], crossings[1::2])
    return inside if among is None else inside.intersection(among)


def positions(keys: Array) -> Array:
    rows = _rows(keys)
    return np.column_stack([keys - rows * WIDTH + rows / 2, rows * ROW_HEIGHT])


def corners(points: Array) -> Array:
    """The keys, (3, point), of the lattice triangle around each point."""
    row, up = np.divmod(points[:, 1] / ROW_HEIGHT, 1)
    column, along = np.divmod(points[:, 0] - (row + up) / 2, 1)
    key = row.astype(np.int64) * WIDTH + column.astype(np.int64)
    return np.array([key + 1, key + WIDTH, key + (up + along > 1) * (WIDTH + 1)])


def _rows(keys: Array) -> Array:
    return np.asarray((keys + WIDTH // 2) // WIDTH)


def _chords(x: Array, y: Array, rows: Array, radius: float) -> tuple[Array, Array]:
    """The start and stop of the run that a disc cuts from a row."""
    square = radius**2 - (rows * ROW_HEIGHT - y) ** 2
    middle, half = x - rows / 2, np.sqrt(np.maximum(square, 0))
    start = rows * WIDTH + np.ceil(middle - half).astype(np.int64)
    stop = rows * WIDTH + np.floor(middle + half).astype(np.int64) + 1
    return start, np.where(square < 0, start, stop)


def _merged(starts: Array, stops: Array) -> Runs:
    """The union of any runs. With each end sorted alone, a gap is a start after the last stop."""
    filled = starts < stops
    starts, stops = np.sort(starts[filled]), np.sort(stops[filled])
    gaps = np.ones(len(starts) + 1, bool)
    gaps[1:-1] = starts[1:] > stops[:-1]
    return Runs(starts[gaps[:-1]], stops[gaps[1:]])


def _batches(rows: Array, runs_per_row: int) -> Iterator[Array]:
    step = max(BATCH // max(runs_per_row, 1), 1)
    return (rows[start : start + step, None] for start in range(0, len(rows), step))


def _ranges(starts: Array, stops: Array) -> Array:
    lengths = stops - starts
    return np.asarray(np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum()))
