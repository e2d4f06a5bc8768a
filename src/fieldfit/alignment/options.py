"""The keywords of `fieldfit.align`, checked before any file is read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fieldfit.arguments import check_count, check_length, is_number
from fieldfit.errors import InputError, choices


@dataclass(frozen=True)
class Options:
    coords: list[str]
    cell: float
    by: str | None
    valid: dict[str, tuple[float, float]]
    channels: list[str] | None
    method: str
    neighbours: int | None
    covariance: str
    boundary: Any
    crs: object
    max_distance: float | None

    def __post_init__(self) -> None:
        check_length("cell", self.cell)
        if self.max_distance is not None:
            check_length("max_distance", self.max_distance)
        _check_choice("method", self.method, ["nearest", "mean"])
        _check_choice("covariance", self.covariance, ["mean", "readings"])
        if len(self.coords) not in (0, 2):
            raise InputError("coords= must name two different columns, such as ('lon', 'lat').")
        if not isinstance(self.by, str | None):
            raise InputError(f"by= must be the name of one column, not {self.by!r}.")
        if self.neighbours is not None:
            check_count("neighbours", self.neighbours, 1)
        if self.method == "mean" and (self.neighbours or self.max_distance):
            raise InputError(
                "method='mean' uses the readings inside each cell. Leave out neighbours= and "
                "max_distance=, or use method='nearest'."
            )

    def column_names(self) -> list[str]:
        return [*self.coords, *filter(None, [self.by]), *self.valid, *(self.channels or ())]


def names_in(keyword: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not hasattr(names, "__iter__") or not (names := [str(name) for name in names]):
        raise InputError(f"{keyword}= must be a list of column names, not {given!r}.")
    return list(dict.fromkeys(names))


def ranges_in(valid: Any) -> dict[str, tuple[float, float]]:
    if not isinstance(valid, Mapping):
        raise InputError("valid= must give a range for each column, as in {'ndvi': (0, 1)}.")
    return {str(name): _range(name, ends) for name, ends in valid.items()}


def _range(name: str, ends: Any) -> tuple[float, float]:
    try:
        low, high = ends
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        if is_number(low) and is_number(high) and low <= high:
            return float(low), float(high)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The valid range of '{name}' must be two numbers (low, high), or None for an open end, "
        f"not {ends!r}."
    )


def _check_choice(keyword: str, value: object, known: list[str]) -> None:
    if value not in known:
        raise InputError(f"{keyword}= cannot be {value!r}. {choices(str(value), known)}")
