"""Problems that show once there are draws, whichever engine made them."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import listing
from fieldfit.families.base import SCORE
from fieldfit.families.tails import evaluated
from fieldfit.formula.table import Table
from fieldfit.model.separation import separating
from fieldfit.posterior.curve_checks import curve_problems
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.latent_checks import zigzags
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem
from fieldfit.terms.base import Fitted
from fieldfit.terms.known_error import MaternError
from fieldfit.terms.matern import Matern

# Separation is looked for once a coefficient keeps this share of its default prior's sd.
SUSPICIOUSLY_WIDE = 0.1
TOLERATED_DISPERSION = 2.0
DISPERSION_ROWS = 5_000
DISPERSION_DRAWS = 50


def problems(result: Result, ordered: Table) -> Iterator[Problem]:
    """`ordered` is the fit's table in its standard order."""
    family = result.structure.family
    yield from curve_problems(result)
    yield from zigzags(result)
    if result.structure.separable:
        yield from _separation(result)
    yield from _mesh_beside_smooth_error(result)
    if len(family.links) == 1:
        yield from _overdispersion(result, ordered)
    means, of_mean = result.mean_values, result.structure.predictors[0]
    residuals = functools.cache(functools.partial(_pearson_residuals, result, ordered))
    known = result.structure.known
    is_plain = not result.structure.composed and (known is None or known.independent)
    for term, coefficients, hyperparameters in result.structure.placed():
        own = residuals if coefficients.stop <= of_mean.end and is_plain else None
        yield from term.problems(Fitted(means[coefficients], means[hyperparameters], own))


def _mesh_beside_smooth_error(result: Result) -> Iterator[Problem]:
    known, terms = result.structure.correlated, result.structure.predictors[0].terms
    is_smooth = known and isinstance(known.term, MaternError) and known.term.nu > 1
    if is_smooth and (field := next((term for term in terms if isinstance(term, Matern)), None)):
        yield Problem(
            f"So smooth a known error cannot take up the roughness that the mesh of {field.label} "
            "lacks, so the field's range and sd come out too small.",
            "Use gp() with nu=1 for the field, or add nugget=True.",
        )


def _scores(draws: Draws, table: Table) -> tuple[Array, Array]:
    """(row, draw) of the score of the mean's predictor, and of its variance."""
    structure, count = draws.result.structure, len(draws.values)
    response, family = structure.response, structure.family
    scores, weights = np.empty((2, len(table), count))
    for batch in Predictive(draws, table, range(len(family.links))).batches():
        observed, eta = response.observed(batch.table), batch.predictors()
        rows = evaluated(family, observed, eta, SCORE)
        scores[batch.rows] = rows.score[0].reshape(-1, count)
        information = family.information(rows.eta, observed.trials.repeat(count))
        weights[batch.rows] = information.reshape(-1, count)
    return scores, weights


def _pearson_residuals(result: Result, table: Table) -> tuple[Table, Array]:
    table = table.take(result.structure.response.present(table))
    scores, weights = _scores(Draws.at(result, result.mean_values[None]), table)
    return table, scores[:, 0] / np.sqrt(weights[:, 0] + 1e-300)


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
    response = result.structure.response
    seen = np.flatnonzero(response.present(table))
    table = table.take(seen[:: math.ceil(len(seen) / DISPERSION_ROWS)])
    draws = (
        Draws.at(result, result.mean_values[None])
        if result.gaussians
        else Draws.of(result, DISPERSION_DRAWS)
    )
    residuals, weights = _scores(draws, table)
    variance = weights.mean(axis=1) + residuals.var(axis=1)
    ratio = np.sum(residuals.mean(axis=1) ** 2) / variance.sum()
    chance = math.sqrt(2 * variance @ variance + variance.sum()) / variance.sum()
    if ratio > max(TOLERATED_DISPERSION, 1 + 4 * chance):
        yield Problem(
            f"Overdispersion: '{response.name}' varies {ratio:.1f} times as much as this family "
            "allows, so the intervals are too narrow.",
            "Add what is missing from the model, or a random term (1 | row) on a column that "
            "numbers the rows. For counts without a total, try family='negative_binomial'.",
        )
