"""A few weighted points that stand for the hyperparameters' posterior."""

import itertools

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.effort import Effort
from fieldfit.engines.laplace.exploration import Exploration

# How much an error in a moment counts, by its degree.
IMPORTANCE = (100.0, 10.0, 3.0, 0.3, 0.05, 0.02)
TOWARDS_CENTRE = 1e-3
CANDIDATES_PER_MOMENT = 12


def support(
    exploration: Exploration, sample: Array, effort: Effort, draws: int
) -> tuple[Array, Array]:
    """Choose points, and share out the draws among them so as to give the sample's moments.

    Non-negative least squares needs no more points than there are moments. Each count is even.
    Far out in a wide posterior, nothing is a polynomial any more. So there the points come from
    the sample itself, and the moments are those of their normal scores.
    """
    from scipy import optimize  # slow to import

    dimensions, most = sample.shape[1], effort.support
    usable = exploration.falls < 8 + dimensions
    points = scores = exploration.points[usable]
    falls = exploration.falls[usable]
    if exploration.wide:
        most = effort.widened(dimensions).support
        points = sample[: CANDIDATES_PER_MOMENT * most]
        sample = special.ndtri((sample.argsort(axis=0).argsort(axis=0) + 0.5) / len(sample))
        scores = sample[: len(points)]
        falls = 0.5 * np.sum(scores**2, axis=1)
    centre = sample.mean(axis=0)
    whiten = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(sample.T))))
    products = list(itertools.islice(_products(dimensions), most))

    def moments(z: Array) -> Array:
        z = whiten @ (z - centre).T
        return np.array([IMPORTANCE[len(p)] * z[list(p)].prod(axis=0) for p in products])

    rows, wanted = moments(scores), moments(sample).mean(axis=1)
    # Of the many rules that fit, prefer one on likely points.
    rows[0] *= 1 + TOWARDS_CENTRE * falls / IMPORTANCE[0]
    weights = optimize.nnls(rows, wanted, maxiter=50 * len(points))[0]
    pairs = weights / weights.sum() * (draws // 2)
    counts = np.floor(pairs).astype(int)
    counts[np.argsort(counts - pairs)[: draws // 2 - counts.sum()]] += 1
    return points[counts > 0], 2 * counts[counts > 0]


def _products(dimensions: int) -> list[tuple[int, ...]]:
    """The monomials, as lists of axes, with those that matter most first."""
    axes = range(dimensions)
    every = [
        p
        for k in range(5 + (dimensions < 4))
        for p in itertools.combinations_with_replacement(axes, k)
    ]
    return sorted(every, key=lambda p: (max(len(p), 2), len(set(p)) > 1, len(p)))


def members(points: Array, counts: Array, draws: Array) -> Array:
    """Give each draw a point near it, so that each point gets its share of the draws."""
    scale, member = draws.std(axis=0), np.full(len(draws), -1)
    for k in np.argsort(counts):
        left = np.flatnonzero(member < 0)
        distances = np.sum(((draws[left] - points[k]) / scale) ** 2, axis=1)
        member[left[np.argsort(distances)[: counts[k]]]] = k
    return member
