"""Keeping BLAS to one thread."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

_lock, _holders = threading.Lock(), list[Any]()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """That is fastest for small blocks, and keeps results independent of the number of cores.

    The limit is the whole process's, so it lasts until the last thread that wants it is done.
    """
    with _lock:
        _holders.append(_holders[0] if _holders else _pools().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


@functools.cache
def _pools() -> Any:
    return threadpoolctl.ThreadpoolController()
