"""The part of a smooth's range that lies near its data. Elsewhere it is extrapolated."""

import math

import numpy as np

from fieldfit.arrays import Array

BINS = 32
NEAR = 0.05  # of a surface's sides, or more where the data are sparse
NEAR_A_CURVE = 0.2


def footprint(shares: Array, cyclic: bool = False) -> Array:
    """A mask with BINS bins a side, from points (axis, point) in the unit interval or square."""
    if len(shares) == 1:  # a curve bridges gaps well enough
        centres = (np.arange(BINS) + 0.5) / BINS
        if cyclic:
            gaps = np.abs(centres[:, None] - centres[np.unique(_bins(shares))])
            return np.asarray(np.minimum(gaps, 1 - gaps).min(axis=1) < NEAR_A_CURVE)
        return np.asarray(
            (shares.min() - NEAR_A_CURVE < centres) & (centres < shares.max() + NEAR_A_CURVE)
        )
    occupied = np.zeros((BINS, BINS), bool)
    occupied[_bins(shares)] = True
    reach = BINS * max(NEAR, 1.5 / math.sqrt(occupied.sum()))
    squares = (np.arange(BINS)[:, None] - np.arange(BINS)) ** 2
    # A squared distance is a sum over the axes, so it can be minimised along one at a time.
    along_rows = np.where(occupied[:, None, :], squares, np.inf).min(axis=2)
    return np.asarray((squares[:, :, None] + along_rows).min(axis=1) <= reach**2)


def outside(masks: Array, which: Array, shares: Array) -> Array:
    return np.asarray(~masks[(which, *_bins(shares))])


def _bins(shares: Array) -> tuple[Array, ...]:
    return tuple(np.clip(shares * BINS, 0, BINS - 1).astype(np.intp))
