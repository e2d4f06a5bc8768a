"""Held-out predictions against the observations, and the gaps between fits."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldfit.plots.folds import fold_map
from fieldfit.plots.marginals import MOST_DENSITIES
from fieldfit.plots.residuals import draw_pit
from fieldfit.plots.rows import draw_observed, is_striped
from fieldfit.plots.style import (
    COLOURS,
    GREY,
    MOST_POINTS,
    Panel,
    Target,
    chosen,
    draw_points,
    grid_of,
    legend_label,
    of_rows,
    percent,
    shortened,
)
from fieldfit.posterior.density import marginal_density, support
from fieldfit.posterior.result import Result
from fieldfit.validation.crossing import Validation
from fieldfit.validation.intervals import sides

MOST_INTERVALS = 200
DASHES = ("-", "--", "-.", ":")


def validation_figure(
    found: Validation,
    which: str | Sequence[str] | None,
    ax: Target,
    outline: Any,
    coords: Sequence[str] | None,
) -> Figure:
    def by_model(draw: Callable[[Validation, str, Axes], None]) -> list[Panel]:
        return [functools.partial(draw, found, name) for name in found.predictions]

    plots: dict[str, list[Panel]] = {
        "predictions": by_model(_predictions),
        "pit": by_model(_pit),
        "folds": [functools.partial(fold_map, found, outline, coords)],
    }
    usual = ["predictions", "folds"] if found.plan.locations or coords else ["predictions"]
    names = chosen(usual if which is None else which, plots, "plot")
    return grid_of([panel for name in names for panel in plots[name]], ax)


def _subject(found: Validation, name: str) -> str:
    return name if len(found.predictions) > 1 else "Cross-validation"


def _shown(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.sample(min(len(predictions), MOST_POINTS), random_state=0)


def _predictions(found: Validation, name: str, ax: Axes) -> None:
    whole, score = found.predictions[name], found.scores[name]["estimate"]
    rows, response = _shown(whole), found.cohort.results[name].structure.response.name
    ax.set_title(
        f"{_subject(found, name)}{of_rows(len(rows), len(whole))}\n"
        f"RMSE {score['rmse']:.3g}, MAE {score['mae']:.3g}, CRPS {score['crps']:.3g}\n"
        f"log score {score['log']:.3g}, coverage {score['coverage']:.0%}"
    )
    observed, mean, side = rows["observed"].to_numpy(), rows["mean"].to_numpy(), sides(rows)
    if is_striped(observed):
        draw_observed(ax, mean, observed, side)
        ax.set(xlabel="Predicted mean", ylabel=f"Observed {response}")
        return
    if is_few := len(rows) <= MOST_INTERVALS:
        ends = rows["lower"], rows["upper"]
        ax.vlines(rows["observed"], *ends, color=COLOURS[5], lw=0.8, gid="interval")
    style: dict[str, Any] = {"ms": 4} if is_few else {"ms": 3, "alpha": 0.3, "mew": 0}
    draw_points(ax, observed, mean, side, "<o>", color=COLOURS[0], **style)
    ax.axline((rows["observed"].mean(),) * 2, slope=1, color=GREY, lw=0.8, gid="identity")
    ax.set_ylim(*_limits(found, ["observed", "mean", *["lower", "upper"] * is_few]))
    interval = f" and {percent(found.level)} interval" * is_few
    ax.set(xlabel=f"Observed {response}", ylabel=f"Predicted mean{interval}")


def _limits(found: Validation, columns: list[str]) -> tuple[float, float]:
    """The models share them. They stop before a wild prediction flattens all the others."""
    every = pd.concat(map(_shown, found.predictions.values()))[columns]
    low, high = every["observed"].min(), every["observed"].max()
    reach = 2 * (high - low) or np.inf
    low, high = max(every.min(axis=None), low - reach), min(every.max(axis=None), high + reach)
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def _pit(found: Validation, name: str, ax: Axes) -> None:
    draw_pit(ax, found.predictions[name]["pit"].to_numpy(), found.level)
    ax.set(title=f"{_subject(found, name)}: PIT histogram", xlabel="Held-out P(Y ≤ observed)")


def comparison_figure(
    table: pd.DataFrame,
    results: Mapping[str, Result],
    names: str | Sequence[str] | None,
    ax: Target,
) -> Figure:
    if names is None:  # on another scale, the same name is another quantity
        scales = {name: _scale(result) for name, result in results.items()}
        usual = Counter(scales.values()).most_common(1)[0][0]
        results = {name: results[name] for name in results if scales[name] == usual}
    counts = Counter(
        name for r in results.values() for name, own in r.marginals.items() if np.ptp(own)
    )
    panels: list[Panel] = []
    if names is None:
        names = [name for name, count in counts.items() if count > 1][: MOST_DENSITIES - 1]
        panels.append(functools.partial(_gaps, table))
    else:
        names = chosen(names, counts, "parameter")
    return grid_of([*panels, *(functools.partial(_overlay, results, name) for name in names)], ax)


def _scale(result: Result) -> tuple[object, ...]:
    response, link = result.structure.response, result.structure.family.link
    return response.transform, response.width, link.name


def _gaps(table: pd.DataFrame, ax: Axes) -> None:
    places, gaps = np.arange(len(table)), table["elpd_loo_diff"]
    errors = 2 * table["elpd_loo_se"]
    ax.axvline(0, color=GREY, linewidth=0.8, gid="zero")
    ax.hlines(places, gaps - errors, gaps + errors, color=COLOURS[0], gid="interval")
    ax.plot(gaps, places, "o", color=COLOURS[0], gid="mean")
    ax.set_yticks(places, map(shortened, table.index))
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(title="Leave-one-out density", ylim=(len(table) - 0.5, -0.5), ylabel="Model")
    ax.set_xlabel("Gap to the best, ± 2 standard errors")


def _overlay(results: Mapping[str, Result], name: str, ax: Axes) -> None:
    styles = zip(results.items(), itertools.cycle(COLOURS), itertools.cycle(DASHES))
    for (model, result), colour, dashes in styles:
        if np.ptp(values := result.marginals.get(name, np.zeros(1))):
            parameters = {each.name: each.parameter for each in result.structure.named()}
            grid, density = marginal_density(values, *support(parameters.get(name)))
            ax.plot(grid, density, dashes, color=colour, label=legend_label(model), gid="posterior")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(title=name, xlabel="Value", ylabel="Density")
    ax.set_ylim(0, ax.get_ylim()[1] * (1 + 0.1 * len(ax.lines)))  # room for the legend
    ax.legend(loc="upper left", borderaxespad=0.2)
