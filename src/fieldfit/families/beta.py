"""y ~ Beta(mu phi, (1 − mu) phi), with the logit link for mu and the log link for phi.

The variance is mu (1 − mu)/(1 + phi) (Ferrari and Cribari-Neto's parameterisation).
"""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.incomplete import betainc
from fieldfit.compiled.special import clamp, exp, gamma_functions, log
from fieldfit.families.base import (
    SCORE,
    WEIGHT,
    Family,
    Faults,
    Reference,
    Role,
    Rows,
    by_order,
    precision_reference,
)
from fieldfit.priors.links import LOG, LOGIT


@inlined
def _odds_and_precision(logit: float, log_phi: float) -> tuple[float, float]:
    """Past these limits the log Γ terms cancel to noise, or their products overflow."""
    return exp(clamp(logit, -100.0, 100.0)), exp(clamp(log_phi, -100.0, 27.0))


@inlined
def _rows(rows: Rows, order: int) -> None:
    logs, eta, out, score, weight = rows.extra, rows.eta, rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(out)):
        odds, phi = _odds_and_precision(eta[0, i], eta[1, i])
        rest = 1 / (1 + odds)
        b = phi * rest
        a = b * odds
        stirling_a, product_a, digamma_a, trigamma_a = gamma_functions(a)
        stirling_b, product_b, digamma_b, trigamma_b = gamma_functions(b)
        stirling, product, digamma, trigamma = gamma_functions(phi)
        log_beta = stirling_a + stirling_b - stirling - log(product_a * product_b / product)
        out[i] = (a - 1) * logs[0, i] + (b - 1) * logs[1, i] - log_beta
        if order >= SCORE:
            by_a, by_b = logs[0, i] - digamma_a, logs[1, i] - digamma_b
            score[0, i] = a * rest * (by_a - by_b)
            score[1, i] = a * by_a + b * by_b + phi * digamma
        if order >= WEIGHT:
            weight[0, i] = a * a * rest * rest * (trigamma_a + trigamma_b)
            # This difference is at least ½, but loses its digits when phi is huge.
            information = a * a * trigamma_a + b * b * trigamma_b - phi * phi * trigamma
            weight[1, i] = clamp(information, 0.5, math.inf)


@kernel
def evaluate(rows: Rows, order: int) -> None:
    by_order(_rows, rows, order)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    odds, phi = _odds_and_precision(eta[0], eta[1])
    b, x = phi / (1 + odds), clamp(y, 0.0, 1.0)
    return float(betainc(b, b * odds, 1 - x) if upper else betainc(b * odds, b, x))


class Beta(Family):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(LOGIT, "the mean"),
        "phi": Role(LOG, "the precision"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    modifiers = ("bounds",)

    def faults(self, y: Array, trials: Array) -> Faults:
        yield (
            (y < 0) | (y > 1),
            "outside the Beta's interval",
            "Divide percentages by 100, or give the interval as in 'y | bounds(0, 100) ~ ...'.",
        )
        yield (
            (y == 0) | (y == 1),
            "exactly at an end of the Beta's interval",
            "A Beta cannot produce those. Widen the interval with 'y | bounds(low, high)' if the "
            "ends are only rounding; real zeros and ones need family='zero_one_inflated_beta'.",
        )

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        mean = float(np.mean(y))
        centre = float(special.logit(mean) - np.mean(offset))
        return Reference(centre), precision_reference(mean * (1 - mean) / float(np.var(y)) - 1)

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        return [np.log(y), np.log1p(-y)]

    def from_line(self, u: Array) -> tuple[Array, Array | float, list[Array]]:
        logs = [special.log_expit(u), special.log_expit(-u)]
        return special.expit(u), logs[0] + logs[1], logs

    def too_peaked(self, theta: list[Array]) -> Array | bool:
        return np.asarray(np.minimum(*_shapes(theta)) <= 0.5)

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return rng.beta(*_shapes(theta))


def _shapes(theta: list[Array]) -> tuple[Array, Array]:
    mu, phi = theta[:2]  # far outside the data, mu rounds to 0 or 1
    return np.maximum(mu * phi, 1e-300), np.maximum((1 - mu) * phi, 1e-300)
