"""One figure with a panel for each part of a fit."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.formula.table import as_dates
from fieldfit.model.structure import Placed
from fieldfit.plots.growth import histograms, series_panels
from fieldfit.plots.style import COLOURS, GREY, LEVEL, MOST_POINTS, Panel, draw_band, grid_of
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.result import Result
from fieldfit.posterior.summaries import describe
from fieldfit.posterior.terms import (
    covariate_effect,
    curved_covariates,
    effect,
    fitted_values,
    named_effect,
)
from fieldfit.terms.base import Term
from fieldfit.terms.field import Field, Places
from fieldfit.terms.margins import Levels, Margin, Numeric

MOST_PANELS = 15
MOST_LABELS = 25


def overview(result: Result) -> Figure:
    panels = list(itertools.islice(_panels(result), MOST_PANELS - 1))
    panels.append(functools.partial(_observed, result))
    return grid_of(panels)


def _panels(result: Result) -> Iterator[Panel]:
    structure, marginals = result.structure, list(histograms(result))
    yield from series_panels(result)
    yield from marginals
    # Intercepts lie on another scale, and would squeeze the effects into a line.
    terms = [term for predictor in structure.predictors for term in predictor.terms if term.margins]
    names = [name for term in terms for name in term.coefficient_names()]
    if names and not marginals:
        table = describe({name: result.marginals[name] for name in names}, LEVEL)
        yield functools.partial(_intervals, table, "Coefficients")
    for name in curved_covariates(result):
        curve = covariate_effect(result, name, LEVEL, None)
        yield functools.partial(
            _curves, [("", curve)], f"All terms in {name}", fitted_values(result, name)
        )
    fields = set()
    for placed in (placed for predictor in structure.predictors for placed in predictor.placed()):
        term = placed.term
        if isinstance(term, Field):
            if term.label not in fields:  # the scales of one field share a panel
                yield from _smooth_panels(
                    result, term, named_effect(result, term.label, LEVEL, None)
                )
            fields.add(term.label)
        elif term.curve(2):
            yield from _smooth_panels(result, term, effect(result, placed, LEVEL, None))
        elif term.hyperparameters and not term.coefficient_names():
            yield functools.partial(_groups, result, placed)


def _smooth_panels(result: Result, term: Term, table: pd.DataFrame) -> Iterator[Panel]:
    """A curve or a surface for each level of `by`, or for a numeric `by` the coefficient."""
    covariates = _covariates(table)
    parts = [("", table)]
    if isinstance(term.margins[0], Levels):
        parts = list(table.groupby(covariates.pop(0), sort=False))
    if len(covariates) == 1:
        title = term.label + ", each level centred" * (len(parts) > 1 and bool(term.curve(2)))
        yield functools.partial(_curves, parts, title, _rug(result, term.margins[-1]))
    else:
        names, margin = covariates[-2:], term.margins[-1]
        if isinstance(margin, Places) and margin.projection and margin.projection.latitude_first:
            names.reverse()
        # The rim is the least certain part, so it does not set the colours.
        reach = np.quantile(table["mean"][~table["extrapolated"]].abs(), 0.97)
        for level, part in parts:
            title = f"{term.label} {level}".strip()
            yield functools.partial(_surface, part, names, reach, title)


def _covariates(table: pd.DataFrame) -> list[str]:
    return list(table.columns[: table.columns.get_loc("mean")])


def _rug(result: Result, margin: Margin) -> Array:
    if isinstance(margin, Numeric) and margin.latent:
        return fitted_values(result, margin.latent)
    return margin.read(result.table).ravel()


def _curves(parts: list[tuple[str, pd.DataFrame]], title: str, rug: Array, ax: Axes) -> None:
    covariate = _covariates(parts[0][1])[-1]
    for (level, part), colour in zip(parts, itertools.cycle(COLOURS)):
        near = part[~part["extrapolated"]]
        draw_band(ax, near[covariate], near, colour)
        ax.lines[-1].set_label(f" {level}")  # a label that starts with _ would be hidden
    if 1 < len(parts) <= len(COLOURS):
        ax.legend()
    rug = np.sort(rug)[:: math.ceil(len(rug) / MOST_POINTS)]
    if parts[0][1][covariate].dtype.kind == "M":
        rug = as_dates(rug[~np.isnan(rug)])
    ax.plot(
        rug, np.full(len(rug), 0.02), "|", color=GREY, alpha=0.4, transform=ax.get_xaxis_transform()
    )
    ax.set(title=title, xlabel=covariate, ylabel="Effect on the link scale")


def _surface(table: pd.DataFrame, names: list[str], reach: float, title: str, ax: Axes) -> None:
    side = math.isqrt(len(table))
    x, y, z = (table[name].to_numpy().reshape(side, side) for name in (*names, "mean"))
    z = np.ma.masked_array(z, table["extrapolated"])
    mesh = ax.pcolormesh(x, y, z, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.figure.colorbar(mesh, ax=ax, label="Effect on the link scale", extend="both")
    ax.set_facecolor("0.85")  # shows where there are no data
    ax.xaxis.set_major_locator(MaxNLocator(3))
    ax.set(title=title, xlabel=names[0], ylabel=names[1])
    if "M" in (x.dtype.kind, y.dtype.kind):
        return
    ax.ticklabel_format(useOffset=False, scilimits=(-4, 8))
    if 0.25 < np.ptp(x) / np.ptp(y) < 4:  # probably a map
        ax.set_aspect("equal")


def _groups(result: Result, placed: Placed, ax: Axes) -> None:
    table = effect(result, placed, LEVEL, None)
    table.index = table[_covariates(table)].astype(str).agg(":".join, axis=1)
    _intervals(table.sort_values("mean", ascending=False), placed.term.label, ax)


def _intervals(table: pd.DataFrame, title: str, ax: Axes) -> None:
    few, places = len(table) <= MOST_LABELS, np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, table["lower"], table["upper"], color=COLOURS[0], alpha=1 if few else 0.2)
    ax.plot(table["mean"], places, "o", color=COLOURS[0], markersize=5 if few else 1)
    ax.set(title=title, xlabel=f"Mean and {LEVEL:.0%} interval", ylim=(len(table) - 0.5, -0.5))
    if few:
        ax.set_yticks(
            places,
            [name if len(name) <= 30 else f"{name[:14]}…{name[-14:]}" for name in table.index],
        )
    else:
        ax.set_ylabel("Rank" if table["mean"].is_monotonic_decreasing else "Number")


def _observed(result: Result, ax: Axes) -> None:
    response = result.structure.response
    seen = np.flatnonzero(response.present(result.table))
    table = result.table.take(seen[:: math.ceil(len(seen) / MOST_POINTS)])
    predicted = Prediction(result, table, "mean").posterior_means()
    observed = response.in_own_units(response.read(table))
    ax.plot(predicted, observed, ".", color=COLOURS[0], alpha=0.7 if len(table) < 300 else 0.25)
    ax.axline((predicted.mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
    shown = f" ({len(table):,} of {len(seen):,} rows)" if len(table) < len(seen) else ""
    ax.set(title=f"{response.name}{shown}", xlabel="Predicted mean", ylabel="Observed")
