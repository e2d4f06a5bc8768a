"""The precision of a Matérn field at a set of places: exact, or by Vecchia's approximation.

Vecchia's replaces the joint density by Π p(fᵢ | f at a few near places that come before i). With
each factor's whitener bᵢ, the precision is Σ bᵢ bᵢ′ / sd².
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fieldfit.arrays import Array, Matrix, Vector, indices, shared
from fieldfit.compiled import kernel, vectors
from fieldfit.geo.conditionals import Conditionals, condition, new_conditionals
from fieldfit.geo.covariance import JITTER, correlation_table, fill_correlations, log_distances
from fieldfit.geo.neighbours import earlier_neighbours
from fieldfit.linalg.blas import LOWER, NON_UNIT, lauum, potrf, trtri
from fieldfit.linalg.pointers import at
from fieldfit.terms.penalties import Penalty


class Correlated(Penalty):
    """Copies of R(range)⁻¹ / sd². `invert` sets `unscaled` to R⁻¹ and returns log |R⁻¹|."""

    invert: Callable[[Self, float], float]
    places: int
    copies: int
    unscaled: Vector
    last_range: float = math.nan
    log_determinant: float = math.nan  # at the last range


class Exact(Correlated):
    table: Matrix
    logs: Vector  # of each entry's distance
    matrix: Matrix


class Vecchia(Correlated):
    conditionals: Conditionals


@kernel
def _fill(penalty: Correlated, hyperparameters: Vector) -> float:
    range_, sd = hyperparameters[0], hyperparameters[1]
    if range_ != penalty.last_range:
        penalty.log_determinant, penalty.last_range = penalty.invert(penalty, range_), range_
    precision, unscaled = 1 / (sd * sd), penalty.unscaled
    entries = len(penalty.values) // penalty.copies
    for copy in range(penalty.copies):
        values = penalty.values[copy * entries :]
        for k in range(entries):
            values[k] = precision * unscaled[k]
    total = penalty.copies * (penalty.log_determinant + penalty.places * math.log(precision))
    return total if abs(total) < math.inf and range_ > 0 else -math.inf


@kernel
def _invert_exactly(penalty: Exact, range_: float) -> float:
    size, matrix, packed = penalty.places, penalty.matrix, penalty.unscaled
    fill_correlations(penalty.table, penalty.logs, range_, packed)
    for j in range(size):  # LAPACK reads a row of `matrix` as a column
        vectors.copy(matrix[j, j:], packed[j * size - j * (j - 1) // 2 :])
        matrix[j, j] += JITTER
    if potrf(LOWER, size, at(matrix, 0), size):
        return -math.inf
    total = 0.0
    for j in range(size):
        total -= 2 * math.log(matrix[j, j])
    trtri(LOWER, NON_UNIT, size, at(matrix, 0), size)
    lauum(LOWER, size, at(matrix, 0), size)
    for j in range(size):
        start = j * size - j * (j - 1) // 2
        vectors.copy(packed[start : start + size - j], matrix[j, j:])
    return total


@kernel
def _invert_by_neighbours(penalty: Vecchia, range_: float) -> float:
    conditionals, out = penalty.conditionals, at(penalty.unscaled, 0)
    total = condition(conditionals, range_)
    vectors.fill(penalty.unscaled, 0.0)
    pairs, members = at(conditionals.pairs, 0), conditionals.whiteners.shape[1]
    for place in range(penalty.places):
        for j in range(members):
            rest = at(conditionals.whiteners, place * members + j)
            first = rest[0]
            for i in range(members - j):
                out[pairs[i]] += first * rest[i]
            pairs = at(pairs, members - j)
    return total


def exact(points: Array, nu: float, copies: int) -> Penalty:
    columns, rows = np.triu_indices(len(points))
    return Exact(
        **_common(rows, columns, len(points), copies),
        invert=_invert_exactly,
        unscaled=np.zeros(len(rows)),
        table=correlation_table(nu),
        logs=log_distances(np.linalg.norm(points[rows] - points[columns], axis=1)),
        matrix=np.zeros((len(points), len(points))),
    )


def vecchia(points: Array, nu: float, copies: int, neighbours: int) -> Penalty:
    """The places are conditioned in the order given."""
    sets = np.column_stack([earlier_neighbours(points, neighbours), np.arange(len(points))])
    conditionals, rows, columns = new_conditionals(points, sets, nu)
    return Vecchia(
        **_common(rows, columns, len(points), copies),
        invert=_invert_by_neighbours,
        unscaled=np.zeros(len(rows) + 1),  # absent neighbours add zeros to the spare entry
        conditionals=conditionals,
    )


def _common(rows: Array, columns: Array, places: int, copies: int) -> dict[str, Any]:
    shifts = places * np.arange(copies)[:, None]
    return {
        "fill": _fill,
        "rows": shared(indices((rows + shifts).ravel())),
        "columns": shared(indices((columns + shifts).ravel())),
        "values": np.zeros(copies * len(rows)),
        "places": places,
        "copies": copies,
    }
