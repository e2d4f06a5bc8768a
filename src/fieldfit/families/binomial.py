"""y ~ Binomial(trials, mu), with the logit link."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.compiled import kernel
from fieldfit.compiled.special import exp, log
from fieldfit.families.base import LOGIT, Family, Link, Reference, Rows, count_faults


@kernel
def evaluate(rows: Rows, order: int) -> None:
    y, extra, eta = rows.y, rows.extra, rows.eta
    out, score, weight = rows.log_density, rows.score, rows.weight
    for i in range(len(y)):
        trials, log_choose, logit = extra[0, i], extra[1, i], eta[0, i]
        odds = exp(-abs(logit))  # of the less likely outcome, so that nothing overflows
        likelier = 1 / (1 + odds)
        softplus = 0.5 * (logit + abs(logit)) + log(1 + odds)
        out[i] = log_choose + y[i] * logit - trials * softplus
        score[0, i] = y[i] - trials * likelier * (1.0 if logit > 0 else odds)
        weight[0, i] = trials * odds * likelier * likelier


class Binomial(Family):
    links: ClassVar[dict[str, Link]] = {"mu": LOGIT}
    modifiers = ("trials",)
    discrete = True
    evaluate = staticmethod(evaluate)

    def faults(self, y: Array, trials: Array) -> Iterator[tuple[Array, str, str]]:
        usage = "Give the count and its total as in 'successes | trials(n) ~ ...'."
        yield from count_faults(y, f"{usage} For a continuous share, use family='beta'.")
        yield y > trials, "above the number of trials", usage

    def references(self, y: Array, trials: Array, offset: Array) -> tuple[Reference, ...]:
        share = (y.sum() + 0.5) / (trials.sum() + 1)
        return (Reference(float(special.logit(share) - np.mean(offset))),)

    def prepare(self, y: Array, trials: Array) -> list[Array]:
        return [trials, -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)]

    def extreme(self, y: Array, trials: Array) -> Array:
        return np.asarray(1.0 * (y == trials) - (y == 0))

    def cdf(self, y: Array, theta: list[Array], trials: Array) -> Array:
        inside = special.betainc(trials - y, y + 1, 1 - theta[0])
        return np.where(y < 0, 0.0, np.where(y >= trials, 1.0, inside))

    def survival(self, y: Array, theta: list[Array], trials: Array) -> Array:
        inside = special.betainc(y + 1, trials - y, theta[0])
        return np.where(y < 0, 1.0, np.where(y >= trials, 0.0, inside))

    def simulate(self, theta: list[Array], trials: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(trials.astype(np.int64), theta[0]).astype(float)
