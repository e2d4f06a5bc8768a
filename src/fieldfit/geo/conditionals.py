"""A unit-variance Matérn field at each of many places, given its values at a few others.

For a set of places with the correlation matrix L L′, the last row b of L⁻¹ whitens the last
place: b′f ~ N(0, 1), independently of the others. Its conditional sd is 1 / b[−1], and its
kriging weights are −b[:−1] / b[−1].
"""

import math

import numpy as np

from fieldfit.arrays import Array, IndexMatrix, Matrix, Vector, distinct, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.geo.covariance import JITTER, correlation_table, fill_correlations, log_distances
from fieldfit.linalg.fronts import factorise_panel
from fieldfit.linalg.pointers import LANES, at


class Conditionals(Record):
    """Sets overlap, so the correlation of each distinct pair is worked out only once."""

    table: Matrix
    logs: Vector  # of the pairs' distances. The last is infinite, and stands for an absent place
    correlations: Vector
    pairs: IndexMatrix  # (set, entry): the lower triangle of each set, column after column
    panel: Matrix  # (column, row), padded for vector instructions
    scales: Vector
    whiteners: Matrix  # (set, member)


def new_conditionals(points: Array, sets: Array, nu: float) -> tuple[Conditionals, Array, Array]:
    """Also returns the two places of each distinct pair. In `sets`, −1 marks an absent member."""
    members = sets.shape[1]
    pairs, rows, columns = _distinct_pairs(sets, len(points))
    distances = np.linalg.norm(points[rows] - points[columns], axis=1)
    conditionals = Conditionals(
        table=correlation_table(nu),
        logs=np.r_[log_distances(distances), np.inf],
        correlations=np.zeros(len(rows) + 1),
        pairs=shared(pairs),
        panel=np.zeros((members, LANES * math.ceil(members / LANES))),
        scales=np.zeros(members),
        whiteners=np.zeros(sets.shape),
    )
    return conditionals, rows, columns


def _distinct_pairs(sets: Array, places: int) -> tuple[Array, Array, Array]:
    keys = np.hstack([_keys(sets[:, [j]], sets[:, j:], places) for j in range(sets.shape[1])])
    present = keys >= 0
    keys = keys[present]
    numbers, first = distinct(keys)
    pairs = np.full(present.shape, len(first), np.uint32)
    pairs[present] = numbers
    return pairs, *np.divmod(keys[first], places)


def _keys(first: Array, second: Array, places: int) -> Array:
    """Negative if either place is absent."""
    return np.asarray(np.minimum(first, second) * places + np.maximum(first, second))


@kernel
def condition(conditionals: Conditionals, range_: float) -> float:
    """Set the whiteners. Returns −Σ log conditional variance, which is not finite on failure."""
    fill_correlations(conditionals.table, conditionals.logs, range_, conditionals.correlations)
    panel, scales, total = conditionals.panel, conditionals.scales, 0.0
    members, stride = panel.shape
    for number in range(len(conditionals.pairs)):
        _gather(conditionals, number)
        factorise_panel(at(panel, 0), stride, members, 0, at(scales, 0))
        _last_row_of_inverse(panel, scales, conditionals.whiteners[number])
        total += 2 * math.log(scales[members - 1])
    return total


@helper
def _gather(conditionals: Conditionals, number: int) -> None:
    panel, correlations = conditionals.panel, at(conditionals.correlations, 0)
    pairs = at(conditionals.pairs, number * conditionals.pairs.shape[1])
    for j in range(len(panel)):
        vectors.fill(panel[j], 0.0)
        column = at(panel, j * panel.shape[1] + j)
        column[0] = 1 + JITTER
        for i in range(1, len(panel) - j):
            column[i] = correlations[pairs[i]]
        pairs = at(pairs, len(panel) - j)


@helper
def _last_row_of_inverse(panel: Matrix, scales: Vector, out: Vector) -> None:
    last, row = len(out) - 1, at(out, 0)
    row[last] = scales[last]
    for j in range(last - 1, -1, -1):
        column, total = at(panel, j * panel.shape[1]), 0.0
        for i in range(last, j, -1):
            total += column[i] * row[i]
        row[j] = -scales[j] * total
