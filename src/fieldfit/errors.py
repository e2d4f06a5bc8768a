"""The one error and the one warning that users see, and the phrases they share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The data, formula or options cannot be used. The message names the cause and a remedy."""


class BadRows(InputError):
    """Some rows have blank or impossible values, whatever the other rows hold."""


class FitWarning(UserWarning):
    """A result exists but is doubtful."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items with commas, cutting a long list short."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def choices(unknown: str, known: Iterable[str]) -> str:
    """Say what could have been meant: the nearest known name, then all of them."""
    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    near = difflib.get_close_matches(unknown.lower(), by_lower_case, n=1)
    guess = f"Did you mean '{by_lower_case[near[0]]}'? " if near else ""
    return f"{guess}Choose from: {listing(names, 40) or 'nothing'}."
