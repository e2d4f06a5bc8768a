"""Some of a fit's rows or draws, for pictures that could not show or afford them all."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.engines.base import Sample
from fieldfit.model.readings import units_of
from fieldfit.posterior.identity import identities
from fieldfit.posterior.result import Result
from fieldfit.posterior.serial import series_numbers

MOST_NUMBERS = 3_000_000  # draws × rows
FEWEST_DRAWS = 30
FEWEST_SETS = 20  # so that a few long series do not stand for all


def some_rows(result: Result, most: int, with_response: bool = True) -> Array:
    """Row numbers in rising order. A hash of what each row holds picks them, and not its place."""
    rows = np.arange(len(result.table))
    rows = rows[result.structure.response.present(result.table)] if with_response else rows
    return rows if len(rows) <= most else _lowest(rows, _keys(result, rows), most)


def some_linked_rows(result: Result, most: int) -> tuple[Array, int]:
    """Rows from few series or units, as each needs all of its own. Also, how many those hold."""
    rows, sets = some_rows(result, len(result.table)), _sets(result)
    if len(rows) <= most:
        return rows, len(rows)
    keys = _keys(result, rows)
    if sets is not None:
        # A set's lowest key would favour large sets. Their sum wraps around, and so is uniform.
        own = pd.Series(keys).groupby(sets[rows]).agg(["sum", "size"]).sort_values("sum")
        count = max(np.searchsorted(own["size"].cumsum(), most) + 1, FEWEST_SETS)
        kept = np.isin(sets[rows], own.index[:count])
        rows, keys = rows[kept], keys[kept]
    return _lowest(rows, keys, most), most if sets is None else len(rows)


def draws_for(rows: int, effort: int = 1) -> int:
    return max(effort * MOST_NUMBERS // rows, FEWEST_DRAWS)


def thinned(result: Result, effort: int = 1) -> Result:
    """With as many draws as all of its rows can afford, or `effort` times as many."""
    most, sample = draws_for(result.fitted_count, effort), result.sample
    if not isinstance(sample, Sample) or result.draw_count <= most:
        return result
    values = result.values[result.some_draws(most)][None]
    return replace(result, sample=replace(sample, values=values))


def _keys(result: Result, rows: Array) -> Array:
    return np.asarray(identities(result.table, result.columns)[rows])


def _lowest(rows: Array, keys: Array, most: int) -> Array:
    return np.sort(rows[np.argsort(keys)[:most]])


def _sets(result: Result) -> Array | None:
    series, latents = series_numbers(result, result.table), result.structure.latents
    if series is None and latents:
        return units_of(latents[0].readings.unit, result.table).of_row
    return series
