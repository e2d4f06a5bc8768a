"""What makes a mesh from elsewhere unusable, and how to say so."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted
from fieldfit.geo.arguments import finite_points, numeric_columns
from fieldfit.geo.locating import RIM_TOLERANCE, Index, locate
from fieldfit.geo.triangles import (
    as_complex,
    edge_keys,
    rim_sides,
    side_ends,
    sides,
    signed_areas,
)

MAX_NODES = 1_000_000
FLAT = 1e-12  # a triangle's area over its longest side squared
REMAKE = "Repair the mesh, or make one with Mesh.build."


def checked_arrays(vertices: Any, triangles: Any) -> tuple[Array, Array]:
    """Copies in standard types, in which each triangle is sound and fits its neighbours."""
    points = finite_points(vertices, "`vertices`")
    if len(points) > MAX_NODES:
        raise InputError(
            f"The mesh has {len(points):,} vertices, and the most is {MAX_NODES:,}. "
            "Use longer edges."
        )
    corners = _vertex_numbers(numeric_columns(triangles, 3, "`triangles`"), len(points))
    _check_vertices(points, corners)
    dx, dy = sides(points, corners)
    areas = signed_areas(dx, dy)
    flat = np.abs(areas) <= FLAT * (dx**2 + dy**2).max(axis=0)
    _refuse(np.flatnonzero(flat), "triangle", "with no area")
    _check_neighbours(corners, areas > 0, len(points))
    return points, corners


def check_rim(vertices: Array, triangles: Array, index: Index) -> None:
    """Where neighbours fit, parts can overlap only if the rim meets itself or runs inside."""
    import shapely

    rim = rim_sides(triangles, len(vertices))
    start, end = (vertices[nodes[rim]] for nodes in side_ends(triangles))
    middle = (start + end) / 2
    beyond = middle + 100 * RIM_TOLERANCE * (middle - vertices[triangles.T.ravel()[rim]])
    covered = np.unique(rim[locate(index, beyond)[0] >= 0] % len(triangles))
    fault = "overlapping another, or meeting it along only part of an edge"
    _refuse(covered, "triangle", fault)
    lines = shapely.linestrings(np.stack([start, end], axis=1))
    if not shapely.multilinestrings(lines).is_simple:
        crossing = shapely.STRtree(lines).query(lines, "crosses")[0]
        _refuse(np.unique(rim[crossing] % len(triangles)), "triangle", fault)


def _vertex_numbers(values: Array, nodes: int) -> Array:
    if not len(values):
        raise InputError("`triangles` is empty. Give three vertex numbers for each triangle.")
    if (odd := ~np.isfinite(values) | (values != np.round(values))).any():
        raise InputError(
            f"`triangles` must hold whole vertex numbers, but row {np.argwhere(odd)[0, 0]} has "
            f"{values[odd][0]:g}. Give the vertices first and the triangles second."
        )
    if (outside := (values < 0) | (values >= nodes)).any():
        from_one = values.min() == 1 and values.max() == nodes
        remedy = "They seem to count from 1, as in R: subtract 1." if from_one else REMAKE
        raise InputError(
            f"Triangle {np.argwhere(outside)[0, 0]} uses vertex {values[outside][0]:.0f}, but the "
            f"vertices are numbered 0 to {nodes - 1}. {remedy}"
        )
    return values.astype(np.int64)


def _check_vertices(vertices: Array, triangles: Array) -> None:
    unused = np.flatnonzero(np.bincount(triangles.ravel(), minlength=len(vertices)) == 0)
    _refuse(unused, "node", "in no triangle", "Drop unused vertices, and renumber the triangles.")
    remedy = "Merge duplicate vertices, so that their triangles are joined."
    _refuse(_repeats(as_complex(vertices)), "node", "in the same place as another", remedy)


def _check_neighbours(triangles: Array, anticlockwise: Array, nodes: int) -> None:
    """Going anticlockwise, two triangles run along their common edge in opposite directions."""
    start, end = side_ends(triangles)
    keys = edge_keys(triangles, nodes)
    clashes = _repeats(2 * keys + ((start < end) == np.tile(anticlockwise, 3)))
    if not len(clashes):
        return
    repeated = _repeats(np.sort(triangles, axis=1) @ [nodes**2, nodes, 1])
    _refuse(repeated, "triangle", "listed more than once", "List each triangle once.")
    edges, counts = np.unique(keys, return_counts=True)
    if counts.max() > 2:
        high, low = divmod(edges[counts.argmax()], nodes)
        raise InputError(
            f"The edge from vertex {low} to {high} is in {counts.max()} triangles, but an edge "
            f"can be in at most two. {REMAKE}"
        )
    _refuse(np.unique(clashes % len(triangles)), "triangle", "folded over a neighbour")


def _repeats(keys: Array) -> Array:
    """The positions of the keys that occurred before."""
    if np.diff(np.sort(keys)).all():
        return np.empty(0, int)
    return np.setdiff1d(np.arange(len(keys)), np.unique(keys, return_index=True)[1])


def _refuse(rows: Array, noun: str, fault: str, remedy: str = REMAKE) -> None:
    if len(rows):
        raise InputError(
            f"The mesh has {counted(len(rows), noun)} {fault}, first at row {rows[0]}. {remedy}"
        )
