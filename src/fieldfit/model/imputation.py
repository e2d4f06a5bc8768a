"""Plausible values for censored rows. Their limits would make the default priors too tight."""

import math

import numpy as np
from scipy import special

from fieldfit.arrays import Array

MOST_ROWS = 2_000
STEPS = 400  # of EM, which is slow where most rows are censored


def imputed(z: Array, side: Array) -> Array:
    """Each censored row gets a quantile of its tail, under one Gaussian for all rows."""
    order, out = np.lexsort([side, z]), z.copy()
    some = order[:: math.ceil(len(z) / MOST_ROWS)]
    mean, sd = _gaussian(z[some], side[some], float(z.std()))
    for sign in (-1, 1):
        rows = order[side[order] == sign]
        shares = (np.arange(len(rows)) + 0.5) / max(len(rows), 1)
        log_tails = special.log_ndtr(sign * (mean - z[rows]) / sd)
        out[rows] = mean - sign * sd * special.ndtri_exp(log_tails + np.log(shares))
    return out


def _gaussian(z: Array, side: Array, sd: float) -> tuple[float, float]:
    """The likeliest mean and sd, with an sd of at least the one given."""
    mean, least = float(z.mean()), sd
    for _ in range(STEPS):
        reach = side * (z - mean) / sd
        hazard = math.sqrt(2 / math.pi) / special.erfcx(reach / math.sqrt(2))
        expected = np.where(side, mean + side * sd * hazard, z)
        variance = np.where(side, sd**2 * (1 + hazard * (reach - hazard)), 0.0)
        mean, sd = float(expected.mean()), max(math.sqrt(expected.var() + variance.mean()), least)
    return mean, sd
