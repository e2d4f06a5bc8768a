"""Dropping a boundary's finest detail, without leaving out any point."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.outlines import ON_THE_LINE, Outline, lengths, outside
from fieldfit.geo.triangles import as_complex

TRIES = 6


def essential(rounded: Outline, exact: Outline, points: Array, shortest: float) -> Array:
    """Which of an outline's points to keep, so that few edges are short and no point is left out.

    The choice rests on the rounded outline, which is the same in any unit.
    """
    for _ in range(TRIES):
        if lengths(rounded.segments()).min() >= shortest:
            break
        kept = _restored(rounded, exact, points, _simplified(rounded, points, shortest))
        if kept.any() and rounded.take(kept).polygon().is_valid:
            return kept
        shortest /= 2
    moves = (np.diff(as_complex(rounded.points)) != 0) | (np.diff(rounded.ring) != 0)
    return np.append(True, moves)


def _simplified(outline: Outline, points: Array, shortest: float) -> Array:
    import shapely

    kept = np.zeros(len(outline.ring), bool)
    shells = np.diff(outline.part, prepend=-1) != 0
    bounds = np.flatnonzero(outline.ring_ends()).reshape(-1, 2)
    for (first, last), is_shell in zip(bounds, shells, strict=True):
        ring = outline.points[first : last + 1]
        is_speck = np.hypot(*np.ptp(ring, axis=0)) < shortest
        if is_shell:  # an islet without a point goes, and so do the holes that follow it
            in_islet = is_speck and len(outside(shapely.polygons(ring), points)) == len(points)
        if not (in_islet or (is_speck and not is_shell)):
            kept[first + _ring_corners(ring, shortest)] = True
    return kept


def _ring_corners(ring: Array, shortest: float) -> Array:
    """Douglas and Peucker's choice and the ends of long edges, less those that crowd another."""
    import shapely

    places = as_complex(ring)
    simple = shapely.simplify(shapely.linestrings(ring), shortest / 2, preserve_topology=False)
    chosen = np.isin(places, as_complex(shapely.get_coordinates(simple)))
    long = np.abs(np.diff(places)) >= shortest
    chosen[1:-1] |= long[:-1] & long[1:]
    corners = [0]
    for candidate in np.flatnonzero(chosen[:-1]):
        if np.abs(places[candidate] - places[[corners[-1], 0]]).min() >= shortest:
            corners.append(int(candidate))
    if len(corners) >= 3:
        return np.array([*corners, len(ring) - 1])
    return _ring_corners(ring, shortest / 2) if shortest > ON_THE_LINE else np.arange(len(ring))


def _restored(rounded: Outline, exact: Outline, points: Array, kept: Array) -> Array:
    """Put corners back, the farthest from its shortcut first, wherever a point was cut off."""
    import shapely

    while kept.any():
        corners, simple = np.flatnonzero(kept), exact.take(kept)
        shortcuts = simple.segments()
        margin = ON_THE_LINE * min(lengths(shortcuts).min(), 1)  # small triangles forgive less
        if not len(lost := outside(simple.polygon(), points, margin)):
            break
        starts = np.flatnonzero(np.diff(exact.ring[kept]) == 0)
        skipping = np.diff(corners)[starts] > 1
        tree = shapely.STRtree(shapely.linestrings(shortcuts[skipping]))
        nearest = np.unique(tree.query_nearest(shapely.points(points[lost]))[1])
        for span in starts[skipping][nearest]:
            stretch = as_complex(rounded.points[corners[span] : corners[span + 1] + 1])
            heights = ((stretch[1:-1] - stretch[0]) * np.conj(stretch[-1] - stretch[0])).imag
            kept[corners[span] + 1 + np.abs(heights).argmax()] = True
        if kept.sum() == len(corners):
            return np.zeros_like(kept)
    return kept
