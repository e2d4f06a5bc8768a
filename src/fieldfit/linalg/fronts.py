"""Dense algebra on one front: our own tiles where it is small, BLAS where it is large."""

import math

from fieldfit.compiled import helper, inlined
from fieldfit.linalg.blas import LOWER, NON_UNIT, PLAIN, RIGHT, TRANSPOSED, potrf, syrk, trsm
from fieldfit.linalg.pointers import LANES, Pointer, at, load, store
from fieldfit.linalg.tiles import TILE, Block, subtract_products

# Up to these sizes, tiles were measured to beat BLAS.
TILED_PANEL = 40_000
_TILED_UPDATE = 1_000_000


@inlined
def _subtract_lower(
    target: Block, source: Block, first: int, columns: int, rows: int, terms: int
) -> None:
    """T[i, j] −= Σₖ S[i, k] S[j, k] in a tile's columns from `first`, from the diagonal down."""
    tile, right = (
        (at(target[0], first * target[1]), target[1]),
        (at(source[0], first), 1, source[1]),
    )
    subtract_products(tile, columns - first, first, rows, source, right, terms)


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
    if rows * width <= TILED_PANEL:
        for first in range(0, width, TILE):
            _subtract_lower((panel, stride), (panel, stride), first, width, rows, first)
            for j in range(first, min(first + TILE, width)):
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
        for first in range(0, depth, TILE):
            _subtract_lower((update, update_stride), (below, stride), first, depth, depth, width)
    else:
        syrk(LOWER, PLAIN, depth, width, -1.0, below, stride, 1.0, update, update_stride)
