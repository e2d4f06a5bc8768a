"""Panels for curves and series: data with fitted bands, marginals, and autocorrelations."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.formula.syntax import as_written
from fieldfit.formula.table import Table, as_dates
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import (
    COLOURS,
    GREY,
    LEVEL,
    MOST_POINTS,
    Panel,
    draw_band,
    draw_points,
    draw_reference,
    grid_of,
    legend_label,
    note_left_out,
    of_rows,
    percent,
)
from fieldfit.posterior.averages import rows_with
from fieldfit.posterior.correlogram import autocorrelation
from fieldfit.posterior.growth import curve_effect
from fieldfit.posterior.result import Result
from fieldfit.posterior.subsample import some_rows, thinned
from fieldfit.posterior.summaries import describe
from fieldfit.posterior.typical import curve_of, treatment_name, treatments

MOST_HISTOGRAMS = 8
MOST_TREATMENTS = 24


def curves(request: Request) -> list[Panel]:
    curve = request.result.structure.curve
    if not curve or not curve.symbol:
        raise NotApplicable("the model has no curve in one covariate, such as logistic(day)")
    wanted = request.wants(curve.label, *curve.column_names())
    return [functools.partial(_fitted_curves, request)] * wanted


def autocorrelations(request: Request) -> list[Panel]:
    result, structure = request.result, request.result.structure
    if not structure.errors:
        raise NotApplicable("the model has no ar() term to say which rows form a series")
    kinds = (False, True) if structure.serial else (False,)
    tables = functools.cache(lambda: [autocorrelation(thinned(result), each) for each in kinds])
    return [functools.partial(_correlogram, tables, column) for column in ("acf", "pacf")]


def histograms(request: Request) -> Iterator[Panel]:
    """For a curve with few parameters, whose marginals are often skewed."""
    result = request.result
    free = {name: draws for name, draws in result.marginals.items() if np.ptp(draws)}
    if result.structure.curve and len(free) <= MOST_HISTOGRAMS:
        for name, draws in free.items():
            if request.wants(name):
                yield functools.partial(_histogram, name, draws.ravel(), request.level)


def ranked_curves(fits: dict[str, list[Result]]) -> Figure:
    """The treatments share their y axis and the curves' colours, so that they can be compared."""
    kinds = sorted({curve_of(each).kind for results in fits.values() for each in results})
    colours = dict(zip(kinds, itertools.cycle(COLOURS)))
    panels = [functools.partial(_rivals, name, results, colours) for name, results in fits.items()]
    figure = grid_of(panels[:MOST_TREATMENTS])
    for ax in figure.axes[1:]:
        ax.sharey(figure.axes[0])
    figure.axes[0].autoscale(axis="y")
    note_left_out(figure, len(panels) - MOST_TREATMENTS, "Rank fewer treatments to see them.")
    return figure


def _bands(result: Result, level: float = LEVEL) -> Iterator[tuple[dict[str, Any], Array, Any]]:
    """Each treatment's curve, in the response's units."""
    table = curve_effect(result, level, None)
    time = as_written(curve_of(result).covariates[0].expression)
    settings = treatments(result)[1]
    for setting, rows in zip(settings, np.split(np.arange(len(table)), len(settings)), strict=True):
        yield setting, table[time].to_numpy()[rows], table.iloc[rows]


def _data(result: Result, table: Table, setting: dict[str, Any], colour: str, ax: Axes) -> None:
    response, time = result.structure.response, curve_of(result).covariates[0]
    table = table.take(rows_with(table, setting))
    z, trials, side, *_ = response.observed(table)
    t, y = time.read(table), response.in_own_units(z / np.maximum(trials, 1))
    alpha = 0.9 if result.fitted_count < 150 else 0.3
    t = as_dates(t) if time.dated else t
    draw_points(ax, t, y, side, "v.^", color=colour, alpha=alpha)
    ax.set(xlabel=as_written(time.expression), ylabel=response.name)


def _shown_rows(result: Result) -> Table:
    return result.table.take(some_rows(result, MOST_POINTS))


def _fitted_curves(request: Request, ax: Axes) -> None:
    result, table = request.result, _shown_rows(request.result)
    bands = list(_bands(result, request.level))
    for (setting, time, band), colour in zip(bands[:MOST_TREATMENTS], itertools.cycle(COLOURS)):
        _data(result, table, setting, colour, ax)
        draw_band(ax, time, band, colour, legend_label(treatment_name(setting)), request.intervals)
    if 1 < len(bands) <= len(COLOURS):
        first, *_, last = bands[0][2]["mean"]
        ax.legend(loc="upper left" if first < last else "upper right")
    title = curve_of(result).label + f", with {percent(request.level)} band" * request.intervals
    if len(bands) > MOST_TREATMENTS:
        title += f" ({MOST_TREATMENTS} of {len(bands):,} treatments)"
    ax.set_title(title + of_rows(len(table), result.fitted_count))


def _rivals(treatment: str, results: list[Result], colours: dict[str, str], ax: Axes) -> None:
    _data(results[0], _shown_rows(results[0]), {}, "black", ax)
    for rank, result in enumerate(results, 1):
        (_, time, band), kind = next(_bands(result)), curve_of(result).kind
        if rank == 1:
            draw_band(ax, time, band, colours[kind], f"1 {kind}")
        else:
            ax.plot(
                time, band["mean"], "--", color=colours[kind], linewidth=0.9, label=f"{rank} {kind}"
            )
    ax.legend()
    ax.set_title(treatment)


def _histogram(name: str, draws: Array, level: float, ax: Axes) -> None:
    row = describe({name: draws}, level, "hpd").iloc[0]
    ax.hist(draws, 40, range=tuple(np.quantile(draws, [0.002, 0.995])), color=COLOURS[0], alpha=0.6)
    ax.axvspan(row["lower"], row["upper"], color=GREY, alpha=0.15, linewidth=0, zorder=0)
    ax.axvline(row["mode"], color="black", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(title=name, xlabel=f"Mode and {percent(level)} HPD interval", ylabel="Draws", yticks=[])


def _correlogram(computed: Callable[[], list[Any]], column: str, ax: Axes) -> None:
    tables = computed()
    lags, limit = tables[0].index.to_numpy(), tables[0]["limit"]
    edges = np.repeat(lags, 2) + np.tile([-0.5, 0.5], len(lags))
    steps = np.repeat(limit.to_numpy(), 2)
    draw_reference(ax, edges, -steps, steps)
    for k, (table, name) in enumerate(zip(tables, ("from the mean", "left by ar"), strict=False)):
        ax.bar(
            lags + 0.3 * (k - (len(tables) - 1) / 2),
            table[column],
            0.3,
            color=COLOURS[k],
            label=name,
        )
    ax.axhline(0, color="black", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(title=f"{column.upper()} of the residuals", xlabel="Lag, in steps")
    top = 1.4 * max(min(2 * limit.max(), 0.7), *(each[column].abs().max() for each in tables))
    ax.set(ylabel="Correlation", ylim=(-top, top))
    ax.legend(loc="lower right", borderaxespad=0)
