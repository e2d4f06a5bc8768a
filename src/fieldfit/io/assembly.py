"""From a file's columns to a frame, without its empty columns, row numbers or totals."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io.columns import Column, typed_values
from fieldfit.io.numerals import Marks

_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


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
    _check_no_totals(list(table.values()), lines)
    return pd.DataFrame(table, copy=False)


def all_named(names: list[str]) -> list[str]:
    taken = set(names)
    return [name or _spare_name(position, taken) for position, name in enumerate(names)]


def _check_no_totals(columns: list[Any], lines: Sequence[int]) -> None:
    """Refuse a last row that is named like a total and holds the sum or mean of a column."""
    named = [each for each in columns if _TOTAL.fullmatch(str(each[-1]))]
    labels = [each[-1] for each in named if (each == each[-1]).sum() == 1]
    if labels and any(_ends_in_total(each) for each in columns if each.dtype.kind in "if"):
        raise InputError(
            f"Line {lines[len(columns[0]) - 1]} ('{labels[0]}') sums up the rows above it and "
            "would count as an observation. Delete it."
        )


def _ends_in_total(column: Any) -> bool:
    values = pd.Series(column).to_numpy(float, na_value=np.nan)
    above = values[:-1][np.isfinite(values[:-1])]
    if len(above) < 2 or above.min() == above.max():
        return False
    return bool(np.isclose(values[-1], [above.sum(), above.mean()], rtol=0.01).any())


def _spare_name(position: int, taken: set[str]) -> str:
    name = f"column{position + 1}"
    while name in taken:
        name += "_"
    return name


def _are_row_numbers(values: Any) -> bool:
    return bool(values.dtype.kind == "i" and pd.Index(values).is_unique)
