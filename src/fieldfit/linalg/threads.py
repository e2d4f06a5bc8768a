"""Keeping BLAS to one thread."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import threadpoolctl


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """That is fastest for small blocks, and keeps results independent of the number of cores."""
    with _pools().limit(limits=1):
        yield


@functools.cache
def _pools() -> Any:
    return threadpoolctl.ThreadpoolController()
