"""The value of a covariate that gives the best mean response, or the best profit."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import FitWarning, InputError
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import as_dates
from fieldfit.posterior import averages
from fieldfit.posterior.holding import held_names
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.posterior.terms import fitted_values
from fieldfit.terms.footprint import NEAR_A_CURVE
from fieldfit.terms.margins import Levels
from fieldfit.terms.spline import Spline

POINTS = 61
MOST_ZOOMS = 2
STEPS_PER_SD = 6  # for a curve that may have a corner, where a parabola overshoots


def optimum(
    result: Result, covariate: str, price_ratio: float, by: averages.By, level: float
) -> pd.DataFrame:
    (covariate,), names = averages.covariates(result, covariate), averages.covariates(result, by)
    if not isinstance(price_ratio, Real) or not np.isfinite(price_ratio):
        raise InputError(f"price_ratio= must be a number, not {price_ratio!r}.")
    held = held_names(result.structure, [covariate, *names])
    terms = [
        p.term for p in result.structure.placed() if covariate not in held.get(p.term.label, ())
    ]
    margins = [margin for term in terms for margin in term.margins]
    margins = [margin for margin in margins if covariate in margin.expression.names()]
    if covariate in names or any(isinstance(margin, Levels) for margin in margins):
        raise InputError(
            f"'{covariate}' is a factor. Compare its levels with means() or contrast()."
        )
    period = None
    if not price_ratio and all(
        isinstance(m, Spline) and m.cyclic and m.expression == Name(covariate) for m in margins
    ):
        period = next((m.high - m.low for m in margins if isinstance(m, Spline)), None)
    settings = averages.settings(result, names)
    found = [_search(result, covariate, price_ratio, setting, period) for setting in settings]
    best, responses, at_edge = (np.column_stack(parts) for parts in zip(*found, strict=True))
    columns: dict[str, Any] = {**band(best, level), "median": np.median(best, axis=0)}
    if result.table.is_date(Name(covariate)):
        columns = {
            name: values if name == "sd" else as_dates(values) for name, values in columns.items()
        }
    columns["p_edge"] = at_edge.mean(axis=0)
    if (columns["p_edge"] > 0.5).any():
        message = (
            f"The best {covariate} is probably at an end of the values that were tried, so the "
            "true optimum may lie beyond them. Check price_ratio, which is the price of a unit of "
            f"{covariate} over that of a unit of the response."
        )
        warnings.warn(message, FitWarning, stacklevel=3)
    columns |= {f"response_{name}": values for name, values in band(responses, level).items()}
    return pd.DataFrame(columns, averages.index(settings, names) if names else [covariate])


def _search(
    result: Result,
    covariate: str,
    price_ratio: float,
    setting: Mapping[str, Any],
    period: float | None,
) -> tuple[Array, Array, Array]:
    """For each draw: the best value, the mean response there, and whether it is at an end."""
    values = _tried_values(result, covariate, setting)
    ends, is_cycle = _arc(values, period) if period else ((values.min(), values.max()), False)
    low, high = ends
    rows = averages.representatives(result, setting, covariate, ends, "mean")

    def profits(grid: Array) -> Array:
        means = [averages.average(result, rows, {**setting, covariate: x}, "mean") for x in grid]
        return np.asarray(np.column_stack(means) - price_ratio * grid)

    if is_cycle:  # cut the circle opposite the peak
        grid = np.linspace(low, high, POINTS)
        peak = grid[profits(grid).mean(axis=0).argmax()]
        low, high = ends = peak - (high - low) / 2, peak + (high - low) / 2
    for _ in range(1 + MOST_ZOOMS):  # a sharp peak needs a grid finer than its posterior
        step = (high - low) / (POINTS - 1)
        place, height = peaks(profits(np.linspace(low, high, POINTS)))
        best = low + place * step
        if best.std() > step * (STEPS_PER_SD if result.structure.curve else 1):
            break
        low, high = max(best.min() - step, ends[0]), min(best.max() + step, ends[1])
    at_edge = np.abs(best[:, None] - ends).min(axis=1) <= 1e-9 * (ends[1] - ends[0])
    return best, height + price_ratio * best, at_edge & (not is_cycle)


def _arc(values: Array, period: float) -> tuple[tuple[float, float], bool]:
    """The part of a cycle that the values cover, and whether that is the whole."""
    order = np.argsort(values % period)
    gaps = np.diff(values[order] % period, append=values[order[0]] % period + period)
    first = values[order[(gaps.argmax() + 1) % len(gaps)]]
    is_whole = gaps.max() <= 2 * NEAR_A_CURVE * period
    start = values.min() if is_whole else first
    return (start, start + period - (0 if is_whole else gaps.max())), bool(is_whole)


def _tried_values(result: Result, covariate: str, setting: Mapping[str, Any]) -> Array:
    """The covariate in the rows that have this setting, or in all if it has none there."""
    values, table = fitted_values(result, covariate), result.table
    own = averages.rows_with(table, setting)
    if setting and len(np.unique(values[own & ~np.isnan(values)])) > 1:
        values = values[own]
    return np.asarray(values[~np.isnan(values)])


def peaks(curves: Array) -> tuple[Array, Array]:
    """Where on the grid each curve is highest, and how high, by a parabola through three points."""
    middle = np.clip(curves.argmax(axis=1), 1, curves.shape[1] - 2)
    left, centre, right = np.take_along_axis(curves, middle[:, None] + [-1, 0, 1], axis=1).T
    slope, bend = (right - left) / 2, 2 * centre - left - right
    step = np.clip(slope / np.maximum(bend, 1e-12 * np.abs(slope) + 1e-300), -1, 1)
    return middle + step, centre + step * (slope - bend * step / 2)
