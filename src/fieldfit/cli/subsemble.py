"""The command for large surveys."""

from pathlib import Path
from typing import Annotated, Any, Literal

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.fit_flags import DEFAULTS, FitFlags
from fieldfit.cli.outcome import Outcome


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
    how: FitFlags = DEFAULTS,
    output: flags.Output = None,
    new: Path | None = None,
    predictions: Path | None = None,
    above: float | None = None,
    plot: Path | None = None,
    which: Annotated[list[Literal["samples", "estimates"]] | None, flags.SEVERAL] = None,
) -> Outcome:
    """Fit a model to subsets of a large survey, and combine them.

    Args:
        data: The table to fit. A Parquet file is read in pieces.
        formula: The formula lines, each in quotes, or a .toml model file.
        parts: The number of subsets. By default 10, or more so that each has up to 100,000 rows.
        sampling: partition (disjoint and balanced in space), or overlapping: balanced or random.
        size: The rows in a subset.
        combine: calibrated, or from the subsets' spread alone mean, inverse_mse, trim5 or trim10.
        interval: For those four, wald or percentile.
        coords: The two columns in which subsets are balanced. By default, the field's.
        keep: A folder for the finished subsets, from which an interrupted run resumes.
        output: Write the summary table to this .csv, .xlsx or .parquet file.
        new: Rows to predict.
        predictions: Write those rows with their predictions to this table or map.
        above: Add the probability that each predicted mean exceeds this value.
        plot: Draw the subsets and their estimates in this PNG, PDF or SVG file.
        which: The parts of that picture. By default both.
    """
    stated, sources = how.described(formula)
    outputs = (output, files.table), (predictions, files.table_or_map), (plot, files.picture)
    written = files.check_outputs([data, new, *sources], *outputs)
    flags.check_plot_flags(plot, which=which)
    if bool(new) != bool(predictions):
        raise ff.InputError(
            "Give --new and --predictions together: the rows, and the file for them."
        )
    rows = ff.read(new) if new else None
    if rows is not None:
        _check_new(rows, stated.formula, stated.family, new)
    with how.fitting(stated) as keywords:
        found = ff.subsemble(
            data=data,
            parts=parts,
            sampling=sampling,
            size=size,
            combine=combine,
            interval=interval,
            coords=coords,
            keep=keep,
            **keywords,
        )
    values = {"formula": stated.formula, "family": stated.family.lower(), "seed": found.seed}
    values |= {"summary": tables.flat(found.summary()), "subsets": tables.flat(found.subsets)}
    if output:
        ff.write(values["summary"], output)
    if predictions:
        predicted = tables.beside(rows, found.predict(rows, above=above))
        ff.write(predicted, predictions, how.crs, coords=coords)
    if plot:
        files.save_figure(found.plot(which), plot)
    return Outcome(str(found), values, written, found.problems, found.notes)


def _check_new(rows: Any, formula: tuple[str, ...], family: str, path: Path | None) -> None:
    """Before the long work, look for the columns of the mean's line."""
    from fieldfit.model.specification import specify

    lines = specify(formula, family, None).lines()
    nodes = [*(node for product in lines.mean.linear for node in product), *lines.mean.special]
    have = {name.casefold() for name in (*rows, *lines.latents, "pi")}
    for name in (name for node in nodes for name in node.names() if name.casefold() not in have):
        raise ff.InputError(f"'{path}' has no column '{name}', which the predictions need.")
