"""Parquet files."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io.frames import from_memory, whole_numbers

EXTENSIONS = (".parquet", ".pq")
# What pandas calls the columns of Python objects that have one Parquet type.
_UNIFORM = ("string", "boolean", "floating", "decimal", "time", "bytes", "empty")


def is_parquet(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in EXTENSIONS


@contextlib.contextmanager
def opened(file: Path) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    with file.open("rb") as stream:
        try:
            yield parquet.ParquetFile(stream, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):  # the disk's fault, and not the file's
                raise
            raise InputError(
                "It is not a complete Parquet file. Copy or write it again."
            ) from error


def read(file: Path, names: Sequence[str] | None = None) -> pd.DataFrame:
    with opened(file) as parquet:
        table = parquet.read(names)
        frame, geo = as_frame(table), (table.schema.metadata or {}).get(b"geo")
    if geo is None or names is not None:
        return frame
    from fieldfit.io.geoparquet import with_geometry  # Shapely is slow to import

    return with_geometry(frame, geo)


def as_frame(table: Any) -> pd.DataFrame:
    import pyarrow as pa

    table.validate(full=True)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame = from_memory(
        table.to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=nullable.get)
    )
    for name in [name for name, kind in frame.dtypes.items() if kind in nullable.values()]:
        frame[name] = whole_numbers(frame[name].array)
    return frame


def dump(frame: pd.DataFrame, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    table = pa.table({name: pa.array(_storable(values)) for name, values in frame.items()})
    with path.open("wb") as stream:
        parquet.write_table(table, stream, write_page_checksum=True)


def _storable(values: pd.Series) -> pd.Series:
    """A column of shapes, or of several types, becomes text."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    distinct = values.cat.categories if is_category else values
    kind = pd.api.types.infer_dtype(distinct)
    if distinct.dtype.kind in "biufmM" or kind in _UNIFORM:
        return values
    if kind == "date":  # perhaps with times among them, which Arrow would cut off
        values = values.map(pd.Timestamp, na_action="ignore")
    values = values.astype(object).convert_dtypes()
    return values if values.dtype.kind in "biufmM" else values.map(str, na_action="ignore")
