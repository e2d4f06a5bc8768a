"""How alike the errors of a cell's readings are, from a variogram of pairs within cells.

Loggers smooth their output, so errors are correlated along a pass. With r the mean correlation of
a cell's pairs, the sample variance has E s² = σ² (1 − r), and the mean of n readings has variance
σ² (1 + (n − 1) r) / n = E s² (1/n + r / (1 − r)). Half a pair's squared difference is free of that
bias. For readings a apart along the pass, b across it and d in all, its expectation is taken as

    white + c (1 − exp(−(a / length)^power − (b / width)²)) + g d^k.

The width allows for GPS error. The last term is real variation, which ignores the passes.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fieldfit.alignment.neighbourhoods import Search
from fieldfit.arrays import Array

FEWEST_CELLS, MOST_CELLS, MOST_PAIRS = 10, 1_000, 60_000
ENOUGH = 9  # readings in a cell; fewer span too few distances to show a shape
PROBES = 6  # readings that show the direction of a cell's passes
BINS = 16, 10  # along and across
# Lengths and widths are shares of the longest distance in a cell.
WIDTHS = 0.03, 0.1, 0.17, 0.27, np.inf
SHAPES = np.array(list(itertools.product(np.geomspace(0.02, 1, 28), (1, 1.5, 2), WIDTHS)))
WILD = 20.0  # times the median variance; a cell above that is scaled down to it
CLEARLY = 3.5  # standard errors, which allows for the choice among shapes
BETTER = 0.7  # real variation, or a power above 1, must leave no more than this share of the misfit
SIDE_BY_SIDE = 0.55  # the pairs' extent across over that along, if cells hold several passes


class Likeness(NamedTuple):
    shared: float = 0.0  # r / (1 − r)
    unsteadiness: float = 0.0  # what correlation adds to the variance of s² / E s²


class _Pairs(NamedTuple):
    cells: Array  # numbered among the sampled ones
    steps: Array  # east + i north
    halves: Array  # of squared differences

    def scaled(self, length: float, half: float) -> "_Pairs":
        return _Pairs(self.cells, self.steps / length, self.halves / half)


class _Fit(NamedTuple):
    misfit: float  # without real variation, which would excuse a wrong heading
    sill: float  # c
    shape: Array
    headings: Array  # of each cell's passes


def likeness(search: Search, members: Any, level: Callable[[Any], Array]) -> Likeness:
    """`level` gives the readings of a matrix of members, less each cell's mean and slope."""
    rng, counts = np.random.default_rng(0), np.diff(members.indptr)
    cells = rng.permutation(np.flatnonzero(counts > 1))[:MOST_CELLS]
    if len(cells) < FEWEST_CELLS:
        return Likeness()
    own = wide = _pairs(search, members, level(members), cells, rng)
    if np.median(counts[cells]) < ENOUGH:
        members = search.nearest(cells, ENOUGH)
        wide = _pairs(search, members, level(members), cells, rng)
    if not (own.halves.any() and wide.halves.any()):
        return Likeness()
    units = np.quantile(np.abs(wide.steps), 0.99), wide.halves.mean()
    own, wide = own.scaled(*units), wide.scaled(*units)
    if (axes := _single_passes(wide)) is not None:
        fit = _fitted(wide, axes, has_passes=False)
    else:
        starts, ends = members.indptr[cells], members.indptr[cells + 1]
        probes = members.indices[rng.integers(starts, ends, (PROBES, len(cells)))]
        headings = _headings(search, probes), np.full(len(cells), _common_heading(wide))
        fits = [_fitted(wide, each, has_passes=True) for each in headings]
        fit = min(fits, key=lambda each: each.misfit)
    if not (
        fit.sill > 0 and _is_clear(wide, _correlations(_turned(wide, fit.headings), fit.shape))
    ):
        return Likeness()
    shares = fit.sill * _correlations(_turned(own, fit.headings), fit.shape) / own.halves.mean()
    return Likeness(shares.mean(), 2 * shares.var())


def _pairs(
    search: Search, members: Any, residuals: Array, cells: Array, rng: np.random.Generator
) -> _Pairs:
    """Equally many from each cell, at random."""
    starts, counts = members.indptr[cells], np.diff(members.indptr)[cells]
    own = np.arange(min(MOST_PAIRS, 2 * counts @ (counts - 1.0)), dtype=int) % len(cells)
    first = rng.integers(counts[own])
    ends = starts[own] + [first, (first + rng.integers(1, counts[own])) % counts[own]]
    halves = np.subtract(*residuals[ends]) ** 2 / 2
    if (variances := np.bincount(own, halves) / np.bincount(own)).any():
        halves /= np.maximum(variances / (WILD * np.median(variances[variances > 0])), 1)[own]
    return _Pairs(own, np.subtract(*search.places[members.indices[ends]]), halves)


def _turned(pairs: _Pairs, headings: Array) -> Array:
    """The distances along + i across."""
    steps = pairs.steps * np.exp(-1j * headings)[pairs.cells]
    return np.asarray(np.abs(steps.real) + 1j * np.abs(steps.imag))


def _single_passes(pairs: _Pairs) -> Array | None:
    """The long axis of each cell's readings, unless cells hold several passes side by side."""
    squares = pairs.steps**2
    axes = np.arctan2(*(np.bincount(pairs.cells, p) for p in (squares.imag, squares.real))) / 2
    usual = _turned(pairs, axes).mean()
    return np.asarray(axes) if usual.imag < SIDE_BY_SIDE * usual.real else None


def _headings(search: Search, probes: Array) -> Array:
    """Each cell's, from the steps to the nearest readings. Doubled angles make opposites equal."""
    steps = search.places[search.tree.query(search.points[probes], [2, 3])[1]]
    steps -= search.places[probes][..., None]
    return np.asarray(np.angle((np.sign(steps) ** 2).sum(axis=(0, 2))) / 2)


def _common_heading(pairs: _Pairs) -> float:
    """Where GPS error hides the passes, they run in the direction in which readings agree best."""
    return float(np.angle((1 - pairs.halves) @ np.sign(pairs.steps) ** 2) / 2)


def _correlations(steps: Array, shape: Array) -> Array:
    length, power, width = shape
    return np.asarray(np.exp(-((steps.real / length) ** power) - (steps.imag / width) ** 2))


def _fitted(pairs: _Pairs, headings: Array, *, has_passes: bool) -> _Fit:
    """Least squares on bins of pairs, for every shape at once."""
    turned = _turned(pairs, headings)
    along, across = turned.real, turned.imag
    bins = (np.sqrt(along.clip(max=1)) * BINS[0]).astype(int) * 2 * BINS[1]
    bins += (np.sqrt(across.clip(max=1)) * BINS[1]).astype(int)
    counts = np.bincount(bins)
    sums = [np.bincount(bins, each)[counts > 0] for each in (along, across, pairs.halves)]
    a, b, halves = sums / (counts := counts[counts > 0])
    scatter = float(pairs.halves @ pairs.halves - counts @ halves**2)
    columns = np.vstack([halves, -_correlations(a + 1j * b, SHAPES.T[..., None])])
    columns = (columns - columns @ counts[:, None] / counts.sum()) * np.sqrt(counts)
    # Only a single pass owes all its width to GPS error.
    if has_passes:
        columns[1:][np.isinf(SHAPES[:, 2])] = 0
    fits = [_best(columns)]
    # On a single pass, variation that grows with the distance itself looks just like error.
    for power in (1, 2) if has_passes else (2,):
        real = np.hypot(a, b) ** power
        real = (real - real @ counts / counts.sum()) * np.sqrt(counts)
        slopes = columns @ real / (real @ real or 1)
        misfit, sill, best = _best(columns - slopes[:, None] * real)
        if slopes[0] > sill * slopes[1 + best] and misfit < BETTER * fits[0][0]:
            fits.append((misfit, sill, best))
    _, sill, best = min(fits)
    return _Fit(scatter + fits[0][0], sill, SHAPES[best], headings)


def _best(columns: Array) -> tuple[float, float, int]:
    """The misfit, slope and number of the row that explains the first best, with a slope over 0."""
    halves, shapes = columns[0], columns[1:]
    products = shapes @ halves
    # A shape that hardly varies among the pairs cannot be measured.
    squares = np.einsum("ij,ij->i", shapes, shapes)
    sills = np.maximum(products, 0) / np.where(squares > 1, squares, np.inf)
    misfits = halves @ halves - sills * products
    best = int(np.argmin(misfits * np.where(SHAPES[:, 1] == 1, BETTER, 1)))
    return float(misfits[best]), float(sills[best]), best


def _is_clear(pairs: _Pairs, correlations: Array) -> bool:
    """Beyond what a smooth surface would explain, with cells as the independent units."""
    smooth = np.column_stack([np.ones(len(pairs.steps)), np.abs(pairs.steps) ** 2])
    usual = np.bincount(pairs.cells, pairs.halves) / np.bincount(pairs.cells)
    both = np.column_stack([correlations, pairs.halves / np.where(usual, usual, 1)[pairs.cells]])
    both -= smooth @ np.linalg.lstsq(smooth.T @ smooth, smooth.T @ both)[0]
    scores = -np.bincount(pairs.cells, both[:, 0] * both[:, 1])
    return bool(scores.mean() > CLEARLY * scores.std() / np.sqrt(len(scores) - 1))
