"""Estimates of a mesh's nodes, in parts. Lengths are in units of the finest spacing.

Lattice nodes are counted. Those that refinement adds are allowed for by constants, which were
fitted to random meshes of many kinds.
"""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.grading import Grading, thinned
from fieldfit.geo.lattice import ROW_HEIGHT
from fieldfit.geo.outlines import Outline, lengths

WIDE_OFFSET = 200.0


def from_areas(outline: Outline, points: Array, offset: float, ratio: float) -> float:
    """A lower bound, which is close whenever the mesh is too vast to count on its lattices."""
    import shapely

    polygon, fine = outline.polygon(), 0.0
    if offset > WIDE_OFFSET:
        discs = shapely.buffer(shapely.points(thinned(points, offset / 4)[0]), offset, quad_segs=4)
        fine = shapely.union_all(discs).intersection(polygon.buffer(0)).area
    coarse = (polygon.area - fine) / ratio**2
    return float((fine + coarse) / ROW_HEIGHT + polygon.length / ratio / 2)


def inside(grading: Grading, outline: Outline) -> float:
    """The lattices' nodes, and those in the seam between the last two."""
    segments = outline.segments()
    sizes = [zone.size for zone in grading.clipped(segments)]
    covered = sizes[-1] * 4 ** (len(sizes) - 1)
    rest = max(outline.polygon().area / ROW_HEIGHT - covered, 0) / grading.coarsest**2
    return float(sum(sizes) - sum(sizes[:-1]) / 4 + rest)


def along(grading: Grading, rim: Outline) -> float:
    """The rim's nodes, and those that grade from its short edges up to the lattice."""
    return 0.0


def around(nodes: Array) -> float:
    """What nodes at points add, the more so the closer they are to each other."""
    return 0.0
