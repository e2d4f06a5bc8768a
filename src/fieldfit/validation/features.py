"""What the scores need to know about a predictive distribution, from its masses at some nodes.

Where values beyond a limit are censored, the scores are those of the value as it is recorded, whose
distribution has the mass of each tail at its limit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.observed import Observed


class Features(NamedTuple):
    """For each row, in the response's own units."""

    log_density: Array  # at the observed y
    below: Array  # P(X ≤ y)
    crps: Array
    squared_norm: Array  # the integral or sum of the squared density; NaN if there is none
    sd: Array
    lower: Array
    upper: Array


class Nodes(NamedTuple):
    """Arrays are (node, row). Functions take values (row) on the model's scale."""

    x: Array  # in the response's own units, from an origin near the mass
    mass: Array
    middle: Array  # P(X < x) + ½ P(X = x)
    squares: Array  # its part of the squared density's integral or sum
    on_axis: Callable[[Array], Array]  # to the scale of x
    shares: Callable[[Array, bool], Array]  # of each node's mass below a value, or also at it

    def features(self, observed: Observed) -> list[Array]:
        """The second to fifth `Features`. With X′ like X, the CRPS is E|X − y| − ½ E|X − X′|."""
        x, mass, middle, squares = self[:4]
        below, y = self.shares(observed.z, True), self.on_axis(observed.z)
        crps = np.sum(mass * ((x - y) * (1 - 2 * below) - x * (2 * middle - 1)), axis=0)
        norm = squares.sum(axis=0)
        for sign, limit in ((-1, observed.left), (1, observed.right)):
            if (limited := np.isfinite(limit)).any():
                limit = np.where(limited, limit, observed.z)
                out = self.shares(limit, False) if sign < 0 else 1 - self.shares(limit, True)
                # The CRPS loses the integral of the tail's squared probability beyond the limit.
                lost = 2 * mass * out * (middle if sign < 0 else 1 - middle)
                crps -= limited * np.sum(lost * sign * (x - self.on_axis(limit)), axis=0)
                norm += limited * (np.sum(mass * out, axis=0) ** 2 - np.sum(squares * out, axis=0))
        sd = np.sqrt(np.sum(mass * (x - np.sum(mass * x, axis=0)) ** 2, axis=0))
        return [np.clip(np.sum(mass * below, axis=0), 0, 1), np.maximum(crps, 0), norm, sd]


def interpolated(x: Array, y: Array, at: Array | float) -> Array:
    """Like np.interp for each column of (node, row). No column of x may fall."""
    after, columns = np.clip(np.sum(x < at, axis=0), 1, len(x) - 1), np.arange(x.shape[1])
    x0, x1, y0, y1 = (each[k, columns] for each in (x, y) for k in (after - 1, after))
    share = np.where(x1 > x0, (at - x0) / np.where(x1 > x0, x1 - x0, 1), at >= x1)
    return np.asarray(y0 + np.clip(share, 0, 1) * (y1 - y0))
