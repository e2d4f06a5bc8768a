"""A table or plot that fails leaves a sentence in its place, and the rest of the report stands."""

import warnings
from collections.abc import Callable
from typing import TypeVar

from fieldfit.errors import FitWarning, InputError

Made = TypeVar("Made")


def attempt(make: Callable[[], Made], name: str, gaps: list[str]) -> Made | None:
    """What `make` returns, or else None, with the reason added to `gaps`."""
    try:
        return make()
    except InputError as error:  # the data do not allow it, which is no surprise
        reason = str(error)
    except Exception as error:
        warnings.warn(f"The report lacks '{name}': {error!r}", FitWarning, stacklevel=2)
        # The message may hold paths, and a report gets passed around.
        reason = f"It failed with an unexpected {type(error).__name__}."
    if (gap := f"Not shown: {name}. {reason}") not in gaps:
        gaps.append(gap)
    return None
