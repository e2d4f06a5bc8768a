"""The commands for growth curves."""

from pathlib import Path
from typing import Annotated, Any

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.analyses import answer
from fieldfit.cli.outcome import Outcome
from fieldfit.cli.workers import cluster


def growth(
    fit: flags.SavedFit,
    /,
    *,
    by: list[str] | None = None,
    share: float = 0.9,
    level: flags.Level = 0.95,
    output: flags.TableOutput = None,
) -> Outcome:
    """Print a curve's asymptote and fastest growth, by treatment.

    Args:
        by: A column of treatments. Repeat the flag for more. By default, those in the model.
        share: Report the time to reach this share of the asymptote.
    """
    return answer(fit, lambda fitted: fitted.growth(by, share, level), level, output)


def rank(
    data: Path,
    response: str,
    time: str,
    /,
    *,
    by: list[str] | None = None,
    group: str | None = None,
    curves: Annotated[list[str] | None, flags.SEVERAL] = None,
    order: int | None = None,
    criterion: str = "dic",
    priors: list[str] | None = None,
    missing: flags.Missing = "raise",
    share: float = 0.9,
    level: flags.Level = 0.95,
    seed: flags.Seed = None,
    scheduler: flags.Scheduler = None,
    progress: flags.Progress = None,
    output: flags.Output = None,
    plot: Path | None = None,
) -> Outcome:
    """Fit several growth curves to each treatment, and rank them.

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
        share: For the best curves, report the time to reach this share of the asymptote.
        output: Write the ranking to this .csv, .xlsx or .parquet file.
        plot: Draw the curves in this PNG, PDF or SVG file.
    """
    from fieldfit.cli.models import read_priors

    written = files.check_outputs([data], (output, files.table), (plot, files.picture))
    options: dict[str, Any] = {"curves": curves, "order": order, "priors": read_priors(priors)}
    options |= {"group": group, "criterion": criterion, "missing": missing, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    with cluster(scheduler) as executor:
        found = ff.rank_curves(
            data, response, time, by, executor=executor, progress=progress, **given
        )
    ranking, best = tables.flat(found.table), found.growth(share, level)
    if output:
        ff.write(ranking, output)
    if plot:
        files.save_figure(found.plot(), plot)
    seed = next(iter(found.fits.values())).seed
    values = {"seed": seed, "ranking": ranking, "growth": tables.flat(best)}
    return Outcome(f"{found}\n\nThe best curves:\n{tables.as_text(best, level)}", values, written)
