"""Frozen dataclasses as JSON beside NumPy arrays, with no pickle. See `docs/file-format.md`."""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.io import container

MAX_DEPTH = 150  # the deepest formula needs about 100
_CLASSES: dict[str, type] = {}

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True)
def storable(cls: Class) -> Class:
    """Make a frozen dataclass that an archive may hold. Its name and fields are the format."""
    if _CLASSES.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are called {cls.__name__}")
    _CLASSES[cls.__name__] = cls  # a module that is reloaded makes its classes anew
    return dataclasses.dataclass(frozen=True)(cls)  # type: ignore[return-value]


def write(value: object, path: str | os.PathLike[str]) -> None:
    arrays: list[Array] = []
    container.pack(_encode(value, arrays), arrays, path)


def read(path: str | os.PathLike[str]) -> object:
    content, arrays = container.unpack(path)
    with interpreting(path):
        return _decode(content, arrays, 0)


@contextmanager
def interpreting(path: str | os.PathLike[str]) -> Iterator[None]:
    """Refuse a file that is whole, but whose content makes the block fail in any way."""
    try:
        yield
    except Exception as error:
        raise InputError(
            f"'{path}' does not hold a fit that this release of fieldfit can read. Upgrade "
            f"fieldfit, or fit the model again. ({type(error).__name__}: {str(error)[:200]})"
        ) from error


def _encode(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in container.KINDS:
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
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(stored)}
        return {"class": type(value).__name__, **_encode(fields, arrays)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} is not storable")


def _decode(value: Any, arrays: list[Array], depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"It nests more than {MAX_DEPTH} levels deep.")
    if isinstance(value, list):
        return tuple(_decode(item, arrays, depth + 1) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    mapping = {key: _decode(item, arrays, depth + 1) for key, item in value["mapping"].items()}
    return _CLASSES[value["class"]](**mapping) if "class" in value else mapping
