"""Plots as images inside the page. Each panel is one, so that they can stack on a narrow screen."""

import base64
import functools
import io
import warnings
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fieldfit.engines.base import Report
from fieldfit.errors import counted
from fieldfit.plots.catalogue import PLOTS
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.rows import mean_is_predictor
from fieldfit.plots.style import PANEL_SIZE, Panel, grid_of, styled
from fieldfit.posterior.result import Result
from fieldfit.report.captions import SECTIONS, Caption
from fieldfit.report.failures import attempt

MOST_PANELS = 12  # of one plot
MOST_TRACES = 6
MOST_VERTICES = 900  # a line or a cloud of more is smaller as pixels
DPI = 130  # of those pixels
# Text stays text, so that the browser's fonts supply any script. The salt makes the ids repeatable.
SVG = {"svg.fonttype": "none", "svg.hashsalt": "fieldfit"}


class Image(NamedTuple):
    source: str
    alt: str


class Plot(NamedTuple):
    name: str
    caption: Caption
    images: list[Image]
    gaps: list[str]


def sections(result: Result, report: Report) -> dict[str, list[Plot]]:
    request, found = Request(result, priors=True), {heading: list[Plot]() for heading in SECTIONS}
    wanted = [
        (heading, name, caption)
        for heading, captions in SECTIONS.items()
        for name, caption in captions.items()
        if not (name == "predictor" and mean_is_predictor(result))  # "fitted" shows the same
    ]
    with style.context(["default", SVG]):  # the user's own style may be dark, or need LaTeX
        for done, (heading, name, caption) in enumerate(wanted, 1):
            plot = _plot(request, name, caption)
            found[heading] += [plot] if plot.images or plot.gaps else []
            report("Drawing plots", done, len(wanted))
    return found


def _plot(request: Request, name: str, caption: Caption) -> Plot:
    gaps: list[str] = []
    panels = attempt(functools.partial(_panels, request, name), caption.heading, gaps) or []
    most = MOST_TRACES if name == "traces" else MOST_PANELS
    images = [
        attempt(functools.partial(_image, panel, caption.heading), caption.heading, gaps)
        for panel in panels[:most]
    ]
    if len(panels) > most:
        rest = counted(len(panels) - most, "more panel")
        gaps.append(f"Not shown: {rest}. Choose among them with fit.plot('{name}', term=...).")
    return Plot(name, caption, [image for image in images if image], gaps)


def _panels(request: Request, name: str) -> list[Panel]:
    try:
        panels = PLOTS[name].panels(request)
        # Without their priors, many coefficients share a panel.
        is_crowded = name == "coefficients" and len(panels) > MOST_PANELS
        return PLOTS[name].panels(Request(request.result)) if is_crowded else panels
    except NotApplicable:
        return []


def _image(panel: Panel, heading: str) -> Image:
    figure = Figure(figsize=PANEL_SIZE, layout="constrained")  # which pyplot never hears of
    with styled(), warnings.catch_warnings():
        ax, file = figure.add_subplot(), io.BytesIO()
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        grid_of([panel], ax)
        for line in ax.lines:
            line.set_rasterized(len(np.ravel(line.get_xdata())) > MOST_VERTICES)
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=DPI, metadata=unsigned)
    source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return Image(source, _alt(ax, heading))


def _alt(ax: Axes, heading: str) -> str:
    text = f"{heading}: {ax.get_title()}. Across: {ax.get_xlabel()}."
    return " ".join((f"{text} Up: {ax.get_ylabel()}." if ax.get_ylabel() else text).split())
