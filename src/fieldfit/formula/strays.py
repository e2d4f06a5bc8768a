"""Tell a column of levels from one of numbers with stray text, such as non-detects."""

import re

import numpy as np
import pandas as pd

from fieldfit.arrays import Array
from fieldfit.formula.syntax import Name

# Such as "6,5", "<0.2", "12%" and "(3.5)". A few can be treatments; many are measurements.
_ALMOST_A_NUMBER = r"\s*[<>(]?=?\s*[-+]?\d*[.,]?\d+\s*[-%)]?\s*"
_BEYOND = re.compile(r"([<≤>≥])=?\s*(?:([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?)|[a-z]).*", re.IGNORECASE)
_UNDETECTED = re.compile(
    r"n\.? ?d\.?|n/d|b\.?d\.?l\.?|bl[dq]|l?lo[dq]|(not |non-?|un)detect(ed)?|below .+",
    re.IGNORECASE,
)


def text_cells(column: pd.Series) -> Array:
    """Which cells are neither numbers nor blank."""
    return np.asarray(_parsed(column).isna() & column.notna())


def are_levels(column: pd.Series) -> bool:
    """Whether the text in a column is the rule, and any number in it the exception."""
    parsed = _parsed(column.dropna())
    levels = pd.Series(column.dropna().unique()).astype(str)
    if parsed.notna().mean() >= 0.5 or parsed.nunique() > len(levels) / 2:
        return False
    detected = levels[[_limit(level) is None for level in levels]]
    if 0 < len(detected) < len(levels) and detected.str.fullmatch(_ALMOST_A_NUMBER).all():
        return False
    return not (len(levels) > 8 and levels.str.fullmatch(_ALMOST_A_NUMBER).mean() > 0.5)


def are_codes(column: pd.Series) -> bool:
    """Whole numbers kept as text are labels, such as plot 007."""
    cells = column.dropna()
    return bool(pd.api.types.is_string_dtype(cells) and (_parsed(cells) % 1 == 0).all())


def lone_padded(column: pd.Series) -> Array:
    """The one cell with a leading zero, if there is just one and the codes differ in width."""
    padded = np.asarray(column.str.match(r"0\d", na=False), bool)
    return padded if padded.sum() == 1 and column.str.len().nunique() > 1 else np.zeros_like(padded)


def among_dates(column: pd.Series) -> Array:
    """The cells that are not dates, if most are."""
    dates = pd.to_datetime(column.astype(str), errors="coerce", format="ISO8601", utc=True)
    is_date = dates.notna().to_numpy() & text_cells(column)
    return np.asarray(~is_date & column.notna() & (2 * is_date.sum() > column.count()))


def censoring_advice(name: str, cells: pd.Series) -> str | None:
    """What to do about cells such as <0.2, if there are any. It lacks the full stop."""
    limits: dict[str, set[str]] = {}
    for side, limit in filter(None, (_limit(str(cell)) for cell in cells.unique())):
        limits.setdefault(side, set()).add(limit)
    if not limits:
        return None
    stated = {side: found - {""} for side, found in sorted(limits.items())}
    sides = (f"{side}={min(v) if len(v) == 1 else 'limit'}" for side, v in stated.items())
    test, preparation = _test_for(name, cells)
    return (
        f"If it is the response, {preparation}write {Name(name)} | censored({', '.join(sides)}, "
        f"when={test}), and leave those cells as they are. A covariate cannot be censored: give "
        "it numbers"
    )


def _test_for(name: str, cells: pd.Series) -> tuple[str, str]:
    """What picks the censored rows, and what must be done before it can."""
    first, *others = (str(cell) for cell in cells.unique() if _limit(str(cell)))
    if others or '"' in first:
        return "flag", "mark the rows beyond a detection limit with 1 in a new column, say flag, "
    return f'{Name(name)} == "{first}"', ""


def _limit(cell: str) -> tuple[str, str] | None:
    """The side on which a cell is censored, and the limit if it states one."""
    if match := _BEYOND.fullmatch(cell.strip()):
        return "left" if match[1] in "<≤" else "right", (match[2] or "").replace(",", ".")
    return ("left", "") if _UNDETECTED.fullmatch(cell.strip()) else None


def _parsed(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column.astype(str), errors="coerce")
