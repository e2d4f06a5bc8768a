"""Each fold's posterior of the hyperparameters, interpolated between points that all folds share.

Positions are z, in which the full fit's posterior is roughly standard normal.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import spatial, special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.surface import far_apart
from fieldfit.engines.weights import lattice, resample

SPREADS = np.array([1.2, 1.7, 2.5, 4.0, 7.0])  # of the normal distributions in the cloud
CLOUD = 2_000  # for each dimension
CUSHION, STEEPEST = 4.0, 150.0  # on falls in the log density
COMPONENTS = 100
SHORTLIST = 300
HOT = 2.0  # new points come from posteriors that are this much flatter


class Cloud(NamedTuple):
    """An importance sample that is wide enough for any fold."""

    z: Array
    log_proposal: Array


@functools.cache
def cloud_of(dimensions: int) -> Cloud:
    z = special.ndtri(lattice(CLOUD * dimensions + 1, dimensions)[1:])
    z *= np.resize(SPREADS, len(z))[:, None]
    z = z[spatial.KDTree(z, 1).indices]  # neighbours together, so that resampling is stratified
    each = -0.5 * np.sum(z**2, axis=1)[:, None] / SPREADS**2 - dimensions * np.log(SPREADS)
    return Cloud(z, special.logsumexp(each, axis=1))


class Emulator:
    """Cubic radial basis functions, which carry on in straight lines beyond the points."""

    def __init__(self, points: Array) -> None:
        from scipy import interpolate  # slow to import

        self.points, self.cloud = points, cloud_of(points.shape[1])
        unit = interpolate.RBFInterpolator(points, np.eye(len(points)), kernel="cubic", degree=1)
        self.cardinal = unit(self.cloud.z)  # (place in the cloud, point)

    def falls(self, heights: Array) -> Array:
        """From the log posterior at the points to its fall throughout the cloud.

        The root of a fall grows only linearly, and so is easier to interpolate.
        """
        falls = np.minimum(heights.max() - heights, STEEPEST)
        return np.asarray(np.maximum(self.cardinal @ np.sqrt(CUSHION + falls), 0) ** 2)

    def weights(self, falls: Array, temperature: float = 1.0) -> Array:
        weights = np.exp((falls.min() - falls) / temperature - self.cloud.log_proposal)
        return np.asarray(weights / weights.sum())

    def components(self, weights: Array, values: Array) -> tuple[Array, Array]:
        """Weights and values (component, ...) that stand for the posterior, given those at points."""
        places, times = np.unique(resample(weights, COMPONENTS), return_counts=True)
        shares, cardinal = times / COMPONENTS, self.cardinal[places]
        cardinal += weights @ self.cardinal - shares @ cardinal  # the means stay exact
        return shares, np.tensordot(cardinal, values, 1)

    def more_points(self, demand: Array, count: int) -> Array:
        """Far from the known ones, where the weights in `demand` lie."""
        listed = self.cloud.z[np.unique(resample(demand / demand.sum(), SHORTLIST))]
        return np.asarray(listed[far_apart(listed, self.points, count)])


def first_points(dimensions: int, count: int) -> Array:
    z, centre = cloud_of(dimensions).z, np.zeros((1, dimensions))
    near = z[np.linalg.norm(z, axis=1) < 2 + np.sqrt(dimensions)][:SHORTLIST]
    return np.vstack([centre, near[far_apart(near, centre, count - 1)]])
