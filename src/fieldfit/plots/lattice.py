"""Maps of the surveys' positions on the lattice that joins them."""

import functools
import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from fieldfit.alignment import columns
from fieldfit.alignment.joining import Alignment
from fieldfit.alignment.wording import survey_name
from fieldfit.arrays import Array
from fieldfit.errors import counted
from fieldfit.geo.drawing import MOST_VECTORS, as_map, draw_places
from fieldfit.plots.style import COLOURS, Panel, legend_label

MOST_SHOWN = 10_000  # positions in one panel
MOST_OUTLINED = 40_000  # cells; beyond that their sides would merge
CLOSE_UP = 2_500  # positions


def location_panels(alignment: Alignment) -> list[Panel]:
    """A close-up follows if the whole field cannot show every position."""
    total = sum(len(survey.points) for survey, _ in alignment.filled())
    if total <= MOST_SHOWN:
        return [functools.partial(_whole, alignment, total, None)]
    centres = alignment.lattice.centres(alignment.cells)
    middle = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
    steps = np.clip(np.sqrt(CLOSE_UP * len(centres) / total) // 2, 1, 10)
    window = middle + alignment.lattice.size * (steps + 0.5) * np.array([[-1], [1]])
    return [
        functools.partial(_whole, alignment, total, window),
        functools.partial(_close_up, alignment, window),
    ]


def _whole(alignment: Alignment, total: int, window: Array | None, ax: Axes) -> None:
    _draw(alignment, [survey.points for survey, _ in alignment.filled()], ax)
    _draw_cells(alignment, alignment.lattice.centres(alignment.cells), ax)
    shown = "" if window is None else "some of "
    ax.set_title(f"{counted(len(alignment.cells), 'cell')}, {shown}{counted(total, 'position')}")
    if window is None:
        _legend(alignment, ax)
    else:
        (west, south), (width, height) = window[0], window[1] - window[0]
        ax.add_patch(Rectangle((west, south), width, height, fill=False, lw=1.2, zorder=4))


def _close_up(alignment: Alignment, window: Array, ax: Axes) -> None:
    def inside(points: Array) -> Array:
        return np.asarray(points[((points >= window[0]) & (points <= window[1])).all(axis=1)])

    _draw(alignment, [inside(survey.points) for survey, _ in alignment.filled()], ax)
    centres = inside(alignment.lattice.centres(alignment.cells))
    _draw_cells(alignment, centres, ax)
    ax.plot(*centres.T, "k+", markersize=np.clip(30 / np.sqrt(len(centres)), 2, 7), gid="centres")
    ax.set_title("Close-up, with the cells' centres")
    _legend(alignment, ax)


def _draw(alignment: Alignment, surveys: list[Array], ax: Axes) -> None:
    """A survey's positions are in random order, so its first ones are a fair sample."""
    share = min(MOST_SHOWN / max(sum(map(len, surveys)), 1), 1)
    for points, colour in zip(surveys, itertools.cycle(COLOURS)):
        draw_places(ax, points[: max(int(share * len(points)), 100)], colour, size=1.3)
    as_map(ax, columns.PLANE)


def _draw_cells(alignment: Alignment, centres: Array, ax: Axes) -> None:
    if len(centres) > MOST_OUTLINED:
        return
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1], [np.nan, np.nan]]) / 2
    sides = (centres[:, None] + alignment.lattice.size * square).reshape(-1, 2)
    width = float(np.clip(12 / np.sqrt(len(centres)), 0.1, 0.7))
    many = len(centres) > MOST_VECTORS
    ax.plot(*sides.T, color="0.45", linewidth=width, gid="lattice", zorder=1, rasterized=many)


def _legend(alignment: Alignment, ax: Axes) -> None:
    names = [legend_label(survey_name(alignment, survey)) for survey, _ in alignment.filled()]
    if 1 < len(names) <= len(COLOURS):
        marks = [Line2D([], [], ls="", marker="o", ms=4, color=c) for c in COLOURS[: len(names)]]
        style: dict[str, Any] = {"fontsize": "x-small", "handletextpad": 0, "borderaxespad": 0}
        ax.legend(marks, names, loc="upper left", bbox_to_anchor=(1, 1), **style)
