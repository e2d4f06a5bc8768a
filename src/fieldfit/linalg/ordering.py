"""Choosing the order of elimination, so that L stays sparse."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.linalg.elimination import Elimination, eliminate, inverse_of
from fieldfit.linalg.graph import Graph, adjacency, subgraph


def best_elimination(graph: Graph, coordinates: Array | None) -> Elimination:
    degrees = np.diff(graph.starts)
    dense = degrees > 10 * np.sqrt(len(degrees))
    return eliminate(graph, np.r_[_minimum_degree(graph, ~dense), np.flatnonzero(dense)])


def _minimum_degree(graph: Graph, chosen: Array) -> Array:
    """Order the chosen nodes by SuperLU's multiple minimum degree.

    SciPy offers it only as part of a factorisation. An incomplete one that drops every entry
    off the diagonal costs next to nothing.
    """
    nodes = np.flatnonzero(chosen)
    part = subgraph(graph, nodes)
    if len(part.neighbours) == len(nodes):
        return nodes
    from scipy.sparse import csc_array, linalg

    pattern = adjacency(part)
    values = np.where(
        part.neighbours == np.repeat(np.arange(len(nodes)), np.diff(part.starts)), 1, 1e-12
    )
    matrix = csc_array((values, pattern.indices.astype(np.intc), pattern.indptr.astype(np.intc)))
    incomplete = linalg.spilu(
        matrix,
        drop_tol=0.5,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True, "Equil": False},
    )
    return nodes[inverse_of(incomplete.perm_c)]
