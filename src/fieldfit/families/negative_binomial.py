"""y ~ Poisson(mu g), where g is gamma with mean 1 and shape phi. Both have the log link.

The variance is mu + mu²/phi.
"""

import math
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.incomplete import betainc
from fieldfit.compiled.special import clamp, exp, gamma_functions, log
from fieldfit.families.base import SCORE, WEIGHT, Reference, Role, Rows, by_order
from fieldfit.families.outcomes import chance
from fieldfit.families.poisson import Poisson
from fieldfit.priors.choice import WIDTH, Parameter
from fieldfit.priors.distributions import lognormal
from fieldfit.priors.links import LOG

LEAST_EXCESS = 0.25  # of the variance over the mean, for the prior's centre


@inlined
def _log_shape(eta: float) -> float:
    """Past these limits the log Γ terms cancel to noise, or their products overflow."""
    return clamp(eta, -100.0, 18.0)


@inlined
def _rows(rows: Rows, order: int) -> None:
    y, log_factorial, eta = rows.y, rows.extra, rows.eta
    out, score, weight = rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(y)):
        log_phi = _log_shape(eta[1, i])
        phi, logit = exp(log_phi), clamp(eta[0, i] - log_phi, -500.0, 500.0)
        odds = exp(logit)  # mu/phi
        rest, softplus = 1 / (1 + odds), log(1 + odds)
        stirling_a, product_a, digamma_a, _ = gamma_functions(y[i] + phi)
        stirling, product, digamma, trigamma = gamma_functions(phi)
        ways = stirling_a - stirling - log(product_a / product) - log_factorial[0, i]
        out[i] = ways + y[i] * logit - (y[i] + phi) * softplus
        share = odds * rest
        if order >= SCORE:
            score[0, i] = y[i] * rest - phi * share
            score[1, i] = phi * (digamma_a - digamma - softplus) - score[0, i]
        if order >= WEIGHT:
            weight[0, i] = (y[i] + phi) * share * rest
            # The shape's information has no closed form. This is the gamma's, scaled by how much
            # the counts reveal, and is within a factor of 3 of it.
            of_gamma = clamp(phi * (phi * trigamma - 1), 0.5, 1.0)
            seen = (phi + 1 - exp(-phi * softplus)) / (phi + 1)
            weight[1, i] = max(of_gamma * share * share * seen, 1e-300)


@kernel
def evaluate(rows: Rows, order: int) -> None:
    by_order(_rows, rows, order)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    log_phi, count = _log_shape(eta[1]), np.floor(y) + 1 if upper else np.ceil(y)
    if count <= 0:
        return 1.0 if upper else 0.0
    if upper:
        return float(betainc(count, exp(log_phi), chance(eta[0] - log_phi)))
    return float(betainc(exp(log_phi), count, chance(log_phi - eta[0])))


class NegativeBinomial(Poisson):
    roles: ClassVar[dict[str, Role]] = {"mu": Role(LOG, "the mean"), "phi": Role(LOG, "the shape")}
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names = ("nb", "negbin", "negbinomial", "nbinom", "nbinomial", "quasipoisson")
    largest = 1e9  # lower, as the Laplace engine takes differences in phi

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        """Poisson counts put no upper limit on phi, so its prior must have a mean of its own."""
        (mean,) = super().references(y, trials, offset)
        mu = np.exp(mean.centre + offset)
        excess = max(np.sum((y - mu) ** 2 - mu), LEAST_EXCESS * mu.sum())
        phi = max(float(mu @ mu / excess), 0.1)
        alone = Parameter("phi", lognormal(math.log(phi), WIDTH), phi, phi, 0.0), lognormal(0, 10)
        return mean, Reference(math.log(phi), alone=alone)

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return super().simulate([theta[0] * rng.standard_gamma(theta[1]) / theta[1]], trials, rng)
