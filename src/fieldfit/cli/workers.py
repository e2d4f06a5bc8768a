"""The setting in which commands fit models."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from fieldfit.errors import FitWarning, InputError

CONNECT_SECONDS = 10


def quietly() -> "warnings.catch_warnings[None]":
    """For a result that carries its problems, which would otherwise be told twice."""
    return warnings.catch_warnings(action="ignore", category=FitWarning)


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install distributed") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at '{address}': {error}") from error
    with client:
        yield client
