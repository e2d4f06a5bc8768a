"""The text of a local file."""

import gzip
import math
import os
import zlib
from pathlib import Path

import charset_normalizer

from fieldfit.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_EXTENSIONS = (".csv", ".tsv", ".txt", ".gz")
_NOT_YET = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls"], "Excel"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
}


def read_text(path: str | os.PathLike[str]) -> str:
    # On short files the library's scores reject good cp1252 and rank it above good UTF-8, so we
    # take the first of our encodings that fits.
    matches = charset_normalizer.from_bytes(
        _read_bytes(path), cp_isolation=_ENCODINGS, threshold=math.inf
    )
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None:
        raise InputError("It is binary, or in an unknown encoding. Save it as CSV in UTF-8.")
    text = str(match)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"It is binary: line {line} has a NUL byte. Save it as CSV in UTF-8.")
    return text


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    if "://" in os.fspath(path):
        raise InputError("Only local files are read. Download it first.")
    try:
        file = Path(path).expanduser()
        _check_kind(file)
        content = file.read_bytes()
        return gzip.decompress(content) if file.suffix.lower() == ".gz" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError("It is not a complete gzip file. Copy or compress it again.") from error
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the name and its permissions.") from error


def _check_kind(file: Path) -> None:
    extension = file.suffix.lower()
    if file.is_dir():
        raise InputError("It is a folder. Name a file inside it.")
    if not file.exists():
        raise InputError(f"There is no such file in '{file.absolute().parent}'. Check the name.")
    if extension in _NOT_YET:
        raise InputError(f"{_NOT_YET[extension]} files cannot be read yet. Save the table as CSV.")
    if extension not in _EXTENSIONS:
        raise InputError("A table's name must end in .csv, .tsv, .txt or .gz. Save it as CSV.")
