"""Z A⁻¹ Z′ for a sparse Z, as B′B with B = L⁻¹ P Z′.

A column of B is zero but on the paths from that row's entries to the root of the elimination tree.
With the rows in the order of their first entries, each supernode sees only a short span of them.
"""

import numpy as np
from scipy import sparse

from fieldfit.arrays import Array, Integers, Matrix
from fieldfit.compiled import kernel, vectors
from fieldfit.linalg.analysis import Analysis
from fieldfit.linalg.blas import LOWER, PLAIN, syrk
from fieldfit.linalg.elimination import inverse_of
from fieldfit.linalg.factor import Factor, require_factorised
from fieldfit.linalg.pointers import at
from fieldfit.linalg.solving import forward_node
from fieldfit.linalg.supernodes import Supernodes


class InverseProducts:
    """For one Z, and any factor of one analysis."""

    def __init__(self, analysis: Analysis, matrix: sparse.csr_array) -> None:
        supernodes, entries, count = analysis.supernodes, matrix.tocoo(), matrix.shape[0]
        entries.sum_duplicates()
        lines, firsts = inverse_of(supernodes.order)[entries.col], np.full(count, analysis.size)
        np.minimum.at(firsts, entries.row, lines)
        self._places = np.argsort(np.argsort(firsts))
        self._entries, self._values = (lines, self._places[entries.row]), entries.data
        nodes = np.searchsorted(supernodes.first, lines, "right") - 1
        self._low, self._high = np.full((2, len(supernodes.first)), [[count], [0]])
        np.minimum.at(self._low, nodes, self._entries[1])
        np.maximum.at(self._high, nodes, self._entries[1] + 1)
        _widen_to_the_root(supernodes, self._low, self._high)
        self._x = np.zeros((analysis.size, count))
        self._work = np.empty((supernodes.depths.max(), count))

    def __call__(self, factor: Factor) -> Array:
        require_factorised(factor)
        self._x[self._entries], out = self._values, np.zeros((len(self._places),) * 2)
        _add_products(factor, self._low, self._high, self._x, self._work, out)
        return np.asarray((out + np.triu(out, 1).T)[self._places][:, self._places])


@kernel
def _widen_to_the_root(supernodes: Supernodes, low: Integers, high: Integers) -> None:
    for node in range(len(low)):
        parent = supernodes.parents[node]
        if parent >= 0:
            low[parent], high[parent] = min(low[parent], low[node]), max(high[parent], high[node])


@kernel
def _add_products(
    factor: Factor, low: Integers, high: Integers, x: Matrix, work: Matrix, out: Matrix
) -> None:
    """This leaves x at zero."""
    supernodes, step = factor.supernodes, x.shape[1]
    for node in range(len(low)):
        start, count = low[node], high[node] - low[node]
        if count > 0:
            forward_node(factor, node, at(x, start), step, count, at(work, 0))
            first, width = supernodes.first[node], supernodes.widths[node]
            own, corner = at(x, first * step + start), at(out, start * (step + 1))
            syrk(LOWER, PLAIN, count, width, 1.0, own, step, 1.0, corner, step)
            for line in range(first, first + width):
                vectors.fill(x[line, start : start + count], 0.0)
