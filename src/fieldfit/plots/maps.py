"""Terms in two covariates, as images of their mean and sd, and the meshes under fields."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.syntax import as_written
from fieldfit.geo.cells import DEGREES, USUAL_NAMES
from fieldfit.geo.drawing import as_map, draw_edges, draw_places, mesh_size
from fieldfit.geo.polylines import polylines
from fieldfit.geo.projection import Projection, crs_of
from fieldfit.io.frames import frame_crs
from fieldfit.model.structure import Placed
from fieldfit.plots.effects import curve_panels, effect_label, levels_of, scale_label, smooth_axes
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import LABEL_WIDTH, Panel, shortened
from fieldfit.posterior import terms
from fieldfit.posterior.locations import locate
from fieldfit.posterior.rasters import Raster, field_rasters, surface_rasters
from fieldfit.terms.margins import Numeric
from fieldfit.terms.matern import Nodes

LEVELS_AT_ONCE = 12  # which share their colour scales
LEVELS_IN_A_ROW = 3
MOST_PLACES = 5_000  # more would hide the image
CLIPPED = 0.01  # the share of pixels beyond the colours, so that a wild rim does not set them
WIDE = 1.7  # a map of this shape has more room for its colour bar below than beside it


class Frame(NamedTuple):
    """How a term's two covariates lie on the page."""

    names: list[str]  # in the term's order
    is_map: bool
    projection: Projection | None = None
    crs: str | None = None
    dated: Sequence[bool] = (False, False)

    @property
    def order(self) -> slice:
        """Puts a longitude first."""
        return slice(None, None, -1 if self.projection and self.projection.latitude_first else 1)


def field(request: Request) -> list[Panel]:
    result, panels = request.result, list[Panel]()
    if not (found := terms.fields(result)):
        raise NotApplicable("the model has no matern() or gp() term")
    for scales in (each for each in found.values() if request.wants_term(each[0])):
        if len(terms.places_of(scales[0]).coordinates) == 1:
            table = functools.partial(terms.field_effect, result, scales, request.level, None)
            panels += curve_panels(request, scales[0], table)
        else:
            rasters = functools.partial(field_rasters, result, scales)
            panels += _images(request, scales[0], _field_frame(scales[0]), rasters, ("mean", "sd"))
    return panels


def surfaces(request: Request, quantities: Sequence[str] = ("mean", "sd")) -> list[Panel]:
    result, panels = request.result, list[Panel]()
    found = [placed for placed in result.structure.placed() if smooth_axes(placed.term) == 2]
    if not found:
        raise NotApplicable("the model has no te() term")
    for placed in filter(request.wants_term, found):
        rasters = functools.partial(surface_rasters, result, placed)
        panels += _images(request, placed, _surface_frame(request, placed), rasters, quantities)
    return panels


def meshes(request: Request) -> list[Panel]:
    scales = [placed for own in terms.fields(request.result).values() for placed in own]
    found = [placed for placed in scales if isinstance(terms.places_of(placed), Nodes)]
    if not found:
        raise NotApplicable("the model has no matern() term, and so no mesh")
    return [functools.partial(_mesh, request, each) for each in filter(request.wants_term, found)]


def _field_frame(placed: Placed) -> Frame:
    places = terms.places_of(placed)
    return Frame(places.coordinates, True, places.projection, places.crs)


def _surface_frame(request: Request, placed: Placed) -> Frame:
    """Covariates count as coordinates by their names, or by having spans of like size."""
    axes = [margin for margin in placed.term.margins[-2:] if isinstance(margin, Numeric)]
    names, dated = [as_written(m.expression) for m in axes], [m.dated for m in axes]
    if any(dated):
        return Frame(names, False, dated=dated)
    try:
        projection = locate([request.result], names).projection
    except InputError:  # they are expressions or latent, and not columns
        return Frame(names, False)
    named = any({name.lower() for name in names} == set(pair) for pair in USUAL_NAMES)
    named |= set(names) == set(request.coords or ())
    alike = 1 / 4 < (axes[0].high - axes[0].low) / (axes[1].high - axes[1].low) < 4
    crs = crs_of(names, frame_crs(request.result.table.frame))
    return Frame(names, bool(projection) or named or alike, projection, crs)


def _images(
    request: Request,
    placed: Placed,
    frame: Frame,
    rasters: Callable[[range], list[Raster]],
    quantities: Sequence[str],
) -> Iterator[Panel]:
    """A row of means, and under it the sds of the same levels of `by`."""
    copies, once = range(len(levels_of(placed.term))), functools.cache(rasters)
    for first in copies[::LEVELS_IN_A_ROW]:
        start = first - first % LEVELS_AT_ONCE
        together = functools.partial(once, copies[start : start + LEVELS_AT_ONCE])
        for quantity in quantities:
            for copy in copies[first : first + LEVELS_IN_A_ROW]:
                yield functools.partial(_image, request, placed, frame, together, copy, quantity)


def _image(
    request: Request,
    placed: Placed,
    frame: Frame,
    together: Callable[[], list[Raster]],
    copy: int,
    quantity: str,
    ax: Axes,
) -> None:
    raster = together()[copy % LEVELS_AT_ONCE]
    raster = raster.swapped() if frame.order.step < 0 else raster
    (left, bottom), (right, top) = raster.low, raster.high
    colours, beyond = _colours(together(), quantity)
    image = ax.imshow(
        getattr(raster, quantity).T,
        origin="lower",
        extent=(left, right, bottom, top),
        aspect="auto",
        interpolation="bilinear",
        interpolation_stage="data",
        gid=quantity,
        **colours,
    )
    title = f"{placed.term.label} {levels_of(placed.term)[copy]}".strip()
    label = effect_label(request.result, placed) if quantity == "mean" else "Posterior sd"
    is_wide = frame.is_map and right - left > WIDE * (top - bottom)
    side: dict[str, Any] = {"location": "bottom", "aspect": 28} if is_wide else {}
    label = shortened(label, LABEL_WIDTH)
    bar = ax.figure.colorbar(image, ax=ax, label=label, extend=beyond, shrink=0.9, **side)
    bar.locator = MaxNLocator(5, steps=[1, 2, 5, 10])
    ax.set(title=title if quantity == "mean" else f"Sd of {title}", facecolor="0.88")
    if request.mesh and isinstance(placed.term.margins[-1], Nodes):
        draw_edges(ax, *_mesh_arrays(placed, frame), colour=("black", 0.3))
    if len(np.unique(raster.points @ [1, 1j])) <= MOST_PLACES:
        draw_places(ax, raster.points, "black", size=0.7)
    _finish(ax, request, frame)
    ax.set(xlim=(left, right), ylim=(bottom, top))


def _colours(rasters: list[Raster], quantity: str) -> tuple[dict[str, Any], str]:
    """The arguments for an image, and the ends of its scale beyond which there are values."""
    values = np.concatenate([getattr(raster, quantity).ravel() for raster in rasters])
    values = np.abs(values[~np.isnan(values)])
    high = np.quantile(values, 1 - CLIPPED)
    if quantity == "mean":
        return {"cmap": "RdBu_r", "vmin": -high, "vmax": high}, "both"
    # Reversed, so that the black points lie on the light end, where the sd is low.
    return {"cmap": "viridis_r", "vmin": values.min(), "vmax": high}, "max"


def _mesh_arrays(placed: Placed, frame: Frame) -> tuple[Array, Array]:
    places = terms.places_of(placed)
    assert isinstance(places, Nodes)
    mesh = terms.mesh_as_given(places)
    return mesh.vertices[:, frame.order], mesh.triangles


def _mesh(request: Request, placed: Placed, ax: Axes) -> None:
    frame = _field_frame(placed)
    arrays = _mesh_arrays(placed, frame)
    draw_edges(ax, *arrays)
    draw_places(ax, terms.places_of(placed).as_given(request.result.table)[:, frame.order])
    _finish(ax, request, frame)
    ax.set_title(f"Mesh of {scale_label(placed)}\n{mesh_size(*arrays)}")


def draw_outline(
    ax: Axes, given: Any, names: Sequence[str], projection: Projection | None, crs: str | None
) -> None:
    """It leaves the limits as they are."""
    lines = polylines(given, names, DEGREES if projection else crs)
    outline = LineCollection(lines, colors="black", linewidths=0.9, label="Outline")
    outline.set(gid="outline", path_effects=[withStroke(linewidth=2, foreground="white")])
    ax.add_collection(outline, autolim=False)


def _finish(ax: Axes, request: Request, frame: Frame) -> None:
    names, projection = frame.names[frame.order], frame.projection
    if request.outline is not None and (frame.is_map or request.term):
        draw_outline(ax, request.outline, names, projection, frame.crs)
    if frame.is_map:
        as_map(ax, names, projection.latitude if projection else None)
        return
    ax.set(xlabel=names[0], ylabel=names[1])
    for axis, is_dated in zip((ax.xaxis, ax.yaxis), frame.dated, strict=True):
        if is_dated:
            axis.axis_date()  # Matplotlib too counts days from 1970
