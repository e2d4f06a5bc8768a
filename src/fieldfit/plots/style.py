"""The look that all figures share."""

import math
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fieldfit.arrays import Array

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
LEVEL = 0.95
MOST_POINTS = 2_000

Panel = Callable[[Axes], None]


def styled() -> Any:
    """A context in which a `$` in the user's column names stays a dollar sign."""
    return mpl.rc_context(
        {
            "text.parse_math": False,
            "date.converter": "concise",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "legend.frameon": False,
            "legend.fontsize": "small",
        }
    )


def grid_of(panels: list[Panel]) -> Figure:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    with styled():
        figure = plt.figure(figsize=(4.6 * columns, 3.6 * rows), layout="constrained")
        for number, panel in enumerate(panels, 1):
            panel(figure.add_subplot(rows, columns, number))
    return figure


def draw_band(ax: Axes, x: Array, band: Any, colour: str, label: str | None = None) -> None:
    ax.fill_between(x, band["lower"], band["upper"], color=colour, alpha=0.2, linewidth=0)
    ax.plot(x, band["mean"], color=colour, label=label)
