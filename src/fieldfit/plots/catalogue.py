"""The plots of a fit by name. Listing a plot's panels is cheap; the work is in drawing them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from matplotlib.figure import Figure

from fieldfit.errors import InputError, listing
from fieldfit.plots import effects, growth, maps, marginals, residuals, rows
from fieldfit.plots.overview import overview
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import Panel, Target, chosen, grid_of, note_left_out

MOST_PANELS = 24  # of one plot
MOST_IN_OVERVIEW = 15


class Plot(NamedTuple):
    panels: Callable[[Request], list[Panel]]
    of_terms: bool  # whether `term=` narrows it


PLOTS = {
    "coefficients": Plot(marginals.coefficients, True),
    "hyperparameters": Plot(marginals.hyperparameters, True),
    "curves": Plot(growth.curves, True),
    "smooths": Plot(effects.smooths, True),
    "surfaces": Plot(maps.surfaces, True),
    "field": Plot(maps.field, True),
    "mesh": Plot(maps.meshes, True),
    "random": Plot(effects.random_effects, True),
    "predictor": Plot(rows.predictor, False),
    "fitted": Plot(rows.fitted, False),
    "observed": Plot(rows.observed, False),
    "pit": Plot(residuals.pit, False),
    "qq": Plot(residuals.qq, False),
    "boxplots": Plot(residuals.boxplots, False),
    "variogram": Plot(residuals.variogram, False),
    "autocorrelation": Plot(growth.autocorrelations, False),
    "traces": Plot(marginals.traces, True),
}


def plot(request: Request, which: str | Iterable[str] | None, ax: Target) -> Figure:
    if which is None:
        found = overview(request)
        total, shown = len(found), found[:-1][: MOST_IN_OVERVIEW - 1] + found[-1:]
        _refuse_idle_options(request, [], bool(found))
    else:
        names = chosen(which, PLOTS, "plot")
        parts = {name: _panels(request, name) for name in names}
        total = sum(map(len, parts.values()))
        shown = [panel for part in parts.values() for panel in part[:MOST_PANELS]]
        _refuse_idle_options(request, names, any(parts[n] for n in names if PLOTS[n].of_terms))
    figure = grid_of(shown, ax)
    if ax is None:
        note_left_out(figure, total - len(shown), "Choose with which= and term=.")
    return figure


def applicable(request: Request) -> dict[str, list[Panel]]:
    """The panels of each plot that the model has."""
    found = {}
    for name, each in PLOTS.items():
        try:
            found[name] = each.panels(request)
        except NotApplicable:
            continue
    return found


def _panels(request: Request, name: str) -> list[Panel]:
    try:
        return PLOTS[name].panels(request)
    except NotApplicable as reason:
        others = listing(applicable(Request(request.result)), len(PLOTS))
        raise InputError(f"Cannot plot '{name}': {reason}. This fit has: {others}.") from None


def _refuse_idle_options(request: Request, names: list[str], has_term: bool) -> None:
    if request.by is not None and "boxplots" not in names:
        raise InputError("by= groups the residuals' boxplots. Add which='boxplots'.")
    if request.chosen is not None and not has_term:
        found = applicable(Request(request.result, request.term))
        others = [name for name, panels in found.items() if panels and PLOTS[name].of_terms]
        raise InputError(
            f"There is nothing of '{request.term}' in {listing(names) or 'the overview'}. "
            + (f"It is in: {listing(others)}." if others else "No plot shows it on its own.")
        )
