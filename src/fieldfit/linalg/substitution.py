"""Triangular solves for one right-hand side."""

from fieldfit.arrays import Vector
from fieldfit.compiled import inlined, kernel
from fieldfit.linalg.factor import Factor
from fieldfit.linalg.pointers import Pointer, at


@kernel
def forward(factor: Factor, b: Vector, out: Vector) -> None:
    """out = L⁻¹ P b, so that out′ out = b′ A⁻¹ b."""
    supernodes, x = factor.supernodes, at(factor.work, 0)
    size = len(supernodes.order)
    if len(b) < size or len(out) < size:
        raise ValueError("A vector is shorter than the factor.")
    for i in range(size):
        x[i] = b[supernodes.order[i]]
    for node in range(len(supernodes.first)):
        width, depth = supernodes.widths[node], supernodes.depths[node]
        own, scales = at(x, supernodes.first[node]), at(factor.scales, supernodes.first[node])
        rows = at(supernodes.rows, supernodes.row_starts[node])
        column = at(factor.panels, supernodes.panel_starts[node])
        for j in range(width):
            solved = own[j] = own[j] * scales[j]
            for i in range(j + 1, width):
                own[i] -= column[i] * solved
            for i in range(depth):
                x[rows[i]] -= column[width + i] * solved
            column = at(column, supernodes.panel_strides[node])
    for i in range(size):
        out[i] = x[i]


@kernel
def backward(factor: Factor, z: Vector, out: Vector) -> None:
    """out = P′ L⁻ᵀ z, which is a draw from N(0, A⁻¹) if z is standard normal."""
    supernodes, x = factor.supernodes, at(factor.work, 0)
    size = len(supernodes.order)
    if len(z) < size or len(out) < size:
        raise ValueError("A vector is shorter than the factor.")
    for i in range(size):
        x[i] = z[i]
    for node in range(len(supernodes.first) - 1, -1, -1):
        width, depth = supernodes.widths[node], supernodes.depths[node]
        own, scales = at(x, supernodes.first[node]), at(factor.scales, supernodes.first[node])
        rows = at(supernodes.rows, supernodes.row_starts[node])
        panel = at(factor.panels, supernodes.panel_starts[node])
        stride = supernodes.panel_strides[node]
        for j in range(width):
            below, rest = at(panel, j * stride + width), own[j]
            for i in range(depth):
                rest -= below[i] * x[rows[i]]
            own[j] = rest
        _solve_transposed(panel, stride, width, scales, own)
    for i in range(size):
        out[supernodes.order[i]] = x[i]


@inlined
def _solve_transposed(panel: Pointer, stride: int, width: int, scales: Pointer, x: Pointer) -> None:
    """x = D⁻ᵀ x, for a panel's diagonal block D.

    Each value waits for the one just before it, so that one is kept out of the long sum.
    """
    solved = 0.0
    for j in range(width - 1, -1, -1):
        column, rest = at(panel, j * stride), x[j]
        for i in range(width - 1, j + 1, -1):
            rest -= column[i] * x[i]
        if j + 1 < width:
            rest -= column[j + 1] * solved
        solved = x[j] = rest * scales[j]
