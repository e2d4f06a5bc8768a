"""Dates in their usual spellings, read only when a column has just one possible meaning."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?", re.ASCII)
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(\. |[-/. ])(\d{1,2}|[a-z]{3,9})(?:\2|\.?,? )(\d{1,4})"
    r"(?:(?:,? |t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)"
    r" ?(?:(?P<half>[ap])m)? ?(?P<zone>z|utc|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)


def parse_dates(cells: list[str]) -> NDArray[np.datetime64] | None:
    """The dates, or None if a cell is not a date or the order of day and month is unknown."""
    if all(map(_ISO.fullmatch, cells)):
        return _from_iso(cells)
    matches = []
    for cell in cells:
        if not (match := _DATE.fullmatch(cell.lower())):
            return None
        matches.append(match)
    if len({match["zone"] is None for match in matches}) > 1:
        return None
    readings = {
        tuple(_to_iso(match, order) for match in matches) for order in ("dmy", "mdy", "ymd")
    }
    parsed = (_from_iso(list(reading)) for reading in readings if all(reading))
    possible = [dates for dates in parsed if dates is not None]
    return possible[0] if len(possible) == 1 else None


def _from_iso(cells: list[str]) -> NDArray[np.datetime64] | None:
    try:
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, cache=False)
    except ValueError:
        return None
    return np.asarray(dates.tz_localize(None), dtype="datetime64[us]")


def _to_iso(match: re.Match[str], preferred_order: str) -> str:
    """Spell a date in ISO 8601, or give "" if it cannot be one in this order."""
    order = _evident_order(match) or preferred_order
    part = dict(zip(order, match.group(1, 3, 4), strict=True))
    year, month, day = part["y"], str(_MONTHS.get(part["m"], part["m"])), part["d"]
    # 1.2.10 and 1-2-10 are more often plots than dates.
    if len(year) == 2 and (match[2] == "/" or part["m"].isalpha()):
        year = ("20" if year < "69" else "19") + year
    if not (len(year) == 4 and year[0] in "12" and (year + month + day).isdigit()):
        return ""
    return f"{year}-{month:0>2}-{day:0>2}{_time(match)}"


def _evident_order(match: re.Match[str]) -> str | None:
    if match[1].isalpha():
        return "mdy"
    if len(match[1]) == 4:
        return "ymd"
    return "dmy" if match[3].isalpha() or "." in match[2] else None


def _time(match: re.Match[str]) -> str:
    if match["hour"] is None:
        return "T00:00"
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    zone = match["zone"] or ""
    return f"T{hour:02}{match['rest']}{'Z' if zone.isalpha() else zone}"
