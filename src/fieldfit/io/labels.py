"""A frame's row labels as columns, since a file has no index."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line's help imports this module
    import pandas as pd


def spare_name(name: str, taken: Container[str], prefix: str) -> str:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def padded_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def flat(table: pd.DataFrame, unnamed: str = "name") -> pd.DataFrame:
    """With the index as its first columns. A factor may have a name such as "mode"."""
    names: list[str] = []
    for name in table.index.names:
        names.append(spare_name(unnamed if name is None else str(name), [*table, *names], "by"))
    return table.reset_index(names=names)


def with_labels(table: pd.DataFrame) -> pd.DataFrame:
    """`flat`, unless the index only numbers the rows or repeats columns."""
    index = table.index
    only_numbers = index.names == [None] and (index.inferred_type == "integer" or index.empty)
    repeats = all(
        name in table and table[name].array.equals(index.get_level_values(level).array)
        for level, name in enumerate(index.names)
    )
    return table if only_numbers or repeats else flat(table)
