"""Keys that tell rows apart by what they hold, not by where they stand."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, row_keys
from fieldfit.formula.table import Table, label


def contents(table: Table, names: Iterable[str]) -> Array:
    """A key for each row from those of these columns that exist. Equal rows share theirs."""
    columns = [table.frame[name] for name in dict.fromkeys(names) if name in table.frame]
    return row_keys(np.zeros(len(table)), *map(_codes, columns))


def identities(table: Table, names: Iterable[str]) -> Array:
    """Like `contents`, but repeats of a row get keys of their own."""
    keys = contents(table, names)
    return row_keys(keys, pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy())


def _codes(column: pd.Series) -> Array:
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(float, na_value=np.inf))
    codes, levels = pd.factorize(column)
    return np.asarray(pd.util.hash_array(np.array([*map(label, levels), ""], object))[codes])
