"""Triangular solves for one right-hand side.

The rows below a supernode's diagonal block are gathered in the factor's spare `updates`, and
worked on in whole lanes. Surplus lanes read other finite entries, which then count for nothing.
"""

from fieldfit.arrays import Vector
from fieldfit.compiled import inlined, kernel
from fieldfit.linalg.factor import Factor
from fieldfit.linalg.pointers import LANES, Pointer, at, load, store, total


@kernel
def forward(factor: Factor, b: Vector, out: Vector) -> None:
    """out = L⁻¹ P b, so that out′ out = b′ A⁻¹ b."""
    supernodes, x, gathered = factor.supernodes, at(factor.work, 0), at(factor.updates, 0)
    size = len(supernodes.order)
    if len(b) < size or len(out) < size:
        raise ValueError("A vector is shorter than the factor.")
    for i in range(size):
        x[i] = b[supernodes.order[i]]
    for node in range(len(supernodes.first)):
        width, depth = supernodes.widths[node], supernodes.depths[node]
        own, scales = at(x, supernodes.first[node]), at(factor.scales, supernodes.first[node])
        rows = at(supernodes.rows, supernodes.row_starts[node])
        panel = at(factor.panels, supernodes.panel_starts[node])
        stride = supernodes.panel_strides[node]
        for j in range(width):
            column, solved = at(panel, j * stride), own[j] * scales[j]
            own[j] = solved
            for i in range(j + 1, width):
                own[i] -= column[i] * solved
        if width == 1:
            solved = own[0]
            for i in range(depth):
                x[rows[i]] -= panel[1 + i] * solved
        elif depth:
            _push_down(at(panel, width), stride, width, depth, own, gathered)
            for i in range(depth):
                x[rows[i]] += gathered[i]
    for i in range(size):
        out[i] = x[i]


@kernel
def backward(factor: Factor, z: Vector, out: Vector) -> None:
    """out = P′ L⁻ᵀ z, which is a draw from N(0, A⁻¹) if z is standard normal."""
    supernodes, x, gathered = factor.supernodes, at(factor.work, 0), at(factor.updates, 0)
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
        if width == 1:
            rest = own[0]
            for i in range(depth):
                rest -= panel[1 + i] * x[rows[i]]
            own[0] = rest
        elif depth:
            for i in range(depth + -depth % LANES):
                gathered[i] = x[rows[i]] if i < depth else 0.0
            _pull_up(at(panel, width), stride, width, depth, own, gathered)
        _solve_transposed(panel, stride, width, scales, own)
    for i in range(size):
        out[supernodes.order[i]] = x[i]


@inlined
def _push_down(
    below: Pointer, stride: int, width: int, depth: int, own: Pointer, out: Pointer
) -> None:
    """out = −B own."""
    for i in range(0, depth, LANES):
        store(out, i, load(below, i) * -own[0])
    for j in range(1, width, 2):
        other = min(j + 1, width - 1)
        first, second = own[j], own[other] if other > j else 0.0
        for i in range(0, depth, LANES):
            lanes = load(out, i) - load(below, j * stride + i) * first
            store(out, i, lanes - load(below, other * stride + i) * second)


@inlined
def _pull_up(
    below: Pointer, stride: int, width: int, depth: int, own: Pointer, known: Pointer
) -> None:
    """own −= B′ known."""
    for j in range(width):
        column = at(below, j * stride)
        lanes = load(column, 0) * load(known, 0) * -1.0
        for i in range(LANES, depth, LANES):
            lanes = lanes - load(column, i) * load(known, i)
        own[j] += total(lanes)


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
