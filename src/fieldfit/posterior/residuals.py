"""Normalised quantile residuals (Dunn and Smyth 1996) under the posterior predictive."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.families.observed import Observed
from fieldfit.families.tails import beyond, evaluated
from fieldfit.linalg import one_thread
from fieldfit.model.rows import standard_order
from fieldfit.posterior import marginal_rows, serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.items import Items
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture

MOST_DRAWS = 500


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
    observed = response.observed(result.table)
    rows = np.flatnonzero(~np.isnan(observed.z)) if rows is None else rows
    share, out = step_shares(result), np.full(len(result.table), np.nan)
    for batch in _mixtures(result, rows, most_draws, leave_out):
        for _, mixture in batch.resolved(family, observed.trials[batch.rows]):
            own = mixture.rows
            below, step, above = _chances(mixture, family, observed.take(own))
            below, above = np.maximum(
                [below + share[own] * step, above + (1 - share[own]) * step], 1e-300
            )
            out[own] = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return pd.Series(out, result.table.frame.index, name="residual")


def _chances(mixture: RowMixture, family: Family, observed: Observed) -> tuple[Array, Array, Array]:
    """The probabilities of less than what was recorded, of just that, and of more."""
    z, trials, side, *_ = observed
    below, above = (mixture.average(beyond(family, z, trials, s, mixture.eta)) for s in (-1, 1))
    step = np.zeros(len(z))
    if len(places := np.flatnonzero(observed.has_mass(family))):
        own = mixture.take(places)
        logs = evaluated(family, observed.take(places), own.eta).log_density
        step[places] = own.average(np.exp(logs).reshape(len(places), -1).T)
    below = np.select([side < 0, side > 0], [0.0, 1 - step], below)
    return below, step, np.select([side > 0, side < 0], [0.0, 1 - step], above)


def step_shares(result: Result) -> Array:
    """How far up its step in the CDF each row is put. That is uniform, or 1 without a step."""
    share, structure = np.ones(len(result.table)), result.structure
    if (steps := structure.response.observed(result.table).has_mass(structure.family)).any():
        order = standard_order(result.table, result.columns)
        share[order] = result.generator("residuals", 0).random(len(share))
    return np.where(steps, share, 1.0)


def _mixtures(result: Result, rows: Array, most: int, leave_out: bool) -> Iterator[RowMixture]:
    if result.gaussians and not result.structure.correlated:
        yield from marginal_rows.mixtures(result, rows, leave_out)
        return
    draws = Draws.of(result, serial.affordable_draws(result, most))
    if leave_out:
        yield from Items(result, rows).left_out(draws.at_their_points())
        return
    predictive = Predictive(draws, result.table, range(len(result.structure.family.links)))
    series = serial.series_numbers(result, result.table)
    if series is not None:  # each row is given those before it
        rows = np.flatnonzero(result.structure.response.present(result.table))
    for batch in predictive.batches(rows, series):
        eta = serial.conditioned(batch, batch.predictors(), on_later_rows=False)
        yield RowMixture.of_draws(batch.rows, eta)
