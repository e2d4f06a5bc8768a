"""A mixture of normal distributions for each of many rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.model.quadrature import normal_rule

MAX_STEPS = 60
LAST_STEP = 0.003  # on the probit scale. Newton's method leaves about its square.
NARROW = 0.25  # an sd, on a link scale, up to which few nodes give a smooth function's moments
FEW_NODES, MANY_NODES = 5, 40
KNOTS = 41


class NormalMixture(NamedTuple):
    weights: Array
    means: Array  # (component, row)
    sds: Array

    def take(self, rows: Array | slice) -> "NormalMixture":
        return NormalMixture(self.weights, self.means[:, rows], self.sds[:, rows])

    def moments(self) -> tuple[Array, Array]:
        """The mean and sd."""
        mean = self.weights @ self.means
        return mean, np.sqrt(self.weights @ (self.sds**2 + (self.means - mean) ** 2))

    def moments_of(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The mean and sd of a smooth function."""
        centre, narrow = function(self.weights @ self.means), self.sds.max(axis=0) < NARROW
        sums = np.zeros((2, len(centre)))
        for rows, count in ((narrow, FEW_NODES), (~narrow, MANY_NODES)):
            if rows.any():
                part, first, second = self.take(rows), 0.0, 0.0
                for node, weight in zip(*normal_rule(count), strict=True):
                    change = function(part.means + node * part.sds) - centre[rows]
                    first = first + weight * self.weights @ change
                    second = second + weight * self.weights @ (change * change)
                sums[:, rows] = first, second
        return centre + sums[0], np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 0))

    def _standardised(self, x: Array) -> Array:
        return np.asarray((x - self.means) / np.maximum(self.sds, 1e-150))

    def survival(self, x: Array) -> Array:
        return np.asarray(self.weights @ special.ndtr(-self._standardised(x)))

    def quantile(self, p: float | Array) -> Array:
        """Newton's method on the probit scale, kept between the components' own quantiles."""
        mean, sd = self.moments()
        z = np.broadcast_to(special.ndtri(p), mean.shape)
        own = self.means + z * self.sds
        low, high = own.min(axis=0), own.max(axis=0)
        x = np.clip(mean + z * sd, low, high)
        rows = np.flatnonzero(high - low > 1e-9 * sd)
        before = np.full(len(x), np.inf)
        for _ in range(MAX_STEPS):
            if len(rows) == 0:
                break
            part, at = self.take(rows), x[rows]
            standard = part._standardised(at)
            probit = special.ndtri(self.weights @ special.ndtr(standard))
            with np.errstate(all="ignore"):
                slope = self.weights @ (np.exp(0.5 * (probit**2 - standard**2)) / part.sds)
                step = (z[rows] - probit) / slope
            low[rows], high[rows] = np.where(probit < z[rows], (at, high[rows]), (low[rows], at))
            inside = (low[rows] <= at + step) & (at + step <= high[rows])
            inside &= np.abs(step) < before[rows] / 2  # or else it may go round in circles
            x[rows] = np.where(inside, at + step, (low[rows] + high[rows]) / 2)
            before[rows] = np.abs(x[rows] - at)
            rows = rows[~(inside & (np.abs(z[rows] - probit) < LAST_STEP))]
        return np.asarray(x)

    def evenly(self, count: int) -> Array:
        """(row, count) of quantiles at equal steps of probability, which stand in for a sample."""
        z = special.ndtri((np.arange(count) + 0.5) / count)
        knots = np.linspace(z[0], z[-1], KNOTS)
        rows = self.means.shape[1]
        found = self.take(np.arange(rows).repeat(KNOTS)).quantile(
            np.tile(special.ndtr(knots), rows)
        )
        return np.array([np.interp(z, knots, line) for line in found.reshape(rows, KNOTS)])
