"""The region that a mesh covers when it is given no boundary."""

import math
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.geo.grading import thinned
from fieldfit.geo.mesh import unchecked_mesh
from fieldfit.geo.triangles import edge_keys, rim_sides, sides, signed_areas
from fieldfit.geo.triangulating import FRAME, delaunay

ARC_MARGIN = 1.02  # shapely draws arcs as chords


def surroundings(points: Array, offset: float, bridge: float, step: float) -> Any:
    """A smooth region that holds all within `offset` of the points, even cut into chords of `step`.

    Bays and holes stay out of it only if a disc of radius `bridge` fits into them.
    """
    import shapely

    if math.isinf(bridge):
        hull = shapely.linestrings(np.vstack([points, points[:1]])).convex_hull
        return hull.buffer(_radius(offset, step), quad_segs=8)
    centres, error = thinned(points, offset / 16)
    radius, closing = _radius(offset + error, step), step
    grown = shapely.buffer(_alpha_shape(centres, offset, bridge), radius + closing, quad_segs=8)
    # Part by part, since shapely takes quadratic time over many islands at once.
    parts = shapely.get_parts(shapely.disjoint_subset_union_all(grown))
    # Shrinking closes slits. Going too far and growing back rounds the spikes that this leaves.
    for distance in (-closing - radius / 2, radius / 2):
        parts = shapely.buffer(parts, distance, quad_segs=8)
    return shapely.multipolygons(shapely.get_parts(parts))


def _radius(offset: float, step: float) -> float:
    """A chord cuts at most step² / (8 radius) into a circle, and must leave `offset`."""
    return ARC_MARGIN * (offset + math.sqrt(offset**2 + step**2 / 2)) / 2


def _alpha_shape(points: Array, offset: float, bridge: float) -> Array:
    """The polygons, lines and lone points that discs of radius offset + bridge cannot get into."""
    import shapely

    vertices, triangles = delaunay(points)
    dx, dy = sides(vertices, triangles)
    lengths = np.hypot(dx, dy)
    small = lengths.prod(axis=0) <= 4 * (offset + bridge) * signed_areas(dx, dy)  # circumradius
    small &= triangles.min(axis=1) >= FRAME
    keys = edge_keys(triangles, len(vertices))
    # Two discs are joined if the bridging disc cannot pass halfway between them.
    short = lengths.ravel() <= 2 * math.sqrt(offset * (offset + 2 * bridge))
    short &= keys % len(vertices) >= FRAME
    solid = np.tile(small, 3)
    loose = np.setdiff1d(keys[short & ~solid], keys[solid])
    links = np.column_stack(np.divmod(loose, len(vertices)))
    lone = np.ones(len(vertices), bool)
    lone[:FRAME] = lone[links] = lone[triangles[small]] = False
    lines = shapely.line_merge(shapely.MultiLineString(list(vertices[links])))
    return np.concatenate(
        [
            _polygons(vertices, triangles[small]),
            shapely.get_parts(lines),
            shapely.points(vertices[lone]),
        ]
    )


def _polygons(vertices: Array, triangles: Array) -> Array:
    """The union of some triangles, from its rim alone."""
    import shapely

    if not len(triangles):
        return np.empty(0, object)
    rim = np.sort(edge_keys(triangles, len(vertices))[rim_sides(triangles, len(vertices))])
    lines = shapely.linestrings(vertices[np.column_stack(np.divmod(rim, len(vertices)))])
    faces = shapely.get_parts(shapely.polygonize(lines))
    probes = shapely.get_coordinates(shapely.point_on_surface(faces))
    return np.asarray(faces[unchecked_mesh(vertices, triangles).locate(probes)[0] >= 0])
