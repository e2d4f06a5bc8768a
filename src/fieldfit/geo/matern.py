"""A Matérn covariance that is known, and not fitted."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve_triangular

from fieldfit.arrays import Array, distinct, row_keys
from fieldfit.errors import InputError
from fieldfit.geo.arguments import Seed, generator
from fieldfit.geo.conditionals import condition, new_conditionals
from fieldfit.geo.covariance import JITTER, MAX_SMOOTHNESS, correlation_matrix
from fieldfit.geo.neighbours import coarse_to_fine, earlier_neighbours
from fieldfit.geo.points import planar_points

MAX_DENSE = 15_000  # rows of a matrix
MOST_SIMULATED_EXACTLY = 4_000
SETS_AT_ONCE = 2_000  # each has hundreds of pairs
MAX_WHITENED = 300_000
NEIGHBOURS = 30


@dataclass(frozen=True)
class Matern:
    """sd² 2^(1 − ν) / Γ(ν) (κd)^ν K_ν(κd) at a distance d, with κ = √(8ν) / range.

    At the range the correlation is about 0.14. `coords` are an array (point, axis) or a table of
    one or two coordinates. If their names show them to be degrees, the range is in metres.
    """

    sd: float
    range: float
    nu: float = 1.0

    def __post_init__(self) -> None:
        for name, most in (("sd", math.inf), ("range", math.inf), ("nu", MAX_SMOOTHNESS)):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < math.nextafter(most, math.inf)):
                limit = f" and at most {most:g}" * (most < math.inf)
                raise InputError(f"{name}= must be a number above 0{limit}, not {value!r}.")
            object.__setattr__(self, name, float(value))

    def matrix(self, coords: Any) -> Array:
        """The covariance of each pair of points."""
        if len(points := planar_points(coords)) > MAX_DENSE:
            raise InputError(
                f"A matrix of {len(points):,} points is too large; the most is {MAX_DENSE:,}. "
                "ff.inflation, ff.upscale and known_error take the Matern itself."
            )
        return self.sd**2 * correlation_matrix(points, points, self.range, self.nu)

    def simulate(self, coords: Any, seed: Seed = None) -> Array:
        """One field with a mean of 0. Beyond 4,000 places it is Vecchia's approximation."""
        places, of_point = ordered_places(planar_points(coords))
        noise = generator(seed).standard_normal(len(places))
        if len(places) <= MOST_SIMULATED_EXACTLY:
            return np.asarray(self.sd * (self._root(places) @ noise)[of_point])
        return np.asarray(self.sd * spsolve_triangular(self.whitener(places, 0), noise)[of_point])

    def _root(self, places: Array) -> Array:
        matrix = correlation_matrix(places, places, self.range, self.nu)
        matrix[np.diag_indices(len(places))] += JITTER
        return np.asarray(linalg.cholesky(matrix, lower=True, overwrite_a=True))

    def whitener(self, places: Array, most_exact: int) -> sparse.csr_array:
        """The lower triangular B whose B′B is the inverse correlation of some `ordered_places`."""
        if (count := len(places)) <= most_exact:
            return sparse.csr_array(linalg.lapack.dtrtri(self._root(places), 1)[0])
        if count > MAX_WHITENED:
            raise InputError(
                f"There are {count:,} places, and a correlated error can have {MAX_WHITENED:,}. "
                "Average them into cells with ff.upscale, or use method='inflate'."
            )
        sets = np.column_stack([earlier_neighbours(places, NEIGHBOURS), np.arange(count)])
        parts = np.array_split(sets, 1 + count // SETS_AT_ONCE)
        whiteners = np.vstack([self._whiteners(places, part) for part in parts])
        entries = np.nonzero(sets >= 0)[0], sets[sets >= 0]
        return sparse.csr_array((whiteners[sets >= 0], entries), (count, count))

    def _whiteners(self, places: Array, sets: Array) -> Array:
        condition(conditionals := new_conditionals(places, sets, self.nu)[0], self.range)
        return conditionals.whiteners


def ordered_places(points: Array) -> tuple[Array, Array]:
    """The distinct places from coarse to fine, and each point's."""
    numbers, first = distinct(row_keys(*points.T))
    order = coarse_to_fine(points[first]) if len(first) > 1 else np.zeros(1, int)
    return points[first][order], np.argsort(order)[numbers]
