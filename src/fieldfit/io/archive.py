"""Frozen dataclasses in a zip file: a JSON description beside NumPy arrays, and no pickle."""

import dataclasses
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from fieldfit.errors import InputError
from fieldfit.io.atomic import replacing

FORMAT = "fieldfit"
VERSION = 1
_CLASSES: dict[str, type] = {}

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True)
def storable(cls: Class) -> Class:
    """Make a frozen dataclass that an archive may hold. Its name and fields are the format."""
    _CLASSES[cls.__name__] = cls
    return dataclasses.dataclass(frozen=True)(cls)  # type: ignore[return-value]


def write(value: object, path: str | os.PathLike[str]) -> None:
    arrays: list[Any] = []
    description = {"format": FORMAT, "version": VERSION, "content": _encode(value, arrays)}
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr("fit.json", json.dumps(description), zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> object:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            description = json.loads(archive.read("fit.json"))
            if description["format"] != FORMAT:
                raise ValueError
            if description["version"] > VERSION:
                raise InputError(f"'{path}' was saved by a newer fieldfit. Upgrade to open it.")
            return _decode(description["content"], archive)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open '{path}': {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise InputError(f"'{path}' is not a saved fit, or is damaged.") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"'{path}' does not hold a fit that fieldfit can read.") from error


def _encode(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    if type(value) in _CLASSES.values():
        stored: Any = value
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(stored)}
        return {"class": type(value).__name__, **_encode(fields, arrays)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} is not storable")


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        with archive.open(f"{value['array']}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    mapping = {key: _decode(item, archive) for key, item in value["mapping"].items()}
    return _CLASSES[value["class"]](**mapping) if "class" in value else mapping
