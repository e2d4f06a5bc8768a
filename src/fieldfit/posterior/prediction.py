"""Predictions of the mean, a parameter, the link or a new observation."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import FitWarning, InputError, choices, counted, listing
from fieldfit.formula.table import Table
from fieldfit.linalg import one_thread
from fieldfit.model.codes import refuse_new_codes
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.identity import identities
from fieldfit.posterior.marginal_prediction import has_marginals, marginal_columns
from fieldfit.posterior.needs import holes
from fieldfit.posterior.placing import place, placed_rows
from fieldfit.posterior.predictive import NOWHERE, STATED, Batch, Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band, check_level
from fieldfit.priors.links import IDENTITY

WILD = 5.0  # an sd this many times its interval's width


class Prediction:
    """`what` on the rows of a table.

    Under a `setting` the rows are hypothetical, and a binomial's mean is its probability.
    """

    def __init__(
        self,
        result: Result,
        table: Table,
        what: str,
        exclude: Collection[str] = (),
        setting: Mapping[str, object] | None = None,
        draws: Draws | None = None,
    ):
        response, family = result.structure.response, result.structure.family
        links = result.structure.links
        parameters = list(links)
        options = ["mean", "link", "response", *parameters, *["median"] * bool(response.transform)]
        options += ["forecast"] * bool(result.structure.errors)
        what = "response" if what == "forecast" in options and not result.structure.serial else what
        if what not in options:
            raise InputError(f"Cannot predict what={what!r}. {choices(str(what), options)}")
        if len(table) == 0:
            raise InputError("The data to predict have no rows.")
        lines = [parameters.index(what) if what in parameters else 0]
        if what in ("response", "forecast") or (what == "mean" and not result.structure.plain_mean):
            lines = list(range(len(family.links)))
        self.result, self.what = result, what
        self.links = [links[parameters[line]] for line in lines]
        draws, error = draws or Draws.of(result), NOWHERE if what == "mean" else STATED
        self.predictive = Predictive(draws, table, lines, exclude, setting, error=error)
        names = response.trials.names() if response.trials else []
        has_trials = all(name in table.frame or name in table.context for name in names)
        counts = what == "response" or (what == "mean" and has_trials and setting is None)
        self.trials = response.read_trials(table) if counts else np.ones(len(table))

    @functools.cached_property
    def keys(self) -> Array:
        own = self.result.structure.response.names()
        return identities(self.predictive.table, [c for c in self.result.columns if c not in own])

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Row numbers, and their draws as (draw, row)."""
        table, is_forecast = self.predictive.table, self.what == "forecast"
        series = serial.series_numbers(self.result, table) if is_forecast else None
        for batch in self.predictive.batches(together=series):
            with np.errstate(over="ignore"):
                draws = self._draws(batch)
            yield batch.rows, draws

    def average(self, weights: Array) -> Array:
        """For each draw, the mean over the rows under a `setting`, with weights that sum to 1."""
        structure, predictive = self.result.structure, self.predictive
        if predictive.direct and not predictive.unknown and len(self.links) == 1:
            if self.what == "link":
                return predictive.linked_sum(IDENTITY, weights)
            if self.what == "mean" and structure.plain_mean:
                share = predictive.linked_sum(self.links[0], weights)
                return structure.response.mean(structure.family, [share], np.ones(1))
            if self.what in structure.links and not structure.known:
                return predictive.linked_sum(self.links[0], weights)
        return np.asarray(sum(draws @ weights[rows] for rows, draws in self.batches()))

    def posterior_means(self) -> Array:
        means = np.empty(len(self.trials))
        for rows, draws in self.batches():
            means[rows] = draws.mean(axis=0)
        return means

    def _draws(self, batch: Batch) -> Array:
        structure, eta = self.result.structure, batch.predictors()
        if self.what == "link":
            return np.asarray(eta[0])
        if self.what == "forecast" and structure.serial:
            z = serial.forecast(batch, structure.serial)
            return structure.response.in_own_units(eta[0] + np.exp(eta[1]) * z)
        eta = serial.alone(eta, batch.draws) if len(eta) > 1 else eta
        theta = [link.inverse(line) for link, line in zip(self.links, eta, strict=True)]
        if self.what == "mean":
            return structure.response.mean(structure.family, theta, self.trials[batch.rows])
        if self.what == "median":
            return structure.response.in_own_units(theta[0])
        if self.what != "response":
            return theta[0]
        simulated = [
            structure.family.simulate(
                [parameter[:, j] for parameter in theta],
                self.trials[row : row + 1],
                self.result.generator("response", int(self.keys[row])),
            )
            for j, row in enumerate(batch.rows)
        ]
        return structure.response.in_own_units(np.array(simulated).T)

    def flag_extrapolation(self, depth: int = 0) -> Array:
        """The rows that lie outside the fitted data, with a warning if there are any."""
        found = self.predictive.extrapolated()
        rows = np.any([np.zeros(len(self.trials), bool), *found.values()], axis=0)
        if rows.any() and self.what != "forecast":
            names = listing(name for name, outside in found.items() if outside.any())
            message = (
                f"Extrapolating in {counted(rows.sum(), 'row')}: {names} lies outside the fitted "
                f"data in {self.predictive.table.where(rows)}."
            )
            warnings.warn(message, FitWarning, stacklevel=5 + depth)
        return np.asarray(rows)


def at_posterior_mean(result: Result, table: Table) -> Array:
    """The response's mean at the coefficients' means, which needs no draws or factorisation."""
    at_mean = Draws.at(result, result.mean_values[None])
    return Prediction(result, table, "mean", draws=at_mean).posterior_means()


@one_thread()
def predict(
    result: Result,
    table: Table,
    what: str,
    level: float,
    above: float | None,
    exclude: Collection[str],
) -> pd.DataFrame:
    check_level(level)
    if above is not None and not (isinstance(above, Real) and np.isfinite(above)):
        raise InputError(f"above= must be a number, not {above!r}.")
    rows, known = _checked(result, table)
    frame = _summaries(result, _without_holes(table, known), what, level, above, exclude)
    if not known.all():
        frame = frame.set_axis(np.flatnonzero(known)).reindex(range(len(table)))
        frame["extrapolated"] = frame["extrapolated"].eq(True)
    frame = frame.set_axis(table.frame.index)
    place(frame, table.frame, rows)
    return frame


def _checked(result: Result, table: Table) -> tuple[pd.DataFrame, Array]:
    """Where the rows lie, if they are in the fit's CRS, and which have all their covariates."""
    if table is not result.table:
        refuse_new_codes(result.structure, table, result.table)
    return placed_rows(result, table.frame), ~holes(result, table)


def _without_holes(table: Table, known: Array) -> Table:
    if len(table) and not known.any():
        raise InputError("No cell has all its covariates. Check that their maps overlap.")
    return table if known.all() else table.take(known)


def _summaries(
    result: Result,
    table: Table,
    what: str,
    level: float,
    above: float | None,
    exclude: Collection[str],
) -> pd.DataFrame:
    points = Draws.at(result, result.sample.values) if has_marginals(result, what) else None
    prediction = Prediction(result, table, what, exclude, draws=points)
    extrapolated = prediction.flag_extrapolation(depth=1)
    columns = points and marginal_columns(
        prediction.predictive, what, prediction.trials, level, above
    )
    frame = pd.DataFrame(
        columns or _drawn_columns(Prediction(result, table, what, exclude), level, above)
    )
    width = frame["upper"] - frame["lower"]
    if (wild := (level >= 0.8) & (width > 0) & ~(frame["sd"] < WILD * width)).any():
        message = (
            f"A few extreme draws decide the mean and sd of {table.where(wild.to_numpy())}, as "
            "with heavy tails, or few groups on a log link. Rely on lower and upper, or on "
            "what='link'."
        )
        warnings.warn(message, FitWarning, stacklevel=5)
    frame.insert(4, "extrapolated", extrapolated)
    return frame


def _drawn_columns(prediction: Prediction, level: float, above: float | None) -> dict[str, Array]:
    columns: dict[str, Array] = defaultdict(lambda: np.empty(len(prediction.trials)))
    for rows, draws in prediction.batches():
        with np.errstate(over="ignore", invalid="ignore"):
            for name, values in band(draws, level).items():
                columns[name][rows] = values
        if above is not None:
            columns["p_above"][rows] = np.mean(draws > above, axis=0)
    return columns


@one_thread()
def predict_draws(result: Result, table: Table, what: str, exclude: Collection[str]) -> Array:
    known = _checked(result, table)[1]
    prediction = Prediction(result, _without_holes(table, known), what, exclude)
    prediction.flag_extrapolation()
    out, numbers = np.empty((len(table), result.draw_count)), np.flatnonzero(known)
    out[~known] = np.nan
    for rows, draws in prediction.batches():
        out[numbers[rows]] = draws.T
    return out.T.reshape(*result.shape, -1)
