"""The values of --at, which set a grid's covariates."""

from pathlib import Path
from typing import Any

import pandas as pd

import fieldfit as ff
from fieldfit.geo.covariates import is_source


def read_at(flags: list[str]) -> dict[str, Any]:
    found: dict[str, list[Any]] = {}
    for flag in flags:
        name, _, value = (part.strip() for part in flag.partition("="))
        if not (name and value):
            raise ff.InputError(f"Cannot read --at '{flag}'. Give NAME=VALUE or NAME=FILE.")
        parts = [part.strip() for part in value.split(",")]
        if len(parts) > 1 and pd.notna(pd.to_numeric(parts, errors="coerce")).all():
            repeated = " ".join(f"--at {name}={part}" for part in parts)
            raise ff.InputError(f"--at takes one value. For several, repeat it: {repeated}")
        found.setdefault(name, []).append(_value(value))
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def _value(text: str) -> Any:
    """A number with a leading zero, such as plot 007, is a label."""
    if is_source(text):
        return Path(text)
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) or (text[0] == "0" and text[1:2].isdigit()) else number


def files_in(settings: dict[str, Any]) -> list[Path]:
    return [value for value in settings.values() if isinstance(value, Path)]
