"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

These are ArviZ's definitions, computed for many quantities at once. A run checks hundreds of
quantities several times, and one at a time that would take longer than a small model's sampling.
"""

import numpy as np
from scipy import special

from fieldfit.arrays import Array, Matrix, Vector
from fieldfit.compiled import kernel, vectors


def diagnose(draws: Array) -> tuple[Array, Array]:
    """The effective size and R-hat of each quantity in (quantity, chain, draw); NaN if constant."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)
    count = split[0].size
    # Ties share their mean rank, which may end in a half.
    scores = special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    sizes, rhats = np.full((2, len(split)), np.nan)
    for number, chains in enumerate(split):
        values = chains.ravel()
        order = np.argsort(values)
        ordered = values[order]
        if ordered[0] == ordered[-1]:
            continue
        bulk, folded = np.empty((2, *chains.shape))
        _normalise(ordered, order, scores, bulk.ravel(), folded.ravel())
        with np.errstate(invalid="ignore", divide="ignore"):
            sizes[number] = _effective_size(bulk)
            rhats[number] = np.fmax(_rhat(bulk), _rhat(folded))
    return sizes, rhats


@kernel
def _normalise(ordered: Vector, order: Array, scores: Vector, bulk: Vector, folded: Vector) -> None:
    """Normal scores of the values' ranks, and of the ranks of their distances from the median."""
    count, first = len(ordered), 0
    while first < count:
        end = first + 1
        while end < count and ordered[end] == ordered[first]:
            end += 1
        for k in range(first, end):
            bulk[order[k]] = scores[first + end - 1]
        first = end
    # The distances are already sorted on either side of the median, so they only need merging.
    median = 0.5 * (ordered[count // 2 - 1] + ordered[count // 2])
    low = high = count // 2
    while high - low < count:
        below = median - ordered[low - 1] if low else np.inf
        distance = min(below, ordered[high] - median if high < count else np.inf)
        new_low, new_high = low, high
        while new_low and not median - ordered[new_low - 1] > distance:
            new_low -= 1
        while new_high < count and not ordered[new_high] - median > distance:
            new_high += 1
        score = scores[(high - low) + (new_high - new_low) - 1]
        for k in range(new_low, low):
            folded[order[k]] = score
        for k in range(high, new_high):
            folded[order[k]] = score
        low, high = new_low, new_high


def _rhat(chains: Array) -> float:
    length, means = chains.shape[1], chains.mean(axis=1)
    within = (np.vdot(chains, chains) / len(chains) - length * np.mean(means**2)) / (length - 1)
    return float(np.sqrt((length - 1) / length + means.var(ddof=1) / max(within, 0.0)))


def _effective_size(chains: Array) -> float:
    means = chains.mean(axis=1)
    time = _autocorrelation_time(chains - means[:, None], means.var(ddof=1))
    return float(chains.size / max(time, 1 / np.log10(chains.size)))


@kernel
def _autocorrelation_time(centred: Array, between: float) -> float:
    """Geyer's initial monotone sequence. It usually ends within a few lags, so there is no FFT."""
    length = centred.shape[1]
    variance = _autocovariance(centred, 0)
    within, pooled = variance * length / (length - 1), variance + between
    even, odd = 1.0, 1 - (within - _autocovariance(centred, 1)) / pooled
    time, smallest, lag = -1.0, np.inf, 2
    while lag < length - 2 and even + odd > 0:
        smallest = min(smallest, even + odd)
        time += 2 * smallest
        even = 1 - (within - _autocovariance(centred, lag)) / pooled
        odd = 1 - (within - _autocovariance(centred, lag + 1)) / pooled
        lag += 2
    return time + (even if even > 0 or even + odd >= 0 else 0.0)


@kernel
def _autocovariance(centred: Matrix, lag: int) -> float:
    total = 0.0
    for chain in range(len(centred)):
        total += vectors.dot(centred[chain][lag:], centred[chain])
    return total / centred.size
