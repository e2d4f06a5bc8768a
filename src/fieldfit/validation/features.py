"""What the scores need to know about a predictive distribution."""

from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array


class Features(NamedTuple):
    """For each row, in the response's own units. X and X′ are independent draws."""

    log_density: Array  # at the observed y
    below: Array  # P(X ≤ y)
    error: Array  # E|X − y|
    spread: Array  # ½ E|X − X′|
    squared_norm: Array  # the integral or sum of the squared density; NaN if there is none
    sd: Array
    lower: Array
    upper: Array


def interpolated(x: Array, y: Array, at: Array | float) -> Array:
    """Like np.interp for each column of (node, row). No column of x may fall."""
    after, columns = np.clip(np.sum(x < at, axis=0), 1, len(x) - 1), np.arange(x.shape[1])
    x0, x1, y0, y1 = (each[k, columns] for each in (x, y) for k in (after - 1, after))
    share = np.where(x1 > x0, (at - x0) / np.where(x1 > x0, x1 - x0, 1), at >= x1)
    return np.asarray(y0 + np.clip(share, 0, 1) * (y1 - y0))
