"""Checks of the numbers, arrays and seeds that users give to geometric functions."""

from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted

Seed = int | np.random.Generator | np.random.SeedSequence | None


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"seed= must be a whole number of at least 0, or a NumPy Generator, not {seed!r}."
        ) from None


def numeric_columns(values: Any, columns: int, name: str) -> Array:
    """A fresh float array of shape (row, columns)."""
    wanted = f"{name} must be a table of numbers with {columns} columns"
    try:
        if hasattr(values, "isna"):  # pandas' own missing value does not convert by itself
            values = values.to_numpy(float, na_value=np.nan)
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{wanted}. Check it for text and for rows of unequal length.") from None
    if array.ndim != 2 or array.shape[1] != columns:
        remedy = " Transpose it." if array.ndim == 2 and len(array) == columns else ""
        raise InputError(f"{wanted}, but its shape is {array.shape}.{remedy}")
    return array


def finite_points(values: Any, name: str) -> Array:
    points = numeric_columns(values, 2, name)
    if not np.isfinite(points).all():
        rows = np.flatnonzero(~np.isfinite(points).all(axis=1))
        raise InputError(
            f"{name} has missing or infinite values in {counted(len(rows), 'row')}, first at row "
            f"{rows[0]}. Give every row two coordinates."
        )
    return points


def refuse_other_order(column: object, table: object, keyword: str) -> None:
    """Values go with rows by position, which is wrong for a Series that was sorted apart."""
    if not (isinstance(column, pd.Series) and isinstance(table, pd.DataFrame | pd.Series)):
        return
    own, rows = column.index, table.index
    if len(own) == len(rows) and not own.equals(rows) and own.isin(rows).all():
        raise InputError(
            f"{keyword}= has the table's row labels in another order. Take it from the table "
            "itself, or give its .to_numpy() to match the rows by position."
        )
