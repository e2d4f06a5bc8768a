"""One part of a model at a time: a term's effect, or a latent covariate's true values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arguments import check_count
from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, listing
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table, as_dates, compares_text
from fieldfit.geo.mesh import Mesh
from fieldfit.model.readings import units_of
from fieldfit.model.rows import standard_order
from fieldfit.model.structure import Placed
from fieldfit.posterior.bands import sum_band
from fieldfit.posterior.effects import Draws, add_known_effects, by_draw_and_row
from fieldfit.posterior.growth import curve_effect
from fieldfit.posterior.predictive import BATCH_NUMBERS, matching
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.priors.choice import name_key
from fieldfit.terms.field import Field, Places
from fieldfit.terms.margins import Margin, Numeric
from fieldfit.terms.matern import Matern, Nodes

MAX_POINTS = 1_000


def named_effect(result: Result, name: str, level: float, points: int | None) -> pd.DataFrame:
    if points is not None:
        check_count("points", points, 2, MAX_POINTS)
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
    found = [placed for placed in mean if name in placed.term.covariates()]
    if len({placed.term.label for placed in found}) != 1:
        label = matching(name, [placed.term.label for placed in result.structure.placed()])
        found = [placed for placed in result.structure.placed() if placed.term.label == label]
    if isinstance(found[0].term, Field):
        return field_effect(result, found, level, points)
    if len(found) > 1:
        raise InputError(f"'{name}' has no effect of its own to show. Use means() or predict().")
    return effect(result, found[0], level, points)


def curved_covariates(result: Result) -> dict[str, list[Placed]]:
    """Numbers that enter the mean through a transformation or several terms, with those terms."""
    found: dict[str, list[Placed]] = {}
    for placed in result.structure.predictors[0].placed():
        names = set(placed.term.covariates()) - set(result.table.context)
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
    table = Table(pd.DataFrame({name: x}), result.table.context)
    designs = [(placed, placed.term.basis(table)) for placed in curved_covariates(result)[name]]
    shown = as_dates(x) if result.table.is_date(Name(name)) else x
    return _frame({name: shown}, sum_band(result, designs, level), False)


def effect(result: Result, placed: Placed, level: float, points: int | None) -> pd.DataFrame:
    term = placed.term
    axes = sum(isinstance(margin, Numeric) for margin in term.margins)
    columns, basis, extrapolated = term.grid(points or {0: 2, 1: 100, 2: 50}.get(axes, 5))
    return _frame(columns, sum_band(result, [(placed, basis)], level), extrapolated)


def fields(result: Result) -> dict[str, list[Placed]]:
    """Each field's scales by its label, the finest first."""
    found: dict[str, list[Placed]] = {}
    for placed in result.structure.placed():
        if isinstance(placed.term, Field):
            found.setdefault(placed.term.label, []).append(placed)
    return found


def places_of(placed: Placed) -> Places:
    places = placed.term.margins[-1]
    assert isinstance(places, Places)
    return places


def field_effect(
    result: Result, scales: list[Placed], level: float, points: int | None
) -> pd.DataFrame:
    """The sum of a field's scales on a lattice, for each level of `by`."""
    field = scales[0].term
    assert isinstance(field, Field)
    lattice, shown = field.places.grid(points or {1: 200, 2: 50}[len(field.places.low)])
    bands = drawn_field(Draws.of(result), scales, lattice, level, range(field.copy_count))
    frames = [
        _frame({**label, **shown}, own, alone.places.extrapolated(table))
        for (label, alone, table), own in zip(field.copies(lattice), bands, strict=True)
    ]
    return pd.concat(frames, ignore_index=True)


def drawn_field(
    draws: Draws, scales: Sequence[Placed], points: Array, level: float, copies: range
) -> Iterator[pd.DataFrame]:
    """For some levels of `by`, the band of a field at points in the data's coordinates."""
    parts = [list(p.term.copies(points)) for p in scales if isinstance(p.term, Field)]
    size = max(BATCH_NUMBERS // len(draws.values), 16)
    for copy in copies:
        terms, bands = [], []
        for own, (_, coefficients, hyperparameters) in zip(parts, scales, strict=True):
            _, alone, table = own[copy]
            start = coefficients.start + copy * alone.size
            terms.append(Placed(alone, slice(start, start + alone.size), hyperparameters))
        for start in range(0, len(table), size):
            rows = table.take(slice(start, start + size))
            total = by_draw_and_row(np.zeros(len(rows)), draws)
            add_known_effects(terms, rows, draws, total)
            bands.append(pd.DataFrame(band(total, level)))
        yield pd.concat(bands, ignore_index=True)


def mesh(result: Result, name: str | None) -> Mesh:
    """In the data's coordinates. Of two scales, the finer one's."""
    terms = [placed.term for placed in result.structure.placed()][::-1]
    found = {term.label: term.places for term in terms if isinstance(term, Matern)}
    if not found:
        raise InputError("The model has no matern() term, and so no mesh.")
    if name is None and len(found) > 1:
        raise InputError(f"The model has several meshes. Name one of {listing(found)}.")
    return mesh_as_given(found[matching(name or next(iter(found)), list(found))])


def mesh_as_given(places: Nodes) -> Mesh:
    own = places.mesh
    return own.moved(places.projection.from_plane(own.vertices)) if places.projection else own


def _frame(covariates: dict[str, Any], bands: pd.DataFrame, extrapolated: Any) -> pd.DataFrame:
    table = bands.assign(extrapolated=extrapolated)
    shown = {f"{name}_" if name in table else name: values for name, values in covariates.items()}
    return pd.concat([pd.DataFrame(shown), table], axis=1)


def covariate_values(result: Result, margin: Margin) -> Array:
    """A margin's number in each row, or its posterior mean if it is latent."""
    for latent in result.structure.latents:
        if latent.name in margin.expression.names():
            return fitted_values(result, latent.name)
    return margin.read(result.table).ravel()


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
