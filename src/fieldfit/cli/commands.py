"""The commands. Each flag has the name of the Python keyword that it sets."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.cli.flags import Output, Scheduler, cluster, read_priors


def fit(
    data: Path,
    /,
    *formula: str,
    family: str = "gaussian",
    priors: list[str] | None = None,
    missing: str = "raise",
    crs: str | None = None,
    engine: str = "auto",
    integration: str | None = None,
    candidate: str | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int | None = None,
    seed: int | None = None,
    scheduler: Scheduler = None,
    progress: bool | None = None,
    output: Output = None,
    plot: Path | None = None,
    report: Path | None = None,
) -> None:
    """Fit a model to a CSV file and print its summary.

    Example: fieldfit fit cells.csv "ndvi ~ s(ec)" "ec ~ measured(ec1, ec2)" -o ndvi.fit

    Args:
        data: The table to fit.
        formula: The formula lines, each in quotes. The first is the response's.
        family: gaussian, beta, poisson or binomial.
        priors: "classic", or "NAME=PRIOR" such as "x=normal(0, 1)". Repeat the flag for more.
        missing: "drop" leaves out rows with a missing covariate; "raise" refuses them.
        crs: The coordinates' reference system, such as 4326. Degrees are projected to metres.
        engine: auto, laplace, sir or mcmc. An option of one engine selects that engine.
        integration: For the Laplace engine: auto, or eb to hold hyperparameters at their mode.
        candidate: For the SIR engine: adaptive, or prior to draw the candidates from the priors.
        chains: The number of MCMC chains, by default 4.
        draws: Draws to keep, under MCMC per chain. By default the chains run until they converge.
        warmup: Sweeps for tuning, before the first draw.
        thin: Sweeps per draw.
        seed: Makes the result repeatable.
        progress: Show a progress bar. By default only a terminal gets one.
        output: Save the fit to this file.
        plot: Draw the fit in this PNG, PDF or SVG file.
        report: Write the fit's report to this HTML file.
    """
    files.check_outputs([data], fit=output, picture=plot, page=report)
    model = ff.Model(formula, family=family, priors=read_priors(priors or []))
    sir = engine == "sir" or candidate is not None
    chosen = _engine(
        engine,
        laplace={"integration": integration},
        sir={"candidate": candidate, "draws": draws if sir else None},
        mcmc={"chains": chains, "draws": None if sir else draws, "warmup": warmup, "thin": thin},
    )
    with cluster(scheduler) as executor, files.quietly():
        fitted = model.fit(
            data,
            missing=missing,
            crs=crs,
            engine=chosen,
            seed=seed,
            executor=executor,
            progress=progress,
        )
    if output:
        fitted.save(output)
    files.show(fitted, not fitted.check().ok, "fit")
    if plot:
        files.save_figure(fitted.plot(), plot)
    if report:
        fitted.report(report, progress=progress)


def _engine(name: str, **flags: dict[str, Any]) -> Any:
    """The engine's name, or with some of its flags the engine itself."""
    chosen: Any = name
    for owner, options in flags.items():
        if given := {key: value for key, value in options.items() if value is not None}:
            if chosen not in ("auto", owner):
                raise ff.InputError(f"--{next(iter(given))} applies only to --engine {owner}.")
            chosen = {"laplace": ff.Laplace, "sir": ff.SIR, "mcmc": ff.MCMC}[owner](**given)
    return chosen


def summary(
    fit: Path,
    /,
    *,
    level: float = 0.95,
    interval: str = "equal",
    criteria: bool = False,
    output: Output = None,
    plot: Path | None = None,
) -> None:
    """Print a saved fit's summary.

    Example: fieldfit summary ndvi.fit --interval hpd --criteria

    Args:
        fit: A file from "fieldfit fit -o".
        level: The probability inside the intervals.
        interval: equal (tails) or hpd (highest density).
        criteria: Also print DIC, WAIC, LPML and the leave-one-out density.
        output: Write the summary table to this CSV file.
        plot: Draw the fit in this PNG, PDF or SVG file.
    """
    files.check_outputs([fit], table=output, picture=plot)
    fitted = ff.load(fit)
    print(fitted.describe(level, interval))
    if criteria:
        print(f"\n{fitted.criteria().to_string(float_format='{:.2f}'.format)}")
    if output:
        ff.write(fitted.summary(level, interval).reset_index(), output)
    if plot:
        files.save_figure(fitted.plot(), plot)


def predict(
    fit: Path,
    new: Path | None = None,
    /,
    *,
    cell: float | None = None,
    boundary: Path | None = None,
    at: list[str] | None = None,
    coords: tuple[str, str] | None = None,
    crs: str | None = None,
    what: str = "mean",
    level: float = 0.95,
    above: float | None = None,
    exclude: list[str] | None = None,
    output: Output = None,
) -> None:
    """Predict from a saved fit, and write a table or a map.

    Example: fieldfit predict ndvi.fit --cell 5 --at ec=ec.tif --above 0.6 -o map.tif

    Args:
        fit: A file from "fieldfit fit -o".
        new: The rows to predict, in a table or a GIS file. By default, the fitted ones.
        cell: Predict a grid of cells with this side, which is in metres for degrees.
        boundary: The grid's boundary, in a GIS file or a table. By default it covers the data.
        at: A covariate on the grid, as NAME=VALUE or NAME=FILE. Repeat the flag for more, and a
            name for several levels.
        coords: The columns of east and north, if their names are unusual.
        crs: The coordinates' reference system, for a map from a fit that has none.
        what: mean, link, response (a new observation), forecast, or a parameter such as sigma.
        level: The probability inside the intervals.
        above: Add the probability of exceeding this value.
        exclude: A term to leave out, such as "(1 | plot)". Repeat the flag for more.
        output: A .csv, .tif, .gpkg or .geojson file. By default, CSV on standard output.
    """
    from fieldfit.cli import prediction

    settings = prediction.read_at(at or [])
    files.check_outputs([fit, new, boundary, *prediction.files_in(settings)], table_or_map=output)
    if (cell is not None and new) or (cell is None and (boundary or at)):
        raise ff.InputError("Give either a file of rows, or --cell with any --boundary and --at.")
    fitted = ff.load(fit)
    rows = new if cell is None else fitted.grid(cell, boundary, settings, coords)
    predictions = fitted.predict(rows, what, level, above, exclude or ())
    # A grid knows its own coordinates.
    prediction.write(fitted, rows, predictions, output, crs, coords if cell is None else None)


def demo(
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("fieldfit-demo"),
    seed: int = 1,
) -> None:
    """Take a simulated field from raw sensor logs to management zones and a report.

    Args:
        output: The folder for the logs, the fit, the maps and the report.
        seed: Another seed gives another field.
    """
    from fieldfit.cli.demo import run

    run(output, seed)
