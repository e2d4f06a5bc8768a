"""Whether a family can produce the response, and learn from it."""

from collections.abc import Iterator

import numpy as np

from fieldfit.errors import BadRows, InputError, counted
from fieldfit.families.base import Family, Faults
from fieldfit.families.observed import Observed
from fieldfit.formula.table import Table
from fieldfit.model.response import Response
from fieldfit.problem import Problem

MOST_TIES = 2  # measured values that equal a limit by chance


def check_response(response: Response, family: Family, table: Table) -> None:
    """`table` has no blank response."""
    observed = response.observed(table)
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


def censoring_problems(response: Response, family: Family, table: Table) -> Iterator[Problem]:
    """Laboratories often write the limit itself for a non-detect."""
    observed = response.observed(table)
    for limit, test in ((observed.left, "<="), (observed.right, ">=")):
        ties = (observed.z == limit) & ~observed.has_mass(family)
        if ties.sum() > MOST_TIES:
            yield Problem(
                f"'{response.name}' equals its limit in {table.where(ties)}. Those count as "
                "measured, since only values beyond a limit are censored.",
                f"If they were not measured, add when={response.expression} {test} limit.",
            )
