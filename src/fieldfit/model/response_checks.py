"""Whether a family can produce the response, and learn from it."""

from collections.abc import Iterator

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import BadRows, InputError, counted
from fieldfit.families.base import Family, Faults
from fieldfit.families.observed import Observed
from fieldfit.formula.syntax import Name
from fieldfit.formula.table import Table
from fieldfit.model.response import TRANSFORMS, Response
from fieldfit.problem import Problem

MOST_TIES = 2  # measured values that equal a limit by chance
WIDE_BOUNDS = 50
VAST_LOG_SD = 3.0


def check_response(response: Response, family: Family, observed: Observed, table: Table) -> None:
    """`table` holds the observed rows, and no blank response."""
    for bad, what, remedy in _faults(observed, family):
        if bad.any():
            raise BadRows(
                f"'{response.name}' has {counted(bad.sum(), 'value')} {what}, in "
                f"{table.where(bad)}. {remedy}"
            )
    z, trials, side, *_ = observed.take(observed.trials > 0)
    if len(side) and side.all():
        raise InputError(
            f"All values of '{response.name}' are censored, so they do not show its scale. Check "
            "the limits, or model which side they fall on with family='binomial'."
        )
    if side.any() and not family.discrete and np.ptp(z[side == 0]) == 0:
        raise InputError(
            f"The only measured value of '{response.name}' is "
            f"{response.in_own_units(z[side == 0])[0]:g}, and the other {abs(side).sum():,} "
            "rows are censored. Check that when= flags the rows that were not measured, and that "
            "left= and right= are not swapped."
        )
    if len(z) == 0 or np.ptp(z / trials) == 0:
        raise InputError(
            f"'{response.name}' is constant: it is the same in all {counted(len(table), 'row')}, "
            "so there is nothing to explain. Check the column."
        )


def _faults(observed: Observed, family: Family) -> Faults:
    z, trials, side, *_ = observed
    low, high = family.link.limits
    yield (
        ((side < 0) & (z <= low)) | ((side > 0) & (z >= high * np.maximum(trials, 1e-300))),
        "censored at a limit that the family cannot pass",
        "Give the limit of detection itself, such as left=0.2.",
    )
    yield from family.faults(np.where(family.discrete & (side != 0), np.round(z), z), trials)


def censoring_note(observed: Observed) -> str:
    sides = {"below a limit": observed.side < 0, "above a limit": observed.side > 0}
    counts = [f"{counted(rows.sum(), 'row')} {name}" for name, rows in sides.items() if rows.any()]
    return f"Censored: {' and '.join(counts) or 'no rows'}."


def expression_notes(response: Response) -> Iterator[str]:
    columns = set(response.expression.names())
    if response.transform and len(columns) == 1 and not isinstance(response.expression, Name):
        yield f"Predictions, contrasts and optima are of {response.name}, not of {columns.pop()}."


def refuse_vast_error(response: Response, sds: Array) -> None:
    """A known error is on the model's scale, where one in y's units would be absurd."""
    rate = TRANSFORMS[response.transform].rate if response.transform else None
    if rate and rate * (sd := float(np.median(sds))) > VAST_LOG_SD:
        raise InputError(
            f"known_error is that of {response.label}, where an sd of {sd:.3g} is implausible. "
            f"Divide a standard error by its value, as in sd=se / {response.name}."
        )


def response_problems(
    response: Response, family: Family, observed: Observed, table: Table
) -> Iterator[Problem]:
    if response.censoring:
        yield from [*_ties(response, family, observed, table)] or _odd_limits(response, observed)
    y = response.in_own_units(observed.z)
    if response.bounded and response.width >= WIDE_BOUNDS and y.min() >= 0 and y.max() <= 1:
        yield Problem(
            f"'{response.name}' stays between 0 and 1, although its bounds are "
            f"{response.width:g} apart.",
            "If these are shares and not percentages, remove bounds().",
        )


def _odd_limits(response: Response, observed: Observed) -> Iterator[Problem]:
    z, _, side, *_ = observed
    remedy = f"Check that the limits are in the units of '{response.name}', and that any when= "
    remedy += "flags the rows that were not measured."
    if not side.any():
        yield Problem(f"censored() applies to no value of '{response.name}'.", remedy)
    for sign, name, place in ((-1, "left", "above"), (1, "right", "below")):
        if (own := side == sign).any() and np.median(sign * z[own]) < np.min(sign * z[side == 0]):
            yield Problem(f"Most {name} limits lie {place} every measured value.", remedy)


def _ties(
    response: Response, family: Family, observed: Observed, table: Table
) -> Iterator[Problem]:
    """Laboratories often write the limit itself for a non-detect."""
    for limit, test in ((observed.left, "<="), (observed.right, ">=")):
        ties = (observed.z == limit) & ~observed.has_mass(family)
        if ties.sum() > MOST_TIES:
            yield Problem(
                f"'{response.name}' equals its limit in {table.where(ties)}. Those count as "
                "measured, since only values beyond a limit are censored.",
                f"If they were not measured, add when={response.expression} {test} limit.",
            )
