"""How much less correlated errors tell about a mean than independent ones would."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, sparse

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.covariance import correlation
from fieldfit.geo.matern import Matern
from fieldfit.geo.pair_sums import MOST_EXACT, pair_sums
from fieldfit.geo.points import planar_points

OFF_GRID = 1e-6  # in steps
SPARSEST_GRID = 10  # nodes for each point


@dataclass(frozen=True)
class Inflation:
    """For n errors with the covariance Σ.

    Attributes:
        factor: 1′Σ1 / trace Σ, the variance of their mean over that of independent ones.
        effective_size: n / factor.
        variance: That of n independent errors whose mean is as uncertain.
    """

    factor: float
    effective_size: float
    variance: float

    def __str__(self) -> str:
        sizes = f"effective size {self.effective_size:.4g}, variance {self.variance:.4g}"
        return f"Inflation factor {self.factor:.4g}, {sizes}"


def inflation(error: Any, coords: Any = None) -> Inflation:
    """Of a covariance matrix, or of a `Matern` at some coordinates.

    It is exact for matrices, grids and up to 8,000 points, and otherwise within 0.5%.
    """
    if not isinstance(error, Matern):
        if coords is not None:
            raise InputError("With coordinates, give the error as ff.Matern(sd, range, nu).")
        matrix = covariance_matrix(error, "The covariance")
        total, trace, count = matrix.sum(), matrix.diagonal().sum(), matrix.shape[0]
    elif coords is None:
        raise InputError("A Matern needs its coordinates: ff.inflation(error, coords).")
    else:
        count = len(points := planar_points(coords))
        total, trace = variance_of_sum(error, points, np.full(count, error.sd)), count * error.sd**2
    if total <= 0:
        raise InputError("The covariances must have a positive sum. Check the matrix.")
    return Inflation(float(total / trace), float(count * trace / total), float(total / count))


def covariance_matrix(given: Any, subject: str) -> Any:
    """As a dense or a sparse array, after the checks that need no factorisation."""
    try:
        matrix = sparse.csr_array(given) if sparse.issparse(given) else np.asarray(given, float)
    except (TypeError, ValueError):
        matrix = np.zeros(0)
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise InputError(f"{subject} must be a square matrix of numbers.")
    if not (np.isfinite(matrix.sum()) and (matrix.diagonal() > 0).all()):
        raise InputError(f"{subject} must be finite, with positive variances on its diagonal.")
    scales = matrix.diagonal() ** -0.5
    scaled = matrix * scales * scales[:, None]
    if abs(scaled - scaled.T).max() > 1e-6 or abs(scaled).max() > 1 + 1e-6:
        raise InputError(f"{subject} must be symmetric, with correlations between −1 and 1.")
    return matrix


def variance_of_sum(error: Matern, points: Array, sds: Array) -> float:
    """With each point's own sd in place of the Matern's."""
    if len(points) > MOST_EXACT and (grid := _regular_grid(points)):
        return _on_grid(error, *grid, sds)
    one_group = np.zeros(len(points), int), np.zeros((1, 2), int)
    return float(pair_sums(points, sds, *one_group, error.range, error.nu)[0])


def _regular_grid(points: Array) -> tuple[Array, Array] | None:
    """Each point's place (axis, point) and the steps, if they lie on a grid with few gaps."""
    offsets, steps = (points - points.min(axis=0)).T, []
    for line in offsets:
        gaps = np.diff(np.unique(line))
        gaps = gaps[gaps > OFF_GRID * gaps.max(initial=0)]
        steps.append(line.max() / round(line.max() / gaps.min()) if len(gaps) else 1.0)
    places = offsets / np.array(steps)[:, None]
    if math.prod(places.max(axis=1) + 1) > SPARSEST_GRID * len(points):
        return None
    whole = np.round(places).astype(int)
    return (whole, np.array(steps)) if np.abs(places - whole).max() < OFF_GRID else None


def _on_grid(error: Matern, places: Array, steps: Array, sds: Array) -> float:
    """The weight of all pairs at each lag is an autocorrelation, and so two Fourier transforms."""
    shape = places.max(axis=1) + 1
    image = np.bincount(np.ravel_multi_index(tuple(places), shape), sds, shape.prod())
    padded = [fft.next_fast_len(2 * int(size) - 1, real=True) for size in shape]
    by_lag = fft.irfftn(np.abs(fft.rfftn(image.reshape(shape), padded)) ** 2, padded)
    lags = np.ix_(*(step * np.arange(n // 2 + 1) for step, n in zip(steps, padded, strict=True)))
    quadrant = correlation(np.sqrt(sum(lag**2 for lag in lags)), error.range, error.nu)
    folded = np.ix_(*(np.minimum(np.arange(n), n - np.arange(n)) for n in padded))
    return float(np.vdot(by_lag, quadrant[folded]))
