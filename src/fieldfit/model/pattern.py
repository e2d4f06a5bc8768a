"""The sparsity pattern of a predictor's posterior precision."""

import numpy as np

from fieldfit.arrays import Array, distinct, indices, shared


class Pattern:
    """Collects entries of a symmetric matrix, and tells each contributor where its own lie.

    The diagonal comes first.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._keys: list[Array] = []
        self._positions: list[Array] = []
        self.rows = self.columns = np.zeros(0, np.intp)
        self.add(np.arange(size), np.arange(size))

    def add(self, rows: Array, columns: Array) -> Array:
        """Returns the entries' positions as a flat array, which `close` fills in."""
        keys = np.maximum(rows, columns).astype(np.int64) * self.size + np.minimum(rows, columns)
        self._keys.append(keys.ravel())
        self._positions.append(indices(np.zeros(keys.size)))
        return self._positions[-1]

    def add_triangles(self, columns: Array) -> Array:
        """For each line of `columns`, all its pairs (a, b) with b ≤ a, a varying slowest."""
        a, b = np.tril_indices(columns.shape[1])
        return self.add(columns[:, a], columns[:, b])

    def close(self) -> None:
        keys = np.concatenate(self._keys)
        numbers, first = distinct(keys)
        self.rows, self.columns = np.divmod(keys[first], self.size)
        ends = np.cumsum([len(positions) for positions in self._positions])
        for positions, part in zip(self._positions, np.split(numbers, ends), strict=False):
            positions[:] = part
            shared(positions)
        self._keys, self._positions = [], []
