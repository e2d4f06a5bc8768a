"""Tables that are already in memory, as pandas frames with text for column names."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.errors import InputError, listing


def from_memory(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data.set_axis(_names(data.columns), axis="columns")
    if isinstance(data, Mapping):
        return _from_mapping(data)
    # Whoever has a polars frame has imported polars.
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        return pd.DataFrame({column.name: _from_polars(column, polars) for column in data})
    raise InputError(
        f"The data cannot be of type {type(data).__name__}. Give a pandas or polars DataFrame, "
        "a dict of columns, or the path of a file."
    )


def check_distinct(names: list[str]) -> None:
    if repeated := [f"'{name}'" for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"More than one column is named {listing(repeated)}. Give each column its own name."
        )


def _names(labels: Iterable[object]) -> list[str]:
    names = [str(label) for label in labels]
    check_distinct(names)
    return names


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = dict(zip(_names(data), map(_column, data, data.values()), strict=True))
    lengths = {name: len(each) for name, each in columns.items() if isinstance(each, pd.Series)}
    if len(set(lengths.values())) > 1:
        # One example per length, so that the odd column is never cut from the list.
        examples = {length: name for name, length in reversed(lengths.items())}
        found = listing(f"'{name}' has {length:,}" for length, name in sorted(examples.items()))
        raise InputError(f"The columns differ in length: {found}. Give each one value per row.")
    return pd.DataFrame(
        columns, index=pd.RangeIndex(max(lengths.values(), default=min(len(data), 1)))
    )


def _column(name: object, values: Any) -> Any:
    """A scalar, or a series whose values pair up with the others by position."""
    if isinstance(values, np.ndarray) and values.ndim == 0:
        return values[()]
    if not pd.api.types.is_list_like(values):
        return values
    if not isinstance(values, Mapping | Set) and getattr(values, "ndim", 1) == 1:
        series = pd.Series(values).reset_index(drop=True)
        if series.dtype != object or not any(map(pd.api.types.is_list_like, series)):
            return series
    raise InputError(f"Column '{name}' must be a flat list or array, with one value per row.")


def _from_polars(column: Any, polars: Any) -> Any:
    """Go through numpy, as `to_pandas` needs pyarrow."""
    if column.dtype == polars.Enum:
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    if column.dtype == polars.Boolean and column.null_count():
        return pd.array(column.to_list(), dtype="boolean")
    if column.dtype.is_decimal():
        return column.cast(polars.Float64).to_numpy()
    return column.to_list() if column.dtype.is_nested() else column.to_numpy()
