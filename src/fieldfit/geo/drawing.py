"""Maps of meshes and points. They lie below `plots`, so that a mesh can draw itself."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from fieldfit.arrays import Array, distinct, row_keys
from fieldfit.errors import InputError, counted
from fieldfit.geo.arguments import finite_points
from fieldfit.geo.projection import projection_for

BLUE = "#0072B2"
MOST_VECTORS = 5_000  # more marks than this would bloat a PDF or SVG, and become pixels in it


def as_map(ax: Axes, names: Sequence[str], latitude: float | None = None) -> None:
    """Equal lengths on both axes. For a map in degrees, give the latitude of its middle."""
    ax.set_aspect(1 if latitude is None else 1 / math.cos(math.radians(latitude)))
    ax.set(xlabel=names[0], ylabel=names[1])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(_FewTicks())
    ax.ticklabel_format(style="plain", useOffset=False)


class _FewTicks(MaxNLocator):
    """As many as the axis has room for, since coordinates are long and a map may be narrow."""

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        fewest = 2 if isinstance(self.axis, YAxis) else 1  # labels stack closer than they line up
        room = int(np.clip(self.axis.get_tick_space() // 1.6, fewest, 4))
        self.set_params(nbins=room, min_n_ticks=min(room, 2), steps=[1, 2, 2.5, 5, 10])
        return super().__call__()


def one_axes(ax: Axes | None) -> Axes:
    if ax is None:
        return plt.figure(layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise InputError("ax= must be one Matplotlib Axes.")
    return ax


def keep_dollars(ax: Axes) -> None:
    """A column's name on an axis is text, and not a formula."""
    for label in (ax.xaxis.label, ax.yaxis.label):
        label.set_parse_math("$" not in label.get_text())


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # the second step leaves a subfigure


def draw_edges(ax: Axes, vertices: Array, triangles: Array, colour: ColorType = "0.55") -> None:
    width = float(np.clip(20 / math.sqrt(len(vertices)), 0.1, 0.6))
    edges, nodes = ax.triplot(*vertices.T, triangles, color=colour, linewidth=width)
    edges.set(gid="mesh", label="Mesh", rasterized=len(triangles) > MOST_VECTORS)
    nodes.remove()


def draw_places(ax: Axes, points: Array, colour: str = BLUE, size: float = 1.0) -> None:
    """Each place once. The more there are, the smaller and fainter, so that what is below shows."""
    points = points[distinct(row_keys(*points.T))[1]]
    spacing = 45 / math.sqrt(max(len(points), 1))
    ax.plot(
        *points.T,
        "o",
        color=colour,
        markersize=size * float(np.clip(spacing, 0.5, 4)),
        markeredgewidth=0,
        alpha=float(np.clip(2 * spacing, 0.25, 1)),
        gid="points",
        label="Data",
        rasterized=len(points) > MOST_VECTORS,
    )


def mesh_size(vertices: Array, triangles: Array) -> str:
    return f"{counted(len(vertices), 'node')}, {counted(len(triangles), 'triangle')}"


def mesh_figure(vertices: Array, triangles: Array, points: Any, ax: Axes | None) -> Figure:
    """A frame of points names the axes, and by those names may show them to be degrees."""
    names = [str(name) for name in getattr(points, "columns", ("x", "y"))]
    places = None if points is None else finite_points(points, "`points`")
    projection = None if places is None else projection_for(places, names, None)
    order = slice(None, None, -1 if projection and projection.latitude_first else 1)
    ax = one_axes(ax)
    draw_edges(ax, vertices[:, order], triangles)
    if places is not None:
        draw_places(ax, places[:, order])
    as_map(ax, names[order], projection.latitude if projection else None)
    ax.set_title(mesh_size(vertices, triangles))
    keep_dollars(ax)
    return figure_of(ax)
