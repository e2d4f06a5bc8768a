"""The fitted rows under a `Mixture`, by quadrature over each row's predictor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.families.base import WEIGHT
from fieldfit.families.observed import Observed
from fieldfit.linalg import one_thread
from fieldfit.model import quadrature
from fieldfit.model.likelihood import new_likelihood
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture

NUMBERS_PER_BATCH = 40_000  # points × rows
MOST_LEVERAGE = 1 - 1e-9
ROUNDED_LEVERAGE = 1 - 1e-6  # beyond this, rounding decides a point's CPO
ROUGH_LEVERAGE = 0.95  # beyond this, what a Gaussian site leaves out may decide it
LEAST_EFFECTIVE_SHARE = 0.1  # of the points' weights, once a row is left out


class FittedRows(NamedTuple):
    rows: Array  # in the fit's table
    eta: Array  # (predictor, point, row), with the mean of the first
    sd: Array  # (point, row) of the first
    mode: Array  # and its value at the coefficients' mode


def fitted_rows(result: Result, rows: Array | None = None) -> Iterator[FittedRows]:
    """Some of the rows that have a response, or all."""
    assert result.gaussians
    mixture, moments = result.gaussians.mixture, result.gaussians.fitted
    modes = mixture.values.copy()
    modes[:, : mixture.modes.shape[1]] = mixture.modes
    lines = range(len(result.structure.predictors))
    predictive = Predictive(Draws.at(result, modes), result.table, lines)
    seen = np.flatnonzero(result.structure.response.present(result.table))
    places = np.arange(len(seen)) if rows is None else np.searchsorted(seen, rows)
    size = NUMBERS_PER_BATCH // len(modes)
    for own in np.split(places, range(size, len(places), size)):
        eta = predictive.known(result.table.take(seen[own]), lines).copy()
        mode, eta[0] = eta[0].copy(), moments.means[:, own]
        sd = np.sqrt(
            np.maximum(moments.variances[:, own], quadrature.SMALLEST_VARIANCE * eta[0].var())
        )
        yield FittedRows(seen[own], eta, np.maximum(sd, 1e-150), mode)


def mixtures(result: Result, rows: Array, leave_out: bool) -> Iterator[RowMixture]:
    """Leaving a row out divides its site out of each Gaussian, and its CPO out of each weight."""
    assert result.gaussians
    response, weights = result.structure.response, result.gaussians.mixture.weights[:, None]
    observed = response.observed(result.table)
    for batch in fitted_rows(result, rows):
        own, eta, sd, _ = batch
        if not leave_out:
            yield RowMixture(own, np.broadcast_to(weights, sd.shape), eta, sd)
            continue
        *_, cpo, leverage, pull = _at_points(result, batch, observed.take(own))
        eta[0] -= sd * pull / (1 - leverage)
        shares = special.softmax(_log_shares(weights, leverage) - cpo, axis=0)
        yield RowMixture(own, shares, eta, sd / np.sqrt(1 - leverage))


def _log_shares(weights: Array, leverage: Array) -> Array:
    """The points' log weights for each row, without those whose CPO is decided by rounding."""
    sound = leverage <= np.maximum(ROUNDED_LEVERAGE, leverage.min(axis=0))
    return np.asarray(special.log_softmax(np.where(sound, np.log(weights), -np.inf), axis=0))


@one_thread()
def row_criteria(result: Result) -> pd.DataFrame:
    """Each row's mean and variance of its log density, and the logs of its mean and its CPO."""
    assert result.gaussians
    response, weights = result.structure.response, result.gaussians.mixture.weights[:, None]
    observed = response.observed(result.table)
    parts = []
    for batch in fitted_rows(result):
        found = _at_points(result, batch, own := observed.take(batch.rows))
        mean, variance, fitted, cpo, leverage, _ = found
        log_shares = _log_shares(weights, leverage) - cpo
        shares = special.softmax(log_shares, axis=0)
        rough = np.sum(shares**2 / weights, axis=0) > 1 / LEAST_EFFECTIVE_SHARE
        if not result.structure.quadratic:
            rough |= np.sum(weights * leverage, axis=0) > ROUGH_LEVERAGE
        overall = np.sum(weights * mean, axis=0)
        jacobian = response.log_jacobian(result.structure.family, own)
        columns = {
            "mean": overall + jacobian,
            "variance": np.sum(weights * (variance + (mean - overall) ** 2), axis=0),
            "fitted": special.logsumexp(fitted, axis=0, b=weights) + jacobian,
            "cpo": jacobian - special.logsumexp(log_shares, axis=0),
            "rough": rough,
        }
        parts.append(pd.DataFrame(columns, batch.rows))
    items = pd.concat(parts)
    return items.assign(loo=items["cpo"], pareto_k=0.0)


def _at_points(result: Result, batch: FittedRows, observed: Observed) -> Array:
    """The four quantities, the leverage and the pull, as (quantity, point, row).

    The approximation holds a Gaussian site t in place of the row's likelihood p. Leaving the row
    out divides by that site, so CPO = E(p/t)/E(1/t), and the denominator has a closed form.
    """
    points, sd = len(batch.sd), batch.sd.ravel()
    likelihood = new_likelihood(
        result.structure.family, Observed(*(np.tile(each, points) for each in observed))
    )
    eta, rows = batch.eta.reshape(len(batch.eta), -1), likelihood.current
    rows.eta[:], rows.eta[0] = eta, batch.mode.ravel()
    likelihood.family(rows, WEIGHT)
    leverage = np.minimum(rows.weight[0] * sd**2, MOST_LEVERAGE)
    log_density, (nodes, weights) = (
        quadrature.log_densities(likelihood, eta, sd),
        quadrature.normal_rule(),
    )
    mean, pull = weights @ log_density, quadrature.expected_derivative(log_density, 1)
    log_density -= mean
    log_site = nodes[:, None] * (pull - 0.5 * leverage * nodes[:, None])
    cpo = _log_mean_exp(log_density - log_site, weights)
    cpo += 0.5 * (np.log1p(-leverage) - pull**2 / (1 - leverage))
    found = mean, weights @ log_density**2, mean + _log_mean_exp(log_density, weights), mean + cpo
    return np.reshape([*found, leverage, pull], (6, points, -1))


def _log_mean_exp(values: Array, weights: Array) -> Array:
    highest = values.max(axis=0)
    return np.asarray(highest + np.log(weights @ np.exp(values - highest)))
