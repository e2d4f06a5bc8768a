"""Predictions averaged over the fitted rows, with some covariates set to chosen values."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, distinct
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table, label
from fieldfit.posterior.identity import contents
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.posterior.terms import true_value_draws
from fieldfit.terms.margins import Levels

MAX_COMBINATIONS = 1_000
OPTIMUM_POINTS = 81
OPTIMUM_ROWS = 100

By = str | Sequence[str] | None


def means(result: Result, by: By, what: str, level: float) -> pd.DataFrame:
    names = _covariates(result, by)
    settings = _settings(result, names)
    draws = np.column_stack(
        [_average(result, _fitted_rows(result), each, what) for each in settings]
    )
    return pd.DataFrame(band(draws, level), _index(settings, names))


def contrast(result: Result, factor: str, by: By, what: str, level: float) -> pd.DataFrame:
    (factor,), names = _covariates(result, factor), _covariates(result, by)
    if factor in names:
        raise InputError(f"'{factor}' cannot be both the contrast and its by=.")
    _settings(result, [*names, factor])
    keys, differences = [], []
    for setting in _settings(result, names):
        levels = [each[factor] for each in _settings(result, [factor])]
        averages = [
            _average(result, _fitted_rows(result), {**setting, factor: each}, what)
            for each in levels
        ]
        for a, b in itertools.combinations(range(len(levels)), 2):
            keys.append({**setting, "contrast": f"{label(levels[b])} - {label(levels[a])}"})
            differences.append(averages[b] - averages[a])
    draws = np.column_stack(differences)
    columns = {**band(draws, level), "p_positive": np.mean(draws > 0, axis=0)}
    return pd.DataFrame(columns, _index(keys, [*names, "contrast"]))


def optimum(
    result: Result, covariate: str, price_ratio: float, by: By, level: float
) -> pd.DataFrame:
    (covariate,), names = _covariates(result, covariate), _covariates(result, by)
    if not isinstance(price_ratio, Real) or not np.isfinite(price_ratio):
        raise InputError(f"price_ratio= must be a number, not {price_ratio!r}.")
    grid, settings = (
        np.linspace(*_range(result, covariate), OPTIMUM_POINTS),
        _settings(result, names),
    )
    best, values = [], []
    for setting in settings:
        rows = _representatives(result, {**setting, covariate: grid.mean()})
        curve = np.column_stack(
            [_average(result, rows, {**setting, covariate: x}, "mean") for x in grid]
        )
        place, height = _peaks(curve - price_ratio * grid)
        best.append(grid[0] + place * (grid[1] - grid[0]))
        values.append(height + price_ratio * best[-1])
    draws = np.column_stack(best)
    at_edge = np.isclose(draws[..., None], grid[[0, -1]], rtol=0, atol=1e-9 * np.ptp(grid)).any(
        axis=-1
    )
    columns = {
        **band(draws, level),
        "median": np.median(draws, axis=0),
        "p_edge": at_edge.mean(axis=0),
    }
    columns |= {f"response_{name}": v for name, v in band(np.column_stack(values), level).items()}
    return pd.DataFrame(columns, _index(settings, names) if names else [covariate])


def _peaks(curves: Array) -> tuple[Array, Array]:
    """Where on the grid each curve is highest, and how high, by a parabola through three points."""
    middle = np.clip(curves.argmax(axis=1), 1, curves.shape[1] - 2)
    left, centre, right = np.take_along_axis(curves, middle[:, None] + [-1, 0, 1], axis=1).T
    slope, bend = (right - left) / 2, 2 * centre - left - right
    step = np.clip(slope / np.maximum(bend, 1e-12 * np.abs(slope) + 1e-300), -1, 1)
    return middle + step, centre + step * (slope - bend * step / 2)


def _range(result: Result, covariate: str) -> tuple[float, float]:
    for margin in (m for placed in result.structure.placed() for m in placed.term.margins):
        if covariate in margin.expression.names() and isinstance(margin, Levels):
            raise InputError(
                f"'{covariate}' is a factor. Compare its levels with means() or contrast()."
            )
    for latent in result.structure.latents:
        if latent.name == covariate:
            means = true_value_draws(result, covariate)[1].mean(axis=0)
            return float(means.min()), float(means.max())
    values = _fitted_rows(result)[0].numbers(Name(covariate))
    return float(values.min()), float(values.max())


def _covariates(result: Result, given: By) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    known = dict.fromkeys(
        name for each in result.structure.predictors for name in each.column_names()
    )
    for name in names:
        if name not in known:
            raise InputError(f"The model has no covariate '{name}'. {choices(str(name), known)}")
    return list(dict.fromkeys(names))


def _settings(result: Result, names: list[str]) -> list[dict[str, Any]]:
    """Every combination of these columns' fitted levels."""
    table = _fitted_rows(result)[0]
    levels = [pd.factorize(table.column(name), sort=True)[1] for name in names]
    if np.prod([float(len(each)) for each in levels]) > MAX_COMBINATIONS:
        raise InputError(
            f"{listing(names)} would give more than {MAX_COMBINATIONS:,} levels. For a numeric "
            "covariate, use effect() or predict()."
        )
    return [dict(zip(names, values, strict=True)) for values in itertools.product(*levels)]


def _index(keys: list[dict[str, Any]], names: list[str]) -> pd.Index:
    return pd.DataFrame(keys).set_index(names).index if names else pd.Index(["all"])


def _fitted_rows(result: Result) -> tuple[Table, Array]:
    table = result.table.take(~np.isnan(result.structure.response.read(result.table)))
    return table, np.full(len(table), 1 / len(table))


def _merged(
    result: Result, rows: tuple[Table, Array], setting: Mapping[str, Any]
) -> tuple[Table, Array]:
    """The rows, with those that the setting makes alike counted once."""
    used = [name for each in result.structure.predictors for name in each.column_names()]
    used = [name for name in used if name not in setting]
    if any(latent.name in used for latent in result.structure.latents):
        return rows  # each has a true value of its own
    numbers, first = distinct(contents(rows[0], used))
    return rows[0].take(first), np.bincount(numbers, rows[1])


def _average(
    result: Result, rows: tuple[Table, Array], setting: Mapping[str, Any], what: str
) -> Array:
    if what == "response":
        raise InputError(
            "Averages are of what='mean', 'link' or a parameter, not of new observations."
        )
    table, weights = _merged(result, rows, setting)
    batches = Prediction(result, table, what, setting=setting).batches()
    return np.asarray(sum(draws @ weights[numbers] for numbers, draws in batches))


def _representatives(result: Result, setting: Mapping[str, Any]) -> tuple[Table, Array]:
    """The fitted rows, or if they are many, one from each equal slice of their predictions."""
    table, weights = _merged(result, _fitted_rows(result), setting)
    if len(table) <= OPTIMUM_ROWS:
        return table, weights
    order = np.argsort(Prediction(result, table, "mean", setting=setting).posterior_means())
    middles = np.searchsorted(
        np.cumsum(weights[order]), (np.arange(OPTIMUM_ROWS) + 0.5) / OPTIMUM_ROWS
    )
    return table.take(order[middles]), np.full(OPTIMUM_ROWS, 1 / OPTIMUM_ROWS)
