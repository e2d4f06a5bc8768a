"""Cells over a fit's field, with every column that it needs in order to predict them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table, label, ordered_codes
from fieldfit.geo.cells import Cells, plane_for
from fieldfit.geo.covariates import Grid, is_source, per_cell, sampled
from fieldfit.geo.coverage import bounded, cells_inside, footprint
from fieldfit.geo.positions import MAP_NAMES, Positions
from fieldfit.io.frames import map_attrs
from fieldfit.posterior import needs
from fieldfit.posterior.locations import on_map
from fieldfit.posterior.result import Result

MAX_ROWS = 10_000_000
OFF_CENTRE = 1e-3  # of a cell
NEW_GROUP = "(new)"


def grid(
    result: Result,
    cell: float,
    boundary: Any,
    at: Mapping[str, Any] | None,
    coords: Sequence[str] | None,
) -> pd.DataFrame:
    data = _data(result, coords)
    sources, levels = _given(result, {} if at is None else at, data.names)
    absent = [name for name in _wanted(result, [*sources, *levels]) if name not in data.names]
    plane = plane_for(data.points, data.names, data.crs)
    points = plane.from_given(data.points)
    rows = _FittedRows(result, points, Cells.covering(points, cell), absent, levels)
    area = None if boundary is None else bounded(boundary, data, plane)
    copies = math.prod(map(len, rows.levels.values()))
    laid = Grid(*_cells(area, points, cell, copies, only_data=bool(rows.names)), plane, data)
    frame = _coordinates(laid, result.columns)
    for name, source in sources.items():
        frame[name] = sampled(source, name, laid, name in needs.factors(result))
    numbers, blocks = laid.cells.numbers(points), []
    for values in itertools.product(*rows.levels.values()):
        setting = dict(zip(rows.levels, values, strict=True))
        blocks.append(frame.assign(**setting, **rows.columns(setting, numbers, laid.numbers)))
    return pd.concat(blocks, ignore_index=True)


def _data(result: Result, coords: Sequence[str] | None) -> Positions:
    data = on_map(result, coords)
    if data is None or not np.isfinite(data.points).all(axis=1).any():
        raise InputError(
            "The fit has no field in two coordinates, and no columns such as x and y. Name their "
            "columns, as in coords=['east', 'north']."
        )
    return data._replace(points=data.points[np.isfinite(data.points).all(axis=1)])


def _given(
    result: Result, at: Mapping[str, Any], coordinates: list[str]
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The maps to sample, and the levels. A constant is one level."""
    if not isinstance(at, Mapping):
        raise InputError("at= must be a dict from columns to values, as in at={'clay': 25}.")
    names = [*(each.name for each in result.structure.latents), *result.columns]
    names = [name for name in names if name not in coordinates]
    sources, levels = {}, {}
    for name, value in at.items():
        if name not in names:
            raise InputError(f"at= cannot set '{name}' in this model. {choices(str(name), names)}")
        if is_source(value):
            sources[name] = value
            continue
        levels[name] = values = list(value) if pd.api.types.is_list_like(value) else [value]
        plain = values and all(pd.api.types.is_scalar(each) for each in values)
        if not plain or len(set(values)) < len(values) or pd.isna(values).any():
            raise InputError(
                f"at= must give '{name}' one value, a list of different levels, a raster file, or "
                "a table with coordinates."
            )
    return sources, levels


def _wanted(result: Result, given: list[str]) -> list[str]:
    names, unknown = needs.needed(result, given)
    names += [n for each in unknown for node in each.readings.nodes() for n in node.names()]
    return [name for name in dict.fromkeys(names) if name in result.columns and name not in given]


def _cells(
    area: Any, points: Array, side: float, copies: int, *, only_data: bool
) -> tuple[Cells, Array]:
    cells = Cells.covering(points if area is None else np.reshape(area.bounds, (2, 2)), side)
    numbers = np.unique(cells.numbers(points)) if area is None else np.empty(0, int)
    if area is None:
        area = shapely.Polygon() if only_data else footprint(points).buffer(side / 2)
    if (count := max(area.area / side**2, len(numbers)) * copies) > MAX_ROWS:
        raise InputError(
            f"Cells of {side:g} would make about {count:,.0f} rows, and the most is {MAX_ROWS:,}. "
            "Use a larger cell= (in metres if the coordinates are degrees), or fewer levels."
        )
    inside = np.zeros(cells.columns * cells.rows, bool)
    inside[numbers] = inside[cells_inside(area, cells)] = True
    if not inside.any():
        raise InputError(
            f"No cell of {side:g} has its centre in the boundary. Use a smaller cell=."
        )
    return cells, np.flatnonzero(inside)


def _coordinates(laid: Grid, taken: Sequence[str]) -> pd.DataFrame:
    centres, names = laid.centres(), laid.data.names
    frame = pd.DataFrame(laid.plane.to_given(centres), columns=names)
    if laid.plane.degrees:
        names = list(MAP_NAMES) if {"x", "y"} & {*taken, *names} else ["x", "y"]
        frame[names] = centres
    frame.attrs = map_attrs(laid.plane.crs, names, laid.cells.size)
    return frame


class _FittedRows:
    """What the fitted rows supply of the `absent` columns, if they are centred on the cells.

    A factor that varies within cells, such as a survey's date, joins the `levels`.
    """

    def __init__(
        self,
        result: Result,
        points: Array,
        cells: Cells,
        absent: list[str],
        levels: dict[str, list[Any]],
    ) -> None:
        numbers = cells.numbers(points)
        centred = np.abs(points - cells.centres(numbers)).max() <= OFF_CENTRE * cells.size
        self.usable = centred and len(points) == len(result.table)
        self.table, self.levels = result.table, dict(levels)
        self.groups = [name for name in absent if name in needs.groupings(result)]
        names = [name for name in absent if name not in self.groups]
        if names and not self.usable:
            raise _lacking(result, names, list(levels))
        for name in [name for name in names if name in needs.factors(result)]:
            keys = [
                numbers,
                *(self.table.frame[key] for key in self.levels if key in result.columns),
            ]
            if self.table.frame[name].groupby(keys, observed=True).nunique().max() > 1:
                self.levels[name] = list(ordered_codes(self.table.frame[name])[1])
        self.names = [name for name in names if name not in self.levels]

    def columns(self, setting: Mapping[str, Any], numbers: Array, wanted: Array) -> dict[str, Any]:
        """`numbers` are the fitted rows' cells. Where a cell's group is not known, it is new."""
        found = {name: self._values(name, setting, numbers, wanted) for name in self.names}
        if varying := [name for name, values in found.items() if values is None]:
            raise InputError(
                f"The fitted rows have no single value of {listing(varying)} in a cell. Give one, "
                f"or a list of levels, as in at={{'{varying[0]}': ...}}."
            )
        for name in self.groups:
            own = per_cell(self.table.frame[name], numbers, wanted) if self.usable else None
            found[name] = NEW_GROUP if own is None else _or_new(own)
        return found

    def _values(
        self, name: str, setting: Mapping[str, Any], numbers: Array, wanted: Array
    ) -> pd.Series | None:
        column = self.table.frame[name]
        if (values := per_cell(column, numbers, wanted)) is not None:
            return values
        own = _rows_at(self.table, setting)
        return per_cell(column[own], numbers[own], wanted) if own.any() else None


def _or_new(groups: pd.Series) -> Any:
    return groups.to_numpy(object, na_value=NEW_GROUP) if groups.hasnans else groups


def _rows_at(table: Table, setting: Mapping[str, Any]) -> Array:
    rows = np.ones(len(table), bool)
    for name in setting.keys() & set(table.frame):
        codes, levels = table.labels(Name(name))
        rows &= (np.array(levels) == label(setting[name]))[codes]
    return rows


def _lacking(result: Result, names: list[str], given: list[str]) -> InputError:
    """A latent covariate is named in place of its readings."""
    for latent in needs.needed(result, given)[1]:
        own = {name for node in latent.readings.nodes() for name in node.names()}
        if own & set(names):
            names = [latent.name, *(name for name in names if name not in own)]
    example = ", ".join(f"'{name}': ..." for name in names[:3])
    return InputError(
        f"The grid needs {listing(names)}, and the fitted rows are not the centres of these cells. "
        f"Give each a value, a list of levels, a raster file or a table, as in at={{{example}}} "
        f"(on the command line, --at {names[0]}=VALUE)."
    )
