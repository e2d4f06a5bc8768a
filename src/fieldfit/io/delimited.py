"""From delimited text to a frame, and back."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fieldfit.io import bulk
from fieldfit.io.assembly import assemble
from fieldfit.io.cells import Cells, escape
from fieldfit.io.columns import Column, marks_of, suggests_thousands
from fieldfit.io.layout import Layout, body_rows, find_layout, line_offset
from fieldfit.io.numerals import Marks
from fieldfit.io.summary_rows import footer_line

_BULK_CHARACTERS = 100_000
_MISLEADING = re.compile(r"[;|\t\r]")


def parse(text: str, spaces_separate: bool = False) -> pd.DataFrame:
    layout = find_layout(text, spaces_separate)
    frame, lines = _table(text, layout)
    # A footer's labels and decimals change the columns' types, so the rest is read afresh.
    while (footer := footer_line(frame, lines)) is not None:
        frame, lines = _table(text[: line_offset(text, footer)], layout)
    return frame


def _table(text: str, layout: Layout) -> tuple[pd.DataFrame, Sequence[int]]:
    """The frame, and each row's line."""
    lines: Sequence[int] = range(layout.first_line, len(text))
    if len(text) > _BULK_CHARACTERS and (parsed := bulk.parse(text, layout)):
        return assemble(layout.names, *parsed, lines), lines
    lines, rows = zip(*body_rows(text, layout), strict=True)
    columns = [Column.of(Cells.of(raw)) for raw in np.array(rows, dtype=object).T]
    marks = marks_of(columns)
    if layout.separator == ";" and not marks.decimal and any(map(suggests_thousands, columns)):
        marks |= Marks(decimal=frozenset(","))  # which is what semicolons usually go with
    return assemble(layout.names, columns, marks, lines), lines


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


def _writable(values: pd.Series) -> Any:
    if values.dtype.kind == "f":
        # The shortest spelling of a float32 would be read as a different float64.
        return values.to_numpy(np.float64, na_value=np.nan)
    if values.dtype.kind in "iubMm":
        return values.array
    return pd.Series([_writable_cell(cell) for cell in values.tolist()], dtype=object)


def _writable_cell(cell: object) -> object:
    return escape(cell) if isinstance(cell, str) else cell
