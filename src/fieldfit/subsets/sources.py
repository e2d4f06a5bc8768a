"""Where the subsets' rows come from: a table in memory, or a Parquet file read in pieces."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.io import parquet
from fieldfit.io.tables import as_frame
from fieldfit.io.text import reading

ROWS_AT_ONCE = 250_000


class InMemory:
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.names, self.rows = frame, list(frame), len(frame)
        self.notes: Sequence[str] = frame.attrs.get("notes", ())

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        return self._frame[list(names)]

    def subsets(self, names: Sequence[str], rows: Sequence[Array]) -> Iterator[pd.DataFrame]:
        return (self.columns(names).iloc[own] for own in rows)


class OnDisk:
    """A Parquet file, of which only the wanted columns and rows are read."""

    notes: Sequence[str] = ()

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        with reading(path) as file, parquet.opened(file) as opened:
            self.names, self.rows = opened.schema_arrow.names, opened.metadata.num_rows
            self.has_geometry = b"geo" in (opened.schema_arrow.metadata or {})

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        with reading(self._path) as file:
            return parquet.read(file, names).reset_index(drop=True)

    def subsets(self, names: Sequence[str], rows: Sequence[Array]) -> Iterator[pd.DataFrame]:
        """One pass deals the rows, which must be sorted, into a temporary file for each subset."""
        import pyarrow as pa

        with tempfile.TemporaryDirectory(prefix="fieldfit-") as folder:
            files = [Path(folder) / str(number) for number in range(len(rows))]
            with reading(self._path) as file, parquet.opened(file) as opened:
                _deal(opened.iter_batches(ROWS_AT_ONCE, columns=list(names)), rows, files)
            for file in files:
                with file.open("rb") as stream:
                    pieces = []
                    while stream.peek(1):
                        pieces.append(pa.ipc.open_stream(stream).read_all())
                file.unlink()
                yield parquet.as_frame(pa.concat_tables(pieces))


def _deal(batches: Iterator[Any], rows: Sequence[Array], files: Sequence[Path]) -> None:
    """Each piece is a stream of its own, so only one file is open at a time."""
    import pyarrow as pa

    start = 0
    for batch in batches:
        for own, file in zip(rows, files, strict=True):
            low, high = np.searchsorted(own, [start, start + len(batch)])
            with file.open("ab") as stream, pa.ipc.new_stream(stream, batch.schema) as writer:
                writer.write_batch(batch.take(own[low:high] - start))
        start += len(batch)


Source = InMemory | OnDisk


def source_of(data: object, names: Collection[str]) -> Source:
    is_parquet = isinstance(data, str | os.PathLike) and parquet.is_parquet(data)
    source: Source | None = OnDisk(data) if is_parquet else None  # type: ignore[arg-type]
    if not isinstance(source, OnDisk) or source.has_geometry:
        source = InMemory(as_frame(data, names))
    if not source.rows:
        raise InputError("The data have no rows.")
    return source
