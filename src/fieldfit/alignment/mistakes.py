"""What would spoil an alignment unnoticed: stray fixes, codes for no data, and pooled repeats."""

import re

import numpy as np
import pandas as pd

from fieldfit.alignment.logs import Log
from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted, listing
from fieldfit.formula.table import label

FEWEST = 20  # rows; fewer do not show where a field ends
RIM = 0.01  # the share of the rows on each side that may lie outside a field's box
FAR = 2.0  # diagonals of that box
NINES = np.array([999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999])
CODES = np.r_[NINES, -NINES, -99, -99.9, -32768, -32767, 32767, 65535]
MOST_REPEATS = 50
OCCASIONS = re.compile(r"(.*[ _.])?(date|day|year|season|survey|harvest|cut|visit)", re.IGNORECASE)


def _box(points: Array) -> Array:
    """(corner, axis) of most of the points. A receiver without a fix may write (0, 0)."""
    fixed = points[(points[:, 0] != 0) | (points[:, 1] != 0)]
    return np.quantile(fixed if len(fixed) else points, [RIM, 1 - RIM], axis=0, method="nearest")


def strays(points: Array) -> Array:
    """Which points lie far from nearly all the others."""
    if len(points) < FEWEST:
        return np.zeros(len(points), bool)
    low, high = _box(points)
    reach = FAR * np.hypot(*(high - low)) or np.inf
    beyond = (points < low - reach) | (points > high + reach)
    return np.asarray(beyond[:, 0] | beyond[:, 1])


def refuse_strays(log: Log, points: Array, in_use: Array) -> None:
    rows = np.flatnonzero(in_use)
    if not (far := strays(points := points[rows])).any():
        return
    low, high = points[~far].min(axis=0), points[~far].max(axis=0)
    low, high = low - (high - low) / 10, high + (high - low) / 10
    axes = np.flatnonzero(((points < low) | (points > high)).any(axis=0))
    ranges = ", ".join(f'"{log.coords[a]}": ({low[a]:.8g}, {high[a]:.8g})' for a in axes)
    named = zip(log.frame.index[rows[far]], points[far], strict=True)
    raise InputError(
        f"'{log.name}' has {counted(int(far.sum()), 'position')} far from all the others, as from "
        f"a lost GPS fix: {listing((f'row {n} at ({x:.8g}, {y:.8g})' for n, (x, y) in named), 3)}. "
        f"Drop them with valid={{{ranges}}} (on the command line, --valid COLUMN=LOW:HIGH), or "
        "give a boundary=, which may also take them in."
    )


def no_data_codes(values: Array) -> Array:
    """Values such as −9999 that lie further from the other readings than those span."""
    is_code = np.isin(values, CODES)
    if not is_code.any() or is_code.all():
        return values[:0]
    codes, rest = np.unique(values[is_code]), values[~is_code]
    low, high = np.quantile(rest, [RIM, 1 - RIM])
    below = (codes < rest.min()) & (codes < 2 * low - high)
    return np.asarray(codes[below | ((codes > rest.max()) & (codes > 2 * high - low))])


def check_pooling(log: Log, is_chosen: bool, notes: list[str]) -> None:
    """For a log aligned without `by`. Whoever has chosen the channels has seen the columns."""
    for name, column in log.frame.items():
        is_occasion = column.dtype.kind == "M" or OCCASIONS.fullmatch(name)
        if not is_occasion and (name in log.channels.values() or column.dtype.kind != "O"):
            continue
        if name == "geometry" or column.iloc[:1000].nunique() > MOST_REPEATS:
            continue
        codes, levels = pd.factorize(column)
        if 1 < len(levels) <= MOST_REPEATS and _share_ground(log.points(), codes):
            found = (
                f"'{log.name}' covers the same ground for {len(levels)} values of '{name}' "
                f"({listing(map(label, levels), 4)}). Give by='{name}' to keep them apart"
            )
            if is_occasion and not is_chosen:
                raise InputError(f"{found}. To average over them, name the channels= instead.")
            notes.append(f"{found}; they are now averaged together.")


def _share_ground(points: Array, codes: Array) -> bool:
    """Unlike the days of one long survey, which meet only at their edges."""
    known = np.isfinite(points).all(axis=1) & (codes >= 0)
    points, codes = points[known], codes[known]
    if len(points) < FEWEST:
        return False
    (low, high), count = _box(points), np.clip(np.sqrt(len(points) / FEWEST), 5, 30)
    shares = ((points - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    squares = (shares * count).astype(int) @ [1, int(count) + 1]
    levels = np.bincount(np.unique(squares * MOST_REPEATS + codes) // MOST_REPEATS)
    return bool(np.mean(levels[levels > 0] > 1) > 0.5)
