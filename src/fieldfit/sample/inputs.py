"""The arguments that the sampling functions share, checked."""

from numbers import Integral
from typing import Any

import numpy as np

from fieldfit.arguments import is_number
from fieldfit.arrays import Array, floats
from fieldfit.errors import InputError, counted
from fieldfit.geo.points import planar_points


def scaled_points(coords: Any) -> Array:
    """A fresh (row, 2) array, scaled by a power of two so that squared distances stay in range."""
    points = floats(planar_points(coords))
    if points.shape[1] == 1:
        points = np.column_stack([points, np.zeros(len(points))])
    np.ldexp(points, -np.frexp(max(points.max(), -points.min()))[1], out=points)
    return points


def checked_count(value: Any, name: str, rows: int) -> int:
    if not (is_number(value, Integral) and 1 <= value <= rows):
        raise InputError(
            f"{name} must be a whole number from 1 to the number of rows, {rows:,}, not {value!r}."
        )
    return int(value)


def refuse_rows(bad: Array, name: str, fault: str, remedy: str) -> None:
    if bad.any():
        raise InputError(
            f"{name} has {counted(int(bad.sum()), 'value')} {fault}, first at position "
            f"{bad.argmax()}. {remedy}"
        )


def checked_rows(rows: Any, count: int) -> Array:
    """Distinct positions among `count` rows."""
    given = np.asarray(rows)
    if given.ndim != 1 or not len(given) or given.dtype.kind not in "iu":
        raise InputError(
            "rows must list the positions of one or more rows, as whole numbers. For a mask, or "
            "for one part, give np.flatnonzero(labels == part)."
        )
    outside = (given < 0) | (given >= count)
    refuse_rows(outside, "rows", f"outside 0 to {count - 1}", "Give positions, not index labels.")
    if len(np.unique(given)) < len(given):
        raise InputError(
            "rows names some rows twice. Give each once, and for one part of a partition give "
            "np.flatnonzero(labels == part)."
        )
    return given
