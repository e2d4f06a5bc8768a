"""From a file's columns to a frame, without its empty columns or row numbers."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fieldfit.io.columns import Column, typed_values
from fieldfit.io.labels import padded_name
from fieldfit.io.numerals import Marks


def assemble(
    names: list[str], columns: list[Any], marks: Marks, lines: Sequence[int]
) -> pd.DataFrame:
    """Each of `columns` is a `Column` or a finished array. `lines` holds each row's line."""
    table = {}
    for position, (name, column) in enumerate(zip(all_named(names), columns, strict=True)):
        given = names[position]
        values = typed_values(column, name, marks, lines) if isinstance(column, Column) else column
        if given or not (pd.isna(values).all() or (position == 0 and _are_row_numbers(values))):
            table[name] = values
    return pd.DataFrame(table, copy=False)


def all_named(names: list[str]) -> list[str]:
    return [name or padded_name(f"column{number}", names) for number, name in enumerate(names, 1)]


def _are_row_numbers(values: Any) -> bool:
    return bool(values.dtype.kind == "i" and pd.Index(values).is_unique)
