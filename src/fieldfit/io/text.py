"""The text of a local file."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from fieldfit.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
EXTENSIONS = (".csv", ".tsv", ".txt", ".gz")
_REMEDY = "Save it as CSV in UTF-8 or, if it is a workbook, end its name in .xlsx."


def read_text(file: Path) -> str:
    # On short files the library's scores reject good cp1252 and rank it above good UTF-8, so we
    # take the first of our encodings that fits.
    matches = charset_normalizer.from_bytes(
        _read_bytes(file), cp_isolation=_ENCODINGS, threshold=math.inf
    )
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None:
        raise InputError(f"It is binary, or in an unknown encoding. {_REMEDY}")
    text = str(match)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"It is binary: line {line} has a NUL byte. {_REMEDY}")
    return text


def _local_file(path: str | os.PathLike[str]) -> Path:
    """The absolute path of a file that exists, which GDAL cannot take for anything else."""
    if re.search(r"://|^(https?|ftp|s3|gs):|^[/\\]vsi", os.fspath(path)):
        raise InputError("Only local files are read. Download it first.")
    file = Path(path).expanduser().absolute()
    if file.is_dir():
        raise InputError("It is a folder. Name a file inside it.")
    if not file.exists():
        raise InputError(f"There is no such file in '{file.parent}'. Check the name.")
    return file


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the local file, and name it in any refusal."""
    try:
        yield _local_file(path)
    except InputError as error:
        raise InputError(f"Cannot read '{path}'. {error}") from error.__cause__
    except OSError as error:
        raise InputError(
            f"Cannot read '{path}'. {error.strerror}. Check the name and its permissions."
        ) from error


def _read_bytes(file: Path) -> bytes:
    content = file.read_bytes()
    try:
        return gzip.decompress(content) if file.suffix.lower() == ".gz" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError("It is not a complete gzip file. Copy or compress it again.") from error
