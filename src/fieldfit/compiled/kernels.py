"""The ways to compile a function, and a disk cache that notices edited callees.

Compiled code never allocates: callers own every array. So there is no reference counting in
the loops, and compilation is several times quicker.
"""

import atexit
import contextlib
import dis
import functools
import hashlib
import inspect
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core import caching, cgutils, event

from fieldfit.compiled.linking import PrivateHelpers
from fieldfit.compiled.signatures import signature_of

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


_DISPATCHERS: dict[Callable[..., Any], Any] = {}


def kernel(function: Function) -> Function:
    """Compile a function once and for all: cached on disk, and free of the GIL.

    Python, records and other compiled code can call it; the last two need its annotations to be
    exact. Compiled callers reach it by name. Numba would link its code into each of them and
    optimise it again, which doubles the time that the first run takes.
    """
    dispatcher = numba.njit(nogil=True, pipeline_class=PrivateHelpers, **_OPTIONS)(function)
    dispatcher._cache = _ImportAwareCache(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return dispatcher(*arguments)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entry_point(call)
        result = context.get_value_type(signature.return_type)
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, _symbol(call)), arguments
        )

    typer = functools.wraps(function)(lambda *_: signature_of(function))
    extending.type_callable(call)(lambda _: typer)
    extending.lower_builtin(call, types.VarArg(types.Any))(generate)
    _DISPATCHERS[call] = dispatcher
    return cast(Function, call)


def _symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


@functools.cache
def entry_point(function: Callable[..., Any]) -> int:
    """The address of a kernel, compiled for the types in its annotations."""
    signature = signature_of(function)
    compiled = _DISPATCHERS[function].get_compile_result(signature)
    if compiled.signature.return_type != signature.return_type:
        raise TypeError(f"{function.__name__} does not return {signature.return_type}")
    address = int(types.CompileResultWAP(compiled).__wrapper_address__())
    binding.add_symbol(_symbol(function), address)
    return address


@functools.cache
def _link_callees(function: Callable[..., Any]) -> None:
    """Make known by name each kernel that a function calls, directly or through helpers."""
    callee: Any = None
    for step in dis.get_instructions(function):
        if step.opname == "LOAD_GLOBAL":
            callee = function.__globals__.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and inspect.ismodule(callee):
            callee = getattr(callee, step.argval)
        else:
            callee = None
        if extending.is_jitted(callee):
            _link_callees(callee.py_func)
        elif inspect.isfunction(callee) and callee in _DISPATCHERS:
            entry_point(callee)


def helper(function: Function) -> Function:
    """Compile a small function that only compiled code calls. It is linked into its callers."""
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inlined(function: Function) -> Function:
    """Compile a helper into each caller, so that its loop vectorises or unrolls there."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def view(function: Function) -> Function:
    """Compile a helper that returns part of an array, which Numba allows only when pasted in."""
    return cast(Function, numba.njit(inline="always", **_INTERNAL)(function))


class _ImportAwareCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache watches one file. This one also watches the package files that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            super().__init__(function)
        except RuntimeError:  # Numba can write neither beside the source nor in the user's cache
            numba.config.CACHE_DIR = _temporary_cache()
            super().__init__(function)
        self._cache_file._source_stamp = source_stamp(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        _link_callees(self._py_func)  # Numba looks here first, whether it then loads or compiles
        try:
            return super().load_overload(signature, context)
        except (ImportError, AttributeError):  # an upgrade has moved a record that the index names
            self.flush()
            return None


@functools.cache
def _temporary_cache() -> str:
    """For this process alone: a cache is code, so it must not lie where others can replace it."""
    warnings.warn(
        "fieldfit has no folder to keep its compiled code in, so every run compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )
    folder = tempfile.mkdtemp(prefix="fieldfit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def _modules() -> set[Path]:
    return set(_PACKAGE.rglob("*.py"))


@functools.cache
def _source(path: Path) -> tuple[bytes, set[Path]]:
    """A file's bytes, and the files of this package that it may import."""
    source = path.read_bytes()
    imported = []
    for module, names in re.findall(rb"^from fieldfit([\w.]*) import (\([^)]*|.*)", source, re.M):
        base = _PACKAGE.joinpath(*module.decode().split("."))
        imported += [base.with_suffix(".py"), base / "__init__.py"]
        imported += [base / f"{name}.py" for name in re.findall(r"\b[a-z_]+\b", names.decode())]
    return source, {file for file in imported if file in _modules()}


@functools.cache
def source_stamp(path: Path) -> str:
    """A digest of a file and of all the package files that it imports, directly or not."""
    files, seen = [path], {path}
    for file in files:
        files += sorted(new := _source(file)[1] - seen)
        seen |= new
    return hashlib.sha256(b"".join(_source(file)[0] for file in files)).hexdigest()


@contextlib.contextmanager
def compile_listener(on_compile: Callable[[], None]) -> Iterator[None]:
    """Call back whenever something has to be compiled, rather than loaded from the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            on_compile()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
