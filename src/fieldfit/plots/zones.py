"""A curve with its cut-offs, and the map of the zones."""

import functools
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fieldfit.arrays import Array
from fieldfit.geo.drawing import MOST_VECTORS, as_map
from fieldfit.plots.maps import draw_outline
from fieldfit.plots.style import COLOURS, GREY, Panel, Target, chosen, draw_band, grid_of, percent
from fieldfit.posterior.description import scale_name
from fieldfit.zones.zoning import Zoning

MOST_SHAPES = 30_000  # beyond this, cells are dots


def zones_figure(
    zoning: Zoning, which: str | Sequence[str] | None, ax: Target, outline: Any
) -> Figure:
    plots: dict[str, Panel] = {
        "curve": functools.partial(_curve, zoning),
        "map": functools.partial(_zone_map, zoning, outline),
        "probability": functools.partial(_probability_map, zoning, outline),
    }
    usual = list(plots) if zoning.ground else ["curve"]
    return grid_of([plots[name] for name in chosen(which or usual, plots, "plot")], ax)


def _colours(zoning: Zoning) -> Array:
    """The zones are in order, so they follow one scale."""
    return np.asarray(mpl.colormaps["viridis"](np.linspace(0.15, 0.95, len(zoning.table))))


def _curve(zoning: Zoning, ax: Axes) -> None:
    x, cuts = zoning.curve.iloc[:, 0].to_numpy(), zoning.cuts
    edges = np.clip(np.r_[x[0], cuts["estimate"], x[-1]], x[0], x[-1])
    centred: dict[str, Any] = {
        "transform": ax.get_xaxis_transform(),
        "ha": "center",
        "va": "center",
    }
    zones = zip(edges[:-1], edges[1:], _colours(zoning), strict=True)
    for number, (low, high, colour) in enumerate(zones, 1):
        if high > low:
            ax.axvspan(low, high, 0.92, 1, color=colour, linewidth=0, gid="zone")
            ink = "white" if sum(colour[:3]) < 1.35 else "black"
            ax.text((low + high) / 2, 0.958, str(number), color=ink, **centred)
    for estimate, lower, upper in cuts[["estimate", "lower", "upper"]].to_numpy():
        ax.axvspan(lower, upper, 0, 0.92, color=GREY, alpha=0.22, linewidth=0, gid="reference")
        ax.axvline(estimate, 0, 0.92, color="black", linestyle=":", linewidth=1.2, gid="cut")
    draw_band(ax, x, zoning.curve.iloc[:, 1:], COLOURS[0])
    low, high = ax.get_ylim()
    ax.set(xlim=(x[0], x[-1]), ylim=(low, high + 0.1 * (high - low)), xlabel=zoning.covariate)
    ax.set_ylabel(scale_name(zoning.result, zoning.result.structure.predictors[0]))
    ax.set_title(f"Curve and cut-offs, with {percent(zoning.level)} intervals")


def _zone_map(zoning: Zoning, outline: Any, ax: Axes) -> None:
    colours = _colours(zoning)
    _cells(zoning, outline, ax).set(facecolor=colours[zoning.cells["zone"] - 1], edgecolor="face")
    keys = [Patch(color=colour, label=str(number)) for number, colour in enumerate(colours, 1)]
    ax.legend(handles=keys, title="Zone", loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set_title(f"Zones of {zoning.covariate}")


def _probability_map(zoning: Zoning, outline: Any, ax: Axes) -> None:
    cells = _cells(zoning, outline, ax)
    cells.set(array=zoning.cells["probability"], cmap="cividis", clim=(0, 1), edgecolor="face")
    ax.figure.colorbar(cells, ax=ax, label="Probability", shrink=0.8)
    ax.set_title("Probability of each cell's zone")


def _cells(zoning: Zoning, outline: Any, ax: Axes) -> Any:
    tiles, plane, names = zoning.on_ground("A map")
    look: dict[str, Any] = {
        "linewidths": 0.5,
        "gid": "cells",
        "rasterized": len(tiles.points) > MOST_VECTORS,
    }
    if len(tiles.points) > MOST_SHAPES:
        cells: Any = ax.scatter(*tiles.points.T, s=1, marker="s", **look)  # type: ignore[misc]
    else:
        hulls = shapely.convex_hull(tiles.shapes)
        corners, owner = shapely.get_coordinates(hulls, return_index=True)
        cells = PolyCollection(np.split(corners, np.flatnonzero(np.diff(owner)) + 1), **look)
        ax.add_collection(cells)
        ax.autoscale_view()
    if outline is not None:
        draw_outline(ax, outline, names, None, plane.crs)
    as_map(ax, names)
    return cells
