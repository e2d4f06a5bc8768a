"""Predictions that remember where their rows lie, although they have no coordinate columns."""

from typing import Any

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.errors import InputError

WITNESSES = ["mean", "sd", "lower", "upper"]


class Origin(str):
    """The name of a CRS, or "", that carries the rows that were predicted.

    It is the predictions' ``attrs["crs"]``. pandas keeps attrs through a join only if they are
    equal on both sides, and Parquet needs them to be JSON, so an entry of its own would not do.
    """

    rows: pd.DataFrame  # whose attrs have the CRS
    places: list[str]  # their coordinates or geometry
    predicted: pd.DataFrame

    def __deepcopy__(self, memo: Any) -> "Origin":
        return self  # pandas copies attrs in every operation


def remember(
    predicted: pd.DataFrame, attrs: dict[str, Any], rows: pd.DataFrame, places: list[str]
) -> None:
    """`attrs` are those of the table that was given."""
    origin = Origin(attrs.get("crs") or rows.attrs.get("crs") or "")
    origin.rows, origin.places, origin.predicted = rows, places, predicted[WITNESSES].copy()
    predicted.attrs = {**attrs, "crs": origin}


def with_places(frame: pd.DataFrame) -> pd.DataFrame:
    """Predictions with the columns of their rows. Other frames stay as they are."""
    origin = frame.attrs.get("crs")
    if not isinstance(origin, Origin):
        return frame
    whole = frame.copy(deep=False)
    if not set(origin.places) <= set(frame):
        rows = origin.rows.iloc[_row_numbers(frame, origin)]
        absent = rows[[name for name in rows if name not in frame]].set_axis(frame.index)
        whole = pd.concat([absent, frame], axis=1)
    whole.attrs = dict(origin.rows.attrs)
    return whole


def _row_numbers(frame: pd.DataFrame, origin: Origin) -> Any:
    """By the index. That may have been renumbered, so the values must bear it out."""
    predicted, numbers = origin.predicted, np.full(len(frame), -1)
    if is_whole := frame.index.equals(predicted.index):
        numbers = np.arange(len(frame))
    elif predicted.index.is_unique and predicted.index.nlevels == frame.index.nlevels:
        numbers = predicted.index.get_indexer(frame.index)
    varying = [name for name in predicted if predicted[name].min() < predicted[name].max()]
    numeric = frame.select_dtypes("number")
    pairs = [
        (predicted[name].to_numpy()[numbers], numeric[name].to_numpy(float, na_value=np.nan))
        for name in varying
        if name in numeric
    ]
    unchanged = any(np.array_equal(old, new, equal_nan=True) for old, new in pairs)
    rescaled = is_whole and pairs and all(_in_same_order(old, new) for old, new in pairs)
    if (numbers < 0).any() or (varying and not (unchanged or rescaled)):
        raise InputError(
            "These predictions have no coordinates, and were renumbered or changed, so their "
            "places are not certain. Join them to their rows first: grid.join(fit.predict(grid))."
        )
    return numbers


def _in_same_order(old: Array, new: Array) -> bool:
    """As after rounding, or a change of units."""
    falls = np.diff(new[np.argsort(old)]) < 0
    return np.array_equal(np.isnan(old), np.isnan(new)) and not falls.any()
