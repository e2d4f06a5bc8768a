"""Normalised quantile residuals (Dunn and Smyth 1996) under the posterior predictive."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.linalg import one_thread
from fieldfit.model.rows import standard_order
from fieldfit.posterior import marginal_rows, serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.items import Items
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture

MOST_DRAWS = 500
SHARP_ROWS = 50  # at once, as each has many nodes


@one_thread()
def residuals(
    result: Result,
    most_draws: int = MOST_DRAWS,
    leave_out: bool = False,
    rows: Array | None = None,
) -> pd.Series:
    """With `leave_out`, each row is predicted without its own response, or those of its unit.

    Given some `rows` that have a response, the others may be left as NaN.
    """
    response, family = result.structure.response, result.structure.family
    y, trials = response.read(result.table), response.read_trials(result.table)
    rows = np.flatnonzero(~np.isnan(y)) if rows is None else rows
    share, out = step_shares(result), np.full(len(y), np.nan)
    for batch in _mixtures(result, rows, most_draws, leave_out):
        for mixture in _resolved(batch, family, y[batch.rows], trials[batch.rows]):
            own, theta, tails = mixture.rows, family.parameters(mixture.eta), []
            for tail in (family.cdf, family.survival):
                tails.append(share[own] * mixture.average(tail(y[own], theta, trials[own])))
                if family.discrete:
                    before = mixture.average(tail(y[own] - 1, theta, trials[own]))
                    tails[-1] += (1 - share[own]) * before
            below, above = np.maximum(tails, 1e-300)
            out[own] = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return pd.Series(out, result.table.frame.index, name="residual")


def step_shares(result: Result) -> Array:
    """How far up its step in the CDF each row is put. A count's is uniform, and else it is 1."""
    share = np.ones(len(result.table))
    if result.structure.family.discrete:
        order = standard_order(result.table, result.columns)
        share[order] = result.generator("residuals", 0).random(len(share))
    return share


def _mixtures(result: Result, rows: Array, most: int, leave_out: bool) -> Iterator[RowMixture]:
    if result.gaussians and not result.structure.correlated:
        yield from marginal_rows.mixtures(result, rows, leave_out)
        return
    draws = Draws.of(result, serial.affordable_draws(result, most))
    if leave_out:
        yield from Items(result, rows).left_out(draws)
        return
    predictive = Predictive(draws, result.table, range(len(result.structure.family.links)))
    series = serial.series_numbers(result, result.table)
    if series is not None:  # each row is given those before it
        rows = np.flatnonzero(result.structure.response.present(result.table))
    for batch in predictive.batches(rows, series):
        eta = serial.conditioned(batch, batch.predictors(), on_later_rows=False)
        yield RowMixture.of_draws(batch.rows, eta)


def _resolved(mixture: RowMixture, family: Family, y: Array, trials: Array) -> Iterator[RowMixture]:
    """The same distributions, with no uncertainty left within a component."""
    if family.quadratic:
        yield mixture.absorbed()
        return
    sharpness = mixture.sd.max(axis=0) * np.sqrt(mixture.information(family, y, trials))
    order = np.argsort(sharpness)
    for part in np.split(order, range(np.sum(sharpness <= 1), len(order), SHARP_ROWS)):
        if len(part):
            yield mixture.take(part).at_nodes(sharpness[part].max())
