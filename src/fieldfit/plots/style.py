"""The look that all figures share."""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes

from fieldfit.arrays import Array

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"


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


def draw_band(ax: Axes, x: Array, band: Any, colour: str, label: str | None = None) -> None:
    ax.fill_between(x, band["lower"], band["upper"], color=colour, alpha=0.2, linewidth=0)
    ax.plot(x, band["mean"], color=colour, label=label)
