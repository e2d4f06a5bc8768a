"""Which places count as one, and which lie nearest to each other. Places are (place, axis)."""

import math

import numpy as np
from scipy import spatial

from fieldfit.arrays import Array

_STEPS = 2**24  # of the lattice, along the longer side of the bounding box


def without_twins(points: Array, tolerance: float) -> Array:
    """Some of the points, in their order, so that every point is within `tolerance` of one."""
    kept, rest = np.zeros(len(points), bool), np.arange(len(points))
    while len(rest):
        pairs = spatial.KDTree(points[rest]).query_pairs(tolerance, output_type="ndarray")
        kept[np.delete(rest, pairs[:, 1])] = True
        rest = rest[~kept[rest]]
        if len(rest):  # a twin's twin may be too far from the one that was kept
            rest = rest[spatial.KDTree(points[kept]).query(points[rest])[0] > tolerance]
    return np.asarray(points[kept])


def on_lattice(points: Array, frame: Array) -> Array:
    """Whole-number coordinates, within the bounding box of `frame`.

    A regular survey is full of equal distances. On the lattice such ties fall the same way in any
    unit and from any origin, where rounding would otherwise decide them.
    """
    return np.asarray(
        np.round((points - frame.min(axis=0)) * (_STEPS / np.ptp(frame, axis=0).max()))
    )


def coarse_to_fine(points: Array) -> Array:
    """An order of the places: the most central in each empty square, in ever smaller squares."""
    lattice = on_lattice(points, points)
    rest, order = np.lexsort(lattice.T), np.zeros(0, np.intp)
    for side in _STEPS >> np.arange(int(math.log2(_STEPS))):
        corner, within = np.divmod(np.minimum(lattice, _STEPS - 1), side)
        square = corner @ _STEPS ** np.arange(points.shape[1])
        free = rest[~np.isin(square[rest], square[order])]
        free = free[np.argsort(((within[free] - side / 2) ** 2).sum(axis=1), kind="stable")]
        chosen = free[np.unique(square[free], return_index=True)[1]]
        order, rest = np.r_[order, chosen], rest[~np.isin(rest, chosen)]
        if not len(rest):
            break
    return np.asarray(np.r_[order, rest])


def earlier_neighbours(points: Array, count: int) -> Array:
    """(place, count): the nearest places that come before each, and −1 where there are too few."""
    found = np.maximum(np.arange(len(points))[:, None] - np.arange(count, 0, -1), -1)
    if points.shape[1] == 1 and (np.diff(points[:, 0]) > 0).all():
        return np.asarray(found)
    lattice, start = on_lattice(points, points), count + 1
    while start < len(points):  # the trees grow so slowly that most of each comes earlier
        stop = min(start + start // 2 + 1, len(points))
        found[start:stop] = _earlier(spatial.KDTree(lattice[:stop]), start, count)
        start = stop
    return np.asarray(found)


def _earlier(tree: spatial.KDTree, start: int, count: int) -> Array:
    found = np.empty((tree.n - start, count), np.intp)
    rest, asked = np.arange(start, tree.n), count
    while len(rest):
        asked = min(2 * asked, tree.n)
        near = tree.query(tree.data[rest], asked)[1]
        earlier = near < rest[:, None]
        done = earlier.sum(axis=1) >= count
        wanted = earlier & (earlier.cumsum(axis=1) <= count) & done[:, None]
        found[rest[done] - start] = near[wanted].reshape(-1, count)
        rest = rest[~done]
    return np.asarray(found)


class Nearest:
    """Finds the fitted places nearest to new ones."""

    def __init__(self, points: Array) -> None:
        self.box = np.array([points.min(axis=0), points.max(axis=0)])
        self.tree = spatial.KDTree(on_lattice(points, self.box))
        self.order = np.argsort(points[:, 0])
        self.along = points[self.order, 0]

    def to(self, new: Array, count: int) -> Array:
        """(new place, count). On a line, half lie on each side."""
        if new.shape[1] == 1:
            first = np.searchsorted(self.along, new[:, 0]) - count // 2
            first = np.clip(first, 0, len(self.along) - count)
            return np.asarray(self.order[first[:, None] + np.arange(count)])
        near = self.tree.query(on_lattice(new, self.box), count)[1]
        return np.reshape(near, (len(new), count))
