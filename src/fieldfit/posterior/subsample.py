"""Some of a fit's rows, for pictures that could not show or afford them all."""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.posterior.identity import identities
from fieldfit.posterior.result import Result


def some_rows(result: Result, most: int, with_response: bool = True) -> Array:
    """Row numbers in rising order. A hash of what each row holds picks them, and not its place."""
    table = result.table
    rows = np.arange(len(table))
    rows = rows[result.structure.response.present(table)] if with_response else rows
    if len(rows) <= most:
        return rows
    keys = identities(table, result.columns)[rows]
    return np.sort(rows[np.argpartition(keys, most)[:most]])
