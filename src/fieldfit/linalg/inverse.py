"""The entries of A⁻¹ on the pattern of A, by Takahashi's recursion over supernodes.

Fronts are visited from the roots down. Each takes its part of Z = A⁻¹ from its parent's front
into the place of its update, and then finds the part that lies on its panel.
"""

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import inlined, kernel
from fieldfit.linalg.factor import Factor, aligned_zeros, front_column, require_factorised
from fieldfit.linalg.front_inverse import invert_front
from fieldfit.linalg.pointers import at
from fieldfit.linalg.supernodes import padded


def selected_inverse(factor: Factor) -> Vector:
    """The entries of A⁻¹ at the rows and columns given to `analyse`. The factor stays valid."""
    require_factorised(factor)
    supernodes = factor.supernodes
    inverse, widths = np.empty(supernodes.panel_space), supernodes.widths
    largest = (2 * padded(widths) * (widths + supernodes.depths)).max(initial=0)
    _invert(factor, inverse, aligned_zeros(largest))
    return np.asarray(inverse.take(supernodes.slots))


@kernel
def _invert(factor: Factor, inverse: Vector, work: Vector) -> None:
    supernodes = factor.supernodes
    for node in range(len(supernodes.first) - 1, -1, -1):
        _take_from_parent(factor, inverse, node)
        width, depth = supernodes.widths[node], supernodes.depths[node]
        start, stride = supernodes.panel_starts[node], supernodes.panel_strides[node]
        panel, result = at(factor.panels, start), at(inverse, start)
        known = at(factor.updates, supernodes.update_starts[node]), supernodes.update_strides[node]
        invert_front(panel, result, stride, known, width, depth, at(work, 0))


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
