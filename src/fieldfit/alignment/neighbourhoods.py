"""Which positions each cell takes its value from, as a sparse (cell, position) matrix of ones."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, spatial

from fieldfit.arrays import Array
from fieldfit.errors import InputError

FEWEST = 3  # neighbours, by default
MOST_PAIRS = 60_000_000  # of a cell and a neighbour
TIED = 1e-7  # of a distance, which is above the rounding of large map coordinates
SAMPLED = 2_000  # cells that show how far the neighbours usually reach


@dataclass(frozen=True)
class Search:
    """Some positions, and the centres of the cells that look for them."""

    points: Array
    centres: Array

    @functools.cached_property
    def tree(self) -> Any:
        return spatial.KDTree(self.points, leafsize=16, balanced_tree=False, compact_nodes=False)

    @functools.cached_property
    def places(self) -> Array:
        """The points as east + i north."""
        return np.asarray(self.points[:, 0] + 1j * self.points[:, 1])

    def within(self, gap: float) -> Array:
        """The cells that have a position this near."""
        distances = self.tree.query(self.centres, distance_upper_bound=gap * (1 + TIED))[0]
        return np.flatnonzero(np.isfinite(distances))

    def usual_reach(self, cells: Array, count: int) -> float:
        some = self.centres[cells[:: max(len(cells) // SAMPLED, 1)]]
        distances = self.tree.query(some, [min(count, len(self.points))])[0]
        return float(np.median(distances)) if len(cells) else 0.0

    def nearest(self, cells: Array, count: int, reach: float = math.inf) -> Any:
        """All that tie with the last neighbour are in, so that a grid favours no direction."""
        count = min(count, len(self.points))
        _refuse_too_many(len(cells), count)
        rows, columns, spare = [cells[:0]], [cells[:0]], 1
        while len(cells):
            distances, found = self.tree.query(
                self.centres[cells], count + spare, distance_upper_bound=reach * (1 + TIED)
            )
            chosen = np.isfinite(distances) & (distances <= distances[:, [count - 1]] * (1 + TIED))
            unsure = chosen[:, -1].copy()
            chosen[unsure] = False
            rows.append(np.repeat(cells, chosen.sum(axis=1)))
            columns.append(found[chosen])
            cells, spare = cells[unsure], 8 * spare
        return self.matrix(np.concatenate(rows), np.concatenate(columns))

    def matrix(self, cells: Array, positions: Array) -> Any:
        shape = len(self.centres), len(self.points)
        return sparse.csr_array((np.ones(len(cells)), (cells, positions)), shape)


def usual_count(positions: int, cells: int) -> int:
    """As many as lie in the circle inside a cell, so that adjacent cells share few readings."""
    return max(math.floor(math.pi / 4 * positions / max(cells, 1)), FEWEST)


def _refuse_too_many(cells: int, count: int) -> None:
    if cells * count > MOST_PAIRS:
        raise InputError(
            f"{cells:,} cells with {count:,} neighbours each are too many. Use a larger cell=, or "
            "fewer neighbours=, which is the number for the smallest survey."
        )
