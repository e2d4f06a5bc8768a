"""The command that joins surveys on one lattice."""

from pathlib import Path
from typing import Annotated, Literal

import fieldfit as ff
from fieldfit.cli import files, flags
from fieldfit.cli.outcome import Outcome

Which = Literal["locations", "distributions", "response"]


def align(
    surveys: list[Path],
    /,
    *,
    cell: float,
    coords: tuple[str, str] | None = None,
    by: str | None = None,
    valid: list[str] | None = None,
    channels: Annotated[list[str] | None, flags.SEVERAL] = None,
    method: str = "nearest",
    neighbours: int | None = None,
    covariance: str = "mean",
    boundary: Path | None = None,
    crs: str | None = None,
    max_distance: float | None = None,
    output: flags.Output = None,
    plot: Path | None = None,
    which: Annotated[list[Which] | None, flags.SEVERAL] = None,
    response: str | None = None,
) -> Outcome:
    """Put surveys that sampled different points on one square lattice.

    Args:
        surveys: The logs, as tables or GIS files.
        cell: A cell's side, in the coordinates' units, or in metres if they are degrees.
        coords: The two coordinate columns. By default, those named like x and y, or lon and lat.
        by: The column that tells repeated surveys apart, or a new one for their files' names.
        valid: "COLUMN=LOW:HIGH" drops other readings. An end may be blank. Repeat for more.
        channels: The columns to align, separated by spaces. By default, the numeric ones.
        method: "nearest" averages the readings nearest to each centre; "mean", those in the cell.
        neighbours: Their number for the smallest survey; the others get more in proportion.
        covariance: "mean" for that of each cell's means, or "readings" for its readings' own.
        boundary: A file with the field's outline.
        crs: The coordinates' reference system, such as 28992.
        max_distance: Readings further than this from a cell's centre are not used for it.
        output: Write the cells to this table or map.
        plot: Draw the locations, distributions and response in this PNG, PDF or SVG file.
        which: The parts of that picture. By default all.
        response: The channel to draw against the others.
    """
    written = files.check_outputs(
        [*surveys, boundary], (output, files.table_or_map), (plot, files.picture)
    )
    flags.check_plot_flags(plot, which=which, response=response)
    cells = ff.align(
        surveys,
        coords=coords,
        cell=cell,
        by=by,
        valid=dict(map(_range, valid or [])),
        channels=channels,
        method=method,
        neighbours=neighbours,
        covariance=covariance,
        boundary=boundary,
        crs=crs,
        max_distance=max_distance,
    )
    if output:
        ff.write(cells, output)
    if plot:
        files.save_figure(cells.plot(which, response=response), plot)
    values = {"count": len(cells), "crs": cells.attrs.get("crs"), "surveys": cells.counts}
    text = f"{cells.summary()}\n\n{_last_line(len(cells), output, values['crs'])}"
    return Outcome(text, values, written, notes=cells.notes)


def _range(flag: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, ends = flag.rpartition("=")
    try:
        low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        if name:
            return name.strip(), (low, high)
    except ValueError:
        pass
    raise ff.InputError(f"Cannot read --valid '{flag}'. Give COLUMN=LOW:HIGH, as in ndvi=0:1.")


def _last_line(rows: int, output: Path | None, crs: str | None) -> str:
    from fieldfit.geo.writing import is_map

    if output is None:
        return "Nothing was saved. Add -o cells.csv to keep the cells."
    hint = f" A table holds no CRS, so fit it with --crs '{crs}'."
    return f"Wrote {rows:,} rows to '{output}'.{hint if crs and not is_map(output) else ''}"
