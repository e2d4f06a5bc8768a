"""What a curve adds to freezing: its parameters' references and starts."""

import math
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve, covariate_nodes, given_starts, read_curve
from fieldfit.curves.start import Start
from fieldfit.errors import InputError, counted
from fieldfit.families.base import Reference
from fieldfit.formula.syntax import Call
from fieldfit.formula.table import as_dates
from fieldfit.model.lines import Lines
from fieldfit.priors.choice import Parameter
from fieldfit.priors.links import IDENTITY, LOG, Link
from fieldfit.terms.base import Site
from fieldfit.terms.linear import Bounded, Linear


class FrozenCurve(NamedTuple):
    curve: Curve
    references: dict[str, Reference]
    alone: dict[str, Linear]  # the terms of the parameters without a formula


def freeze_curve(call: Call, lines: Lines, site: Site, means: Array, link: Link) -> FrozenCurve:
    """`means` is the response on the scale of the family's mean."""
    table = site.table
    for node in covariate_nodes(call):
        site.refuse_latent(node)
    refuse_too_few(len(table), len(lines.parameters) - 1)
    curve, offset = read_curve(call, table, site.space.first_day), table.total(lines.mean.offsets)
    if curve.symbol and curve.covariates[0].dated:
        day = as_dates(np.array(curve.origin)).astype("datetime64[D]")
        site.note(f"{curve.label} counts days from {day}.")
    means = means - offset if link is IDENTITY else means * np.exp(-offset * (link is LOG))
    start = Start(curve, table, means, link.limits, given_starts(call, table), lines.power)
    alone = [name for name in curve.parameters if lines.parameters[name] is None]
    chosen = [site.priors.parameter(p) if p.name in alone else p for p in start.defaults]
    parameters, problems = start.within(chosen)
    site.problems += problems
    references = {each.name: _reference(each, each.name in curve.logged) for each in parameters}
    terms = {
        each.name: (Bounded if each.name in curve.logged else Linear)(each.name, (), (), (each,))
        for each in parameters
        if each.name in alone
    }
    return FrozenCurve(curve, references, terms)


def _reference(parameter: Parameter, logged: bool) -> Reference:
    if logged:
        return Reference(math.log(parameter.typical), parameter.spread)
    at_least = parameter.typical / 4 if parameter.lower == 0 else 0
    return Reference(parameter.typical, max(parameter.spread, at_least))


def refuse_too_few(rows: int, parameters: int) -> None:
    if rows < parameters:
        raise InputError(
            f"There are fewer points than parameters: {counted(rows, 'row')} with a response, and "
            f"{parameters} parameters with those of the residuals. Use a simpler model."
        )
