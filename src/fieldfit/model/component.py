"""One predictor in compiled code: its designs, its prior, and its posterior precision."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from fieldfit.arrays import Array, Indices, Vector, floats, indices, shared
from fieldfit.compiled import Record, kernel, vectors, view
from fieldfit.errors import InputError
from fieldfit.families.base import SCORE, STALE, Rows
from fieldfit.formula.table import Table
from fieldfit.model.coefficient_prior import (
    CoefficientPrior,
    anchor_precision,
    correction,
    gaussian_log_density,
    new_coefficient_prior,
)
from fieldfit.model.cross_products import CrossProducts, new_pairs
from fieldfit.model.design import (
    Design,
    Truth,
    add_effect,
    add_transposed,
    follows,
    new_design,
    term_design,
)
from fieldfit.model.likelihood import Likelihood, require
from fieldfit.model.pattern import Pattern
from fieldfit.model.structure import Predictor
from fieldfit.terms.margins import Basis

EXACT_FIT = 1e-11  # a residual sd below this share of the response's is rounding error


class Component(Record):
    likelihood: Likelihood
    line: int  # which of the likelihood's predictors this is
    quadratic: bool  # whether the log likelihood is quadratic in it
    values: Vector  # the whole model's
    start: int
    size: int
    offset: Vector
    designs: tuple[Design, ...]
    prior: CoefficientPrior
    # The precision is Z′WZ + the anchors' part + the penalties, on these entries of one triangle.
    rows: Indices
    columns: Indices
    cross_products: CrossProducts
    anchor_precision: Vector


def new_component(
    predictor: Predictor,
    table: Table,
    truths: Mapping[str, Truth],
    values: Array,
    likelihood: Likelihood,
    line: int,
    quadratic: bool,
) -> Component:
    designs, pattern = _designs(predictor, table, truths), Pattern(predictor.size)
    pairs, prior = new_pairs(designs, pattern), new_coefficient_prior(predictor, pattern)
    pattern.close()
    entries = len(pattern.rows)
    return Component(
        likelihood=likelihood,
        line=line,
        quadratic=quadratic,
        values=values,
        start=predictor.start,
        size=predictor.size,
        offset=shared(floats(table.total(predictor.offsets))),
        designs=designs,
        prior=prior,
        rows=shared(indices(pattern.rows)),
        columns=shared(indices(pattern.columns)),
        cross_products=CrossProducts(
            pairs=pairs, weight=np.zeros(len(table)), unmoving=np.zeros(entries)
        ),
        anchor_precision=shared(anchor_precision(prior, entries)),
    )


def _designs(predictor: Predictor, table: Table, truths: Mapping[str, Truth]) -> tuple[Design, ...]:
    """A design per term, but one for all known linear terms: the work grows with the pairs."""
    linear, designs = [], []
    for term, coefficients, _ in predictor.placed():
        start = coefficients.start - predictor.start
        if term.hyperparameters or follows(term, truths):
            designs.append(term_design(term, table, truths, start))
        else:
            linear.append(term.basis(table).shifted(start))
    if linear:
        designs.append(new_design(functools.reduce(Basis.beside, linear)))
    return tuple(designs)


def refuse_exact_fit(mean: Component) -> None:
    """Where a model can fit rows exactly, their scale runs to zero and there is no posterior."""
    rows = mean.likelihood.current
    sharpest = rows.log_density.max() + math.log(rows.y.std())
    if not np.isfinite(mean.values).all() or (mean.quadratic and sharpest > -math.log(EXACT_FIT)):
        raise InputError(
            "The model fits some or all rows exactly, so their spread cannot be estimated. "
            "Look for a covariate computed from the response, or for a level with a scale of "
            "its own whose responses are all equal."
        )


@view
def coefficients_of(component: Component) -> Vector:
    return component.values[component.start : component.start + component.size]


@kernel
def predict(component: Component, coefficients: Vector, rows: Rows) -> None:
    """Write the predictor at these coefficients into the rows."""
    eta = rows.eta[component.line]
    vectors.copy(eta, component.offset)
    for design in component.designs:
        add_effect(design, coefficients, 1.0, eta)
    rows.order = STALE


@kernel
def transpose(component: Component, per_row: Vector, out: Vector) -> None:
    """out = Z′ per_row."""
    vectors.fill(out, 0.0)
    for design in component.designs:
        add_transposed(design, per_row, out)


def transposed(component: Component, per_row: Array) -> Array:
    transpose(component, floats(per_row), out := np.empty(component.size))
    return out


@kernel
def log_posterior(
    component: Component, coefficients: Vector, rows: Rows, gradient: Vector
) -> float:
    """Up to a constant, given rows at these coefficients. Sets `gradient`."""
    total = require(component.likelihood, rows, SCORE)
    transpose(component, rows.score[component.line], gradient)
    total += gaussian_log_density(component.prior, coefficients, gradient)
    return total + correction(component.prior, coefficients, gradient)
