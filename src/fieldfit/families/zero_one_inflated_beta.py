"""y is 0 or 1 with probability zoi, and then 1 with probability coi. Otherwise it is Beta.

The links are the logit for mu, zoi and coi, and the logarithm for phi.
"""

from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import kernel
from fieldfit.errors import InputError
from fieldfit.families import beta
from fieldfit.families.base import Faults, Reference, Role, Rows
from fieldfit.families.outcomes import (
    add_outcomes,
    chance_reference,
    either,
    end_tail,
    happens,
    leave_out,
)
from fieldfit.priors.links import LOG, LOGIT


@kernel
def evaluate(rows: Rows, order: int) -> None:
    is_end, is_one, ones = rows.extra[2], rows.extra[3], rows.extra[4]
    beta.evaluate(rows, order)
    leave_out(rows, order, 2, is_end)
    add_outcomes(rows, 2, is_end, ones)
    add_outcomes(rows, 3, is_one, is_end)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    ends = either(eta[3], end_tail(1.0, y, upper), end_tail(0.0, y, upper))
    return either(eta[2], ends, beta.tail(y, trials, upper, eta))


class ZeroOneInflatedBeta(beta.Beta):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(LOGIT, "the mean of the values between the ends"),
        "phi": Role(LOG, "their precision"),
        "zoi": Role(LOGIT, "the chance of either end"),
        "coi": Role(LOGIT, "the chance that an end is the upper one"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names = ("zoib", "beinf", "zeroinflatedbeta")
    atoms = (0.0, 1.0)
    plain_mean = False

    def faults(self, y: Array, trials: Array) -> Faults:
        return super().faults(self._inside(y), trials)

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        if len(np.unique(y[inside := ~np.isin(y, self.atoms)])) < 2:
            raise InputError(
                "A zero-one-inflated Beta needs at least two different values between its ends. "
                "For presence and absence, use family='binomial'."
            )
        return (
            *super().references(y[inside], trials[inside], offset[inside]),
            chance_reference("zoi", ~inside),
            chance_reference("coi", y[~inside]),
        )

    def mean(self, theta: list[Array]) -> Array:
        mu, _, zoi, coi = theta
        return np.asarray(zoi * coi + (1 - zoi) * mu)

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        flags = 1.0 * np.isin(y, self.atoms), 1.0 * (y == 1), np.ones(len(y))
        return [*super().prepare(self._inside(y), trials), *flags]

    def from_line(self, u: Array) -> tuple[Array, Array | float, list[Array]]:
        y, log_slope, extra = super().from_line(u)
        return y, log_slope, [*extra, *np.zeros((2, len(u))), np.ones(len(u))]

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        ends = happens(theta[3], rng)
        return np.where(happens(theta[2], rng), ends, super().simulate(theta, trials, rng))

    def _inside(self, y: Array) -> Array:
        return np.where(np.isin(y, self.atoms), 0.5, y)
