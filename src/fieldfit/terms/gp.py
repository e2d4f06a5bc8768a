"""gp(x, y) and gp(x): a Matérn field of any smoothness, with one value for each distinct place.

    Cov(f(s), f(t)) = sd² (ρ(|s − t|; range, ν) + jitter × [s = t]).

Its precision is exact for a few hundred places, and Vecchia's approximation beyond.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import spatial

from fieldfit.arrays import Array, distinct, row_keys
from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call
from fieldfit.formula.table import Table
from fieldfit.geo.covariance import MAX_SMOOTHNESS
from fieldfit.geo.kriging import Kriging
from fieldfit.geo.neighbours import Nearest, coarse_to_fine, without_twins
from fieldfit.geo.waves import Waves
from fieldfit.io.archive import storable
from fieldfit.terms import vecchia
from fieldfit.terms.base import Marginal, Site, Term
from fieldfit.terms.by import read_by
from fieldfit.terms.field import Field, Places, median_spacing, survey
from fieldfit.terms.margins import Basis, copy_of_row
from fieldfit.terms.penalties import Penalty

MOST_EXACT = 500  # places
ROUGH_NEIGHBOURS, SMOOTH_NEIGHBOURS = 15, 30  # up to ν = 0.5, and beyond
MAX_NEIGHBOURS = 100
KRIGING_NEIGHBOURS = 40
MAX_ENTRIES = 200_000_000  # pairs of neighbours, which take about 40 bytes each while being sorted
SAME_PLACE = 1e-8  # as a share of the extent


@storable
class Spots(Places):
    """An indicator for each of some places."""

    points: Array
    tolerance: float

    @property
    def size(self) -> int:
        return len(self.points)

    @functools.cached_property
    def tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.points)

    def numbers(self, points: Array) -> Array:
        """Which place each point is, or −1 if it is a new one."""
        distance, number = self.tree.query(points, distance_upper_bound=2 * self.tolerance)
        return np.where(np.isfinite(distance), number, -1)

    def basis(self, covariate: Array) -> Basis:
        numbers = self.numbers(covariate)
        if (numbers < 0).any():
            raise ValueError("A gp has no coefficient at a new place until it is extended.")
        return Basis.indicators(numbers, self.size)


@storable
class GaussianProcess(Field):
    nu: float
    neighbours: int  # 0 for the exact precision
    spacing: float
    extent: float

    def penalty(self) -> Penalty:
        if self.neighbours:
            return vecchia.vecchia(self.places.points, self.nu, self.copy_count, self.neighbours)
        return vecchia.exact(self.places.points, self.nu, self.copy_count)

    def positions(self) -> Array:
        return np.tile(self.places.points, (self.copy_count, 1))

    def marginal_basis(self, table: Table) -> Marginal | None:
        fitted = (self.places.numbers(self.places.read(table)) >= 0).all()
        return Marginal(self.basis(table)) if fitted else None

    def extended(
        self, table: Table, draws: Array, hyperparameters: Array, noise: Callable[[str], Array]
    ) -> tuple[Term, Array]:
        """With any new place, the term that is returned covers this table's rows and no others.

        Appending to the fitted places would copy all their draws for each batch of rows.
        """
        points = self.places.read(table)
        if (self.places.numbers(points) >= 0).all():
            return self, draws
        place, first = distinct(row_keys(*points.T))
        points, copies = points[first], copy_of_row(self.margins, table)
        fitted = draws.reshape(self.copy_count, self.places.size, -1)
        out = np.zeros((self.copy_count, len(points), draws.shape[1]))
        for copy in np.unique(copies):
            wanted = np.unique(place[copies == copy])
            own_noise = functools.partial(_noise_of_copy, noise, copy)
            out[copy, wanted] = self._at(points[wanted], fitted[copy], hyperparameters, own_noise)
        margins = (*self.margins[:-1], replace(self.places, points=points))
        return replace(self, margins=margins), out.reshape(-1, draws.shape[1])

    def _at(
        self, points: Array, fitted: Array, hyperparameters: Array, noise: Callable[[str], Array]
    ) -> Array:
        numbers = self.places.numbers(points)
        out, new = fitted[numbers], numbers < 0
        if new.any():
            ranges, sds = hyperparameters
            out[new] = self._kriging.draws(points[new], fitted, ranges, sds, noise)
        return np.asarray(out)

    @functools.cached_property
    def _kriging(self) -> Kriging:
        points = self.places.points
        count = min(max(self.neighbours, KRIGING_NEIGHBOURS), len(points))
        nearest = functools.partial(Nearest(points).to, count=count) if self.neighbours else None
        # Rough residuals vary on scales well below the gaps between places.
        waves = Waves(self.spacing / 8, self.extent, points.shape[1])
        return Kriging(points, self.nu, waves, nearest)


def _noise_of_copy(noise: Callable[[str], Array], copy: int, key: str) -> Array:
    return noise(f"{key} of {copy}")


def gp(call: Call, site: Site) -> list[Term]:
    """gp(x, y, nu=0.5, neighbours=, by=) or gp(x)"""
    options = Options(call, site.table.context, "nu neighbours by name", range(1, 3))
    nu, found, by = _smoothness(options), survey(options, site), read_by(options, site)
    tolerance = SAME_PLACE * found.extent
    points = without_twins(found.points, tolerance)
    if len(points) < len(found.points):
        found = found._replace(points=points, spacing=median_spacing(points))
    neighbours = _neighbours(options, points, nu)
    # Any other field in sorted order would see only one short side, and lose its long range.
    if not _is_markov(points, nu):
        points = points[coarse_to_fine(points)]
    spots = Spots(**vars(found.places), points=points, tolerance=tolerance)
    hyperparameters = found.range_and_sd(by, site)
    term = GaussianProcess(
        by.label, (*by.margins, spots), hyperparameters, nu, neighbours, found.spacing, found.extent
    )
    _check_size(term, call)
    return [term]


def _smoothness(options: Options) -> float:
    nu = options.numbers("nu", 0.5)
    if nu.ndim or not 0 < nu <= MAX_SMOOTHNESS:
        raise options.error("nu", f"a number above 0 and at most {MAX_SMOOTHNESS:g}, such as 1.5")
    return float(nu)


def _is_markov(points: Array, nu: float) -> bool:
    """Then the previous place in sorted order is the only neighbour that matters."""
    return points.shape[1] == 1 and nu == 0.5


def _neighbours(options: Options, points: Array, nu: float) -> int:
    if "neighbours" in options.nodes:
        count = options.numbers("neighbours", None)
        if count.ndim or count % 1 or not 1 <= count <= MAX_NEIGHBOURS:
            raise options.error("neighbours", f"a whole number from 1 to {MAX_NEIGHBOURS}")
        return min(int(count), len(points) - 1)
    if _is_markov(points, nu):
        return 1
    if len(points) <= MOST_EXACT:
        return 0
    return ROUGH_NEIGHBOURS if nu <= 0.5 else SMOOTH_NEIGHBOURS


def _check_size(term: GaussianProcess, call: Call) -> None:
    places, copies = term.places.size, term.copy_count
    per_place = (term.neighbours + 1) * (term.neighbours + 2) / 2 if term.neighbours else places / 2
    if term.size * per_place > MAX_ENTRIES:
        levels = f" for each of {copies:,} levels" if copies > 1 else ""
        raise InputError(
            f"{call} has {places:,} distinct places{levels}, which is too large for memory. Give "
            "it fewer neighbours=, round the coordinates, or use matern() for a field in the plane."
        )
