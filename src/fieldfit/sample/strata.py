"""Partitions: cut the map into compact strata of one row for each part, and deal each out."""

import numpy as np

from fieldfit.arrays import Array, Indices, Integers, Matrix
from fieldfit.compiled import helper, kernel
from fieldfit.sample.splitting import pick, split

_DEEPEST = 64  # each cut halves the number of strata


def dealt_labels(points: Array, parts: int, rng: np.random.Generator) -> Array:
    """A part for each point. The points are reordered in place, which saves a copy."""
    rows, labels = np.arange(len(points), dtype=np.uint32), np.empty(len(points), np.int64)
    _deal(points, rows, np.arange(parts), np.empty(_DEEPEST, np.int64), labels, rng)
    return labels


@kernel
def _deal(
    points: Matrix,
    rows: Indices,
    deck: Integers,
    stops: Integers,
    labels: Integers,
    rng: np.random.Generator,
) -> None:
    start, depth = 0, 0
    stops[0] = len(rows)
    while depth >= 0:
        stop = stops[depth]
        if stop - start > len(deck):
            depth += 1
            stops[depth] = start + _first_share(stop - start, len(deck), rng)
            split(points, rows, start, stops[depth], stop, rng)
            continue
        for i in range(stop - start):  # Fisher and Yates's shuffle
            other = i + pick(len(deck) - i, rng)
            deck[i], deck[other] = deck[other], deck[i]
            labels[rows[start + i]] = deck[i]
        start, depth = stop, depth - 1


@helper
def _first_share(count: int, parts: int, rng: np.random.Generator) -> int:
    """The rows in half of the strata. An odd stratum, and the short one, go to a random side."""
    strata = (count + parts - 1) // parts
    first = (strata + pick(2, rng)) // 2
    lacking = strata * parts - count if pick(strata, rng) < first else 0
    return first * parts - lacking
