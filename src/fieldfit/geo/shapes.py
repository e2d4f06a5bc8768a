"""A boundary or an outline from a file or a frame, in the CRS that it is wanted in."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fieldfit.geo.positions import (
    converted,
    converted_shapes,
    is_north_first,
    positions,
    shapes_crs,
    shapes_of,
)
from fieldfit.io.tables import read


def in_crs(given: Any, names: Sequence[str], crs: object) -> Any:
    """A frame's shapes as a list, or a table's points. Other forms are left as they are.

    A table's columns are the coordinates' `names` if it has those, unless it has a CRS of its own.
    """
    import shapely

    given = read(given) if isinstance(given, str | os.PathLike) else given
    if not hasattr(given, "columns") or hasattr(given, "geom_type"):  # GeoPandas converts itself
        return given
    own = {str(column).casefold(): column for column in given.columns}
    named = [own[name.casefold()] for name in names if name.casefold() in own]
    has_names = len(named) == len(names)
    order = slice(None, None, -1 if is_north_first(names) else 1)
    if isinstance(given, pd.DataFrame):
        frame = given.rename(columns=str)
        if (shapes := shapes_of(frame)) is not None:
            shapes = converted_shapes(shapes[pd.notna(shapes)], shapes_crs(frame), crs)
            return list(shapely.transform(shapes, lambda points: points[:, order]))
        may_differ = not has_names or (crs is not None and frame.attrs.get("crs"))
        if may_differ and (where := positions(frame)) and (where.crs or frame.shape[1] > 2):
            return pd.DataFrame(converted(where.points, where.crs, crs)[:, order])
    return given[named] if has_names else given
