"""Results as strict JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def as_json(document: Mapping[str, Any]) -> str:
    """One line of ASCII, which survives any shell's encoding. Floats keep all their digits."""
    return json.dumps(_plain(document), allow_nan=False)


def _plain(value: Any) -> Any:
    match value:
        case float() | np.floating():
            return float(value) if math.isfinite(value) else None
        case None | str() | int():
            return value
        case np.integer() | np.bool_():
            return value.item()
        case pd.DataFrame():
            # By column, as a row would turn its whole numbers into floats.
            columns = [_plain(column.tolist()) for _, column in value.items()]
            names = list(map(str, value.columns))
            return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        case Mapping() | pd.Series():
            return {str(key): _plain(each) for key, each in value.items()}
        case list() | tuple() | np.ndarray():
            return [_plain(each) for each in value]
        case pd.Timestamp():
            return value.isoformat().removesuffix("T00:00:00")
    return None if pd.isna(value) else str(value)
