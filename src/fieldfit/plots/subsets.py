"""Where a subsemble's subsets lie, and what each of them estimates."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldfit.errors import InputError
from fieldfit.geo.drawing import as_map
from fieldfit.geo.positions import positions
from fieldfit.geo.projection import projection_for
from fieldfit.plots.marginals import MOST_DENSITIES
from fieldfit.plots.style import COLOURS, GREY, Panel, Target, chosen, grid_of
from fieldfit.subsets.ensemble import Ensemble
from fieldfit.subsets.estimates import Scale

MOST_MAPPED = 10  # subsets. Only the first is in colour, as more would hide how even each is.
Z = 1.96


def subsets_figure(
    ensemble: Ensemble, summary: pd.DataFrame, which: str | Sequence[str] | None, ax: Target
) -> Figure:
    """`which` may also name parameters."""
    free = list(summary.index[summary["upper"] > summary["lower"]])
    each: dict[str, list[Panel]] = {
        name: [functools.partial(_estimates, ensemble, summary.loc[name])] for name in free
    }
    plots: dict[str, list[Panel]] = {
        "samples": [functools.partial(_samples, ensemble)],
        "estimates": [each[name][0] for name in free[: MOST_DENSITIES - 1]],
        **each,
    }
    has_map = next(iter(ensemble.subsets.values())).places.shape[1] == 2
    names = chosen(which or ["samples"] * has_map + ["estimates"], plots, "plot")
    if "samples" in names and not has_map:
        raise InputError("A map needs two coordinates. Give subsemble their names as coords=.")
    return grid_of([panel for name in names for panel in plots[name]], ax)


def _samples(ensemble: Ensemble, ax: Axes) -> None:
    numbers = sorted(ensemble.subsets)[:MOST_MAPPED]
    frames = [ensemble.subsets[number].places for number in numbers]
    where = positions(pd.concat(frames), list(frames[0]))
    assert where
    size = float(np.clip(60 / np.sqrt(len(frames[0])), 1.5, 4))
    first, others = np.split(where.points, [len(frames[0])])
    ax.plot(*first.T, "o", color=COLOURS[0], ms=size, mew=0, label=str(numbers[0]), gid="points")
    ax.plot(*others.T, "o", color="0.7", ms=size / 2, mew=0, zorder=1, label="Others")
    ax.legend(title="Subset", loc="center left", bbox_to_anchor=(1, 0.5), markerscale=5 / size)
    projection = projection_for(where.points, where.names, where.crs)
    as_map(ax, where.names, projection.latitude if projection else None)
    is_thinned = len(frames[0]) < 0.9 * ensemble.sizes[numbers[0] - 1]
    ax.set_title("Some rows of the subsets" if is_thinned else "The subsets")


def _estimates(ensemble: Ensemble, combined: pd.Series, ax: Axes) -> None:
    own = ensemble.estimates.xs(combined.name, level="name")
    scale, reach = Scale(*own.iloc[0][["least", "most"]]), Z * np.sqrt(own["variance"])
    lower, middle, upper = (scale.back((own["centre"] + k * reach).to_numpy()) for k in (-1, 0, 1))
    ends = combined["lower"], combined["upper"]
    ax.axhspan(*ends, color=GREY, alpha=0.22, lw=0, gid="combined", label="Combined, 95%")
    ax.axhline(combined["median"], color="black", linewidth=0.8)
    ax.vlines(own.index, lower, upper, color=COLOURS[5], gid="interval")
    ax.plot(own.index, middle, "o", color=COLOURS[0], ms=4, gid="mean", label="Subset, 95%")
    if scale == Scale(0.0) and upper.max() > 20 * lower.min():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.margins(y=0.2)
    ax.set(title=str(combined.name), xlabel="Subset", ylabel="Estimate")
    ax.legend(loc="upper center", ncols=2, borderaxespad=0)
