"""The command that predicts rows or a grid."""

from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.outcome import Outcome, from_rows


def predict(
    fit: flags.SavedFit,
    /,
    new: Path | None = None,
    *,
    cell: float | None = None,
    boundary: Path | None = None,
    at: list[str] | None = None,
    coords: flags.Coords = None,
    crs: flags.Crs = None,
    what: str = "mean",
    level: flags.Level = 0.95,
    above: float | None = None,
    exclude: list[str] | None = None,
    output: flags.MapOutput = None,
) -> Outcome:
    """Predict rows or a grid, and write a table or a map.

    Args:
        new: The rows to predict, in a table or a GIS file. By default, the fitted ones.
        cell: Predict a grid of cells with this side, which is in metres for degrees.
        boundary: The grid's boundary, in a GIS file or a table. By default it covers the data.
        at: A covariate on the grid, as NAME=VALUE or NAME=FILE. Repeat the flag for more, and a
            name for several levels.
        what: mean, median (if the response is transformed), link, response (a new observation),
            forecast, or a parameter such as sigma.
        above: Add the probability of exceeding this value.
        exclude: A term to leave out, such as "(1 | plot)". Repeat the flag for more.
    """
    from fieldfit.cli import grids
    from fieldfit.io import gdal

    settings = grids.read_at(at or [])
    inputs = [fit, new, boundary, *grids.files_in(settings)]
    written = files.check_outputs(inputs, (output, files.table_or_map))
    if (cell is not None and new) or (cell is None and (boundary or at)):
        raise ff.InputError("Give either a file of rows, or --cell with any --boundary and --at.")
    fitted = ff.load(fit)
    given = new if cell is None else fitted.grid(cell, boundary, settings, coords)
    predictions = fitted.predict(given, what, level, above, exclude or ())
    coords = coords if cell is None else None  # a grid knows its own
    own = _own_columns(fitted, given, output)
    # A raster has the predictions alone. Other files have the rows' own columns too.
    alone = output and gdal.extension(output) in gdal.RASTERS and coords is None
    rows = predictions if alone else tables.beside(own, predictions)
    if output:
        ff.write(rows, output, crs, coords=coords)
    outcome = from_rows(fitted, rows, written)
    return outcome.after_reading(own) if new else outcome


def _own_columns(fitted: "ff.Fit", given: Any, path: Path | None) -> Any:
    from fieldfit.geo.writing import is_map
    from fieldfit.io.tables import as_frame

    names = list(fitted.data) if path and is_map(path) else []
    return fitted.data if given is None else as_frame(given, names)
