"""Normalised quantile residuals (Dunn and Smyth 1996) under the posterior predictive."""

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.model.rows import standard_order
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result

MOST_DRAWS = 500


def residuals(result: Result) -> pd.Series:
    structure, family = result.structure, result.structure.family
    y, trials = structure.response.read(result.table), structure.response.read_trials(result.table)
    seen = np.flatnonzero(~np.isnan(y))
    # A count's probability is spread evenly between the two ends of its step in the CDF.
    share = np.ones(len(y))
    if family.discrete:
        share[standard_order(result.table, result.columns)] = result.generator(
            "residuals", 0
        ).random(len(y))
    predictive = Predictive(Draws.of(result, MOST_DRAWS), result.table, range(len(family.links)))
    out = np.full(len(y), np.nan)
    for batch in predictive.batches(seen):
        rows, theta, tails = batch.rows, family.parameters(batch.predictors()), []
        for tail in (family.cdf, family.survival):
            tails.append(share[rows] * tail(y[rows], theta, trials[rows]).mean(axis=0))
            if family.discrete:
                tails[-1] += (1 - share[rows]) * tail(y[rows] - 1, theta, trials[rows]).mean(axis=0)
        below, above = np.maximum(tails, 1e-300)
        out[rows] = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return pd.Series(out, result.table.frame.index, name="residual")
