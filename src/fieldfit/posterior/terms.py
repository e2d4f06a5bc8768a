"""One part of a model at a time: a term's effect, or a latent covariate's true values."""

from numbers import Integral

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.formula.table import Table
from fieldfit.model.readings import units_of
from fieldfit.model.rows import standard_order
from fieldfit.model.structure import Placed
from fieldfit.posterior.predictive import BATCH_NUMBERS, matching
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.terms.margins import Numeric

MAX_POINTS = 1_000


def placed_term(result: Result, name: str) -> Placed:
    """The term of this name, or the only one in a covariate of this name."""
    everything = result.structure.placed()
    in_covariate = [
        placed
        for placed in result.structure.predictors[0].placed()
        if any(name in margin.expression.names() for margin in placed.term.margins)
    ]
    if len(in_covariate) == 1:
        return in_covariate[0]
    label = matching(name, [placed.term.label for placed in everything])
    found = [placed for placed in everything if placed.term.label == label]
    if len(found) > 1:
        raise InputError(f"'{name}' has no effect of its own to show. Use means() or predict().")
    return found[0]


def effect(result: Result, placed: Placed, level: float, points: int | None) -> pd.DataFrame:
    term, coefficients, _ = placed
    axes = sum(isinstance(margin, Numeric) for margin in term.margins)
    if points is None:
        points = {0: 2, 1: 100, 2: 50}.get(axes, 5)
    if not isinstance(points, Integral) or not 2 <= points <= MAX_POINTS:
        raise InputError(f"points= must be a whole number from 2 to {MAX_POINTS:,}.")
    columns, basis, extrapolated = term.grid(points)
    matrix, draws = basis.matrix(term.size), np.ascontiguousarray(result.values[:, coefficients].T)
    size = max(BATCH_NUMBERS // result.draw_count, 16)
    starts = range(0, matrix.shape[0], size)
    bands = pd.concat(
        pd.DataFrame(band((matrix[at : at + size] @ draws).T, level)) for at in starts
    )
    bands["extrapolated"] = extrapolated
    shown = pd.DataFrame({f"{name}_" if name in bands else name: v for name, v in columns.items()})
    return pd.concat([shown, bands.reset_index(drop=True)], axis=1)


def true_value_draws(result: Result, name: str) -> tuple[pd.Index, Array]:
    """The units, and (draw, unit) of their true values. Rows keep the data's order."""
    names = [latent.name for latent in result.structure.latents]
    if name not in names:
        raise InputError(f"The model has no latent covariate '{name}'. {choices(str(name), names)}")
    readings = result.structure.latents[names.index(name)].readings
    draws = readings.centre + result.sample.truths[names.index(name)].astype(float)
    order = standard_order(result.table, result.columns)
    if readings.unit is None:
        return result.table.frame.index, draws[:, np.argsort(order)]
    sampled = result.table.take(order)
    first = sampled.take(units_of(readings.unit, sampled).first_row)
    places = np.argsort(first.labels(readings.unit)[0])
    return _unit_index(first.take(places), readings.unit.names()), draws[:, places]


def _unit_index(table: Table, names: list[str]) -> pd.Index:
    return table.frame[names].set_index(names).index


def latent(result: Result, name: str, level: float) -> pd.DataFrame:
    index, draws = true_value_draws(result, name)
    return pd.DataFrame(band(draws, level), index)
