"""One fold of one model, fitted without its hidden rows and scored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fieldfit import fitting
from fieldfit.engines.base import Report
from fieldfit.linalg import one_thread
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.marginal_prediction import row_mixture
from fieldfit.posterior.predictive import FITTED, Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.problem import Problem
from fieldfit.validation.folds import Fold
from fieldfit.validation.nearby import refit_nearby
from fieldfit.validation.scores import Scored, joined, scored
from fieldfit.validation.surroundings import Surroundings

MOST_DRAWS = 4_000


class Outcome(NamedTuple):
    method: str
    columns: Scored
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Refitter:
    """It can be pickled, to go to another process."""

    result: Result
    around: Surroundings | None
    level: float
    seed: int

    def __call__(self, fold: Fold, report: Report = lambda *_: None) -> Outcome:
        with one_thread():
            if self.around and (mixture := refit_nearby(self.around, fold)):
                return self.outcome("refitted nearby", [mixture])
            return self.in_full(fold, report)

    def in_full(self, fold: Fold, report: Report) -> Outcome:
        seeds = np.random.SeedSequence(self.seed, spawn_key=(fold.number,))
        refitted = fitting.refit(self.result, fold.hidden, seeds, report)
        refitted = replace(refitted, seed=self.seed)
        outcome = self.outcome("refitted", self._mixtures(refitted, fold))
        return outcome._replace(problems=refitted.problems)

    def outcome(self, method: str, mixtures: Iterable[RowMixture]) -> Outcome:
        structure, table = self.result.structure, self.result.table
        parts = []
        for mixture in mixtures:
            observed = structure.response.observed(table.take(mixture.rows))
            parts.append(scored(mixture, structure, observed, self.level))
        return Outcome(method, joined(parts))

    def _mixtures(self, refitted: Result, fold: Fold) -> Iterator[RowMixture]:
        structure, table = refitted.structure, self.result.table
        lines = range(len(structure.family.links))
        if refitted.gaussians:
            points = Draws.at(refitted, refitted.sample.values)
            predictive = Predictive(points, table.take(fold.tests), lines, error=FITTED)
            yield row_mixture(predictive)._replace(rows=fold.tests)
            return
        draws = Draws.of(refitted, serial.affordable_draws(self.result, MOST_DRAWS))
        predictive = Predictive(draws, table, lines, error=FITTED)
        if not (errors := structure.serial):
            for batch in predictive.batches(fold.tests):
                yield RowMixture.of_draws(batch.rows, batch.predictors())
            return
        series = serial.series_numbers(self.result, table)
        assert series is not None
        known = structure.response.present(table) & np.isin(series, series[fold.tests])
        known[fold.hidden] = False
        for batch in predictive.batches(np.r_[np.flatnonzero(known), fold.tests], series):
            hidden = ~known[batch.rows]
            yield RowMixture.of_draws(
                batch.rows[hidden], serial.given_training(batch, errors, hidden)
            )
