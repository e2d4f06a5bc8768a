"""A family on some rows, at the current values and at proposed ones."""

from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array, Vector, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.families.base import SCORE, STALE, WEIGHT, Family, Rows


class Likelihood(Record):
    family: Callable[[Rows, int], None]
    current: Rows
    trial: Rows


def new_likelihood(family: Family, y: Array, trials: Array) -> Likelihood:
    current = family.rows(y, trials)
    shared(current.extra)
    trial = current.clone()
    trial.y = current.y
    return Likelihood(family=family.evaluate, current=current, trial=trial)


@kernel
def require(likelihood: Likelihood, rows: Rows, order: int) -> float:
    """Evaluate the rows unless they are up to date, and return their log likelihood."""
    if rows.order < order:
        likelihood.family(rows, order)
        rows.order, rows.total = order, vectors.total(rows.log_density)
    return rows.total


@helper
def begin_trial(likelihood: Likelihood, changing: int) -> None:
    """Copy the current predictors to the trial, but for the one that is about to change."""
    trial = likelihood.trial
    for k in range(len(trial.eta)):
        if k != changing:
            vectors.copy(trial.eta[k], likelihood.current.eta[k])
    trial.order = STALE


@helper
def accept_trial(likelihood: Likelihood) -> None:
    likelihood.current, likelihood.trial = likelihood.trial, likelihood.current


class MaskedRows(Rows):
    family: Callable[[Rows, int], None]
    share: Vector


def mask(likelihood: Likelihood, hidden: Array) -> None:
    """Make some rows count for nothing, while they keep their predictors and their pattern."""
    share = np.ones(len(likelihood.current.y))
    share[hidden] = 1e-100  # not 0, since new weights are compared with old ones by their ratio
    for name in ("current", "trial"):
        rows = getattr(likelihood, name)
        parts = {
            part: getattr(rows, part)
            for part in ("y", "extra", "eta", "log_density", "score", "weight")
        }
        setattr(likelihood, name, MaskedRows(family=likelihood.family, share=share, **parts))
    likelihood.family = _evaluate_masked  # type: ignore[assignment]


@kernel
def _evaluate_masked(rows: MaskedRows, order: int) -> None:
    rows.family(rows, order)
    _scale(rows.log_density, rows.share)
    for line in range(len(rows.eta)):
        if order >= SCORE:
            _scale(rows.score[line], rows.share)
        if order >= WEIGHT:
            _scale(rows.weight[line], rows.share)


@helper
def _scale(values: Vector, share: Vector) -> None:
    for i in range(len(values)):
        values[i] *= share[i]
