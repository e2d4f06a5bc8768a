"""Tools for importance sampling."""

import itertools
import warnings

import numpy as np

from fieldfit.arrays import Array

MAX_PARETO_K = 0.7


def smoothed_weights(log_density: Array) -> tuple[Array, Array]:
    """Normalised Pareto-smoothed log weights ∝ 1/density for (item, draw), and each item's k."""
    from arviz_stats.base import array_stats  # slow to import

    with warnings.catch_warnings(action="ignore"):  # the caller judges k
        log_weights, pareto_k = array_stats.psislw(log_density, axis=-1)  # it negates its input
    return log_weights, pareto_k


def lattice(count: int, dimensions: int) -> Array:
    """Points spread more evenly than random ones: multiples of the primes' square roots."""
    primes = (n for n in itertools.count(2) if all(n % k for k in range(2, n)))
    steps = np.sqrt(list(itertools.islice(primes, dimensions)))
    points = 0.5 + np.arange(count)[:, None] * steps
    return np.asarray(points - np.floor(points))


def resample(weights: Array, count: int) -> Array:
    """Systematic resampling."""
    places = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
    return np.asarray(np.minimum(places, len(weights) - 1))
