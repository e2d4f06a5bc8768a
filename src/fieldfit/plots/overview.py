"""A panel for each part of a fit."""

import contextlib
import functools
from collections.abc import Callable

from fieldfit.plots import effects, growth, maps, marginals, rows
from fieldfit.plots.request import NotApplicable, Request
from fieldfit.plots.style import Panel

MOST_COEFFICIENT_PANELS = 3


def overview(request: Request) -> list[Panel]:
    """The observations come last, unless a `term` is asked for."""
    parts: list[Callable[[Request], list[Panel]]] = [
        growth.curves,
        *([] if request.term else [growth.autocorrelations]),
        _parameters,
        effects.smooths,
        functools.partial(maps.surfaces, quantities=["mean"]),
        maps.field,
        functools.partial(effects.random_effects, with_fields=False),
        *([] if request.term else [rows.observed]),
    ]
    panels = []
    for part in parts:
        with contextlib.suppress(NotApplicable):
            panels += part(request)
    return panels


def _parameters(request: Request) -> list[Panel]:
    if request.priors or request.chosen in request.result.marginals:
        return marginals.densities(request, marginals.wanted_free_names(request))
    if histograms := list(growth.histograms(request)):
        return histograms
    # Intercepts lie on another scale, and would squeeze the effects into a line.
    terms = [term for term in request.result.structure.joined.terms if term.margins]
    names = [name for term in terms for name in term.coefficient_names()]
    panels = marginals.interval_panels(request, marginals.wanted_names(request, names))
    return panels[:MOST_COEFFICIENT_PANELS]
