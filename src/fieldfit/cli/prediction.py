"""The grid's flags and the output of `fieldfit predict`."""

from pathlib import Path
from typing import Any

import pandas as pd

import fieldfit as ff
from fieldfit.cli import files
from fieldfit.geo.covariates import is_source
from fieldfit.geo.writing import is_map
from fieldfit.io import gdal
from fieldfit.io.tables import as_frame


def read_at(flags: list[str]) -> dict[str, Any]:
    found: dict[str, list[Any]] = {}
    for flag in flags:
        name, _, value = (part.strip() for part in flag.partition("="))
        if not (name and value):
            raise ff.InputError(f"Cannot read --at '{flag}'. Give NAME=VALUE or NAME=FILE.")
        parts = [part.strip() for part in value.split(",")]
        if len(parts) > 1 and pd.notna(pd.to_numeric(parts, errors="coerce")).all():
            repeated = " ".join(f"--at {name}={part}" for part in parts)
            raise ff.InputError(f"--at takes one value. For several, repeat it: {repeated}")
        found.setdefault(name, []).append(_value(value))
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def _value(text: str) -> Any:
    """A number with a leading zero, such as plot 007, is a label."""
    if is_source(text):
        return Path(text)
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) or (text[0] == "0" and text[1:2].isdigit()) else number


def files_in(settings: dict[str, Any]) -> list[Path]:
    return [value for value in settings.values() if isinstance(value, Path)]


def write(
    fitted: ff.Fit,
    new: Path | pd.DataFrame | None,
    predictions: pd.DataFrame,
    path: Path | None,
    crs: str | None,
    coords: tuple[str, str] | None,
) -> None:
    """A raster has the predictions alone. Other files have the rows' own columns too."""
    as_map = path is not None and is_map(path)
    if path and gdal.extension(path) in gdal.RASTERS and coords is None:
        ff.write(predictions, path, crs)
        return
    rows = fitted.data if new is None else as_frame(new, list(fitted.data) if as_map else ())
    write_beside(rows, predictions, path, crs, coords)


def write_beside(
    rows: pd.DataFrame,
    predictions: pd.DataFrame,
    path: Path | None,
    crs: str | None,
    coords: tuple[str, str] | None,
) -> None:
    for name, column in predictions.items():
        while name in rows:  # the user's own columns keep their names
            name = f"predicted_{name}"
        rows[name] = column.to_numpy()
    if path and is_map(path):
        rows.attrs = predictions.attrs
        ff.write(rows, path, crs, coords=coords)
    else:
        files.write_table(rows, path)
