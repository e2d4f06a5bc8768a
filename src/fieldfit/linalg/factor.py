"""The numerical factorisation, by the multifrontal method.

Each supernode is factorised once its children have been added into its front, and is then
added into its parent's at once. `fieldfit.linalg.supernodes` describes the storage.
"""

import math

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import Record, helper, inlined, kernel
from fieldfit.linalg.analysis import Analysis
from fieldfit.linalg.fronts import factorise_panel, subtract_square
from fieldfit.linalg.pointers import LANES, Pointer, at
from fieldfit.linalg.supernodes import Supernodes


class Factor(Record):
    """L, where P A P′ = L L′. Solving uses its workspaces, so each thread needs its own."""

    supernodes: Supernodes
    panels: Vector
    scales: Vector  # 1 / L[j, j]
    updates: Vector
    work: Vector
    log_determinant: float = math.nan  # of A; NaN unless the last `factorise` succeeded


def new_factor(analysis: Analysis) -> Factor:
    """Room for one factor, to be filled by `factorise`."""
    supernodes = analysis.supernodes
    return Factor(
        supernodes=supernodes,
        panels=aligned_zeros(supernodes.panel_space),
        scales=np.zeros(analysis.size),
        updates=aligned_zeros(supernodes.update_space),
        work=aligned_zeros(analysis.size),
    )


def require_factorised(factor: Factor) -> None:
    if math.isnan(factor.log_determinant):
        raise ValueError("The factor holds no matrix. Call factorise, and check its result.")


def aligned_zeros(length: int) -> Vector:
    """Zeros that start on a cache line, with spare lanes for a tile that reads past the end."""
    space = np.zeros(length + 2 * LANES)
    start = -(space.ctypes.data // space.itemsize) % LANES
    return space[start : start + length + LANES]


@kernel
def factorise(factor: Factor, values: Vector) -> bool:
    """Factorise the matrix whose entries, in the order given to `analyse`, are `values`.

    Return False if they are too few, not finite or not positive definite. The factor then means
    nothing until a later call succeeds.
    """
    supernodes = factor.supernodes
    factor.log_determinant = math.nan
    if len(values) < len(supernodes.slots):
        return False
    panels, slots = at(factor.panels, 0), at(supernodes.slots, 0)
    for slot in range(supernodes.panel_space):
        panels[slot] = 0.0
    for entry in range(len(supernodes.slots)):
        panels[slots[entry]] = values[entry]
    for node in range(len(supernodes.first)):
        _eliminate(factor, node)
    log_determinant = -2 * _log_product(factor.scales)
    # Not math.isfinite: it tests x − x, which reordered arithmetic turns into zero.
    if not abs(log_determinant) < math.inf:
        return False
    factor.log_determinant = log_determinant
    return True


@inlined
def _eliminate(factor: Factor, node: int) -> None:
    supernodes = factor.supernodes
    width, depth = supernodes.widths[node], supernodes.depths[node]
    stride, parent = supernodes.panel_strides[node], supernodes.parents[node]
    panel = at(factor.panels, supernodes.panel_starts[node])
    scales = at(factor.scales, supernodes.first[node])
    childless = supernodes.eldest[node] < 0
    if depth > 0 and supernodes.eldest[parent] == node:
        _clear_update(factor, parent)
    if childless and width == 1:
        _eliminate_lone_column(factor, node)
        return
    factorise_panel(panel, stride, width, depth, scales)
    if depth > 0:
        if childless:
            _clear_update(factor, node)
        update = at(factor.updates, supernodes.update_starts[node])
        update_stride = supernodes.update_strides[node]
        subtract_square(update, update_stride, at(panel, width), stride, width, depth)
        _add_to_parent(factor, node)


@inlined
def _eliminate_lone_column(factor: Factor, node: int) -> None:
    """A single column without children goes straight into its parent, and needs no update."""
    supernodes = factor.supernodes
    depth, parent = supernodes.depths[node], supernodes.parents[node]
    column = at(factor.panels, supernodes.panel_starts[node])
    places = at(supernodes.places, supernodes.row_starts[node])
    scale = 1 / math.sqrt(column[0])
    factor.scales[supernodes.first[node]] = scale
    for i in range(depth + 1):
        column[i] *= scale
    below = at(column, 1)
    for j in range(depth):
        target = front_column(supernodes, factor.panels, factor.updates, parent, places[j])
        multiplier = below[j]
        for i in range(j, depth):
            target[places[i]] -= multiplier * below[i]


@inlined
def _add_to_parent(factor: Factor, node: int) -> None:
    supernodes = factor.supernodes
    depth, parent = supernodes.depths[node], supernodes.parents[node]
    update = at(factor.updates, supernodes.update_starts[node])
    places = at(supernodes.places, supernodes.row_starts[node])
    for j in range(depth):
        target = front_column(supernodes, factor.panels, factor.updates, parent, places[j])
        source = at(update, j * supernodes.update_strides[node])
        for i in range(j, depth):
            target[places[i]] += source[i]


@inlined
def front_column(
    supernodes: Supernodes, panels: Vector, updates: Vector, node: int, place: int
) -> Pointer:
    """A column of a front, from its panel or its update, to be indexed by place in the front."""
    width = supernodes.widths[node]
    if place < width:
        return at(panels, supernodes.panel_starts[node] + place * supernodes.panel_strides[node])
    offset = (place - width) * supernodes.update_strides[node] - width
    return at(updates, supernodes.update_starts[node] + offset)


@helper
def _clear_update(factor: Factor, node: int) -> None:
    supernodes = factor.supernodes
    update = at(factor.updates, supernodes.update_starts[node])
    for i in range(supernodes.depths[node] * supernodes.update_strides[node]):
        update[i] = 0.0


@inlined
def _log_product(values: Vector) -> float:
    """Σ log(value), taking a logarithm only when the running product nears overflow."""
    total, product = 0.0, 1.0
    for value in values:
        product *= value
        if not 1e-100 < product < 1e100:
            total += math.log(product)
            product = 1.0
    return total + math.log(product)
