"""Write a frame as an Excel workbook, in which text stays text."""

import datetime
import math
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from fieldfit.errors import InputError

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_LONG = 10**15  # Excel keeps 15 digits
_FIRST_DAY = datetime.datetime(1900, 3, 1)  # Excel's calendar is wrong or absent before it
_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
    datetime.time: "hh:mm:ss",
}


def dump(frame: pd.DataFrame, path: Path) -> None:
    _check_size(frame)
    columns = [[name, *_cells(values)] for name, values in frame.items()]
    for position, cells in enumerate(columns):
        _check_lengths(cells, position)
    with tempfile.TemporaryDirectory() as folder, path.open("wb") as stream:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(stream, options) as book:
                _fill(book, columns)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError


def _fill(book: Any, columns: list[list[Any]]) -> None:
    sheet = book.add_worksheet()
    formats = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
    # Never `write`, which takes some text for a formula or a link.
    writers = {
        str: sheet.write_string,
        float: sheet.write_number,
        bool: sheet.write_boolean,
        **dict.fromkeys(formats, sheet.write_datetime),
    }
    sheet.freeze_panes(1, 0)
    for position, cells in enumerate(columns):
        sheet.set_column(position, position, _width(cells))
    for line, row in enumerate(zip(*columns, strict=True)):
        # A row of empty cells would be skipped on reading.
        for position, cell in enumerate(["NA"] if row.count(None) == len(row) else row):
            if cell is not None:
                writers[type(cell)](line, position, cell, formats.get(type(cell)))


def _width(cells: list[Any]) -> int:
    """Excel shows ### for a date that does not fit."""
    shown = (len(str(cell)) for cell in cells[:100] if not isinstance(cell, float))
    return min(max(10, *shown), 40) + 2


def _cells(values: pd.Series) -> list[Any]:
    cells = [
        None if blank else _cell(value)
        for value, blank in zip(values.tolist(), values.isna().tolist(), strict=True)
    ]
    times = [cell for cell in cells if type(cell) is datetime.datetime]
    if times and all(cell.time() == datetime.time() for cell in times):
        return [cell.date() if type(cell) is datetime.datetime else cell for cell in cells]
    return cells


def _cell(value: Any) -> Any:
    """The value in one of Excel's types, or as text if that would change it."""
    if isinstance(value, float | np.floating | Decimal):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return float(value) if -_LONG < value < _LONG else str(value)
    if isinstance(value, datetime.date):
        return _moment(pd.Timestamp(value))
    if isinstance(value, datetime.timedelta):
        return pd.Timedelta(value).to_pytimedelta()
    return value if isinstance(value, datetime.time) and not value.tzinfo else str(value) or None


def _moment(stamp: pd.Timestamp) -> Any:
    stamp = stamp.tz_convert(None) if stamp.tz else stamp
    if 1900 <= stamp.year < 10_000 and stamp >= _FIRST_DAY:
        return stamp.to_pydatetime(warn=False)
    return str(stamp)


def _check_size(frame: pd.DataFrame) -> None:
    for count, most, noun in zip(
        frame.shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns"), strict=True
    ):
        if count > most:
            raise InputError(
                f"Excel holds {most:,} {noun}, and the table has {count:,}. Write .csv or .parquet."
            )


def _check_lengths(cells: list[Any], position: int) -> None:
    for line, cell in enumerate(cells, 1):
        if isinstance(cell, str) and len(cell) > MAX_CHARACTERS:
            raise InputError(
                f"An Excel cell holds {MAX_CHARACTERS:,} characters, and column {position + 1} "
                f"('{cells[0][:30]}') has {len(cell):,} on line {line}. Write .csv or .parquet."
            )
