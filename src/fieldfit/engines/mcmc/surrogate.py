"""A Gaussian stand-in for a component's conditional posterior, which shapes the proposals.

It is averaged over warm-up and then frozen. If the likelihood really is quadratic it can instead
be `live`, and is then exact.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.engines.mcmc.step import Clock
from fieldfit.linalg import Analysis, Factor, factorise, new_factor
from fieldfit.model.coefficient_prior import add_penalties, follow_tails
from fieldfit.model.component import Component, coefficients_of


class Surrogate(Record):
    component: Component
    # Catches up with the other steps. If the flag is set, it expands at the current state.
    follow: Callable[[Self, Clock, bool], None]
    # Writes the gradient of its log likelihood at the current coefficients.
    pull: Callable[[Self, Vector], None]
    # How far that log likelihood rises from there to a proposal, given that gradient. The
    # likelihood's trial rows are at the proposal.
    rise: Callable[[Self, Vector, Vector], float]
    live: bool = False
    unpenalised: Vector  # the precision without the penalties
    precision: Vector
    factor: Factor
    spare: Factor
    changed: bool = True  # since `factor` was computed


def common_fields(component: Component, analysis: Analysis) -> dict[str, Any]:
    return {
        "component": component,
        "unpenalised": np.zeros(len(component.rows)),
        "precision": np.zeros(len(component.rows)),
        "factor": new_factor(analysis),
        "spare": new_factor(analysis),
    }


@helper
def observation_rate(sweep: int) -> float:
    """The weight in the running means of this sweep of warm-up, or 0 to skip it."""
    return max(4 / (sweep + 4), 0.03) if sweep < 8 or sweep % 4 == 0 else 0.0


@helper
def is_due(sweep: int) -> bool:
    """Whether to adopt the running means in this sweep of warm-up."""
    return sweep < 8 or sweep % (8 if sweep < 40 else 40) == 0


@kernel
def refresh(surrogate: Surrogate, clock: Clock, current: bool) -> None:
    """Catch up with the other steps. `current` expands at the current state even if not live."""
    component = surrogate.component
    if current or clock.sweep < clock.warmup:
        follow_tails(component.prior, coefficients_of(component), 1.0 if current else 0.1)
        surrogate.changed = True
    surrogate.follow(surrogate, clock, current)


@kernel
def factorise_into(surrogate: Surrogate, factor: Factor) -> bool:
    """Factorise the precision with the penalties as they are now."""
    vectors.copy(surrogate.precision, surrogate.unpenalised)
    add_penalties(surrogate.component.prior, surrogate.precision)
    return factorise(factor, surrogate.precision)
