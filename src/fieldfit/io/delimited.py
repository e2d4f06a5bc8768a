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
from fieldfit.io.body import Body, observations
from fieldfit.io.cells import Cells, escape
from fieldfit.io.columns import Column, marks_of, suggests_thousands
from fieldfit.io.header import without_repeats
from fieldfit.io.layout import Layout, body_rows, find_layout, line_offset, without_fence
from fieldfit.io.numerals import Marks

_BULK_CHARACTERS = 100_000
_MISLEADING = re.compile(r"[;|\t\r]")


def parse(text: str, spaces_separate: bool = False) -> pd.DataFrame:
    text = without_fence(text)
    layout = find_layout(text, spaces_separate)
    return observations(
        layout.header, lambda end: _body(text[: line_offset(text, end)] if end else text, layout)
    )


def _body(text: str, layout: Layout) -> Body:
    names = layout.header.names
    lines: Sequence[int] = range(layout.header.first_line, len(text))
    if len(text) > _BULK_CHARACTERS and (parsed := bulk.parse(text, layout)):
        return Body(assemble(names, *parsed, lines), lines)
    kept, repeats = without_repeats(body_rows(text, layout), layout.header)
    lines, rows = zip(*kept, strict=True)
    columns = [Column.of(Cells.of(raw)) for raw in np.array(rows, dtype=object).T]
    marks = marks_of(columns)
    if layout.separator == ";" and not marks.decimal and any(map(suggests_thousands, columns)):
        marks |= Marks(decimal=frozenset(","))  # which is what semicolons usually go with
    return Body(assemble(names, columns, marks, lines), lines, repeats)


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
