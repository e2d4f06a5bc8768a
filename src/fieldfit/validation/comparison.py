"""Information criteria of several fits side by side."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.engines.base import Report
from fieldfit.errors import InputError, counted
from fieldfit.linalg import one_thread
from fieldfit.posterior.criteria import pointwise, totals
from fieldfit.posterior.items import Items
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem
from fieldfit.validation.cohort import Cohort, cohort_of

# The sign that makes a higher value a better one.
DIRECTIONS = {"elpd_loo": 1, "lpml": 1, "waic": -1, "dic": -1}
MOST_VARIANCE = 0.4  # of an item's log density, for WAIC (Vehtari, Gelman and Gabry 2017)
REMEDY = "Compare the models with cross_validate."


@one_thread()
def compare(results: Mapping[str, Result], report: Report) -> tuple[pd.DataFrame, list[Problem]]:
    """The table with the best first, and the reasons to doubt that order."""
    cohort = cohort_of(results)
    units, items = cohort.units(), {}
    for count, name in enumerate(results):
        report("Comparing", count, len(results))
        items[name] = _pointwise(cohort, name, units)
    table = pd.DataFrame({name: totals(results[name], items[name]) for name in results}).T
    for criterion, sign in DIRECTIONS.items():
        if not np.isfinite(table[criterion]).all():
            raise InputError(
                f"'{table.index[~np.isfinite(table[criterion])][0]}' gives some row an infinite "
                f"density, as sqrt() does at 0, so it has no {criterion}. {REMEDY}"
            )
        best = items[(sign * table[criterion]).idxmax()][criterion].to_numpy()
        gaps = np.array([items[name][criterion].to_numpy() - best for name in results])
        table[f"{criterion}_diff"] = gaps.sum(axis=1)
        table[f"{criterion}_se"] = gaps.std(axis=1, ddof=1) * np.sqrt(len(best))
    first = [name + end for name in DIRECTIONS for end in ("", "_diff", "_se")]
    table = table[[*first, *(name for name in table if name not in first)]]
    kind = "row" if units.max() + 1 == len(units) else "unit"
    doubts = {name: dict(doubts_of(items[name], kind)) for name in results}
    table["unreliable"] = [
        "; ".join(f"{k}: {v}" for k, v in each.items()) for each in doubts.values()
    ]
    problems = [
        Problem(f"The leave-one-out criteria of '{name}' are unreliable: {reason}.", REMEDY)
        for name, each in doubts.items()
        if (reason := each.get("elpd_loo, lpml"))
    ]
    problems += [
        Problem(f"The fit '{name}' has a problem: {result.problems[0].message}", "See its check().")
        for name, result in results.items()
        if result.problems
    ]
    table = table.sort_values("elpd_loo", ascending=False, kind="stable").rename_axis("model")
    return table, problems + cohort.mixed_kinds()


def _pointwise(cohort: Cohort, name: str, units: Array) -> pd.DataFrame:
    """For the cohort's units in their order. These may join several of the fit's own items."""
    result, rows = cohort.results[name], cohort.rows[name]
    own = Items(result).of_row[rows]
    if len(np.unique(own)) == units.max() + 1:
        return pointwise(result).loc[own[np.unique(units, return_index=True)[1]]]
    if result.structure.has_dependent_rows:
        raise InputError(
            f"'{name}' has correlated errors, so it cannot hold out the others' units. {REMEDY}"
        )
    groups = np.full(len(result.table), -1)
    groups[rows] = units
    return pointwise(result, groups)


def doubts_of(items: pd.DataFrame, kind: str) -> Iterator[tuple[str, str]]:
    """The criteria that are unreliable, and why."""
    if rough := int(items["rough"].sum()):
        yield "elpd_loo, lpml", f"leaving out {counted(rough, kind)} changes the fit too much"
    if wide := int(np.sum(items["p_waic"] > MOST_VARIANCE)):
        yield (
            "waic",
            f"the log density of {counted(wide, kind)} has a variance above {MOST_VARIANCE}",
        )
    if items["p_dic"].sum() < 0:
        yield "dic", "its effective number of parameters is negative"
    if items["p_dic"].mean() > 0.5:
        yield "dic", f"it has over half an effective parameter for each {kind}"
