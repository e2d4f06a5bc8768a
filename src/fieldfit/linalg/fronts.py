"""Dense algebra on one front: our own tiles where it is small, BLAS where it is large."""

import math

from fieldfit.compiled import helper, inlined
from fieldfit.linalg.blas import LOWER, NON_UNIT, PLAIN, RIGHT, TRANSPOSED, potrf, syrk, trsm
from fieldfit.linalg.pointers import LANES, Pointer, at, load, store

# A tile is LANES rows by this many columns, and stays in registers.
_TILE = 4
# Up to these sizes, tiles were measured to beat BLAS.
_TILED_PANEL = 40_000
_TILED_UPDATE = 1_000_000


@inlined
def _subtract_products(
    target: Pointer,
    target_stride: int,
    source: Pointer,
    source_stride: int,
    first: int,
    columns: int,
    rows: int,
    terms: int,
) -> None:
    """T[i, j] −= Σₖ S[i, k] S[j, k] for k < terms, in one tile's columns from the diagonal down.

    The columns start at `first`. Any from `columns` on are computed, but not stored.
    """
    last = columns - 1
    target_0 = at(target, first * target_stride)
    target_1 = at(target, min(first + 1, last) * target_stride)
    target_2 = at(target, min(first + 2, last) * target_stride)
    target_3 = at(target, min(first + 3, last) * target_stride)
    for i in range(first - first % LANES, rows, LANES):
        sum_0, sum_1 = load(target_0, i), load(target_1, i)
        sum_2, sum_3 = load(target_2, i), load(target_3, i)
        for k in range(terms):
            column = at(source, k * source_stride)
            lanes = load(column, i)
            sum_0 = sum_0 - lanes * column[first]
            sum_1 = sum_1 - lanes * column[first + 1]
            sum_2 = sum_2 - lanes * column[first + 2]
            sum_3 = sum_3 - lanes * column[first + 3]
        # Surplus columns point at the last real one, so that one must be stored after them.
        store(target_3, i, sum_3)
        store(target_2, i, sum_2)
        store(target_1, i, sum_1)
        store(target_0, i, sum_0)


@inlined
def _finish_column(panel: Pointer, stride: int, rows: int, first: int, j: int) -> float:
    """Subtract the columns from `first` to j − 1 from column j, scale it, and return 1/L[j, j]."""
    column = at(panel, j * stride)
    pivot = column[j]
    for k in range(first, j):
        pivot -= panel[k * stride + j] * panel[k * stride + j]
    scale = 1 / math.sqrt(pivot)
    for i in range(first - first % LANES, rows, LANES):
        lanes = load(column, i)
        for k in range(first, j):
            lanes = lanes - load(panel, k * stride + i) * panel[k * stride + j]
        store(column, i, lanes * scale)
    return scale


@helper
def factorise_panel(panel: Pointer, stride: int, width: int, depth: int, scales: Pointer) -> None:
    """Turn a panel into columns of L, and set `scales` to the reciprocals of their diagonal.

    Where the matrix is not positive definite, some scale is NaN or infinite.
    """
    rows = width + depth
    if rows * width <= _TILED_PANEL:
        for first in range(0, width, _TILE):
            _subtract_products(panel, stride, panel, stride, first, width, rows, first)
            for j in range(first, min(first + _TILE, width)):
                scales[j] = _finish_column(panel, stride, rows, first, j)
        return
    failed = potrf(LOWER, width, panel, stride)
    below = at(panel, width)
    trsm(RIGHT, LOWER, TRANSPOSED, NON_UNIT, depth, width, 1.0, panel, stride, below, stride)
    for j in range(width):
        scales[j] = math.nan if failed else 1 / panel[j * stride + j]


@helper
def subtract_square(
    update: Pointer, update_stride: int, below: Pointer, stride: int, width: int, depth: int
) -> None:
    """U −= B B′, where B is the part of a panel below its diagonal block."""
    if depth * depth * width <= _TILED_UPDATE:
        for first in range(0, depth, _TILE):
            _subtract_products(update, update_stride, below, stride, first, depth, depth, width)
    else:
        syrk(LOWER, PLAIN, depth, width, -1.0, below, stride, 1.0, update, update_stride)
