"""Each cell's means, and the covariance of their errors.

Every entry depends on its own two channels alone, so other columns cannot spoil it. And the matrix
is a sum of outer products of residuals, so it is never indefinite, whichever readings are missing.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fieldfit.alignment.neighbourhoods import FEWEST, Search
from fieldfit.arrays import Array

ENOUGH = 20  # degrees of freedom; with fewer, the weights of the channels would be mostly noise
MOST_SHRUNK = 3.0  # the weight of the survey's covariance, against a cell's own
FLAT = 1e-12  # an sd below this share of the values is only rounding
NOMINAL = 1e-6  # the sd, as a share of its size, of a channel that never varies
DETERMINED, LOOSENED = 1e-6, 0.99  # see _loosened
SAMPLED = 10_000  # pairs of adjacent readings
MOST_ALIKE = 0.99
CLEARLY = 3.0  # standard errors


class Scatter(NamedTuple):
    """One channel's readings about each cell's mean."""

    counts: Array
    means: Array
    residuals: Any  # sparse (cell, position)
    freedom: Array  # 0 where the readings are all alike, as from a stuck sensor

    def variances(self, cells: Array) -> Array:
        return np.asarray(_products(self.residuals, self.residuals)[cells] / self.freedom[cells])


class Channel(NamedTuple):
    own: Scatter
    pooled: Scatter  # what shows the survey's usual covariance
    correlation: float  # of adjacent readings' errors
    uses: float  # the number of cells that a reading in use serves, on average

    def effective_counts(self) -> Array:
        """As for an autoregression of order 1 along the passes."""
        return np.maximum(self.own.counts * (1 - self.correlation) / (1 + self.correlation), 1)

    def shrinkage(self) -> float:
        """The part of the spread of the cells' variances that is chance, over the part that is not.

        A fit trusts most the cells whose variance is too low by chance, and so corrects too little.
        """
        cells = np.flatnonzero(self.own.freedom)
        if len(cells) < ENOUGH:
            return 0.0
        variances, square = self.own.variances(cells), self.correlation**2
        chance = float(np.mean(2 / self.own.freedom[cells])) * (1 + square) / (1 - square)
        real = float(np.var(variances / variances.mean())) - chance
        return chance / max(real, chance / MOST_SHRUNK)


def channel_of(search: Search, members: Any, values: Array) -> Channel:
    """`values` has all the survey's positions, and `search` and `members` those with a value."""
    own = pooled = _scatter(members, values)
    if own.freedom.sum() < ENOUGH:
        wider = search.nearest(np.flatnonzero(own.counts), FEWEST)
        pooled = _scatter(wider, values)
    uses = members.nnz / max(np.count_nonzero(np.bincount(members.indices)), 1)
    correlation = _adjacent_correlation(search, members, values[~np.isnan(values)], own)
    return Channel(own, pooled, correlation, uses)


def _scatter(members: Any, values: Array) -> Scatter:
    counts, positions = np.diff(members.indptr), np.flatnonzero(~np.isnan(values))
    means = members @ values[positions] / np.where(counts > 0, counts, np.nan)
    positions = positions[members.indices]
    deviations = values[positions] - np.repeat(means, counts)
    residuals = sparse.csr_array(
        (deviations, positions, members.indptr), (len(counts), len(values))
    )
    varies = _products(residuals, residuals) > counts * (FLAT * means) ** 2
    residuals.data *= np.repeat(varies, counts)
    return Scatter(counts, means, residuals, np.where(varies, counts - 1, 0))


def _products(first: Any, second: Any) -> Array:
    return np.asarray(first.multiply(second).sum(axis=1))


def _adjacent_correlation(search: Search, members: Any, values: Array, own: Scatter) -> float:
    """One less Geary's ratio between each neighbour and the nearest other, or 0 if unclear.

    Loggers smooth their output, and then their readings are worth fewer independent ones.
    """
    entries = np.arange(0, members.nnz, max(members.nnz // SAMPLED, 1))
    cells = np.searchsorted(members.indptr, entries, side="right") - 1
    useful = own.freedom[cells] > 1
    cells, first = cells[useful], members.indices[entries[useful]]
    if len(cells) < ENOUGH:
        return 0.0
    second = search.tree.query(search.points[first], 2)[1][:, 1]
    variances = own.variances(cells)
    ratios = ((values[first] - values[second]) ** 2 / (2 * variances))[members[cells, second] > 0]
    if len(ratios) < ENOUGH:
        return 0.0
    # Most pairs turn up twice.
    correlation, error = 1 - ratios.mean(), ratios.std() * np.sqrt(2 / len(ratios))
    return min(float(correlation), MOST_ALIKE) if correlation > CLEARLY * error else 0.0


def covariances(channels: list[Channel], of_mean: bool) -> Array:
    """(cell, channel, channel). A cell short of degrees of freedom borrows them from the survey."""
    freedom = np.column_stack([channel.own.freedom for channel in channels])
    shrinkage = [channel.shrinkage() if of_mean else 0.0 for channel in channels]
    borrowed = np.maximum(ENOUGH - freedom, freedom * shrinkage)
    sums = _sums([channel.own for channel in channels]) + _pooled(channels) * _roots(borrowed)
    found = _loosened(sums / _roots(freedom + borrowed))
    if of_mean:
        found /= _roots(np.column_stack([channel.effective_counts() for channel in channels]))
    return found


def _sums(scatters: list[Scatter]) -> Array:
    sums = np.empty((len(scatters[0].counts), len(scatters), len(scatters)))
    for (a, first), (b, second) in itertools.combinations_with_replacement(enumerate(scatters), 2):
        sums[:, a, b] = sums[:, b, a] = _products(first.residuals, second.residuals)
    return sums


def _roots(values: Array) -> Array:
    """√(v_a v_b) along the last axis."""
    roots = np.sqrt(values)
    return np.asarray(roots[..., :, None] * roots[..., None, :])


def _pooled(channels: list[Channel]) -> Array:
    scatters = [channel.pooled for channel in channels]
    freedom = np.array([each.freedom.sum() for each in scatters])
    sizes = np.array([np.abs(np.nan_to_num(each.means)).max() or 1.0 for each in scatters])
    pooled = _sums(scatters).sum(axis=0) / _roots(np.maximum(freedom, 1))
    return np.asarray(pooled + np.diag((freedom == 0) * (NOMINAL * sizes) ** 2))


def _loosened(covariance: Array) -> Array:
    """Where some channels determine another, weaken their correlations and keep the variances."""
    identity = np.eye(covariance.shape[1])
    if len(identity) == 1:
        return covariance
    correlation = covariance / _roots(np.diagonal(covariance, axis1=1, axis2=2))
    inverse = np.linalg.inv(correlation + DETERMINED**2 * identity)
    determined = np.abs(np.diagonal(inverse, axis1=1, axis2=2)) > 1 / DETERMINED
    return np.asarray(covariance * np.maximum(_roots(np.where(determined, LOOSENED, 1)), identity))
