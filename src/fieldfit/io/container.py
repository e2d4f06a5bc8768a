"""A zip file of a JSON document, NumPy arrays and their checksum, and the refusal of any other."""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.io.atomic import replacing

FORMAT = "fieldfit"
VERSION = 1
DOCUMENT, CHECKSUM = "fit.json", "sha256"
KINDS = "biufmM"  # of arrays: flags, numbers, durations and dates
MAX_UNPACKED = 16_000_000_000  # bytes: twice the most draws that MCMC may store
MAX_DOCUMENT = 250_000_000
_LIMITS = f"{MAX_UNPACKED / 1e9:g} GB, or {MAX_DOCUMENT / 1e6:g} MB of text"


class _Refusal(Exception):
    """Its text completes a sentence about the file."""


def pack(content: Any, arrays: list[Array], path: str | os.PathLike[str]) -> None:
    """The same content gives the same bytes, as no member has a date."""
    text = json.dumps({"format": FORMAT, "version": VERSION, "content": content})
    try:
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(zipfile.ZipInfo(DOCUMENT), text, zipfile.ZIP_DEFLATED)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(CHECKSUM), _digest(archive, len(arrays)))
            if _is_too_large(archive):
                raise InputError(
                    f"Cannot write '{path}': a saved fit may hold at most {_LIMITS}. Fit again "
                    "with fewer draws, or without the columns that the model does not use."
                )
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror}. Make room.") from error


def unpack(path: str | os.PathLike[str]) -> tuple[Any, list[Array]]:
    """The content and the arrays, exactly as `pack` was given them."""
    with _refusing(path), zipfile.ZipFile(Path(path).expanduser()) as archive:
        content, count = _document(archive)["content"], len(archive.infolist()) - 2
        # Zip's own checksums miss a member that was lost, swapped or edited.
        with _opened(archive, CHECKSUM) as member:
            if member.read(100).decode() != _digest(archive, count):
                raise _Refusal("is damaged or was edited: its checksum is wrong. Use a copy.")
        return content, [_array(archive, f"{number}.npy") for number in range(count)]


@contextmanager
def _refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except _Refusal as refusal:
        raise InputError(f"'{path}' {refusal}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open '{path}': {error.strerror}.") from None
    except MemoryError:
        raise InputError(f"'{path}' is too large for this computer's memory.") from None
    except Exception as error:  # zipfile, zlib, json and NumPy raise a dozen kinds between them
        raise InputError(
            f"'{path}' is not a saved fit, or is damaged or cut short. Give a whole file that "
            "fit.save() or 'fieldfit fit -o' wrote."
        ) from error


def _is_too_large(archive: zipfile.ZipFile) -> bool:
    total = sum(member.file_size for member in archive.infolist())
    return total > MAX_UNPACKED or archive.getinfo(DOCUMENT).file_size > MAX_DOCUMENT


def _document(archive: zipfile.ZipFile) -> Any:
    if _is_too_large(archive):
        raise _Refusal(f"would unpack to more than a saved fit may hold: {_LIMITS}.")
    with _opened(archive, DOCUMENT) as member:
        # Without a size, zipfile inflates all there is before it cuts that to the stated size.
        document = json.loads(member.read(archive.getinfo(DOCUMENT).file_size))
    if document["format"] != FORMAT or type(document["version"]) is not int:
        raise ValueError("Another program's file")
    if document["version"] > VERSION:
        raise _Refusal(
            f"was saved by a newer fieldfit, in format {document['version']}; this one reads up to "
            f"format {VERSION}. Upgrade fieldfit to open it."
        )
    return document


def _opened(archive: zipfile.ZipFile, name: str) -> Any:
    """Only the document is compressed, so a small file cannot take long to read."""
    info = archive.getinfo(name)
    as_it_is = info.compress_type == zipfile.ZIP_STORED and info.file_size == info.compress_size
    if not (as_it_is or (name == DOCUMENT and info.compress_type == zipfile.ZIP_DEFLATED)):
        raise _Refusal("is damaged, or was packed again by another program. Use the original.")
    return archive.open(info)


def _digest(archive: zipfile.ZipFile, count: int) -> str:
    digest = hashlib.sha256()
    for name in (DOCUMENT, *(f"{number}.npy" for number in range(count))):
        with _opened(archive, name) as member:
            while chunk := member.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """NumPy makes room for whatever a header claims, so the claim is checked first."""
    with _opened(archive, name) as member:
        version = np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = archive.getinfo(name).file_size - member.tell()
    if version != (1, 0) or dtype.kind not in KINDS or math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"{name} is not the array of numbers that it should be")
    with _opened(archive, name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
