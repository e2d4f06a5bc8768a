"""The look that all figures share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.errors import InputError

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
LEVEL = 0.95
MOST_POINTS = 2_000

Panel = Callable[[Axes], None]
Target = Axes | Sequence[Axes] | Array | None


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


def grid_of(panels: Sequence[Panel], ax: Target = None) -> Figure:
    """Draw the panels on a new figure, on an Axes each, or within the space of one Axes."""
    with styled():
        axes = _new_axes(len(panels)) if ax is None else _given_axes(ax, len(panels))
        for panel, each in zip(panels, axes, strict=False):
            panel(each)
            # These may be older than the style, if the Axes is the user's.
            for text in (each.title, each.xaxis.label, each.yaxis.label, *each.texts):
                text.set_parse_math(False)
    figure = axes[0].figure.figure  # the second step leaves a subfigure
    assert isinstance(figure, Figure)
    return figure


def _shape(count: int) -> tuple[int, int]:
    columns = 2 if count == 4 else min(count, 3)
    return math.ceil(count / columns), columns


def _new_axes(count: int) -> list[Axes]:
    rows, columns = _shape(count)
    figure = plt.figure(figsize=(4.6 * columns, 3.6 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def _given_axes(ax: Target, count: int) -> list[Axes]:
    axes = list(np.ravel(np.asarray(ax, dtype=object)))
    if not axes or not all(isinstance(each, Axes) for each in axes):
        raise InputError("ax must be a Matplotlib Axes, or a list or array of them.")
    if len(axes) >= count:
        return axes
    if len(axes) > 1:
        raise InputError(
            f"This plot has {count} panels, but ax holds {len(axes)} Axes. "
            "Give an Axes for each panel, or a single one to be divided."
        )
    return _divide(axes[0], count)


def _divide(ax: Axes, count: int) -> list[Axes]:
    """New Axes that take the place of this one."""
    shape, place = _shape(count), ax.get_subplotspec()
    if place:
        grid = place.subgridspec(*shape, wspace=None, hspace=None)
    else:
        box = ax.get_position()
        grid = ax.figure.add_gridspec(*shape, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)
    ax.set_visible(False)
    return [ax.figure.add_subplot(grid[number]) for number in range(count)]


def as_map(ax: Axes, names: Sequence[str], latitude: float | None = None) -> None:
    """Equal lengths on both axes. For a map in degrees, give the latitude of its middle."""
    ax.set_aspect(1 if latitude is None else 1 / math.cos(math.radians(latitude)))
    ax.set(xlabel=names[0], ylabel=names[1])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(3))
    ax.ticklabel_format(style="plain", useOffset=False)


def draw_band(ax: Axes, x: Array, band: Any, colour: str, label: str | None = None) -> None:
    ax.fill_between(x, band["lower"], band["upper"], color=colour, alpha=0.2, linewidth=0)
    ax.plot(x, band["mean"], color=colour, label=label)
