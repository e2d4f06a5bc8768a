"""Each row's chance of being in a sample."""

from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted
from fieldfit.sample.inputs import checked_count, refuse_rows

_USE_WEIGHTS = "To have them scaled, and capped at 1, give them as weights= with a size."


def inclusion_probabilities(weights: Any, size: int) -> Array:
    """Probabilities min(1, c × weight), with the c that makes them sum to `size`.

    So a row whose share would pass 1 is certain, and its excess goes to the other rows.
    """
    values = _column(weights, "weights")
    refuse_rows(values < 0, "weights", "below 0", "Give 0 to rows that must not be chosen.")
    size = checked_count(size, "size", len(values))
    if (positive := np.count_nonzero(values)) < size:
        raise InputError(
            f"A sample of {size:,} needs as many weights above 0, but there are only {positive:,}. "
            "Lower the size, or give more rows a weight."
        )
    # The last place is never certain unless all are, so as a unit it keeps the sums in range.
    ordered = np.partition(values, -size)
    with np.errstate(over="ignore"):
        values, ordered = (np.minimum(each / ordered[-size], 1e200) for each in (values, ordered))
    largest = np.sort(ordered[-size:])
    # If all rows above the k-th of these are certain, it and the smaller ones share k places.
    scales = np.arange(1, size + 1) / (ordered[:-size].sum() + largest.cumsum())
    return np.asarray(np.minimum(values * scales[scales * largest <= 1][-1], 1.0))


def checked_probabilities(probabilities: Any, size: int | None, rows: int) -> Array:
    """A fresh array within [0, 1] that sums to `size`, or without one to some whole number."""
    values = _column(probabilities, "probabilities", rows)
    refuse_rows((values < 0) | (values > 1), "probabilities", "outside [0, 1]", _USE_WEIGHTS)
    total = float(values.sum())
    wanted = max(round(total), 1) if size is None else checked_count(size, "size", rows)
    if abs(total - wanted) > min(1e-6 * wanted, 0.01):  # room for single precision
        goal = "a whole number of at least 1" if size is None else f"{wanted:,}"
        raise InputError(
            f"probabilities must sum to the sample's size, {goal}, but sum to {total:.9g}. "
            f"{_USE_WEIGHTS}"
        )
    return values


def design_probabilities(rows: int, size: int | None, probabilities: Any, weights: Any) -> Array:
    """A fresh array from whichever was given. With neither, all rows are alike."""
    if probabilities is not None:
        if weights is not None:
            raise InputError("Give probabilities or weights, not both.")
        return checked_probabilities(probabilities, size, rows)
    if size is None:
        raise InputError("Give the sample's size. Only probabilities can stand in for it.")
    if weights is not None:
        return inclusion_probabilities(_column(weights, "weights", rows), size)
    return np.full(rows, checked_count(size, "size", rows) / rows)


def _column(values: Any, name: str, rows: int | None = None) -> Array:
    wanted = f"{name} must be one number for each row"
    try:
        if hasattr(values, "isna"):  # pandas' own missing value does not convert by itself
            values = values.to_numpy(float, na_value=np.nan)
        column = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{wanted}, not text. Give a numeric column's values.") from None
    if column.ndim != 1:
        raise InputError(f"{wanted}, but its shape is {column.shape}. Give one column.")
    if rows is not None and len(column) != rows:
        raise InputError(f"{wanted}, but has {len(column):,} for {counted(rows, 'row')}.")
    refuse_rows(~np.isfinite(column), name, "blank or infinite", "Fill them, or drop those rows.")
    return column
