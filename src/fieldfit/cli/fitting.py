"""The commands that fit a model and summarise it."""

from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files, flags
from fieldfit.cli.fit_flags import DEFAULTS, FitFlags
from fieldfit.cli.outcome import Outcome, from_fit
from fieldfit.cli.tables import flat


def fit(
    data: Path,
    /,
    *formula: str,
    how: FitFlags = DEFAULTS,
    output: flags.Output = None,
    plot: Path | None = None,
    report: Path | None = None,
) -> Outcome:
    """Fit a model, and print its summary.

    Args:
        data: A CSV, Excel, Parquet or GIS file.
        formula: The formula lines, each in quotes and the response's first, or a .toml model file.
        output: Save the fit to this file, which the other commands read.
        plot: Draw the fit in this PNG, PDF or SVG file.
        report: Write the fit's report to this HTML file.
    """
    stated, sources = how.described(formula)
    written = files.check_outputs(
        [data, *sources], (output, files.fit), (plot, files.picture), (report, files.page)
    )
    with how.fitting(stated) as keywords:
        fitted = ff.fit(data=data, **keywords)
    if output:
        fitted.save(output)
    if plot:
        files.save_figure(fitted.plot(), plot)
    if report:
        fitted.report(report, progress=how.progress)
    return from_fit(fitted, str(fitted), _facts(fitted), written)


def summary(
    fit: flags.SavedFit,
    /,
    *,
    level: flags.Level = 0.95,
    interval: str = "equal",
    criteria: bool = False,
    output: flags.TableOutput = None,
    plot: Path | None = None,
) -> Outcome:
    """Print the model, its estimates and its problems.

    Args:
        interval: equal (tails) or hpd (highest density).
        criteria: Also print DIC, WAIC, LPML and the leave-one-out density.
        plot: Draw the fit in this PNG, PDF or SVG file.
    """
    written = files.check_outputs([fit], (output, files.table), (plot, files.picture))
    fitted = ff.load(fit)
    text, facts = fitted.describe(level, interval), _facts(fitted, level, interval)
    if criteria:
        facts["criteria"] = fitted.criteria()
        text += f"\n\n{facts['criteria'].to_string(float_format='{:.2f}'.format)}"
    if output:
        ff.write(facts["summary"], output)
    if plot:
        files.save_figure(fitted.plot(), plot)
    return from_fit(fitted, text, facts, written)


def _facts(fitted: "ff.Fit", level: float = 0.95, interval: str = "equal") -> dict[str, Any]:
    return {
        "formula": fitted.formula,
        "family": fitted.family,
        "count": fitted.count,
        "engine": fitted.engine,
        "seed": fitted.seed,
        "level": level,
        "interval": interval,
        "summary": flat(fitted.summary(level, interval)),
        "priors": fitted.priors,
        "criteria": None,
    }
