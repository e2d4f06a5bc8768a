"""Where a fit's rows lie, in the metric that its fields use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table
from fieldfit.geo.cells import usual_names
from fieldfit.geo.positions import Positions, positions
from fieldfit.geo.projection import Projection, projection_for
from fieldfit.io.frames import frame_crs
from fieldfit.posterior.result import Result
from fieldfit.terms.field import Field, Places


class Locations(NamedTuple):
    """Arrays are (row, axis), with a longitude first. A transect has one axis."""

    names: list[str]
    given: Array  # in the data's units
    planar: Array
    projection: Projection | None

    def from_plane(self, points: Array) -> Array:
        """Points in the plane, in the form of `given`."""
        if self.projection is None:
            return points
        return self.projection.from_plane(points)[:, :: -1 if self.projection.latitude_first else 1]


def fields_of(result: Result) -> list[Field]:
    return [term for term, _, _ in result.structure.placed() if isinstance(term, Field)]


def locate(
    results: Sequence[Result], coords: Sequence[str] | None, table: Table | None = None
) -> Locations:
    """The rows of `table`, or of the first fit.

    Without `coords`, the columns are those of a field in the plane, else ones with the usual names,
    and else that of a transect.
    """
    table = results[0].table if table is None else table
    places: list[Places] = [field.places for result in results for field in fields_of(result)]
    names = [coords] if isinstance(coords, str) else list(coords or ())
    if not names and not any(len(each.coordinates) == 2 for each in places):
        names = _usual_names(results, table)
    places = [each for each in places if not names or set(each.coordinates) == set(names)]
    if places:
        own = max(places, key=lambda each: len(each.coordinates))
        return _located(own.coordinates, own.as_given(table), own.projection)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise InputError(
            "The model has no spatial field to take coordinates from. Name their columns, as in "
            "coords=['east', 'north']."
            if not names
            else f"coords= must name one or two different columns, not {names}."
        )
    given = np.column_stack([table.numbers(Name(str(name))) for name in names])
    return _located(names, given, projection_for(given, names, frame_crs(table.frame)))


def _located(names: list[str], given: Array, projection: Projection | None) -> Locations:
    order = slice(None, None, -1 if projection and projection.latitude_first else 1)
    planar = projection.to_plane(given) if projection else given
    return Locations(names[order], given[:, order], planar, projection)


def _usual_names(results: Sequence[Result], table: Table) -> list[str]:
    """Those that a model uses go first."""
    responses = {name for each in results for name in each.structure.response.names()}
    names = [name for name in table.frame if name not in responses]
    used = [name for name in names if any(name in each.columns for each in results)]
    return usual_names(used) or usual_names(names)


def on_map(result: Result, coords: Sequence[str] | None = None) -> Positions | None:
    """The fitted rows with their CRS: by `coords`, a field's columns, or the usual names."""
    frame, crs = without_response(result, result.table.frame), None
    for field in fields_of(result) if coords is None else ():
        names = [name for name in field.places.expression.names() if name in frame]
        if len(field.places.coordinates) == len(set(names)) == len(names) == 2:
            coords, crs = names, field.places.crs
            break
    if coords is None:
        coords = usual_names(name for name in frame if name in result.columns) or None
    return positions(frame, coords, crs)


def without_response(result: Result, frame: pd.DataFrame) -> pd.DataFrame:
    """A response called y is no coordinate."""
    return frame.drop(columns=result.structure.response.names(), errors="ignore")
