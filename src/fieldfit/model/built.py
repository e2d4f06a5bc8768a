"""A structure joined with rows of data: the arrays and kernels that an engine works on."""

import itertools
from collections.abc import Iterator

import numpy as np

from fieldfit.arrays import Array, Indices, Vector, indices, shared
from fieldfit.compiled import Record, kernel
from fieldfit.families.base import DENSITY
from fieldfit.families.gaussian import Gaussian
from fieldfit.families.observed import Observed
from fieldfit.formula.table import Table
from fieldfit.model.coefficient_prior import correction, gaussian_log_density, unknowns
from fieldfit.model.component import (
    Component,
    coefficients_of,
    group_by_scale,
    new_component,
    predict,
)
from fieldfit.model.composition import new_composed
from fieldfit.model.design import Design, Truth, follow
from fieldfit.model.gauge import Gauge, log_likelihood, new_gauge, reduce, summarise
from fieldfit.model.joined import new_joined
from fieldfit.model.likelihood import Likelihood, new_likelihood, require
from fieldfit.model.readings import Units, units_of
from fieldfit.model.structure import Latent, Structure
from fieldfit.priors.density import Unknown, log_density


class Use(Record):
    component: Component
    design: Design


class Dependent(Record):
    """A likelihood whose predictors change with a latent covariate."""

    likelihood: Likelihood
    unit: Indices  # of each of its rows
    uses: tuple[Use, ...]


class TrueValues(Record):
    truth: Vector
    gauge: Gauge
    line: Likelihood  # the Gaussian whose response is `truth`
    dependents: tuple[Dependent, ...]
    shifts: tuple[Unknown, ...]  # their sum must stay as it is
    others: tuple[Unknown, ...]  # gains and error sds


class Built(Record):
    """Its arrays hold one state of the model. Work on a `clone`."""

    values: Vector
    response: Likelihood
    components: tuple[Component, ...]
    latents: tuple[TrueValues, ...]


def build(structure: Structure, table: Table, hidden: Array | None = None) -> Built:
    """Rows whose response is missing or `hidden` add only their readings.

    Units are numbered as by `units_of`.
    """
    family, values = structure.family, typical_values(structure)
    observed = structure.response.observed(table)
    seen = ~np.isnan(observed.z) if hidden is None else ~(np.isnan(observed.z) | hidden)
    fitted = table.take(seen)
    response = new_likelihood(family, observed.take(seen))
    units = {latent.name: units_of(latent.readings.unit, table) for latent in structure.latents}
    truths = {name: np.zeros(len(each.first_row)) for name, each in units.items()}

    def seen_from(rows: Array) -> dict[str, Truth]:
        return {name: Truth(truths[name], units[name].of_row[rows]) for name in truths}

    if structure.composed:
        response = composed = new_composed(structure, fitted, response, values)
        components: list[Component] = [
            new_joined(structure, fitted, seen_from(seen), values, composed)
        ]
    else:
        components = [
            new_component(
                p, fitted, seen_from(seen), values, response, k, structure.quadratic and not k
            )
            for k, p in enumerate(structure.predictors)
        ]
    rows_of, lines = {response: seen}, []
    for latent in structure.latents:
        truth, rows = truths[latent.name], units[latent.name].first_row
        lines.append(line := new_likelihood(Gaussian(), Observed.exact(truth)))
        rows_of[line] = rows
        components += [
            new_component(p, table.take(rows), seen_from(rows), values, line, k, quadratic=k == 0)
            for k, p in enumerate(latent.predictors)
        ]
    for mean, scale in itertools.pairwise(components):
        if mean.quadratic:
            group_by_scale(mean, scale)
    latents = [
        _true_values(latent, table, units[latent.name], line, components, rows_of)
        for latent, line in zip(structure.latents, lines, strict=True)
    ]
    return Built(
        values=values, response=response, components=tuple(components), latents=tuple(latents)
    )


def _true_values(
    latent: Latent,
    table: Table,
    units: Units,
    line: Likelihood,
    components: list[Component],
    rows_of: dict[Likelihood, Array],
) -> TrueValues:
    readings, truth = latent.readings, line.current.y
    dependents = [
        Dependent(likelihood=likelihood, unit=shared(indices(units.of_row[rows])), uses=uses)
        for likelihood, rows in rows_of.items()
        if (uses := tuple(_uses(truth, likelihood, components)))
    ]
    return TrueValues(
        truth=truth,
        gauge=new_gauge(readings, readings.read(table, units)),
        line=line,
        dependents=tuple(dependents),
        shifts=unknowns(readings.shifts, readings.start),
        others=unknowns(readings.gains + readings.error_sds, readings.start + len(readings.shifts)),
    )


def _uses(truth: Array, likelihood: Likelihood, components: list[Component]) -> Iterator[Use]:
    for component in components:
        for design in component.designs if component.likelihood is likelihood else ():
            if any(follower.truth is truth for follower in design.followers):
                yield Use(component=component, design=design)


def typical_values(structure: Structure) -> Array:
    """A plausible state that every prior allows."""
    values = np.zeros(structure.size)
    for _, index, parameter, link in structure.named():
        if parameter:
            value = parameter.allowed(parameter.typical)
            values[index] = link.apply(value)
    for latent in structure.latents:
        start, shifts = latent.readings.start, [s.typical for s in latent.readings.shifts]
        values[start : start + len(shifts)] = shifts
    return values


@kernel
def settle(built: Built) -> None:
    """Recompute all that follows from the coefficients, the true values and the calibration."""
    for latent in built.latents:
        reduce(latent.gauge, built.values)
    for component in built.components:
        for design in component.designs:
            if len(design.followers):
                follow(design)
        predict(component, coefficients_of(component), component.likelihood.current)


@kernel
def log_joint(built: Built, scratch: Vector) -> float:
    """The log posterior of a settled state, but for the priors of the terms' hyperparameters."""
    total = require(built.response, built.response.current, DENSITY)
    for component in built.components:
        total += gaussian_log_density(component.prior, coefficients_of(component), scratch)
        total += correction(component.prior, coefficients_of(component), scratch)
    for latent in built.latents:
        summarise(latent.gauge, latent.truth)
        total += log_likelihood(latent.gauge, built.values)
        total += require(latent.line, latent.line.current, DENSITY)
        for group in (latent.shifts, latent.others):
            for each in group:
                total += log_density(each.density, built.values[each.index])[0]
    return total
