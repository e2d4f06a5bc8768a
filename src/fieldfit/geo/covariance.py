"""The Matérn correlation, for Python and for compiled code.

    ρ(d) = 2^(1 − ν) / Γ(ν) (κd)^ν K_ν(κd),    range = √(8ν) / κ.

It is read from a table of short polynomials in log(d / range), which is good to about 1e-14.
A caller that keeps its log distances then needs no special function when the range changes.
"""

import functools
import math

import numpy as np
from scipy import spatial, special

from fieldfit.arrays import Array, Matrix, Vector, floats
from fieldfit.compiled import inlined, kernel

# Beyond this the correlation is all but Gaussian, and K_ν would soon overflow in the table.
MAX_SMOOTHNESS = 10.0
# Added to the unit variance, so that a smooth field at close places stays positive definite.
JITTER = 1e-8

_FIRST, _LAST = -40, 6  # of log(d / range): the correlation counts as 1 below, and as 0 above
_PIECES = 64  # per unit
_DEGREE = 5


def correlation(distances: Array, range_: float, nu: float) -> Array:
    """ρ at distances of any shape."""
    return correlation_at_logs(log_distances(distances), range_, nu)


def correlation_at_logs(logs: Array, range_: float, nu: float) -> Array:
    out = np.empty(np.shape(logs))
    fill_correlations(correlation_table(nu), floats(logs).ravel(), range_ * 1.0, out.ravel())
    return out


def correlation_matrix(first: Array, second: Array, range_: float, nu: float) -> Array:
    """ρ between two sets of places, each (place, axis). It has no jitter."""
    return correlation(spatial.distance.cdist(first, second), range_, nu)


def log_distances(distances: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(distances))


@functools.lru_cache(maxsize=16)
def correlation_table(nu: float) -> Matrix:
    """(piece, power): the polynomials through ρ at each piece's Chebyshev points."""
    shares = (1 + np.polynomial.chebyshev.chebpts1(_DEGREE + 1)) / 2
    logs = _FIRST + (np.arange((_LAST - _FIRST) * _PIECES) + shares[:, None]) / _PIECES
    x = math.sqrt(8 * nu) * np.exp(logs)
    values = 2 ** (1 - nu) / math.gamma(nu) * x**nu * special.kv(nu, x)
    values[:, values[0] < 1e-20] = 0.0  # products of such numbers underflow, which is slow
    table = np.linalg.solve(np.vander(shares, increasing=True), values).T
    table[[0, -1]] = 0.0
    table[0, 0] = 1.0
    return floats(table)


@kernel
def fill_correlations(table: Matrix, logs: Vector, range_: float, out: Vector) -> None:
    """ρ at some log distances, given a `correlation_table`."""
    shift = math.log(range_)
    for i in range(len(logs)):
        out[i] = correlation_at(table, logs[i] - shift)


@inlined
def correlation_at(table: Matrix, log_ratio: float) -> float:
    """ρ at log(d / range)."""
    place, last = (log_ratio - _FIRST) * _PIECES, len(table) - 1.0
    place = place if place > 0 else 0.0  # also keeps NaN inside the table
    place = place if place < last else last
    piece = np.uint32(place)
    t = place - piece
    low = table[piece, 0] + t * (table[piece, 1] + t * table[piece, 2])
    high = table[piece, 3] + t * (table[piece, 4] + t * table[piece, 5])
    return float(low + t * t * t * high)
