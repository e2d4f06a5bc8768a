"""What an ordering will cost: its elimination tree, and the length of each column of L.

The time and memory taken here grow with the entries of A, however large L would be.
"""

from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array, Integers
from fieldfit.compiled import kernel
from fieldfit.linalg.graph import Graph


@dataclass(frozen=True, eq=False)
class Elimination:
    """Column j of L belongs to node `order[j]` and has `counts[j]` entries.

    `parents[j]` is the row of its first entry below the diagonal, or -1. The columns are in
    postorder: each comes straight after its descendants.
    """

    order: Integers
    parents: Integers
    counts: Integers

    @property
    def flops(self) -> float:
        return float(np.square(self.counts, dtype=float).sum())


def eliminate(graph: Graph, order: Array) -> Elimination:
    """Rearrange an ordering into postorder, which leaves its fill unchanged, and count."""
    size = len(order)
    order = order.astype(np.int64)
    parents, places, counts = np.full(size, -1), np.empty(size, np.int64), np.zeros(size, np.int64)
    _find_parents(graph, order, inverse_of(order), parents, np.full(size, -1))
    _place_in_postorder(parents, places, np.ones(size, np.int64))
    postorder = inverse_of(places)
    order, parents = order[postorder], np.append(places, -1)[parents[postorder]]
    _count(graph, order, inverse_of(order), parents, counts, np.arange(size), np.full(size, -1))
    return Elimination(order, parents, counts)


def eliminate_densely(size: int) -> Elimination:
    """The natural order, with every entry of L kept."""
    order = np.arange(size)
    return Elimination(order, np.where(order + 1 < size, order + 1, -1), size - order)


def inverse_of(permutation: Array) -> Array:
    inverse = np.empty(len(permutation), np.int64)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


@kernel
def _find_parents(
    graph: Graph, order: Integers, places: Integers, parents: Integers, ancestors: Integers
) -> None:
    """Liu's algorithm: each row adopts the roots above its entries, shortening their paths."""
    starts, neighbours = graph.starts, graph.neighbours
    for row in range(len(order)):
        for link in range(starts[order[row]], starts[order[row] + 1]):
            column = places[neighbours[link]]
            while 0 <= column < row:
                above = ancestors[column]
                ancestors[column] = row
                if above < 0:
                    parents[column] = row
                column = above


@kernel
def _place_in_postorder(parents: Integers, places: Integers, room: Integers) -> None:
    """Give each subtree a run of places, with its root last.

    `room` starts as ones, then holds each subtree's size, then the end of its unclaimed places.
    """
    for column in range(len(parents)):
        if parents[column] >= 0:
            room[parents[column]] += room[column]
    unclaimed = len(parents)
    for column in range(len(parents) - 1, -1, -1):
        parent = parents[column]
        if parent < 0:
            end = unclaimed
            unclaimed -= room[column]
        else:
            end = room[parent]
            room[parent] -= room[column]
        places[column] = room[column] = end - 1


@kernel
def _count(
    graph: Graph,
    order: Integers,
    places: Integers,
    parents: Integers,
    counts: Integers,
    ancestors: Integers,
    previous: Integers,
) -> None:
    """Count each column's entries by the method of Gilbert, Ng and Peyton.

    A row of L is the union of the tree's paths from that row's entries in A to its diagonal.
    Each entry adds one to the columns above it, and takes one off from where its path meets
    that of the row's previous entry.
    """
    starts, neighbours = graph.starts, graph.neighbours
    for column in range(len(order)):
        for link in range(starts[order[column]], starts[order[column] + 1]):
            row = places[neighbours[link]]
            if row < column:
                continue
            counts[column] += 1
            meeting = previous[row]
            previous[row] = column
            if meeting >= 0:
                while ancestors[meeting] != meeting:
                    ancestors[meeting] = ancestors[ancestors[meeting]]
                    meeting = ancestors[meeting]
                counts[meeting] -= 1
        if parents[column] >= 0:
            ancestors[column] = parents[column]
            counts[parents[column]] += counts[column] - 1
