"""Tables in and out: from a file or another library's frame to pandas, and back to a file."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io import delimited, gdal, geotiff, parquet, text, workbooks
from fieldfit.io.atomic import replacing
from fieldfit.io.cells import plain_spaces
from fieldfit.io.frames import from_memory
from fieldfit.io.labels import with_labels
from fieldfit.io.paths import WORKBOOKS, file_of, split_part

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
WRITTEN = (*_SEPARATORS, ".xlsx", *parquet.EXTENSIONS)
_READ = (*text.EXTENSIONS, *WORKBOOKS, *parquet.EXTENSIONS, *gdal.RASTERS, *gdal.VECTORS)


def read(
    path: str | os.PathLike[str], layer: str | None = None, *, sheet: str | None = None
) -> pd.DataFrame:
    """Read a local table or map.

    A .csv, .tsv or .txt file, gzipped or not, is read as people and spreadsheets save it. The
    encoding, separator, header line, decimal mark and column types come from the content. What
    could be read in two ways stays text or raises `InputError`. So it is with the text in an Excel
    or OpenDocument workbook, whose numbers and dates are taken as stored. Parquet keeps its types.
    Rows of units, repeated headers and totals that were skipped are told in ``attrs["notes"]``.

    A GeoPackage, GeoParquet, GeoJSON or shapefile (also zipped) gives `x` and `y` for points, and
    otherwise `geometry`. A GeoTIFF gives a row for each pixel with data. The CRS is in
    ``attrs["crs"]``.

    `sheet` or `layer` names one of several, and so does the path: ``trial.xlsx#Yield``.
    """
    own, part = split_part(path)
    with text.reading(own) as file:
        parts = [each for each in (part, layer, sheet) if each is not None]
        if len(set(map(str, parts))) > 1:
            raise InputError(f"Both {parts[0]!r} and {parts[-1]!r} are asked for. Name one.")
        return _read(file, parts[0] if parts else None)


def is_readable(path: str | os.PathLike[str]) -> bool:
    """Whether the name ends like a table's or a map's."""
    return gdal.extension(file_of(path)) in _READ


def _read(file: Path, part: str | None) -> pd.DataFrame:
    extension = gdal.extension(file)
    if extension not in _READ:
        raise InputError(
            "A table's name must end in .csv, .tsv, .txt, .gz, .xlsx, .xls, .ods or .parquet, and "
            "a map's in .gpkg, .geojson, .shp, .zip or .tif. Save it as CSV."
        )
    if extension in gdal.VECTORS:
        from fieldfit.io import vectors  # Shapely is slow to import

        return vectors.read(file, part)
    if extension in WORKBOOKS:
        return workbooks.read(file, part)
    if part is not None:
        raise InputError("It has no layers or sheets. Leave out layer= and sheet=.")
    if extension in parquet.EXTENSIONS:
        return parquet.read(file)
    if extension in gdal.RASTERS:
        return geotiff.read(file)
    is_txt = file.name.lower().endswith((".txt", ".txt.gz"))
    return delimited.parse(text.read_text(file), spaces_separate=is_txt)


def as_frame(data: object, names: Collection[str] = ()) -> pd.DataFrame:
    """A pandas frame from a pandas or polars frame, a dict of columns, or a file's path.

    A file's header may spell one of `names` with other capitals or spaces, if just one does.
    """
    if not isinstance(data, str | os.PathLike):
        return from_memory(data)
    frame = read(data)
    for name in [name for name in names if name not in frame]:
        alike = [c for c in frame if _loosely(c) == _loosely(name) and c not in names]
        if len(alike) == 1 and sum(_loosely(other) == _loosely(name) for other in names) == 1:
            frame = frame.rename(columns={alike[0]: name})
    return frame


def _loosely(name: str) -> str:
    return plain_spaces(name).casefold()


def write(frame: pd.DataFrame | pd.Series, path: str | os.PathLike[str]) -> None:
    """Write a .csv, .tsv, .xlsx or .parquet file, completely or not at all.

    The index comes first, unless it is whole numbers without a name.

    In .csv and .tsv, text that a spreadsheet would run as a formula gets an apostrophe, which
    `read` removes.
    """
    check_extension(path)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    frame = with_labels(from_memory(frame))
    with replacing(path) as temporary:
        try:
            _dump(frame, temporary, gdal.extension(path))
        except (InputError, UnicodeError) as error:
            raise InputError(f"Cannot write '{path}'. {error}") from None
        except OSError as error:
            raise InputError(f"Cannot write '{path}': {error.strerror}. Make room.") from error


def check_extension(path: str | os.PathLike[str]) -> None:
    if gdal.extension(path) not in WRITTEN:
        raise InputError(
            f"Cannot write a table to '{path}'. End the name in .csv, .tsv, .xlsx or .parquet."
        )


def _dump(frame: pd.DataFrame, file: Path, extension: str) -> None:
    if extension == ".xlsx":
        from fieldfit.io import xlsx  # XlsxWriter is slow to import

        xlsx.dump(frame, file)
    elif extension in parquet.EXTENSIONS:
        parquet.dump(frame, file)
    else:
        delimited.dump(frame, file, _SEPARATORS[extension])
