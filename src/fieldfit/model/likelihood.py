"""A family on some rows, at the current values and at proposed ones."""

from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array, Vector, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.families.base import SCORE, STALE, WEIGHT, Family, Rows
from fieldfit.families.observed import Observed
from fieldfit.families.tails import rows_of


class Likelihood(Record):
    family: Callable[[Rows, int], None]
    current: Rows
    trial: Rows


def new_likelihood(family: Family, observed: Observed) -> Likelihood:
    current, evaluate = rows_of(family, observed)
    shared(current.extra)
    trial = current.clone()
    trial.y = current.y
    return Likelihood(family=evaluate, current=current, trial=trial)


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
    inner: Rows  # with the same arrays
    share: Vector


def mask(likelihood: Likelihood, hidden: Array) -> None:
    """Make some rows count for nothing, while they keep their predictors and their pattern."""
    share = np.ones(len(likelihood.current.y))
    share[hidden] = 1e-100  # not 0, since new weights are compared with old ones by their ratio
    for name in ("current", "trial"):
        rows = getattr(likelihood, name)
        masked = MaskedRows(family=likelihood.family, inner=rows, share=share, **rows.arrays())
        setattr(likelihood, name, masked)
    likelihood.family = _evaluate_masked  # type: ignore[assignment]


@kernel
def _evaluate_masked(rows: MaskedRows, order: int) -> None:
    rows.family(rows.inner, order)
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
