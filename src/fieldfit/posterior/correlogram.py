"""The autocorrelations of a fit's residuals in time."""

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.table import Table
from fieldfit.model.rows import standard_order
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.serial import affordable_draws, conditioned, series_numbers
from fieldfit.residuals.autoregression import SerialErrors
from fieldfit.residuals.correlogram import chance_limit, correlogram, suggested_order

MOST_DRAWS = 200
MOST_LAGS = 20


def _errors(result: Result) -> SerialErrors:
    if result.structure.errors is None:
        raise InputError(
            "The model does not say which rows form a series. Add ar(time, order=0, group=...) to "
            "look at the autocorrelation without fitting it."
        )
    return result.structure.errors


def _standardised(result: Result, whitened: bool) -> tuple[Table, Array, float]:
    """The fitted rows, their residuals from the mean or else their innovations, and the centre.

    Fitting k smooth parameters to n rows leaves autocorrelations near −k/n at short lags. That is
    the centre, and k/n is the residuals' mean posterior variance.
    """
    response = result.structure.response
    table = result.table.take(standard_order(result.table, result.columns))
    table = table.take(response.present(table))
    draws, out = Draws.of(result, affordable_draws(result, MOST_DRAWS)), np.empty((2, len(table)))
    for batch in Predictive(draws, table, [0, 1]).batches(together=series_numbers(result, table)):
        eta = batch.predictors()
        mu, log_sd = conditioned(batch, eta, False) if whitened else eta
        residuals = (response.read(batch.table) - mu) * np.exp(-log_sd)
        out[:, batch.rows] = residuals.mean(axis=0), residuals.var(axis=0)
    return table, out[0], -float(out[1].mean())


def autocorrelation(result: Result, whitened: bool) -> pd.DataFrame:
    errors, (table, residuals, _) = _errors(result), _standardised(result, whitened)
    series = errors.series(table)
    found = correlogram(series, residuals, int(np.clip(series.time.max() // 2, 1, MOST_LAGS)))
    return found.assign(limit=chance_limit(found))


def chosen_order(result: Result) -> tuple[int, str]:
    """From a fit with independent residuals. Also returns the reason in words."""
    errors, (table, residuals, centre) = _errors(result), _standardised(result, False)
    order, found = suggested_order(errors.series(table), residuals, errors.tolerance > 0, centre)
    partials = ", ".join(f"{value:.2f}" for value in found["pacf"])
    is_cautious = order == 1 and abs(found["pacf"][1] - centre) < chance_limit(found)[0]
    return order, (
        f"order='auto' chose order {order}. Without ar, the residuals' partial autocorrelations "
        f"are {partials}; chance gives {centre:z.2f} ± {chance_limit(found)[0]:.2f}."
        + " So few rows cannot rule out a strong correlation."
        * bool(is_cautious)
    )
