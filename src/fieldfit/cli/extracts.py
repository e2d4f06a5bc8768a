"""The commands that take many rows out of a saved fit, for a spreadsheet or a GIS."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.outcome import Outcome, from_rows


def effect(
    fit: flags.SavedFit,
    /,
    term: str,
    *,
    level: flags.Level = 0.95,
    points: int | None = None,
    coords: flags.Coords = None,
    crs: flags.Crs = None,
    output: flags.MapOutput = None,
) -> Outcome:
    """Write one term's curve or surface, on the link scale.

    Args:
        term: A term such as "s(x)", or a covariate for the sum of its terms, as in N + I(N^2).
        points: The number of values along each covariate.
    """

    def rows_of(fitted: "ff.Fit") -> Any:
        rows = fitted.effect(term, level, points)
        rows.attrs = fitted.data.attrs  # their CRS
        return rows

    return _extract(fit, rows_of, (output, files.table_or_map), crs, coords)


def latent(
    fit: flags.SavedFit,
    /,
    name: str,
    *,
    level: flags.Level = 0.95,
    output: flags.RowsOutput = None,
) -> Outcome:
    """Write the true values of a covariate that was read with error.

    Args:
        name: The covariate on the left of the measured() line.
    """
    return _extract(
        fit, lambda fitted: tables.flat(fitted.latent(name, level), "row"), (output, files.table)
    )


def residuals(
    fit: flags.SavedFit,
    /,
    *,
    leave_out: bool = False,
    coords: flags.Coords = None,
    crs: flags.Crs = None,
    output: flags.MapOutput = None,
) -> Outcome:
    """Write the fitted rows with their quantile residuals.

    These are standard normal if the model is right. The column "row" counts the data's rows from 0.
    A censored fit adds the column "censored": left, none or right.

    Args:
        leave_out: Predict each row without its own response. Use it with a field or many groups.
    """

    def rows_of(fitted: "ff.Fit") -> Any:
        found = tables.flat(fitted.residuals(leave_out).to_frame(), "row")
        if (censored := fitted.censored) is not None:
            found["censored"] = censored.to_numpy()
        return tables.beside(fitted.data.reset_index(drop=True), found, "fit")

    return _extract(fit, rows_of, (output, files.table_or_map), crs, coords)


def draws(fit: flags.SavedFit, /, *, output: flags.RowsOutput = None) -> Outcome:
    """Write the posterior draws of all that the summary lists."""
    return _extract(fit, _draws, (output, files.table))


def _draws(fitted: "ff.Fit") -> Any:
    import numpy as np
    import pandas as pd

    shape = next((each.shape for each in fitted.draws.values()), (0, 0))
    chain, draw = np.indices(shape).reshape(2, -1)
    values = pd.DataFrame({name: each.ravel() for name, each in fitted.draws.items()})
    return tables.beside(pd.DataFrame({"chain": chain, "draw": draw}), values, "fit")


def _extract(
    fit: Path,
    rows_of: Callable[["ff.Fit"], Any],
    output: tuple[Path | None, files.Kind],
    crs: str | None = None,
    coords: tuple[str, str] | None = None,
) -> Outcome:
    written = files.check_outputs([fit], output)
    fitted = ff.load(fit)
    rows = rows_of(fitted)
    for path in written:
        ff.write(rows, path, crs, coords=coords)
    return from_rows(fitted, rows, written)
