"""The names of an aligned frame's columns, which `measured(..., cov="aligned")` reads back."""

from collections.abc import Collection, Sequence

from fieldfit.errors import InputError, listing

CELL, PLANE, DEGREES = "cell", ("x", "y"), ("lon", "lat")


def count_name(channel: str) -> str:
    return f"n_{channel}"


def covariance_name(first: str, second: str) -> str:
    return f"var_{first}" if first == second else f"cov_{first}_{second}"


def covariance_columns(channels: Sequence[str], columns: Collection[str]) -> list[str | None]:
    """The column of each entry, row by row. Channels of different surveys have none."""
    if absent := [name for c in channels if (name := covariance_name(c, c)) not in columns]:
        raise InputError(
            f"cov='aligned' reads the columns that ff.align writes, but the data lack "
            f"{listing(absent)}. Keep the channels' names and their var_ and cov_ columns, or "
            "give var= instead."
        )
    either = [(covariance_name(a, b), covariance_name(b, a)) for a in channels for b in channels]
    return [next((name for name in names if name in columns), None) for names in either]
