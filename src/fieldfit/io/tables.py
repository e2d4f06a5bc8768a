"""Tables in and out: from a file or another library's frame to pandas, and back to a file."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io import delimited, gdal, geotiff, parquet
from fieldfit.io.atomic import replacing
from fieldfit.io.frames import from_memory
from fieldfit.io.text import read_text, reading

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def read(path: str | os.PathLike[str], layer: str | None = None) -> pd.DataFrame:
    """Read a local table or map.

    A .csv, .tsv or .txt file, gzipped or not, is read as people and spreadsheets save it. The
    encoding, separator, header line, decimal mark and column types come from the content. What
    could be read in two ways stays text or raises `InputError`.

    A GeoPackage, GeoJSON file or shapefile (also zipped) gives `x` and `y` for points, and
    otherwise `geometry`; `layer` chooses among several. A GeoTIFF gives a row for each pixel with
    data. The CRS is in ``attrs["crs"]``.
    """
    with reading(path) as file:
        if gdal.extension(file) in gdal.VECTORS:
            from fieldfit.io import vectors  # Shapely is slow to import

            return vectors.read(file, layer)
        if layer is not None:
            raise InputError("It has no layers. Leave out layer=.")
        if parquet.is_parquet(file):
            return parquet.read(file)
        if gdal.extension(file) in gdal.RASTERS:
            return geotiff.read(file)
        is_txt = file.name.lower().endswith((".txt", ".txt.gz"))
        return delimited.parse(read_text(file), spaces_separate=is_txt)


def as_frame(data: object, names: Collection[str] = ()) -> pd.DataFrame:
    """A pandas frame from a pandas or polars frame, a dict of columns, or a file's path.

    A file's header may spell one of `names` in another letter case, if just one column does.
    """
    if not isinstance(data, str | os.PathLike):
        return from_memory(data)
    frame = read(data)
    for name in [name for name in names if name not in frame]:
        alike = [c for c in frame if c.casefold() == name.casefold() and c not in names]
        if len(alike) == 1 and sum(other.casefold() == name.casefold() for other in names) == 1:
            frame = frame.rename(columns={alike[0]: name})
    return frame


def write(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a .csv or .tsv file in UTF-8, without the index, completely or not at all.

    Text that a spreadsheet would run as a formula gets an apostrophe, which `read` removes.
    """
    separator = separator_for(path)
    with replacing(path) as temporary:
        delimited.dump(from_memory(frame), temporary, separator)


def separator_for(path: str | os.PathLike[str]) -> str:
    extension = Path(path).suffix.lower()
    if extension not in SEPARATORS:
        raise InputError(f"Cannot write a table to '{path}'. End the name in .csv or .tsv.")
    return SEPARATORS[extension]
