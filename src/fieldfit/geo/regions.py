"""A user's boundary, in any of the usual forms, as a valid shapely polygon."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fieldfit.errors import InputError
from fieldfit.geo.arguments import finite_points
from fieldfit.geo.projection import Projection, read_crs
from fieldfit.geo.shapes import in_crs

STRAIGHT = 0.01  # degrees; a parallel strays under 3 cm from so short a chord
FORMS = (
    "Give a polygon, a table of the outline's points, or a list of such tables: the outline and "
    "then its holes."
)


def as_polygon(region: Any) -> Any:
    """A Polygon or MultiPolygon. Several shapes, such as the rows of a GeoDataFrame, are united."""
    import shapely

    polygons = [_checked(shape) for shape in _shapes(region)]
    if not polygons:
        raise InputError(f"The boundary is empty. {FORMS}")
    return polygons[0] if len(polygons) == 1 else shapely.union_all(polygons)


def planar_boundary(
    region: Any, names: Sequence[str], projection: Projection | None, crs: str | None
) -> Any:
    """A boundary on the data's plane. One with a CRS of its own is converted from that.

    A table's columns are found by the coordinates' `names`, if it has those.
    """
    import shapely

    region = in_crs(region, names, 4326 if projection else crs)
    if getattr(region, "crs", None) and (projection or crs is not None):
        region = region.to_crs(4326 if projection else read_crs(crs))
    polygon = as_polygon(region)
    if projection is None:
        return polygon
    if _is_swapped(polygon, projection):
        polygon = shapely.transform(polygon, np.fliplr)
    try:
        shapely.transform(polygon, projection.to_plane)
    except InputError as error:
        raise InputError(f"The boundary does not match the data. {error}") from None
    return as_polygon(shapely.transform(_in_short_chords(polygon), projection.to_plane))


def _in_short_chords(polygon: Any) -> Any:
    """Straight lines in degrees bend on the plane. A hair's margin keeps the points on them in."""
    chord = min(STRAIGHT, polygon.length / 2)
    return polygon.buffer(chord * math.radians(chord) / 2, join_style="mitre").segmentize(STRAIGHT)


def _is_swapped(polygon: Any, projection: Projection) -> bool:
    """Shapes have longitude first by convention, whatever the order of the data's columns."""
    import shapely

    centre = [projection.longitude, projection.latitude]
    usual, reverse = shapely.distance(polygon.envelope, shapely.points([centre, centre[::-1]]))
    return projection.latitude_first and bool(usual < reverse)


def _shapes(region: Any) -> list[Any]:
    """The single, non-empty geometries that make up a region."""
    import shapely

    if isinstance(region, shapely.Geometry):
        if hasattr(region, "geoms"):
            return [shape for part in region.geoms for shape in _shapes(part)]
        return [] if region.is_empty else [shapely.force_2d(region)]
    if hasattr(region, "geom_type") and hasattr(region, "geometry"):  # GeoPandas
        return _from_shapes(list(region.geometry.dropna()))
    if isinstance(description := getattr(region, "__geo_interface__", region), Mapping):
        return _from_geojson(description)
    if isinstance(region, str) or not hasattr(region, "__len__"):
        raise InputError(f"The boundary cannot be of type {type(region).__name__}. {FORMS}")
    if not len(region):
        return []
    first = None if hasattr(region, "columns") else next(iter(region))
    if isinstance(first, shapely.Geometry):
        return _from_shapes(list(region))
    is_list_of_rings = hasattr(first, "columns") or np.asarray(first, dtype=object).ndim > 1
    shell, *holes = map(_ring, region if is_list_of_rings else [region])
    return [shapely.Polygon(shell, holes)]


def _from_shapes(shapes: list[Any]) -> list[Any]:
    """Points are the corners of an outline, and lines are an outline and its holes."""
    import shapely

    kinds = {getattr(shape, "geom_type", None) for shape in shapes}
    if kinds == {"Point"}:
        return _shapes(shapely.get_coordinates(shapes))
    if kinds == {"LinearRing"}:
        return _shapes([shapely.get_coordinates(shape) for shape in shapes])
    return [part for shape in shapes for part in _shapes(shape)]


def _from_geojson(description: Mapping[str, Any]) -> list[Any]:
    import shapely

    if "features" in description:
        return [shape for feature in description["features"] for shape in _shapes(feature)]
    try:
        shape = shapely.geometry.shape(description)
    except (shapely.errors.ShapelyError, AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"The boundary is not a GeoJSON shape. {FORMS}") from None
    return _shapes(shape)


def _ring(values: Any) -> Any:
    points = finite_points(values, "The boundary")
    if len(np.unique(points, axis=0)) < 3:
        raise InputError(f"Each ring of the boundary needs three different points. {FORMS}")
    return points


def _checked(shape: Any) -> Any:
    import shapely

    if shape.geom_type in ("LineString", "LinearRing") and shape.is_closed:
        shape = shapely.Polygon(_ring(shape.coords))
    if shape.geom_type != "Polygon":
        raise InputError(f"The boundary has a {shape.geom_type}, which encloses no area. {FORMS}")
    if not shape.is_valid:
        raise InputError(
            f"The boundary is not a valid polygon: {shapely.is_valid_reason(shape)}. List the "
            "points in order around the outline, with any holes inside it, or repair it with "
            "shapely.make_valid."
        )
    return shape
