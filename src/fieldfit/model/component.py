"""One predictor in compiled code: its designs, its prior, and its posterior precision."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from fieldfit.arrays import Array, Indices, Vector, distinct, floats, indices, row_keys, shared
from fieldfit.compiled import Record, helper, kernel, vectors, view
from fieldfit.errors import InputError
from fieldfit.families.base import DENSITY, SCORE, STALE, WEIGHT, Rows
from fieldfit.formula.table import Table
from fieldfit.model.coefficient_prior import (
    CoefficientPrior,
    anchor_precision,
    correction,
    gaussian_log_density,
    new_coefficient_prior,
)
from fieldfit.model.cross_products import (
    CrossProducts,
    new_cross_products,
    new_pairs,
    reweigh,
    write_cross_products,
)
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
MOST_GROUPS = 12  # of rows with one scale, each of which keeps its own cross-products


class Component(Record):
    likelihood: Likelihood
    # Writes Z′WZ at the current rows, on the pattern.
    information: Callable[[Self, Vector], None]
    line: int  # which of the likelihood's predictors this is, or the first if it joins several
    quadratic: bool  # whether the log likelihood is quadratic in it
    values: Vector  # the whole model's
    start: int
    size: int
    offset: Vector  # one line after another
    designs: tuple[Design, ...]
    prior: CoefficientPrior
    # The precision is Z′WZ + the anchors' part + the penalties, on these entries of one triangle.
    rows: Indices
    columns: Indices
    cross_products: CrossProducts
    keeps_products: bool = False  # its weights only ever change by a factor in each group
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
    designs = designs_of(predictor, table, truths, line, predictor.start)
    pairs = new_pairs(designs, pattern := Pattern(predictor.size))
    fields = prior_and_pattern(predictor, pattern)
    return Component(
        likelihood=likelihood,
        information=_information,
        line=line,
        quadratic=quadratic,
        values=values,
        start=predictor.start,
        size=predictor.size,
        offset=shared(floats(table.total(predictor.offsets))),
        designs=designs,
        cross_products=new_cross_products(pairs, len(pattern.rows), np.zeros(len(table))),
        **fields,
    )


def group_by_scale(mean: Component, scale: Component) -> None:
    """Let a Gaussian mean keep its cross-products, if its scale takes only a few values."""
    keys = row_keys(scale.offset, *(design.row for design in scale.designs))
    if len(distinct(keys)[1]) <= MOST_GROUPS:
        mean.cross_products = new_cross_products(mean.cross_products.pairs, len(mean.rows), keys)
        mean.keeps_products = True


def prior_and_pattern(predictor: Predictor, pattern: Pattern) -> dict[str, Any]:
    """Those fields of a component. This closes the pattern."""
    prior = new_coefficient_prior(predictor, pattern)
    pattern.close()
    return {
        "prior": prior,
        "rows": shared(indices(pattern.rows)),
        "columns": shared(indices(pattern.columns)),
        "anchor_precision": shared(anchor_precision(prior, len(pattern.rows))),
    }


def designs_of(
    predictor: Predictor, table: Table, truths: Mapping[str, Truth], line: int, origin: int
) -> tuple[Design, ...]:
    """A design per term, but one for all known linear terms: the work grows with the pairs.

    Their columns count from the place `origin` in the model's values.
    """
    linear, designs = [], []
    for term, coefficients, _ in predictor.placed():
        start = coefficients.start - origin
        if term.hyperparameters or follows(term, truths):
            designs.append(term_design(term, table, truths, start))
        else:
            linear.append(term.basis(table).shifted(start))
    if linear:
        designs.append(new_design(functools.reduce(Basis.beside, linear)))
    for design in designs:
        design.line = line
    return tuple(designs)


@kernel
def _information(component: Component, out: Vector) -> None:
    rows = component.likelihood.current
    require(component.likelihood, rows, WEIGHT)
    reweigh(component.cross_products, rows.weight[component.line])
    write_cross_products(component.cross_products, out)


def refuse_exact_fit(mean: Component) -> None:
    """Where a model can fit rows exactly, their scale runs to zero and there is no posterior."""
    require(mean.likelihood, rows := mean.likelihood.current, DENSITY)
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
    count = len(rows.y)
    for k in range(len(component.offset) // count):
        vectors.copy(rows.eta[component.line + k], component.offset[k * count :])
    for design in component.designs:
        add_effect(design, coefficients, 1.0, rows.eta[design.line])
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


@helper
def write_score(component: Component, rows: Rows, out: Vector) -> float:
    """The log likelihood's gradient. Returns the log likelihood."""
    total = require(component.likelihood, rows, SCORE)
    vectors.fill(out, 0.0)
    for design in component.designs:
        add_transposed(design, rows.score[design.line], out)
    return total


@kernel
def log_posterior(
    component: Component, coefficients: Vector, rows: Rows, gradient: Vector
) -> float:
    """Up to a constant, given rows at these coefficients. Sets `gradient`."""
    total = write_score(component, rows, gradient)
    total += gaussian_log_density(component.prior, coefficients, gradient)
    return total + correction(component.prior, coefficients, gradient)
