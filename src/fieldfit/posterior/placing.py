"""Tie predictions to the places of their rows, so that they can be written as a map."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.errors import InputError
from fieldfit.geo.cells import plane_for
from fieldfit.geo.origin import remember
from fieldfit.geo.positions import MAP_NAMES, Positions, coordinate_pairs, positions
from fieldfit.geo.projection import crs_of, refuse_other_crs
from fieldfit.io.frames import frame_crs, map_attrs
from fieldfit.posterior.locations import on_map, without_response
from fieldfit.posterior.result import Result

SAME_PLACE = 0.01  # metres


def placed_rows(result: Result, frame: pd.DataFrame) -> pd.DataFrame:
    """The columns that place the rows, and any levels, with attrs for a map.

    Coordinates without a CRS of their own are in the fit's. Those in another are refused.
    """
    fitted = None
    with suppress(InputError):  # a model may take for covariates what only looks like coordinates
        fitted = on_map(result)
    rows = without_response(result, frame)
    if fitted and set(fitted.names) <= set(rows):
        _refuse_other_crs(result, fitted, rows)
        if frame_crs(rows) is None or not coordinate_pairs(rows):
            rows.attrs = {**rows.attrs, **_as_fitted(fitted, rows)}
    places = {"geometry", *(name for pair in coordinate_pairs(rows) for name in pair)}
    return rows[[name for name in rows if name in places or name in result.columns]]


def place(predicted: pd.DataFrame, given: pd.DataFrame, rows: pd.DataFrame) -> None:
    if places := ["geometry"] if "geometry" in rows else next(iter(coordinate_pairs(rows)), []):
        remember(predicted, given.attrs, rows, places)


def _refuse_other_crs(result: Result, fitted: Positions, rows: pd.DataFrame) -> None:
    stated = crs_of(fitted.names, frame_crs(rows))
    if stated and stated != fitted.crs and set(fitted.names) <= set(result.columns):
        new = positions(rows, fitted.names)
        refuse_other_crs(fitted.crs, new.crs if new else None)


def _as_fitted(fitted: Positions, rows: pd.DataFrame) -> dict[str, Any]:
    """A grid over degrees that went through a CSV file is still regular in its map's columns."""
    for pair in (["x", "y"], list(MAP_NAMES)):
        columns = [*fitted.names, *pair]
        if len(set(columns) & set(rows.select_dtypes("floating"))) == len(columns):
            plane = plane_for(fitted.points, fitted.names, fitted.crs)
            given, on_plane = np.hsplit(rows[columns].to_numpy(float, na_value=np.nan), 2)
            if plane.degrees and np.allclose(plane.from_given(given), on_plane, 0, SAME_PLACE):
                return map_attrs(plane.crs, pair)
    return map_attrs(fitted.crs, fitted.names)
