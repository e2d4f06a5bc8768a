"""Triangular solves for one right-hand side."""

from fieldfit.arrays import Vector
from fieldfit.compiled import kernel
from fieldfit.linalg.factor import Factor
from fieldfit.linalg.pointers import at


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
        for j in range(width - 1, -1, -1):
            column, rest = at(panel, j * supernodes.panel_strides[node]), own[j]
            for i in range(depth):
                rest -= column[width + i] * x[rows[i]]
            for i in range(j + 1, width):
                rest -= column[i] * own[i]
            own[j] = rest * scales[j]
    for i in range(size):
        out[supernodes.order[i]] = x[i]
