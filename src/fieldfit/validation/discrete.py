"""The features of predictive distributions of counts, from their probabilities.

The sums are exact if few counts are possible. Otherwise they follow the trapezoidal rule, on counts
that are evenly spaced on the link scale.
"""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.families.observed import Observed
from fieldfit.families.tails import beyond
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.density import log_density
from fieldfit.validation.features import Features, Nodes, interpolated

MOST_COUNTS = 200
LARGEST = 1e12  # beyond it, log probabilities are lost in rounding
NEGLIGIBLE = 1e-7
ROWS_AT_ONCE = 1_000


def features(
    whole: RowMixture, few: RowMixture, family: Family, observed: Observed, level: float
) -> Features:
    """The probability of y comes from the `whole` mixture, and all else from a `few` components."""
    y, trials, side, *_ = observed
    # The value that stands for a censored count is the last one that would have been recorded.
    observed = observed._replace(left=np.ceil(observed.left), right=np.floor(observed.right))
    observed = observed._replace(z=np.select([side < 0, side > 0], observed[3:], y))
    out = np.empty((len(Features._fields), len(y)))
    out[0] = _log_probabilities(whole, family, observed.z[None], trials)[0]
    low, high = _limits(few, family, trials)
    order = np.argsort(high - low)
    for rows in np.split(order, range(ROWS_AT_ONCE, len(y), ROWS_AT_ONCE)):
        x = np.vstack([np.zeros(len(rows)), _counts(family, low[rows], high[rows], trials[rows])])
        p = np.exp(_log_probabilities(few.take(rows), family, x, trials[rows]))
        out[1:, rows] = _from_probabilities(x, p, observed.take(rows), level)
    return Features(*out)


def _log_probabilities(mixture: RowMixture, family: Family, x: Array, trials: Array) -> Array:
    extra = family.prepare(x.ravel(), np.tile(trials, len(x)))
    return log_density(mixture, family, x, np.reshape(extra, (-1, *x.shape)))


def _limits(mixture: RowMixture, family: Family, trials: Array) -> tuple[Array, Array]:
    """Counts between which all that matters lies, but for 0. A long tail matters for the sd."""
    reach = mixture.sd * (5 + 2 * np.minimum(mixture.sd, 2))
    others = [line.min(axis=0) for line in mixture.eta[1:]]
    lowest, highest = (mixture.eta[0] - reach).min(axis=0), (mixture.eta[0] + reach).max(axis=0)
    low = _end(family, np.array([lowest, *others]), trials, -1)
    high = np.minimum(_end(family, np.array([highest, *others]), trials, 1), _most(family, trials))
    return np.minimum(np.maximum(low, 1), high), high


def _most(family: Family, trials: Array) -> Array:
    return np.asarray(np.minimum(trials * family.link.limits[1], LARGEST))


def _end(family: Family, eta: Array, trials: Array, side: int) -> Array:
    eta = np.minimum(eta, np.log(LARGEST))
    mean, rows = trials * family.link.inverse(eta[0]), np.arange(len(trials))
    zero = beyond(family, np.ones(len(rows)), trials, side, eta) if side < 0 else 0 * mean
    distance = 5.3 * np.sqrt(mean + 0.1)
    while len(rows):
        x = np.round(mean + side * distance)[rows]
        rows = rows[beyond(family, x, trials[rows], side, eta[:, rows]) - zero[rows] > NEGLIGIBLE]
        distance[rows] *= 1.4
    return np.asarray(np.round(mean + side * distance))


def _counts(family: Family, low: Array, high: Array, trials: Array) -> Array:
    """(node, row). Some may repeat."""
    count = int(np.clip(np.max(high - low) + 1, 2, MOST_COUNTS))
    size = np.where(_most(family, trials) < LARGEST, trials + 1, 1)
    first, last = family.link.apply((np.array([low, high]) + 0.5) / size)
    spaced = family.link.inverse(np.linspace(first, last, count))
    every = np.minimum(low + np.arange(count)[:, None], high)
    return np.where(high - low < count, every, np.floor(size * spaced))


def _from_probabilities(x: Array, p: Array, observed: Observed, level: float) -> list[Array]:
    """All features but the first. The first node is 0 alone, as the others may lie far from it."""
    edges = np.maximum(np.vstack([x[1] - 0.5, (x[2:] + x[1:-1]) / 2, x[-1] + 0.5]), 0.5)
    starts, ends = (
        np.vstack([x[0] + half, part]) for half, part in ((-0.5, edges[:-1]), (0.5, edges[1:]))
    )
    mass = p * (ends - starts)
    scale = np.maximum(1 - mass[0], 0) / np.maximum(mass[1:].sum(axis=0), 1e-300)
    p[1:], mass[1:] = p[1:] * scale, mass[1:] * scale
    middle, mean = np.cumsum(mass, axis=0) - p * (ends - x), np.sum(mass * x, axis=0)

    def shares(y: Array, also_at: bool) -> Array:
        return np.asarray(
            np.clip((y + also_at - 0.5 - starts) / np.maximum(ends - starts, 1e-9), 0, 1)
        )

    nodes = Nodes(x - mean, mass, middle, mass * p, lambda y: y - mean, shares)
    cdf = np.maximum.accumulate(middle + p / 2)
    quantiles = (interpolated(cdf, x, tail) for tail in ((1 - level) / 2, (1 + level) / 2))
    return [*nodes.features(observed), *(np.ceil(end - 1e-9) for end in quantiles)]
