"""Reasons to doubt a fitted curve."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.curves.curve import Curve
from fieldfit.errors import listing
from fieldfit.formula.table import Table
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.prediction import Prediction
from fieldfit.posterior.residuals import residuals
from fieldfit.posterior.result import Result
from fieldfit.posterior.typical import Typical, treatment_name, treatments
from fieldfit.problem import Problem
from fieldfit.terms.linear import Bounded

DRAWS, RESIDUAL_DRAWS = 200, 40
REACHED = 0.75  # the share of the asymptote below which the data say little about it
DOUBT = 0.25  # the probability of a lower share that is worth a warning
GROWN = 0.9  # a share above which they say little about the growth
DEGREE, EXPLAINED = 6, 0.75  # of a polynomial in time, and the share of the residuals' variance
UNEQUAL = 4.0  # the ratio of the residuals' sds at high and low means
CHANCE = 1e-4


def curve_problems(result: Result) -> Iterator[Problem]:
    curve = result.structure.curve
    if curve is None:
        return
    found = residuals(result, RESIDUAL_DRAWS).to_numpy()
    table, found = result.table.take(seen := ~np.isnan(found)), found[seen]
    problems = [*_misfit(curve, table, found)] or [*_unequal_spread(result, table, found)]
    yield from problems
    if not problems and curve.kind != "curve":
        yield from _unseen_ends(result, curve)


def _misfit(curve: Curve, table: Table, found: Array) -> Iterator[Problem]:
    if curve.symbol is None:
        return
    rank = np.unique(curve.time(table), return_inverse=True)[1]
    degree = min(DEGREE, rank.max())
    if degree and len(found) > degree + 4:
        smooth = np.polynomial.Chebyshev.fit(rank, found, degree)(rank)
        share = smooth.var() / found.var()
        chance = special.betainc((len(found) - degree - 1) / 2, degree / 2, 1 - share)
        if share > EXPLAINED and chance < CHANCE:
            yield Problem(
                f"{curve.label} does not follow the data: a smooth pattern in time makes up "
                f"{share:.0%} of the residuals' variance.",
                "Look at the plot, and try another curve or s(). If the pattern is slow noise, "
                "add ar().",
            )


def _unequal_spread(result: Result, table: Table, found: Array) -> Iterator[Problem]:
    structure, third = result.structure, len(found) // 3
    if not structure.family.quadratic or not structure.predictors[1].terms or third < 3:
        return
    if isinstance(structure.predictors[1].terms[0], Bounded):  # sigma has no formula
        means = Prediction(result, table, "link", draws=Draws.of(result, RESIDUAL_DRAWS))
        squares = found[np.argsort(means.posterior_means())] ** 2
        ratio = squares[-third:].mean() / squares[:third].mean()
        if ratio > UNEQUAL**2 and special.fdtrc(third - 1, third - 1, ratio) < CHANCE:
            yield Problem(
                f"The residuals' sd is {np.sqrt(ratio):.0f} times as large at high means as at "
                "low ones, so one sigma gives the wrong intervals.",
                "Add the line 'sigma ~ log(mu)'.",
            )


def _unseen_ends(result: Result, curve: Curve) -> Iterator[Problem]:
    draws, short, late = Draws.of(result, DRAWS), {}, []
    for setting in treatments(result)[1]:
        typical = Typical(draws, setting)
        if "join" in typical.parameters:
            first, last = 0.0, REACHED * typical.latest / np.abs(typical.parameters["join"])
        else:
            sizes = typical.alone(np.array([typical.earliest, typical.latest]))
            first, last = sizes.T / typical.parameters["asymptote"]
        if (low := np.quantile(last, DOUBT)) < REACHED:
            short[treatment_name(setting)] = low
        late += [treatment_name(setting)] if np.median(first) > GROWN else []
    if short:
        share = f", but perhaps {min(short.values()):.0%} of it" * ("join" not in curve.parameters)
        yield Problem(
            f"The data do not reach the plateau of {curve.label}{_where(list(short))}{share}. So "
            "its height is an extrapolation, which depends on the curve's form and the prior.",
            "Measure for longer or at higher rates, or give a prior from what is known. Within the "
            "data's range the curve can still be trusted.",
        )
    if late:
        yield Problem(
            f"The data show hardly any growth{_where(late)}: {curve.label} is near its asymptote "
            "from the start. So only the prior says when and how fast it grew.",
            "Rely on the asymptote alone, or add earlier measurements.",
        )


def _where(names: list[str]) -> str:
    return f" for {listing(names)}" if any(names) else ""
