"""Choosing the order of elimination, so that L stays sparse."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.linalg.dissection import nested_dissection
from fieldfit.linalg.elimination import Elimination, eliminate
from fieldfit.linalg.graph import Graph, subgraph
from fieldfit.linalg.minimum_degree import minimum_degree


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
