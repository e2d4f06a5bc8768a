"""Where everything is stored: the columns of L, grouped into dense blocks.

A supernode is a run of `width` columns that share `depth` rows below their diagonal block. Its
*panel* holds those columns, (width + depth) × width. Its *update*, depth × depth, holds what it
and its descendants subtract from later columns. Side by side they make its *front*. Both are
stored by columns, padded to whole `LANES`, and only their lower triangles mean anything.
"""

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, indices
from fieldfit.compiled import Record, kernel
from fieldfit.linalg.elimination import Elimination, inverse_of
from fieldfit.linalg.graph import Graph, graph_of
from fieldfit.linalg.pointers import LANES


class Supernodes(Record):
    """The arrays from `first` to `eldest` have an item per supernode, in postorder."""

    order: Indices  # the node of each column
    slots: Integers  # where each entry of A lies among the panels
    first: Integers  # first column
    widths: Integers
    depths: Integers
    parents: Integers  # -1 for a root, which has no depth
    panel_starts: Integers
    panel_strides: Integers
    update_starts: Integers
    update_strides: Integers
    row_starts: Integers  # start in `rows` and `places`
    eldest: Integers  # first child, or -1
    rows: Indices  # rows below each diagonal block, rising
    places: Indices  # the same rows' places in the parent's front
    panel_space: int
    update_space: int


def padded(length: Array) -> Array:
    return np.asarray(length + -length % LANES)


def one_supernode(rows: Array, columns: Array, size: int) -> Supernodes:
    """The layout of a dense matrix."""
    stride, count = int(padded(np.array(size))), min(size, 1)
    zero, none = np.zeros(count, np.int64), np.full(count, -1)
    return Supernodes(
        order=indices(np.arange(size)),
        slots=np.minimum(rows, columns).astype(np.int64) * stride + np.maximum(rows, columns),
        first=zero,
        widths=zero + size,
        depths=zero,
        parents=none,
        panel_starts=zero,
        panel_strides=zero + stride,
        update_starts=zero,
        update_strides=zero,
        row_starts=zero,
        eldest=none,
        rows=indices([]),
        places=indices([]),
        panel_space=size * stride,
        update_space=0,
    )


def find_supernodes(rows: Array, columns: Array, elimination: Elimination) -> Supernodes:
    """The layout of a sparse matrix."""
    tree = _Tree(elimination)
    below = tree.rows_below(graph_of(rows, columns, len(elimination.order)))
    holders = np.repeat(np.arange(len(tree.first)), tree.depths)
    keys = tree.key(holders, below)
    strides = np.where(tree.lone, 1 + tree.depths, padded(tree.widths + tree.depths))
    panel_starts = _starts(padded(strides * tree.widths))
    update_starts, update_space = _stack_updates(tree)

    ends = tree.columns[rows], tree.columns[columns]
    row, column = np.maximum(*ends), np.minimum(*ends)
    owner = tree.owners[column]
    column_starts = panel_starts[owner] + (column - tree.first[owner]) * strides[owner]
    return Supernodes(
        order=indices(elimination.order),
        slots=column_starts + tree.place_in_front(owner, row, keys),
        first=tree.first,
        widths=tree.widths,
        depths=tree.depths,
        parents=tree.parents,
        panel_starts=panel_starts,
        panel_strides=strides,
        update_starts=update_starts,
        update_strides=padded(tree.depths),
        row_starts=tree.row_starts,
        eldest=tree.eldest,
        rows=below,
        places=indices(tree.place_in_front(tree.parents[holders], below, keys)),
        panel_space=int(panel_starts[-1]),
        update_space=update_space,
    )


class _Tree:
    """The elimination tree, with runs of columns merged into supernodes."""

    def __init__(self, elimination: Elimination) -> None:
        self.order, self.columns = elimination.order, inverse_of(elimination.order)
        self.owners = np.empty(len(self.order), np.int64)
        _merge_columns(elimination.parents, elimination.counts, self.owners)
        self.widths = np.bincount(self.owners)
        self.first = _starts(self.widths)[:-1]
        last = self.first + self.widths - 1
        self.depths = elimination.counts[last] - 1
        self.row_starts = _starts(self.depths)
        self.parents = np.append(self.owners, -1)[elimination.parents[last]]
        parents, eldest = np.unique(self.parents, return_index=True)
        self.eldest = np.full(len(last), -1)
        self.eldest[parents[1:]] = eldest[1:]
        self.lone = (self.widths == 1) & (self.eldest < 0)

    def rows_below(self, graph: Graph) -> Array:
        rows = np.empty(self.row_starts[-1], np.uint32)
        owner_of_node = self.owners[self.columns]
        ends, latest = self.row_starts.copy(), np.full(len(self.first), -1)
        _list_rows(graph, self.order, owner_of_node, self.parents, rows, ends, latest)
        return rows

    def key(self, supernodes: Array, rows: Array) -> Array:
        """A number that sorts by supernode, then by row."""
        return np.asarray(supernodes * len(self.order) + rows)

    def place_in_front(self, supernodes: Array, rows: Array, keys: Array) -> Array:
        """Where each row lies in its supernode's front, given the keys of `rows_below`."""
        rank = np.searchsorted(keys, self.key(supernodes, rows)) - self.row_starts[supernodes]
        return np.asarray(np.minimum(rows - self.first[supernodes], self.widths[supernodes] + rank))


def _starts(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)])


def _stack_updates(tree: _Tree) -> tuple[Array, int]:
    """Each update's start in one workspace, and the size of that workspace.

    An update is needed from when the eldest child is added into it until it is added into its
    own parent. With alternate generations on two stacks, none ever has to be moved.
    """
    lengths = padded(tree.depths) * tree.depths
    starts, stacks = np.zeros((2, len(lengths)), np.int64)
    _push_and_pop(tree.parents, tree.eldest, lengths, stacks, starts, np.zeros(2, np.int64))
    lower, upper = ((starts + lengths)[stacks == stack].max(initial=0) for stack in (0, 1))
    return starts + stacks * lower, int(lower + upper)


@kernel
def _merge_columns(parents: Integers, counts: Integers, owners: Integers) -> None:
    """Join each column to its child's supernode, if few zeros must be stored to do so."""
    supernode, width, nonzeros = -1, 0, 0
    for column in range(len(parents)):
        width += 1
        nonzeros += counts[column]
        stored = width * (counts[column] - 1) + width * (width + 1) // 2
        allowance = 0.8 if width <= 4 else 0.5 if width <= 16 else 0.1 if width <= 48 else 0.05
        if column == 0 or parents[column - 1] != column or nonzeros < (1 - allowance) * stored:
            supernode, width, nonzeros = supernode + 1, 1, counts[column]
        owners[column] = supernode


@kernel
def _list_rows(
    graph: Graph,
    order: Integers,
    owner_of_node: Integers,
    parents: Integers,
    rows: Indices,
    ends: Integers,
    latest: Integers,
) -> None:
    """Append each row to the supernodes on the paths from its entries to its diagonal."""
    starts, neighbours = graph.starts, graph.neighbours
    for row in range(len(order)):
        node = order[row]
        for link in range(starts[node], starts[node + 1]):
            supernode = owner_of_node[neighbours[link]]
            while supernode < owner_of_node[node] and latest[supernode] != row:
                latest[supernode] = row
                rows[ends[supernode]] = row
                ends[supernode] += 1
                supernode = parents[supernode]


@kernel
def _push_and_pop(
    parents: Integers,
    eldest: Integers,
    lengths: Integers,
    stacks: Integers,
    starts: Integers,
    tops: Integers,
) -> None:
    """Walk from the roots down, which meets the updates' lifetimes in reverse."""
    for supernode in range(len(parents) - 1, -1, -1):
        parent = parents[supernode]
        stack = stacks[supernode] = 0 if parent < 0 else 1 - stacks[parent]
        starts[supernode] = tops[stack]
        if eldest[supernode] >= 0:
            tops[stack] += lengths[supernode]
        if parent >= 0 and eldest[parent] == supernode:
            tops[1 - stack] = starts[parent]
