"""A frame as a table, a raster or a vector layer, by the file's extension."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.errors import InputError, counted
from fieldfit.geo.bands import write_raster
from fieldfit.geo.cells import DEGREES
from fieldfit.geo.evidence import recovered_attrs, refuse_contradiction
from fieldfit.geo.origin import with_places
from fieldfit.geo.positions import Positions, converted_shapes, positions, shapes_crs, shapes_of
from fieldfit.geo.projection import read_crs, refuse_restating
from fieldfit.io import gdal, tables
from fieldfit.io.frames import frame_crs, from_memory


def write(
    frame: Any,
    path: str | os.PathLike[str],
    crs: Any = None,
    *,
    coords: Sequence[str] | None = None,
) -> None:
    """Write a table or a map, completely or not at all.

    Args:
        frame: Any table. A map needs coordinates or a ``geometry`` column, unless it comes from
            `Fit.predict`.
        path: Ends in .csv, .tsv, .xlsx or .parquet; in .tif, for a regular grid with a band for
            each numeric column; or in .gpkg or .geojson, for points or shapes.
        crs: The system that the coordinates are in, such as 28992, if the frame does not know it.
        coords: The columns of east and north, if their names are unusual.
    """
    if not is_map(path):
        tables.write(frame, path)
        return
    given = from_memory(frame)
    if not len(given):
        raise InputError(f"There are no rows to write to '{path}'. Check any filter.")
    whole = with_places(given)
    if crs is None:
        whole.attrs = recovered_attrs(whole)
    elif coords is None and frame_crs(whole) is None:
        refuse_contradiction(whole, crs)
    if gdal.extension(path) in gdal.RASTERS:
        where = _positions(whole, coords, crs)
        write_raster(whole, set(given), where, _known(where.crs, crs), path)
    else:
        _write_layer(whole, coords, crs, path)


def is_map(path: str | os.PathLike[str]) -> bool:
    """Refuses an extension that cannot be written, or whose library is not installed."""
    if gdal.extension(path) in gdal.WRITTEN:
        return bool(gdal.library_for(path))
    if gdal.extension(path) not in tables.WRITTEN:
        raise InputError(
            f"Cannot write '{path}'. End the name in .csv, .tsv, .xlsx or .parquet, or for a map "
            "in .tif, .gpkg or .geojson."
        )
    return False


def _write_layer(
    frame: pd.DataFrame, coords: Sequence[str] | None, crs: object, path: str | os.PathLike[str]
) -> None:
    import shapely

    from fieldfit.io import vectors

    if coords is None and (shapes := shapes_of(frame)) is not None:
        own, frame = _known(shapes_crs(frame), crs), frame.drop(columns="geometry")
    else:
        where = _positions(frame, coords, crs)
        shapes, own = shapely.points(where.points), _known(where.crs, crs)
        if where.names == ["x", "y"]:  # `read` makes these from the points
            frame = frame.drop(columns=where.names)
    if gdal.extension(path) == ".geojson":
        shapes, own = converted_shapes(shapes, own, DEGREES), DEGREES
        if not (np.abs(shapely.get_coordinates(shapes)) <= (360, 90)).all():
            raise InputError("Some coordinates are nowhere on Earth in their CRS. Check crs=.")
    vectors.write(frame, shapes, own, path)


def _positions(frame: pd.DataFrame, coords: Sequence[str] | None, crs: object) -> Positions:
    if (where := positions(frame, coords, crs)) is None:
        raise InputError(
            "A map needs coordinates, and the frame has no columns such as x and y, or lon and "
            "lat. Join them to it, and name any others with coords=['E', 'N']. Shapes go to a "
            ".gpkg or .geojson file."
        )
    if (blank := ~np.isfinite(where.points).all(axis=1)).any():
        raise InputError(
            f"{' or '.join(where.names)} is missing in {counted(blank.sum(), 'row')}, first at "
            f"row {frame.index[blank][0]}. Drop those rows."
        )
    return where


def _known(own: str | None, given: object) -> str:
    if own is None and given is None:
        raise InputError(
            "The coordinates' reference system is not known, and a map needs it. Give its EPSG "
            "code, as in ff.write(frame, path, crs=28992), or on the command line --crs 28992."
        )
    refuse_restating(own, given)
    return own or str(read_crs(given).to_string())
