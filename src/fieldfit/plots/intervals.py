"""Many means with their intervals in one panel."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.plots.request import Request
from fieldfit.plots.style import COLOURS, GREY, percent, shortened

MOST_LABELS = 25
MOST_INTERVALS = 500  # more would merge into a blot


def estimate_label(request: Request) -> str:
    return f"Mean and {percent(request.level)} interval" if request.intervals else "Posterior mean"


def draw_named(ax: Axes, table: pd.DataFrame, request: Request) -> None:
    """A line for each name in the index, the first at the top."""
    places, is_crowded = np.arange(len(table)), len(table) > MOST_LABELS // 2
    ax.axvline(0, color=GREY, linewidth=0.8, gid="zero")
    if request.intervals:
        ax.hlines(places, table["lower"], table["upper"], color=COLOURS[0], gid="interval")
    size = 3.5 if is_crowded else 5
    ax.plot(table["mean"], places, "o", color=COLOURS[0], markersize=size, gid="mean")
    labels = [shortened(name) for name in table.index]
    ax.set_yticks(places, labels, fontsize="x-small" if is_crowded else "medium")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(xlabel=estimate_label(request), ylim=(len(table) - 0.5, -0.5))


def draw_numbered(ax: Axes, x: Array, table: pd.DataFrame, request: Request) -> None:
    size = float(np.clip(250 / len(table), 1.5, 5))
    if request.intervals:
        ends = table["lower"], table["upper"]
        ax.vlines(x, *ends, color=COLOURS[5], linewidth=0.4 * size, gid="interval")
    ax.plot(x, table["mean"], "o", color=COLOURS[0], markersize=size, mew=0, gid="mean")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set_ylabel(estimate_label(request))


def draw_ranked(ax: Axes, table: pd.DataFrame, noun: str, request: Request) -> None:
    """From the lowest mean to the highest. Of many, evenly spaced ranks stand for all."""
    ranks = np.linspace(0, len(table) - 1, min(len(table), MOST_INTERVALS)).round().astype(int)
    draw_numbered(ax, ranks + 1, table.sort_values("mean").iloc[ranks], request)
    shown = f" ({len(ranks):,} of {len(table):,})" * (len(ranks) < len(table))
    ax.set_xlabel(f"{noun}, ranked by mean{shown}")
