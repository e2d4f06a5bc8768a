"""Constrained Delaunay triangulation and its refinement, by pythoncdt."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fieldfit.arrays import Array, indices
from fieldfit.errors import InputError
from fieldfit.geo.mesh_checks import MAX_NODES
from fieldfit.geo.triangles import NEXT, PREVIOUS, as_complex, as_pairs, sides

SMALLEST_ANGLE = math.radians(25)
SHORTEST_SPLIT = 1e-5  # ends the refinement in a sharp corner
# A long edge is split this far from its older end. Its middle would be near the centre of a lattice
# triangle, which makes the same long edge in the next triangle, and so on across the lattice.
SPLIT = 0.58
MOST_ROUNDS = 200
FRAME = 3  # pythoncdt starts with the corners of a triangle around everything

# From triangles' corners, (triangle, 3, axis), to the longest edge that each may have.
Limit = Callable[[Array], Array]


def delaunay(points: Array) -> tuple[Array, Array]:
    """Vertices and triangles, with those of the frame, so that points in line still have edges."""
    vertices, triangles, _ = _arrays(_triangulation(points))
    return vertices, triangles


def refined(segments: Array, seeds: Array, limit: Limit, safe: float) -> tuple[Array, Array]:
    """Triangulate the inside of an outline, adding nodes until no angle is small and no edge long.

    Edges up to `safe` are allowed anywhere.
    """
    import pythoncdt

    rim, ends = np.unique(as_complex(segments.reshape(-1, 2)), return_inverse=True)
    work = _triangulation(np.vstack([seeds, as_pairs(rim), _guards(segments[:, 0])]))
    work.insert_edges(indices(len(seeds) + ends.reshape(-1, 2)))
    outside = work.collect_outer_triangles_and_holes()
    by_angle = pythoncdt.RefinementCriterion.SMALLEST_ANGLE
    for _ in range(MOST_ROUNDS):
        room = MAX_NODES - work.vertices_count()
        work.refine_triangles(max(room, 0), by_angle, SMALLEST_ANGLE, outside, SHORTEST_SPLIT)
        if work.vertices_count() >= MAX_NODES:
            break
        vertices, triangles, neighbours = _arrays(work)
        inside = np.ones(len(triangles), bool)
        inside[list(outside)] = False
        splits = _splits(vertices, triangles, neighbours, inside, limit, safe)
        if not len(splits):
            return _without_unused(vertices, triangles[inside])
        work.insert_vertices(splits)
    raise InputError(
        f"The mesh could not be finished within {MAX_NODES:,} nodes. Use longer edges, a larger "
        "cutoff, or a boundary without very narrow parts."
    )


def _guards(points: Array) -> Array:
    """Distant corners. Without them, slivers form outside a straight rim and stop it splitting."""
    low, reach = points.min(axis=0), np.ptp(points, axis=0).max()
    return np.asarray(low + reach * np.array([[-2, -2], [3, -2], [3, 3], [-2, 3]]))


def _triangulation(points: Array) -> Any:
    import pythoncdt

    work = pythoncdt.Triangulation(
        pythoncdt.VertexInsertionOrder.AUTO, pythoncdt.IntersectingConstraintEdges.TRY_RESOLVE, 0.0
    )
    work.insert_vertices(np.ascontiguousarray(points))
    return work


def _arrays(work: Any) -> tuple[Array, Array, Array]:
    """Vertices, triangles, and the triangle beyond the side that starts at each corner."""
    vertices, triangles = work.vertices_array(), work.triangles_array()
    points = np.column_stack([vertices["x"], vertices["y"]])
    return points, triangles["vertices"].astype(np.int64), triangles["neighbors"]


def _splits(
    vertices: Array, triangles: Array, neighbours: Array, inside: Array, limit: Limit, safe: float
) -> Array:
    """A new node on each oversized triangle's longest edge.

    On the rim, a rounded node would miss the edge and leave a sliver. There the triangle's centre
    serves: it is so near the edge that refinement will split it.
    """
    dx, dy = sides(vertices, triangles)
    squares = dx**2 + dy**2
    longest = np.sqrt(squares.max(axis=0))
    large = np.flatnonzero(inside & (longest > safe))
    large = large[longest[large] > limit(vertices[triangles[large]])]
    start, end = (np.take(turn, squares[:, large].argmax(axis=0)) for turn in (NEXT, PREVIOUS))
    older, newer = vertices[np.sort([triangles[large, start], triangles[large, end]], axis=0)]
    on_rim = ~inside[neighbours[large, start], None]
    nodes = np.where(on_rim, vertices[triangles[large]].mean(1), older + SPLIT * (newer - older))
    return as_pairs(np.unique(as_complex(nodes)))


def _without_unused(vertices: Array, triangles: Array) -> tuple[Array, Array]:
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    return vertices[used], (np.cumsum(used) - 1)[triangles]
