"""Approximate minimum degree ordering, after Amestoy, Davis and Duff.

Eliminating a node links all its neighbours. Instead of adding those links, the node becomes a
*clique* that lists its members. So each remaining node lists the cliques that it is in, then its
other neighbours, and the lists never need more room in all than they had at the start. Nodes
whose lists become equal follow one leader, whose weight counts them.

SuperLU's exact degrees, which SciPy offers, take far longer on crossed random effects.
"""

from typing import Any

import numpy as np

from fieldfit.arrays import Array, Indices, Integers
from fieldfit.compiled import Record, helper, kernel
from fieldfit.linalg.graph import Graph
from fieldfit.linalg.pointers import at

# Nodes read from the pool are widened, so that each helper is compiled for one type.
_Node = int | np.int64


class _Quotient(Record):
    """The graph that remains. Apart from `pool`, arrays have an item per node."""

    pool: Indices  # all the lists
    used: int
    starts: Integers
    lengths: Integers  # 0 for a follower, and for a clique that a later one contains
    clique_counts: Integers
    weights: Integers  # 0 for a follower or a clique
    degrees: Integers  # a bound on the weight of a node's neighbours; the weight of a clique
    leaders: Integers
    ranks: Integers  # for a pivot, the weight that remained when it was chosen
    remaining: int
    # The nodes of each degree form a doubly linked chain, which ends at -1.
    first_of_degree: Integers
    following: Integers
    preceding: Integers
    lowest: int = 0
    # What one elimination needs. Its members, being out of their chains, are chained by hash.
    met_by: Integers  # the last pivot whose clique held this node, or overlapped this clique
    outside: Integers  # the weight of a clique's members that are not in the pivot's
    hashes: Integers
    first_of_hash: Integers
    listed_by: Integers  # the last comparison whose leader listed this node or clique
    comparison: int = 0


def minimum_degree(graph: Graph) -> Array:
    """The nodes in an order of elimination."""
    size = len(graph.starts) - 1
    if len(graph.neighbours) == size:
        return np.arange(size)
    state = _new_quotient(graph, size)
    _chain_all(state)
    while state.remaining:
        _repack(state)
        _eliminate_while_room(state)
    leaders = state.leaders
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    return np.argsort(-state.ranks[leaders], kind="stable")


def _new_quotient(graph: Graph, size: int) -> _Quotient:
    lengths = np.diff(graph.starts)
    zeroed = ["clique_counts", "ranks", "outside", "hashes", "listed_by"]
    unset = ["first_of_degree", "following", "preceding", "met_by", "first_of_hash"]
    arrays: dict[str, Any] = {name: np.zeros(size, np.int64) for name in zeroed}
    arrays |= {name: np.full(size, -1) for name in unset}
    return _Quotient(
        pool=graph.neighbours,
        used=len(graph.neighbours),
        starts=graph.starts[:-1],
        lengths=lengths,
        weights=np.ones(size, np.int64),
        degrees=lengths - 1,
        leaders=np.arange(size),
        remaining=size,
        **arrays,
    )


def _repack(state: _Quotient) -> None:
    """Copy the lists into a new pool without gaps, with room for more cliques."""
    lengths, used = state.lengths, int(state.lengths.sum())
    starts = np.cumsum(lengths) - lengths
    pool = np.empty(used + len(state.pool) // 2 + len(lengths), np.uint32)
    pool[:used] = state.pool[np.repeat(state.starts - starts, lengths) + np.arange(used)]
    state.pool, state.starts, state.used = pool, starts, used


@kernel
def _chain_all(state: _Quotient) -> None:
    for node in range(len(state.degrees)):
        _chain(state, node)


@kernel
def _eliminate_while_room(state: _Quotient) -> None:
    while state.remaining > 0 and state.used + state.remaining <= len(state.pool):
        while state.first_of_degree[state.lowest] < 0:
            state.lowest += 1
        pivot = state.first_of_degree[state.lowest]
        _form_clique(state, pivot)
        members = at(state.pool, state.starts[pivot])
        _weigh_overlaps(state, pivot)
        for k in range(state.lengths[pivot]):
            _prune(state, np.int64(members[k]), pivot)
        for k in range(state.lengths[pivot]):
            _merge_equals(state, state.hashes[members[k]])
        _update_degrees(state, pivot)


@helper
def _chain(state: _Quotient, node: _Node) -> None:
    degree = state.degrees[node]
    first = state.first_of_degree[degree]
    state.preceding[node], state.following[node] = -1, first
    if first >= 0:
        state.preceding[first] = node
    state.first_of_degree[degree] = node
    state.lowest = min(state.lowest, degree)


@helper
def _unchain(state: _Quotient, node: _Node) -> None:
    before, after = state.preceding[node], state.following[node]
    if after >= 0:
        state.preceding[after] = before
    if before >= 0:
        state.following[before] = after
    else:
        state.first_of_degree[state.degrees[node]] = after


@helper
def _form_clique(state: _Quotient, pivot: int) -> None:
    """Replace the pivot's list by all its neighbours, and drop the cliques that it was in."""
    _unchain(state, pivot)
    state.ranks[pivot] = state.remaining
    state.remaining -= state.weights[pivot]
    state.weights[pivot] = state.degrees[pivot] = 0
    start, cliques = state.used, state.clique_counts[pivot]
    for k in range(cliques + 1):
        source = np.int64(state.pool[state.starts[pivot] + k]) if k < cliques else pivot
        items = at(state.pool, state.starts[source])
        for i in range(state.lengths[source]):
            node = np.int64(items[i])
            if state.weights[node] > 0 and state.met_by[node] != pivot:
                _unchain(state, node)
                state.met_by[node] = pivot
                state.degrees[pivot] += state.weights[node]
                state.pool[state.used] = node
                state.used += 1
        state.lengths[source] = 0
    state.starts[pivot], state.lengths[pivot] = start, state.used - start


@helper
def _weigh_overlaps(state: _Quotient, pivot: int) -> None:
    """Set `outside` for every clique that shares a member with the pivot's."""
    members, met_by, outside = at(state.pool, state.starts[pivot]), state.met_by, state.outside
    for k in range(state.lengths[pivot]):
        cliques, weight = at(state.pool, state.starts[members[k]]), state.weights[members[k]]
        for i in range(state.clique_counts[members[k]]):
            clique = cliques[i]
            if met_by[clique] != pivot:
                met_by[clique], outside[clique] = pivot, state.degrees[clique]
            outside[clique] -= weight


@helper
def _prune(state: _Quotient, node: _Node, pivot: int) -> None:
    """List the pivot's clique for a member, in place of all that it covers."""
    items, lengths, weights = at(state.pool, state.starts[node]), state.lengths, state.weights
    kept = degree = checksum = 0
    for i in range(state.clique_counts[node]):
        clique = items[i]
        if lengths[clique] > 0 and state.outside[clique] > 0:
            items[kept] = clique
            kept, degree, checksum = kept + 1, degree + state.outside[clique], checksum + clique
        else:
            lengths[clique] = 0
    cliques = kept
    for i in range(state.clique_counts[node], lengths[node]):
        other = items[i]
        if weights[other] > 0 and state.met_by[other] != pivot:
            items[kept] = other
            kept, degree, checksum = kept + 1, degree + weights[other], checksum + other
    if kept == 0:  # It has no neighbour that the pivot lacks, so it goes now at no cost.
        state.remaining -= weights[node]
        state.degrees[pivot] -= weights[node]
        state.leaders[node], weights[node], lengths[node] = pivot, 0, 0
        return
    items[kept] = items[cliques]
    items[cliques] = pivot
    state.clique_counts[node], lengths[node] = cliques + 1, kept + 1
    state.degrees[node] = min(state.degrees[node], degree)
    code = state.hashes[node] = checksum % len(lengths)
    state.following[node], state.first_of_hash[code] = state.first_of_hash[code], node


@helper
def _merge_equals(state: _Quotient, code: int) -> None:
    """Among the members with one hash, let those with equal lists follow the first of them."""
    leader, weights = state.first_of_hash[code], state.weights
    state.first_of_hash[code] = -1
    while leader >= 0 and state.following[leader] >= 0:
        if weights[leader] > 0:
            state.comparison += 1
            items = at(state.pool, state.starts[leader])
            for i in range(state.lengths[leader]):
                state.listed_by[items[i]] = state.comparison
            node = state.following[leader]
            while node >= 0:
                if state.lengths[node] == state.lengths[leader] and _all_listed(state, node):
                    weights[leader] += weights[node]
                    state.leaders[node], weights[node], state.lengths[node] = leader, 0, 0
                node = state.following[node]
        leader = state.following[leader]


@helper
def _all_listed(state: _Quotient, node: _Node) -> bool:
    items, count = at(state.pool, state.starts[node]), 0
    while count < state.lengths[node] and state.listed_by[items[count]] == state.comparison:
        count += 1
    return bool(count == state.lengths[node])


@helper
def _update_degrees(state: _Quotient, pivot: int) -> None:
    """Add the new clique to its members' degrees, and drop the followers from it."""
    members, kept = at(state.pool, state.starts[pivot]), 0
    for k in range(state.lengths[pivot]):
        node = np.int64(members[k])
        if state.weights[node] > 0:
            bound = min(state.degrees[node] + state.degrees[pivot], state.remaining)
            state.degrees[node] = bound - state.weights[node]
            _chain(state, node)
            members[kept] = node
            kept += 1
    state.lengths[pivot] = kept
