"""The commands for management zones and for correlated errors."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.cli.flags import Output


def zones(
    fit: Path,
    covariate: str,
    /,
    *,
    cuts: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    min_area: float | None = None,
    level: float = 0.95,
    grid: Path | None = None,
    crs: str | None = None,
    coords: tuple[str, str] | None = None,
    output: Output = None,
    plot: Path | None = None,
) -> None:
    """Divide the field where the fitted curve in a covariate turns or bends.

    Example: fieldfit zones ndvi.fit er --min-area 500 -o zones.gpkg --plot zones.png

    Args:
        fit: A file from "fieldfit fit -o".
        covariate: A number in the model, which may be latent.
        cuts: Your own cut-offs, separated by spaces.
        min_area: Smaller patches join a neighbouring zone. In square metres for degrees.
        level: The probability inside the intervals.
        crs: The coordinates' reference system, for a map from a fit that has none.
        grid: Cells to divide in place of the fitted ones, with the covariate's values.
        coords: The two coordinates' columns, if their names are unusual.
        output: Write the polygons to a .gpkg or .geojson file, or the cells to a .tif or .csv.
        plot: Draw the curve and the maps in this PNG, PDF or SVG file.
    """
    files.check_outputs([fit, grid], table_or_map=output, picture=plot)
    found = ff.load(fit).zones(covariate, cuts, min_area, level=level, grid=grid, coords=coords)
    print(found)
    if output:
        found.write(output, crs)
    if plot:
        files.save_figure(found.plot(), plot)


def inflate(
    data: Path,
    /,
    *,
    sd: float | None = None,
    range: float | None = None,
    nu: float = 1.0,
    coords: tuple[str, str] | None = None,
    crs: str | None = None,
    cell: float | None = None,
    output: Output = None,
    covariance: Path | None = None,
) -> None:
    """Tell how many independent readings some correlated ones are worth, and average them.

    Example: fieldfit inflate points.csv --sd 0.45 --range 12 --cell 10 -o cells.csv

    Args:
        data: A table of points. Without --sd and --range, a covariance matrix with a header line.
        sd: That of the points' Matérn error.
        range: The distance at which its correlation is about 0.14, in metres for degrees.
        nu: Its smoothness.
        coords: The two coordinates' columns, if their names are unusual.
        crs: Their reference system, such as 4326.
        cell: Also average the points into square cells with this side.
        output: Write those cells to this table or map.
        covariance: Write their errors' covariance to this CSV file, for known_error(cov="FILE").
    """
    files.check_outputs([data], table_or_map=output, table=covariance)
    if (output or covariance) and cell is None:
        raise ff.InputError("Only cells can be written. Give their size with --cell.")
    frame = ff.read(data)
    if sd is None or range is None:
        if frame.shape[0] != frame.shape[1] or (sd, range, cell) != (None, None, None):
            raise ff.InputError("Describe the points' error with both --sd and --range.")
        _print("errors", len(frame), ff.inflation(frame))
        return
    error = ff.Matern(sd, range, nu)
    frame.attrs |= {"crs": crs} if crs else {}
    _print("points", len(frame), found := ff.inflation(error, _coordinates(frame, coords)))
    if found.factor < 1.001:
        print("No two points are within that range. For degrees, give it in metres.")
    if cell is not None:
        _upscale(ff.upscale(frame, coords=coords, cell=cell, error=error), output, covariance)


def _coordinates(frame: Any, coords: tuple[str, str] | None) -> Any:
    from fieldfit.geo.upscaling import coordinate_names

    return frame[coordinate_names(frame, coords)]


def _upscale(found: Any, output: Path | None, covariance: Path | None) -> None:
    _print("cells", len(found.cells), ff.inflation(found.covariance))
    if covariance:
        if hasattr(found.covariance, "toarray"):
            raise ff.InputError("The cells are too many for a matrix file. Use a larger --cell.")
        names = "cell " + found.cells["cell"].astype(str)
        ff.write(dict(zip(names, found.covariance, strict=True)), covariance)
    if output:
        ff.write(found.cells, output)


def _print(noun: str, count: int, found: Any) -> None:
    print(
        f"{count:,} {noun}: inflation factor {found.factor:.6g}, effective size "
        f"{found.effective_size:.6g}, matching independent variance {found.variance:.6g}"
    )
