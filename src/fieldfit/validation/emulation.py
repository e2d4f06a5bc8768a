"""Each fold's posterior of the hyperparameters, interpolated between points that all folds share.

Points are offsets from the full fit's centre. They are logarithms, except for the noise's sd. As
that nears 0, a field takes over and the likelihood levels off, which makes a long and important
tail of its logarithm. So points hold sigma itself, and functions are interpolated in its square.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg, spatial, special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.surface import far_apart
from fieldfit.engines.weights import lattice, resample

SPREADS = np.array([1.0, 1.0, 1.6, 2.8])  # of the normal distributions in a cloud
CLOUD = 500  # for each dimension
CUSHION, STEEPEST = 4.0, 150.0  # on falls in the log density
LEAST_NOISE = 0.02  # as a share of the full fit's
FIRST_REACH, TRUSTED = 2.0, 2.0  # distances beyond the typical one, and from the nearest point
HIGHER = 0.7  # than the best point, the most that an interpolated log density may be
COMPONENTS = 100
SHORTLIST = 400
HOT = 2.0  # new points come from posteriors that are this much flatter
EVEN_SHARE, MOST_MOVES = 0.2, 4  # a cloud moves until its effective size is this share


class Chart:
    """The points' coordinates. `noise` marks that of a constant sigma, if any."""

    def __init__(self, centre: Array, covariance: Array, noise: Array) -> None:
        self.centre, self.root, self._noise = centre, np.linalg.cholesky(covariance), noise
        self._whiten = linalg.inv(self.root).T

    def holds(self, points: Array) -> Array:
        return np.asarray(np.all(points[:, self._noise] > LEAST_NOISE - 1, axis=1))

    def positions(self, points: Array) -> Array:
        """Those of `Marginal`."""
        offsets = points.copy()
        offsets[:, self._noise] = np.log1p(points[:, self._noise])
        return np.asarray(self.centre + offsets)

    def log_slopes(self, points: Array) -> Array:
        return np.asarray(np.log1p(points[:, self._noise]).sum(axis=1))

    def places(self, points: Array) -> Array:
        """Where distances are measured. There the full fit is roughly standard normal."""
        places = points.copy()
        places[:, self._noise] = np.log((1 + (1 + points[:, self._noise]) ** 2) / 2)
        return np.asarray(places @ self._whiten)

    def first_points(self, count: int) -> Array:
        dimensions = len(self.centre)
        points = 1.5 * _standard_cloud(dimensions)[0] @ self.root.T
        points = points[self.holds(points)]
        near = points[
            np.linalg.norm(self.places(points), axis=1) < FIRST_REACH + np.sqrt(dimensions)
        ]
        centre = np.zeros((1, dimensions))
        return np.vstack([centre, self.further_points(near, centre, count - 1)])

    def further_points(self, candidates: Array, known: Array, count: int) -> Array:
        return np.asarray(candidates[far_apart(self.places(candidates), self.places(known), count)])


class Emulator:
    """Cubic radial basis functions, which carry on in straight lines beyond the points."""

    def __init__(self, chart: Chart, points: Array) -> None:
        self.chart, self._places, count = chart, chart.places(points), len(points)
        self.log_slopes = chart.log_slopes(points)
        system = np.zeros(2 * [count + 1 + points.shape[1]])
        system[:count] = self.basis(points)[0]
        system[count:, :count] = system[:count, count:].T
        self.to_coefficients = linalg.inv(system)[:, :count]

    def basis(self, points: Array) -> tuple[Array, Array]:
        """The functions, and a fall that keeps a cloud from slopes that no point has confirmed."""
        places = self.chart.places(points)
        distances = spatial.distance.cdist(places, self._places)
        functions = np.hstack(
            [distances * distances * distances, np.ones((len(places), 1)), places]
        )
        return functions, np.maximum(distances.min(axis=1) - TRUSTED, 0) ** 2


class Cloud(NamedTuple):
    """An importance sample of one fold's interpolated posterior."""

    points: Array
    basis: Array
    falls: Array
    log_proposal: Array

    def weights(self, temperature: float = 1.0) -> Array:
        weights = np.exp((self.falls.min() - self.falls) / temperature - self.log_proposal)
        return np.asarray(weights / weights.sum())

    @property
    def is_even(self) -> bool:
        weights = self.weights()
        return bool(weights @ weights * len(weights) * EVEN_SHARE < 1)

    def frame(self, chart: Chart) -> tuple[Array, Array]:
        """The centre and the covariance's root for the next cloud."""
        weights = self.weights(1.0 if self.is_even else HOT)
        centred = self.points - (centre := weights @ self.points)
        least = 0.1 * chart.root @ chart.root.T
        return centre, np.linalg.cholesky((weights * centred.T) @ centred + least)

    def components(self, coefficients: Array) -> tuple[Array, Array]:
        """Weights and values (component, ...) of an interpolated function, for the posterior."""
        weights = self.weights()
        places, times = np.unique(resample(weights, COMPONENTS), return_counts=True)
        shares, basis = times / COMPONENTS, self.basis[places]
        basis += weights @ self.basis - shares @ basis  # the means stay exact
        return shares, np.tensordot(basis, coefficients, 1)

    def wanted(self, folds: int) -> Array:
        """This fold's share of the candidates for new points."""
        return np.asarray(
            self.points[np.unique(resample(self.weights(HOT), 8 + SHORTLIST // folds))]
        )


def cloud_for(emulator: Emulator, heights: Array, frame: tuple[Array, Array]) -> Cloud:
    """`heights` are the log posterior at the points. The root of a fall is nearly linear."""
    heights = heights - emulator.log_slopes
    falls = np.minimum(heights.max() - heights, STEEPEST)
    coefficients = emulator.to_coefficients @ np.sqrt(CUSHION + falls)
    standard, log_proposal = _standard_cloud(len(frame[0]))
    for _ in range(MOST_MOVES):
        points = frame[0] + standard @ frame[1].T
        held = emulator.chart.holds(points)
        basis, added = emulator.basis(points[held])
        falls = np.maximum(basis @ coefficients, np.sqrt(CUSHION - HIGHER)) ** 2
        cloud = Cloud(points[held], basis, falls + added, log_proposal[held])
        if cloud.is_even:
            break
        frame = cloud.frame(emulator.chart)
    return cloud


@functools.cache
def _standard_cloud(dimensions: int) -> tuple[Array, Array]:
    z = special.ndtri(lattice(CLOUD * dimensions + 1, dimensions)[1:])
    z *= np.resize(SPREADS, len(z))[:, None]
    z = z[spatial.KDTree(z, 1).indices]  # neighbours together, so that resampling is stratified
    each = -0.5 * np.sum(z**2, axis=1)[:, None] / SPREADS**2 - dimensions * np.log(SPREADS)
    return z, special.logsumexp(each, axis=1)
