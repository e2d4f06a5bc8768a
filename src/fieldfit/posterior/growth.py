"""Tables of what a fitted curve says about each treatment."""

import itertools

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve
from fieldfit.formula.syntax import as_written
from fieldfit.formula.table import as_dates
from fieldfit.posterior import averages
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.posterior.typical import Typical, curve_of, treatment_name, treatments

MOST_DRAWS = 4_000
MOST_COMPARED = 12  # treatments, beyond which their pairs would swamp the table
ROUNDING = 1e-6  # of the search for a landmark, as a share of its size


def growth(result: Result, by: averages.By, share: float, level: float) -> pd.DataFrame:
    curve, (names, settings) = curve_of(result), treatments(result, by)
    draws = Draws.of(result, MOST_DRAWS)
    found = {treatment_name(each): Typical(draws, each).quantities(share) for each in settings}
    return _table(found, names, curve, level)


def independent_growth(
    results: dict[str, Result], names: list[str], share: float, level: float
) -> pd.DataFrame:
    """From a fit for each treatment. Dates count from the earliest of their origins."""
    first = min(map(curve_of, results.values()), key=lambda curve: curve.origin)
    found = {}
    for name, result in results.items():
        # Fits with one seed have related draws, so each is shuffled in its own way.
        order = result.generator("treatment", name).permutation(max(result.draw_count, MOST_DRAWS))
        draws = Draws.at(result, result.values[order[:MOST_DRAWS] % result.draw_count])
        own, later = Typical(draws, {}).quantities(share), curve_of(result).origin - first.origin
        found[name] = {key: x + later * ("time" in key) for key, x in own.items()}
    return _table(found, names, first, level)


def _table(
    found: dict[str, dict[str, Array]], names: list[str], curve: Curve, level: float
) -> pd.DataFrame:
    pairs = itertools.combinations(found.items(), 2) if len(found) <= MOST_COMPARED else ()
    differences = {
        f"{second} - {first}": {name: _difference(b[name], a[name]) for name in a if name in b}
        for (first, a), (second, b) in pairs
    }
    columns = {
        (key, name): x for key, own in (found | differences).items() for name, x in own.items()
    }
    index = pd.MultiIndex.from_tuples(columns, names=[", ".join(names), "quantity"])
    stacked = np.column_stack(list(columns.values()))
    table = pd.DataFrame(band(stacked, level), index)
    table.insert(2, "median", np.median(stacked, axis=0))
    is_difference = index.isin(differences, level=0)
    if differences:
        table["p_positive"] = np.where(
            is_difference & stacked.any(axis=0), np.mean(stacked > 0, axis=0), np.nan
        )
    if curve.covariates[0].dated:
        times = table[index.get_level_values(1).str.contains("time") & ~is_difference]
        for own, name in (("median", "date"), ("lower", "earliest"), ("upper", "latest")):
            days = np.round(np.minimum(times[own] + curve.origin, 1e6))
            table[name] = pd.Series(as_dates(days.to_numpy()), times.index)
    return table if names else table.droplevel(0)


def _difference(first: Array, second: Array) -> Array:
    return np.where(np.abs(first - second) > ROUNDING * np.abs(first).mean(), first - second, 0)


def curve_effect(result: Result, level: float, points: int | None) -> pd.DataFrame:
    """Each treatment's typical curve, over the fitted times."""
    curve, draws, frames = curve_of(result), Draws.of(result, MOST_DRAWS), []
    time, shown = curve.covariates[0].grid(points or 100)
    for setting in treatments(result)[1]:
        columns = band(Typical(draws, setting).at(time - curve.origin), level)
        name = as_written(curve.covariates[0].expression)
        frames.append(pd.DataFrame({**setting, name: shown, **columns, "extrapolated": False}))
    return pd.concat(frames, ignore_index=True)
