"""y ~ Poisson(mu), with the log link."""

from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import kernel, widest_vectors
from fieldfit.compiled.incomplete import gammainc, gammaincc
from fieldfit.compiled.special import exp
from fieldfit.families.base import Family, Faults, Reference, Role, Rows, count_faults
from fieldfit.priors.links import LOG


@kernel
def evaluate(rows: Rows, order: int) -> None:
    y, log_factorial, eta = rows.y, rows.extra, rows.eta
    out, score, weight = rows.log_density, rows.score, rows.weight
    widest_vectors()
    for i in range(len(y)):
        mu = exp(eta[0, i])
        out[i] = y[i] * eta[0, i] - mu - log_factorial[0, i]
        score[0, i], weight[0, i] = y[i] - mu, mu


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    mu, count = exp(eta[0]), np.floor(y) + 1 if upper else np.ceil(y)
    if count <= 0:
        return 1.0 if upper else 0.0
    return float(gammainc(count, mu) if upper else gammaincc(count, mu))


class Poisson(Family):
    roles: ClassVar[dict[str, Role]] = {"mu": Role(LOG, "the mean")}
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    discrete = True
    # The log density is a small difference of terms near y log y, and so is noisy beyond this.
    largest: ClassVar[float] = 1e11

    def faults(self, y: Array, trials: Array) -> Faults:
        yield from count_faults(y, "For a rate, model the count with offset(log(exposure)).")
        yield (
            y > self.largest,
            f"above {self.largest:,.0f}",
            "Such counts are too large for this family's arithmetic, and behave as amounts. Use "
            "family='gamma', or 'hurdle_gamma' if there are zeros.",
        )

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        return (Reference(float(np.log(y.sum() + 0.5) - special.logsumexp(offset))),)

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        return [special.gammaln(y + 1)]

    def extreme(self, y: Array, trials: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        # NumPy's generator stops at about 9e18, which only a wild extrapolation reaches.
        return rng.poisson(np.minimum(theta[0], 1e18)).astype(float)
