"""The curve of a typical plant of one treatment, and its landmarks."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve
from fieldfit.errors import InputError
from fieldfit.formula.table import Table, label
from fieldfit.model.design import follows
from fieldfit.posterior import averages
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.predictive import Predictive
from fieldfit.posterior.result import Result
from fieldfit.priors.links import IDENTITY
from fieldfit.terms.groups import Groups
from fieldfit.terms.margins import Levels

FAR = 1e9  # in spans of the data's times
BISECTIONS = 34
POINTS, ZOOMS = 17, 6


class Typical:
    """For each draw. Random effects and offsets are left out, and other terms averaged."""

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
        self._result, latents = result, {each.name: each for each in result.structure.latents}
        beside = Predictive(draws, rows, [0], left_out, setting, own_terms=True)
        beside.offsets[0] = ()
        beside.terms[0] = [each for each in beside.terms[0] if not follows(each.term, latents)]
        self._shift = beside.linked_sum(IDENTITY, weights)[:, None]
        self.earliest = time[own_rows].min() if own_rows.any() else self.first

    def at(self, time: Array) -> Array:
        """In the response's own units. Both are (draw, point)."""
        structure, values = self._result.structure, self.alone(time)
        link, of_curve = structure.family.link, structure.family.curve_link
        with np.errstate(all="ignore"):
            return structure.response.in_own_units(
                link.inverse(of_curve.apply(values) + self._shift)
            )

    def alone(self, time: Array) -> Array:
        """Without the other terms, on the model's scale."""
        time = np.broadcast_to(time, (self._eta.shape[1], time.shape[-1]))
        table = Table(pd.DataFrame({self.curve.symbol: time.ravel()}), self._result.table.context)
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

    def time_to(self, sizes: Array) -> Array:
        """Both are (draw, size). By bisection, in the logarithm of the time since the start."""
        low, high = np.full(sizes.shape, -np.log(FAR)), np.full(sizes.shape, np.log(FAR))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            there = self.at(self.start() + self.span * np.exp(middle)) >= sizes
            low, high = np.where(there, low, middle), np.where(there, middle, high)
        return np.asarray(self.start() + self.span * np.exp(high) * (low > -np.log(FAR)))

    def fastest(self, since: Array, until: Array) -> tuple[Array, Array]:
        """The first time of the steepest rise, and that slope."""
        low, high, draws = since, until, np.arange(len(until))
        for _ in range(ZOOMS):
            times = np.linspace(
                low, np.maximum(high, low + 1e-6 * (self.span + np.abs(low))), POINTS, axis=1
            )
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
            return self._steepest(*np.full((2, self._eta.shape[1]), [[self.start()], [self.last]]))
        # Some curves are negative at first, and growth starts only when they pass 0.
        since, until, late = self.time_to(np.outer(top, [0, 0.999, share])).T
        return {"asymptote": top, **self._steepest(since, until), f"time_to_{100 * share:g}%": late}

    def _steepest(self, since: Array, until: Array) -> dict[str, Array]:
        time, rate = self.fastest(since, until)
        size = self.at(time[:, None])[:, 0]
        size[np.abs(size) < 1e-7 * self.span * rate] = 0
        return {"fastest_time": time, "fastest_rate": rate, "fastest_size": size}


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
