"""The user's tables as logs: which columns are coordinates, and which are channels."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.alignment import columns
from fieldfit.alignment.options import Options
from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.table import label
from fieldfit.geo.cells import USUAL_NAMES
from fieldfit.geo.evidence import recovered_attrs
from fieldfit.geo.positions import coordinate_pairs, east_first
from fieldfit.io.frames import frame_crs
from fieldfit.io.tables import as_frame

MOST_CHANNELS = 50  # of one log; their covariances take a column for each pair
MOST_LEVELS = 500
SAMPLED = 200  # values that tell whether a column of text is numeric
# What a logger writes about itself. Its mean over a cell means nothing.
HOUSEKEEPING = re.compile(
    r"(gps|obj|object|row|point)?[ _.]?(f?id|index|time|timestamp|date|speed|heading|bearing|course"
    r"|[hpv]dop|fix|quality|sats|satellites|pass|unnamed.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Log:
    name: str
    frame: pd.DataFrame
    coords: list[str]
    channels: dict[str, str]  # the column of each

    def numbers(self, column: str) -> Array:
        """Stray text, such as a logger's error code, is missing."""
        values = pd.to_numeric(self.frame[column], errors="coerce")
        return np.asarray(values.to_numpy(float, na_value=np.nan))

    def points(self) -> Array:
        return np.column_stack([self.numbers(name) for name in self.coords])


def read_logs(surveys: object, options: Options, notes: list[str]) -> list[Log]:
    wanted = options.column_names()
    frames = {name: as_frame(data, wanted) for name, data in _named(surveys).items()}
    for frame in frames.values() if options.crs is None else ():
        frame.attrs = recovered_attrs(frame)
    known = list(dict.fromkeys(column for frame in frames.values() for column in frame))
    for name in wanted:
        if name not in known and name != options.by:
            raise InputError(f"No survey has a column '{name}'. {choices(name, known)}")
    logs = [_log(name, frame, options, notes) for name, frame in frames.items()]
    logs = _with_levels(logs, options.by)
    if options.by and not any(options.by in log.frame for log in logs):
        raise InputError(f"No survey has a column '{options.by}'. {choices(options.by, known)}")
    return _with_own_names(_without_lone_levels(logs, options.by, notes), notes)


def _named(surveys: Any) -> dict[str, object]:
    if isinstance(surveys, Mapping) and surveys and all(map(_is_table, surveys.values())):
        return {str(name): data for name, data in surveys.items()}
    tables = surveys if isinstance(surveys, list | tuple) else [surveys]
    if not tables:
        raise InputError("There are no surveys. Give a table or a file, or a list of them.")
    stems = [Path(t).name.split(".")[0] if isinstance(t, str | os.PathLike) else "" for t in tables]
    return {
        stem if stem and stems.count(stem) == 1 else f"survey{number}": table
        for number, (stem, table) in enumerate(zip(stems, tables, strict=True), 1)
    }


def _is_table(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Mapping) or hasattr(value, "columns")


def _log(name: str, frame: pd.DataFrame, options: Options, notes: list[str]) -> Log:
    if frame.empty:
        raise InputError(f"The survey '{name}' has no rows.")
    coords = _coordinates(name, frame, options.coords)
    if options.channels is None:
        channels = _usual_channels(name, frame, {*coords, options.by}, notes)
    else:
        channels = [column for column in options.channels if column in frame]
    for column in [*coords, *channels, *(column for column in options.valid if column in frame)]:
        if not _is_numeric(frame[column]):
            raise InputError(f"In '{name}', the column '{column}' must hold numbers.")
    if not 0 < len(channels) <= MOST_CHANNELS:
        raise InputError(
            f"The survey '{name}' has {len(channels)} numeric channels to align. Name from 1 to "
            f"{MOST_CHANNELS} of its columns in channels=: {listing(frame.columns, 20)}."
        )
    return Log(name, frame, coords, dict(zip(channels, channels, strict=True)))


def _coordinates(name: str, frame: pd.DataFrame, given: list[str]) -> list[str]:
    """Loggers differ, so one that lacks the given names may have usual ones."""
    if given and all(column in frame for column in given):
        return east_first(given, frame_crs(frame))
    if pairs := coordinate_pairs(frame):
        return pairs[0]
    raise InputError(
        f"Cannot find the coordinates of '{name}' among {listing(frame.columns, 20)}. Name them "
        "with coords=, or call them x and y, or lon and lat."
    )


def _usual_channels(
    name: str, frame: pd.DataFrame, taken: set[str | None], notes: list[str]
) -> list[str]:
    places = {columns.CELL, *(axis for pair in USUAL_NAMES for axis in pair)}
    others = [column for column in frame if column not in taken and column.lower() not in places]
    channels = [c for c in others if not HOUSEKEEPING.fullmatch(c) and _is_numeric(frame[c])]
    if unused := [column for column in others if column not in channels]:
        notes.append(f"Not taken as channels of '{name}': {listing(unused)}.")
    return channels


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "mMc" or (values := column.dropna()).empty:
        return False
    some = values.iloc[:: max(len(values) // SAMPLED, 1)].astype(object)
    return bool(pd.to_numeric(some, errors="coerce").notna().mean() > 0.5)


def _with_levels(logs: list[Log], by: str | None) -> list[Log]:
    """Logs with the same channels repeat one survey. Their names stand in for a `by` column."""
    kinds = Counter(frozenset(log.channels) for log in logs)
    repeats = [log.name for log in logs if kinds[frozenset(log.channels)] > 1]
    if repeats and by is None:
        raise InputError(
            f"The surveys {listing(repeats)} have the same channels. If they are repeats, give "
            "by='date', say, which takes their names unless they have that column. If they are "
            "parts of one survey, join them into one table. Otherwise rename their channels."
        )
    return [
        replace(log, frame=log.frame.assign(**{by: log.name}))
        if by and log.name in repeats and by not in log.frame
        else log
        for log in logs
    ]


def _without_lone_levels(logs: list[Log], by: str | None, notes: list[str]) -> list[Log]:
    """A sensor that went out once, on a day of its own, would share no row with the others."""
    levels: dict[frozenset[str], set[str]] = {}
    for log in (log for log in logs if by in log.frame):
        own = log.frame[by].drop_duplicates().dropna().iloc[: MOST_LEVELS + 1]
        levels.setdefault(frozenset(log.channels), set()).update(map(label, own))
    lone = set()
    for sensor, own in reversed(levels.items()):  # the first keeps its level, if all have one
        others = [each for key, each in levels.items() if key != sensor and key not in lone]
        if len(own) == 1 and others and not any(own & each for each in others):
            lone.add(sensor)
    repeated = [log.name for log in logs if frozenset(log.channels) in lone]
    if repeated:
        notes.append(
            f"With one '{by}' that no other survey has, so repeated for each of theirs: "
            f"{listing(repeated)}."
        )
    return [
        replace(log, frame=log.frame.drop(columns=by)) if log.name in repeated else log
        for log in logs
    ]


def _with_own_names(logs: list[Log], notes: list[str]) -> list[Log]:
    """Different sensors may each log a column such as `altitude`."""
    sensors = {frozenset(log.channels): log.name for log in reversed(logs)}
    uses = Counter(channel for channels in sensors for channel in channels)
    if shared := sorted(channel for channel, count in uses.items() if count > 1):
        notes.append(f"In different surveys, so given the survey's name too: {listing(shared)}.")

    def renamed(log: Log) -> Log:
        sensor = sensors[frozenset(log.channels)]
        return replace(
            log, channels={f"{c}_{sensor}" if c in shared else c: c for c in log.channels}
        )

    return [renamed(log) for log in logs]
