"""Normalised quantile residuals (Dunn and Smyth 1996) under the posterior predictive."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.model.rows import standard_order
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.marginal_rows import at_nodes
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result

MOST_DRAWS = 500


def residuals(result: Result, most_draws: int = MOST_DRAWS) -> pd.Series:
    structure, family = result.structure, result.structure.family
    y, trials = structure.response.read(result.table), structure.response.read_trials(result.table)
    seen = np.flatnonzero(~np.isnan(y))
    # A count's probability is spread evenly between the two ends of its step in the CDF.
    share = np.ones(len(y))
    if family.discrete:
        share[standard_order(result.table, result.columns)] = result.generator(
            "residuals", 0
        ).random(len(y))
    out = np.full(len(y), np.nan)
    for rows, eta, weights in (
        at_nodes(result) if result.gaussians else _drawn(result, seen, most_draws)
    ):
        theta, tails = family.parameters(eta), []
        for tail in (family.cdf, family.survival):
            tails.append(share[rows] * (weights @ tail(y[rows], theta, trials[rows])))
            if family.discrete:
                tails[-1] += (1 - share[rows]) * (weights @ tail(y[rows] - 1, theta, trials[rows]))
        below, above = np.maximum(tails, 1e-300)
        out[rows] = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return pd.Series(out, result.table.frame.index, name="residual")


def _drawn(result: Result, rows: Array, most: int) -> Iterator[tuple[Array, Array, Array]]:
    draws = Draws.of(result, serial.affordable_draws(result, most))
    predictive = Predictive(draws, result.table, range(len(result.structure.family.links)))
    for batch in predictive.batches(rows, serial.series_numbers(result, result.table)):
        eta = serial.conditioned(batch, batch.predictors(), on_later_rows=False)
        yield batch.rows, eta, np.full(len(draws.values), 1 / len(draws.values))
