"""Predictions averaged over the fitted rows, with some covariates set to chosen values."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, distinct
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.table import Table, label, ordered_codes
from fieldfit.posterior.identity import contents
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band

MAX_COMBINATIONS = 1_000

By = str | Sequence[str] | None


def means(result: Result, by: By, what: str, level: float) -> pd.DataFrame:
    names = covariates(result, by)
    chosen, rows = settings(result, names), _fitted_rows(result)
    draws = np.column_stack([average(result, rows, each, what) for each in chosen])
    return pd.DataFrame(band(draws, level), index(chosen, names))


def contrast(result: Result, factor: str, by: By, what: str, level: float) -> pd.DataFrame:
    (factor,), names = covariates(result, factor), covariates(result, by)
    if factor in names:
        raise InputError(f"'{factor}' cannot be both the contrast and its by=.")
    settings(result, [*names, factor])  # refuses too many combinations
    rows, levels = _fitted_rows(result), [each[factor] for each in settings(result, [factor])]
    keys, differences = [], []
    for setting in settings(result, names):
        levelled = [average(result, rows, {**setting, factor: each}, what) for each in levels]
        for a, b in itertools.combinations(range(len(levels)), 2):
            keys.append({**setting, "contrast": f"{label(levels[b])} - {label(levels[a])}"})
            differences.append(levelled[b] - levelled[a])
    draws = np.column_stack(differences)
    columns = {**band(draws, level), "p_positive": np.mean(draws > 0, axis=0)}
    return pd.DataFrame(columns, index(keys, [*names, "contrast"]))


def covariates(result: Result, given: By) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    known = dict.fromkeys(result.structure.column_names())
    for name in names:
        if name not in known:
            raise InputError(f"The model has no covariate '{name}'. {choices(str(name), known)}")
    return list(dict.fromkeys(names))


def settings(result: Result, names: list[str]) -> list[dict[str, Any]]:
    """Every combination of these columns' fitted levels."""
    table = _fitted_rows(result)[0]
    levels = [ordered_codes(table.column(name))[1] for name in names]
    if np.prod([float(len(each)) for each in levels]) > MAX_COMBINATIONS:
        raise InputError(
            f"{listing(names)} would give more than {MAX_COMBINATIONS:,} levels. For a numeric "
            "covariate, use effect() or predict()."
        )
    return [dict(zip(names, values, strict=True)) for values in itertools.product(*levels)]


def rows_with(table: Table, setting: Mapping[str, Any]) -> Array:
    tests = [table.frame[name].eq(level).to_numpy(bool) for name, level in setting.items()]
    return np.asarray(np.all([np.ones(len(table), bool), *tests], axis=0))


def index(keys: list[dict[str, Any]], names: list[str]) -> pd.Index:
    return pd.DataFrame(keys).set_index(names).index if names else pd.Index(["all"])


def _fitted_rows(result: Result) -> tuple[Table, Array]:
    table = result.table.take(result.structure.response.present(result.table))
    return table, np.full(len(table), 1 / len(table))


def merged(
    result: Result, rows: tuple[Table, Array], setting: Mapping[str, Any]
) -> tuple[Table, Array]:
    """The rows, with those that the setting makes alike counted once."""
    used = [name for name in result.structure.column_names() if name not in setting]
    if any(latent.name in used for latent in result.structure.latents):
        return rows  # each has a true value of its own
    numbers, first = distinct(contents(rows[0], used))
    return rows[0].take(first), np.bincount(numbers, rows[1])


def average(
    result: Result, rows: tuple[Table, Array], setting: Mapping[str, Any], what: str
) -> Array:
    if what in ("response", "forecast"):
        raise InputError(
            "Averages are of what='mean', 'link' or a parameter, not of new observations."
        )
    table, weights = merged(result, rows, setting)
    return Prediction(result, table, what, setting=setting).average(weights)


def representatives(result: Result, setting: Mapping[str, Any], most: int) -> tuple[Table, Array]:
    """The fitted rows, or if they are many, one from each equal slice of their predictions."""
    table, weights = merged(result, _fitted_rows(result), setting)
    if len(table) <= most:
        return table, weights
    order = np.argsort(Prediction(result, table, "mean", setting=setting).posterior_means())
    middles = np.searchsorted(np.cumsum(weights[order]), (np.arange(most) + 0.5) / most)
    return table.take(order[middles]), np.full(most, 1 / most)
