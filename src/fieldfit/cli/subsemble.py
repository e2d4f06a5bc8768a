"""The command for large surveys."""

from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.cli.flags import Output, Scheduler, cluster, read_priors


def subsemble(
    data: Path,
    /,
    *formula: str,
    parts: int | None = None,
    sampling: str = "partition",
    size: int | None = None,
    combine: str = "calibrated",
    interval: str | None = None,
    coords: tuple[str, str] | None = None,
    keep: Path | None = None,
    family: str = "gaussian",
    priors: list[str] | None = None,
    missing: str = "raise",
    crs: str | None = None,
    engine: str = "auto",
    seed: int | None = None,
    scheduler: Scheduler = None,
    progress: bool | None = None,
    output: Output = None,
    new: Path | None = None,
    predictions: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Fit a model to subsets of a large survey, and print the combined estimates.

    Example: fieldfit subsemble yield.parquet "yield ~ n + matern(x, y)" --keep parts

    Args:
        data: The table to fit. A Parquet file is read in pieces.
        formula: The formula lines, each in quotes.
        parts: The number of subsets. By default 10, or more so that each has up to 100,000 rows.
        sampling: partition (disjoint and balanced in space), or overlapping: balanced or random.
        size: The rows in a subset.
        combine: calibrated, or from the subsets' spread alone mean, inverse_mse, trim5 or trim10.
        interval: For those four, wald or percentile.
        coords: The two columns in which subsets are balanced. By default, the field's.
        keep: A folder for the finished subsets, from which an interrupted run resumes.
        family: As for "fieldfit fit".
        priors: As for "fieldfit fit".
        missing: "drop" leaves out rows with a missing covariate; "raise" refuses them.
        crs: The coordinates' reference system, such as 4326.
        engine: auto, laplace, sir or mcmc.
        seed: Makes the result repeatable.
        progress: Show a progress bar. By default only a terminal gets one.
        output: Write the summary table to this CSV file.
        new: Rows to predict.
        predictions: Write those rows with their predictions to this table or map.
        plot: Draw the subsets and their estimates in this PNG, PDF or SVG file.
    """
    files.check_outputs([data, new], table=output, picture=plot, table_or_map=predictions)
    if bool(new) != bool(predictions):
        raise ff.InputError(
            "Give --new and --predictions together: the rows, and the file for them."
        )
    rows = ff.read(new) if new else None
    if rows is not None:
        _check_new(rows, formula, family, new)
    with cluster(scheduler) as executor, files.quietly():
        found = ff.subsemble(
            formula,
            data,
            parts=parts,
            sampling=sampling,
            size=size,
            combine=combine,
            interval=interval,
            coords=coords,
            keep=keep,
            family=family,
            priors=read_priors(priors or []),
            missing=missing,
            crs=crs,
            engine=engine,
            seed=seed,
            executor=executor,
            progress=progress,
        )
    if output:
        ff.write(found.summary().reset_index(), output)
    files.show(found, bool(found.problems), "subsemble")
    if rows is not None:
        from fieldfit.cli.prediction import write_beside

        write_beside(rows, found.predict(rows), predictions, crs, coords)
    if plot:
        files.save_figure(found.plot(), plot)


def _check_new(rows: Any, formula: tuple[str, ...], family: str, path: Path | None) -> None:
    """Before the long work, look for the columns of the mean's line."""
    from fieldfit.model.specification import specify

    lines = specify(formula, family, None).lines()
    nodes = [*(node for product in lines.mean.linear for node in product), *lines.mean.special]
    have = {name.casefold() for name in (*rows, *lines.latents, "pi")}
    for name in (name for node in nodes for name in node.names() if name.casefold() not in have):
        raise ff.InputError(f"'{path}' has no column '{name}', which the predictions need.")
