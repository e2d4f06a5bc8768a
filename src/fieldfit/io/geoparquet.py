"""The shapes and the CRS of a GeoParquet file."""

import json
from typing import Any

import pandas as pd
import shapely

from fieldfit.errors import InputError
from fieldfit.io.frames import with_shapes

_DEFAULT_CRS = "OGC:CRS84"  # the format's, where the key is absent; null means unknown


def with_geometry(frame: pd.DataFrame, metadata: bytes) -> pd.DataFrame:
    """`metadata` is the file's entry 'geo'. Points supply `x` and `y`, as in a GeoPandas frame."""
    try:
        about = json.loads(metadata)
        columns = {name: each for name, each in about["columns"].items() if name in frame}
        for name, each in columns.items():
            frame[name] = _shapes(frame[name], each["encoding"])
        if (primary := about["primary_column"]) not in columns:
            return frame
        crs = _named(columns[primary].get("crs", _DEFAULT_CRS))
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        shapely.errors.ShapelyError,
    ) as error:
        raise InputError(
            "Its geometry is damaged, or is neither WKB nor points. Write it again with "
            "geometry_encoding='WKB'."
        ) from error
    return with_shapes(frame, primary, crs)


def _shapes(cells: pd.Series, encoding: str) -> Any:
    values = cells.to_numpy(object, na_value=None)
    if encoding == "point":
        return [each and shapely.Point(each["x"], each["y"]) for each in values]
    return shapely.from_wkb(values)


def _named(crs: Any) -> str | None:
    """By its code if it has one, and otherwise as PROJJSON."""
    if crs is None or isinstance(crs, str):
        return crs
    return "{authority}:{code}".format(**crs["id"]) if "id" in crs else json.dumps(crs)
