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

    Edges up to `safe` are allowed anywhere. The outline's own must be short enough already.
    """
    import pythoncdt

    rim, ends = np.unique(as_complex(segments.reshape(-1, 2)), return_inverse=True)
    work = _triangulation(np.vstack([seeds, as_pairs(rim)]))
    work.insert_edges(indices(len(seeds) + ends.reshape(-1, 2)))
    outside = work.collect_outer_triangles_and_holes()
    by_angle = pythoncdt.RefinementCriterion.SMALLEST_ANGLE
    for _ in range(MOST_ROUNDS):
        room = MAX_NODES + FRAME + 1 - work.vertices_count()
        work.refine_triangles(max(room, 0), by_angle, SMALLEST_ANGLE, outside, SHORTEST_SPLIT)
        if work.vertices_count() > MAX_NODES + FRAME:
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

    The rim is left alone: a rounded node would miss it, and leave a sliver.
    """
    dx, dy = sides(vertices, triangles)
    squares = dx**2 + dy**2
    large = np.flatnonzero(inside & (squares.max(axis=0) > safe**2))
    squares = squares[:, large] * inside[neighbours[large].T[NEXT]]
    long = squares.max(axis=0) > limit(vertices[triangles[large]]) ** 2
    side, large = squares.argmax(axis=0)[long], large[long]
    ends = np.array([triangles[large, np.take(turn, side)] for turn in (NEXT, PREVIOUS)])
    older, newer = vertices[np.sort(ends, axis=0)]
    return as_pairs(np.unique(as_complex(older + SPLIT * (newer - older))))


def _without_unused(vertices: Array, triangles: Array) -> tuple[Array, Array]:
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    return vertices[used], (np.cumsum(used) - 1)[triangles]
