"""Panels for curves and series: data with fitted bands, marginals, and autocorrelations."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.formula.syntax import as_written
from fieldfit.formula.table import as_dates
from fieldfit.plots.style import COLOURS, GREY, LEVEL, MOST_POINTS, Panel, draw_band, grid_of
from fieldfit.posterior.averages import rows_with
from fieldfit.posterior.correlogram import autocorrelation
from fieldfit.posterior.growth import curve_effect
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import describe
from fieldfit.posterior.typical import curve_of, treatment_name, treatments

MOST_HISTOGRAMS = 8
MOST_TREATMENTS = 24


def series_panels(result: Result) -> Iterator[Panel]:
    structure = result.structure
    if structure.curve and structure.curve.symbol:
        yield functools.partial(_fitted_curves, result)
    if structure.errors:
        tables = [autocorrelation(result, w) for w in (False, True)[: 1 + bool(structure.serial)]]
        for column in ("acf", "pacf"):
            yield functools.partial(_correlogram, tables, column)


def histograms(result: Result) -> Iterator[Panel]:
    """For a curve with few parameters, whose marginals are often skewed."""
    free = {name: draws for name, draws in result.marginals.items() if np.ptp(draws)}
    if result.structure.curve and len(free) <= MOST_HISTOGRAMS:
        for name, draws in free.items():
            yield functools.partial(_histogram, name, draws.ravel())


def ranked_curves(fits: dict[str, list[Result]]) -> Figure:
    shown = itertools.islice(fits.items(), MOST_TREATMENTS)
    return grid_of([functools.partial(_rivals, name, results) for name, results in shown])


def _bands(result: Result) -> Iterator[tuple[dict[str, Any], Array, Any]]:
    """Each treatment's curve, in the response's units."""
    table, time = (
        curve_effect(result, LEVEL, None),
        as_written(curve_of(result).covariates[0].expression),
    )
    settings = treatments(result)[1]
    for setting, rows in zip(settings, np.split(np.arange(len(table)), len(settings)), strict=True):
        yield setting, table[time].to_numpy()[rows], table.iloc[rows]


def _data(result: Result, setting: dict[str, Any], colour: str, ax: Axes) -> None:
    response, time = result.structure.response, curve_of(result).covariates[0]
    table = result.table.take(rows_with(result.table, setting) & response.present(result.table))
    table = table.take(slice(None, None, math.ceil(result.fitted_count / MOST_POINTS)))
    t, y = time.read(table), response.read(table) / np.maximum(response.read_trials(table), 1)
    alpha = 0.9 if result.fitted_count < 150 else 0.3
    ax.plot(
        as_dates(t) if time.dated else t, response.in_own_units(y), ".", color=colour, alpha=alpha
    )
    ax.set(xlabel=as_written(time.expression), ylabel=response.name)


def _fitted_curves(result: Result, ax: Axes) -> None:
    bands = list(itertools.islice(_bands(result), MOST_TREATMENTS))
    for (setting, time, band), colour in zip(bands, itertools.cycle(COLOURS)):
        _data(result, setting, colour, ax)
        draw_band(ax, time, band, colour, f" {treatment_name(setting)}")
    if 1 < len(bands) <= len(COLOURS):
        ax.legend()
    ax.set_title(f"{curve_of(result).label}, with {LEVEL:.0%} band")


def _rivals(treatment: str, results: list[Result], ax: Axes) -> None:
    _data(results[0], {}, "black", ax)
    colours = dict(zip(sorted(curve_of(each).kind for each in results), COLOURS, strict=False))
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


def _histogram(name: str, draws: Array, ax: Axes) -> None:
    row = describe({name: draws}, LEVEL, "hpd").iloc[0]
    ax.hist(draws, 40, range=tuple(np.quantile(draws, [0.002, 0.995])), color=COLOURS[0], alpha=0.6)
    ax.axvspan(row["lower"], row["upper"], color=GREY, alpha=0.15, linewidth=0, zorder=0)
    ax.axvline(row["mode"], color="black", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(title=name, xlabel=f"Mode and {LEVEL:.0%} HPD interval", yticks=[])


def _correlogram(tables: list[Any], column: str, ax: Axes) -> None:
    lags, limit = tables[0].index.to_numpy(), tables[0]["limit"]
    ax.fill_between(lags, -limit, limit, color=GREY, alpha=0.15, linewidth=0)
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
    ax.set(title=f"{column.upper()} of the residuals", xlabel="Lag, in steps", ylim=(-1, 1))
    ax.legend()
