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
    """The lattices' nodes."""
    segments = outline.segments()
    sizes = [zone.size for zone in grading.clipped(segments)]
    covered = sizes[-1] * 4 ** (len(sizes) - 1)
    rest = max(outline.polygon().area / ROW_HEIGHT - covered, 0) / grading.coarsest**2
    return float(sum(sizes) - sum(sizes[:-1]) / 4 + rest)


def along(rim: Outline) -> float:
    """The rim's nodes and their seam, with more wherever another part of the rim comes close."""
    import shapely

    segments = rim.segments()
    lines, middles = shapely.linestrings(segments), shapely.points(segments.mean(axis=1))
    length, gap = lengths(segments), lengths(segments)
    own, other = shapely.STRtree(lines).query(middles, "dwithin", 0.45 * length)
    own, other = own[own != other], other[own != other]
    np.minimum.at(gap, own, shapely.distance(middles[own], lines[other]))
    return float(1.9 * len(segments) + 0.8 * (length / np.maximum(gap, 1e-5) - 1).sum())


def around(nodes: Array) -> float:
    """What nodes at points add: each breaks up the lattice, and close pairs need grading."""
    from scipy import spatial

    if not len(nodes):
        return 0.0
    crowding = np.maximum(0.5 - spatial.KDTree(nodes).query(nodes, 2)[0][:, 1], 0).sum()
    cells = len(thinned(nodes, 1.0)[0])
    return float(max(4.2 * cells + 6.8 * crowding - 1.1 * len(nodes), len(nodes)))
