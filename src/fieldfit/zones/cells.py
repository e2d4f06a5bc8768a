"""The cells that zones divide: their places, and draws of their covariate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fieldfit.arrays import Array, distinct, row_keys
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table
from fieldfit.geo.cells import Plane, plane_for
from fieldfit.geo.positions import Positions, coordinate_pairs, positions
from fieldfit.io.frames import map_attrs
from fieldfit.model.structure import Latent
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.locations import on_map
from fieldfit.posterior.result import Result
from fieldfit.posterior.terms import true_value_draws
from fieldfit.posterior.true_values import Evidence
from fieldfit.zones.tiles import Tiles

GRID_DRAWS = 200


class Ground(NamedTuple):
    tiles: Tiles
    plane: Plane
    names: list[str]  # of the plane's axes


def cells_of(
    result: Result, covariate: str, grid: Table | None, coords: Sequence[str] | None
) -> tuple[pd.DataFrame, Array, Ground | None]:
    """One for each place, or failing that for each unit or row, with (draw, cell) of its value."""
    table = grid or result.table
    values, unit_of_row, unit_names = _values(result, covariate, grid)
    where = positions(grid.frame, coords, _crs(result)) if grid else on_map(result, coords)
    rows = np.flatnonzero(np.isfinite(values[0, unit_of_row]))
    if where and len(placed := rows[np.isfinite(where.points[rows]).all(axis=1)]):
        rows, keys = placed, row_keys(*where.points[placed].T)
    else:
        where, keys = None, unit_of_row[rows]
    if not len(rows):
        raise InputError(f"'{covariate}' is blank in all the cells.")
    cell_of_row, first = distinct(keys)
    shares = 1 / np.bincount(cell_of_row)[cell_of_row]
    means = sparse.csr_array(
        (shares, (cell_of_row, unit_of_row[rows])), (len(first), values.shape[1])
    )
    pairs = [*coordinate_pairs(table.frame), where.names] if where else []
    names = dict.fromkeys([*unit_names, *(name for pair in pairs for name in pair)])
    cells = table.frame.iloc[rows[first]][list(names)].copy()
    ground = _ground(where._replace(points=where.points[rows[first]]), cells) if where else None
    return cells, (means @ values.T).T, ground


def _crs(result: Result) -> str | None:
    return where.crs if (where := on_map(result)) else None


def _values(result: Result, covariate: str, grid: Table | None) -> tuple[Array, Array, list[str]]:
    """(draw, unit), each row's unit, and the columns that name it."""
    latent = next((each for each in result.structure.latents if each.name == covariate), None)
    table = grid or result.table
    if grid and latent and covariate not in grid.frame:
        return _from_readings(result, latent, grid)
    if grid or not latent:
        return table.numbers(Name(covariate), missing=True)[None], np.arange(len(table)), []
    draws, unit = true_value_draws(result, covariate)[1], latent.readings.unit
    return (
        (draws, table.labels(unit)[0], unit.names()) if unit else (draws, np.arange(len(table)), [])
    )


def _from_readings(result: Result, latent: Latent, grid: Table) -> tuple[Array, Array, list[str]]:
    """A cell without any reading is left blank."""
    linked = [
        each for each in result.structure.latents if each.readings.unit == latent.readings.unit
    ]
    evidence = Evidence(linked, grid, result.table, [latent.name])
    given = evidence.conditional(np.arange(len(grid)), Draws.of(result, GRID_DRAWS))
    shape = (len(given.latents), *given.pull[0].shape)
    values = given.at(result.generator("zones", 0).standard_normal(shape))[latent.name]
    unread = np.all([grid.blank(node.names()) for node in latent.readings.columns], axis=0)
    values = np.column_stack([values, np.full(len(values), np.nan)])
    return values, np.where(unread, values.shape[1] - 1, given.unit_of_row), []


def _ground(where: Positions, cells: pd.DataFrame) -> Ground | None:
    """Also tells the cells their CRS."""
    if len(where.points) < 3 or not np.ptp(where.points, axis=0).all():
        return None
    plane = plane_for(where.points, where.names, where.crs)
    if not cells.attrs.get("crs"):
        cells.attrs = map_attrs(where.crs, where.names)
    names = ["Easting (m)", "Northing (m)"] if plane.degrees else where.names
    return Ground(Tiles(plane.from_given(where.points)), plane, names)
