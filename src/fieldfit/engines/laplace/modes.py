"""Where to start the search for the coefficients' mode, from the modes that were found nearby."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy import spatial

from fieldfit.arrays import Array

MOST_KEPT = 48
LENGTH = 3.0  # over which the mode changes its course, on the hyperparameters' log scale
NUGGET = 1e-7  # small, since the mode is a smooth function


class KnownModes:
    def __init__(self) -> None:
        self._positions, self._modes = (deque[Array](maxlen=MOST_KEPT) for _ in range(2))

    def add(self, position: Array, mode: Array) -> None:
        self._positions.append(position.copy())
        self._modes.append(mode.copy())

    def guess(self, position: Array) -> Iterator[Array]:
        """Ordinary kriging, once there is something to go by."""
        if len(self._modes) > 1:
            points = np.array([position, *self._positions]) / LENGTH
            covariance = 1 / (1 + spatial.distance.cdist(points, points, "sqeuclidean"))
            known = covariance[1:, 1:] + NUGGET * np.eye(len(self._modes))
            sides = np.column_stack([covariance[1:, 0], np.ones(len(known))])
            simple, level = np.linalg.solve(known, sides).T
            yield (simple + level * (1 - simple.sum()) / level.sum()) @ np.array(self._modes)
