"""y is 0 with probability zi, and otherwise Poisson(mu), which can also give 0.

The links are the logarithm for mu and the logit for zi.
"""

import math
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.special import clamp, exp, log
from fieldfit.families import poisson
from fieldfit.families.base import FAINT, SCORE, WEIGHT, Reference, Role, Rows, by_order
from fieldfit.families.outcomes import chance_reference, either, end_tail, happens, log_complement
from fieldfit.priors.links import LOG, LOGIT


@inlined
def _rows(rows: Rows, order: int) -> None:
    y, log_factorial, eta = rows.y, rows.extra, rows.eta
    out, score, weight = rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(y)):
        log_mu = clamp(eta[0, i], -700.0, 230.0)
        mu, odds = exp(log_mu), exp(clamp(eta[1, i], -300.0, 300.0))
        rest, none, is_zero = 1 / (1 + odds), exp(-mu), y[i] == 0
        of_count = y[i] * log_mu - mu - log_factorial[0, i]
        out[i] = (0.0 if is_zero else of_count) + log(rest * (odds + none if is_zero else 1.0))
        some, inverse = 1 - none if mu > 1e-8 else mu, 1 / (odds + none)
        counted = none * inverse  # the chance that a zero is the Poisson's
        if order >= SCORE:
            score[0, i] = y[i] - mu * (counted if is_zero else 1.0)
            score[1, i] = odds * rest * (some * inverse if is_zero else -1.0)
        if order >= WEIGHT:
            bend = mu * (1 - (1 - counted) * mu)  # times `counted`, it is the curvature at a zero
            # Where that is negative, the other counts take it over, so the average stays exact.
            at_zero = clamp(counted * bend, FAINT * clamp(mu, 0.0, 1.0), math.inf)
            elsewhere = mu + clamp(none * bend, -math.inf, 0.0) / some
            weight[0, i] = at_zero if is_zero else elsewhere
            weight[1, i] = clamp((odds * rest) ** 2 * some * inverse, 1e-300, math.inf)


@kernel
def evaluate(rows: Rows, order: int) -> None:
    by_order(_rows, rows, order)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    return either(eta[1], end_tail(0.0, y, upper), poisson.tail(y, trials, upper, eta))


class ZeroInflatedPoisson(poisson.Poisson):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(LOG, "the mean of the Poisson counts"),
        "zi": Role(LOGIT, "the chance of an extra zero"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names = ("zip", "zipoisson")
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
