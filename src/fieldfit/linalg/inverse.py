"""The entries of A⁻¹ on the pattern of A, by Takahashi's recursion over supernodes.

Fronts are visited from the roots down. Each takes its part of Z = A⁻¹ from its parent's front
into the place of its update. Then, with D and B the two blocks of its panel and Y = B D⁻¹,

    Z₂₁ = −Z₂₂ Y,    Z₁₁ = D⁻ᵀ D⁻¹ − Y′ Z₂₁.
"""

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import helper, inlined, kernel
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
from fieldfit.linalg.factor import Factor, front_column, require_factorised
from fieldfit.linalg.pointers import Pointer, at


def selected_inverse(factor: Factor) -> Vector:
    """The entries of A⁻¹ at the rows and columns given to `analyse`. The factor stays valid."""
    require_factorised(factor)
    supernodes = factor.supernodes
    inverse = np.empty(supernodes.panel_space)
    largest = (supernodes.widths * supernodes.depths).max(initial=0)
    _invert(factor, inverse, np.empty(largest))
    return np.asarray(inverse[supernodes.slots])


@kernel
def _invert(factor: Factor, inverse: Vector, work: Vector) -> None:
    supernodes = factor.supernodes
    for node in range(len(supernodes.first) - 1, -1, -1):
        _take_from_parent(factor, inverse, node)
        width, depth = supernodes.widths[node], supernodes.depths[node]
        start, stride = supernodes.panel_starts[node], supernodes.panel_strides[node]
        panel, result = at(factor.panels, start), at(inverse, start)
        known = at(factor.updates, supernodes.update_starts[node])
        known_stride = supernodes.update_strides[node]
        if width == 1:
            _invert_column(panel, result, known, known_stride, depth)
        else:
            _invert_panel(panel, result, stride, known, known_stride, width, depth, at(work, 0))


@inlined
def _take_from_parent(factor: Factor, inverse: Vector, node: int) -> None:
    supernodes = factor.supernodes
    depth, parent = supernodes.depths[node], supernodes.parents[node]
    known = at(factor.updates, supernodes.update_starts[node])
    places = at(supernodes.places, supernodes.row_starts[node])
    for j in range(depth):
        source = front_column(supernodes, inverse, factor.updates, parent, places[j])
        target = at(known, j * supernodes.update_strides[node])
        for i in range(j, depth):
            target[i] = source[places[i]]


@helper
def _invert_column(
    column: Pointer, result: Pointer, known: Pointer, known_stride: int, depth: int
) -> None:
    """The recursion for a single column, where calling BLAS would cost more than the work."""
    below, product, scale = at(column, 1), at(result, 1), 1 / column[0]
    for i in range(depth):
        product[i] = 0.0
    quadratic = 0.0
    for j in range(depth):
        source = at(known, j * known_stride)
        total = product[j] + source[j] * below[j]
        for i in range(j + 1, depth):
            product[i] += source[i] * below[j]
            total += source[i] * below[i]
        quadratic += total * below[j]
        product[j] = -scale * total
    result[0] = scale * scale * (1 + quadratic)


@helper
def _invert_panel(
    panel: Pointer,
    result: Pointer,
    stride: int,
    known: Pointer,
    known_stride: int,
    width: int,
    depth: int,
    y: Pointer,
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
        symm(LEFT, LOWER, depth, width, -1.0, known, known_stride, y, depth, 0.0, below, stride)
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
