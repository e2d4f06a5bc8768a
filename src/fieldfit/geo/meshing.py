"""Graded meshes around points in the plane.

All choices are made on rounded coordinates, in units of the finest spacing and from the points'
own corner. So unit, origin and the order of the points do not change the mesh.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo import node_count, outlines
from fieldfit.geo.extension import surroundings
from fieldfit.geo.grading import Grading, fine_zone, grading
from fieldfit.geo.lattice import Runs
from fieldfit.geo.mesh import Mesh, unchecked_mesh
from fieldfit.geo.mesh_checks import MAX_NODES
from fieldfit.geo.outlines import Outline, outline_of
from fieldfit.geo.simplifying import essential
from fieldfit.geo.triangles import as_complex, rim_sides, side_ends
from fieldfit.geo.triangulating import refined

FILL = 0.99  # the lattice's spacing over the longest edge allowed
GRAIN = 2.0**-20
SHIFT = np.array([1 / math.pi, math.e / 10])  # keeps gridded points away from ties
CLEARANCE = 0.55  # from a lattice node to the rim or to a point's node, in local spacings
DETAIL = 0.25  # shorter edges of a boundary are simplified
LEAST_CUTOFF = 1e-3
LEAST_OFFSET = 0.5
WIDEST = 1e8  # the lattice's keys and GRAIN both hold up to here
HOPELESS = 1.5 * MAX_NODES  # beyond this, even counting more closely can take long
THINNEST = 1e-3  # a transect's width over its length
WIDEST_GAPS = 8
# Where a triangle is tested for being in the fine zone: its centre, corners and sides.
PROBES = np.vstack([np.full(3, 1 / 3), 0.05 + 0.85 * np.eye(3), 0.475 - 0.425 * np.eye(3)])


class MeshPlan:
    """A mesh around points, whose `nodes` can be estimated before the work to `build` it.

    Edges are at most `inner_edge` within `inner_offset` of a point and across narrow gaps, and grow
    to at most `outer_edge`. The mesh covers the shapely polygon `boundary`, or else all within
    `outer_offset` of a point and any bay too tight for a disc of radius `bridge`. Angles are at
    least 25°, except in a boundary's sharp corners. With `nodes_at_points`, points become nodes
    if they are `cutoff` from each other and from the rim.
    """

    def __init__(
        self,
        points: Array,
        inner_edge: float,
        outer_edge: float,
        inner_offset: float,
        outer_offset: float,
        *,
        bridge: float = math.inf,
        cutoff: float = 0.0,
        boundary: Any = None,
        nodes_at_points: bool = False,
    ) -> None:
        self._given = np.asarray(points, dtype=float)
        span = _span(self._given, outer_offset, boundary, inner_edge)
        self._unit = FILL * inner_edge
        self._origin = self._given.min(axis=0) - SHIFT * self._unit
        self._exact_points = (self._given - self._origin) / self._unit
        self._points = _rounded(self._exact_points)
        self._boundary = None if boundary is None else self._scaled_boundary(boundary)
        self._inner_offset = self._length(min(inner_offset, span))
        self._outer_offset = max(self._length(outer_offset), LEAST_OFFSET)
        self._ratio = max(self._length(FILL * min(outer_edge, 2 * span)), 1.0)
        self._bridge, self._cutoff = self._length(bridge), self._length(cutoff)
        self._nodes_at_points = nodes_at_points

    @cached_property
    def nodes(self) -> int:
        """An estimate, within about a quarter. Far beyond the cap, it may be a lower bound."""
        uncut = self._boundary is None and self._inner_offset <= node_count.WIDE_OFFSET
        if uncut and self._fine_zone.size > HOPELESS:
            return self._fine_zone.size
        count = node_count.from_areas(self._outline, self._points, self._inner_offset, self._ratio)
        if count < HOPELESS:
            count = node_count.inside(self._grading, self._outline)
        if count < HOPELESS:
            count += node_count.along(self._rim)
            count += node_count.around(self._points[self._point_nodes])
        return round(count)

    def build(self) -> Mesh:
        if self.nodes > MAX_NODES:
            raise InputError(
                f"The mesh would have about {self.nodes:,} nodes, and the most is {MAX_NODES:,}. "
                "Use longer edges or smaller offsets."
            )
        segments = self._rim.segments()
        seeds = np.vstack([self._lattice_nodes(segments), self._points[self._point_nodes]])
        vertices, triangles = refined(segments, seeds, self._longest_allowed, (1 + FILL) / 2 / FILL)
        return unchecked_mesh(self._unrounded(vertices, triangles), triangles)

    def _length(self, length: float) -> float:
        return float(_rounded(length / self._unit))

    def _scaled_boundary(self, boundary: Any) -> Outline:
        given = outline_of(boundary)
        scaled = given._replace(points=(given.points - self._origin) / self._unit)
        if len(lost := outlines.outside(scaled.polygon(), self._exact_points)):
            raise InputError(
                f"The boundary leaves out {len(lost):,} of the {len(self._given):,} points. Widen "
                "it or drop those rows, and check that it has the same coordinates as they do."
            )
        return scaled

    @cached_property
    def _fine_zone(self) -> Runs:
        return fine_zone(self._points, self._inner_offset)

    @cached_property
    def _grading(self) -> Grading:
        return grading(self._fine_zone, self._ratio)

    @cached_property
    def _exact_outline(self) -> Outline:
        if (exact := self._boundary) is None:
            # The longest that the grading lets an edge be, so far out.
            step = min(self._ratio, max(2, 1.3 * (self._outer_offset - self._inner_offset)))
            return outline_of(surroundings(self._points, self._outer_offset, self._bridge, step))
        rounded = exact._replace(points=_rounded(exact.points))
        return exact.take(essential(rounded, exact, self._exact_points, max(self._cutoff, DETAIL)))

    @cached_property
    def _outline(self) -> Outline:
        return self._exact_outline._replace(points=_rounded(self._exact_outline.points))

    @cached_property
    def _rim(self) -> Outline:
        corners = self._boundary is not None
        return outlines.divided(self._outline, self._grading.spacing, corners=corners)

    @cached_property
    def _point_nodes(self) -> Array:
        """The rows of the points that become nodes."""
        if not self._nodes_at_points:
            return np.empty(0, int)
        cutoff = max(self._cutoff, LEAST_CUTOFF) - 4 * GRAIN
        rows = np.unique(as_complex(self._points), return_index=True)[1]
        rows = rows[~outlines.near(self._rim, self._points[rows], cutoff)]
        return np.asarray(rows[_spread_out(self._points[rows], cutoff)])

    def _lattice_nodes(self, segments: Array) -> Array:
        from scipy import spatial

        nodes, spacing = self._grading.nodes(segments)
        taken = [segments[:, 0], segments.mean(axis=1), self._points[self._point_nodes]]
        tree, clear = spatial.KDTree(np.vstack(taken)), np.empty(len(nodes), bool)
        for each in np.unique(spacing):
            gaps = tree.query(nodes[spacing == each], distance_upper_bound=CLEARANCE * each)[0]
            clear[spacing == each] = np.isinf(gaps)
        return np.asarray(nodes[clear])

    def _longest_allowed(self, corners: Array) -> Array:
        probes = (PROBES @ corners).reshape(-1, 2)
        fine = self._grading.is_fine(probes).reshape(-1, len(PROBES)).any(axis=1)
        return np.where(fine, 1, self._ratio) / FILL * (1 - 8 * GRAIN)

    def _unrounded(self, vertices: Array, triangles: Array) -> Array:
        """In the user's coordinates, and exactly on the boundary and the points."""
        from scipy import spatial

        if self._boundary is not None:
            rim = side_ends(triangles)[0][rim_sides(triangles, len(vertices))]
            vertices[rim] += outlines.shifts(self._outline, self._exact_outline, vertices[rim])
        result = vertices * self._unit + self._origin
        if len(rows := self._point_nodes):
            result[spatial.KDTree(vertices).query(self._points[rows])[1]] = self._given[rows]
        return np.asarray(result)


def is_transect(points: Array) -> bool:
    """Whether all the points are on or very near one straight line.

    The widest gaps along it do not count, or two distant sites would be a transect.
    """
    centred = points - points.mean(axis=0)
    across, along = (centred @ np.linalg.eigh(centred.T @ centred)[1]).T
    gaps = np.sort(np.diff(np.sort(along)))
    length = gaps[: len(gaps) - min(len(gaps) // 4, WIDEST_GAPS)].sum()
    return bool(np.ptp(across) <= max(THINNEST * length, 1e-9 * gaps.sum()))


def _span(points: Array, offset: float, boundary: Any, edge: float) -> float:
    """The diagonal of the box around the mesh."""
    if boundary is None:
        span = math.hypot(*np.ptp(points, axis=0) + 2 * offset)
    else:
        span = math.dist(boundary.bounds[:2], boundary.bounds[2:])
    if span > WIDEST * edge:
        raise InputError(
            f"Edges of {edge:.3g} are too short for a mesh {span:.3g} across. Use longer ones, "
            "and check the coordinates for stray values."
        )
    return span


def _rounded(values: Any) -> Array:
    return np.asarray(np.round(values / GRAIN) * GRAIN)


def _spread_out(points: Array, cutoff: float) -> Array:
    """Mark each point that is not within `cutoff` of an earlier marked one."""
    from scipy import spatial

    tree, kept = spatial.KDTree(points), np.ones(len(points), bool)
    for row in np.flatnonzero(tree.query(points, 2)[0][:, 1] <= cutoff):
        if kept[row]:
            kept[tree.query_ball_point(points[row], cutoff)] = False
            kept[row] = True
    return kept
