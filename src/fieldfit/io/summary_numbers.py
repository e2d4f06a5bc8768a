"""Whether a number is the sum or the mean of others, as far as their rounding shows."""

import math
from decimal import Decimal
from typing import Literal

import numpy as np

from fieldfit.arrays import Array

Relation = Literal["sum", "mean", "other", "unknown"]


def relation(value: float, above: Array, slack: float) -> Relation:
    """A sum may be off by the share `slack`. Constants and row counters tell nothing."""
    above = above[np.isfinite(above)]
    if len(above) < 2 or (above == value).all():
        return "unknown"
    with np.errstate(all="ignore"):
        total, count, sd = above.sum(), len(above), above.std()
    own = _last_place(value) / 2 + 1e-9 * abs(value)
    # The statistic may have been taken before the values were rounded.
    place = min(map(_last_place, above[-20:].tolist()))
    drift = place * math.sqrt(count) if place < 1 else 0.0
    if value and abs(value - total) <= min(max(own + drift, slack * abs(value)), abs(value) / 10):
        return "sum"
    if abs(value - total / count) <= min(own + drift / count, sd / 2):
        return "mean"
    return "unknown" if value - 1 == above[-1] == above[-2] + 1 else "other"


def _last_place(value: float) -> float:
    """0.01 for 5.25, and 1 for a whole number."""
    return 10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent), 0)
