"""What the means of adjacent cells show of the real surface.

A plane fitted to a cell's own readings would take correlated errors with it. The means on either
side give a slope that is nearly independent of those.
"""

from typing import Any, NamedTuple

import numpy as np

from fieldfit.alignment.neighbourhoods import Search
from fieldfit.arrays import Array
from fieldfit.geo.cells import Cells

FEWEST = 10  # cells
CLEARLY = 3.0  # standard errors
REMOVED = 0.999  # of a slope, so that an exact plane keeps a variance above 0


def adjacent(lattice: Cells, cells: Array) -> Array:
    """(axis, side, cell): where in `cells` those to the west, east, south and north are, or −1."""
    sides = lattice.size * np.eye(2)[:, None] * [[-1], [1]]
    wanted = lattice.numbers((lattice.centres(cells) + sides[:, :, None]).reshape(-1, 2))
    found = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
    return np.where(cells[found] == wanted, found, -1).reshape(2, 2, -1)


def slopes_of(search: Search, members: Any, residuals: Array, means: Array, beside: Array) -> Array:
    """(axis, cell): the slopes between cells, scaled by one regression to what holds within."""
    sides = np.append(means, np.nan)[beside]
    steps = np.array([means - sides[:, 0], sides[:, 1] - means])
    slopes = np.nansum(steps, axis=0) / np.isfinite(steps).sum(axis=0).clip(min=1)
    rises = tilt(search, members, slopes).rises
    scores = np.bincount(_rows(members), rises * residuals)
    spans = np.diff(sides, axis=1) ** 2 / 2
    if scores.sum() <= CLEARLY * np.linalg.norm(scores) or not np.nansum(spans):
        return np.zeros((2, len(means)))
    # Slow errors run on into the next cell, so a slope counts as far as the means are smooth.
    real = np.clip(1 - roughness(means, beside) / np.nanmean(spans), 0, REMOVED)
    return np.asarray(slopes * real * scores.sum() / (rises @ rises))


class Tilt(NamedTuple):
    rises: Array  # for each member of each cell, about the cell's mean
    offsets: Array  # each cell's mean less the value at its centre


def tilt(search: Search, members: Any, slopes: Array) -> Tilt:
    cells, counts = _rows(members), np.diff(members.indptr)
    rises = np.zeros(len(cells))
    for slope, points, centres in zip(slopes, search.points.T, search.centres.T, strict=True):
        rises += slope[cells] * (points[members.indices] - centres[cells])
    offsets = np.bincount(cells, rises, len(counts)) / counts.clip(min=1)
    return Tilt(rises - offsets[cells], offsets)


def _rows(members: Any) -> Array:
    return np.repeat(np.arange(members.shape[0]), np.diff(members.indptr))


def roughness(means: Array, beside: Array) -> float:
    """An upper limit for the error variance of the means, if their errors are independent.

    A second difference has six times that variance, and more from the surface. The rougher axis
    counts, since errors carry over from cell to cell along a pass.
    """
    limits = []
    for bends in np.append(means, np.nan)[beside].sum(axis=1) - 2 * means:
        if len(squares := bends[np.isfinite(bends)] ** 2 / 6) >= FEWEST:
            limits.append(squares.mean() * (1 + 2 / np.sqrt(len(squares))))
    return float(max(limits, default=np.inf))
