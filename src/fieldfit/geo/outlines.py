"""The rim of a mesh: a polygon's rings, and how they are cut into edges."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fieldfit.arrays import Array

ON_THE_LINE = 1e-7  # in edge lengths, and well inside what locating a point tolerates


class Outline(NamedTuple):
    """Closed rings, one after another. Each ends with a copy of its first point."""

    points: Array
    ring: Array  # for each point
    part: Array  # for each ring; a part's first ring is its shell

    def segments(self) -> Array:
        """(segment, end, axis)."""
        first = np.flatnonzero(np.diff(self.ring) == 0)
        return np.stack([self.points[first], self.points[first + 1]], axis=1)

    def polygon(self) -> Any:
        import shapely

        used, ring = np.unique(self.ring, return_inverse=True)
        part = np.unique(self.part[used], return_inverse=True)[1]
        rings = shapely.linearrings(self.points, indices=ring)
        return shapely.multipolygons(shapely.polygons(rings, indices=part))

    def take(self, kept: Array) -> "Outline":
        return Outline(self.points[kept], self.ring[kept], self.part)

    def ring_ends(self) -> Array:
        changes = np.diff(self.ring, prepend=-1, append=-1) != 0
        return np.asarray(changes[:-1] | changes[1:])


def outline_of(polygon: Any) -> Outline:
    import shapely

    rings, part = shapely.get_rings(shapely.get_parts(polygon), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    return Outline(points, ring, part)


def lengths(segments: Array) -> Array:
    return np.asarray(np.hypot(*(segments[:, 1] - segments[:, 0]).T))


def outside(polygon: Any, points: Array, margin: float = ON_THE_LINE) -> Array:
    """The numbers of the points that are neither in a polygon nor on its outline."""
    import shapely

    shapely.prepare(polygon)
    missed = np.flatnonzero(~shapely.intersects_xy(polygon, *points.T))
    return np.asarray(missed[~shapely.dwithin(polygon, shapely.points(points[missed]), margin)])


def divided(outline: Outline, spacing: Callable[[Array], Array], *, corners: bool) -> Outline:
    """The fewest nodes along the rings that are at most the local spacing apart.

    With `corners`, the outline's own points are among them.
    """
    fixed = np.ones(len(outline.ring), bool) if corners else outline.ring_ends()
    points, ring = outline.points, outline.ring
    while True:
        middles = (points[:-1] + points[1:]) / 2
        steps = np.hypot(*np.diff(points, axis=0).T) / spacing(middles) * (np.diff(ring) == 0)
        if not len(long := np.flatnonzero(steps > 0.5)):
            break
        points = np.insert(points, long + 1, middles[long], axis=0)
        ring, fixed = np.insert(ring, long + 1, ring[long]), np.insert(fixed, long + 1, False)
    along = np.r_[0, np.cumsum(np.where(np.diff(ring) == 0, steps, 1))]
    spans = np.diff(along[fixed])
    counts = np.r_[np.maximum(np.ceil(spans - 1e-6), 1).astype(int), 1]
    if not corners:
        counts[::2] = np.maximum(counts[::2], 5)
    wanted = np.interp(np.arange(counts.sum()), np.cumsum(counts) - counts, along[fixed])
    nodes = np.column_stack([np.interp(wanted, along, axis) for axis in points.T])
    return Outline(nodes, np.repeat(ring[fixed], counts), outline.part)


def near(outline: Outline, points: Array, distance: float) -> Array:
    import shapely

    lines = outline.polygon().boundary
    shapely.prepare(lines)
    return np.asarray(shapely.dwithin(lines, shapely.points(points), distance))


def shifts(rounded: Outline, exact: Outline, nodes: Array) -> Array:
    """What moves nodes on the rounded outline to the same places on the exact one."""
    import shapely

    segments = rounded.segments()
    lines = shapely.linestrings(segments)
    places = shapely.points(nodes)
    line = shapely.STRtree(lines).query_nearest(places, all_matches=False)[1]
    along = shapely.line_locate_point(lines[line], places, normalized=True)[:, None]
    errors = (exact.segments() - segments)[line]
    return np.asarray((1 - along) * errors[:, 0] + along * errors[:, 1])
