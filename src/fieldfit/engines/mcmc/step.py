"""The sweep: a list of steps, each of which leaves the posterior unchanged."""

from collections.abc import Callable
from typing import Self

import numpy as np

from fieldfit.compiled import Record, helper


class Clock(Record):
    """Steps tune themselves while `sweep` is below `warmup`."""

    sweep: int = 0
    warmup: int = 0
    stop: bool = False  # set from another thread to end a run early


class Step(Record):
    update: Callable[[Self, np.random.Generator], None]
    clock: Clock
    period: int = 1  # the step runs in every so-manieth sweep
    costly: bool = False


@helper
def tuning_rate(clock: Clock) -> float:
    """The gain of a Robbins-Monro update: it fades during warm-up and is 0 afterwards."""
    return 2 / (clock.sweep + 10.0) ** 0.6 if clock.sweep < clock.warmup else 0.0


@helper
def acceptance(log_ratio: float) -> float:
    """The Metropolis probability. A ratio that is NaN counts as a refusal."""
    if log_ratio < 0:
        return float(np.exp(log_ratio))
    return 1.0 if log_ratio >= 0 else 0.0
