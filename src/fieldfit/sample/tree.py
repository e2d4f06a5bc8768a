"""A k-d tree that finds all of a place's nearest points, and from which points can be removed.

Points are known by their *slot*, which is their position once the tree has reordered them. Node 1
is the root, node k has children 2k and 2k + 1, and each leaf holds `LEAF` consecutive slots.
"""

import math

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, Matrix
from fieldfit.compiled import Record, helper, inlined, kernel
from fieldfit.compiled.special import from_bits
from fieldfit.sample.prefetching import prefetch
from fieldfit.sample.splitting import bounds, split

LEAF = 16
_FAR = 1e300  # beyond any squared distance, but short of a removed point's
_EMPTY = int(np.float64(math.inf).view(np.int64))
_BLUR = 1 << 34  # squared distances are compared to 18 bits, or rounding would settle a grid's ties


class Tree(Record):
    points: Matrix  # (slot, 2); x is infinite in an empty slot
    rows: Indices  # the row in each slot
    boxes: Matrix  # (node, 4): west, east, south, north; west is infinite in an empty node
    leaves: int  # a power of two, which is also the first leaf's node
    pending: Indices  # the nodes that a search has yet to visit
    squares: Integers  # the bits of a leaf's squared distances, which sort as the numbers do
    found: Indices  # a search leaves the nearest slots here,
    ties: int = 0  # with their number
    reach: float = 0.0  # and their squared distance, rounded up
    scans: int = 0  # the leaves that it read


def new_tree(points: Array, rng: np.random.Generator) -> Tree:
    count = len(points)
    used = -(-count // LEAF)
    leaves = 1 << (used - 1).bit_length()
    slots = np.empty((used * LEAF, 2))
    slots[:count], slots[count:] = points, (math.inf, 0)
    tree = Tree(
        points=slots,
        rows=np.arange(count, dtype=np.uint32),
        boxes=np.full((2 * leaves, 4), math.inf),
        leaves=leaves,
        pending=np.empty(64, np.uint32),
        squares=np.empty(LEAF, np.int64),
        found=np.empty(count + 1, np.uint32),
    )
    _build(tree, rng)
    return tree


@kernel
def _build(tree: Tree, rng: np.random.Generator) -> None:
    count, boxes = len(tree.rows), tree.boxes
    for start in range(0, count, LEAF):
        # Cut each node that starts here, largest first: depth first stays in the cache.
        width = start & -start if start else tree.leaves * LEAF
        while width > LEAF:
            split(tree.points, tree.rows, start, start + width // 2, min(start + width, count), rng)
            width //= 2
        box = bounds(tree.points, start, min(start + LEAF, count))
        for side in range(4):
            boxes[tree.leaves + start // LEAF, side] = box[side]
    for node in range(tree.leaves - 1, 0, -1):
        first, second = 2 * node, 2 * node + (boxes[2 * node + 1, 0] < math.inf)
        for side in (0, 2):
            boxes[node, side] = min(boxes[first, side], boxes[second, side])
            boxes[node, side + 1] = max(boxes[first, side + 1], boxes[second, side + 1])


@inlined
def holds(tree: Tree, slot: int) -> bool:
    return bool(tree.points[slot, 0] < math.inf)


@kernel
def remove(tree: Tree, slot: int) -> None:
    tree.points[slot, 0] = math.inf
    left = 0
    for i in range(LEAF):
        left += holds(tree, slot // LEAF * LEAF + i)
    node = tree.leaves + slot // LEAF
    while node and not left:
        tree.boxes[node, 0] = math.inf
        left = tree.boxes[node ^ 1, 0] < math.inf
        node >>= 1


@kernel
def find_near(tree: Tree, x: float, y: float) -> None:
    """Find the points nearest to any place."""
    _begin(tree)
    _descend(tree, 1, x, y)


@kernel
def find_neighbours(tree: Tree, slot: int) -> None:
    """Find the other points nearest to one in the tree, climbing from its leaf only as needed."""
    x, y = tree.points[slot, 0], tree.points[slot, 1]
    tree.points[slot, 0] = math.inf  # so that it does not find itself
    _begin(tree)
    node = tree.leaves + slot // LEAF
    _scan(tree, node, x, y)
    while node > 1 and not _encloses(tree, node, x, y):
        if _gap(tree, node ^ 1, x, y) <= tree.reach:
            _descend(tree, node ^ 1, x, y)
        node >>= 1
    tree.points[slot, 0] = x


@inlined
def expect_search(tree: Tree, slot: int) -> None:
    """Start to fetch what `find_neighbours` will most likely read: two leaves, and some boxes."""
    pair = slot // (2 * LEAF)
    for item in range(0, 4 * LEAF + 1, 8):  # eight numbers to a cache line
        prefetch(tree.points, 4 * LEAF * pair + item)
    for height in range(4):
        siblings = (tree.leaves // 2 + pair) >> height
        prefetch(tree.boxes, 8 * siblings)
        prefetch(tree.boxes, 8 * siblings + 7)


@inlined
def found_at_same_place(tree: Tree) -> bool:
    return tree.reach < 1 / _FAR


@inlined
def was_found(tree: Tree, slot: int) -> bool:
    matches = 0
    for i in range(tree.ties):
        matches += tree.found[i] == slot
    return matches > 0


@inlined
def _begin(tree: Tree) -> None:
    tree.ties, tree.reach, tree.scans = 0, _FAR, 0


@helper
def _descend(tree: Tree, top: int, x: float, y: float) -> None:
    pending, depth = tree.pending, 1
    pending[0] = top
    while depth:
        depth -= 1
        node = int(pending[depth])
        gap = _gap(tree, node, x, y)
        while gap <= tree.reach and node < tree.leaves:
            first, second = _gap(tree, 2 * node, x, y), _gap(tree, 2 * node + 1, x, y)
            node, gap = 2 * node + (second < first), min(first, second)
            pending[depth] = node ^ 1
            depth += max(first, second) <= tree.reach
        if gap <= tree.reach:
            _scan(tree, node, x, y)


@inlined
def _scan(tree: Tree, leaf: int, x: float, y: float) -> None:
    """Two passes without branches: the least distance, then all that tie with it."""
    points, squares, found = tree.points, tree.squares, tree.found
    start, least = np.uint64((leaf - tree.leaves) * LEAF), _EMPTY
    for i in range(LEAF):
        at = start + np.uint64(i)
        squares[i] = np.float64((points[at, 0] - x) ** 2 + (points[at, 1] - y) ** 2).view(np.int64)
        least = min(least, squares[i])
    tree.scans += 1
    if from_bits(least) > tree.reach:
        return
    limit = ((least + _BLUR // 2) | (_BLUR - 1)) - _BLUR // 2
    ties = np.uint64(0 if from_bits(limit) < tree.reach else tree.ties)
    for i in range(LEAF):
        found[ties] = start + np.uint64(i)
        ties += np.uint64(squares[i] <= limit)
    tree.ties, tree.reach = int(ties), from_bits(limit)


@inlined
def _gap(tree: Tree, node: int, x: float, y: float) -> float:
    """The squared distance to a node's box."""
    boxes, at = tree.boxes, np.uint64(node)
    across = max(boxes[at, 0] - x, x - boxes[at, 1], 0.0)
    along = max(boxes[at, 2] - y, y - boxes[at, 3], 0.0)
    return float(across**2 + along**2)


@inlined
def _encloses(tree: Tree, node: int, x: float, y: float) -> bool:
    """Whether all within reach of a place inside a node's box is inside it too."""
    boxes, at = tree.boxes, np.uint64(node)
    margin = min(x - boxes[at, 0], boxes[at, 1] - x, y - boxes[at, 2], boxes[at, 3] - y)
    return bool(margin**2 > tree.reach)
