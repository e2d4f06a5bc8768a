"""Solving and sampling from Python, for one right-hand side or many.

Many are held as the rows of a (size, count) array. BLAS reads that as its transpose, so L acts
from the right, and the values of one node lie together.
"""

import numpy as np

from fieldfit.arrays import Array, Matrix, floats
from fieldfit.compiled import inlined, kernel
from fieldfit.linalg.blas import LOWER, NON_UNIT, PLAIN, RIGHT, TRANSPOSED, gemm, trsm
from fieldfit.linalg.elimination import inverse_of
from fieldfit.linalg.factor import Factor, require_factorised
from fieldfit.linalg.pointers import Pointer, at
from fieldfit.linalg.substitution import backward, forward


def solve(factor: Factor, b: Array) -> Array:
    """A⁻¹ b, where b has the shape (size,) or (size, count)."""
    require_factorised(factor)
    b, order = floats(b), factor.supernodes.order
    if b.ndim not in (1, 2) or len(b) != len(order):
        raise ValueError(f"The right-hand side needs {len(order)} rows, not the shape {b.shape}.")
    if b.size == len(order):
        halfway, x = np.empty((2, len(order)))
        forward(factor, b.ravel(), halfway)
        backward(factor, halfway, x)
        return np.reshape(x, b.shape)
    x = b[order]
    if x.size:
        _forward_many(factor, x, _workspace(factor, x))
    return _finish_backward(factor, x)


def sample(factor: Factor, rng: np.random.Generator, count: int) -> Matrix:
    """Draws from N(0, A⁻¹), of shape (count, size). A larger count extends a smaller one's."""
    require_factorised(factor)
    z = rng.standard_normal((count, len(factor.scales)))
    if count == 1:
        draw = np.empty_like(z)
        backward(factor, z[0], draw[0])
        return draw
    return _finish_backward(factor, floats(z.T)).T


def _finish_backward(factor: Factor, x: Matrix) -> Matrix:
    """P′ L⁻ᵀ x. It overwrites x."""
    if x.size:
        _backward_many(factor, x, _workspace(factor, x))
    return np.asarray(x[inverse_of(factor.supernodes.order)])


def _workspace(factor: Factor, x: Matrix) -> Matrix:
    return np.empty((factor.supernodes.depths.max(), x.shape[1]))


@kernel
def _forward_many(factor: Factor, x: Matrix, work: Matrix) -> None:
    for node in range(len(factor.supernodes.first)):
        forward_node(factor, node, at(x, 0), x.shape[1], x.shape[1], at(work, 0))


@inlined
def forward_node(
    factor: Factor, node: int, x: Pointer, step: int, count: int, products: Pointer
) -> None:
    """One supernode's part of L⁻¹ x, for `count` columns of an x whose lines are `step` apart."""
    supernodes = factor.supernodes
    width, depth = supernodes.widths[node], supernodes.depths[node]
    panel = at(factor.panels, supernodes.panel_starts[node])
    stride, below = supernodes.panel_strides[node], at(panel, width)
    own = at(x, supernodes.first[node] * step)
    rows = at(supernodes.rows, supernodes.row_starts[node])
    if width == 1:
        _scale(own, 1 / panel[0], count)
        for i in range(depth):
            _subtract(at(x, rows[i] * step), below[i], own, count)
    else:
        trsm(RIGHT, LOWER, TRANSPOSED, NON_UNIT, count, width, 1.0, panel, stride, own, step)
        gemm(
            PLAIN,
            TRANSPOSED,
            count,
            depth,
            width,
            1.0,
            own,
            step,
            below,
            stride,
            0.0,
            products,
            count,
        )
        for i in range(depth):
            _subtract(at(x, rows[i] * step), 1.0, at(products, i * count), count)


@kernel
def _backward_many(factor: Factor, x: Matrix, work: Matrix) -> None:
    supernodes, count, known = factor.supernodes, x.shape[1], at(work, 0)
    for node in range(len(supernodes.first) - 1, -1, -1):
        width, depth = supernodes.widths[node], supernodes.depths[node]
        panel = at(factor.panels, supernodes.panel_starts[node])
        stride, below = supernodes.panel_strides[node], at(panel, width)
        own = at(x, supernodes.first[node] * count)
        rows = at(supernodes.rows, supernodes.row_starts[node])
        if width == 1:
            for i in range(depth):
                _subtract(own, below[i], at(x, rows[i] * count), count)
            _scale(own, 1 / panel[0], count)
            continue
        for i in range(depth):
            source = at(x, rows[i] * count)
            for k in range(count):
                known[i * count + k] = source[k]
        gemm(PLAIN, PLAIN, count, width, depth, -1.0, known, count, below, stride, 1.0, own, count)
        trsm(RIGHT, LOWER, PLAIN, NON_UNIT, count, width, 1.0, panel, stride, own, count)


@inlined
def _scale(target: Pointer, multiplier: float, count: int) -> None:
    for k in range(count):
        target[k] *= multiplier


@inlined
def _subtract(target: Pointer, multiplier: float, source: Pointer, count: int) -> None:
    for k in range(count):
        target[k] -= multiplier * source[k]
