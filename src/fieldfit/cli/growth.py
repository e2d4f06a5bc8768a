"""The commands for growth curves."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.cli.flags import Output, read_priors


def growth(
    fit: Path,
    /,
    *,
    by: list[str] | None = None,
    share: float = 0.9,
    level: float = 0.95,
    output: Output = None,
) -> None:
    """Print a fitted curve's asymptote, its fastest growth, and differences between treatments.

    Example: fieldfit growth trees.fit --share 0.95

    Args:
        fit: A file from "fieldfit fit -o".
        by: A column of treatments. Repeat the flag for more. By default, those in the model.
        share: Report the time to reach this share of the asymptote.
        level: The probability inside the intervals.
        output: Write the table to this CSV file.
    """
    files.check_outputs([fit], table=output)
    table = ff.load(fit).growth(by, share, level)
    print(_text(table))
    if output:
        ff.write(table.reset_index(), output)


def rank(
    data: Path,
    response: str,
    time: str,
    /,
    *,
    by: list[str] | None = None,
    group: str | None = None,
    curves: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    order: int | None = None,
    criterion: str = "dic",
    priors: list[str] | None = None,
    missing: str = "raise",
    seed: int | None = None,
    progress: bool | None = None,
    output: Output = None,
    plot: Path | None = None,
) -> None:
    """Fit several growth curves to each treatment, rank them, and describe the best.

    Example: fieldfit rank trees.csv height day --by water --plot curves.png

    Args:
        data: The table to fit.
        response: The column of sizes.
        time: The column of times or dates.
        by: A column of treatments. Repeat the flag for more.
        group: The column of plants, if a treatment has several.
        curves: The curves to try, separated by spaces.
        order: That of the autoregression. By default each curve's residuals choose their own.
        criterion: dic, lpml, waic, elpd_loo or log_evidence.
        priors: "NAME=PRIOR", such as "asymptote=gamma(10, 0.04)". Repeat the flag for more.
        missing: "drop" leaves out rows with a missing covariate; "raise" refuses them.
        seed: Makes the result repeatable.
        progress: Show a progress bar. By default only a terminal gets one.
        output: Write the ranking to this CSV file.
        plot: Draw the curves in this PNG, PDF or SVG file.
    """
    files.check_outputs([data], table=output, picture=plot)
    options: dict[str, Any] = {
        "curves": curves,
        "order": order,
        "priors": read_priors(priors or []),
    }
    options |= {"group": group, "criterion": criterion, "missing": missing, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    ranking = ff.rank_curves(data, response, time, by, progress=progress, **given)
    if output:
        ff.write(ranking.table.reset_index(), output)
    print(f"{ranking}\n\nThe best curves:\n{_text(ranking.growth())}")
    if plot:
        files.save_figure(ranking.plot(), plot)


def _text(table: Any) -> str:
    return str(table.to_string(float_format="{:.4g}".format, na_rep=""))
