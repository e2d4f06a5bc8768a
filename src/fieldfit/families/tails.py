"""A family's tail probabilities, and the likelihood of censored rows, which is one of them.

Their derivatives come from central differences, so that a family needs only its `tail`.
"""

import math
from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array, Cube, Indices, Matrix, Vector, floats, indices, shared
from fieldfit.compiled import Record, helper, kernel
from fieldfit.families.base import DENSITY, FAINT, SCORE, WEIGHT, Family, Rows, Tail
from fieldfit.families.observed import Observed
from fieldfit.priors.links import IDENTITY

STEP = 2e-3  # in units of a predictor's sd given one observation, and at most 1 on a link
UNDERFLOW = -690.0

Evaluate = Callable[[Rows, int], None]


class Tails(Record):
    of: Tail
    y: Vector
    trials: Vector
    side: Vector
    eta: Vector  # room for one row's predictors


class CensoredRows(Rows):
    """A censored row's y is its limit."""

    family: Evaluate
    tails: Tails
    places: Indices  # of the tails among the rows
    least_weight: Vector  # for each line, which limits its step


def _tails(family: Family, y: Array, trials: Array, side: Array) -> Tails:
    y, trials, side = (floats(np.broadcast_to(each, len(y))) for each in (y, trials, side))
    return Tails(of=family.tail, y=y, trials=trials, side=side, eta=np.zeros(len(family.roles)))


def beyond(family: Family, y: Array, trials: Array, side: Array | int, eta: Array) -> Array:
    """P(Y < y) where `side` is −1, and P(Y > y) where it is 1, for eta as (predictor, …, row)."""
    by_component = floats(eta).reshape(len(eta), -1, len(y))
    out = np.empty(by_component.shape[1:])
    _write_tails(_tails(family, y, trials, np.asarray(side)), by_component, out)
    return out.reshape(eta.shape[1:])


def rows_of(family: Family, observed: Observed, repeats: int = 1) -> tuple[Rows, Evaluate]:
    """Rows, with each observation taken `repeats` times running, and the kernel for them."""
    rows = family.rows(observed.z, observed.trials, repeats)
    if not observed.side.any():
        return rows, family.evaluate
    places = np.flatnonzero(observed.side.repeat(repeats))
    own = observed.take(places // repeats)
    censored = CensoredRows(
        family=family.evaluate,
        tails=_tails(family, own.z, own.trials, own.side),
        places=shared(indices(places)),
        least_weight=floats([link is not IDENTITY for link in family.links.values()]),
        **rows.arrays(),
    )
    return censored, _evaluate_censored  # type: ignore[return-value]


def evaluated(family: Family, observed: Observed, eta: Array, order: int = DENSITY) -> Rows:
    """At eta as (predictor, draw, row). The results are laid out as (row, draw)."""
    return evaluated_in(*rows_of(family, observed, eta.shape[1]), eta, order)


def evaluated_in(rows: Rows, evaluate: Evaluate, eta: Array, order: int = DENSITY) -> Rows:
    """The same in what `rows_of` gave, which can so serve many times."""
    rows.eta.reshape(len(eta), -1, eta.shape[1])[:] = eta.swapaxes(1, 2)
    evaluate(rows, order)
    return rows


@helper
def _tail(tails: Tails, i: int) -> float:
    return tails.of(tails.y[i], tails.trials[i], tails.side[i] > 0, tails.eta)


@kernel
def _write_tails(tails: Tails, eta: Cube, out: Matrix) -> None:
    for k in range(len(out)):
        for i in range(out.shape[1]):
            for line in range(len(eta)):
                tails.eta[line] = eta[line, k, i]
            out[k, i] = _tail(tails, i)


@kernel
def _evaluate_censored(rows: CensoredRows, order: int) -> None:
    rows.family(rows, WEIGHT if order >= SCORE else DENSITY)
    tails, eta = rows.tails, rows.tails.eta
    for k in range(len(rows.places)):
        i = rows.places[k]
        for line in range(len(eta)):
            eta[line] = rows.eta[line, i]
        height = math.log(_tail(tails, k))
        if not height > UNDERFLOW:  # this far out, the density at the limit falls as the tail does
            rows.log_density[i] = min(rows.log_density[i], UNDERFLOW)
            continue
        rows.log_density[i] = height
        for line in range(len(eta) if order >= SCORE else 0):
            weight = rows.weight[line, i]
            step = STEP / math.sqrt(max(weight, rows.least_weight[line]))
            eta[line] = rows.eta[line, i] + step
            up = math.log(_tail(tails, k))
            eta[line] = rows.eta[line, i] - step
            down = math.log(_tail(tails, k))
            eta[line] = rows.eta[line, i]
            if abs(up - down) < math.inf:
                rows.score[line, i] = (up - down) / (2 * step)
                bend = (2 * height - up - down) / (step * step)
                rows.weight[line, i] = max(bend, FAINT * weight)
