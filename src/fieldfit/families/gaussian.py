"""y ~ N(mu, sigma²), with the identity link for mu and the log link for sigma."""

import math
from typing import ClassVar

import numpy as np

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.special import HALF_LOG_TWO_PI, exp
from fieldfit.families.base import (
    SCORE,
    WEIGHT,
    Family,
    Faults,
    Reference,
    Role,
    Rows,
    by_order,
)
from fieldfit.priors.choice import CLASSIC_SD, Parameter, default_sd
from fieldfit.priors.links import IDENTITY, LOG


@inlined
def _rows(rows: Rows, order: int) -> None:
    y, eta, out, score, weight = rows.y, rows.eta, rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(y)):
        residual, precision = y[i] - eta[0, i], exp(-2 * eta[1, i])
        squared = precision * residual * residual
        out[i] = -HALF_LOG_TWO_PI - eta[1, i] - 0.5 * squared
        if order >= SCORE:
            score[0, i], score[1, i] = precision * residual, squared - 1
        if order >= WEIGHT:
            weight[0, i], weight[1, i] = precision, 2.0


@kernel
def evaluate(rows: Rows, order: int) -> None:
    by_order(_rows, rows, order)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    z = (y - eta[0]) * math.exp(-eta[1])
    return 0.5 * math.erfc((z if upper else -z) / math.sqrt(2))


class Gaussian(Family):
    roles: ClassVar[dict[str, Role]] = {
        "mu": Role(IDENTITY, "the mean"),
        "sigma": Role(LOG, "the standard deviation"),
    }
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names: ClassVar[tuple[str, ...]] = ("normal",)
    quadratic = True

    def faults(self, y: Array, trials: Array) -> Faults:
        yield np.abs(y) > 1e100, "beyond ±1e100", "Use larger units."

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        sd = float(np.std(y - offset)) or float(np.std(y))
        alone = Parameter("sigma", default_sd(sd), sd, sd, 0.0), CLASSIC_SD
        return Reference(float(np.mean(y - offset)), sd), Reference(math.log(sd), alone=alone)

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return np.asarray(theta[0] + theta[1] * rng.standard_normal(theta[0].shape))
