"""A family on some rows, at the current values and at proposed ones."""

from collections.abc import Callable

from fieldfit.arrays import Array, shared
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.families.base import STALE, Family, Rows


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
