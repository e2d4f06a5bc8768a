"""Problems that show once there are draws, whichever engine made them."""

import math
from collections.abc import Iterator

import numpy as np

from fieldfit.errors import listing
from fieldfit.families.base import WEIGHT
from fieldfit.formula.table import Table
from fieldfit.model.separation import separating
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem

# Separation is looked for once a coefficient keeps this share of its default prior's sd.
SUSPICIOUSLY_WIDE = 0.1
TOLERATED_DISPERSION = 2.0
DISPERSION_ROWS = 5_000
DISPERSION_DRAWS = 50


def problems(result: Result, ordered: Table) -> Iterator[Problem]:
    """`ordered` is the fit's table in its standard order."""
    family = result.structure.family
    if family.discrete:
        yield from _separation(result)
    if len(family.links) == 1:
        yield from _overdispersion(result, ordered)
    for term, coefficients, hyperparameters in result.structure.placed():
        yield from term.problems(
            result.mean_values[coefficients], result.mean_values[hyperparameters]
        )


def _separation(result: Result) -> Iterator[Problem]:
    wide = any(
        parameter.lower < 0 and result.marginals[name].std() > SUSPICIOUSLY_WIDE * parameter.spread
        for name, _, parameter, _ in result.structure.predictors[0].named()
        if parameter
    )
    if wide and (found := separating(result.structure, result.table)):
        parameters, rows = found
        yield Problem(
            f"Separation: {listing(p.name for p in parameters)} can predict the outcomes of "
            f"{rows} perfectly, so only the prior limits how large they are, and their intervals "
            "are wide.",
            "Trust their signs rather than their sizes; merge levels, or give priors that say "
            "which sizes are plausible.",
        )


def _overdispersion(result: Result, table: Table) -> Iterator[Problem]:
    """With a canonical link and no scale, the score is y − E(y) and the weight is var(y)."""
    response, family = result.structure.response, result.structure.family
    seen = np.flatnonzero(response.present(table))
    table = table.take(seen[:: math.ceil(len(seen) / DISPERSION_ROWS)])
    draws = (
        Draws.at(result, result.mean_values[None])
        if result.gaussians
        else Draws.of(result, DISPERSION_DRAWS)
    )
    squares, variances, count = [], [], len(draws.values)
    for batch in Predictive(draws, table, [0]).batches():
        y, trials = response.read(batch.table), response.read_trials(batch.table)
        rows = family.rows(np.repeat(y, count), np.repeat(trials, count))
        rows.eta[0] = batch.predictors()[0].T.ravel()
        family.evaluate(rows, WEIGHT)
        residuals, weights = rows.score.reshape(-1, count), rows.weight.reshape(-1, count)
        squares.append(residuals.mean(axis=1) ** 2)
        variances.append(weights.mean(axis=1) + residuals.var(axis=1))
    variance = np.concatenate(variances)
    ratio = np.concatenate(squares).sum() / variance.sum()
    chance = math.sqrt(2 * variance @ variance + variance.sum()) / variance.sum()
    if ratio > max(TOLERATED_DISPERSION, 1 + 4 * chance):
        yield Problem(
            f"Overdispersion: '{response.name}' varies {ratio:.1f} times as much as this family "
            "allows, so the intervals are too narrow.",
            "Add what is missing from the model, or a random term (1 | row) on a column that "
            "numbers the rows.",
        )
