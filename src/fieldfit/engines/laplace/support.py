"""A few weighted points that stand for the hyperparameters' posterior."""

import itertools

import numpy as np

from fieldfit.arrays import Array

# How much an error in a moment counts, by its degree.
IMPORTANCE = (100.0, 10.0, 3.0, 0.3, 0.05)
TOWARDS_CENTRE = 1e-3


def support(
    points: Array, falls: Array, sample: Array, most: int, draws: int
) -> tuple[Array, Array]:
    """Choose up to `most` of the points, and share out the draws so as to give the sample's moments.

    Non-negative least squares needs no more points than there are moments. Each count is even.
    """
    from scipy import optimize  # slow to import

    centre, dimensions = sample.mean(axis=0), sample.shape[1]
    whiten = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(sample.T))))
    products = list(itertools.islice(_products(dimensions), most))

    def moments(z: Array) -> Array:
        z = whiten @ (z - centre).T
        return np.array([IMPORTANCE[len(p)] * z[list(p)].prod(axis=0) for p in products])

    usable = np.flatnonzero(falls < 8 + dimensions)
    rows, wanted = moments(points[usable]), moments(sample).mean(axis=1)
    # Of the many rules that fit, prefer one on likely points.
    rows[0] *= 1 + TOWARDS_CENTRE * falls[usable] / IMPORTANCE[0]
    weights = optimize.nnls(rows, wanted, maxiter=50 * len(usable))[0]
    pairs = weights / weights.sum() * (draws // 2)
    counts = np.floor(pairs).astype(int)
    counts[np.argsort(counts - pairs)[: draws // 2 - counts.sum()]] += 1
    return usable[counts > 0], 2 * counts[counts > 0]


def _products(dimensions: int) -> list[tuple[int, ...]]:
    """The monomials, as lists of axes, with those that matter most first."""
    axes = range(dimensions)
    every = [p for k in range(5) for p in itertools.combinations_with_replacement(axes, k)]
    return sorted(every, key=lambda p: (max(len(p), 2), len(set(p)) > 1, len(p)))


def members(points: Array, counts: Array, draws: Array) -> Array:
    """Give each draw a point near it, so that each point gets its share of the draws."""
    scale, member = draws.std(axis=0), np.full(len(draws), -1)
    for k in np.argsort(counts):
        left = np.flatnonzero(member < 0)
        distances = np.sum(((draws[left] - points[k]) / scale) ** 2, axis=1)
        member[left[np.argsort(distances)[: counts[k]]]] = k
    return member
