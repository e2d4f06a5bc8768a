"""Parquet files."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io.frames import from_memory


def is_parquet(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


@contextlib.contextmanager
def opened(file: Path) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with file.open("rb") as stream:
            yield parquet.ParquetFile(stream)
    except pa.ArrowException as error:
        raise InputError("It is not a complete Parquet file. Copy or write it again.") from error


def read(file: Path, names: Sequence[str] | None = None) -> pd.DataFrame:
    with opened(file) as parquet:
        return as_frame(parquet.read(names))


def as_frame(table: Any) -> pd.DataFrame:
    return from_memory(table.to_pandas(ignore_metadata=True, date_as_object=False))
