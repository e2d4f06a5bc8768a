"""y is 0 with probability hu, and otherwise gamma with mean mu and shape phi.

The links are the logarithm for mu and phi, and the logit for hu.
"""

from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import kernel
from fieldfit.errors import InputError
from fieldfit.families import gamma
from fieldfit.families.base import Faults, Reference, Role, Rows
from fieldfit.families.outcomes import (
    add_outcomes,
    chance_reference,
    either,
    end_tail,
    happens,
    leave_out,
    log_complement,
)
from fieldfit.priors.links import LOG, LOGIT


@kernel
def evaluate(rows: Rows, order: int) -> None:
    is_zero, ones = rows.extra[1], rows.extra[2]
    gamma.evaluate(rows, order)
    leave_out(rows, order, 2, is_zero)
    add_outcomes(rows, 2, is_zero, ones)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    return either(eta[2], end_tail(0.0, y, upper), gamma.tail(y, trials, upper, eta))


class HurdleGamma(gamma.Gamma):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(LOG, "the mean of the positive values"),
        "phi": Role(LOG, "their shape"),
        "hu": Role(LOGIT, "the chance of a zero"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names = ("zigamma", "zaga")
    atoms = (0.0,)
    plain_mean, mean_shift = False, staticmethod(log_complement)

    def faults(self, y: Array, trials: Array) -> Faults:
        return super().faults(np.where(y == 0, 1.0, y), trials)

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        if len(np.unique(y[positive := y > 0])) < 2:
            raise InputError(
                "A hurdle gamma needs at least two different positive values. For presence and "
                "absence, use family='binomial'."
            )
        amounts = super().references(y[positive], trials[positive], offset[positive])
        return *amounts, chance_reference("hu", ~positive)

    def mean(self, theta: list[Array]) -> Array:
        return np.asarray(theta[0] * (1 - theta[2]))

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        return [np.log(np.where(y == 0, 1.0, y)), 1.0 * (y == 0), np.ones(len(y))]

    def from_line(self, u: Array) -> tuple[Array, Array | float, list[Array]]:
        y, log_slope, extra = super().from_line(u)
        return y, log_slope, [*extra, np.zeros(len(u)), np.ones(len(u))]

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return np.where(happens(theta[2], rng), 0.0, super().simulate(theta, trials, rng))
