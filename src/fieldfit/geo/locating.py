"""Which triangle holds a point.

Each triangle is filed under the few cells that it meets in a square grid of about its own size.
There is a grid for each power of two, and all share one hash table. So neither strong grading nor
empty space between the pieces of a mesh costs time or memory.
"""

import math
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, Matrix, Vector, floats
from fieldfit.compiled import inlined, kernel

RIM_TOLERANCE = 1e-6  # how far below zero a barycentric weight may be
ROUNDING = 1e-12
CELLS_PER_TRIANGLE = 9


class Index(NamedTuple):
    """Slot s of the table holds the triangles `members[starts[s] : starts[s + 1]]`."""

    frames: Matrix  # a triangle's first corner, and the 2 × 2 map from there to two weights
    bounds: Vector  # left, bottom, right, top
    densities: Vector  # cells per unit length in each grid, the busiest grid first
    starts: Indices
    members: Indices


def index_of(vertices: Array, triangles: Array) -> Index:
    x, y = vertices[:, 0][triangles.T], vertices[:, 1][triangles.T]
    boxes = np.array([x.min(axis=0), y.min(axis=0), x.max(axis=0), y.max(axis=0)])
    sizes = np.maximum(boxes[2] - boxes[0], boxes[3] - boxes[1])
    boxes += np.outer([-2, -2, 2, 2], RIM_TOLERANCE * sizes)
    bounds = np.concatenate([boxes[:2].min(axis=1), boxes[2:].max(axis=1)])
    # A box is under two cells wide, so it meets at most three in each direction.
    powers = np.frexp(1.001 * sizes)[1] - 1
    density = np.ldexp(1.0, -powers)
    counts = np.bincount(powers - powers.min())
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)] + powers.min()
    cells = ((boxes - bounds[[0, 1, 0, 1], None]) * density).astype(np.int64)
    starts = np.zeros(2 ** (2 * len(triangles)).bit_length() + 1, np.uint32)
    members = np.empty(CELLS_PER_TRIANGLE * len(triangles), np.uint32)
    _file(cells, starts, members)
    return Index(_frames(x, y), bounds, np.ldexp(1.0, -used), starts, members)


def locate(index: Index, points: Array) -> tuple[Array, Array]:
    found, weights = np.full(len(points), -1, np.int64), np.zeros((len(points), 3))
    _search(*index, floats(points), found, weights)
    return found, weights


def _frames(x: Array, y: Array) -> Array:
    ax, ay, bx, by = x[1] - x[0], y[1] - y[0], x[2] - x[0], y[2] - y[0]
    cross = ax * by - ay * bx
    return np.column_stack([x[0], y[0], by / cross, -bx / cross, -ay / cross, ax / cross])


@inlined
def _slot(column: int, row: int, starts: Indices) -> int:
    """Cells in a row get adjacent slots, which keeps a raster's queries in the cache."""
    return (column + ((row * 0x9E3779B1) >> 8)) & (len(starts) - 2)


@kernel
def _file(cells: Array, starts: Indices, members: Indices) -> None:
    """A counting sort of the triangles by slot: count, accumulate, and then fill from the back."""
    for filling in range(2):
        for triangle in range(cells.shape[1] - 1, -1, -1):
            for row in range(3):
                for column in range(3):
                    i, j = cells[0, triangle] + column, cells[1, triangle] + row
                    if i <= cells[2, triangle] and j <= cells[3, triangle]:
                        slot = _slot(i, j, starts)
                        starts[slot] += 1 - 2 * filling
                        if filling:
                            members[starts[slot]] = triangle
        if not filling:
            for slot in range(1, len(starts)):
                starts[slot] += starts[slot - 1]


@kernel
def _search(
    frames: Matrix,
    bounds: Vector,
    densities: Vector,
    starts: Indices,
    members: Indices,
    points: Matrix,
    found: Integers,
    weights: Matrix,
) -> None:
    """Take the first triangle that holds each point, or else the one that misses it least."""
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        if not (bounds[0] <= x <= bounds[2] and bounds[1] <= y <= bounds[3]):
            continue
        best = -RIM_TOLERANCE
        for density in densities:
            column, row = (x - bounds[0]) * density, (y - bounds[1]) * density
            slot = _slot(math.floor(column), math.floor(row), starts)
            for entry in range(starts[slot], starts[slot + 1]):
                t = members[entry]
                dx, dy = x - frames[t, 0], y - frames[t, 1]
                b, c = frames[t, 2] * dx + frames[t, 3] * dy, frames[t, 4] * dx + frames[t, 5] * dy
                least = min(1 - b - c, b, c)
                if least > best:
                    best, found[point] = least, t
                    a, b, c = max(1 - b - c, 0.0), max(b, 0.0), max(c, 0.0)
                    weights[point, 0] = a / (a + b + c)
                    weights[point, 1] = b / (a + b + c)
                    weights[point, 2] = c / (a + b + c)
                    if best > -ROUNDING:
                        break
            if best > -ROUNDING:
                break
