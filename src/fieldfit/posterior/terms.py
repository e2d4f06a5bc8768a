"""One part of a model at a time: a term's effect, or a latent covariate's true values."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table, as_dates, compares_text
from fieldfit.geo.mesh import Mesh
from fieldfit.model.readings import units_of
from fieldfit.model.rows import standard_order
from fieldfit.model.structure import Placed
from fieldfit.posterior.effects import Draws, add_known_effects, by_draw_and_row
from fieldfit.posterior.growth import curve_effect
from fieldfit.posterior.predictive import BATCH_NUMBERS, matching
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.priors.choice import name_key
from fieldfit.terms.field import Field
from fieldfit.terms.margins import Numeric
from fieldfit.terms.matern import Matern

MAX_POINTS = 1_000


def named_effect(result: Result, name: str, level: float, points: int | None) -> pd.DataFrame:
    if points is not None and not (isinstance(points, Integral) and 2 <= points <= MAX_POINTS):
        raise InputError(f"points= must be a whole number from 2 to {MAX_POINTS:,}.")
    curve = result.structure.curve
    if curve and name_key(str(name)) in (
        name_key(curve.label),
        curve.kind,
        *curve.column_names()[:1],
    ):
        return curve_effect(result, level, points)
    mean = list(result.structure.predictors[0].placed())
    if name in curved_covariates(result):
        return covariate_effect(result, name, level, points)
    found = [placed for placed in mean if name in _names(placed)]
    if len({placed.term.label for placed in found}) != 1:
        label = matching(name, [placed.term.label for placed in result.structure.placed()])
        found = [placed for placed in result.structure.placed() if placed.term.label == label]
    if isinstance(found[0].term, Field):
        return field_effect(result, found, level, points)
    if len(found) > 1:
        raise InputError(f"'{name}' has no effect of its own to show. Use means() or predict().")
    return effect(result, found[0], level, points)


def _names(placed: Placed) -> set[str]:
    return {name for margin in placed.term.margins for name in margin.expression.names()}


def curved_covariates(result: Result) -> dict[str, list[Placed]]:
    """Numbers that enter the mean through a transformation or several terms, with those terms."""
    found: dict[str, list[Placed]] = {}
    for placed in result.structure.predictors[0].placed():
        names = _names(placed) - set(result.table.context)
        numeric = all(
            isinstance(m, Numeric) and not compares_text(m.expression) for m in placed.term.margins
        )
        if len(names) == 1 and numeric:
            found.setdefault(names.pop(), []).append(placed)
    return {
        name: terms
        for name, terms in found.items()
        if [margin.expression for placed in terms for margin in placed.term.margins] != [Name(name)]
    }


def covariate_effect(result: Result, name: str, level: float, points: int | None) -> pd.DataFrame:
    values = fitted_values(result, name)
    x = np.linspace(np.nanmin(values), np.nanmax(values), points or 100)
    draws = Draws.of(result)
    total = by_draw_and_row(np.zeros(len(x)), draws)
    add_known_effects(
        curved_covariates(result)[name],
        Table(pd.DataFrame({name: x}), result.table.context),
        draws,
        total,
    )
    return _frame(
        {name: as_dates(x) if result.table.is_date(Name(name)) else x}, [band(total, level)], False
    )


def effect(result: Result, placed: Placed, level: float, points: int | None) -> pd.DataFrame:
    term, coefficients, _ = placed
    axes = sum(isinstance(margin, Numeric) for margin in term.margins)
    columns, basis, extrapolated = term.grid(points or {0: 2, 1: 100, 2: 50}.get(axes, 5))
    matrix, draws = basis.matrix(term.size), result.by_value[coefficients]
    size = max(BATCH_NUMBERS // result.draw_count, 16)
    parts = (matrix[at : at + size] @ draws for at in range(0, matrix.shape[0], size))
    return _frame(columns, [band(part.T, level) for part in parts], extrapolated)


def field_effect(
    result: Result, scales: list[Placed], level: float, points: int | None
) -> pd.DataFrame:
    """The sum of a field's scales on a lattice, for each level of `by`."""
    fields = [placed.term for placed in scales if isinstance(placed.term, Field)]
    places, draws, frames = fields[0].places, Draws.of(result), []
    lattice, shown = places.grid(points or {1: 200, 2: 50}[len(places.low)])
    size = max(BATCH_NUMBERS // result.draw_count, 16)
    for copy, parts in enumerate(zip(*(field.copies(lattice) for field in fields), strict=True)):
        (label, first, table), terms, bands = parts[0], [], []
        for (_, alone, _), (_, coefficients, hyperparameters) in zip(parts, scales, strict=True):
            start = coefficients.start + copy * alone.size
            terms.append(Placed(alone, slice(start, start + alone.size), hyperparameters))
        for start in range(0, len(table), size):
            rows = table.take(slice(start, start + size))
            add_known_effects(
                terms, rows, draws, total := by_draw_and_row(np.zeros(len(rows)), draws)
            )
            bands.append(band(total, level))
        frames.append(_frame({**label, **shown}, bands, first.places.extrapolated(table)))
    return pd.concat(frames, ignore_index=True)


def mesh(result: Result, name: str | None) -> Mesh:
    """In the data's coordinates. Of two scales, the finer one's."""
    terms = [placed.term for placed in result.structure.placed()][::-1]
    found = {term.label: term.places for term in terms if isinstance(term, Matern)}
    if not found:
        raise InputError("The model has no matern() term, and so no mesh.")
    if name is None and len(found) > 1:
        raise InputError(f"The model has several meshes. Name one of {listing(found)}.")
    places = found[matching(name or next(iter(found)), list(found))]
    own: Mesh = places.mesh
    return own.moved(places.projection.from_plane(own.vertices)) if places.projection else own


def _frame(
    covariates: dict[str, Any], bands: list[dict[str, Array]], extrapolated: Any
) -> pd.DataFrame:
    table = pd.concat(map(pd.DataFrame, bands), ignore_index=True).assign(extrapolated=extrapolated)
    shown = {f"{name}_" if name in table else name: values for name, values in covariates.items()}
    return pd.concat([pd.DataFrame(shown), table], axis=1)


def fitted_values(result: Result, name: str) -> Array:
    """A covariate in each row, or its posterior mean if it is latent. NaN without a response."""
    table = result.table
    unit = {each.name: each.readings.unit for each in result.structure.latents}
    if name not in unit:
        values = table.numbers(Name(name))
    else:
        values, grouping = true_value_draws(result, name)[1].mean(axis=0), unit[name]
        values = values[table.labels(grouping)[0]] if grouping else values
    return np.where(result.structure.response.present(table), values, np.nan)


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
