"""Where the rows of a table lie on a map."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.geo.arguments import numeric_columns
from fieldfit.geo.cells import USUAL_NAMES, plane_for, transformed, usual_names
from fieldfit.geo.projection import crs_of, read_crs, systems_differ
from fieldfit.io.frames import FrameCRS, frame_crs

EAST, NORTH = {"x", "e", "east", "easting"}, {"y", "n", "north", "northing"}
MAP_NAMES = ("map_x", "map_y")  # for the cells of degrees, if x and y are taken


class Positions(NamedTuple):
    """East or longitude is first."""

    names: list[str]
    points: Array
    crs: str | None


def coordinate_pairs(frame: pd.DataFrame) -> list[list[str]]:
    """The columns that the frame's CRS is for, and then any others with the usual names."""
    pairs = [usual_names(name for name in frame if name.lower() in pair) for pair in USUAL_NAMES]
    if columns := frame.attrs.get("crs_columns"):
        own = FrameCRS("", *columns)
        usual = [pair for pair in pairs if pair and own.axes(pair)]
        pairs.insert(0, usual[0] if usual else [*own.x[:1], *own.y[:1]])
    return [pair for pair in pairs if len(pair) == 2 and set(pair) <= set(frame)]


def positions(
    frame: pd.DataFrame, coords: Sequence[str] | None = None, crs: object = None
) -> Positions | None:
    """By `coords`, else by the first pair of columns with a known CRS, else by the first pair.

    `crs` is for columns whose own is not known.
    """
    pairs = coordinate_pairs(frame) if coords is None else [checked_pair(coords, frame)]
    own, first = frame_crs(frame), None
    stated = crs if own is None or isinstance(own, FrameCRS) else own
    if stated is not None and read_crs(stated).is_geographic:
        pairs.sort(key=lambda pair: not is_degrees(pair))
    for names in pairs:
        points = numeric_columns(frame[names], 2, f"The coordinates {' and '.join(names)}")
        found = positions_of(points, names, own if crs_of(names, own) or crs is None else crs)
        if found.crs:
            return found
        first = first or found
    return first


def positions_of(points: Array, names: list[str], crs: object) -> Positions:
    if is_north_first(names, crs):
        points, names = points[:, ::-1], names[::-1]
    if not np.isfinite(points).all(axis=1).any():
        return Positions(names, points, crs_of(names, crs))
    plane = plane_for(points, names, crs)
    return Positions(names[plane.east_first], points[:, plane.east_first], plane.given_crs)


def is_degrees(usual_pair: Sequence[str]) -> bool:
    return usual_pair[1].lower().startswith("lat")


def is_north_first(names: Sequence[str], crs: object = None) -> bool:
    if isinstance(crs, FrameCRS) and crs.axes(names):
        return crs.axes(names) == ["y", "x"]
    words = [set(re.findall("[a-z]+", name.lower())) for name in names]
    return bool(words[0] & NORTH and words[-1] & EAST)


def east_first(names: list[str], crs: object) -> list[str]:
    return names[::-1] if is_north_first(names, crs) else names


def checked_pair(coords: Sequence[str], frame: pd.DataFrame) -> list[str]:
    if not isinstance(coords, list | tuple) or len(coords) != 2 or coords[0] == coords[1]:
        raise InputError(f"coords= must name two different columns, not {coords!r}.")
    for name in coords:
        if name not in frame:
            raise InputError(f"The data have no column '{name}'. {choices(str(name), frame)}")
    return list(coords)


def shapes_of(frame: pd.DataFrame) -> Array | None:
    """The column `geometry`, with None for its blanks, if it holds shapely objects."""
    import shapely

    if "geometry" not in frame:
        return None
    shapes = frame["geometry"].to_numpy(object, na_value=None)
    is_shapes = shapely.is_valid_input(shapes).all() and shapely.is_geometry(shapes).any()
    return shapes if is_shapes else None


def shapes_crs(frame: pd.DataFrame) -> str | None:
    return crs_of([], frame.attrs.get("crs") or None)


def converted(points: Array, source: object, target: object) -> Array:
    """Unchanged unless both systems are known, and differ."""
    if not systems_differ(source, target):
        return points
    import pyproj

    try:
        return transformed(points, source, target)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"Coordinates in {read_crs(source).name} cannot be converted to "
            f"{read_crs(target).name}. Check the CRS of each."
        ) from error


def converted_shapes(shapes: Any, source: object, target: object) -> Any:
    import shapely

    return shapely.transform(shapes, lambda points: converted(points, source, target))
