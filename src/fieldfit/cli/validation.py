"""The commands that judge saved fits."""

from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.cli.flags import Output, Scheduler, cluster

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
    level: float = 0.95,
    seed: int | None = None,
    scheduler: Scheduler = None,
    progress: bool | None = None,
    output: Output = None,
    predictions: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Cross-validate saved fits on the same folds, and print their scores.

    Example: fieldfit cv plain.fit spatial.fit --scheme buffered --n 20 --plot cv.png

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
        level: The probability inside the intervals.
        seed: Fixes the folds. By default it is the first fit's.
        progress: Show a progress bar. By default only a terminal gets one.
        output: Write the scores to this CSV file.
        predictions: Write the held-out predictions to this CSV file.
        plot: Draw the predictions and folds in this PNG, PDF or SVG file.
    """
    files.check_outputs([*fits, predictions], table=output, picture=plot)
    files.check_outputs([*fits], table=predictions)
    flags = {"k": k, "column": column, "size": size, "radius": radius, "n": n, "time": time}
    chosen = _scheme(scheme, {**flags, "time_radius": time_radius, "coords": coords})
    loaded = _load(fits)
    with cluster(scheduler) as executor, files.quietly():
        found = ff.cross_validate(
            loaded if len(loaded) > 1 else loaded.popitem()[1],
            chosen,
            level=level,
            seed=seed,
            executor=executor,
            progress=progress,
        )
    if output:
        ff.write(found.scores.reset_index(), output)
    if predictions:
        ff.write(found.predictions, predictions)
    files.show(found, bool(found.problems), "cross-validation")
    if plot:
        files.save_figure(found.plot(), plot)


def compare(
    *fits: Path, progress: bool | None = None, output: Output = None, plot: Path | None = None
) -> None:
    """Compare saved fits by the leave-one-out density, LPML, WAIC and DIC.

    Example: fieldfit compare plain.fit spatial.fit

    Args:
        fits: Files from "fieldfit fit -o", all of the same rows.
        progress: Show a progress bar. By default only a terminal gets one.
        output: Write the criteria to this CSV file.
        plot: Draw the gaps and the shared posteriors in this PNG, PDF or SVG file.
    """
    files.check_outputs([*fits], table=output, picture=plot)
    with files.quietly():
        found = ff.compare(_load(fits), progress=progress)
    if output:
        ff.write(found.reset_index(), output)
    files.show(found, bool(found.problems), "comparison")
    if plot:
        files.save_figure(found.plot(), plot)


def report(fit: Path, /, *, output: Output = None, progress: bool | None = None) -> None:
    """Write a saved fit's report: one HTML file with the model, its checks, tables and plots.

    Example: fieldfit report ndvi.fit -o ndvi.html

    Args:
        fit: A file from "fieldfit fit -o".
        output: The HTML file. By default it lies beside the fit, and has its name.
        progress: Show a progress bar. By default only a terminal gets one.
    """
    page = output or fit.parent / f"{fit.stem}.html"
    fitted = ff.load(fit)
    files.check_outputs([fit], page=page)
    fitted.report(page, progress=progress)
    print(f"Wrote {page}")


def _load(paths: tuple[Path, ...]) -> dict[str, "ff.Fit"]:
    """By the files' names, or by their paths if two share a name."""
    if not paths:
        raise ff.InputError("Name the saved fits, as in: plain.fit spatial.fit")
    if len({path.expanduser().resolve() for path in paths}) < len(paths):
        raise ff.InputError("One of the fits is named twice.")
    by_stem = len({path.stem for path in paths}) == len(paths)
    return {path.stem if by_stem else str(path): ff.load(path) for path in paths}


def _scheme(name: str | None, flags: dict[str, Any]) -> Any:
    given = {flag: value for flag, value in flags.items() if value is not None}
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
