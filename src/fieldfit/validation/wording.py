"""Cross-validations and comparisons as plain text."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from fieldfit.errors import counted
from fieldfit.posterior.description import rounded
from fieldfit.problem import Problem
from fieldfit.validation.comparison import DIRECTIONS
from fieldfit.validation.crossing import Validation
from fieldfit.validation.intervals import sides


def with_interval(estimate: float, lower: float, upper: float) -> str:
    if math.isnan(estimate):
        return "undefined"
    if math.isnan(lower):
        return f"{estimate:.4g}"
    mean, low, high = (rounded(each, 3 * (upper - lower)) for each in (estimate, lower, upper))
    return f"{mean} ({low} to {high})"


def validation_text(found: Validation) -> str:
    cells = {name: _cells(scores) for name, scores in found.scores.items()}
    table = pd.DataFrame(cells).rename_axis(None).to_string(header=len(cells) > 1)
    parts = [
        f"{found.plan.description}; {counted(found.scored, 'row')} scored; seed {found.seed}",
        table,
    ]
    for (model, against), own in found.differences.groupby(level=[0, 1], sort=False):
        own = own.droplevel([0, 1]).rename_axis(None)
        columns = {
            f"{model} − {against}": _cells(own),
            "better": own["better"].replace("", "unclear"),
        }
        parts.append(pd.DataFrame(columns).to_string())
    return "\n\n".join([*parts, "\n".join(_remarks(found))])


def _cells(table: pd.DataFrame) -> pd.Series:
    numbers = table[["estimate", "lower", "upper"]].to_numpy()
    return pd.Series([with_interval(*row) for row in numbers], table.index)


def _remarks(found: Validation) -> Iterator[str]:
    yield "Lower is better for rmse, mae and crps; higher for log, spherical and quadratic."
    level = f"{100 * found.level:g}%"
    yield f"In brackets, {level} intervals. coverage is that of {level} predictive intervals."
    yield from (f"Note: {note}" for note in validation_notes(found))
    yield from (f"Problem: {problem}" for problem in found.problems)


def validation_notes(found: Validation) -> Iterator[str]:
    if censored := int(abs(sides(next(iter(found.predictions.values())))).sum()):
        yield f"rmse and mae leave out the {counted(censored, 'censored row')}."
    for name, predictions in found.predictions.items():
        if rows := int((predictions["quadratic"].isna() & predictions["crps"].notna()).sum()):
            subject = f" under '{name}'" if len(found.predictions) > 1 else ""
            yield (
                f"the predictive density of {counted(rows, 'row')}{subject} is too peaked "
                "for its square to have an integral, so some scores are undefined."
            )


def comparison_text(table: pd.DataFrame, problems: Sequence[Problem]) -> str:
    """The user may have changed the table's columns, which are then shown as they are."""
    if not {"unreliable", *(c + end for c in DIRECTIONS for end in ("", "_diff", "_se"))} <= set(
        table
    ):
        return repr(table)
    cells = {}
    for name in DIRECTIONS:
        cells[name] = table[name].map("{:.1f}".format)
        cells[f"{name}_diff"] = [
            f"{gap:+.1f} ± {error:.1f}" if gap else "best"
            for gap, error in zip(table[f"{name}_diff"], table[f"{name}_se"], strict=True)
        ]
    remarks = [
        "Higher is better for elpd_loo and lpml; lower for waic and dic. ± is one standard error.",
        *(
            f"Unreliable for '{name}': {text}."
            for name, text in table["unreliable"].items()
            if text
        ),
        *(f"Problem: {problem}" for problem in problems),
    ]
    return "\n".join([pd.DataFrame(cells).rename_axis(None).to_string(), "", *remarks])
