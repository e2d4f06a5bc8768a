"""Slice sampling of one number at a time (Neal 2003), on the real line behind its support."""

from collections.abc import Callable
from typing import Self

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import Record, helper, kernel
from fieldfit.engines.mcmc.step import Clock, tuning_rate
from fieldfit.priors.density import Unknown, place, unconstrain

MAX_WIDTHS = 20
MAX_SHRINKS = 100


class Slice(Record):
    """`log_likelihood` is called with the new value already in `values`."""

    log_likelihood: Callable[[Self], float]
    values: Vector
    unknown: Unknown
    width: float = 1.0


@helper
def _height(target: Slice, position: float) -> float:
    return place(target.unknown, target.values, position) + target.log_likelihood(target)


@kernel
def slice_update(target: Slice, clock: Clock, rng: np.random.Generator) -> None:
    """The last call of `log_likelihood` is at the value that is kept."""
    unknown, width = target.unknown, target.width
    start = unconstrain(unknown.density, target.values[unknown.index], rng.random())
    level = _height(target, start) + np.log(1 - rng.random())
    left = start - width * rng.random()
    right, to_left = left + width, int(MAX_WIDTHS * rng.random())
    for _ in range(to_left):
        if not _height(target, left) > level:
            break
        left -= width
    for _ in range(MAX_WIDTHS - 1 - to_left):
        if not _height(target, right) > level:
            break
        right += width
    for _ in range(MAX_SHRINKS):
        position = left + (right - left) * rng.random()
        if _height(target, position) > level:
            target.width += tuning_rate(clock) * (3 * abs(position - start) - width)
            return
        left, right = (position, right) if position < start else (left, position)
    _height(target, start)
