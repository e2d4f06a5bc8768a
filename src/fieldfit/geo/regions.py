"""A user's boundary, in any of the usual forms, as a valid shapely polygon."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fieldfit.errors import InputError
from fieldfit.geo.mesh_checks import finite_points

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
