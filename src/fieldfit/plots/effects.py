"""Terms in one covariate: smooth curves with bands, and random effects."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fieldfit.arrays import Array
from fieldfit.formula.syntax import as_written
from fieldfit.formula.table import as_dates
from fieldfit.model.structure import Placed
from fieldfit.plots.intervals import MOST_LABELS, draw_named, draw_ranked
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import COLOURS, GREY, MOST_POINTS, Panel, draw_band, legend_label
from fieldfit.posterior.bands import coefficient_band
from fieldfit.posterior.description import scale_name, scale_of_term
from fieldfit.posterior.result import Result
from fieldfit.posterior.terms import (
    covariate_effect,
    covariate_values,
    curved_covariates,
    effect,
    fitted_values,
)
from fieldfit.terms.base import Term
from fieldfit.terms.field import Field
from fieldfit.terms.margins import Levels, Value
from fieldfit.terms.matern import Nodes

CURVES_PER_PANEL = 6
LEGEND_WIDTH = 20  # characters, so that two columns fit

Effect = Callable[[], pd.DataFrame]


def smooths(request: Request) -> list[Panel]:
    result, panels = request.result, list[Panel]()
    sums = curved_covariates(result)
    terms = [placed for placed in result.structure.placed() if smooth_axes(placed.term) == 1]
    if not sums and not terms:
        raise NotApplicable("the model has no s() term, and no covariate with a curved effect")
    for name, parts in sums.items():
        if any(map(request.wants_term, parts)):
            panels.append(functools.partial(_sum_of_terms, request, name))
    for placed in filter(request.wants_term, terms):
        table = functools.partial(effect, result, placed, request.level, None)
        panels += curve_panels(request, placed, table)
    return panels


def random_effects(request: Request, with_fields: bool = True) -> list[Panel]:
    terms = [
        placed
        for placed in request.result.structure.placed()
        if placed.term.hyperparameters
        and not (placed.term.coefficient_names() or smooth_axes(placed.term))
        and (with_fields or not isinstance(placed.term, Field))
    ]
    if not terms:
        raise NotApplicable("the model has no groups, regions or field")
    return [
        functools.partial(_nodes if isinstance(placed.term, Field) else _groups, request, placed)
        for placed in filter(request.wants_term, terms)
    ]


def smooth_axes(term: Term) -> int:
    """1 for a curve, 2 for a surface, and 0 for a term that is not smooth."""
    grid = term.curve(2)
    return len(grid.columns) - isinstance(term.margins[0], Levels) if grid else 0


def levels_of(term: Term) -> tuple[str, ...]:
    """Those of `by`, or else one without a name."""
    return term.margins[0].levels if isinstance(term.margins[0], Levels) else ("",)


def effect_label(result: Result, placed: Placed) -> str:
    by, scale = placed.term.margins[0], scale_of_term(result, placed)
    per = f", per unit of {as_written(by.expression)}" if isinstance(by, Value) else ""
    return f"Effect on {scale}{per}"


def curve_panels(request: Request, placed: Placed, table: Effect) -> Iterator[Panel]:
    """A curve for each level of `by`, in as many panels as keep their colours apart."""
    count, once = len(levels_of(placed.term)), functools.cache(table)
    for copies in np.array_split(np.arange(count), math.ceil(count / CURVES_PER_PANEL)):
        yield functools.partial(_curves, request, placed, once, copies)


def _curves(request: Request, placed: Placed, table: Effect, copies: Array, ax: Axes) -> None:
    result, term, levels = request.result, placed.term, levels_of(placed.term)
    parts = np.arange(len(table())).reshape(len(levels), -1)
    for copy, colour in zip(copies, COLOURS, strict=False):
        _curve(ax, table().iloc[parts[copy]], colour, levels[copy] or term.label, request)
    present = result.structure.response.present(result.table)
    _rug(ax, covariate_values(result, term.margins[-1])[present], table())
    if len(levels) > 1:
        low, high = ax.get_ylim()  # bands fill a panel, so the legend gets room above them
        ax.set_ylim(low, high + 0.09 * math.ceil(len(copies) / 2) * (high - low))
        ax.legend(loc="upper center", ncols=2, borderaxespad=0, columnspacing=1, handlelength=1.2)
    centred = ", each level centred" * (len(levels) > 1 and bool(smooth_axes(term)))
    ax.set(title=term.label + centred, ylabel=effect_label(result, placed))


def _sum_of_terms(request: Request, name: str, ax: Axes) -> None:
    result = request.result
    table = covariate_effect(result, name, request.level, None)
    _curve(ax, table, COLOURS[0], name, request)
    _rug(ax, fitted_values(result, name), table)
    scale = scale_name(result, result.structure.predictors[0])
    ax.set(title=f"All terms in {name}", ylabel=f"Effect on {scale}")


def _covariates(table: pd.DataFrame) -> list[str]:
    return list(table.columns[: table.columns.get_loc("mean")])


def _curve(ax: Axes, table: pd.DataFrame, colour: str, label: str, request: Request) -> None:
    near, covariate = table[~table["extrapolated"]], _covariates(table)[-1]
    draw_band(
        ax, near[covariate], near, colour, legend_label(label, LEGEND_WIDTH), request.intervals
    )
    ax.set_xlabel(covariate)


def _rug(ax: Axes, values: Array, table: pd.DataFrame) -> None:
    values = np.sort(values[~np.isnan(values)])
    values = np.unique(values[:: math.ceil(len(values) / MOST_POINTS)])
    is_dated = table[_covariates(table)[-1]].dtype.kind == "M"
    ax.plot(
        as_dates(values) if is_dated else values,
        np.full(len(values), 0.015),
        "|",
        color=GREY,
        alpha=float(np.clip(150 / len(values), 0.1, 0.6)),
        transform=ax.get_xaxis_transform(),
        gid="rug",
    )
    ax.margins(y=0.08)


def _groups(request: Request, placed: Placed, ax: Axes) -> None:
    table = effect(request.result, placed, request.level, None)
    names = _covariates(table)
    if len(table) > MOST_LABELS:
        ax.axhline(0, color=GREY, linewidth=0.8, gid="zero")
        draw_ranked(ax, table, ":".join(names), request)
    else:
        table.index = table[names].astype(str).agg(":".join, axis=1)
        draw_named(ax, table.sort_values("mean", ascending=False), request)
        ax.set_ylabel(":".join(names))
    ax.set_title(placed.term.label)


def _nodes(request: Request, placed: Placed, ax: Axes) -> None:
    noun = "Mesh nodes" if isinstance(placed.term.margins[-1], Nodes) else "Places"
    ax.axhline(0, color=GREY, linewidth=0.8, gid="zero")
    draw_ranked(ax, coefficient_band(request.result, placed, request.level), noun, request)
    ax.set_title(scale_label(placed))


def scale_label(placed: Placed) -> str:
    """Tells apart the scales of one field, which share a label."""
    return placed.term.hyperparameters[0].name.removesuffix(".range")
