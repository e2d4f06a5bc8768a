"""The fitted rows: their predictions, alone and against the observations."""

import functools
import warnings

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fieldfit.arrays import Array
from fieldfit.errors import FitWarning
from fieldfit.plots.intervals import MOST_INTERVALS, draw_numbered, draw_ranked
from fieldfit.plots.request import Request
from fieldfit.plots.style import COLOURS, GREY, MOST_POINTS, Panel, draw_points, of_rows
from fieldfit.posterior.description import scale_name
from fieldfit.posterior.prediction import at_posterior_mean, predict
from fieldfit.posterior.result import Result
from fieldfit.posterior.subsample import some_rows
from fieldfit.priors.links import IDENTITY

CLASSES = 10


def predictor(request: Request) -> list[Panel]:
    scale = scale_name(request.result, request.result.structure.predictors[0])
    return [functools.partial(_by_row, request, "link", f"Predictor of {scale}")]


def fitted(request: Request) -> list[Panel]:
    name = request.result.structure.response.name
    return [functools.partial(_by_row, request, "mean", f"Fitted {name}")]


def observed(request: Request) -> list[Panel]:
    return [functools.partial(_observed, request)]


def mean_is_predictor(result: Result) -> bool:
    structure = result.structure
    return structure.family.link is IDENTITY and not structure.response.transform


def _predicted(request: Request, rows: Array, what: str) -> pd.DataFrame:
    result = request.result
    table = result.table if len(rows) == len(result.table) else result.table.take(rows)
    # Rows without a response may lie beyond the others, which their intervals show well enough.
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return predict(result, table, what, request.level, None, ())


def _by_row(request: Request, what: str, title: str, ax: Axes) -> None:
    total = len(request.result.table)
    rows = some_rows(request.result, MOST_INTERVALS, with_response=False)
    table = _predicted(request, rows, what)
    if len(rows) < total:  # the order of scattered rows would show nothing
        draw_ranked(ax, table, "Rows", request)
    else:
        draw_numbered(ax, rows, table, request)
        ax.set_xlabel("Row")
    ax.set_title(title + of_rows(len(rows), total))


def _means(request: Request, rows: Array) -> Array:
    result = request.result
    if result.gaussians and mean_is_predictor(result):
        return at_posterior_mean(result, result.table.take(rows))
    return np.asarray(_predicted(request, rows, "mean")["mean"])


def _observed(request: Request, ax: Axes) -> None:
    result, response = request.result, request.result.structure.response
    rows = some_rows(result, MOST_POINTS)
    predicted = _means(request, rows)
    z, _, side, *_ = response.observed(result.table).take(rows)
    draw_observed(ax, predicted, response.in_own_units(z), side)
    title = response.name + of_rows(len(rows), result.fitted_count)
    ax.set(title=title, xlabel="Predicted mean", ylabel="Observed")


def is_striped(seen: Array) -> bool:
    """Whether there are so few values that their stripes hide where the middle lies."""
    return len(np.unique(seen)) <= CLASSES <= len(seen) / 5


def draw_observed(ax: Axes, predicted: Array, seen: Array, side: Array) -> None:
    alpha = 0.7 if len(seen) < 300 else 0.25
    draw_points(ax, predicted, seen, side, "v.^", color=COLOURS[0], alpha=alpha, label="Rows")
    ax.axline((predicted.mean(),) * 2, slope=1, color=GREY, linewidth=0.8, gid="identity")
    if side.any():
        ax.legend(frameon=True)  # or else its markers pass for rows
    elif is_striped(seen):
        parts = np.array_split(np.argsort(predicted, kind="stable"), CLASSES)
        centres = np.array([(predicted[part].mean(), seen[part].mean()) for part in parts])
        ax.plot(*centres.T, "D", color=COLOURS[1], label="Mean of each tenth", gid="classes")
        ax.legend(frameon=True)
