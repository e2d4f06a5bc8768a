"""A term's prior precision as a compiled function of its hyperparameters."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from fieldfit.arrays import Array, Indices, Vector, floats, indices
from fieldfit.compiled import Record, kernel
from fieldfit.compiled.special import log


class Penalty(Record):
    """`fill(penalty, hyperparameters)` sets `values` and returns the log (pseudo-)determinant.

    `rows` and `columns` list one triangle of the precision. The determinant may leave out a
    factor that does not depend on the hyperparameters.
    """

    fill: Callable[[Self, Vector], float]
    rows: Indices
    columns: Indices
    values: Vector


class Scaled(Penalty):
    """K / sd²."""

    unscaled: Vector
    rank: int


@kernel
def _fill_scaled(penalty: Scaled, hyperparameters: Vector) -> float:
    precision = 1 / (hyperparameters[0] * hyperparameters[0])
    values, unscaled = penalty.values, penalty.unscaled
    for i in range(len(values)):
        values[i] = precision * unscaled[i]
    return penalty.rank * math.log(precision)


def scaled(rows: Array, columns: Array, unscaled: Array, rank: int) -> Penalty:
    return Scaled(
        fill=_fill_scaled,
        rows=indices(rows),
        columns=indices(columns),
        values=np.zeros(len(rows)),
        unscaled=floats(unscaled),
        rank=rank,
    )


def diagonal(unscaled: Array) -> Penalty:
    each = np.arange(len(unscaled))
    return scaled(each, each, unscaled, len(unscaled))


class Blended(Penalty):
    """(ω K₁ + (1 − ω) K₂) / sd², for K₁ and K₂ with the same eigenvectors.

    The eigenvalues are listed in matching order, without those that are zero in both, and each
    occurs `copies` times.
    """

    first: Vector
    second: Vector
    first_eigenvalues: Vector
    second_eigenvalues: Vector
    copies: int


@kernel
def fill_blended(penalty: Blended, hyperparameters: Vector) -> float:
    sd, omega = hyperparameters[0], hyperparameters[1]
    values, first, second = penalty.values, penalty.first, penalty.second
    a, b = omega / (sd * sd), (1 - omega) / (sd * sd)
    for i in range(len(values)):
        values[i] = a * first[i] + b * second[i]
    first, second = penalty.first_eigenvalues, penalty.second_eigenvalues
    log_determinant = 0.0
    for i in range(len(first)):
        log_determinant += log(a * first[i] + b * second[i])
    return penalty.copies * log_determinant
