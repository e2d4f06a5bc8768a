"""Geometric nested dissection: halve the nodes, order the halves first and their border last.

Each part is cut at its median in a few directions. The fewest nodes that cover a cut's links
separate its halves, and the direction with the smallest separator wins.
"""

import itertools

import numpy as np

from fieldfit.arrays import Array, IndexMatrix, Indices, Integers, indices
from fieldfit.compiled import Record, helper, kernel
from fieldfit.linalg.graph import Graph

_SMALLEST_PART = 16
_LEFT, _RIGHT, _SEPARATOR, _OUTSIDE = range(4)


class _Dissection(Record):
    graph: Graph
    orders: IndexMatrix  # the nodes along each direction; a part is one run of every row
    sides: Indices  # under the cut being tried
    best_sides: Indices
    border: Indices  # the left nodes that are linked to the right
    mates: Integers  # each node's partner across the cut, or -1
    reached_from: Indices
    visits: Integers  # the number of the search that last reached each node
    queue: Indices
    search: int = 0


def nested_dissection(graph: Graph, coordinates: Array) -> Array:
    """The nodes in an order of elimination, given finite coordinates of shape (size, d)."""
    size = len(coordinates)
    state = _Dissection(
        graph=graph,
        orders=indices(np.argsort(_projections(coordinates), axis=1, kind="stable")),
        sides=np.full(size, _OUTSIDE, np.uint32),
        best_sides=np.empty(size, np.uint32),
        border=np.empty(size, np.uint32),
        mates=np.full(size, -1),
        reached_from=np.empty(size, np.uint32),
        visits=np.zeros(size, np.int64),
        queue=np.empty(size, np.uint32),
    )
    parts = [(0, size)]
    while parts:
        start, stop = parts.pop()
        if stop - start > _SMALLEST_PART:
            middle, end = _split(state, start, stop)
            parts += [(start, middle), (middle, end)]
    return np.asarray(state.orders[0])


def _projections(coordinates: Array) -> Array:
    """Positions along each axis, and along both diagonals of each pair of axes."""
    axes = list(coordinates.T)
    diagonals = [x + sign * y for x, y in itertools.combinations(axes, 2) for sign in (1, -1)]
    return np.array(axes + diagonals)


@kernel
def _split(state: _Dissection, start: int, stop: int) -> tuple[int, int]:
    """Rearrange a part as left, right and separator. Return where the first two end."""
    orders, sides, best_sides = state.orders, state.sides, state.best_sides
    smallest = stop
    for direction in range(len(orders)):
        separator = _cut(state, direction, start, stop)
        if separator < smallest:
            smallest = separator
            for k in range(start, stop):
                best_sides[orders[0, k]] = sides[orders[0, k]]
    middle = start
    for k in range(start, stop):
        sides[orders[0, k]] = _OUTSIDE
        middle += best_sides[orders[0, k]] == _LEFT
    for direction in range(len(orders)):
        _group_by_side(state, direction, start, middle, stop - smallest, stop)
    return middle, stop - smallest


@helper
def _group_by_side(
    state: _Dissection, direction: int, left: int, right: int, separator: int, stop: int
) -> None:
    """Move each side's nodes to the place given for it, keeping their order."""
    orders, nodes, start = state.orders, state.queue, left
    for k in range(start, stop):
        nodes[k] = orders[direction, k]
    for k in range(start, stop):
        side = state.best_sides[nodes[k]]
        place = left if side == _LEFT else right if side == _RIGHT else separator
        orders[direction, place] = nodes[k]
        left += side == _LEFT
        right += side == _RIGHT
        separator += side == _SEPARATOR


@helper
def _cut(state: _Dissection, direction: int, start: int, stop: int) -> int:
    """Set the sides for a cut at the median, and return the size of its separator."""
    orders, sides, middle = state.orders, state.sides, (start + stop) // 2
    starts, neighbours = state.graph.starts, state.graph.neighbours
    for k in range(start, stop):
        sides[orders[direction, k]] = _LEFT if k < middle else _RIGHT
        state.mates[orders[direction, k]] = -1
    count = 0
    # Nearest to the cut comes last: far nodes have the fewest partners to choose from.
    for k in range(start, middle):
        node = orders[direction, k]
        for link in range(starts[node], starts[node + 1]):
            if sides[neighbours[link]] == _RIGHT:
                state.border[count] = node
                count += 1
                break
    return _cover(state, count)


@helper
def _cover(state: _Dissection, count: int) -> int:
    """Mark the fewest nodes that touch every cut link, and count them (König's theorem).

    The cover takes one node from each pair of a maximum matching: the right one if an
    alternating path reaches it from an unmatched left node, and otherwise the left one.
    """
    for k in range(count):
        _match(state, state.border[k])
    pairs = 0
    for k in range(count):
        mate = state.mates[state.border[k]]
        pairs += mate >= 0
        if mate >= 0 and state.sides[mate] != _SEPARATOR:
            state.sides[state.border[k]] = _SEPARATOR
    return pairs


@helper
def _match(state: _Dissection, root: int) -> None:
    """Give a left node a partner along an alternating path.

    If there is none, the right nodes that it reaches keep their partners whatever later searches
    do, so they join the separator at once.
    """
    starts, neighbours = state.graph.starts, state.graph.neighbours
    mates, visits, queue = state.mates, state.visits, state.queue
    state.search += 1
    queue[0], head, tail = root, 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for link in range(starts[node], starts[node + 1]):
            other = neighbours[link]
            if state.sides[other] != _RIGHT or visits[other] == state.search:
                continue
            visits[other], state.reached_from[other] = state.search, node
            if mates[other] < 0:
                _swap_partners(state, other)
                return
            queue[tail] = mates[other]
            tail += 1
    for k in range(1, tail):
        state.sides[mates[queue[k]]] = _SEPARATOR


@helper
def _swap_partners(state: _Dissection, right: int) -> None:
    """Walk back from an unmatched right node, pairing each with the node that reached it."""
    while right >= 0:
        left = state.reached_from[right]
        former = state.mates[left]
        state.mates[left], state.mates[right] = right, left
        right = former
