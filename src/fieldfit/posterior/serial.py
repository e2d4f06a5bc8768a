"""What dependent errors change for a row: its distribution given other rows of its series.

Predictors are the Gaussian's mean and log sd, as (predictor, draw, row).
"""

import itertools
import math

import numpy as np
import pandas as pd

from fieldfit.arrays import Array, Indices, Matrix, Vector, distinct, floats, indices, row_keys
from fieldfit.compiled import kernel
from fieldfit.formula.table import Table
from fieldfit.linalg import analyse, factorise, new_factor, selected_inverse, solve
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Batch, Predictive
from fieldfit.posterior.result import Result
from fieldfit.residuals.autoregression import SerialErrors, predecessors
from fieldfit.residuals.whitening import (
    WIDEST,
    Whitening,
    new_whitening,
    precision_bands,
    set_phi,
    whiten,
    whiten_transposed,
)

NUMBERS_PER_SERIES = 10_000_000  # draws × rows


def series_numbers(result: Result, table: Table) -> Array | None:
    """Rows with one number must be in one batch."""
    if result.structure.correlated:
        return np.zeros(len(table), int)
    errors = result.structure.serial
    return pd.factorize(errors.labels(table))[0] if errors else None


def affordable_draws(result: Result, most: int) -> int:
    series = series_numbers(result, result.table)
    longest = 1 if series is None else np.bincount(series).max()
    return int(min(most, max(NUMBERS_PER_SERIES // longest, 100)))


def _phi(errors: SerialErrors, draws: Draws) -> Array:
    return floats(draws.values[:, errors.places])


def alone(eta: Array, draws: Draws) -> Array:
    """Given no other row, with the stationary sd."""
    if not (errors := draws.result.structure.serial):
        return eta
    whitening = new_whitening(errors.order, np.zeros(1), np.full(1, -1))
    z, log_sd = np.zeros((2, len(draws.values), 1))
    _condition(whitening, _phi(errors, draws), False, z, log_sd, np.zeros((3, 1)))
    return np.array([eta[0], eta[1] + log_sd])


def conditioned(batch: Batch, eta: Array, on_later_rows: bool) -> Array:
    """Fitted rows given the earlier rows of their series, and perhaps the later ones too."""
    structure = batch.draws.result.structure
    if known := structure.correlated:
        residuals = structure.response.read(batch.table) - eta[0]
        shift, sd = known.conditioned(batch.table, residuals, on_later_rows)
        return np.array([eta[0] + shift, np.broadcast_to(np.log(sd), shift.shape)])
    if not (errors := structure.serial):
        return eta
    sd = np.exp(eta[1])
    z = floats((structure.response.read(batch.table) - eta[0]) / sd)
    log_sd, scratch = np.empty_like(z), np.zeros((3, z.shape[1]))
    phi = _phi(errors, batch.draws)
    _condition(errors.whitening(batch.table), phi, on_later_rows, z, log_sd, scratch)
    return np.array([eta[0] + sd * z, eta[1] + log_sd])


@kernel
def _condition(
    whitening: Whitening, phi: Matrix, both_ways: bool, z: Matrix, log_sd: Matrix, scratch: Matrix
) -> None:
    """Replace z by its conditional mean."""
    u, pull, precision = scratch[0], scratch[1], scratch[2]
    for draw in range(len(z)):
        if not set_phi(whitening, phi[draw]):
            z[draw, 0] = math.nan
        whiten(whitening, z[draw], u)
        if both_ways:
            whiten_transposed(whitening, u, pull)
            precision_bands(whitening, WIDEST, scratch[2:])
        for i in range(len(u)):
            if not both_ways:
                lead = whitening.coefficients[whitening.starts[whitening.pattern[i]]]
                pull[i], precision[i] = lead * u[i], lead * lead
            z[draw, i] -= pull[i] / precision[i]
            log_sd[draw, i] = -0.5 * math.log(precision[i])


def forecast(batch: Batch, errors: SerialErrors) -> Array:
    """(draw, row) of z, given the fitted rows of the same series that come before.

    Rows beyond a series' end follow each other too, so that each draw is one path.
    """
    paths, negative = _paths(batch, errors, 0.0), _phi(errors, batch.draws)[:, :1] < 0
    if errors.order > 1 or not negative.any():
        return paths
    # With a negative φ, no path can pass through a time between two steps.
    return np.where(negative, _paths(batch, errors, errors.tolerance), paths)


def _paths(batch: Batch, errors: SerialErrors, off_step: float) -> Array:
    """Unless `off_step` is 0, no row follows one that is further than that from a whole step."""
    draws, result = batch.draws, batch.draws.result
    labels, time = errors.labels(batch.table), batch.table.numbers(errors.time)
    same, first = distinct(row_keys(pd.factorize(labels)[0], time))
    labels, time = labels[first], time[first]
    seen = result.table.take(result.structure.response.present(result.table))
    seen = seen.take(pd.Index(errors.labels(seen)).isin(labels))
    times = np.r_[seen.numbers(errors.time), time]
    series = pd.factorize(np.r_[errors.labels(seen), labels])[0]
    previous = _links(series, times / errors.step, len(seen), errors.tolerance, off_step)
    needed = _reached(previous, len(seen))
    places = np.r_[np.cumsum(needed) - 1, -1]
    known, z = seen.take(needed[: len(seen)]), np.zeros((len(draws.values), needed.sum()))
    for part in Predictive(draws, known, [0, 1]).batches() if len(known) else ():
        mu, log_sd = part.predictors()
        z[:, part.rows] = (result.structure.response.read(part.table) - mu) * np.exp(-log_sd)
    for column, key in enumerate(zip(labels, time.tolist(), strict=True), len(known)):
        z[:, column] = draws.noise("forecast", repr(key))
    steps = errors.in_steps(
        times[needed],
        places[previous[needed]],
        lambda off: batch.table.where(off[len(known) :][same]),
    )
    order = indices(len(known) + np.argsort(time))
    _continue(new_whitening(errors.order, *steps), _phi(errors, draws), order, z)
    return np.asarray(z[:, len(known) :][:, same])


def _links(series: Array, time: Array, seen: int, tolerance: float, off_step: float) -> Array:
    """Each row's predecessor, with the time in steps. The first `seen` are fitted."""
    is_new, slack = np.arange(len(time)) >= seen, max(tolerance, 1e-9)
    ends = np.full(series.max() + 1, -np.inf)
    np.maximum.at(ends, series[:seen], time[:seen])
    origins = np.where(ends > -np.inf, ends, pd.Series(time).groupby(series).min())[series]
    on_step = np.abs(time - origins - np.round(time - origins)) <= (off_step or np.inf)
    chained = ~is_new | ((time > ends[series] + slack) & on_step)
    order = np.lexsort([time - slack * is_new, series])
    latest = np.maximum.accumulate(np.where(chained[order], np.arange(len(order)), -1))
    previous = np.empty(len(time), int)
    previous[order] = np.where(
        (latest >= 0) & (series[order[latest]] == series[order]), order[latest], -1
    )
    rows = np.flatnonzero(chained)
    previous[rows] = np.r_[rows, -1][predecessors(series[rows], time[rows])]
    return previous


def _reached(previous: Array, seen: int) -> Array:
    """The new rows, and the fitted ones that their windows can hold."""
    needed = np.arange(len(previous)) >= seen
    at = np.flatnonzero(needed)
    for _ in range(WIDEST):
        needed[at := np.unique(previous[at][previous[at] >= 0])] = True
    previous[~np.r_[needed, True][previous]] = -1
    return needed


@kernel
def _continue(whitening: Whitening, phi: Matrix, rows: Indices, z: Matrix) -> None:
    """Turn the innovations in these rows, which come in the order of time, into z."""
    starts, coefficients = whitening.starts, whitening.coefficients
    for draw in range(len(z)):
        set_phi(whitening, phi[draw])
        own: Vector = z[draw]
        for i in rows:
            start, row = starts[whitening.pattern[i]], np.int64(i)
            for k in range(start + 1, starts[whitening.pattern[i] + 1]):
                row = whitening.previous[row]
                own[i] -= coefficients[k] * own[row]
            own[i] /= coefficients[start]


def given_training(batch: Batch, errors: SerialErrors, hidden: Array) -> Array:
    """The predictors of a batch's `hidden` rows, given its other rows, both earlier and later.

    With u = L z, the hidden z have the precision H′H, where H is their columns of L.
    """
    eta, count = batch.predictors(), int(hidden.sum())
    y = batch.draws.result.structure.response.read(batch.table)
    z = floats(np.where(hidden, 0.0, (y - eta[0]) * np.exp(-eta[1])))
    whitening, (u, pull) = errors.whitening(batch.table), np.zeros((2, len(y)))
    first, second, rows, columns = _hidden_pairs(whitening, hidden)
    keys, entry = np.unique(
        (rows != columns) * count**2 + rows * count + columns, return_inverse=True
    )
    factor = new_factor(analyse(keys // count % count, keys % count, count))
    eta = eta[:, :, hidden]
    for draw, phi in enumerate(_phi(errors, batch.draws)):
        set_phi(whitening, phi)
        whiten(whitening, z[draw], u)
        whiten_transposed(whitening, u, pull)
        coefficients = whitening.coefficients
        factorise(factor, np.bincount(entry, coefficients[first] * coefficients[second]))
        eta[0, draw] -= np.exp(eta[1, draw]) * solve(factor, pull[hidden])
        eta[1, draw] += 0.5 * np.log(selected_inverse(factor)[:count])
    return eta


def _hidden_pairs(whitening: Whitening, hidden: Array) -> list[Array]:
    """Two entries of L in one line and in hidden columns: their coefficients, and those columns."""
    starts, places = whitening.starts.astype(int), np.where(hidden, np.cumsum(hidden) - 1, -1)
    start, length = starts[whitening.pattern], np.diff(starts)[whitening.pattern]
    window, at = [], np.arange(len(hidden))
    for lag in range(length.max()):
        window.append(np.where(lag < length, places[at], -1))
        at = whitening.previous[at]
    parts = []
    for a, b in itertools.combinations_with_replacement(range(len(window)), 2):
        both = (window[a] >= 0) & (window[b] >= 0)
        parts.append((start[both] + a, start[both] + b, window[a][both], window[b][both]))
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
