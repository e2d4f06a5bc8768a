"""The pattern of a symmetric matrix, as a graph."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, indices
from fieldfit.compiled import Record


class Graph(Record):
    """Node i is linked to `neighbours[starts[i] : starts[i + 1]]`, which include itself."""

    starts: Integers
    neighbours: Indices


def graph_of(rows: Array, columns: Array, size: int) -> Graph:
    """The graph of the entries of one triangle. Repeated entries count once."""
    from scipy import sparse

    triangle = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (size, size))
    return _from_matrix(triangle + triangle.T)


def subgraph(graph: Graph, nodes: Array) -> Graph:
    """The links among some nodes, given in rising order, which are numbered afresh."""
    if len(nodes) == len(graph.starts) - 1:
        return graph
    from scipy import sparse

    links = np.ones(len(graph.neighbours), bool)
    matrix = sparse.csr_array((links, graph.neighbours, graph.starts))
    return _from_matrix(matrix[nodes][:, nodes])


def _from_matrix(matrix: Any) -> Graph:
    return Graph(starts=matrix.indptr.astype(np.int64), neighbours=indices(matrix.indices))
