"""The surrogate for one predictor: row i's log likelihood becomes target η − weight η²/2.

With frozen weights, a sweep needs no new cross-products but those of moving designs.
"""

import numpy as np

from fieldfit.arrays import Vector, zeros
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.engines.mcmc.step import Clock
from fieldfit.engines.mcmc.surrogate import Surrogate, common_fields, is_due, observation_rate
from fieldfit.families.base import WEIGHT
from fieldfit.linalg import Analysis
from fieldfit.model.component import Component, transpose
from fieldfit.model.cross_products import multiplications, reweigh, write_cross_products
from fieldfit.model.likelihood import require

# Frozen weights cost about this much log acceptance at most: coefficients × relative variance.
TOLERABLE_DRIFT = 0.5


class RowSurrogate(Surrogate):
    cheap: bool  # live weights would cost no more than correcting for frozen ones
    moves: bool  # a design follows a latent covariate
    target: Vector
    residual: Vector
    mean_weight: Vector
    mean_target: Vector
    drift: float = 0.0  # the weights' relative variance


def row_surrogate(component: Component, analysis: Analysis, always_cheap: bool) -> RowSurrogate:
    rows = len(component.offset)
    work = sum(multiplications(p) for p in component.cross_products.pairs if not p.moves)
    one_pass = sum(len(design.values) + rows for design in component.designs)
    cheap = always_cheap or work < 2 * one_pass
    return RowSurrogate(
        follow=_follow,
        pull=_pull,
        rise=_rise,
        cheap=cheap,
        live=component.quadratic and cheap,
        moves=any(design.followers for design in component.designs),
        mean_weight=np.ones(rows),
        **zeros(rows, "target residual mean_target"),
        **common_fields(component, analysis),
    )


@helper
def _observe(surrogate: RowSurrogate, rate: float) -> None:
    """Move the running means towards the expansion at the current state."""
    component, rows = surrogate.component, surrogate.component.likelihood.current
    require(component.likelihood, rows, WEIGHT)
    eta, score, weight = (
        rows.eta[component.line],
        rows.score[component.line],
        rows.weight[component.line],
    )
    mean_weight, mean_target, drift = surrogate.mean_weight, surrogate.mean_target, 0.0
    for i in range(len(eta)):
        drift += ((weight[i] - mean_weight[i]) / (weight[i] + mean_weight[i])) ** 2
        mean_weight[i] = (1 - rate) * mean_weight[i] + rate * weight[i]
        mean_target[i] = (1 - rate) * mean_target[i] + rate * (weight[i] * eta[i] + score[i])
    surrogate.drift += 0.3 * (4 * drift / len(eta) - surrogate.drift)


@helper
def _adopt(surrogate: RowSurrogate, current: bool) -> None:
    """Use the expansion at the current state, or else the running means."""
    component, rows = surrogate.component, surrogate.component.likelihood.current
    weight, target = surrogate.mean_weight, surrogate.target
    if current:
        require(component.likelihood, rows, WEIGHT)
        eta, score, weight = (
            rows.eta[component.line],
            rows.score[component.line],
            rows.weight[component.line],
        )
        for i in range(len(target)):
            target[i] = weight[i] * eta[i] + score[i]
    else:
        vectors.copy(target, surrogate.mean_target)
    reweigh(component.cross_products, weight)


@kernel
def _follow(surrogate: RowSurrogate, clock: Clock, current: bool) -> None:
    component, sweep, due = surrogate.component, clock.sweep, False
    if sweep < clock.warmup and not (current or (surrogate.cheap and component.quadratic)):
        due, rate = is_due(sweep), observation_rate(sweep)
        if rate:
            _observe(surrogate, rate)
        if due and sweep > 8 and component.quadratic:
            surrogate.live = surrogate.drift * component.size > TOLERABLE_DRIFT
    if current or surrogate.live or due:
        _adopt(surrogate, current or surrogate.live)
    if current or surrogate.live or due or surrogate.moves:
        write_cross_products(component.cross_products, surrogate.unpenalised)
        vectors.add(surrogate.unpenalised, 1.0, component.anchor_precision)
        surrogate.changed = True


@kernel
def _pull(surrogate: RowSurrogate, out: Vector) -> None:
    component = surrogate.component
    eta, weight = component.likelihood.current.eta[component.line], component.cross_products.weight
    residual, target = surrogate.residual, surrogate.target
    for i in range(len(eta)):
        residual[i] = target[i] - weight[i] * eta[i]
    transpose(component, residual, out)


@kernel
def _rise(surrogate: RowSurrogate, pull: Vector, proposal: Vector) -> float:
    component, likelihood = surrogate.component, surrogate.component.likelihood
    old, new = likelihood.current.eta[component.line], likelihood.trial.eta[component.line]
    residual, weight, total = surrogate.residual, component.cross_products.weight, 0.0
    for i in range(len(old)):
        change = new[i] - old[i]
        total += change * (residual[i] - 0.5 * weight[i] * change)
    return total
