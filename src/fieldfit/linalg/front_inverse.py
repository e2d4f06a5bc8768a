"""One front's step of the selected inverse. With D and B the blocks of its panel and Y = B D⁻¹,

    Z₂₁ = −Z₂₂ Y,    Z₁₁ = D⁻ᵀ D⁻¹ − Y′ Z₂₁,

where Z₂₂ is `known`. The result has the panel's layout.
"""

from fieldfit.compiled import helper, inlined
from fieldfit.linalg.blas import (
    LEFT,
    LOWER,
    NON_UNIT,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    gemm,
    lauum,
    symm,
    trmm,
    trtri,
)
from fieldfit.linalg.fronts import TILED_PANEL
from fieldfit.linalg.pointers import LANES, Pointer, at, load, store
from fieldfit.linalg.tiles import TILE, Block, subtract_products


@inlined
def invert_front(
    panel: Pointer,
    result: Pointer,
    stride: int,
    known: Block,
    width: int,
    depth: int,
    work: Pointer,
) -> None:
    """`work` holds two panels, with the width padded to whole lanes."""
    if width == 1:
        _invert_column(panel, result, known, depth)
    elif width * (width + depth) <= TILED_PANEL:
        _invert_by_tiles(panel, result, stride, known, width, depth, work)
    else:
        _invert_by_blas(panel, result, stride, known, width, depth, work)


@helper
def _invert_column(column: Pointer, result: Pointer, known: Block, depth: int) -> None:
    """The recursion for a single column, where calling BLAS would cost more than the work."""
    below, product, scale = at(column, 1), at(result, 1), 1 / column[0]
    for i in range(depth):
        product[i] = 0.0
    quadratic = 0.0
    for j in range(depth):
        source = at(known[0], j * known[1])
        total = product[j] + source[j] * below[j]
        for i in range(j + 1, depth):
            product[i] += source[i] * below[j]
            total += source[i] * below[i]
        quadratic += total * below[j]
        product[j] = -scale * total
    result[0] = scale * scale * (1 + quadratic)


@helper
def _invert_by_tiles(
    panel: Pointer,
    result: Pointer,
    stride: int,
    known: Block,
    width: int,
    depth: int,
    work: Pointer,
) -> None:
    """On the transposes, whose lanes run along the width, so that Z₂₂ is read a number at a time.

    With P = [D⁻ᵀ, −Y′] and R = [−D⁻ᵀ, −Z₁₂], the last block of R is −P₂ Z₂₂, and Z₁₁ = −P R′.
    """
    tall, rows = width + -width % LANES, width + depth
    p, r = work, at(work, tall * rows)
    for i in range(2 * tall * rows):
        work[i] = 0.0
    _invert_triangle(panel, stride, width, p, tall)
    for i in range(tall * width):
        r[i] = -p[i]
    p_2, r_2 = at(p, tall * width), at(r, tall * width)
    for j in range(0, depth, TILE):
        below = (at(panel, width + j), 1, stride)
        subtract_products((at(p_2, j * tall), tall), depth - j, 0, width, (p, tall), below, width)
    _subtract_symmetric(r_2, p_2, tall, width, known, depth)
    for i in range(width * stride):
        result[i] = 0.0
    for j in range(0, width, TILE):
        tile, right = (at(result, j * stride), stride), (at(r, j * tall + j), 1, tall)
        subtract_products(tile, width - j, j, width, (at(p, j * tall), tall), right, rows - j)
    for j in range(width):
        for i in range(depth):
            result[j * stride + width + i] = -r_2[i * tall + j]


@inlined
def _invert_triangle(panel: Pointer, stride: int, width: int, out: Pointer, tall: int) -> None:
    """D⁻ᵀ, into zeros."""
    for j in range(width):
        column, scale = at(out, j * tall), 1 / panel[j * stride + j]
        for i in range(0, j, LANES):
            lanes = load(column, i)
            for k in range(i, j):
                lanes = lanes - load(out, k * tall + i) * panel[k * stride + j]
            store(column, i, lanes * scale)
        column[j] = scale


@inlined
def _subtract_symmetric(
    target: Pointer, left: Pointer, tall: int, rows: int, lower: Block, size: int
) -> None:
    """T −= A S, where S is given by its lower triangle. A little of the upper one is filled."""
    symmetric, stride = lower
    for first in range(0, size, TILE):
        corner, columns = at(symmetric, first * stride + first), min(TILE, size - first)
        for j in range(1, columns):
            for i in range(j):
                corner[j * stride + i] = corner[i * stride + j]
        tile, row = (at(target, first * tall), tall), (at(symmetric, first), 1, stride)
        subtract_products(tile, columns, 0, rows, (left, tall), row, first)
        rest = (at(left, first * tall), tall)
        subtract_products(tile, columns, 0, rows, rest, (corner, stride, 1), size - first)


@helper
def _invert_by_blas(
    panel: Pointer, result: Pointer, stride: int, known: Block, width: int, depth: int, y: Pointer
) -> None:
    for j in range(width):
        for i in range(width):
            result[j * stride + i] = panel[j * stride + i] if i >= j else 0.0
        for i in range(depth):
            y[j * depth + i] = panel[j * stride + width + i]
    trtri(LOWER, NON_UNIT, width, result, stride)
    if depth > 0:
        trmm(RIGHT, LOWER, PLAIN, NON_UNIT, depth, width, 1.0, result, stride, y, depth)
    lauum(LOWER, width, result, stride)
    if depth > 0:
        below = at(result, width)
        symm(LEFT, LOWER, depth, width, -1.0, known[0], known[1], y, depth, 0.0, below, stride)
        gemm(
            TRANSPOSED,
            PLAIN,
            width,
            width,
            depth,
            -1.0,
            y,
            depth,
            below,
            stride,
            1.0,
            result,
            stride,
        )
