"""Give each column its type: numbers, booleans, dates, or else text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io.cells import MISSING, Cells, is_absent, unescape
from fieldfit.io.dates import parse_dates
from fieldfit.io.frames import whole_numbers
from fieldfit.io.numerals import Marks, are_labels, is_ambiguous, is_number, marks_in, respell


@dataclass(frozen=True)
class Column:
    """Cells, their spellings that are not missing, and those to be read as numbers."""

    cells: Cells
    present: list[str]
    numbers: list[str]
    marks: Marks

    @classmethod
    def of(cls, cells: Cells) -> "Column":
        present = [cell for cell in cells.spellings if not is_absent(cell)]
        numbers = list(filter(is_number, present))
        if 2 * len(numbers) < len(present) or are_labels(numbers):
            numbers = []
        return cls(cells, present, numbers, marks_in(numbers))

    @property
    def is_numeric(self) -> bool:
        return 0 < len(self.numbers) == len(self.present)


def marks_of(columns: Sequence[object]) -> Marks:
    return reduce(or_, (each.marks for each in columns if isinstance(each, Column)), Marks())


def suggests_thousands(column: Column) -> bool:
    """Whether its points are implausible as decimal marks, as in 8.250 beside 950."""
    pointed = [cell.lstrip("+-") for cell in column.numbers if is_ambiguous(cell) and "." in cell]
    unsigned = (cell.lstrip("+-") for cell in column.numbers)
    largest = max((float(cell) for cell in unsigned if cell.isdecimal()), default=0)
    if not pointed or not 100 <= largest < 1000:
        return False
    # Whatever pads 8.25 to three decimals would also pad 950.
    return any(cell.endswith("0") for cell in pointed) or largest > max(map(float, pointed))


def typed_values(column: Column, name: str, file_marks: Marks, lines: Sequence[int]) -> Any:
    """The column as an array. `lines` holds each row's line in the file."""
    respelled = _respelled(column, file_marks)
    if column.is_numeric and None in respelled.values():
        raise _ambiguous(column.cells, respelled, name, lines)
    if column.is_numeric or MISSING.issuperset(column.cells.spellings):
        values = _numbers([respelled.get(cell) or "nan" for cell in column.cells.spellings])
    elif column.present and all(cell.lower() in ("true", "false") for cell in column.present):
        values = _booleans(column.cells.spellings)
    elif column.present and (dates := parse_dates(column.present)) is not None:
        values = np.full(len(column.cells.spellings), "NaT", dtype=dates.dtype)
        values[[not is_absent(cell) for cell in column.cells.spellings]] = dates
    else:
        values = _text(column.cells.spellings, respelled)
    return values.take(column.cells.codes)


def text_values(column: Column, file_marks: Marks) -> Any:
    """The column as text, whatever else it could be."""
    return _text(column.cells.spellings, _respelled(column, file_marks)).take(column.cells.codes)


def _respelled(column: Column, file_marks: Marks) -> dict[str, str | None]:
    return {cell: respell(cell, column.marks, file_marks) for cell in column.numbers}


def _numbers(spellings: list[str]) -> Any:
    try:
        whole = [None if cell == "nan" else int(cell) for cell in spellings]
        return whole_numbers(pd.array(whole, dtype="Int64"))
    except (ValueError, OverflowError, TypeError):
        return np.array([float(cell) for cell in spellings])


def _booleans(spellings: list[str]) -> Any:
    values = [None if is_absent(cell) else cell.lower() == "true" for cell in spellings]
    return pd.array(values, dtype="boolean") if None in values else np.array(values)


def _text(spellings: list[str], respelled: dict[str, str | None]) -> Any:
    values = [
        np.nan if cell in MISSING else respelled.get(cell) or unescape(cell) for cell in spellings
    ]
    # The series picks the text type that this version of pandas prefers.
    return pd.Series(values).array


def _ambiguous(
    cells: Cells, respelled: dict[str, str | None], name: str, lines: Sequence[int]
) -> InputError:
    unknown = np.array([respelled.get(cell, "") is None for cell in cells.spellings])
    row = int(unknown[cells.codes].argmax())
    value = cells.spellings[cells.codes[row]]
    whole, last = value[:-4], value[-3:]
    return InputError(
        f"Column '{name}' has '{value}' on line {lines[row]}, which could mean {whole}{last} or "
        f"{whole}.{last}. Save the file with decimal points and without thousands separators."
    )
