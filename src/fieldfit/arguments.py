"""Checks of a keyword's value."""

import math
from numbers import Integral, Real
from typing import Any

from fieldfit.errors import InputError


def is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def check_count(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if not (is_number(value, Integral) and least <= value <= most):
        span = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
        raise InputError(f"{name}= must be a whole number {span}, not {value!r}.")


def check_length(name: str, value: Any, zero: bool = False) -> None:
    if not (is_number(value) and 0 <= value < math.inf and (zero or value)):
        least = "of at least" if zero else "above"
        raise InputError(f"{name}= must be a number {least} 0, not {value!r}.")
