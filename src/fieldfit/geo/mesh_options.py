"""From the arguments of `Mesh.build` to a mesh."""

import math
from typing import Any

import numpy as np

from fieldfit.arguments import is_number
from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.arguments import finite_points
from fieldfit.geo.mesh import Mesh
from fieldfit.geo.mesh_checks import MAX_NODES
from fieldfit.geo.meshing import MeshPlan, is_transect
from fieldfit.geo.projection import Projection, crs_of, projection_for, refuse_restating
from fieldfit.geo.regions import planar_boundary
from fieldfit.geo.triangles import sides, signed_areas
from fieldfit.io.frames import frame_crs

# Shares of the diagonal of the points' bounding box.
DEFAULT_EDGES = (1 / 40, 1 / 10)
DEFAULT_OFFSET = 1 / 5


def built_mesh(
    coords: Any, max_edge: Any, offset: Any, cutoff: Any, boundary: Any, crs: object
) -> Mesh:
    given, names, own_crs = _coordinates(coords)
    refuse_restating(crs_of(names, own_crs), crs)
    crs = own_crs if crs is None else crs
    projection = projection_for(given, names, crs)
    points = projection.to_plane(given) if projection else given
    if is_transect(given) or is_transect(points):
        raise InputError(
            "The points lie on one straight line, and a mesh needs an area. For a transect, use "
            "gp(x, y) in the formula."
        )
    extent = math.hypot(*np.ptp(points, axis=0))
    edges = _edges(max_edge, extent)
    if projection and edges[0] < min(1, 1e-5 * extent):
        raise _in_metres(edges[0], extent)
    (gap,) = _lengths(0 if cutoff is None else cutoff, "cutoff", most=1)
    plan = MeshPlan(
        points,
        *edges,
        *_offsets(offset, edges[0], extent),
        cutoff=gap,
        boundary=None
        if boundary is None
        else planar_boundary(boundary, names, projection, crs_of(names, crs)),
        nodes_at_points=gap > 0,
    )
    if projection and plan.nodes > MAX_NODES:
        raise _in_metres(edges[0], extent)
    return _in_degrees(plan.build(), projection) if projection else plan.build()


def _coordinates(coords: Any) -> tuple[Array, list[str], object]:
    """The points, and the names and CRS that they came with."""
    if hasattr(coords, "geom_type") and hasattr(coords, "geometry"):  # GeoPandas
        if not (coords.geom_type.dropna() == "Point").all():
            raise InputError("`coords` must hold points. Give polygons as boundary=.")
        columns, crs = {"x": coords.geometry.x, "y": coords.geometry.y}, coords.crs
        names, coords = list(columns), np.column_stack(list(columns.values()))
    else:
        names = [str(name) for name in getattr(coords, "columns", "xy")]
        crs = frame_crs(coords) if hasattr(coords, "attrs") else None
    points = finite_points(coords, "`coords`")
    if not len(points) or not np.ptp(points, axis=0).any():
        raise InputError("`coords` has fewer than two different points. Check those columns.")
    return points, names, crs


def _lengths(value: Any, name: str, most: int = 2) -> list[float]:
    values = list(value) if np.iterable(value) else [value]
    numeric = all(map(is_number, values))
    if not (numeric and 1 <= len(values) <= most and all(0 <= v < math.inf for v in values)):
        pair = ", or a pair (inner, outer)" if most == 2 else ""
        raise InputError(f"{name}= must be a finite length that is not negative{pair}: {value!r}.")
    return [float(v) for v in values]


def _edges(max_edge: Any, extent: float) -> tuple[float, float]:
    if max_edge is None:
        return DEFAULT_EDGES[0] * extent, DEFAULT_EDGES[1] * extent
    edges = _lengths(max_edge, "max_edge")
    if not 0 < edges[0] <= edges[-1]:
        raise InputError(
            f"max_edge= must be above 0, with the shorter, inner length first: {max_edge!r}."
        )
    return edges[0], edges[-1]


def _offsets(offset: Any, inner_edge: float, extent: float) -> tuple[float, float]:
    """How far from the points the inner region and the whole mesh reach."""
    offsets = _lengths(DEFAULT_OFFSET * extent if offset is None else offset, "offset")
    if len(offsets) == 1:
        return min(inner_edge, offsets[0] / 2), offsets[0]
    return offsets[0], sum(offsets)


def _in_metres(edge: float, extent: float) -> InputError:
    return InputError(
        f"The coordinates are degrees, so lengths are in metres, and max_edge={edge:g} is too "
        f"short for points that span {extent:,.0f} m. Try {DEFAULT_EDGES[0] * extent:,.0f}; a "
        "degree of latitude is 111,000 m."
    )


def _in_degrees(mesh: Mesh, projection: Projection) -> Mesh:
    moved = mesh.moved(projection.from_plane(mesh.vertices))
    if np.ptp(np.sign(signed_areas(*sides(moved.vertices, moved.triangles)))):
        raise InputError(
            "The mesh comes too near a pole to be given in degrees. Use a smaller offset, or "
            "projected coordinates."
        )
    return moved
