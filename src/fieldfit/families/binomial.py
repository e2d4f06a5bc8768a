"""y ~ Binomial(trials, mu), with the logit link."""

from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import kernel, vectors
from fieldfit.compiled.incomplete import betainc
from fieldfit.families.base import (
    Auxiliary,
    AuxiliaryRows,
    Family,
    Faults,
    Reference,
    Role,
    Rows,
    count_faults,
)
from fieldfit.families.outcomes import add_outcomes, chance
from fieldfit.families.polya_gamma import polya_gamma
from fieldfit.priors.links import LOGIT

FEW_TRIALS = 5  # on average. With more, the likelihood is nearly quadratic by itself.


@kernel
def evaluate(rows: Rows, order: int) -> None:
    trials, log_choose = rows.extra[0], rows.extra[1]
    vectors.copy(rows.log_density, log_choose)
    add_outcomes(rows, 0, rows.y, trials)


@kernel
def tail(y: float, trials: float, upper: bool, eta: Vector) -> float:
    """Fewer successes than y are more failures than trials − y."""
    fewest = np.floor(y if upper else trials - y) + 1
    if not 0 < fewest <= trials:
        return 1.0 if fewest <= 0 else 0.0
    return float(betainc(fewest, trials - fewest + 1, chance(eta[0] if upper else -eta[0])))


@kernel
def _draw_weights(rows: Rows, out: Vector, rng: np.random.Generator) -> None:
    for i in range(len(out)):
        out[i] = 0.0
        for _ in range(int(rows.extra[0, i])):
            out[i] += polya_gamma(rows.eta[0, i], rng)


@kernel
def _evaluate_given_weights(rows: AuxiliaryRows, order: int) -> None:
    y, trials, eta, weights = rows.y, rows.extra[0], rows.eta[0], rows.auxiliary
    out, score, weight = rows.log_density, rows.score[0], rows.weight[0]
    for i in range(len(y)):
        excess = y[i] - 0.5 * trials[i]
        out[i] = eta[i] * (excess - 0.5 * weights[i] * eta[i])
        score[i], weight[i] = excess - weights[i] * eta[i], max(weights[i], 1e-300)


class Binomial(Family):
    roles: ClassVar[dict[str, Role]] = {"mu": Role(LOGIT, "the chance of success")}
    evaluate, tail = staticmethod(evaluate), staticmethod(tail)
    other_names = ("bernoulli", "binary", "logistic")
    modifiers = ("trials",)
    discrete = True

    def faults(self, y: Array, trials: Array) -> Faults:
        usage = "Give the count and its total as in 'successes | trials(n) ~ ...'."
        yield from count_faults(y, f"{usage} For a continuous share, use family='beta'.")
        yield y > trials, "above the number of trials", usage

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        share = (y.sum() + 0.5) / (trials.sum() + 1)
        return (Reference(float(special.logit(share) - np.mean(offset))),)

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        return [trials, -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)]

    def auxiliary(self, rows: Rows) -> Auxiliary | None:
        is_coarse = rows.extra[0].mean() <= FEW_TRIALS
        return Auxiliary(_draw_weights, _evaluate_given_weights) if is_coarse else None

    def extreme(self, y: Array, trials: Array) -> Array:
        return np.asarray(1.0 * (y == trials) - (y == 0))

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(trials.astype(np.int64), theta[0]).astype(float)
