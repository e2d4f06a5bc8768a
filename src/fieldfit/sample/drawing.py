"""Maps of samples and partitions. They lie below `plots`, so that `ff.sample` can draw them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fieldfit.arrays import Array
from fieldfit.errors import counted
from fieldfit.geo.drawing import BLUE, as_map, draw_places, figure_of, keep_dollars, one_axes
from fieldfit.geo.points import given_points
from fieldfit.geo.positions import positions_of
from fieldfit.geo.projection import projection_for
from fieldfit.sample.inputs import checked_rows

_PALE = "0.78"
_PALETTE = (BLUE, "#D55E00", "#009E73")  # more would hide each part's pattern

Layer = tuple[str, Array, str]  # a label, the points and their colour


def sample_figure(coords: Any, chosen: Any, ax: Axes | None) -> Figure:
    points, names, latitude = _as_drawn(coords)
    given = np.asarray(chosen)
    is_labels = given.shape == (len(points),) and len(np.unique(given)) < len(points)
    title, layers = (_parts if is_labels and given.dtype.kind in "iu" else _sample)(points, given)
    ax = one_axes(ax)
    _draw(ax, layers)
    as_map(ax, names, latitude)
    if not names[1]:  # a transect
        ax.set(aspect="auto", yticks=[])
    ax.set_title(title, fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    keep_dollars(ax)
    return figure_of(ax)


def _as_drawn(coords: Any) -> tuple[Array, list[str], float | None]:
    """The points in their own units with east first, the axes' names, and any mean latitude."""
    points, names, crs = given_points(coords)
    if points.shape[1] == 1:
        return np.column_stack([points, np.zeros(len(points))]), ["position", ""], None
    if not names:
        return points, ["x", "y"], None
    where = positions_of(points, names, crs)
    projection = projection_for(where.points, where.names, where.crs)
    return where.points, where.names, projection.latitude if projection else None


def _sample(points: Array, given: Array) -> tuple[str, list[Layer]]:
    rows = checked_rows(given, len(points))
    layers = [("Other rows", np.delete(points, rows, 0), _PALE), ("Sample", points[rows], BLUE)]
    return f"{len(rows):,} of {counted(len(points), 'row')}", layers


def _parts(points: Array, labels: Array) -> tuple[str, list[Layer]]:
    """With more parts than colours, the first and the last stand for all."""
    parts = np.unique(labels)
    shown = parts if len(parts) <= len(_PALETTE) else parts[[0, -1]]
    layers = [("Other parts", points[~np.isin(labels, shown)], _PALE)]
    layers += [
        (f"Part {part}", points[labels == part], colour)
        for part, colour in zip(shown, _PALETTE, strict=False)
    ]
    return f"{counted(len(points), 'row')} in {counted(len(parts), 'part')}", layers


def _draw(ax: Axes, layers: list[Layer]) -> None:
    # Coloured marks share one size, that of a single layer with all their points.
    coloured = sum(len(points) for _, points, colour in layers if colour != _PALE)
    size, lines = float(np.clip(120 / coloured**0.5, 0.7, 5)), []
    for label, points, colour in layers:
        if len(points):
            draw_places(ax, points, colour, size=1.2)
            lines.append(ax.lines[-1])
            lines[-1].set(label=label, **{} if colour == _PALE else {"ms": size, "alpha": 1})
    legend = ax.legend(
        handles=lines, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )
    for mark in legend.get_lines():
        mark.set(markersize=5, alpha=1)
