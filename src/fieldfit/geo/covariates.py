"""A covariate's value in each cell, from a raster, polygons, cells or points. Gaps stay blank."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.geo.cells import Cells, Plane, utm_crs
from fieldfit.geo.evidence import recovered_attrs
from fieldfit.geo.pixels import layout_of
from fieldfit.geo.positions import Positions, converted, positions, shapes_crs, shapes_of
from fieldfit.geo.projection import read_crs
from fieldfit.io import gdal, geotiff, text
from fieldfit.io.frames import frame_crs
from fieldfit.io.tables import as_frame, is_readable


class Grid(NamedTuple):
    """Some cells of a lattice, and the data that it was laid over."""

    cells: Cells
    numbers: Array  # in rising order
    plane: Plane
    data: Positions

    def centres(self, crs: str | None = None) -> Array:
        return converted(self.cells.centres(self.numbers), self.plane.crs, crs)


def is_source(value: object) -> bool:
    """Text names a file if it ends like one. Otherwise it is a level."""
    if isinstance(value, str):
        return is_readable(value)
    return isinstance(value, os.PathLike | dict) or hasattr(value, "columns")


def sampled(source: Any, name: str, grid: Grid, is_factor: bool) -> pd.Series:
    if isinstance(source, str | os.PathLike) and gdal.extension(source) in gdal.RASTERS:
        with text.reading(source) as file:
            values = pd.Series(geotiff.sample(file, name, grid.centres))
    else:
        values = _from_table(as_frame(source, [name, *grid.data.names]), name, grid, is_factor)
    if values.isna().all():
        raise InputError(
            f"What at= gives for '{name}' has no data in any cell. Check that it covers the field, "
            "and that it and the fit each have the right CRS."
        )
    return values


def per_cell(values: pd.Series, numbers: Array, wanted: Array) -> pd.Series | None:
    """The one value of each wanted cell, or None if the rows of some cell differ."""
    pairs = pd.DataFrame({"cell": numbers, "value": values.array}).dropna().drop_duplicates()
    if pairs["cell"].duplicated().any():
        return None
    return pairs.set_index("cell")["value"].reindex(wanted).reset_index(drop=True)


def _from_table(frame: pd.DataFrame, name: str, grid: Grid, is_factor: bool) -> pd.Series:
    import shapely

    if name not in frame:
        raise InputError(f"The table for '{name}' has no such column. {choices(name, frame)}")
    shapes = shapes_of(frame)
    if shapes is not None and (shapely.get_dimensions(shapes) == 2).any():
        centres = shapely.points(grid.centres(shapes_crs(frame)))
        row, cell = shapely.STRtree(centres).query(shapes, "intersects")
        return _first(frame[name].iloc[row], cell, np.arange(len(centres)))
    if grid.data.crs:
        frame.attrs = recovered_attrs(frame)
    where = _positions(frame, name, grid.data)
    known = np.isfinite(where.points).all(axis=1)
    column, points = frame[name][known], where.points[known]
    for crs in _lattice_systems(where._replace(points=points), grid) if len(points) else ():
        centres = converted(points, where.crs, crs)
        if np.isfinite(centres).all() and (layout := layout_of(centres, frame.attrs.get("cell"))):
            with np.errstate(invalid="ignore"):
                wanted = layout.pixels(grid.centres(crs))
            if (values := per_cell(column, layout.pixels(centres), wanted)) is None:
                raise InputError(f"The table for '{name}' has several values in a cell. Keep one.")
            return values
    return _from_points(column, converted(points, where.crs, grid.plane.crs), grid, is_factor)


def _lattice_systems(where: Positions, grid: Grid) -> list[str | None]:
    """Where the points may be regular. Cells in GeoJSON are in degrees, but were laid on a map."""
    if where.crs is None or not read_crs(where.crs).is_geographic:
        return [where.crs]
    return list(dict.fromkeys([where.crs, grid.plane.crs, utm_crs(*np.median(where.points, 0))]))


def _positions(frame: pd.DataFrame, name: str, data: Positions) -> Positions:
    """Columns that are named as in the fit are in its CRS, unless they have one of their own."""
    alike = frame_crs(frame) is None and set(data.names) <= set(frame)
    where = positions(frame, data.names, data.crs) if alike else positions(frame)
    if where is None:
        raise InputError(
            f"The table for '{name}' has no coordinates. Give it {' and '.join(data.names)}."
        )
    return where


def _from_points(column: pd.Series, points: Array, grid: Grid, is_factor: bool) -> pd.Series:
    """The mean of the points in each cell, or the label of the one nearest to its centre."""
    numbers = grid.cells.numbers(points)
    if column.dtype.kind in "biuf" and not is_factor:
        return column.groupby(numbers).mean().reindex(grid.numbers).reset_index(drop=True)
    order = np.argsort(np.hypot(*(points - grid.cells.centres(numbers)).T))
    return _first(column.iloc[order], numbers[order], grid.numbers)


def _first(values: pd.Series, numbers: Array, wanted: Array) -> pd.Series:
    return values.groupby(numbers).first().reindex(wanted).reset_index(drop=True)
