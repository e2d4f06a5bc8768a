"""Logs as surveys: the usable readings of one sensor at one level of `by`, on the plane."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldfit.alignment.logs import MOST_LEVELS, Log
from fieldfit.alignment.mistakes import no_data_codes, refuse_strays, strays
from fieldfit.alignment.options import Options
from fieldfit.alignment.placing import boundary_on, common_plane, placed
from fieldfit.alignment.repeats import merged
from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted, listing
from fieldfit.formula.table import label, ordered_codes
from fieldfit.geo.cells import Plane

NO_DATA = 1e30  # GIS files mark a blank with the largest float
# What became of a reading. The first reason that applies is the one counted.
FATES = ("used", "missing", "invalid", "outside")
USED, MISSING, INVALID, OUTSIDE = range(len(FATES))


@dataclass(frozen=True)
class Survey:
    name: str
    level: int | None  # None if it holds for every level
    channels: list[str]
    points: Array  # (position, axis), each position once
    values: Array  # (position, channel), NaN where there is none
    fates: Array  # (channel, fate): counts of readings


class Surveys(NamedTuple):
    each: list[Survey]
    levels: pd.Series  # empty without `by`
    plane: Plane
    boundary: Any


class _Rows(NamedTuple):
    points: Array
    values: Array
    fates: Array  # (row, channel)
    levels: Array  # −1 for none

    def in_use(self) -> Array:
        return np.asarray((self.fates == USED).any(axis=1))


class _Laid(NamedTuple):
    plane: Plane
    boundary: Any
    points: list[Array]  # of each log


def surveys_of(logs: list[Log], options: Options, notes: list[str]) -> Surveys:
    levels, codes = _levels(logs, options.by, notes)
    tables = [_screened(log, code, options, notes) for log, code in zip(logs, codes, strict=True)]
    if options.boundary is None:
        for log, rows in zip(logs, tables, strict=True):
            refuse_strays(log, rows.points, rows.in_use())
    laid = _first_laid(logs, tables, options)
    if options.boundary is not None:  # what lies outside has no say in the choice of a plane
        tables = [
            _clipped(*each, laid.boundary) for each in zip(logs, tables, laid.points, strict=True)
        ]
        laid = _laid(logs, tables, [rows.in_use() for rows in tables], options, laid)
    sensors: dict[frozenset[str], list[tuple[Log, _Rows]]] = {}
    for log, rows, points in zip(logs, tables, laid.points, strict=True):
        sensors.setdefault(frozenset(log.channels), []).append((log, rows._replace(points=points)))
    each = [survey for own in sensors.values() for survey in _split(own, options)]
    return Surveys(each, levels, laid.plane, laid.boundary)


def _first_laid(logs: list[Log], tables: list[_Rows], options: Options) -> _Laid:
    chosen = [rows.in_use() for rows in tables]
    try:
        return _laid(logs, tables, chosen, options)
    except InputError:
        if options.boundary is None:
            raise
    # A stray fix may be too far away to share any plane with the field.
    for own, rows in zip(chosen, tables, strict=True):
        own[own] = ~strays(rows.points[own])
    return _laid(logs, tables, chosen, options)


def _laid(
    logs: list[Log],
    tables: list[_Rows],
    chosen: list[Array],
    options: Options,
    earlier: _Laid | None = None,
) -> _Laid:
    """All rows, on the plane that suits the chosen ones."""
    places = [
        placed(log, rows.points[own], options.crs)
        for log, rows, own in zip(logs, tables, chosen, strict=True)
    ]
    plane = common_plane(places, options)
    if earlier and earlier.plane == plane:
        return earlier
    boundary = None if options.boundary is None else boundary_on(plane, places[0], options.boundary)
    points = [
        plane._replace(latitude_first=own.plane.latitude_first).from_given(rows.points)
        for own, rows in zip(places, tables, strict=True)
    ]
    return _Laid(plane, boundary, points)


def _levels(logs: list[Log], by: str | None, notes: list[str]) -> tuple[pd.Series, list[Array]]:
    """The levels in order, and each row's number. Logs may spell one level in different types."""
    found = {log.name: pd.factorize(log.frame[by]) for log in logs if by in log.frame}
    if not found:
        return pd.Series(), [np.full(len(log.frame), -1) for log in logs]
    if (count := max(len(values) for _, values in found.values())) > MOST_LEVELS:
        raise InputError(
            f"'{by}' has {count:,} different values, but by= must tell whole surveys apart. For "
            "time stamps, make a column of their dates."
        )
    levels = pd.concat([pd.Series(values) for _, values in found.values()], ignore_index=True)
    levels = levels[~levels.astype(object).map(label).duplicated()]
    levels = levels.iloc[np.argsort(ordered_codes(levels)[0])].reset_index(drop=True)
    number = {label(value): index for index, value in enumerate(levels)}
    codes = {log.name: np.full(len(log.frame), -1) for log in logs}
    for name, (own, values) in found.items():
        codes[name] = np.array([*(number[label(value)] for value in values), -1])[own]
        if blank := np.count_nonzero(own < 0):
            notes.append(f"Rows of '{name}' that were dropped for lack of '{by}': {blank:,}.")
    return levels, list(codes.values())


def _screened(log: Log, levels: Array, options: Options, notes: list[str]) -> _Rows:
    """A range on a channel drops that reading alone. One on another column drops the row."""
    points, own = log.points(), list(log.channels.values())
    values = np.column_stack([log.numbers(column) for column in own])
    fates = np.where(np.abs(values) > NO_DATA, INVALID, USED).astype(np.int8)
    for column, (low, high) in options.valid.items():
        if column in log.frame:
            numbers = log.numbers(column)
            target = own.index(column) if column in own else slice(None)
            fates[(numbers < low) | (numbers > high), target] = INVALID
    fates[np.isnan(values)] = MISSING
    fates[~np.isfinite(points[:, 0]) | ~np.isfinite(points[:, 1])] = MISSING
    if options.by in log.frame:
        fates[levels < 0] = MISSING
    for column, numbers, fate in zip(own, values.T, fates.T, strict=True):
        is_bounded = np.isfinite(options.valid.get(column, np.inf)).all()
        if not is_bounded and len(codes := no_data_codes(numbers[fate == USED])):
            fate[is_code := np.isin(numbers, codes) & (fate == USED)] = INVALID
            notes.append(
                f"In '{log.name}', '{column}' is {listing(f'{code:g}' for code in codes)} in "
                f"{counted(int(is_code.sum()), 'row')}, far from its other readings. That is taken "
                f"as a code for no data; to keep it, give valid={{'{column}': (low, high)}}."
            )
        if not (fate == USED).any():
            raise InputError(
                f"'{log.name}' has no usable reading of '{column}': {(fate == INVALID).sum():,} "
                f"are invalid and {(fate == MISSING).sum():,} missing. Check valid= and the "
                "units, or leave it out of channels=."
            )
    return _Rows(points, values, fates, levels)


def _clipped(log: Log, rows: _Rows, points: Array, boundary: Any) -> _Rows:
    import shapely

    outside = ~shapely.intersects_xy(boundary, *points.T)
    rows = rows._replace(
        fates=np.where(outside[:, None] & (rows.fates == USED), OUTSIDE, rows.fates)
    )
    if not rows.in_use().any():
        raise InputError(
            f"No reading of '{log.name}' lies inside the boundary. Give the boundary in the "
            "survey's coordinates, or with a CRS of its own."
        )
    return rows


def _split(logs: list[tuple[Log, _Rows]], options: Options) -> Iterator[Survey]:
    """One sensor's logs, level by level. Logs of the same level are pooled."""
    channels = list(logs[0][0].channels)
    levels = np.unique(np.concatenate([pd.unique(rows.levels) for _, rows in logs]))
    for level in levels[levels >= 0].tolist() or [-1]:
        parts = [_part(log, rows, level, channels) for log, rows in logs]
        points, values, fates = (np.concatenate(each) for each in zip(*parts, strict=True))
        names = itertools.compress((log.name for log, _ in logs), (len(p[0]) for p in parts))
        counts = np.array([np.bincount(fate, minlength=len(FATES)) for fate in fates.T])
        kept = (fates == USED).any(axis=1)
        values = np.where(fates == USED, values, np.nan)
        positions = merged(points[kept], values[kept], options.cell)
        yield Survey(", ".join(names), None if level < 0 else level, channels, *positions, counts)


def _part(log: Log, rows: _Rows, level: int, channels: list[str]) -> tuple[Array, Array, Array]:
    chosen = np.flatnonzero(rows.levels == level)
    order = [list(log.channels).index(channel) for channel in channels]
    return rows.points[chosen], rows.values[chosen][:, order], rows.fates[chosen][:, order]
