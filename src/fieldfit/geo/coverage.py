"""The cells that cover a field: inside its boundary, or else over its data."""

from typing import Any

import numpy as np
import shapely

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.cells import Cells, Plane
from fieldfit.geo.positions import Positions
from fieldfit.geo.projection import projection_for
from fieldfit.geo.regions import planar_boundary

BINS = 128  # along the data's longer side; one point in each shapes the footprint
GAP = 0.2  # of the data's diagonal
SPARSE_GAP = 3.0  # times the usual distance between neighbours
CHUNK = 1_000_000


def footprint(points: Array) -> Any:
    """The triangles between the points, except those that span a wide gap or a bay."""
    low, sides = points.min(axis=0), np.ptp(points, axis=0)
    bins = ((points - low) / (sides.max() or 1) * BINS).astype(int) @ [1, BINS + 1]
    hull = shapely.convex_hull(shapely.linestrings(np.vstack([points, points[:1]])))
    few = np.vstack([points[np.unique(bins, return_index=True)[1]], shapely.get_coordinates(hull)])
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(few)))
    if not len(triangles):
        return hull
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    longest = np.linalg.norm(np.diff(corners, axis=1), axis=2).max(axis=1)
    widest = max(GAP * np.hypot(*sides), SPARSE_GAP * np.median(longest))
    return shapely.coverage_union_all(triangles[longest <= widest])


def bounded(boundary: Any, data: Positions, plane: Plane) -> Any:
    """The boundary as a polygon on the cells' plane."""
    projection = projection_for(data.points, data.names, data.crs)
    polygon = planar_boundary(boundary, data.names, projection, data.crs)
    if projection:
        polygon = shapely.transform(polygon, lambda p: plane.from_given(projection.from_plane(p)))
    points = plane.from_given(data.points)
    reach = np.hypot(*np.ptp(points, axis=0))
    if not polygon.dwithin(shapely.box(*points.min(axis=0), *points.max(axis=0)), reach):
        (x, y), (east, north) = polygon.envelope.centroid.coords[0], points.mean(axis=0)
        remedy = (
            "Check that it is this field's, and that its CRS is right. One without a CRS must be "
            "in the data's coordinates."
            if data.crs
            else "Give it in the data's coordinates, or give both it and the data a CRS."
        )
        raise InputError(
            f"The boundary lies around ({x:.7g}, {y:.7g}), far from the data at ({east:.7g}, "
            f"{north:.7g}). {remedy}"
        )
    return polygon


def cells_inside(polygon: Any, cells: Cells) -> Array:
    """The numbers of those whose centres are in the polygon."""
    shapely.prepare(polygon)
    count = cells.columns * cells.rows
    parts = (np.arange(start, min(start + CHUNK, count)) for start in range(0, count, CHUNK))
    return np.concatenate(
        [part[shapely.intersects_xy(polygon, *cells.centres(part).T)] for part in parts]
    )
