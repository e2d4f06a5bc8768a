"""Where the surveys went, how each channel is spread, and the response against each channel."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fieldfit.alignment.joining import Alignment
from fieldfit.arrays import Array
from fieldfit.errors import InputError, choices
from fieldfit.formula.table import label
from fieldfit.plots.lattice import location_panels
from fieldfit.plots.style import (
    COLOURS,
    GREY,
    MOST_POINTS,
    Panel,
    Target,
    chosen,
    grid_of,
    legend_label,
    note_left_out,
    shortened,
)

MOST_PANELS = 12  # of one plot
MOST_LABELS = 12
MOST_SMOOTHED = 10_000
SPAN, STEPS = 0.35, 50  # the share of the points that the smoother uses at each of its steps


class Means(NamedTuple):
    """A channel's values in the cells, at one level or at all."""

    channel: str
    level: str | None
    values: Array


def alignment_figure(
    alignment: Alignment, which: str | Sequence[str] | None, ax: Target, response: str | None
) -> Figure:
    channels = _channels(alignment)
    repeated = (name for name, own in channels.items() if own[0].level is not None)
    name = next(repeated, next(iter(channels))) if response is None else response
    if name not in channels:
        raise InputError(f"There is no channel {name!r}. {choices(str(name), channels)}")
    others = [own for other, own in channels.items() if other != name]
    plots: dict[str, list[Panel]] = {
        "locations": location_panels(alignment),
        "distributions": [functools.partial(_boxes, own) for own in _comparable(channels)],
        "response": [functools.partial(_scatter, channels[name], own) for own in others],
    }
    has_response = response or len({survey.channels[0] for survey, _ in alignment.filled()}) > 1
    usual = list(plots) if has_response else ["locations", "distributions"]
    names = chosen(usual if which is None else which, plots, "plot")
    if "response" in names and not others:
        raise InputError(f"Cannot plot 'response': there is no channel besides '{name}'.")
    figure = grid_of([panel for each in names for panel in plots[each][:MOST_PANELS]], ax)
    if ax is None:
        left = sum(len(plots[each][MOST_PANELS:]) for each in names)
        note_left_out(figure, left, "Align fewer channels= to see them.")
    return figure


def _channels(alignment: Alignment) -> dict[str, list[Means]]:
    found: dict[str, list[Means]] = {}
    for survey, averages in alignment.filled():
        level = None if survey.level is None else label(alignment.surveys.levels[survey.level])
        for channel, values in zip(survey.channels, averages.means.T, strict=True):
            if not np.isnan(values).all():
                found.setdefault(channel, []).append(Means(channel, level, values))
    return found


def _comparable(channels: dict[str, list[Means]]) -> list[list[Means]]:
    """A repeated channel has a panel of its own. Others share one if their scales are alike."""
    panels: list[list[Means]] = []
    for own in channels.values():
        if panels and _alike(panels[-1][-1], own[0]):
            panels[-1].extend(own)
        else:
            panels.append(list(own))
    return panels


def _alike(first: Means, second: Means) -> bool:
    low, high = np.nanquantile([first.values, second.values], [0.01, 0.99], axis=1)
    is_single = first.level is None and second.level is None
    return is_single and bool(high.max() - low.min() < 4 * min(high - low))


def _boxes(boxes: list[Means], ax: Axes) -> None:
    by_level = boxes[0].level is not None
    drawn = ax.boxplot(
        [each.values[~np.isnan(each.values)] for each in boxes],
        widths=0.55,
        patch_artist=True,
        medianprops={"color": "black", "gid": "median"},
        flierprops={"marker": ".", "markersize": 3, "markeredgecolor": GREY},
    )
    for box, colour in zip(drawn["boxes"], itertools.cycle(COLOURS if by_level else [GREY])):
        box.set_facecolor((colour, 0.5))
    step = -(-len(boxes) // MOST_LABELS)
    names = [shortened(each.level or each.channel) for each in boxes[::step]]
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 32 else {}
    ax.set_xticks(range(1, len(boxes) + 1, step), names, minor=False, **slant)
    title = f"{boxes[0].channel} by survey" if by_level else ", ".join(names)
    ax.set(title=title, ylabel="Cell mean")


def _scatter(response: list[Means], channel: list[Means], ax: Axes) -> None:
    pairs = [
        (x, y)
        for y, x in itertools.product(response, channel)
        if None in (x.level, y.level) or x.level == y.level
    ]
    for (first, second), colour in zip(pairs, itertools.cycle(COLOURS)):
        both = ~np.isnan(first.values + second.values)
        x, y = first.values[both], second.values[both]
        shown = _some(len(x), 2 * MOST_POINTS // len(pairs))
        size = float(np.clip(120 / np.sqrt(len(shown) * len(pairs) + 1), 2, 4))
        ax.plot(x[shown], y[shown], "o", color=colour, ms=size, alpha=0.3, mew=0, gid="points")
        name = legend_label(second.level or first.level or "Smoother")
        ax.plot(*smoother(x, y), color=colour, linewidth=2, label=name, gid="smoother", zorder=3)
    across, up = channel[0].channel, response[0].channel
    ax.set(title=f"{up} against {across}", xlabel=across, ylabel=up)
    if 1 < len(pairs) <= len(COLOURS):
        ax.margins(y=0.15)
        ax.legend(loc="upper right", ncols=2, fontsize="x-small", columnspacing=1, borderaxespad=0)


def _some(count: int, most: int) -> Array:
    return np.random.default_rng(0).permutation(count)[:most]


def smoother(x: Array, y: Array) -> tuple[Array, Array]:
    """Cleveland's local linear fit with tricube weights, without its robustness steps."""
    if len(np.unique(x)) < 5:
        return x[:0], y[:0]
    x, y = np.array([x, y])[:, _some(len(x), MOST_SMOOTHED)]
    grid = np.linspace(np.quantile(x, 0.01), np.quantile(x, 0.99), STEPS)
    offsets = x - grid[:, None]
    reach = np.quantile(np.abs(offsets), max(SPAN, 5 / len(x)), axis=1, keepdims=True)
    weights = np.maximum(1 - np.abs(offsets / (1.01 * reach + 1e-9 * np.ptp(x))) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * offsets).sum(axis=1)
    offsets -= centre[:, None]
    slope = (weights * offsets) @ y / ((weights * offsets**2).sum(axis=1) + 1e-12 * x.var())
    return grid, weights @ y - slope * centre
