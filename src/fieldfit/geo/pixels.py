"""The raster whose pixels are centred on given points, if there is one."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.cells import MAX_CELLS
from fieldfit.io.geotiff import Layout

OFF_CENTRE = 0.02  # of a pixel, which allows for rounded coordinates
SAME = 1e-7  # of the points' span
FILLED = 0.02


def layout_of(points: Array, cell: Any = None) -> Layout | None:
    """`cell` is the side, or the two sides, that the points are said to have."""
    if cell is not None and (layout := _centred(points, np.broadcast_to(cell, 2))):
        return layout
    steps = np.array([_step(axis) for axis in points.T])
    if not steps.any():
        return None
    layout = _centred(points, np.where(steps > 0, steps, steps.max()))
    return layout if layout and _is_grid(layout, points) else None


def _step(values: Array) -> float:
    gaps = np.diff(np.unique(values))
    if not len(gaps := gaps[gaps > SAME * gaps.sum()]):
        return 0.0
    single = gaps[gaps < 1.5 * gaps.min()].mean()
    return float(np.ptp(values) / np.round(gaps / single).sum())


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
