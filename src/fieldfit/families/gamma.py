"""y ~ Gamma with mean mu and shape phi, so with variance mu²/phi. Both have the log link."""

import math
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.incomplete import gammainc, gammaincc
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
from fieldfit.priors.links import LOG


@inlined
def _log_shape(eta: float) -> float:
    """Past these limits the log Γ terms cancel to noise, or their products overflow."""
    return clamp(eta, -100.0, 27.0)


@inlined
def _rows(rows: Rows, order: int) -> None:
    logs, eta, out, score, weight = rows.extra, rows.eta, rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(out)):
        log_phi, log_ratio = _log_shape(eta[1, i]), logs[0, i] - eta[0, i]
        phi, ratio = exp(log_phi), exp(clamp(log_ratio, -500.0, 500.0))
        stirling, product, digamma, trigamma = gamma_functions(phi)
        exponent = log_phi + log_ratio - ratio
        out[i] = phi * exponent - logs[0, i] - stirling + log(product)
        if order >= SCORE:
            score[0, i], score[1, i] = phi * (ratio - 1), phi * (exponent + 1 - digamma)
        if order >= WEIGHT:
            weight[0, i], weight[1, i] = phi * ratio, clamp(phi * (phi * trigamma - 1), 0.5, 1.0)


@kernel
def evaluate(rows: Rows, order: int) -> None:
    by_order(_rows, rows, order)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    phi = exp(_log_shape(eta[1]))
    x = max(y, 0.0) * phi * exp(-eta[0])
    return float(gammaincc(phi, x) if upper else gammainc(phi, x))


class Gamma(Family):
    roles: ClassVar[dict[str, Role]] = {"mu": Role(LOG, "the mean"), "phi": Role(LOG, "the shape")}
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)

    def faults(self, y: Array, trials: Array) -> Faults:
        yield y < 0, "below 0", "Amounts cannot be negative; leave unknown ones blank."
        yield (
            y == 0,
            "of exactly 0",
            "A gamma cannot produce those. Use family='hurdle_gamma' for real zeros, or "
            "'y | censored(left=limit)' for amounts that were too small to detect.",
        )

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        logs = np.log(y) - offset
        relative = np.exp(logs - logs.max())
        phi = float(np.mean(relative) ** 2 / (np.var(relative) or 1.0))
        return Reference(float(logs.max()) + math.log(relative.mean())), precision_reference(phi)

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        return [np.log(y)]

    def from_line(self, u: Array) -> tuple[Array, Array | float, list[Array]]:
        return np.exp(np.minimum(u, 300)), u, [u]

    def too_peaked(self, theta: list[Array]) -> Array | bool:
        return np.asarray(theta[1] <= 0.5)

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.standard_gamma(theta[1]) * theta[0] / theta[1])
