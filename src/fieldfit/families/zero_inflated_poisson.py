"""y is 0 with probability zi, and otherwise Poisson(mu), which can also give 0.

The links are the logarithm for mu and the logit for zi.
"""

import math
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import kernel
from fieldfit.compiled.special import clamp, exp, log
from fieldfit.families import poisson
from fieldfit.families.base import FAINT, Reference, Role, Rows
from fieldfit.families.outcomes import chance, chance_reference, happens, log_complement
from fieldfit.priors.links import LOG, LOGIT


@kernel
def evaluate(rows: Rows, order: int) -> None:
    poisson.evaluate(rows, order)
    y, eta, out, score, weight = rows.y, rows.eta, rows.log_density, rows.score, rows.weight
    for i in range(len(y)):
        mu, odds = min(weight[0, i], 1e100), exp(clamp(eta[1, i], -300.0, 300.0))
        rest, none = 1 / (1 + odds), exp(-mu)
        some = 1 - none if mu > 1e-8 else mu
        counted = none / (odds + none)  # the chance that a zero is the Poisson's
        bend = mu * (1 - (1 - counted) * mu)  # times `counted`, it is the curvature at a zero
        is_zero = y[i] == 0
        out[i] = (0.0 if is_zero else out[i]) + log(rest * (odds + none if is_zero else 1.0))
        score[0, i] = -counted * mu if is_zero else score[0, i]
        score[1, i] = odds * rest * (some / (odds + none) if is_zero else -1.0)
        # Where that is negative, the other counts take it over, so the average stays exact.
        at_zero = max(counted * bend, FAINT * min(mu, 1.0))
        weight[0, i] = at_zero if is_zero else mu + min(none * bend, 0.0) / some
        weight[1, i] = max((odds * rest) ** 2 * some / (odds + none), 1e-300)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    zero_counts = y < 0 if upper else y > 0
    return chance(eta[1]) * zero_counts + chance(-eta[1]) * poisson.tail(y, trials, upper, eta)


class ZeroInflatedPoisson(poisson.Poisson):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(LOG, "the mean of the Poisson counts"),
        "zi": Role(LOGIT, "the chance of an extra zero"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    plain_mean, mean_shift = False, staticmethod(log_complement)

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        """As if half the zeros were extra."""
        (mean,) = super().references(y, trials, offset)
        extra = 0.5 * (y == 0)
        centre = mean.centre - math.log1p(-extra.mean())
        return Reference(centre), chance_reference("zi", extra)

    def mean(self, theta: list[Array]) -> Array:
        return np.asarray(theta[0] * (1 - theta[1]))

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return np.where(happens(theta[1], rng), 0.0, super().simulate(theta, trials, rng))
