"""The local pivotal method (Grafström, Lundström and Schelin 2012).

Two neighbours compete for their joint probability, until one has 0 or 1 and leaves. Each contest
keeps both expectations and their sum. So the inclusion probabilities and the sample's size are
exact, and neighbours are seldom chosen together.
"""

import numpy as np

from fieldfit.arrays import Array, Indices, Vector
from fieldfit.compiled import Record, helper, inlined, kernel
from fieldfit.sample.prefetching import prefetch
from fieldfit.sample.splitting import pick
from fieldfit.sample.tree import (
    Tree,
    expect_search,
    find_neighbours,
    found_at_same_place,
    holds,
    new_tree,
    remove,
    was_found,
)

_ROUNDING = 1e-11  # a sum this near to 1 is 1
_BATCH = 32
_LONG_SEARCH = 12  # leaves


class Contest(Record):
    tree: Tree  # of the undecided points
    shares: Vector  # each slot's probability so far
    undecided: int
    pool: Indices  # its first `pooled` slots include all the undecided ones
    pooled: int
    queue: Indices  # its first `queued` slots are draws from the pool, not yet used
    queued: int = 0


def pivotal_rows(points: Array, shares: Array, mutual: bool, rng: np.random.Generator) -> Array:
    """The sorted rows of one sample, with inclusion probabilities `shares`."""
    chosen = shares >= 1
    rows = np.flatnonzero((shares > 0) & ~chosen)
    if count := len(rows):
        tree = new_tree(points if count == len(points) else points[rows], rng)
        rows = rows[tree.rows]
        contest = Contest(
            tree=tree,
            shares=shares[rows],
            undecided=count,
            pool=np.arange(count, dtype=np.uint32),
            pooled=count,
            queue=np.empty(_BATCH, np.uint32),
        )
        if mutual:
            _pair_mutual(contest, np.empty(count, np.uint32), rng)
        else:
            _pair_nearest(contest, rng)
        chosen[rows[contest.shares > 0.5]] = True  # the last may miss 0 or 1 by rounding
    return np.flatnonzero(chosen)


@kernel
def _pair_nearest(contest: Contest, rng: np.random.Generator) -> None:
    """LPM2: a random point meets its nearest neighbour."""
    tree = contest.tree
    while contest.undecided > 1:
        slot = _any_undecided(contest, rng)
        find_neighbours(tree, slot)
        if found_at_same_place(tree):
            _settle_place(contest, slot, rng)
        else:
            _compete(contest, slot, _any_found(tree, rng), rng)


@kernel
def _pair_mutual(contest: Contest, chain: Indices, rng: np.random.Generator) -> None:
    """LPM1: two points meet only if each is nearest to the other.

    Drawing points until one is in such a pair takes quadratic time where pairs are rare. A chain
    of nearest neighbours always ends in one. A pair stays mutual until it meets, so the order of
    the meetings matters only in how ties fall.
    """
    tree, length, floor = contest.tree, 0, 0
    while contest.undecided > 1:
        if length <= floor:
            chain[0], length, floor = _any_undecided(contest, rng), 1, 0
        slot = int(chain[length - 1])
        find_neighbours(tree, slot)
        if found_at_same_place(tree):
            _settle_place(contest, slot, rng)
            length -= 1
        elif length > 1 and was_found(tree, chain[length - 2]):
            _compete(contest, slot, int(chain[length - 2]), rng)
            length -= 2
        else:
            # An outlier's search reads a whole cluster, so the chain must not keep returning to it.
            floor = length if tree.scans > _LONG_SEARCH else floor
            chain[length] = _any_found(tree, rng)
            length += 1


@kernel
def _settle_place(contest: Contest, slot: int, rng: np.random.Generator) -> None:
    """All the points at one place meet in random pairs, which spares a search for each."""
    twins, count = contest.tree.found, contest.tree.ties + 1
    twins[count - 1] = slot
    while count > 1:
        first, count = _take(twins, count, rng), count - 1
        second, count = _take(twins, count, rng), count - 1
        _compete(contest, first, second, rng)
        for each in (first, second):
            twins[count] = each
            count += holds(contest.tree, each)


@kernel
def _compete(contest: Contest, first: int, second: int, rng: np.random.Generator) -> None:
    """The pivotal step of Deville and Tillé (1998). The winner takes as much as it can hold."""
    shares = contest.shares
    total = shares[first] + shares[second]
    high = 1.0 if total > 1 - _ROUNDING else total
    low = total - 1 if total > 1 + _ROUNDING else 0.0
    # This chance of winning keeps the first point's expectation.
    wins = rng.random() * (high - low) < shares[first] - low
    winner, loser = (first, second) if wins else (second, first)
    shares[winner], shares[loser] = high, low
    if high == 1:
        _decide(contest, winner)
    if low == 0:
        _decide(contest, loser)


@inlined
def _decide(contest: Contest, slot: int) -> None:
    remove(contest.tree, slot)
    contest.undecided -= 1


@helper
def _any_undecided(contest: Contest, rng: np.random.Generator) -> int:
    """A uniform draw from the pool, repeated until it is undecided."""
    while True:
        while not contest.queued:
            _draw_ahead(contest, rng)
        contest.queued -= 1
        slot = int(contest.queue[contest.queued])
        if holds(contest.tree, slot):
            return slot


@kernel
def _draw_ahead(contest: Contest, rng: np.random.Generator) -> None:
    """Random points miss the cache. Drawn in a batch, they wait for memory side by side."""
    tree, pool, queue = contest.tree, contest.pool, contest.queue
    if 3 * contest.pooled > 4 * contest.undecided:
        contest.pooled = _keep_undecided(tree, pool, contest.pooled)
    for i in range(len(queue)):
        queue[i] = pick(contest.pooled, rng)
    for i in range(len(queue)):
        queue[i] = pool[queue[i]]
    for slot in queue:
        expect_search(tree, slot)
        prefetch(contest.shares, slot)
    contest.queued = _keep_undecided(tree, queue, len(queue))


@helper
def _keep_undecided(tree: Tree, slots: Indices, count: int) -> int:
    kept = 0
    for i in range(count):
        slots[kept] = slots[i]
        kept += holds(tree, slots[i])
    return kept


@inlined
def _any_found(tree: Tree, rng: np.random.Generator) -> int:
    return int(tree.found[pick(tree.ties, rng) if tree.ties > 1 else 0])


@inlined
def _take(slots: Indices, count: int, rng: np.random.Generator) -> int:
    """A random one of the first `count` slots, which moves to the last of those places."""
    at = pick(count, rng)
    slots[at], slots[count - 1] = slots[count - 1], slots[at]
    return int(slots[count - 1])
