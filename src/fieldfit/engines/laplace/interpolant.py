"""Kriging in a few dimensions, with a Matérn covariance of ν = 5/2 and a mean of zero."""

import math

import numpy as np
from scipy import linalg, spatial

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import inlined, kernel, special, vectors

LENGTHS = (1.0, 2.0, 4.0)
NUGGET = 1e-5


class Interpolant:
    """It takes the likeliest of a few lengths."""

    def __init__(self, points: Array, values: Array) -> None:
        self.points, best = points, math.inf
        distances = spatial.distance.cdist(points, points)
        for length in LENGTHS:
            covariance = distances / length
            _to_covariances(covariance.ravel())
            root = linalg.cholesky(covariance + NUGGET * np.eye(len(values)), lower=True)
            weights = linalg.cho_solve((root, True), values, check_finite=False)
            cost = len(values) * math.log(values @ weights + 1e-12)
            if (cost := cost + 2 * np.log(np.diag(root)).sum()) < best:
                best, self._length, self._weights = cost, length, weights

    def __call__(self, points: Array) -> Array:
        known, wanted = floats(self.points / self._length), floats(points.T / self._length)
        out = np.zeros(len(points))
        _interpolate(known, self._weights, wanted, np.empty(len(points)), out)
        return out


@inlined
def _covariance(distance: float) -> float:
    return (1 + distance * (1 + distance * (1 / 3))) * special.exp(-distance)


@kernel
def _to_covariances(distances: Vector) -> None:
    for i in range(len(distances)):
        distances[i] = _covariance(distances[i])


@kernel
def _interpolate(
    known: Matrix, weights: Vector, wanted: Matrix, squares: Vector, out: Vector
) -> None:
    """`known` is (point, axis), and `wanted` is (axis, point)."""
    for k in range(len(known)):
        vectors.fill(squares, 0.0)
        for axis in range(len(wanted)):
            line, at = wanted[axis], known[k, axis]
            for i in range(len(out)):
                squares[i] += (line[i] - at) ** 2
        weight = weights[k]
        for i in range(len(out)):
            out[i] += weight * _covariance(math.sqrt(squares[i]))
