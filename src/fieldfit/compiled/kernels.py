"""The ways to compile a function, and a disk cache that notices edited callees.

Compiled code never allocates: callers own every array. So there is no reference counting in
the loops, and compilation is several times quicker.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile an entry point: cached, free of the GIL, callable from Python or from a record."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _ImportAwareCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is cached inside its callers."""
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inlined(function: Function) -> Function:
    """Compile a helper into each caller, so that its loop vectorises or unrolls there."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def view(function: Function) -> Function:
    """Compile a helper that returns part of an array, which Numba allows only if it is pasted in."""
    return cast(Function, numba.njit(inline="always", **_INTERNAL)(function))


class _ImportAwareCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache watches one file. This one also watches the package files that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = source_stamp(Path(function.__code__.co_filename))


@functools.cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's bytes, and the files of this package that it may import."""
    source = path.read_bytes()
    imported = []
    for module, names in re.findall(rb"^from fieldfit([\w.]*) import (\([^)]*|.*)", source, re.M):
        base = _PACKAGE.joinpath(*module.decode().split("."))
        imported += [base.with_suffix(".py"), base / "__init__.py"]
        imported += [base / f"{name}.py" for name in re.findall(r"\b[a-z_]+\b", names.decode())]
    return source, [file for file in imported if file.is_file()]


@functools.cache
def source_stamp(path: Path) -> str:
    """A digest of a file and of all the package files that it imports, directly or not."""
    files = [path]
    for file in files:
        files += [other for other in dict.fromkeys(_source(file)[1]) if other not in files]
    return hashlib.sha256(b"".join(_source(file)[0] for file in files)).hexdigest()


@contextlib.contextmanager
def compile_listener(on_first_compile: Callable[[], None]) -> Iterator[None]:
    """Call back once if anything has to be compiled, rather than loaded from the cache."""
    once = functools.cache(on_first_compile)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
