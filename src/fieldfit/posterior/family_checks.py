"""Whether the responses behave as their family says, judged by the likelihood's scores."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import listing
from fieldfit.families.base import WEIGHT
from fieldfit.families.tails import evaluated
from fieldfit.formula.table import Table
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import STATED, Predictive
from fieldfit.posterior.result import Result
from fieldfit.priors.links import LOGIT
from fieldfit.problem import Problem
from fieldfit.terms.linear import Bounded

TOLERATED_DISPERSION = 2.0
MOST_ROWS, DRAWS = 5_000, 50
MOST_COLUMNS = 200  # of a term that is tested
CHANCE = 1e-3  # of a false alarm


class Scores(NamedTuple):
    """Arrays are (predictor, row, draw)."""

    eta: Array
    score: Array
    weight: Array


def _scores(draws: Draws, table: Table) -> Scores:
    structure, count = draws.result.structure, len(draws.values)
    lines = len(structure.family.links)
    out = np.empty((3, lines, len(table), count))
    for batch in Predictive(draws, table, range(lines)).batches():
        observed = structure.response.observed(batch.table)
        rows = evaluated(structure.family, observed, batch.predictors(), WEIGHT)
        out[:, :, batch.rows] = np.reshape(
            [rows.eta, rows.score, rows.weight], (3, lines, -1, count)
        )
    return Scores(*out)


def pearson_residuals(result: Result, table: Table) -> tuple[Table, Array]:
    response, family = result.structure.response, result.structure.family
    table = table.take(response.present(table))
    eta, score, _ = _scores(Draws.at(result, result.mean_values[None]), table)
    information = family.information(eta[..., 0], response.read_trials(table))
    return table, score[0, :, 0] / np.sqrt(information + 1e-300)


def family_problems(result: Result, table: Table) -> Iterator[Problem]:
    yield from _understated_error(result, table)
    structure, others = result.structure, list(result.structure.family.links.values())[1:]
    lacks_scale = all(link is LOGIT for link in others)
    constant = [
        line
        for line, link in enumerate(others, 1)
        if link is LOGIT and any(isinstance(t, Bounded) for t in structure.predictors[line].terms)
    ]
    if not (lacks_scale or constant):
        return
    seen = np.flatnonzero(structure.response.present(table))
    table = table.take(seen[:: math.ceil(len(seen) / MOST_ROWS)])
    at_mean = Draws.at(result, result.mean_values[None])
    scores = _scores(at_mean if result.gaussians else Draws.of(result, DRAWS), table)
    if lacks_scale:
        yield from _overdispersion(result, scores.score[0], scores.weight[0])
    for line in constant:
        yield from _uneven_chance(result, table, scores, line)


def _understated_error(result: Result, table: Table) -> Iterator[Problem]:
    """Without a nugget, a known error must account for all the scatter around the mean."""
    structure, known = result.structure, result.structure.known
    if not known or known.nugget or structure.latents:
        return
    observed = structure.response.observed(table)
    measured = ~np.isnan(observed.z) & (observed.side == 0)
    at_mean, squares = Draws.at(result, result.mean_values[None]), 0.0
    for batch in Predictive(at_mean, table.take(measured), [0, 1], error=STATED).batches():
        mean, log_sd = batch.predictors()[:, 0]
        squares += np.sum((observed.z[measured][batch.rows] - mean) ** 2 * np.exp(-2 * log_sd))
    # Correlated errors may count for only a few.
    ratio, count = squares / measured.sum(), measured.sum() if known.independent else 2
    if ratio > max(TOLERATED_DISPERSION, special.chdtri(count, CHANCE) / count):
        yield Problem(
            f"'{structure.response.name}' varies {ratio:,.1f} times as much around its mean as "
            "known_error allows, so the intervals are too narrow.",
            "Add nugget=True for the rest, or add what is missing from the model.",
        )


def _overdispersion(result: Result, residuals: Array, weights: Array) -> Iterator[Problem]:
    """The weights average to the score's variance. For plain counts the score is y − E(y)."""
    variance = weights.mean(axis=1) + residuals.var(axis=1)
    ratio = np.sum(residuals.mean(axis=1) ** 2) / variance.sum()
    chance = math.sqrt(2 * variance @ variance + variance.sum()) / variance.sum()
    if ratio > max(TOLERATED_DISPERSION, 1 + 4 * chance):
        yield Problem(
            f"Overdispersion: '{result.structure.response.name}' varies {ratio:.1f} times as much "
            "as this family allows, so the intervals are too narrow.",
            "Add what is missing from the model, or a random term (1 | row) on a column that "
            "numbers the rows. For counts without a total, try family='negative_binomial'.",
        )


def _uneven_chance(result: Result, table: Table, scores: Scores, line: int) -> Iterator[Problem]:
    """Rao's score test of each of the mean's terms, on the line of a chance without a formula."""
    eta, score, weight = (each.mean(axis=2) for each in scores)
    # The mean's predictor stands in for a field, a curve or a latent covariate.
    candidates = dict(_designs(result, table)) | {"the mean": eta[0][:, None]}
    found = [
        label
        for label, design in candidates.items()
        if _score_test(design, score[line], weight[line]) < CHANCE / len(candidates)
    ]
    if found:
        name, role = list(result.structure.family.roles.items())[line]
        terms = [label for label in found if label != "the mean"]
        right = " + ".join(terms) or "..."
        yield Problem(
            f"'{name}', {role.meaning}, varies with {listing(terms or found)}, but the model "
            "holds it constant. So the predicted means, and their differences, are wrong.",
            f"Add the line '{name} ~ {right}'.",
        )


def _designs(result: Result, table: Table) -> Iterator[tuple[str, Array]]:
    structure = result.structure
    latents = {latent.name for latent in structure.latents}
    for term in structure.predictors[0].terms:
        names = set(term.covariates())
        if names and not names & latents and term.size <= MOST_COLUMNS:
            yield term.label, term.basis(table).matrix(term.size).toarray()


def _score_test(design: Array, score: Array, weight: Array) -> float:
    """The p-value for adding the design to an intercept."""
    columns = design - weight @ design / weight.sum()
    left, sizes, _ = np.linalg.svd(columns * np.sqrt(weight)[:, None], full_matrices=False)
    basis = left[:, sizes > 1e-8 * np.linalg.norm(design * np.sqrt(weight)[:, None])]
    parts = basis * (score / np.sqrt(weight))[:, None]
    # One rare event must not decide it, so each variance is at least what the rows show.
    statistic = np.sum(parts.sum(axis=0) ** 2 / np.maximum(np.sum(parts**2, axis=0), 1))
    return float(special.chdtrc(max(basis.shape[1], 1), statistic))
