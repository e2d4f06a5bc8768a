"""Σ wᵢ wⱼ ρ(|sᵢ − sⱼ|) over all pairs of points in two groups, without visiting every pair.

Each group is halved again and again. Two halves that are small beside their distance count as two
points at their centroids (Barnes and Hut 1986), which errs by less than 0.5%.
"""

import math

import numpy as np
from scipy import spatial

from fieldfit.arrays import Array, Integers, Matrix, Vector, floats
from fieldfit.compiled import Record, helper, inlined, kernel
from fieldfit.geo.covariance import correlation, correlation_at, correlation_table

MOST_EXACT = 8_000  # points
OPENING = 0.15  # the sum of two radii, over their distance
LEAF = 6
NEGLIGIBLE, EXACTLY_NEGLIGIBLE = 1e-7, 1e-15  # correlations
_SAME_PLACE = 1e-24  # a squared distance, in ranges
DEEPEST = 200  # pairs that wait, for at most 2⁶⁰ points


class Forest(Record):
    """The first nodes are the groups. Points and nodes are rows of x, y and weight."""

    points: Matrix
    nodes: Matrix  # with their radius too
    starts: Integers
    ends: Integers
    children: Integers  # the first of two, or 0
    table: Matrix
    opening: float
    reach: float


def reach_of(nu: float, negligible: float) -> float:
    """The distance, in ranges, beyond which the correlation is negligible."""
    distances = np.geomspace(0.1, 400, 300)
    return float(distances[np.argmax(correlation(distances, 1.0, nu) < negligible)])


def pair_sums(
    points: Array, weights: Array, groups: Array, pairs: Array, range_: float, nu: float
) -> Array:
    """For each of `pairs` (pair, 2) of groups, which are numbered from 0 without a gap."""
    plane = np.zeros((len(points), 2))
    plane[:, : points.shape[1]] = (points - points.mean(axis=0)) / range_
    order = spatial.KDTree(plane, 2, compact_nodes=False).indices
    order = order[np.argsort(groups[order], kind="stable")]
    rows, is_exact = floats(np.c_[plane, weights][order]), len(points) <= MOST_EXACT
    forest = Forest(
        points=rows,
        **_nodes(rows, np.cumsum(np.bincount(groups))),
        table=correlation_table(nu),
        opening=0.0 if is_exact else OPENING,
        reach=reach_of(nu, EXACTLY_NEGLIGIBLE if is_exact else NEGLIGIBLE),
    )
    out, (first, second) = np.empty(len(pairs)), np.ascontiguousarray(pairs.T, np.int64)
    _sum_pairs(forest, first, second, np.empty(2 * DEEPEST, np.int64), out)
    return out


def _nodes(points: Array, ends: Array) -> dict[str, Array]:
    starts, levels, count = np.r_[0, ends[:-1]], [], 0
    while len(starts):
        count, split = count + len(starts), ends - starts > LEAF
        levels.append((starts, ends, np.where(split, count + 2 * np.cumsum(split) - 2, 0)))
        middles = (starts + ends)[split] // 2
        starts, ends = np.c_[starts[split], middles].ravel(), np.c_[middles, ends[split]].ravel()
    starts, ends, children = (
        np.concatenate(each, dtype=np.int64) for each in zip(*levels, strict=True)
    )
    _summarise(points, starts, ends, nodes := np.empty((count, 4)))
    return {"nodes": nodes, "starts": starts, "ends": ends, "children": children}


@kernel
def _summarise(points: Matrix, starts: Integers, ends: Integers, nodes: Matrix) -> None:
    for k in range(len(nodes)):
        x = y = weight = square = 0.0
        for i in range(starts[k], ends[k]):
            x += points[i, 2] * points[i, 0]
            y += points[i, 2] * points[i, 1]
            weight += points[i, 2]
        x, y = x / weight, y / weight
        for i in range(starts[k], ends[k]):
            square = max(square, (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2)
        nodes[k, 0], nodes[k, 1], nodes[k, 2], nodes[k, 3] = x, y, weight, math.sqrt(square)


@kernel
def _sum_pairs(
    forest: Forest, first: Integers, second: Integers, waiting: Integers, out: Vector
) -> None:
    for k in range(len(out)):
        waiting[0], waiting[1] = first[k], second[k]
        out[k] = _descend(forest, waiting)


@helper
def _descend(forest: Forest, waiting: Integers) -> float:
    """Within one group, each pair of different nodes is met once and counts twice."""
    nodes, children, total, top = forest.nodes, forest.children, 0.0, 2
    twice = 2.0 if waiting[0] == waiting[1] else 1.0
    while top:
        top -= 2
        a, b = waiting[top], waiting[top + 1]
        square = (nodes[a, 0] - nodes[b, 0]) ** 2 + (nodes[a, 1] - nodes[b, 1]) ** 2
        radii, times = nodes[a, 3] + nodes[b, 3], 1.0 if a == b else twice
        if square > (forest.reach + radii) ** 2:
            continue
        if radii**2 <= forest.opening**2 * square + _SAME_PLACE:
            total += times * nodes[a, 2] * nodes[b, 2] * _at_square(forest.table, square)
        elif children[a] == 0 and children[b] == 0:
            total += times * _directly(forest, a, b)
        else:
            if children[a] == 0 or (children[b] and nodes[b, 3] > nodes[a, 3]):
                a, b = b, a
            for part in range(3 if a == b else 2):
                waiting[top] = children[a] + (part > 0)
                waiting[top + 1] = children[a] + (part > 1) if a == b else b
                top += 2
    return total


@helper
def _directly(forest: Forest, a: int, b: int) -> float:
    points, table, total = forest.points, forest.table, 0.0
    for i in range(forest.starts[a], forest.ends[a]):
        for j in range(forest.starts[b], forest.ends[b]):
            square = (points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2
            total += points[i, 2] * points[j, 2] * _at_square(table, square)
    return total


@inlined
def _at_square(table: Matrix, square: float) -> float:
    return correlation_at(table, 0.5 * math.log(square)) if square > _SAME_PLACE else 1.0
