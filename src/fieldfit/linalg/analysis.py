"""The work that depends only on a matrix's pattern, and so is done once."""

import functools
from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array, Indices
from fieldfit.linalg.elimination import Elimination, eliminate, eliminate_densely
from fieldfit.linalg.graph import graph_of
from fieldfit.linalg.ordering import best_elimination
from fieldfit.linalg.supernodes import Supernodes, find_supernodes, one_supernode

# Up to this size, or from this share of a triangle, a matrix is treated as dense.
_SMALL = 200
_MOSTLY_DENSE = 0.5


@dataclass(frozen=True, eq=False)
class Analysis:
    """A pattern and its order of elimination. Any number of factors and threads may share one."""

    rows: Indices
    columns: Indices
    elimination: Elimination

    @property
    def size(self) -> int:
        return len(self.elimination.order)

    @property
    def nonzeros(self) -> int:
        """The entries of L, with its diagonal."""
        return int(self.elimination.counts.sum())

    @property
    def flops(self) -> float:
        """The additions and multiplications of one factorisation: size³/3 if it is dense."""
        return self.elimination.flops

    @property
    def cost(self) -> float:
        """The flops, and their worth in memory traffic."""
        return self.flops + 100 * self.nonzeros

    @functools.cached_property
    def supernodes(self) -> Supernodes:
        """The layout of L. It can be large, so it waits for the first factor."""
        if _is_dense(len(self.rows), self.size):
            return one_supernode(self.rows, self.columns, self.size)
        return find_supernodes(self.rows, self.columns, self.elimination)


def analyse(
    rows: Array,
    columns: Array,
    size: int,
    coordinates: Array | None = None,
    order: Array | None = None,
) -> Analysis:
    """Order a symmetric pattern, and count what its factor will cost.

    `rows` and `columns` list each entry once, from either triangle and in any order, with the
    whole diagonal. `coordinates`, (size, d), help to order a mesh; a row of NaN marks a node
    without a position. An earlier analysis's `order` saves choosing one.
    """
    rows, columns, size = np.asarray(rows), np.asarray(columns), int(size)
    _check_pattern(rows, columns, size)
    if coordinates is not None:
        coordinates = np.asarray(coordinates, float)
        if coordinates.ndim != 2 or len(coordinates) != size:
            raise ValueError(f"Coordinates need the shape ({size}, d), not {coordinates.shape}.")
    if _is_dense(len(rows), size):
        elimination = eliminate_densely(size)
    elif order is not None:
        if not np.array_equal(np.sort(order), np.arange(size)):
            raise ValueError("The order must list each node once.")
        elimination = eliminate(graph_of(rows, columns, size), order)
    else:
        elimination = best_elimination(graph_of(rows, columns, size), coordinates)
    return Analysis(rows.astype(np.uint32), columns.astype(np.uint32), elimination)


def _is_dense(entries: int, size: int) -> bool:
    return size <= _SMALL or entries >= _MOSTLY_DENSE * size * (size + 1) / 2


def _check_pattern(rows: Array, columns: Array, size: int) -> None:
    """Compiled code trusts the pattern, so a wrong one must stop here."""
    if rows.ndim != 1 or rows.shape != columns.shape:
        raise ValueError("Rows and columns must be vectors of one length.")
    if len(rows) and not {rows.dtype.kind, columns.dtype.kind} <= {"i", "u"}:
        raise ValueError("Rows and columns must be integers.")
    low = np.minimum(rows, columns).astype(np.int64)
    high = np.maximum(rows, columns).astype(np.int64)
    if len(rows) and (low.min() < 0 or high.max() >= size):
        raise ValueError(f"Rows and columns must lie between 0 and {size - 1}.")
    keys = np.sort(low * size + high)
    if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
        entry = divmod(int(repeated[0]), size)
        raise ValueError(f"Entry {entry} is listed twice. List each once, in either triangle.")
    if len(missing := np.flatnonzero(np.bincount(low[low == high], minlength=size) == 0)):
        raise ValueError(f"Diagonal entry {missing[0]} is missing. List the whole diagonal.")
