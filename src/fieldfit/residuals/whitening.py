"""The exact likelihood of a stationary autoregression z, with innovations of variance 1.

Given the rows before it, row i has the standardised innovation uᵢ = Σₗ cₗ z at its l-th
predecessor. So u = L z, and L′L is the precision of z. Earlier rows matter only back to a run of
`order` consecutive times. That window's lags are its pattern, and rows of one pattern share c.
"""

import math

import numpy as np

from fieldfit.arrays import (
    Array,
    Indices,
    Integers,
    Matrix,
    Vector,
    distinct,
    floats,
    indices,
    row_keys,
    shared,
)
from fieldfit.compiled import Record, helper, kernel, vectors

WIDEST = 64  # earlier rows in a window
LONGEST = 5_000  # steps, beyond which an order above 1 has forgotten everything


class Whitening(Record):
    phi: Vector  # as last set
    stationary: bool = False
    previous: Integers  # each row's predecessor, or −1
    pattern: Indices
    starts: Indices  # of each pattern in `lags` and `coefficients`, and the end
    lags: Vector
    coefficients: Vector
    log_leads: Vector  # log c₀ of each pattern
    covariances: Vector  # by whole lag
    work: Matrix


def new_whitening(order: int, time: Array, previous: Array) -> Whitening:
    """`time` counts steps."""
    lags, at, open_rows = [np.zeros(len(time))], np.arange(len(time)), previous >= 0
    while open_rows.any() and len(lags) <= WIDEST:
        at = previous[at]
        lags.append(np.where(open_rows, np.round(time - time[at], 9), -1))
        open_rows = open_rows & (previous[at] >= 0)
        if len(lags) > order:
            open_rows &= lags[-1] - lags[-order] != order - 1
    pattern, first = distinct(row_keys(*lags))
    windows = np.array(lags).T[first]
    flat, side = windows[windows >= 0], max(len(lags), order + 1)
    return Whitening(
        phi=np.full(order, np.nan),
        previous=shared(previous.astype(np.int64)),
        pattern=shared(indices(pattern)),
        starts=shared(indices(np.r_[0, np.cumsum(np.sum(windows >= 0, axis=1))])),
        lags=shared(floats(flat)),
        coefficients=np.zeros(len(flat)),
        log_leads=np.zeros(len(first)),
        covariances=np.zeros(order + 1 + (order > 1) * int(min(flat.max(), LONGEST))),
        work=np.zeros((side, side)),
    )


@helper
def _autocovariances(phi: Vector, work: Matrix, out: Vector) -> bool:
    """By Durbin and Levinson's recursion, run backwards. Returns whether φ is stationary."""
    order, variance = len(phi), 1.0
    vectors.copy(work[order, :order], phi)
    for k in range(order, 0, -1):
        partial = work[k, k - 1]
        if not abs(partial) < 1:
            return False
        variance /= 1 - partial * partial
        for j in range(k - 1):
            work[k - 1, j] = (work[k, j] + partial * work[k, k - 2 - j]) / (1 - partial * partial)
    out[0] = variance
    for lag in range(1, len(out)):
        k, total = min(lag, order), 0.0
        for j in range(k):
            total += work[k, j] * out[lag - 1 - j]
        out[lag] = total
    return True


@helper
def _covariance(whitening: Whitening, lag: float) -> float:
    table = whitening.covariances
    if len(whitening.phi) == 1 and lag:
        phi = whitening.phi[0]  # a negative one meets a fractional lag only in forecasts
        return float(table[0] * abs(phi) ** lag * (math.cos(math.pi * lag) if phi < 0 else 1))
    return float(table[int(lag + 0.5)]) if lag + 0.5 < len(table) else 0.0


@helper
def _solve_window(whitening: Whitening, lags: Vector, out: Vector) -> None:
    """c is the last line of the inverse Cholesky factor, with the oldest row first."""
    root, last = whitening.work, len(lags) - 1
    for a in range(last + 1):
        for b in range(a + 1):
            total = _covariance(whitening, lags[last - b] - lags[last - a])
            total -= vectors.dot(root[a, :b], root[b])
            root[a, b] = math.sqrt(total) if a == b else total / root[b, b]
    for a in range(last, -1, -1):
        total = 1.0 if a == last else 0.0
        for b in range(a + 1, last + 1):
            total -= root[b, a] * out[last - b]
        out[last - a] = total / root[a, a]


@kernel
def set_phi(whitening: Whitening, phi: Vector) -> bool:
    """Reads the first `order` numbers, and returns whether they are stationary."""
    own, same = whitening.phi, True
    for j in range(len(own)):
        same = same and own[j] == phi[j]
    if not same:
        vectors.copy(own, phi)
        whitening.stationary = _autocovariances(own, whitening.work, whitening.covariances)
        for k in range(len(whitening.log_leads) if whitening.stationary else 0):
            start, end = whitening.starts[k], whitening.starts[k + 1]
            _solve_window(whitening, whitening.lags[start:end], whitening.coefficients[start:end])
            whitening.log_leads[k] = math.log(whitening.coefficients[start])
    return whitening.stationary


@kernel
def whiten(whitening: Whitening, z: Vector, out: Vector) -> None:
    """out = L z."""
    previous, starts, coefficients = whitening.previous, whitening.starts, whitening.coefficients
    pattern = whitening.pattern
    for i in range(len(z)):
        total, row = 0.0, i
        for k in range(starts[pattern[i]], starts[pattern[i] + 1]):
            total += coefficients[k] * z[np.uint64(row)]
            row = previous[np.uint64(row)]
        out[i] = total


@kernel
def whiten_transposed(whitening: Whitening, u: Vector, out: Vector) -> None:
    """out = L′ u."""
    previous, starts, coefficients = whitening.previous, whitening.starts, whitening.coefficients
    pattern = whitening.pattern
    vectors.fill(out, 0.0)
    for i in range(len(u)):
        row = i
        for k in range(starts[pattern[i]], starts[pattern[i] + 1]):
            out[np.uint64(row)] += coefficients[k] * u[i]
            row = previous[np.uint64(row)]


@kernel
def precision_bands(whitening: Whitening, reach: int, out: Matrix) -> None:
    """out[l, i] is L′L between row i and its l-th predecessor, with L cut off after `reach`."""
    previous, starts, coefficients = whitening.previous, whitening.starts, whitening.coefficients
    for band in range(len(out)):
        vectors.fill(out[band], 0.0)
    for i in range(len(previous)):
        start, row = int(starts[whitening.pattern[i]]), i
        end = min(int(starts[whitening.pattern[i] + 1]), start + reach + 1)
        for k in range(start, end):
            for band in range(min(len(out), end - k)):
                out[band, row] += coefficients[k] * coefficients[k + band]
            row = previous[row]
