"""Cut a run of points in two across its longer side, in place and in linear time."""

import numpy as np

from fieldfit.arrays import Indices, Matrix
from fieldfit.compiled import helper, inlined, kernel


@inlined
def pick(count: int, rng: np.random.Generator) -> int:
    """Uniform on 0, ..., count − 1."""
    return int(rng.random() * count)


@helper
def bounds(points: Matrix, start: int, stop: int) -> tuple[float, float, float, float]:
    """West, east, south and north."""
    west = east = points[start, 0]
    south = north = points[start, 1]
    for i in range(np.uint64(start), np.uint64(stop)):
        x, y = points[i, 0], points[i, 1]
        west, east, south, north = min(west, x), max(east, x), min(south, y), max(north, y)
    return west, east, south, north


@kernel
def split(
    points: Matrix, rows: Indices, start: int, cut: int, stop: int, rng: np.random.Generator
) -> None:
    """Reorder points and rows so that none before `cut` lies further along than any after it."""
    west, east, south, north = bounds(points, start, stop)
    axis = 0 if east - west >= north - south else 1
    while start < cut < stop:
        pivot = _pivot(points, axis, start, cut, stop, rng)
        middle = _gather_below(points, rows, axis, start, stop, pivot)
        if middle == start:  # the pivot is the least, and a grid has many that equal it
            start = _gather_below(points, rows, axis, start, stop, np.nextafter(pivot, np.inf))
        elif middle <= cut:
            start = middle
        else:
            stop = middle


@inlined
def _pivot(
    points: Matrix, axis: int, start: int, cut: int, stop: int, rng: np.random.Generator
) -> float:
    """The least, middle or greatest of three values, whichever should lie nearest to the cut."""
    count = stop - start
    third = count // 3
    at = start + pick(count - 2 * third, rng)
    a, b, c = points[at, axis], points[at + third, axis], points[at + 2 * third, axis]
    if 5 * (cut - start) < count:
        return float(min(a, b, c))
    if 5 * (stop - cut) < count:
        return float(max(a, b, c))
    return float(max(min(a, b), min(max(a, b), c)))


@inlined
def _gather_below(
    points: Matrix, rows: Indices, axis: int, start: int, stop: int, limit: float
) -> int:
    """Move values below the limit to the front. Swapping always beats a mispredicted branch."""
    front = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        x, y, row = points[i, 0], points[i, 1], rows[i]
        below = points[i, np.uint64(axis)] < limit
        points[i, 0], points[i, 1], rows[i] = points[front, 0], points[front, 1], rows[front]
        points[front, 0], points[front, 1], rows[front] = x, y, row
        front += np.uint64(below)
    return int(np.int64(front))
