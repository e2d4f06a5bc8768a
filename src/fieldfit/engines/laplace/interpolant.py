"""Kriging in a few dimensions, with a Matérn covariance of ν = 5/2 and a mean of zero."""

import math

import numpy as np
from scipy import linalg, spatial

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import inlined, kernel, special, vectors, widest_vectors

FIRST_LENGTH, SHORTEST, LONGEST = 2.0, 0.5, 64.0
NUGGET = 1e-5
FEW_AXES = 3  # these share one length
TUNING_POINTS = 250
WORTHWHILE = 2.0  # a fall in deviance


class Interpolant:
    """Each axis has a length of its own, which is doubled or halved while that is likelier."""

    lengths: Array

    def __init__(self, points: Array, values: Array, before: "Interpolant | None" = None) -> None:
        self.points, dimensions = points, points.shape[1]
        # Among many axes, most do not interact, so their lengths start long.
        first = LONGEST if dimensions > FEW_AXES else FIRST_LENGTH
        lengths = before.lengths if before else np.full(dimensions, first)
        some = slice(None, None, math.ceil(len(values) / TUNING_POINTS))
        best = _krige(points[some] / lengths, values[some])[1]
        singly = np.eye(dimensions) if dimensions > FEW_AXES else ()
        # The first points all lie on the axes, where the values are 0 and say nothing of lengths.
        for axes in (np.ones(dimensions), *singly) if before else ():
            for factor in (2.0, 0.5):
                while (
                    tried := lengths * factor**axes
                ).min() >= SHORTEST and tried.max() <= LONGEST:
                    deviance = _krige(points[some] / tried, values[some])[1]
                    if deviance > best - WORTHWHILE:
                        break
                    best, lengths = deviance, tried
        self.lengths, self._weights = lengths, _krige(points / lengths, values)[0]

    def __call__(self, points: Array) -> Array:
        known, wanted = floats(self.points / self.lengths), floats((points / self.lengths).T)
        out = np.zeros(len(points))
        _interpolate(known, self._weights, wanted, np.empty(len(points)), out)
        return out


def _krige(points: Array, values: Array) -> tuple[Array, float]:
    """The weights, and the deviance at the likeliest variance."""
    covariance = spatial.distance.cdist(points, points)
    _to_covariances(covariance.ravel())
    covariance[np.diag_indices(len(values))] += NUGGET
    root, weights, _ = linalg.lapack.dposv(covariance.T, values, lower=True, overwrite_a=True)
    return weights, len(values) * math.log(values @ weights + 1e-12) + 2 * np.log(
        np.diag(root)
    ).sum()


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
    widest_vectors()
    for k in range(len(known)):
        vectors.fill(squares, 0.0)
        for axis in range(len(wanted)):
            line, at = wanted[axis], known[k, axis]
            for i in range(len(out)):
                squares[i] += (line[i] - at) ** 2
        weight = weights[k]
        for i in range(len(out)):
            out[i] += weight * _covariance(math.sqrt(squares[i]))
