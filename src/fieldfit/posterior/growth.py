"""What a fitted curve says about a typical plant of each treatment."""

import itertools
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve
from fieldfit.errors import InputError, listing
from fieldfit.formula.syntax import as_written
from fieldfit.formula.table import Table, as_dates, label
from fieldfit.posterior import averages
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import band
from fieldfit.problem import Problem
from fieldfit.terms.groups import Groups
from fieldfit.terms.margins import Levels

MOST_DRAWS, CHECKED_DRAWS = 4_000, 200
MOST_COMPARED = 12  # treatments, beyond which their pairs would swamp the table
FAR = 1e9  # in spans of the data's times
BISECTIONS = 64
POINTS, ZOOMS = 17, 6
REACHED = 0.75  # the share of the asymptote below which the data say little about it


class Typical:
    """The curve of one treatment in each draw, without the random effects."""

    def __init__(self, draws: Draws, setting: Mapping[str, Any]) -> None:
        result = draws.result
        self.curve = curve = curve_of(result)
        table = result.table.take(result.structure.response.present(result.table))
        random = [p.term for p in result.structure.placed() if isinstance(p.term, Groups)]
        named = [term for term in random if set(term.margins[0].expression.names()) <= set(setting)]
        # A plant keeps its own treatment, so here the average is over its own rows.
        own = {name for term in named for name in term.margins[0].expression.names()}
        table = table.take(averages.rows_with(table, {name: setting[name] for name in own}))
        time = curve.time(table)
        self.first, self.last, self.span = time.min(), time.max(), np.ptp(time) or 1.0
        own_rows = averages.rows_with(table, setting)
        self.latest = time[own_rows].max() if own_rows.any() else self.last
        left_out = [term.label for term in random if term not in named]
        rows, weights = averages.merged(
            result, (table, np.full(len(table), 1 / len(table))), setting
        )
        self.parameters = {
            name: Prediction(result, rows, name, left_out, setting, draws).average(weights)
            for name in curve.parameters
        }
        self._eta = np.array(
            [np.log(x) if n in curve.logged else x for n, x in self.parameters.items()]
        )
        self._constants = result.table.context

    def at(self, time: Array) -> Array:
        """Both are (draw, point)."""
        time = np.broadcast_to(time, (self._eta.shape[1], time.shape[-1]))
        table = Table(pd.DataFrame({self.curve.symbol: time.ravel()}), self._constants)
        return self.curve.values(table, self._eta.repeat(time.shape[1], axis=1)).reshape(time.shape)

    def start(self) -> float:
        """Time 0 if the data begin soon after it, and otherwise well before the data."""
        early = float(self.first - 3 * self.span)
        return max(early, 0.0) if self.first >= 0 else early

    def asymptote(self) -> Array | None:
        far, further = self.at(self.last + FAR * self.span * np.array([1, 10])).T
        with np.errstate(invalid="ignore"):
            level = np.abs(further - far) < 1e-4 * np.abs(further)
        return further if level.mean() > 0.99 else None

    def time_to(self, size: Array) -> Array:
        """By bisection, in the logarithm of the time since the start."""
        low, high = np.full((2, len(size)), [[np.log(1e-9)], [np.log(FAR)]])
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            there = self.at(self.start() + self.span * np.exp(middle)[:, None])[:, 0] >= size
            low, high = np.where(there, low, middle), np.where(there, middle, high)
        return np.asarray(self.start() + self.span * np.exp(high) * (low > np.log(1e-9)))

    def fastest(self, since: Array, until: Array) -> tuple[Array, Array]:
        """The first time of the steepest rise, and that slope."""
        low, high, draws = since, until, np.arange(len(until))
        for _ in range(ZOOMS):
            times = np.linspace(low, np.maximum(high, low + 1e-6 * self.span), POINTS, axis=1)
            slopes = np.diff(self.at(times)) / np.diff(times)
            steepest = slopes.max(axis=1, keepdims=True)
            best = np.argmax(slopes >= steepest - 1e-9 * np.abs(steepest), axis=1)
            low, high = (
                times[draws, np.maximum(best - 1, 0)],
                times[draws, np.minimum(best + 2, POINTS - 1)],
            )
        return np.where(low == since, low, (low + high) / 2), steepest[:, 0]

    def quantities(self, share: float) -> dict[str, Array]:
        if not isinstance(share, Real) or not 0 < share < 1:
            raise InputError(f"share= must lie between 0 and 1, such as 0.9, not {share!r}.")
        if np.median(np.diff(self.at(np.array([self.first, self.last])))) < 0:
            raise InputError(f"{self.curve.label} falls, so it has no growth to describe.")
        if (top := self.asymptote()) is None:
            found, ends = {}, [np.full(self._eta.shape[1], x) for x in (self.start(), self.last)]
        else:  # some curves are negative at first
            found, ends = {"asymptote": top}, [self.time_to(x * top) for x in (0, 0.999)]
        time, rate = self.fastest(*ends)
        size = self.at(time[:, None])[:, 0]
        found |= {"fastest_time": time, "fastest_rate": rate, "fastest_size": size}
        return found | (
            {} if top is None else {f"time_to_{100 * share:g}%": self.time_to(share * top)}
        )


def curve_of(result: Result) -> Curve:
    curve = result.structure.curve
    if curve is None or curve.symbol is None:
        raise InputError("This needs a curve in one covariate, such as logistic(day).")
    return curve


def treatments(result: Result, by: averages.By = None) -> tuple[list[str], list[dict[str, Any]]]:
    """By default, every combination of the factors in the lines of the curve's parameters."""
    structure = result.structure
    if by is None:
        lines = structure.predictors[len(structure.family.links) : len(structure.links)]
        terms = [term for each in lines for term in each.terms if not term.hyperparameters]
        margins = [m for term in terms for m in term.margins if isinstance(m, Levels)]
        by = [name for margin in margins for name in margin.expression.names()]
    names = averages.covariates(result, by)
    return names, averages.settings(result, names)


def treatment_name(setting: Mapping[str, Any]) -> str:
    return ", ".join(map(label, setting.values()))


def growth(result: Result, by: averages.By, share: float, level: float) -> pd.DataFrame:
    curve, (names, settings) = curve_of(result), treatments(result, by)
    draws = Draws.of(result, MOST_DRAWS)
    found = {treatment_name(each): Typical(draws, each).quantities(share) for each in settings}
    return _table(found, names, curve, level)


def independent_growth(
    results: dict[str, Result], names: list[str], share: float, level: float
) -> pd.DataFrame:
    """From a fit for each treatment. Dates count from the earliest of their origins."""
    first = min(map(curve_of, results.values()), key=lambda curve: curve.origin)
    found = {}
    for name, result in results.items():
        # Fits with one seed have related draws, so each is shuffled in its own way.
        order = result.generator("treatment", name).permutation(max(result.draw_count, MOST_DRAWS))
        draws = Draws.at(result, result.values[order[:MOST_DRAWS] % result.draw_count])
        own, later = Typical(draws, {}).quantities(share), curve_of(result).origin - first.origin
        found[name] = {key: x + later * ("time" in key) for key, x in own.items()}
    return _table(found, names, first, level)


def _table(
    found: dict[str, dict[str, Array]], names: list[str], curve: Curve, level: float
) -> pd.DataFrame:
    pairs = itertools.combinations(found.items(), 2) if len(found) <= MOST_COMPARED else ()
    differences = {
        f"{second} - {first}": {name: b[name] - a[name] for name in a if name in b}
        for (first, a), (second, b) in pairs
    }
    columns = {
        (key, name): x for key, own in (found | differences).items() for name, x in own.items()
    }
    index = pd.MultiIndex.from_tuples(columns, names=[", ".join(names), "quantity"])
    stacked = np.column_stack(list(columns.values()))
    table = pd.DataFrame(band(stacked, level), index)
    table.insert(2, "median", np.median(stacked, axis=0))
    is_difference = index.isin(differences, level=0)
    if differences:
        table["p_positive"] = np.where(is_difference, np.mean(stacked > 0, axis=0), np.nan)
    if curve.covariates[0].dated:
        times = table[index.get_level_values(1).str.contains("time") & ~is_difference]
        for own, name in (("median", "date"), ("lower", "earliest"), ("upper", "latest")):
            days = np.round(np.minimum(times[own] + curve.origin, 1e6))
            table[name] = pd.Series(as_dates(days.to_numpy()), times.index)
    return table if names else table.droplevel(0)


def curve_effect(result: Result, level: float, points: int | None) -> pd.DataFrame:
    """Each treatment's typical curve, over the fitted times."""
    curve, draws, frames = curve_of(result), Draws.of(result, MOST_DRAWS), []
    time, shown = curve.covariates[0].grid(points or 100)
    for setting in treatments(result)[1]:
        columns = band(Typical(draws, setting).at(time - curve.origin), level)
        name = as_written(curve.covariates[0].expression)
        frames.append(pd.DataFrame({**setting, name: shown, **columns, "extrapolated": False}))
    return pd.concat(frames, ignore_index=True)


def unreached_plateaus(result: Result) -> Iterator[Problem]:
    curve = result.structure.curve
    if curve is None or curve.kind == "curve":
        return
    draws, short = Draws.of(result, CHECKED_DRAWS), {}
    for setting in treatments(result)[1]:
        typical = Typical(draws, setting)
        if "join" in typical.parameters:
            reached = REACHED * typical.latest / np.abs(typical.parameters["join"])
        else:
            reached = typical.at(np.array([typical.latest]))[:, 0] / typical.parameters["asymptote"]
        if np.median(reached) < REACHED:
            short[treatment_name(setting)] = np.median(reached)
    if short:
        where = f" for {listing(short)}" if any(short) else ""
        share = f", but about {min(short.values()):.0%} of it" * ("join" not in curve.parameters)
        yield Problem(
            f"The data do not reach the plateau of {curve.label}{where}{share}. So its height is "
            "an extrapolation, which depends on the curve's form and the prior.",
            "Measure for longer or at higher rates, or give a prior from what is known. Within the "
            "data's range the curve can still be trusted.",
        )
