"""Observations on a family's scale, some of which may be known only to lie beyond a limit."""

from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import Family


class Observed(NamedTuple):
    z: Array  # a censored row's is its limit; NaN where the response is missing
    trials: Array
    side: Array  # −1 where the value lies below z, 1 where above, and else 0
    left: Array  # the limits beyond which a value would have been censored, or ∓∞
    right: Array

    @staticmethod
    def exact(z: Array, trials: Array | None = None) -> "Observed":
        one, *rest = (np.broadcast_to(x, len(z)) for x in (1.0, 0, -np.inf, np.inf))
        return Observed(z, one if trials is None else trials, *rest)

    def take(self, rows: Array | slice) -> "Observed":
        return Observed(*(each[rows] for each in self))

    def has_mass(self, family: Family) -> Array:
        """Where the likelihood is a probability, and not a density."""
        return np.asarray(family.discrete | np.isin(self.z, family.atoms) | (self.side != 0))

    def coarsened(self, left: float, right: float) -> "Observed":
        """As if these limits had held in every row too."""
        lefts, rights = np.maximum(self.left, left), np.minimum(self.right, right)
        side = np.where(self.side, self.side, 1 * (self.z > rights) - (self.z < lefts))
        z = np.select([side < 0, side > 0], [lefts, rights], self.z)
        return Observed(z, self.trials, side, lefts, rights)

    def common_limits(self) -> tuple[float, float]:
        """Limits that could have held in every row, where some measured rows' own are unknown."""
        left, right = (
            sign * np.min(sign * self.z[self.side == sign], initial=np.inf)
            if np.isinf(limits[self.side == 0]).any()
            else sign * np.inf
            for sign, limits in ((-1, self.left), (1, self.right))
        )
        return (float(left), float(right)) if left < right else (-np.inf, np.inf)
