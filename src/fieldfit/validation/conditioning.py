"""Many folds of a Gaussian model from one set of factorisations.

Given the hyperparameters, let r be the full fit's residuals on the hidden rows, V their noise
variances, and A = V − Z Q⁻¹ Z′ on them. Without those rows, their prediction errors are exactly
V A⁻¹ r, with the covariance V A⁻¹ V. Dividing the posterior by that density gives the fold's own
posterior of the hyperparameters. Points are added where that lies, until the predictions settle.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from fieldfit.arrays import Array
from fieldfit.engines.laplace.marginal import Marginal
from fieldfit.formula.table import Table
from fieldfit.linalg import InverseProducts
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.emulation import Chart, Emulator, cloud_for
from fieldfit.validation.folds import Fold
from fieldfit.validation.surroundings import Surroundings

FIRST_POINTS, MORE_POINTS = 8, 6  # for each hyperparameter
FEWEST_ROUNDS, MOST_ROUNDS = 3, 8
MOST_DIMENSIONS = 6
TOLERANCE = 0.02  # the last change of a predictive mean or sd, over that sd
FIRST_SPREAD = 1.3  # of a fold's cloud
MOST_NUMBERS = 25_000_000
ROUNDED = 1e-9  # a smaller share of V left in A is lost in rounding
# In the units of `Surroundings.cost`: a call from Python, and the evaluations in a refit.
OVERHEAD, REFIT_EVALUATIONS = 2e5, 60


class Point(NamedTuple):
    """The full fit at one position, on the rows that any fold hides."""

    height: float
    eta: Array  # (predictor, row)
    residuals: Array  # V^(−½) r
    precision: Array  # V^(−½) A V^(−½)


class Progress:
    """What is known of one fold."""

    def __init__(self, fold: Fold, chart: Chart) -> None:
        self.fold, self.heights, self.eta = fold, list[float](), list[Array]()
        self.hidden = np.r_[np.setdiff1d(fold.hidden, fold.tests), fold.tests]
        self._moments, self.settled = np.full((2, 1), np.nan), False
        self._frame = 0 * chart.centre, FIRST_SPREAD * chart.root

    def update(self, emulator: Emulator, folds: int) -> Array:
        """Returns where it wants more points."""
        cloud = cloud_for(emulator, np.array(self.heights), self._frame)
        shares, eta = cloud.components(np.tensordot(emulator.to_coefficients, self.eta, 1))
        self.mixture = RowMixture.of_draws(self.fold.tests, eta.swapaxes(0, 1), shares[:, None])
        mean, spread = self.mixture.predictor()
        sd = np.sqrt(spread**2 + self.mixture.average(np.exp(2 * self.mixture.eta[1])))
        before, self._moments = self._moments, np.array([mean, sd])
        self._frame = cloud.frame(emulator.chart)
        self.centre = emulator.chart.positions(self._frame[0][None])[0]
        self.settled = cloud.is_even and bool(np.all(abs(self._moments - before) < TOLERANCE * sd))
        return cloud.wanted(folds)


def conditioned(
    around: Surroundings, table: Table, folds: Sequence[Fold], report: Callable[[], None]
) -> Iterator[tuple[Fold, RowMixture]]:
    """Those folds for which this is accurate, and quicker than a refit."""
    dimensions = len(around.centre)
    if not around.structure.quadratic or dimensions > MOST_DIMENSIONS * around.integrated:
        return
    marginal, known = around.marginal(), np.zeros((0, dimensions))
    chart = _chart(around, marginal)
    left = [Progress(fold, chart) for fold in folds]
    points = chart.first_points(2 + FIRST_POINTS * dimensions) if dimensions else np.zeros((1, 0))
    for rounds in range(1, MOST_ROUNDS + 1):
        if not (left and _is_worthwhile(around, left, len(points) * (1 if len(known) else 3))):
            return
        sound = list(_evaluate(around, marginal, table, left, chart.positions(points), report))
        known = np.vstack([known, points[sound]])
        if not dimensions:
            for each in left if len(known) else ():
                yield each.fold, RowMixture.of_draws(each.fold.tests, each.eta[0][:, None])
        if len(known) < dimensions + 2:
            return
        emulator = Emulator(chart, known)
        wanted = {each: each.update(emulator, len(left)) for each in left}
        if rounds >= FEWEST_ROUNDS:
            left = [each for each in left if around.is_near(each.centre)]
            yield from ((each.fold, each.mixture) for each in left if each.settled)
            left = [each for each in left if not each.settled]
        if left:
            candidates = np.vstack([wanted[each] for each in left])
            points = chart.further_points(candidates, known, MORE_POINTS * dimensions)


def _chart(around: Surroundings, marginal: Marginal) -> Chart:
    noise = np.array([each.name == "sigma" for each in marginal.free], bool)
    return Chart(around.centre, around.covariance, noise)


def _is_worthwhile(around: Surroundings, left: list[Progress], points: int) -> bool:
    rows, size = len(_union(left, around)), around.analysis.size
    each = around.cost + rows * around.analysis.nonzeros / 2 + 100 * rows**2
    each += sum(OVERHEAD + len(f.hidden) ** 2 * (30 + len(f.hidden) / 10) for f in left)
    refits = len(left) * REFIT_EVALUATIONS * (around.cost + 10 * OVERHEAD)
    return rows * max(rows, size) <= MOST_NUMBERS and points * each < refits


def _union(left: list[Progress], around: Surroundings) -> Array:
    hidden = np.zeros(around.seen[-1] + 1, bool)
    for each in left:
        hidden[each.hidden] = True
    return np.flatnonzero(hidden)


def _evaluate(
    around: Surroundings,
    marginal: Marginal,
    table: Table,
    left: list[Progress],
    positions: Array,
    report: Callable[[], None],
) -> Iterator[bool]:
    """Tell each fold about each point, unless rounding spoils that point. Yields if it did."""
    rows = _union(left, around)
    own, places = table.take(rows), [np.asarray(rows.searchsorted(f.hidden)) for f in left]
    bases = [term.basis(own).matrix(term.size) for term in around.structure.predictors[0].terms]
    products = InverseProducts(around.analysis, sparse.hstack(bases, format="csr"))
    for position in positions:
        report()
        try:
            point = _point(marginal, position, around.places(rows), products)
            found = [
                _without(point, at, len(f.fold.tests)) for at, f in zip(places, left, strict=True)
            ]
        except linalg.LinAlgError:
            yield False
            continue
        for each, (height, eta) in zip(left, found, strict=True):
            each.heights.append(height)
            each.eta.append(eta)
        yield True


def _point(marginal: Marginal, position: Array, rows: Array, products: InverseProducts) -> Point:
    if (height := marginal(position)) == -math.inf:
        raise linalg.LinAlgError
    current = marginal.component.likelihood.current
    eta = current.eta[:, rows]
    inverse_sd = np.exp(-eta[1])
    shared = products(marginal.approximation.factor) * inverse_sd * inverse_sd[:, None]
    return Point(height, eta, inverse_sd * (current.y[rows] - eta[0]), np.eye(len(rows)) - shared)


def _without(point: Point, hidden: Array, count: int) -> tuple[float, Array]:
    """The fold's log posterior, and the mean and log sd of the last `count` hidden responses."""
    root, failed = linalg.lapack.dpotrf(point.precision.take(hidden, 0).take(hidden, 1).T, 1, 1, 1)
    diagonal, tests = root.diagonal(), hidden[-count:]
    if failed or diagonal.min() ** 2 < ROUNDED:
        raise linalg.LinAlgError
    whitened = linalg.lapack.dtrtrs(root, point.residuals[hidden], 1)[0]
    inverse, eta = linalg.lapack.dtrtri(root[-count:, -count:], 1)[0], point.eta.take(tests, 1)
    eta[0] += np.exp(eta[1]) * (point.residuals[tests] - whitened[-count:] @ inverse)
    eta[1] += 0.5 * np.log((inverse * inverse).sum(axis=0))
    log_density = (np.log(diagonal) - point.eta[1, hidden]).sum() - 0.5 * whitened @ whitened
    return point.height - log_density, eta
