"""The commands that fit a model and summarise it."""

from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files, flags
from fieldfit.cli.outcome import Outcome, from_fit
from fieldfit.cli.tables import flat
from fieldfit.cli.workers import cluster, quietly


def fit(
    data: Path,
    /,
    *formula: str,
    model: flags.ModelFile = None,
    family: flags.Family = None,
    priors: flags.Priors = None,
    missing: flags.Missing = "raise",
    crs: flags.Crs = None,
    engine: str = "auto",
    integration: str | None = None,
    candidate: str | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int | None = None,
    seed: flags.Seed = None,
    scheduler: flags.Scheduler = None,
    progress: flags.Progress = None,
    output: flags.Output = None,
    plot: Path | None = None,
    report: Path | None = None,
) -> Outcome:
    """Fit a model, and print its summary.

    Args:
        data: A CSV, Excel, Parquet or GIS file.
        formula: The formula lines, each in quotes and the response's first, or a .toml model file.
        engine: auto, laplace, sir or mcmc. An option of one engine selects that engine.
        integration: For the Laplace engine: auto, or eb to hold hyperparameters at their mode.
        candidate: For the SIR engine: adaptive, or prior to draw the candidates from the priors.
        chains: The number of MCMC chains, by default 4.
        draws: Draws to keep, under MCMC per chain. By default the chains run until they converge.
        warmup: Sweeps for tuning, before the first draw.
        thin: Sweeps per draw.
        output: Save the fit to this file, which the other commands read.
        plot: Draw the fit in this PNG, PDF or SVG file.
        report: Write the fit's report to this HTML file.
    """
    from fieldfit.cli.models import described

    stated, sources = described(formula, model, family, priors)
    written = files.check_outputs(
        [data, *sources], (output, files.fit), (plot, files.picture), (report, files.page)
    )
    sir = engine == "sir" or candidate is not None
    chosen = _engine(
        engine,
        laplace={"integration": integration},
        sir={"candidate": candidate, "draws": draws if sir else None},
        mcmc={"chains": chains, "draws": None if sir else draws, "warmup": warmup, "thin": thin},
    )
    with cluster(scheduler) as executor, quietly():
        fitted = ff.fit(
            **stated._asdict(),
            data=data,
            missing=missing,
            crs=crs,
            engine=chosen,
            seed=seed,
            executor=executor,
            progress=progress,
        )
    if output:
        fitted.save(output)
    if plot:
        files.save_figure(fitted.plot(), plot)
    if report:
        fitted.report(report, progress=progress)
    return from_fit(fitted, str(fitted), _facts(fitted), written)


def _engine(name: str, **own_flags: dict[str, Any]) -> Any:
    """The engine's name, or with some of its flags the engine itself."""
    chosen: Any = name
    for owner, options in own_flags.items():
        if given := {key: value for key, value in options.items() if value is not None}:
            if chosen not in ("auto", owner):
                raise ff.InputError(f"--{next(iter(given))} applies only to --engine {owner}.")
            chosen = {"laplace": ff.Laplace, "sir": ff.SIR, "mcmc": ff.MCMC}[owner](**given)
    return chosen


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
    from fieldfit.posterior.description import summary_cells

    result = fitted._result
    return {
        "formula": fitted.formula,
        "family": fitted.family,
        "count": result.fitted_count,
        "engine": result.sample.description,
        "seed": fitted.seed,
        "level": level,
        "interval": interval,
        "summary": flat(fitted.summary(level, interval)),
        "priors": summary_cells(result, level, interval)["prior"],
        "criteria": None,
    }
