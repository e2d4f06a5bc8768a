"""Tables in and out: from a file or another library's frame to pandas, and back to a file."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from fieldfit.errors import InputError
from fieldfit.io import delimited
from fieldfit.io.atomic import replacing
from fieldfit.io.frames import from_memory
from fieldfit.io.text import read_text

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a local .csv, .tsv or .txt file, gzipped or not, as people and spreadsheets save it.

    The encoding, separator, header line, decimal mark and column types come from the content.
    What could be read in two ways stays text or raises `InputError`.
    """
    try:
        is_txt = os.fspath(path).lower().endswith((".txt", ".txt.gz"))
        return delimited.parse(read_text(path), spaces_separate=is_txt)
    except InputError as error:
        raise InputError(f"Cannot read '{path}'. {error}") from error.__cause__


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
    if extension not in _SEPARATORS:
        raise InputError(f"Cannot write a table to '{path}'. End the name in .csv or .tsv.")
    return _SEPARATORS[extension]
