"""The raster whose pixels are centred on given points, if there is one."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.cells import MAX_CELLS
from fieldfit.io.geotiff import Layout

OFF_CENTRE = 0.02  # of a pixel, which allows for rounded coordinates
SAME = 1e-7, 1e-5, 1e-4  # of the points' span; the wider ones suit points that were in degrees
FILLED = 0.02


def layout_of(points: Array, cell: Any = None) -> Layout | None:
    """`cell` is the side, or the two sides, that the points are said to have."""
    if cell is not None and (layout := _centred(points, np.broadcast_to(cell, 2))):
        return layout
    gaps = [np.diff(np.unique(axis)) for axis in points.T]
    for same in SAME:
        steps = np.array([_step(each, same) for each in gaps])
        layout = _centred(points, np.where(steps > 0, steps, steps.max())) if steps.any() else None
        if layout and _is_grid(layout, points):
            return layout
    return None


def _step(gaps: Array, same: float) -> float:
    span = gaps.sum()
    if not len(gaps := gaps[gaps > same * span]):
        return 0.0
    single = gaps[gaps < 1.5 * gaps.min()].mean()
    return float(span / np.round(gaps / single).sum())


def _centred(points: Array, steps: Array) -> Layout | None:
    low, high = points.min(axis=0), points.max(axis=0)
    counts, shares = np.round((high - low) / steps) + 1, (points - low) / steps
    if counts.prod() > MAX_CELLS or np.abs(shares - np.round(shares)).max() > OFF_CENTRE:
        return None
    corner = low[0] - steps[0] / 2, high[1] + steps[1] / 2
    west, north, x_step, y_step = map(float, (*corner, *steps))
    return Layout(west, north, x_step, y_step, int(counts[0]), int(counts[1]))


def _is_grid(layout: Layout, points: Array) -> bool:
    """Scattered points in whole metres lie on a lattice too, but hardly ever side by side."""
    pixels = np.unique(layout.pixels(points))
    beside = np.isin(pixels + 1, pixels) | np.isin(pixels + layout.columns, pixels)
    filled = len(pixels) >= FILLED * layout.columns * layout.rows
    return bool(beside.mean() >= 0.5 or (filled and beside.any()))
