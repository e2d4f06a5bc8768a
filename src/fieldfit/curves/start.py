"""A curve starts itself by least squares on all rows, from the best points of a grid."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve
from fieldfit.curves.shapes import LEVELS, Guess, guess
from fieldfit.errors import InputError, listing
from fieldfit.formula.table import Table
from fieldfit.priors.choice import WIDTH, Parameter
from fieldfit.priors.distributions import lognormal, normal
from fieldfit.problem import Problem

MOST_ROWS = 1_000
MOST_STARTS = 700
POLISHED = 2  # starts, for curves that may have several optima
# A prior excludes the data if it multiplies the sum of squares by more than this, and its
# likelihood ratio is also far beyond what autocorrelation could explain.
WORSE, DEVIANCE = 2.0, 25.0


class Optimum(NamedTuple):
    values: Array  # on the link scales
    squares: float


class Start:
    """`y` is on the scale of the family's mean, which lies within `limits`, or is `positive`."""

    def __init__(
        self,
        curve: Curve,
        table: Table,
        y: Array,
        limits: tuple[float, float],
        given: Mapping[str, float],
        positive: bool = False,
    ) -> None:
        table = curve.with_time(table)
        covariates = [table.numbers(each.expression) for each in curve.covariates]
        rows = np.lexsort([y, *covariates])[_spread(len(y), MOST_ROWS)]
        self._limits, self._positive = limits, positive
        self.curve, self._table, self._y = curve, table.take(rows), y[rows]
        self._function = curve.function(self._table)
        if curve.is_named:
            t = table.frame[curve.symbol].to_numpy()
            _refuse_falling(curve, t, y)
            guesses = [guess(name, t, y, limits) for name in curve.parameters]
        else:
            guesses = [_rough(name, given[name], name in curve.logged) for name in curve.parameters]
        self._grid = self._on_links(_combinations([each.starts for each in guesses]))
        defaults = [each.parameter for each in guesses]
        self.optimum = self._least_squares(defaults)
        if self.optimum.squares < 1e-20 * (self._y @ self._y) and len(rows) > len(defaults):
            raise InputError(f"{curve.label} fits the data exactly, which leaves no noise to fit.")
        self.defaults = self._starting_at(
            self.optimum, defaults if curve.is_named else self._scaled(defaults)
        )

    def within(self, chosen: list[Parameter]) -> tuple[list[Parameter], Iterator[Problem]]:
        """The parameters with starts that their priors allow, and any that exclude the data."""
        low, high = self._bounds(chosen)
        outside = (self.optimum.values < low) | (self.optimum.values > high)
        if not outside.any():
            return chosen, iter(())
        found = self._least_squares(chosen)
        return self._starting_at(found, chosen), self._conflicts(chosen, outside, found)

    def _conflicts(
        self, chosen: list[Parameter], outside: Array, found: Optimum
    ) -> Iterator[Problem]:
        ratio = found.squares / self.optimum.squares
        if ratio > WORSE and len(self._y) * math.log(ratio) > DEVIANCE:
            pairs = itertools.compress(zip(chosen, self.defaults, strict=True), outside)
            parts = [f"{p.name} near {own.typical:.3g}, against {p.prior}" for p, own in pairs]
            yield Problem(
                f"A prior excludes the data, which put {listing(parts)}. Within the priors, the "
                f"curve's residuals are {math.sqrt(ratio):.1f} times as large.",
                "Check the prior's unit, widen it, or leave it out.",
            )

    def _on_links(self, values: Array) -> Array:
        values = np.array(values, float)
        for name in self.curve.logged:
            with np.errstate(divide="ignore", invalid="ignore"):
                line = values[self.curve.parameters.index(name), ...]
                np.log(np.maximum(line, 0), out=line)
        return values

    def _starting_at(self, optimum: Optimum, parameters: list[Parameter]) -> list[Parameter]:
        values = zip(self.curve.links.values(), optimum.values, strict=True)
        return [
            replace(each, typical=float(link.inverse(value)))
            for each, (link, value) in zip(parameters, values, strict=True)
        ]

    def _bounds(self, parameters: list[Parameter]) -> Array:
        return self._on_links(np.array([each.plausible_range() for each in parameters])).T

    def _fitted(self, values: Array) -> tuple[Array, Array]:
        """The curve and its slopes, with the same parameters in every row."""
        return self._function(np.repeat(values[:, None], len(self._y), axis=1))

    def _residuals(self, fitted: Array, y: Array) -> Array:
        """NaN where the likelihood would rule the curve out."""
        low, high = self._limits
        possible = ((low < fitted) & (fitted < high)) | (
            np.isin(fitted, self._limits) & (fitted == y)
        )
        return np.where(possible & ((fitted > 0) | (not self._positive)), fitted - y, np.nan)

    def _ranked_grid(self, low: Array, high: Array) -> Array:
        """(start, parameter), the best first. A named curve's levels are solved for."""
        grid, rows = np.clip(self._grid.T, low, high).T, len(self._y)
        some = _spread(rows, 100)
        function = self.curve.function(self._table.take(np.tile(some, grid.shape[1])))
        if self.curve.is_named:
            levels = np.isin(self.curve.parameters, LEVELS)
            design = function(grid.repeat(len(some), axis=1))[1][levels].reshape(
                levels.sum(), -1, len(some)
            )
            design = np.nan_to_num(design.transpose(1, 2, 0))
            grid[levels] = (np.linalg.pinv(design) @ self._y[some]).T
            grid = np.clip(grid.T, low, high).T
        fitted = function(grid.repeat(len(some), axis=1))[0].reshape(-1, len(some))
        with np.errstate(all="ignore"):
            squares = np.sum(self._residuals(fitted, self._y[some]) ** 2, axis=1)
        return np.asarray(grid.T[np.argsort(squares)[: np.isfinite(squares).sum()]])

    def _least_squares(self, parameters: list[Parameter]) -> Optimum:
        from scipy import optimize  # slow to import

        (low, high), found = self._bounds(parameters), []
        high = np.maximum(high, low + 1e-9 * np.abs(low) + 1e-100)  # a fixed one needs some room
        unit = float(self._y.std())

        def at(values: Array) -> tuple[Array, Array]:
            fitted, slopes = self._fitted(values)
            return self._residuals(fitted, self._y) / unit, np.nan_to_num(slopes.T) / unit

        for start in self._ranked_grid(low, high)[: 1 if _is_growth(self.curve) else POLISHED]:
            if np.isfinite(at(start)[0]).all():
                with np.errstate(all="ignore"):
                    best = optimize.least_squares(
                        lambda values: at(values)[0],
                        start,
                        lambda values: at(values)[1],
                        (low, high),
                        x_scale="jac",
                        ftol=1e-11,
                        xtol=1e-11,
                        gtol=None,
                        max_nfev=80,
                    )
                found.append(Optimum(best.x, 2 * best.cost * unit**2))
        if not found:
            raise InputError(
                f"{self.curve.label} is undefined or impossible in some rows, at every start that "
                "was tried. It cannot be 0 under log(mu), or where a count or proportion is not. "
                "Check those rows, the expression, its starts and its priors."
            )
        return min(found, key=lambda each: each.squares)

    def _scaled(self, parameters: list[Parameter]) -> list[Parameter]:
        """The user's own parameters vary by their size, or by what it takes to move the curve."""
        values = self.optimum.values
        slopes = self._fitted(values)[1]
        with np.errstate(divide="ignore"):
            reaches = self._y.std() / np.sqrt(np.mean(np.nan_to_num(slopes) ** 2, axis=1))
        scaled = []
        for each, value, reach in zip(parameters, values.tolist(), reaches.tolist(), strict=True):
            size = max(abs(value), min(reach, 10 * each.spread))
            scaled.append(
                replace(each, prior=lognormal(value, WIDTH * each.spread))
                if each.name in self.curve.logged
                else replace(each, prior=normal(value, WIDTH * size), spread=size)
            )
        return scaled


def _spread(count: int, most: int) -> Array:
    """Evenly from the first to the last."""
    return np.asarray(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _rough(name: str, start: float, logged: bool) -> Guess:
    """For the user's own curve. This prior only limits the search."""
    size, starts = abs(start) or 1.0, start * np.array([1, 0.3, 3, 0.1, 10, 0.01, 100])
    if logged:
        return Guess(Parameter(name, lognormal(math.log(start), 2.5), start, 0.6, 0.0), starts)
    parameter = Parameter(name, normal(start, 1e4 * size), start, size)
    return Guess(parameter, starts if start else np.array([0, 1, -1]))


def _combinations(values: list[Array]) -> Array:
    """(parameter, start): all combinations, or a fixed selection that begins with the first."""
    sizes = [len(each) for each in values]
    if math.prod(sizes) <= MOST_STARTS:
        picks = np.indices(sizes).reshape(len(sizes), -1)
    else:
        picks = np.random.default_rng(0).integers(0, sizes, (MOST_STARTS, len(sizes))).T
        picks[:, 0] = 0
    return np.array([each[pick] for each, pick in zip(values, picks, strict=True)])


def _is_growth(curve: Curve) -> bool:
    """Whether it rises smoothly to an asymptote. The others may have several optima."""
    return curve.is_named and "asymptote" in curve.parameters


def _refuse_falling(curve: Curve, t: Array, y: Array) -> None:
    if not _is_growth(curve):
        return
    time, correlation = curve.covariates[0].expression, np.corrcoef(t, y)[0, 1]
    if correlation < -min(0.5, 3 / math.sqrt(len(y))):
        raise InputError(
            f"The data fall with {time} (correlation {correlation:.2f}), but {curve.label} can "
            "only rise. For a decline, write your own curve, such as "
            f"curve(a * exp(-b * {time}), a=1, b=0.1), or use s({time})."
        )
    if y.max() <= 0:
        raise InputError(f"{curve.label} rises from 0, but the response is never above 0.")
