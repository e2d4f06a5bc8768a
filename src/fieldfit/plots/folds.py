"""Where a cross-validation's folds lie."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.geo.drawing import as_map, draw_places
from fieldfit.plots.maps import draw_outline
from fieldfit.plots.style import COLOURS, GREY, legend_label
from fieldfit.posterior.locations import Locations, fields_of, locate
from fieldfit.validation.crossing import Validation
from fieldfit.validation.folds import Plan, members

MOST_NUMBERS, MOST_IN_LEGEND, MOST_OUTLINES = 40, 15, 1_000
MARKERS = "os^D"
MOST_BUFFERS, FEW_BUFFERS = 20, 3  # of more than the most, a few show their size
ANGLES = np.linspace(0, 2 * np.pi, 90)


def fold_map(found: Validation, outline: Any, coords: Sequence[str] | None, ax: Axes) -> None:
    plan, results = found.plan, list(found.cohort.results.values())
    locations = plan.locations or locate(results, coords, found.cohort.table)
    if len(locations.names) == 1:
        _transect(ax, plan, locations)
    else:
        (_buffers if plan.buffer else _folds)(ax, plan, locations)
        if outline is not None:
            fields = [field.places for result in results for field in fields_of(result)]
            crs = next((each.crs for each in fields if each.crs), None)
            draw_outline(ax, outline, locations.names, locations.projection, crs)
        as_map(ax, locations.names, locations.projection.latitude if locations.projection else None)
    ax.set_title(plan.description)


def _buffers(ax: Axes, plan: Plan, locations: Locations) -> None:
    held = np.array([tests[0] for tests in plan.tests])
    ring = plan.radius * np.c_[np.cos(ANGLES), np.sin(ANGLES)]
    shown = held if len(held) <= MOST_BUFFERS else held[:: len(held) // FEW_BUFFERS + 1]
    rings = [locations.from_plane(centre + ring) for centre in locations.planar[shown]]
    discs = PolyCollection(rings, facecolor=(COLOURS[5], 0.06), edgecolor=COLOURS[5], linewidth=0.7)
    ax.add_collection(discs).set_gid("buffers")
    draw_places(ax, locations.given, GREY, size=0.7)
    size = float(np.clip(25 / np.sqrt(len(held)), 2.5, 4.5))
    ax.plot(
        *locations.given[held].T,
        "o",
        color=COLOURS[1],
        ms=size,
        mew=0,
        gid="held out",
        label="Held out",
    )
    some = f"{len(shown)} of {len(held):,} buffers" if len(shown) < len(held) else "Buffers"
    discs.set_label(some)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.3, handlelength=1)
    ax.autoscale_view()
    _number(ax, locations, shown, np.flatnonzero(np.isin(held, shown)) + 1)


def _number(ax: Axes, locations: Locations, rows: Array, numbers: Array) -> None:
    """Each takes the side of its point that is furthest from all else."""
    points = locations.planar[rows]
    sides, taken = np.c_[np.cos(ANGLES[::11]), np.sin(ANGLES[::11])], list(points)
    step = np.ptp(locations.planar, axis=0).max() / 22
    halo = [withStroke(linewidth=2, foreground="white")]
    for point, given, number in zip(points, locations.given[rows], numbers, strict=True):
        spots = point + step * sides
        room = np.linalg.norm(spots[:, None] - np.array(taken), axis=2)
        side = np.argmin(np.sum(1 / (room + 0.1 * step) ** 4, axis=1)) if step else 0
        taken.append(spots[side])
        ax.annotate(
            str(number),
            tuple(given),
            tuple(7 * sides[side]),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="x-small" if len(rows) > 12 else "medium",
            path_effects=halo,
            gid="number",
        )


def _folds(ax: Axes, plan: Plan, locations: Locations) -> None:
    """A colour and a marker for each fold. Spatial blocks are outlined, and numbered if few."""
    size = float(np.clip(50 / np.sqrt(len(locations.given)), 1, 5))
    styles = itertools.cycle(itertools.product(MARKERS, COLOURS[:-1]))
    for name, tests, (marker, colour) in zip(plan.names, plan.tests, styles, strict=False):
        look: dict[str, Any] = {"ms": size, "mew": 0, "rasterized": size < 2, "gid": "points"}
        ax.plot(*locations.given[tests].T, marker, color=colour, label=legend_label(name), **look)
    blocks = (
        members(plan.clusters) if plan.locations and plan.clusters.max() < MOST_OUTLINES else []
    )
    hulls = [shapely.multipoints(locations.given[rows]).convex_hull for rows in blocks]
    outlines = [shapely.get_coordinates(hull) for hull in hulls]
    ax.add_collection(LineCollection(outlines, colors=GREY, linewidths=0.6, gid="blocks"))
    if len(blocks) == len(plan.tests) <= MOST_NUMBERS:
        box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85}
        for name, tests in zip(plan.names, plan.tests, strict=True):
            x, y = locations.given[tests].mean(axis=0)
            ax.text(x, y, name, ha="center", va="center", size="small", bbox=box, gid="number")
    elif len(plan.tests) <= MOST_IN_LEGEND:
        ax.legend(title="Fold", loc="center left", bbox_to_anchor=(1, 0.5), markerscale=5 / size)


def _transect(ax: Axes, plan: Plan, locations: Locations) -> None:
    along = locations.given[np.concatenate(plan.tests), 0]
    numbers = np.repeat(np.arange(len(plan.tests)) + 1, list(map(len, plan.tests)))
    if plan.radius:
        ends = along - plan.radius, along + plan.radius
        ax.hlines(numbers, *ends, color=COLOURS[5], gid="buffers")
    ax.plot(along, numbers, "o", color=COLOURS[1], ms=3, mew=0, gid="held out")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=locations.names[0], ylabel="Fold")
