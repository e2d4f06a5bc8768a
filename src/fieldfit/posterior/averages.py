"""Predictions averaged over the fitted rows, with some covariates set to chosen values."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, distinct
from fieldfit.errors import FitWarning, InputError, choices, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table, label, ordered_codes
from fieldfit.posterior.holding import held_names
from fieldfit.posterior.identity import contents
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.terms.margins import Value

MAX_COMBINATIONS = 1_000
MOST_ROWS, MOST_LINEAR = 100, 5_000  # that stand for all; a linear average costs far less a row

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
    if len(levels) > 2:
        _warn_of_a_line(result, factor)
    keys, differences = [], []
    for setting in settings(result, names):
        levelled = [average(result, rows, {**setting, factor: each}, what) for each in levels]
        for a, b in itertools.combinations(range(len(levels)), 2):
            keys.append({**setting, "contrast": f"{label(levels[b])} - {label(levels[a])}"})
            differences.append(levelled[b] - levelled[a])
    draws = np.column_stack(differences)
    columns = {**band(draws, level), "p_positive": np.mean(draws > 0, axis=0)}
    return pd.DataFrame(columns, index(keys, [*names, "contrast"]))


def _warn_of_a_line(result: Result, name: str) -> None:
    """Treatments are often coded by numbers."""
    terms = [placed.term for placed in result.structure.placed()]
    margins = [m for term in terms for m in term.margins if name in m.expression.names()]
    if margins and all(isinstance(m, Value) and m.expression == Name(name) for m in margins):
        message = (
            f"'{name}' is fitted as a number, so these differences lie on a straight line. If its "
            f"values only label treatments, write C({name}) in the formula."
        )
        warnings.warn(message, FitWarning, stacklevel=4)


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
    replaced = set(setting).difference(*held_names(result.structure, setting).values())
    used = [name for name in result.structure.column_names() if name not in replaced]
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


def representatives(
    result: Result,
    setting: Mapping[str, Any],
    covariate: str,
    ends: tuple[float, float],
    what: str,
) -> tuple[Table, Array]:
    """A few weighted rows whose average has the same curve in the covariate as all rows have."""
    table, weights = merged(result, _fitted_rows(result), {**setting, covariate: ends[0]})
    if len(table) <= MOST_ROWS:
        return table, weights
    structure = result.structure
    low, high = (
        Prediction(result, table, what, setting={**setting, covariate: x}).posterior_means()
        for x in ends
    )
    partners = _partners(result, covariate) - set(setting)
    groups = distinct(contents(table, sorted(partners & set(table.frame))))[0]
    is_linear = what == "link" or (structure.family.quadratic and not structure.response.transform)
    is_cheap = is_linear and not structure.composed and len(structure.latents) <= 1
    if partners <= set(table.frame) and groups.max() < (MOST_LINEAR if is_cheap else MOST_ROWS):
        return _by_slices(table, weights, groups, low + high)
    return _by_slices(table, weights, np.zeros(len(table), int), high - low)


def _partners(result: Result, covariate: str) -> set[str]:
    """The columns that share a term with the covariate, or shape a curve in it."""
    structure = result.structure
    held = held_names(structure, [covariate])
    terms = [set(p.term.covariates()) for p in structure.placed() if p.term.label not in held]
    if structure.curve and covariate in structure.curve.column_names():
        terms = [set(structure.column_names())]
    found = set[str]().union(*(names for names in terms if covariate in names))
    return found - {covariate} - set(result.table.context)


def _by_slices(table: Table, weights: Array, groups: Array, values: Array) -> tuple[Table, Array]:
    """Each group's values are cut into slices. The row nearest a slice's mean gets its weight."""
    slices, order = max(MOST_ROWS // (groups.max() + 1), 1), np.lexsort([values, groups])
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    own = distinct(groups * slices + ranks * slices // np.bincount(groups)[groups])[0]
    totals = np.bincount(own, weights)
    gaps = np.abs(values - (np.bincount(own, weights * values) / totals)[own])
    order = np.lexsort([gaps, own])
    return table.take(order[np.searchsorted(own[order], np.arange(len(totals)))]), totals
