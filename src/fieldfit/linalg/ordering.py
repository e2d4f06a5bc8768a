"""Choosing the order of elimination, so that L stays sparse."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.linalg.dissection import nested_dissection
from fieldfit.linalg.elimination import Elimination, eliminate, inverse_of
from fieldfit.linalg.graph import Graph, subgraph


def best_elimination(graph: Graph, coordinates: Array | None) -> Elimination:
    """Dense nodes go last. The others are dissected if they have positions.

    Nodes without a position follow the dissected ones. That suits a few coefficients but not
    a random effect of many levels, so then minimum degree is tried as well.
    """
    degrees = np.diff(graph.starts)
    root_size = np.sqrt(len(degrees))
    sparse = degrees <= 10 * root_size
    placed = np.zeros_like(sparse)
    orders = []
    if coordinates is not None and coordinates.shape[1] > 0:
        placed = sparse & np.isfinite(coordinates).all(axis=1)
        if placed.any():
            nodes = np.flatnonzero(placed)
            dissected = nodes[nested_dissection(subgraph(graph, nodes), coordinates[nodes])]
            orders.append(np.r_[dissected, _by_degree(degrees, sparse & ~placed)])
    if not orders or np.count_nonzero(sparse & ~placed) > root_size:
        nodes = np.flatnonzero(sparse)
        orders.append(nodes[minimum_degree(subgraph(graph, nodes))])
    last = _by_degree(degrees, ~sparse)
    candidates = [eliminate(graph, np.r_[order, last]) for order in orders]
    return min(candidates, key=lambda candidate: candidate.flops)


def _by_degree(degrees: Array, chosen: Array) -> Array:
    return np.flatnonzero(chosen)[np.argsort(degrees[chosen], kind="stable")]


def minimum_degree(graph: Graph) -> Array:
    """The nodes in SuperLU's multiple minimum degree order.

    SciPy offers it only as part of a factorisation. An incomplete one that drops every entry
    off the diagonal costs next to nothing.
    """
    nodes = np.arange(len(graph.starts) - 1)
    if len(graph.neighbours) == len(nodes):
        return nodes
    from scipy.sparse import csc_array, linalg

    values = np.where(graph.neighbours == np.repeat(nodes, np.diff(graph.starts)), 1, 1e-12)
    incomplete = linalg.spilu(
        csc_array((values, graph.neighbours.astype(np.intc), graph.starts.astype(np.intc))),
        drop_tol=0.5,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True, "Equil": False},
    )
    return inverse_of(incomplete.perm_c)
