"""Each cell's means, and the covariance of their errors.

Every entry depends on its own two channels alone, so other columns cannot spoil it. And the matrix
is a sum of outer products of residuals, so it is never indefinite, whichever readings are missing.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fieldfit.alignment.correlation import Likeness, likeness
from fieldfit.alignment.neighbourhoods import FEWEST, Search
from fieldfit.alignment.surface import roughness, slopes_of, tilt
from fieldfit.arrays import Array, unexplained

ENOUGH = 20  # degrees of freedom; with fewer, the weights of the channels would be mostly noise
MOST_SHRUNK = 3.0  # the weight of the survey's covariance, against a cell's own
FLAT = 1e-12  # an sd below this share of the values is only rounding
NOMINAL = 1e-6  # the sd, as a share of its size, of a channel that never varies
# The share of a channel's variance that others leave, when they determine it. It is larger where
# each channel has lost a slope of its own.
DETERMINED, DETERMINED_BUT_FOR_SLOPES = 1e-6, 0.01
LOOSENED = 0.99


class Scatter(NamedTuple):
    """One channel's readings about each cell's mean."""

    counts: Array
    means: Array
    residuals: Any  # sparse (cell, position)
    freedom: Array  # 0 where the readings are all alike, as from a stuck sensor

    def variances(self) -> Array:
        return np.asarray(_products(self.residuals, self.residuals) / self.freedom.clip(min=1))


class Channel(NamedTuple):
    own: Scatter
    pooled: Scatter  # what shows the survey's usual covariance
    uses: float  # the number of cells that a reading in use serves, on average
    offsets: Array  # each mean's error from a slope, as its readings are not centred on the cell
    alike: Likeness

    def scales(self) -> Array:
        """The variance of each cell's mean, over the expected sample variance of its readings."""
        return np.asarray(1 / self.own.counts.clip(min=1) + self.alike.shared)

    def effective_count(self) -> float:
        """How many independent readings a usual cell's are worth."""
        count, shared = np.median(self.own.counts[self.own.counts > 0]), self.alike.shared
        return float((1 + shared) / (1 / count + shared))

    def shrinkage(self) -> float:
        """The part of the spread of the cells' variances that is chance, over the part that is not.

        A fit trusts most the cells whose variance is too low by chance, and so corrects too little.
        """
        cells = np.flatnonzero(self.own.freedom)
        if len(cells) < ENOUGH:
            return 0.0
        variances = self.own.variances()[cells]
        chance = float(np.mean(2 / self.own.freedom[cells])) + self.alike.unsteadiness
        real = float(np.var(variances / variances.mean())) - chance
        return chance / max(real, chance / MOST_SHRUNK)


def channel_of(search: Search, members: Any, values: Array, beside: Array | None) -> Channel:
    """`values` has all the survey's positions, and `search` and `members` those with a value.

    `beside` has the adjacent cells. Without it, the readings' scatter is taken as it is.
    """
    own = pooled = _scatter(members, values)
    if own.freedom.sum() < ENOUGH:
        wider = search.nearest(np.flatnonzero(own.counts), FEWEST)
        pooled = _scatter(wider, values)
    uses = members.nnz / max(np.count_nonzero(np.bincount(members.indices)), 1)
    if beside is None or pooled is not own:
        return Channel(own, pooled, uses, np.zeros(len(own.counts)), Likeness())
    slopes = slopes_of(search, members, own.residuals.data, own.means, beside)
    rises, offsets = tilt(search, members, slopes)
    own.residuals.data -= rises * np.repeat(own.freedom > 0, own.counts)

    def level(chosen: Any) -> Array:
        if chosen is members:
            return np.asarray(own.residuals.data)
        return np.asarray(_scatter(chosen, values).residuals.data - tilt(search, chosen, slopes)[0])

    variances, varies = own.variances(), own.freedom > 0
    alike = likeness(search, members, level)
    # Real variation along a pass can pass for error, but the means show how much there can be.
    room = uses * roughness(own.means, beside) - np.mean(variances[varies] / own.counts[varies])
    shared = min(alike.shared, max(room, 0) / (variances[varies].mean() or 1))
    return Channel(own, own, uses, offsets, alike._replace(shared=float(shared)))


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


def covariances(channels: list[Channel], of_mean: bool) -> Array:
    """(cell, channel, channel). A cell short of degrees of freedom borrows them from the survey."""
    freedom = np.column_stack([channel.own.freedom for channel in channels])
    shrinkage = [channel.shrinkage() if of_mean else 0.0 for channel in channels]
    borrowed = np.maximum(ENOUGH - freedom, freedom * shrinkage)
    sums = _sums([channel.own for channel in channels]) + _pooled(channels) * _roots(borrowed)
    found = sums / _roots(freedom + borrowed)
    if of_mean:
        offsets = np.column_stack([channel.offsets for channel in channels])
        found *= _roots(np.column_stack([channel.scales() for channel in channels]))
        found += offsets[:, :, None] * offsets[:, None, :]
    return _loosened(found, DETERMINED_BUT_FOR_SLOPES if of_mean else DETERMINED)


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


def _loosened(covariance: Array, least_left: float) -> Array:
    """Where some channels determine another, weaken their correlations and keep the variances."""
    identity = np.eye(covariance.shape[1])
    if len(identity) == 1:
        return covariance
    correlation = covariance / _roots(np.diagonal(covariance, axis1=1, axis2=2))
    determined = unexplained(correlation) < least_left
    return np.asarray(covariance * np.maximum(_roots(np.where(determined, LOOSENED, 1)), identity))
