"""The command for correlated errors."""

from pathlib import Path
from typing import Any

import fieldfit as ff
from fieldfit.cli import files, flags
from fieldfit.cli.outcome import Outcome


def inflate(
    data: Path,
    /,
    *,
    sd: float | None = None,
    range: float | None = None,
    nu: float = 1.0,
    coords: flags.Coords = None,
    crs: flags.Crs = None,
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
