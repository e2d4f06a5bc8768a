"""The look that all figures share."""

import contextlib
import functools
import math
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpecBase

from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices, counted
from fieldfit.geo.drawing import BLUE, figure_of

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = (BLUE, "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
LEVEL = 0.95
MOST_POINTS = 2_000
PANEL_SIZE = (4.6, 3.6)  # inches
TITLE_WIDTH, LABEL_WIDTH, TICK_WIDTH = 44, 38, 28  # characters
# Those of these that are installed supply the letters that Matplotlib's own font lacks.
WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Arial Unicode MS",
)

Panel = Callable[[Axes], None]
Target = Axes | Sequence[Axes] | Array | None


def styled() -> Any:
    """A context in which a `$` in the user's column names stays a dollar sign."""
    return mpl.rc_context(
        {
            "text.parse_math": False,
            "font.family": list(dict.fromkeys([*mpl.rcParams["font.family"], *_wide_fonts()])),
            "date.converter": "concise",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "legend.frameon": False,
            "legend.fontsize": "small",
        }
    )


@functools.cache
def _wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in WIDE_FONTS if name in installed]


def shortened(name: object, width: int = TICK_WIDTH) -> str:
    """One printable line. A long name keeps both ends, as either may tell it from others."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def grid_of(panels: Sequence[Panel], ax: Target = None) -> Figure:
    """Draw the panels on a new figure, on an Axes each, or within the space of one Axes."""
    with styled():
        axes = _new_axes(len(panels)) if ax is None else _given_axes(ax, len(panels))
        figure = figure_of(axes[0])
        try:
            for panel, each in zip(panels, axes, strict=False):
                with _keeping_shared_views(each):
                    panel(each)
                _fit_text(each)
        except BaseException:
            if ax is None:
                plt.close(figure)
            raise
    return figure


@contextlib.contextmanager
def _keeping_shared_views(ax: Axes) -> Iterator[None]:
    """A panel that sets its limits must not clip the others with which it shares an axis."""
    views = {
        axis: tuple(axis.get_view_interval())
        for axis, shared in ((ax.xaxis, ax.get_shared_x_axes()), (ax.yaxis, ax.get_shared_y_axes()))
        if any(other is not ax and other.has_data() for other in shared.get_siblings(ax))
    }
    yield
    for axis, before in views.items():
        ends = np.r_[before, axis.get_view_interval()]
        (ax.set_xbound if axis is ax.xaxis else ax.set_ybound)(ends.min(), ends.max())


def note_left_out(figure: Figure, panels: int, remedy: str) -> None:
    if panels > 0:
        note = f"Left out: {counted(panels, 'panel')}. {remedy}"
        figure.supxlabel(note, color=GREY, fontsize="medium")


def chosen(given: object, known: Collection[str], noun: str) -> list[str]:
    """One name or several, each once."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = list(map(str, several))
    for name in names or [""]:
        if name not in known:
            raise InputError(f"There is no {noun} {name!r}. {choices(name, known)}")
    return list(dict.fromkeys(names))


def _fit_text(ax: Axes) -> None:
    """Wrap long names. Only text with a `$` stays literal, so that users can add mathematics."""
    widths = {ax.title: TITLE_WIDTH, ax.xaxis.label: TITLE_WIDTH, ax.yaxis.label: LABEL_WIDTH}
    for text, width in widths.items():
        whole = text.get_text()
        if len(whole) > width:  # a count such as (500 of 9,000 rows) is kept in one piece
            whole = re.sub(r" (?=\([\d,]+ [^()]*\)$)", "\n", whole)
        lines = (shortened(line, 2 * width - 10) for line in whole.split("\n"))
        text.set_text("\n".join(textwrap.fill(line, width) for line in lines))
    ticks = [tick.label1 for axis in (ax.xaxis, ax.yaxis) for tick in axis.majorTicks]
    for text in (*widths, *ticks):
        text.set_parse_math("$" not in text.get_text())


def _shape(count: int) -> tuple[int, int]:
    columns = 2 if count == 4 else min(count, 3)
    return math.ceil(count / columns), columns


def _new_axes(count: int) -> list[Axes]:
    rows, columns = _shape(count)
    width, height = np.multiply(PANEL_SIZE, 1.25 if count <= 2 else 1)
    figure = plt.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def _given_axes(ax: Target, count: int) -> list[Axes]:
    axes = list(np.ravel(np.asarray(ax, dtype=object)))
    if not axes or not all(isinstance(each, Axes) for each in axes):
        raise InputError("ax= must be a Matplotlib Axes, or a list or array of them.")
    if len(axes) >= count:
        return axes
    if len(axes) > 1:
        raise InputError(
            f"This plot has {count} panels, but ax= holds {len(axes)} Axes. "
            "Give an Axes for each panel, or a single one to be divided."
        )
    return _divide(axes[0], count)


def _divide(ax: Axes, count: int) -> list[Axes]:
    """New Axes that take the place of this one."""
    shape, place = _shape(count), ax.get_subplotspec()
    # Without a layout engine, nothing else makes room for the labels between the panels.
    gaps: dict[str, Any] = (
        {} if figure_of(ax).get_layout_engine() else {"wspace": 0.5, "hspace": 0.6}
    )
    grid: GridSpecBase
    if place:
        grid = place.subgridspec(*shape, **gaps)
    else:
        box = ax.get_position()
        grid = ax.figure.add_gridspec(
            *shape, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1, **gaps
        )
    ax.set_visible(False)
    return [ax.figure.add_subplot(grid[number]) for number in range(count)]


def draw_band(
    ax: Axes, x: Array, band: Any, colour: str, label: str | None = None, interval: bool = True
) -> None:
    if interval:
        lower, upper = band["lower"], band["upper"]
        ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0, gid="interval")
    ax.plot(x, band["mean"], color=colour, label=label, gid="mean")


def draw_reference(ax: Axes, x: Any, lower: Any, upper: Any, label: str | None = None) -> None:
    """A band that shows what chance alone would give."""
    ax.fill_between(
        x, lower, upper, color=GREY, alpha=0.22, linewidth=0, gid="reference", label=label
    )


def legend_label(name: object, width: int = TICK_WIDTH) -> str:
    """Matplotlib hides a label that starts with an underscore."""
    text = shortened(name, width)
    return f" {text}" if text.startswith("_") else text


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def of_rows(shown: int, total: int) -> str:
    """The end of a title, for a panel that may show only some rows."""
    return f" ({shown:,} of {total:,} rows)" if shown < total else ""


def draw_points(ax: Axes, x: Array, y: Array, side: Array, markers: str, **style: Any) -> None:
    """Censored rows are hollow triangles at their limit, which point to where the value lies."""
    ax.plot(x[side == 0], y[side == 0], markers[1], gid="points", **style)
    for sign, label in ((-1, "Below the limit"), (1, "Above the limit")):
        if (own := side == sign).any():
            style |= {"ms": 4, "mfc": "none", "mew": 0.7, "label": style.get("label") and label}
            ax.plot(x[own], y[own], markers[1 + sign], gid="censored", **style)
