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
