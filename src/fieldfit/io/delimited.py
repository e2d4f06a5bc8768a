"""From delimited text to a frame, and back."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io import bulk
from fieldfit.io.cells import Cells, escape
from fieldfit.io.columns import Column, marks_of, typed_values
from fieldfit.io.frames import check_distinct
from fieldfit.io.layout import Layout, body_rows, find_layout
from fieldfit.io.numerals import Marks

_BULK_CHARACTERS = 100_000
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_MISLEADING = re.compile(r"[;|\t\r]")


def parse(text: str, spaces_separate: bool = False) -> pd.DataFrame:
    layout = find_layout(text, spaces_separate)
    check_distinct([name for name in layout.names if name])
    if len(text) > _BULK_CHARACTERS and (parsed := bulk.parse(text, layout)):
        return _frame(layout, *parsed, range(layout.first_line, len(text)))
    lines, rows = zip(*body_rows(text, layout), strict=True)
    columns = [Column.of(Cells.of(raw)) for raw in np.array(rows, dtype=object).T]
    return _frame(layout, columns, marks_of(columns), lines)


def dump(frame: pd.DataFrame, path: Path | TextIO, separator: str) -> None:
    safe = pd.DataFrame({escape(name): _writable(values) for name, values in frame.items()})
    texts = (values.unique() for _, values in safe.items() if values.dtype == object)
    # Quotes keep these characters from being taken for the separator or a line end.
    misleading = any(_MISLEADING.search("".join(map(str, each))) for each in (safe.columns, *texts))
    safe.to_csv(
        path,
        sep=separator,
        index=False,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if misleading else csv.QUOTE_MINIMAL,
        # A row of empty cells would be skipped on reading.
        na_rep="NA" if safe.isna().all(axis=1).any() else "",
    )


def _frame(layout: Layout, columns: list[Any], marks: Marks, lines: Sequence[int]) -> pd.DataFrame:
    table = {}
    for position, (given, column) in enumerate(zip(layout.names, columns, strict=True)):
        name = given or _spare_name(position, layout.names)
        values = typed_values(column, name, marks, lines) if isinstance(column, Column) else column
        if given or not (pd.isna(values).all() or (position == 0 and _are_row_numbers(values))):
            table[name] = values
    _check_no_totals(list(table.values()), lines)
    return pd.DataFrame(table, copy=False)


def _check_no_totals(columns: list[Any], lines: Sequence[int]) -> None:
    """Refuse a last row that is named like a total and holds the sum or mean of a column."""
    named = [each for each in columns if _TOTAL.fullmatch(str(each[-1]))]
    labels = [each[-1] for each in named if (each == each[-1]).sum() == 1]
    if labels and any(_ends_in_total(each) for each in columns if each.dtype.kind in "if"):
        raise InputError(
            f"Line {lines[len(columns[0]) - 1]} ('{labels[0]}') sums up the rows above it and "
            "would count as an observation. Delete it."
        )


def _ends_in_total(values: Any) -> bool:
    above = values[:-1][np.isfinite(values[:-1])]
    if len(above) < 2 or above.min() == above.max():
        return False
    return bool(np.isclose(values[-1], [above.sum(), above.mean()], rtol=0.01).any())


def _spare_name(position: int, taken: list[str]) -> str:
    name = f"column{position + 1}"
    while name in taken:
        name += "_"
    return name


def _are_row_numbers(values: Any) -> bool:
    return bool(values.dtype.kind == "i" and pd.Index(values).is_unique)


def _writable(values: pd.Series) -> Any:
    if values.dtype.kind == "f":
        # The shortest spelling of a float32 would be read as a different float64.
        return values.to_numpy(np.float64, na_value=np.nan)
    if values.dtype.kind in "iubMm":
        return values.array
    return pd.Series([_writable_cell(cell) for cell in values.tolist()], dtype=object)


def _writable_cell(cell: object) -> object:
    return escape(cell) if isinstance(cell, str) else cell
