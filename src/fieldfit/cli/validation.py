"""The commands that judge saved fits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.outcome import Outcome
from fieldfit.cli.workers import cluster, quietly

# Each scheme's class, the flags that select it, and the others that it takes.
SCHEMES: dict[str, tuple[str, set[str], set[str]]] = {
    "groups": ("Groups", {"column"}, {"k"}),
    "blocks": ("Blocks", {"size"}, {"k", "coords"}),
    "buffered": ("BufferedLOO", {"radius", "n", "time", "time_radius"}, {"coords"}),
    "kfold": ("KFold", set(), {"k"}),
}


def cv(
    *fits: Path,
    scheme: str | None = None,
    k: int | None = None,
    column: str | None = None,
    size: float | None = None,
    radius: float | None = None,
    n: int | None = None,
    time: str | None = None,
    time_radius: float | None = None,
    coords: tuple[str, str] | None = None,
    level: flags.Level = 0.95,
    seed: int | None = None,
    scheduler: flags.Scheduler = None,
    progress: flags.Progress = None,
    output: flags.Output = None,
    predictions: Path | None = None,
    plot: Path | None = None,
    which: Annotated[list[Literal["predictions", "pit", "folds"]] | None, flags.SEVERAL] = None,
    outline: flags.Outline = None,
) -> Outcome:
    """Cross-validate fits on the same folds, and print their scores.

    Args:
        fits: Files from "fieldfit fit -o", all of the same rows.
        scheme: kfold (the default), groups, blocks or buffered. A flag of one alone selects it.
        k: The number of folds.
        column: For groups: the column whose levels are held out in turn.
        size: For blocks: the side of square blocks, in metres if the coordinates are degrees.
        radius: For buffered: that of the buffer. By default, the fitted range.
        n: For buffered: hold out a sample of this many places.
        time: For buffered: a column of times or dates.
        time_radius: For buffered: rows further apart in time stay in the training data.
        coords: The two coordinates' columns, separated by a space. By default, the field's.
        seed: Fixes the folds. By default it is the first fit's.
        output: Write the scores to this .csv, .xlsx or .parquet file.
        predictions: Write the held-out predictions to this .csv, .xlsx or .parquet file.
        plot: Draw the predictions and folds in this PNG, PDF or SVG file.
        which: The parts of that picture.
    """
    outputs = (output, files.table), (predictions, files.table), (plot, files.picture)
    written = files.check_outputs([*fits, outline], *outputs)
    flags.check_plot_flags(plot, which=which, outline=outline)
    options = {"k": k, "column": column, "size": size, "radius": radius, "n": n, "time": time}
    chosen = _scheme(scheme, {**options, "time_radius": time_radius, "coords": coords})
    loaded = _load(fits)
    with cluster(scheduler) as executor, quietly():
        found = ff.cross_validate(
            loaded if len(loaded) > 1 else next(iter(loaded.values())),
            chosen,
            level=level,
            seed=seed,
            executor=executor,
            progress=progress,
        )
    if output:
        ff.write(tables.flat(found.scores), output)
    if predictions:
        ff.write(found.predictions, predictions)
    if plot:
        files.save_figure(found.plot(which, outline=outline, coords=coords), plot)
    values = {key: tables.flat(getattr(found, key)) for key in ("scores", "differences", "folds")}
    return _judged(
        found, loaded, {"seed": found.seed, "radius": found.radius, **values}, written, found.notes
    )


def compare(
    *fits: Path,
    progress: flags.Progress = None,
    output: flags.Output = None,
    plot: Path | None = None,
    names: list[str] | None = None,
) -> Outcome:
    """Compare fits by the leave-one-out density, LPML, WAIC and DIC.

    Args:
        fits: Files from "fieldfit fit -o", all of the same rows.
        output: Write the criteria to this .csv, .xlsx or .parquet file.
        plot: Draw the gaps and the shared posteriors in this PNG, PDF or SVG file.
        names: A name in the summaries whose posteriors are drawn. Repeat the flag for more.
    """
    written = files.check_outputs(fits, (output, files.table), (plot, files.picture))
    flags.check_plot_flags(plot, names=names)
    loaded = _load(fits)
    with quietly():
        found = ff.compare(loaded, progress=progress)
    if output:
        ff.write(tables.flat(found), output)
    if plot:
        files.save_figure(found.plot(names), plot)
    return _judged(found, loaded, {"table": tables.flat(found)}, written)


def _judged(
    found: Any,
    fits: dict[str, "ff.Fit"],
    values: dict[str, Any],
    written: list[Path],
    notes: Sequence[str] = (),
) -> Outcome:
    """A doubtful fit makes its scores doubtful too."""
    from fieldfit.problem import Problem

    inherited = [
        Problem(f"In '{name}': {problem.message}", problem.remedy)
        for name, fitted in fits.items()
        for problem in fitted.check().problems
    ]
    return Outcome(str(found), values, written, [*found.problems, *inherited], notes)


def _load(paths: tuple[Path, ...]) -> dict[str, "ff.Fit"]:
    """By the files' names, or by their paths if two share a name."""
    if not paths:
        raise ff.InputError("Name the saved fits, as in: plain.fit spatial.fit")
    if len({path.expanduser().resolve() for path in paths}) < len(paths):
        raise ff.InputError("One of the fits is named twice.")
    by_stem = len({path.stem for path in paths}) == len(paths)
    return {path.stem if by_stem else str(path): ff.load(path) for path in paths}


def _scheme(name: str | None, options: dict[str, Any]) -> Any:
    given = {flag: value for flag, value in options.items() if value is not None}
    selected = (each for each, (_, own, _) in SCHEMES.items() if own & given.keys())
    name = name.lower() if name else next(selected, "kfold")
    if name not in SCHEMES:
        raise ff.InputError(f"--scheme must be kfold, groups, blocks or buffered, not '{name}'.")
    make, own, others = SCHEMES[name]
    if stray := sorted(given.keys() - own - others):
        raise ff.InputError(f"--{stray[0].replace('_', '-')} does not apply to --scheme {name}.")
    if name == "groups" and "column" not in given:
        raise ff.InputError("--scheme groups needs --column, such as --column plot.")
    return getattr(ff, make)(**given)
