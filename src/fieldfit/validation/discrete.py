"""The features of predictive distributions of counts, from their probabilities.

The sums are exact if few counts are possible. Otherwise they follow the trapezoidal rule, on counts
that are evenly spaced on the link scale.
"""

from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation.density import log_density
from fieldfit.validation.features import Features, interpolated

MOST_COUNTS = 200
LARGEST = 1e12  # beyond it, log probabilities are lost in rounding
NEGLIGIBLE = 1e-7
ROWS_AT_ONCE = 1_000


def features(
    whole: RowMixture, few: RowMixture, family: Family, y: Array, trials: Array, level: float
) -> Features:
    """The probability of y comes from the `whole` mixture, and all else from a `few` components."""
    out = np.empty((len(Features._fields), len(y)))
    out[0] = _log_probabilities(whole, family, y[None], trials)[0]
    low, high = _limits(few, family, trials)
    order = np.argsort(high - low)
    for rows in np.split(order, range(ROWS_AT_ONCE, len(y), ROWS_AT_ONCE)):
        x = _counts(family, low[rows], high[rows], trials[rows])
        p = np.exp(_log_probabilities(few.take(rows), family, x, trials[rows]))
        out[1:, rows] = _from_probabilities(x, p, y[rows], level)
    return Features(*out)


def _log_probabilities(mixture: RowMixture, family: Family, x: Array, trials: Array) -> Array:
    extra = family.prepare(x.ravel(), np.tile(trials, len(x)))
    return log_density(mixture, family, x, np.reshape(extra, (-1, *x.shape)))


def _limits(mixture: RowMixture, family: Family, trials: Array) -> tuple[Array, Array]:
    """Counts between which all that matters lies. A long tail matters for the variance."""
    reach = mixture.sd * (5 + 2 * np.minimum(mixture.sd, 2))
    others = [line.min(axis=0) for line in mixture.eta[1:]]
    lowest, highest = (mixture.eta[0] - reach).min(axis=0), (mixture.eta[0] + reach).max(axis=0)
    low = _beyond(family.cdf, family, np.array([lowest, *others]), trials, -1)
    high = _beyond(family.survival, family, np.array([highest, *others]), trials, 1)
    return np.maximum(low, 0), np.minimum(high, _most(family, trials))


def _most(family: Family, trials: Array) -> Array:
    return np.asarray(np.minimum(trials * next(iter(family.links.values())).limits[1], LARGEST))


def _beyond(
    tail: Callable[[Array, list[Array], Array], Array],
    family: Family,
    eta: Array,
    trials: Array,
    side: int,
) -> Array:
    theta = family.parameters(np.minimum(eta, np.log(LARGEST)))
    mean, rows = trials * theta[0], np.arange(len(trials))
    distance = 5.3 * np.sqrt(mean + 0.1)
    while len(rows):
        x = np.round(mean + side * distance)[rows]
        rows = rows[tail(x, [each[rows] for each in theta], trials[rows]) > NEGLIGIBLE]
        distance[rows] *= 1.4
    return np.asarray(np.round(mean + side * distance))


def _counts(family: Family, low: Array, high: Array, trials: Array) -> Array:
    """(node, row). Some may repeat."""
    count = int(np.clip(np.max(high - low) + 1, 2, MOST_COUNTS))
    link = next(iter(family.links.values()))
    size = np.where(_most(family, trials) < LARGEST, trials + 1, 1)
    first, last = link.apply((np.array([low, high]) + 0.5) / size)
    spaced = link.inverse(np.linspace(first, last, count))
    every = np.minimum(low + np.arange(count)[:, None], high)
    return np.where(high - low < count, every, np.floor(size * spaced))


def _from_probabilities(x: Array, p: Array, y: Array, level: float) -> list[Array]:
    """All features but the first."""
    edges = np.vstack([x[0] - 0.5, (x[1:] + x[:-1]) / 2, x[-1] + 0.5])
    widths = np.diff(edges, axis=0)
    p = p / np.sum(p * widths, axis=0)
    mass, centred = p * widths, x - np.sum(p * widths * x, axis=0)
    middle = np.cumsum(mass, axis=0) - p * (edges[1:] - x)  # P(X < x) + ½ P(X = x)
    cdf = np.maximum.accumulate(middle + p / 2)
    ends = (interpolated(cdf, x, tail) for tail in ((1 - level) / 2, (1 + level) / 2))
    return [
        np.where(y < x[0], 0.0, np.minimum(interpolated(x, cdf, y), 1)),
        np.sum(mass * np.abs(x - y), axis=0),
        np.sum(mass * centred * (2 * middle - 1), axis=0),
        np.sum(mass * p, axis=0),
        np.sqrt(np.sum(mass * centred**2, axis=0)),
        *(np.ceil(end - 1e-9) for end in ends),
    ]
