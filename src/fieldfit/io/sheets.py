"""From a sheet's rows to a frame. Text is read as in a CSV file; typed cells are kept."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldfit.errors import InputError
from fieldfit.io.assembly import all_named, assemble
from fieldfit.io.body import Body, observations
from fieldfit.io.cells import Cells, spelling
from fieldfit.io.columns import Column, marks_of, text_values, typed_values
from fieldfit.io.frames import EXACT_IN_FLOAT
from fieldfit.io.header import find_header, without_repeats
from fieldfit.io.numerals import Marks
from fieldfit.io.rows import SAMPLE_ROWS, Row, without_notes

_DTYPES: dict[type, str] = {
    **dict.fromkeys([int, float], "float64"),
    bool: "boolean",
    **dict.fromkeys([datetime.date, datetime.datetime], "datetime64[us]"),
    **dict.fromkeys([datetime.time, datetime.timedelta], "timedelta64[us]"),
}
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[-/.]\d\d?[-/.]")


def parse(rows: list[Row]) -> pd.DataFrame:
    sample = [Row(row.line, list(map(spelling, row.cells))) for row in rows[:SAMPLE_ROWS]]
    header = find_header(sample)
    below = without_notes([row for row in rows if row.line >= header.first_line])

    def body_above(end: int | None) -> Body:
        kept, repeats = without_repeats([r for r in below if not end or r.line < end], header)
        return Body(_table(header.names, kept), [row.line for row in kept], repeats)

    return observations(header, body_above)


def _table(names: list[str], rows: list[Row]) -> pd.DataFrame:
    lines, body = zip(*rows, strict=True)
    cells = np.array(body, dtype=object).T
    typed = [np.array([type(cell) is not str for cell in column]) for column in cells]
    texts = [Column.of(Cells.of(each)) for each in np.where(typed, "", cells).tolist()]
    marks = marks_of(texts)
    columns = [
        _values(cells[i], typed[i], texts[i], name, marks, lines)
        for i, name in enumerate(all_named(names))
    ]
    return assemble(names, columns, marks, lines)


def _values(
    cells: Any,
    typed: NDArray[np.bool_],
    text: Column,
    name: str,
    marks: Marks,
    lines: Sequence[int],
) -> Any:
    """One array of the typed cells and the `text` between them. It is text unless all agree."""
    if not typed.any():
        return text
    dtype, *others = {_DTYPES[kind] for kind in set(map(type, cells[typed]))}
    read: Any = typed_values(text, name, marks, lines) if text.present else [None] * len(cells)
    if others or (text.present and read.dtype != dtype):
        values = np.array(text_values(text, marks), dtype=object)
        values[typed] = list(map(spelling, cells[typed]))
        return pd.Series(values.tolist()).array
    stored = list(map(_duration, cells[typed])) if dtype.startswith("time") else cells[typed]
    merged = pd.Series(read, dtype=dtype)
    merged[typed] = pd.array(stored, dtype=dtype)
    if dtype.startswith("date"):
        _check_not_swapped(merged[typed], text, name)
    return _plainest(merged)


def _check_not_swapped(stored: pd.Series, text: Column, name: str) -> None:
    """A spreadsheet that expects the month first converts 02/03 and leaves 13/03 as text."""
    left = next(filter(_DAY_OR_MONTH_FIRST.match, text.present), None)
    if left and (stored.dt.day <= 12).all() and (stored.dt.day != stored.dt.month).any():
        raise InputError(
            f"Column '{name}' has text such as '{left}' among its dates, and in those the day and "
            "month may have been swapped. Check them, and enter all as dates."
        )


def _plainest(values: pd.Series) -> Any:
    """In the type that a CSV file of these values gives."""
    if values.dtype == "boolean":
        return values.array if values.hasnans else values.to_numpy(bool)
    array = values.to_numpy()
    small = array.dtype.kind == "f" and (np.abs(array) <= EXACT_IN_FLOAT).all()
    return array.astype(np.int64) if small and (array % 1 == 0).all() else array


def _duration(cell: datetime.time | datetime.timedelta) -> datetime.timedelta:
    if isinstance(cell, datetime.timedelta):
        return cell
    return datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
