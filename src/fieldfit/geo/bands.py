"""A table of cells as a raster's bands."""

import itertools
import os
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.geo.pixels import layout_of
from fieldfit.geo.positions import MAP_NAMES, Positions, coordinate_pairs, is_degrees
from fieldfit.io import geotiff

FIRST = ("mean", "sd", "lower", "upper", "p_above", "extrapolated")
MAX_LEVELS = 500
MAX_LEVEL_COLUMNS = 3
EXACT_IN_SINGLE = 2**24


def write_raster(
    frame: pd.DataFrame,
    wanted: Collection[str],
    where: Positions,
    crs: str,
    path: str | os.PathLike[str],
) -> None:
    """A band for each of the `wanted` columns that is numeric, and in long form for each level."""
    layout = layout_of(where.points, frame.attrs.get("cell"))
    if layout is None:
        raise InputError(
            f"{' and '.join(where.names)} are not the centres of a regular grid, so they cannot be "
            "a raster. Predict on fit.grid(cell) (on the command line, --cell), or write points "
            "to a .gpkg file."
        )
    pixels = layout.pixels(where.points)
    # Degrees beside a map's coordinates are called x and y only if those have other names.
    pairs = [p for p in coordinate_pairs(frame) if is_degrees(p) or where.names == list(MAP_NAMES)]
    others = frame.drop(columns=[*itertools.chain(where.names, *pairs, {"cell"} & set(frame))])
    by = _level_columns(others, pixels)
    columns = _numeric(others[[name for name in others if name in wanted and name not in by]])
    levels = dict(_levels(frame, by))
    single = all(not (np.abs(values) > EXACT_IN_SINGLE).any() for values in columns.values())
    dtype = np.float32 if single else np.float64

    def bands() -> Iterator[Array]:
        for values, rows in itertools.product(columns.values(), levels.values()):
            band = np.full(layout.rows * layout.columns, np.nan, dtype)
            band[pixels[rows]] = values[rows]
            yield band.reshape(layout.rows, layout.columns)

    names = [name + level for name, level in itertools.product(columns, levels)]
    geotiff.write(path, layout, crs, names, bands(), dtype)


def _numeric(frame: pd.DataFrame) -> dict[str, Array]:
    """Predictions come first, as a GIS shows the first band."""
    columns = {}
    for name in sorted(frame, key=lambda name: (*FIRST, name).index(name)):
        column = frame[name]
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        if (column.cat.categories if is_category else column.infer_objects()).dtype.kind in "biuf":
            columns[name] = column.astype("Float64").to_numpy(float, na_value=np.nan)
    if not columns:
        raise InputError(
            "A raster needs a numeric column besides the coordinates. Write predictions, or write "
            "text to a .gpkg file."
        )
    if "extrapolated" in columns and "mean" in columns:
        blank = np.isnan(columns["mean"])
        columns["extrapolated"] = np.where(blank, np.nan, columns["extrapolated"])
    return columns


def _level_columns(frame: pd.DataFrame, pixels: Array) -> list[str]:
    """The fewest columns that tell apart the rows of each pixel. Labels go before numbers."""
    if not pd.Series(pixels).duplicated().any():
        return []
    counts = {name: frame[name].nunique() for name in frame if name not in (*FIRST, "geometry")}
    names = [n for n, count in counts.items() if 1 < count <= MAX_LEVELS and not frame[n].hasnans]
    names.sort(key=lambda name: (counts[name], frame[name].dtype.kind in "iuf"))
    for size in range(1, MAX_LEVEL_COLUMNS + 1):
        for by in map(list, itertools.combinations(names[:12], size)):
            level = frame.groupby(by, observed=True).ngroup().to_numpy()
            count = level.max() + 1
            # A measurement tells rows apart too, but its values do not recur from cell to cell.
            recurs = count <= min(MAX_LEVELS, 4 * np.unique_counts(pixels).counts.max())
            if recurs and not pd.Series(pixels * count + level).duplicated().any():
                return [name for name in frame if name in by]
    raise InputError(
        "Some cells have several rows, and no column of levels, such as a date, tells them apart. "
        "Keep one row for each cell, or write points to a .gpkg file."
    )


def _levels(frame: pd.DataFrame, by: list[str]) -> Iterator[tuple[str, Array | slice]]:
    """What each level adds to a band's name, and its rows."""
    if not by:
        yield "", slice(None)
        return
    for rows in frame.groupby(by, observed=True).indices.values():
        values = [str(frame[name].iloc[rows[0]]).removesuffix(" 00:00:00") for name in by]
        yield "".join(f" {name}={value}" for name, value in zip(by, values, strict=True)), rows
