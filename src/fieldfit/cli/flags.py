"""Flags that several commands share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import fieldfit as ff

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Scheduler = Annotated[
    str | None,
    Parameter(help="The address of a Dask scheduler, whose workers then do the fitting."),
]
CONNECT_SECONDS = 10


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ff.InputError("--scheduler needs Dask: pip install 'fieldfit[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ff.InputError(f"Cannot reach a Dask scheduler at '{address}': {error}") from error
    with client:
        yield client


def read_priors(flags: list[str]) -> dict[str, str] | str:
    if flags in (["classic"], ["default"]):
        return flags[0]
    priors = {}
    for flag in flags:
        # Both the name and the prior may hold an = of their own, inside brackets.
        splits = [
            i
            for i, c in enumerate(flag)
            if c == "=" and flag.count("(", 0, i) == flag.count(")", 0, i)
        ]
        if not splits:
            raise ff.InputError(
                f"Cannot read --priors '{flag}'. Give 'classic' alone, or NAME=PRIOR."
            )
        priors[flag[: splits[-1]].strip()] = flag[splits[-1] + 1 :]
    return priors
