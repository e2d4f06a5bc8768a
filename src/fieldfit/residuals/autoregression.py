"""ar(t, order=1, group=): residuals eᵢ = sigmaᵢ zᵢ, with z = Σ φⱼ z at j steps before + N(0, 1).

Each series is stationary from its start. At uneven times, order 1 has the correlation φ^(lag/step).
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.priors.choice import Parameter, PriorChoice
from fieldfit.priors.distributions import beta
from fieldfit.residuals.whitening import Whitening, new_whitening
from fieldfit.terms.margins import without_c

MAX_ORDER = 12
ON_STEP = 0.02  # how far a gap may be from a whole number of steps
ON_MONTH = 0.1  # the same for dates a month or more apart, since months differ in length
MONTH = 365.2425 / 12


class Series(NamedTuple):
    """Rows linked in the order of time."""

    time: Array  # in steps
    previous: Array  # each row's predecessor, or −1


@storable
class SerialErrors:
    time: Node
    group: Node | None
    step: float
    tolerance: float  # of the whole steps; 0 if the times are uneven
    parameters: tuple[Parameter, ...]
    start: int  # of φ in the model's values

    @property
    def order(self) -> int:
        return len(self.parameters)

    @property
    def places(self) -> slice:
        return slice(self.start, self.start + self.order)

    def description(self, table: Table) -> str:
        unit = " days" if table.is_date(self.time) else f" in {as_written(self.time)}"
        kind = "steps" if self.tolerance else "the median gap"
        return f"The autoregression and sigma refer to {kind} of {self.step:.4g}{unit}."

    def labels(self, table: Table) -> Array:
        """Each row's series."""
        if self.group is None:
            return np.full(len(table), "", object)
        codes, levels = table.labels(self.group)
        return np.asarray(np.array(levels, object)[codes])

    def series(self, table: Table) -> Series:
        time = table.numbers(self.time)
        return self.in_steps(time, predecessors(_codes(self.group, table), time), table.where)

    def in_steps(self, time: Array, previous: Array, where: Callable[[Array], str]) -> Series:
        gaps = np.where(previous < 0, 0, time - time[previous]) / self.step
        if self.tolerance:
            off = (previous >= 0) & (_distance_from_steps(gaps) > self.tolerance)
            if off.any() and self.order > 1:
                raise InputError(
                    f"The fitted series move in steps of {self.step:.4g} in "
                    f"'{as_written(self.time)}', but {where(off)} would lie between two steps."
                )
            gaps = np.where(off, gaps, np.round(gaps))
        at = previous
        while (at >= 0).any():  # each pass doubles how far back the sums reach
            gaps, at = gaps + np.where(at < 0, 0, gaps[at]), np.where(at < 0, at, at[at])
        return Series(gaps, previous)

    def whitening(self, table: Table) -> Whitening:
        return new_whitening(self.order, *self.series(table))


def predecessors(series: Array, time: Array) -> Array:
    order, previous = np.lexsort([time, series]), np.full(len(time), -1)
    follows = series[order[1:]] == series[order[:-1]]
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def _codes(group: Node | None, table: Table) -> Array:
    return np.zeros(len(table), int) if group is None else table.labels(group)[0]


def ar_options(call: Call, context: Mapping[str, Any]) -> Options:
    return Options(call, context, "order group", range(1, 2))


def asked_order(call: Call, table: Table) -> int | None:
    """None stands for "auto"."""
    options = ar_options(call, table.context)
    order = options.value("order", 1)
    if isinstance(order, bool) or order not in ("auto", *range(MAX_ORDER + 1)):
        raise options.error("order", f"'auto', or a whole number up to {MAX_ORDER}")
    return None if order == "auto" else int(order)


def read_ar(call: Call, table: Table, order: int, priors: PriorChoice, start: int) -> SerialErrors:
    """`table` holds the rows that have a response."""
    node, group = call.arguments[0], ar_options(call, table.context).nodes.get("group")
    group = without_c(group) if group else None
    time = table.numbers(node)
    previous = predecessors(_codes(group, table), time)
    gaps = np.where(previous < 0, np.inf, time - time[previous])
    if (tied := gaps <= 1e-9 * np.ptp(time)).any():
        raise InputError(
            f"'{as_written(node)}' repeats{' within a group' * bool(group)}, in "
            f"{table.where(tied)}. If there are several series, such as plants, name them as in "
            f"ar({node}, group={f'{group}:' * bool(group)}plant)."
        )
    if len(gaps := gaps[previous >= 0]) <= order:
        raise InputError(f"{call} needs series with more rows. Check its group=.")
    step, tolerance = _step(gaps, table.is_date(node), order)
    if order > 1 and not tolerance:
        raise InputError(
            f"An order above 1 needs evenly spaced times, but the gaps in '{as_written(node)}' "
            f"run from {gaps.min():.4g} to {gaps.max():.4g}. Use order=1, or number the visits."
        )
    parameters = []
    for j in range(1, order + 1):
        reach = float(math.comb(order, j))  # no stationary φⱼ lies beyond
        # Near the ends a series wanders so freely that it could stand in for the mean.
        prior, low = beta(2, 2, -reach, reach), -reach if tolerance else 0.0
        default = Parameter(f"ar.phi{j}", prior, 0.3 * (j == 1), 0.3, low, reach)
        parameters.append(priors.parameter(default))
    return SerialErrors(node, group, step, tolerance, tuple(parameters), start)


def _distance_from_steps(gaps: Array) -> Array:
    return np.asarray(np.abs(gaps - np.maximum(np.round(gaps), 1)))


def _step(gaps: Array, dated: bool, order: int) -> tuple[float, float]:
    """The step and its tolerance, or for uneven times the median gap and 0."""
    median = float(np.quantile(gaps, 0.5, method="lower"))
    for rough in (median, gaps.min())[: 1 + (order > 1)]:
        step = float(np.sort(gaps[np.abs(gaps / rough - 1) < 2 * ON_MONTH]).mean())
        tolerance = ON_MONTH if dated and step >= 28 else ON_STEP
        # A few months' mean length drifts from the calendar over a long gap.
        by_calendar = tolerance == ON_MONTH and _distance_from_steps(gaps / step).max() > 1e-9
        months = [MONTH * round(step / MONTH)] if by_calendar else []
        for each in (*(m for m in months if abs(m - step) < ON_MONTH * MONTH), step):
            if (_distance_from_steps(gaps / each) <= tolerance).all():
                return each, tolerance
    return float(np.median(gaps)), 0.0
