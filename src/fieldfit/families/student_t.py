"""(y − mu)/sigma has Student's t distribution with nu degrees of freedom.

The links are the identity for mu, and the logarithm for sigma and nu.
"""

import math
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.incomplete import stdtr
from fieldfit.compiled.special import clamp, exp, gamma_functions, log
from fieldfit.errors import InputError
from fieldfit.families.base import (
    SCORE,
    WEIGHT,
    Auxiliary,
    AuxiliaryRows,
    Family,
    Faults,
    Reference,
    Role,
    Rows,
    by_order,
)
from fieldfit.families.gaussian import Gaussian
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import gamma
from fieldfit.priors.links import IDENTITY, LOG

TYPICAL_NU = 10.0
MOST_TIES = 0.45  # as a share of the rows. With half, there is no posterior.


@inlined
def _degrees(eta: float) -> float:
    """Past these limits the log Γ terms cancel to noise."""
    return exp(clamp(eta, -100.0, 12.0))


@inlined
def _rows(rows: Rows, order: int) -> None:
    y, eta, out, score, weight = rows.y, rows.eta, rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(y)):
        inverse_sd, nu = exp(-eta[1, i]), _degrees(eta[2, i])
        z = clamp((y[i] - eta[0, i]) * inverse_sd, -1e100, 1e100)
        stirling_a, product_a, digamma_a, trigamma_a = gamma_functions(0.5 * nu + 0.5)
        stirling_b, product_b, digamma_b, trigamma_b = gamma_functions(0.5 * nu)
        excess, ratio = log(1 + z * z / nu), product_b / product_a
        constant = stirling_a - stirling_b + 0.5 * log(ratio * ratio / (math.pi * nu))
        out[i] = constant - eta[1, i] - 0.5 * (nu + 1) * excess
        trust = (nu + 1) / (nu + z * z)  # the row's weight in reweighted least squares
        if order >= SCORE:
            score[0, i], score[1, i] = trust * z * inverse_sd, trust * z * z - 1
            score[2, i] = 0.5 * (nu * (digamma_a - digamma_b - excess) + trust * z * z - 1)
        if order >= WEIGHT:
            # The trust averages 1, so this has the expected information, but discounts outliers.
            weight[0, i] = max(trust * inverse_sd * inverse_sd * (nu + 1) / (nu + 3), 1e-300)
            weight[1, i] = 2 * nu / (nu + 3)
            rest = (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))
            weight[2, i] = max(nu * nu * (0.25 * (trigamma_b - trigamma_a) - rest), 1e-10)


@kernel
def evaluate(rows: Rows, order: int) -> None:
    by_order(_rows, rows, order)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    z = (y - eta[0]) * exp(-eta[1])
    return float(stdtr(_degrees(eta[2]), -z if upper else z))


@kernel
def _draw_trusts(rows: Rows, out: Vector, rng: np.random.Generator) -> None:
    """y ~ N(mu, sigma²/trust), with trust ~ gamma(nu/2, nu/2)."""
    for i in range(len(out)):
        z, nu = (rows.y[i] - rows.eta[0, i]) * exp(-rows.eta[1, i]), _degrees(rows.eta[2, i])
        out[i] = 2 * rng.standard_gamma(0.5 * nu + 0.5) / (nu + z * z)


@kernel
def _evaluate_given_trusts(rows: AuxiliaryRows, order: int) -> None:
    y, eta, trusts = rows.y, rows.eta, rows.auxiliary
    out, score, weight = rows.log_density, rows.score, rows.weight
    for i in range(len(y)):
        residual, weight[0, i] = y[i] - eta[0, i], trusts[i] * exp(-2 * eta[1, i])
        score[0, i] = weight[0, i] * residual
        out[i] = -eta[1, i] - 0.5 * score[0, i] * residual


class StudentT(Family):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(IDENTITY, "the centre"),
        "sigma": Role(LOG, "the scale"),
        "nu": Role(LOG, "the degrees of freedom"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names = ("t", "student")
    robust = True

    def auxiliary(self, rows: Rows) -> Auxiliary:
        return Auxiliary(_draw_trusts, _evaluate_given_trusts)

    def faults(self, y: Array, trials: Array) -> Faults:
        return Gaussian().faults(y, trials)

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        """The Gaussian's, since a robust scale would take a small group's effect for outliers.

        The prior of nu is Juárez and Steel's (2010). Below 1, a few ties could shrink sigma to 0.
        """
        values, counts = np.unique(y - offset, return_counts=True)
        if counts.max() > MOST_TIES * len(y) + 1:
            raise InputError(
                f"{counts.max():,} of the {len(y):,} responses are exactly "
                f"{values[counts.argmax()]:g}, and a t would take all others for outliers. Real "
                "zeros need family='hurdle_gamma', and non-detects censored()."
            )
        nu = Parameter("nu", gamma(2, 0.1), TYPICAL_NU, TYPICAL_NU, 1.0)
        degrees = Reference(math.log(TYPICAL_NU), 0.5, (nu, None))
        return *Gaussian().references(y, trials, offset), degrees

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return np.asarray(theta[0] + theta[1] * rng.standard_t(theta[2]))
