"""Yes-or-no outcomes with a logit link: the binomial's, and whether a value is an exact end."""

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import inlined, kernel, widest_vectors
from fieldfit.compiled.special import exp, log
from fieldfit.families.base import FAINT, SCORE, WEIGHT, Reference, Rows
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import beta


@inlined
def chance(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@inlined
def end_tail(end: float, y: float, upper: bool) -> float:
    """The tail probability of a value that is exactly `end`."""
    return 1.0 if (end > y if upper else end < y) else 0.0


@inlined
def either(logit: float, if_so: float, if_not: float) -> float:
    """A probability, from its values when an outcome happens and when it does not."""
    return chance(logit) * if_so + chance(-logit) * if_not


@kernel
def add_outcomes(rows: Rows, line: int, successes: Vector, trials: Vector) -> None:
    """Add their log probability to the rows', and write the score and weight of their line."""
    eta, out, score, weight = rows.eta[line], rows.log_density, rows.score[line], rows.weight[line]
    widest_vectors()
    for i in range(len(out)):
        logit = eta[i]
        odds = exp(-abs(logit))  # of the less likely outcome, so that nothing overflows
        likelier = 1 / (1 + odds)
        softplus = 0.5 * (logit + abs(logit)) + log(1 + odds)
        out[i] += successes[i] * logit - trials[i] * softplus
        score[i] = successes[i] - trials[i] * likelier * (1.0 if logit > 0 else odds)
        weight[i] = max(trials[i], FAINT) * odds * likelier * likelier


@kernel
def leave_out(rows: Rows, order: int, lines: int, unwanted: Vector) -> None:
    """Undo a density on the first so many lines, in the rows that are flagged."""
    out = rows.log_density
    for i in range(len(out)):
        out[i] = 0.0 if unwanted[i] else out[i]
    for line in range(lines if order >= SCORE else 0):
        score, weight = rows.score[line], rows.weight[line]
        for i in range(len(out)):
            score[i] = 0.0 if unwanted[i] else score[i]
            weight[i] = FAINT if order >= WEIGHT and unwanted[i] else weight[i]


def chance_reference(name: str, outcomes: Array) -> Reference:
    share = float(outcomes.sum() + 0.5) / (len(outcomes) + 1)
    alone = Parameter(name, beta(1, 1), share, 0.25, 0.0, 1.0), None
    return Reference(float(special.logit(share)), alone=alone)


def log_complement(others: Array) -> Array:
    """log(1 − p), where p is the last of a family's parameters."""
    return np.asarray(special.log_expit(-others[-1]))


def happens(probability: Array, rng: np.random.Generator) -> Array:
    return np.asarray(rng.random(probability.shape) < probability)
