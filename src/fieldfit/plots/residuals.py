"""Checks of the residuals, each against what a right model would give."""

import functools
import math
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.syntax import Name, Node, as_written
from fieldfit.plots.intervals import MOST_LABELS
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import COLOURS, GREY, Panel, draw_reference, of_rows, percent, shortened
from fieldfit.posterior import variogram as variograms
from fieldfit.posterior.locations import Locations, locate
from fieldfit.posterior.result import Result
from fieldfit.posterior.subsample import some_rows
from fieldfit.terms.margins import Levels

CLASSES = 8  # into which a number with many values is cut
MOST_PAIRED = 3_000
RESIDUAL = "Leave-one-out quantile residual"
# Matplotlib 3.10 renamed this option.
HORIZONTAL: dict[str, Any] = (
    {"orientation": "horizontal"} if mpl.__version_info__ >= (3, 10) else {"vert": False}
)


def pit(request: Request) -> list[Panel]:
    return [functools.partial(_pit, request)]


def qq(request: Request) -> list[Panel]:
    return [functools.partial(_qq, request)]


def boxplots(request: Request) -> list[Panel]:
    by = _first_factor(request.result) if request.by is None else Name(str(request.by))
    return [functools.partial(_boxplots, request, by)]


def variogram(request: Request) -> list[Panel]:
    try:
        locations = locate([request.result], request.coords)
    except InputError:
        if request.coords is not None:
            raise
        raise NotApplicable(
            "the fit has no known coordinates, so name their columns with coords="
        ) from None
    return [functools.partial(_variogram, request, locations)]


def _title(request: Request, start: str) -> str:
    return start + of_rows(len(request.left_out), request.result.fitted_count)


def _tails(level: float) -> Array:
    return np.array([(1 - level) / 2, (1 + level) / 2])


def _pit(request: Request, ax: Axes) -> None:
    draw_pit(ax, special.ndtr(request.left_out.to_numpy()), request.level)
    ax.set(title=_title(request, "PIT histogram"), xlabel="Leave-one-out P(Y ≤ observed)")


def draw_pit(ax: Axes, values: Array, level: float) -> None:
    """A histogram of values that are uniform if the predictions are calibrated."""
    count = len(values)
    bins = int(np.clip(round(math.sqrt(count) / 1.2), 4, 20))
    heights, edges = np.histogram(values, bins, (0, 1), density=True)
    chance = special.bdtr(np.arange(count + 1), count, 1 / bins)
    lower, upper = np.searchsorted(chance, _tails(level)) * bins / count
    ax.bar(edges[:-1], heights, 1 / bins, align="edge", color=COLOURS[5], ec="white", gid="pit")
    draw_reference(ax, [0, 1], lower, upper, f"{percent(level)} of bars, if calibrated")
    ax.axhline(1, color="black", linewidth=0.8, gid="uniform")
    ax.set(xlim=(0, 1), ylim=(0, 1.18 * max(heights.max(), upper)), ylabel="Density")
    ax.legend(loc="upper center", borderaxespad=0)


def _qq(request: Request, ax: Axes) -> None:
    ordered = np.sort(request.left_out)
    count, ranks = len(ordered), np.arange(1, len(ordered) + 1)
    expected = special.ndtri((ranks - 0.5) / count)
    # The k-th of n uniform values is Beta(k, n + 1 − k).
    band = special.ndtri(special.betaincinv(ranks, ranks[::-1], _tails(request.level)[:, None]))
    draw_reference(ax, expected, band[0], band[1], f"{percent(request.level)} pointwise band")
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, gid="identity")
    ax.plot(expected, ordered, ".", color=COLOURS[0], ms=5 if count < 500 else 3, gid="points")
    ax.set(title=_title(request, "Normal Q-Q plot"), xlabel="Normal quantile", ylabel=RESIDUAL)
    ax.legend(loc="upper left")


def _first_factor(result: Result) -> Node:
    """Fixed factors come before groups, which have many small levels."""
    terms = sorted(result.structure.joined.terms, key=lambda term: bool(term.hyperparameters))
    factors = [m.expression for term in terms for m in term.margins if isinstance(m, Levels)]
    errors = result.structure.errors
    if factors := factors + ([errors.group] if errors and errors.group else []):
        return factors[0]
    raise NotApplicable("the model has no factor, so name a column with by=")


def _groups(request: Request, by: Node) -> dict[str, Array]:
    """The residuals of each level, or of each class of a number. Blanks are left out."""
    residuals = request.left_out.to_numpy()
    table = request.result.table.take(request.left_out.index)
    if isinstance(by, Name):
        column = table.column(by.name)
        if not (known := column.notna().to_numpy()).any():
            raise InputError(f"'{by.name}' is blank in all the fitted rows. Choose another by=.")
        table, residuals, column = table.take(known), residuals[known], column[known]
        is_measure = column.dtype.kind in "iuf" and request.by is not None
        if is_measure and column.nunique() > MOST_LABELS:
            codes, edges = pd.qcut(column, CLASSES, labels=False, retbins=True, duplicates="drop")
            return {
                _span(edges, code): residuals[np.asarray(codes == code)]
                for code in np.unique(codes)
            }
    codes, levels = table.labels(by)
    return {level: residuals[codes == code] for code, level in enumerate(levels)}


def _span(edges: Array, number: int) -> str:
    decimals = max(1 - math.floor(math.log10(np.diff(edges).min())), 0)
    return " to ".join(f"{edge:z.{decimals}f}" for edge in edges[number : number + 2])


def _boxplots(request: Request, by: Node, ax: Axes) -> None:
    groups = _groups(request, by)
    largest = set(sorted(groups, key=lambda name: -len(groups[name]))[:MOST_LABELS])
    shown = {name: values for name, values in groups.items() if name in largest}
    quartile = special.ndtri(0.75)
    ax.axvspan(-quartile, quartile, color=GREY, alpha=0.22, linewidth=0, gid="reference")
    ax.axvline(0, color=GREY, linewidth=0.8, gid="zero")
    ax.boxplot(
        list(shown.values()),
        **HORIZONTAL,
        widths=0.6,
        patch_artist=True,
        boxprops={"facecolor": COLOURS[5], "linewidth": 0.7, "gid": "box"},
        medianprops={"color": "black", "gid": "median"},
        flierprops={"marker": ".", "markersize": 3, "markeredgecolor": COLOURS[0]},
    )
    size = "x-small" if len(shown) > MOST_LABELS // 2 else "medium"
    ax.set_yticks(np.arange(len(shown)) + 1, list(map(shortened, shown)), fontsize=size)
    some = f" ({len(shown)} largest of {len(groups):,})" * (len(shown) < len(groups))
    ax.set(title=_title(request, "Residuals by group"), xlabel=RESIDUAL)
    ax.set(ylabel=as_written(by) + some, ylim=(len(shown) + 0.5, 0.5))


def _variogram(request: Request, locations: Locations, ax: Axes) -> None:
    result = request.result
    rows = some_rows(result, MOST_PAIRED)
    residuals = variograms.independent_residuals(result, rows)
    table = variograms.variogram(locations.planar[rows], residuals, request.level)
    distance, label = table["distance"], f"{percent(request.level)} band without correlation"
    draw_reference(ax, distance, table["lower"], table["upper"], label)
    ax.axhline(residuals.var(ddof=1), color=GREY, linewidth=0.8, gid="variance")
    ax.plot(distance, table["semivariance"], "o-", color=COLOURS[0], ms=4, gid="semivariance")
    unit = "metres" if locations.projection else " and ".join(locations.names)
    # Many pairs make the band so narrow that an axis from zero would hide it.
    low, high = np.quantile(table[["semivariance", "lower", "upper"]], [0, 1])
    ax.set_ylim(max(low - 0.6 * (high - low), 0), high + 0.3 * (high - low))
    ax.set(xlabel=f"Distance in {unit}", ylabel="Semivariance", xlim=(0, None))
    ax.locator_params(axis="x", nbins=5)
    ax.set_title("Residual variogram" + of_rows(len(rows), result.fitted_count))
    ax.legend(loc="lower right")
