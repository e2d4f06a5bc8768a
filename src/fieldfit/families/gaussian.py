"""y ~ N(mu, sigma²), with the identity link for mu and the log link for sigma."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.compiled import inlined, kernel
from fieldfit.compiled.special import HALF_LOG_TWO_PI, exp
from fieldfit.families.base import (
    DENSITY,
    IDENTITY,
    LOG,
    SCORE,
    WEIGHT,
    Family,
    Link,
    Reference,
    Rows,
)
from fieldfit.priors.choice import CLASSIC_SD, Parameter, default_sd


@inlined
def _rows(rows: Rows, order: int) -> None:
    y, eta, out, score, weight = rows.y, rows.eta, rows.log_density, rows.score, rows.weight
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
    if order == DENSITY:
        _rows(rows, DENSITY)
    elif order == SCORE:
        _rows(rows, SCORE)
    else:
        _rows(rows, WEIGHT)


class Gaussian(Family):
    links: ClassVar[dict[str, Link]] = {"mu": IDENTITY, "sigma": LOG}
    quadratic = True
    evaluate = staticmethod(evaluate)

    def faults(self, y: Array, trials: Array) -> Iterator[tuple[Array, str, str]]:
        yield np.abs(y) > 1e100, "beyond ±1e100", "Use larger units."

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        sd = float(np.std(y - offset)) or float(np.std(y))
        alone = Parameter("sigma", default_sd(sd), sd, sd, 0.0), CLASSIC_SD
        return Reference(float(np.mean(y - offset)), sd), Reference(math.log(sd), alone=alone)

    def cdf(self, y: Array, theta: list[Array], trials: Array) -> Array:
        return np.asarray(special.ndtr((y - theta[0]) / theta[1]))

    def survival(self, y: Array, theta: list[Array], trials: Array) -> Array:
        return np.asarray(special.ndtr((theta[0] - y) / theta[1]))

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return np.asarray(theta[0] + theta[1] * rng.standard_normal(theta[0].shape))
