"""The commands for management zones and for correlated errors."""

from pathlib import Path
from typing import Annotated, Any, Literal

import fieldfit as ff
from fieldfit.cli import files, flags, tables
from fieldfit.cli.outcome import Outcome, from_fit


def zones(
    fit: flags.SavedFit,
    /,
    covariate: str,
    *,
    cuts: Annotated[list[float] | None, flags.SEVERAL] = None,
    min_area: float | None = None,
    level: flags.Level = 0.95,
    grid: Path | None = None,
    crs: str | None = None,
    coords: tuple[str, str] | None = None,
    output: flags.Output = None,
    plot: Path | None = None,
    which: Annotated[list[Literal["curve", "map", "probability"]] | None, flags.SEVERAL] = None,
    outline: flags.Outline = None,
) -> Outcome:
    """Divide the field where a covariate's curve turns or bends.

    Args:
        covariate: A number in the model, which may be latent.
        cuts: Your own cut-offs, separated by spaces.
        min_area: Smaller patches join a neighbouring zone. In square metres for degrees.
        crs: The coordinates' reference system, for a map from a fit that has none.
        grid: Cells to divide in place of the fitted ones, with the covariate's values.
        coords: The two coordinates' columns, if their names are unusual.
        output: Write the polygons to a .gpkg or .geojson file, or the cells to a .tif or table.
        plot: Draw the curve and the maps in this PNG, PDF or SVG file.
        which: The parts of that picture. By default all.
    """
    written = files.check_outputs(
        [fit, grid, outline], (output, files.table_or_map), (plot, files.picture)
    )
    flags.check_plot_flags(plot, which=which, outline=outline)
    fitted = ff.load(fit)
    found = fitted.zones(covariate, cuts, min_area, level=level, grid=grid, coords=coords)
    if output:
        found.write(output, crs)
    if plot:
        files.save_figure(found.plot(which, outline=outline), plot)
    values = {"cuts": tables.flat(found.cuts), "zones": tables.flat(found.summary())}
    return from_fit(fitted, str(found), values, written)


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
    output: flags.Output = None,
    covariance: Path | None = None,
) -> Outcome:
    """Tell what correlated readings are worth, and average them.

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
    written = files.check_outputs([data], (output, files.table_or_map), (covariance, files.table))
    if (output or covariance) and cell is None:
        raise ff.InputError("Only cells can be written. Give their size with --cell.")
    frame = ff.read(data)
    if sd is None or range is None:
        if frame.shape[0] != frame.shape[1] or (sd, range, cell) != (None, None, None):
            raise ff.InputError("Describe the points' error with both --sd and --range.")
        return _inflations([_row("errors", len(frame), ff.inflation(frame))], written, [])
    error = ff.Matern(sd, range, nu)
    frame.attrs |= {"crs": crs} if crs else {}
    found = ff.inflation(error, _coordinates(frame, coords))
    rows = [_row("points", len(frame), found)]
    if cell is not None:
        blocks = ff.upscale(frame, coords=coords, cell=cell, error=error)
        rows.append(_row("cells", len(blocks.cells), ff.inflation(blocks.covariance)))
        _write_blocks(blocks, output, covariance)
    note = "No two points are within that range. For degrees, give it in metres."
    return _inflations(rows, written, [note] if found.factor < 1.001 else [])


def _coordinates(frame: Any, coords: tuple[str, str] | None) -> Any:
    from fieldfit.geo.upscaling import coordinate_names

    return frame[coordinate_names(frame, coords)]


def _write_blocks(found: Any, output: Path | None, covariance: Path | None) -> None:
    if covariance:
        if hasattr(found.covariance, "toarray"):
            raise ff.InputError("The cells are too many for a matrix file. Use a larger --cell.")
        names = "cell " + found.cells["cell"].astype(str)
        ff.write(dict(zip(names, found.covariance, strict=True)), covariance)
    if output:
        ff.write(found.cells, output)


def _row(noun: str, count: int, found: "ff.Inflation") -> dict[str, Any]:
    sizes = {name: getattr(found, name) for name in ("factor", "effective_size", "variance")}
    return {"of": noun, "count": count, **sizes}


def _inflations(rows: list[dict[str, Any]], written: list[Path], notes: list[str]) -> Outcome:
    line = (
        "{count:,} {of}: inflation factor {factor:.6g}, effective size {effective_size:.6g}, "
        "matching independent variance {variance:.6g}"
    )
    text = "\n".join([*map(line.format_map, rows), *notes])
    return Outcome(text, {"table": rows}, written, notes=notes)
