"""The report's tables, as rounded text."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from fieldfit.plots.style import LEVEL, percent
from fieldfit.posterior.criteria import pointwise, totals
from fieldfit.posterior.description import rounded, summary_cells
from fieldfit.posterior.growth import growth
from fieldfit.posterior.result import Result
from fieldfit.posterior.subsample import thinned
from fieldfit.report.failures import attempt
from fieldfit.validation.comparison import doubts_of

CRITERIA_EFFORT = 8  # times the draws that a plot of all rows gets
SHARE = 0.9  # of the asymptote
INTERVAL = f"Lower and upper bound a {percent(LEVEL)} equal-tailed credible interval."
DIAGNOSTICS = {
    "ess": "ess is the effective number of independent draws.",
    "rhat": "rhat compares the chains, and is close to 1 if they agree.",
}
CRITERIA = {
    "dic": "Deviance information criterion; lower is better",
    "p_dic": "Effective number of parameters in DIC",
    "waic": "Widely applicable information criterion; lower is better",
    "p_waic": "Effective number of parameters in WAIC",
    "lpml": "Log pseudo-marginal likelihood; higher is better",
    "elpd_loo": "Leave-one-out log predictive density; higher is better",
    "log_evidence": "Log marginal likelihood; higher is better, and it depends on the priors",
}


class Cells(NamedTuple):
    frame: pd.DataFrame  # of text, with the rows' names as its index
    caption: str
    doubt: str = ""


class Table(NamedTuple):
    heading: str
    cells: Cells | None
    gaps: list[str]


def tables(result: Result) -> list[Table]:
    makers: dict[str, Callable[[Result], Cells]] = {"Parameters": _parameters}
    if result.structure.curve and result.structure.curve.symbol:
        makers["Growth"] = _landmarks
    makers["Criteria"] = _criteria
    found = []
    for heading, make in makers.items():
        gaps: list[str] = []
        found.append(Table(heading, attempt(functools.partial(make, result), heading, gaps), gaps))
    return found


def _parameters(result: Result) -> Cells:
    frame = summary_cells(result, LEVEL, "equal").rename_axis("name")
    explained = [text for column, text in DIAGNOSTICS.items() if column in frame]
    start = "Each parameter's posterior mean and sd, with its prior."
    return Cells(frame, " ".join([start, INTERVAL, *explained]))


def _criteria(result: Result) -> Cells:
    fewer = thinned(result, CRITERIA_EFFORT)
    found = totals(fewer, items := pointwise(fewer))
    doubts = doubts_of(items, "row" if len(items) == result.fitted_count else "unit")
    doubt = " ".join(f"Unreliable: {names}, as {reason}." for names, reason in doubts)
    rows = [(name, f"{value:z,.1f}", CRITERIA[name]) for name, value in found.items()]
    frame = pd.DataFrame(rows, columns=["name", "value", "meaning"]).set_index("name")
    caption = "These mean little alone. Compare them between models of the same rows."
    if fewer is not result:
        caption += (
            f" To save time they use {fewer.draw_count:,} of the {result.draw_count:,} draws, so "
            "fit.criteria() is more precise."
        )
    return Cells(frame, caption, doubt)


def _landmarks(result: Result) -> Cells:
    table = growth(result, None, SHARE, LEVEL)
    rows = [
        {column: _landmark(column, value, row["sd"]) for column, value in row.items()}
        for _, row in table.iterrows()
    ]
    caption = (
        "For a typical plant: the size that it approaches, the time, rate and size at its fastest "
        f"growth, and the time at which it reaches {percent(SHARE)} of the asymptote. {INTERVAL}"
    )
    if "p_positive" in table:
        caption += " For a difference, p_positive is the probability that it is above zero."
    return Cells(pd.DataFrame(rows, table.index), caption)


def _landmark(column: str, value: Any, sd: float) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value).split()[0]  # a date, without its midnight
    return f"{value:.3f}" if column == "p_positive" else rounded(value, sd)
