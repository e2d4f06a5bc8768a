"""Shapes in any of the usual forms, as lines to draw on a map."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.arguments import numeric_columns
from fieldfit.geo.projection import read_crs
from fieldfit.geo.shapes import in_crs
from fieldfit.io.tables import as_frame

FORMS = (
    "Give a shapely geometry, a GeoDataFrame, a GIS file, a table of points with two columns, or a "
    "list of these."
)


def polylines(given: Any, names: Sequence[str], crs: object) -> list[Array]:
    """Each is (point, axis). Unlike a boundary, they may be open, and may cross.

    GeoPandas shapes and GIS files are converted to `crs`. A table's columns are found by the
    coordinates' `names` if it has those.
    """
    given = in_crs(as_frame(given) if isinstance(given, Mapping) else given, names, crs)
    if isinstance(given, shapely.Geometry):
        return _of_shape(given)
    if hasattr(given, "geom_type"):  # GeoPandas
        converted = given.to_crs(read_crs(crs)) if given.crs and crs is not None else given
        return [line for shape in converted.geometry.dropna() for line in _of_shape(shape)]
    if hasattr(given, "columns"):
        what = f"An outline without the columns {' and '.join(names)}"
        return [numeric_columns(as_frame(given), 2, what)]
    if not isinstance(given, list | tuple | np.ndarray):
        raise InputError(f"An outline cannot be of type {type(given).__name__}. {FORMS}")
    if len(given) and _is_point(given[0]):
        return [numeric_columns(given, 2, "An outline")]
    return [line for part in given for line in polylines(part, names, crs)]


def _is_point(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and np.isscalar(item[0])


def _of_shape(shape: Any) -> list[Array]:
    if hasattr(shape, "geoms"):
        return [line for part in shape.geoms for line in _of_shape(part)]
    if shape.geom_type == "Point":
        raise InputError(f"An outline needs lines or polygons, not single points. {FORMS}")
    parts = shapely.get_rings(shape) if shape.geom_type == "Polygon" else [shape]
    return [shapely.get_coordinates(part) for part in parts]
