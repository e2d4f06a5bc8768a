"""A Gaussian stand-in for a predictor's conditional posterior, which shapes the proposals.

Row i's log likelihood is replaced by target η − weight η²/2. Weights and targets are averaged
over warm-up and then frozen, so a sweep needs no new cross-products. If the likelihood really is
quadratic they can instead be `live`, and the stand-in is exact.
"""

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import Record, helper, kernel, vectors
from fieldfit.engines.mcmc.step import Clock
from fieldfit.families.base import WEIGHT
from fieldfit.linalg import Analysis, Factor, factorise, new_factor
from fieldfit.model.coefficient_prior import add_penalties, follow_tails
from fieldfit.model.component import Component, coefficients_of
from fieldfit.model.cross_products import multiplications, reweigh, write_cross_products
from fieldfit.model.likelihood import require

# Frozen weights cost about this much log acceptance at most: coefficients × relative variance.
TOLERABLE_DRIFT = 0.5


class Surrogate(Record):
    component: Component
    cheap: bool  # live weights would cost no more than correcting for frozen ones
    live: bool
    moves: bool  # a design follows a latent covariate
    target: Vector
    mean_weight: Vector
    mean_target: Vector
    drift: float = 0.0  # the weights' relative variance
    unpenalised: Vector  # the precision without the penalties
    precision: Vector
    factor: Factor
    spare: Factor
    changed: bool = True  # since `factor` was computed


def new_surrogate(component: Component, analysis: Analysis, always_cheap: bool) -> Surrogate:
    rows, entries = len(component.offset), len(component.rows)
    work = sum(multiplications(p) for p in component.cross_products.pairs if not p.moves)
    one_pass = sum(len(design.values) + rows for design in component.designs)
    cheap = always_cheap or work < 2 * one_pass
    return Surrogate(
        component=component,
        cheap=cheap,
        live=component.quadratic and cheap,
        moves=any(design.followers for design in component.designs),
        target=np.zeros(rows),
        mean_weight=np.ones(rows),
        mean_target=np.zeros(rows),
        unpenalised=np.zeros(entries),
        precision=np.zeros(entries),
        factor=new_factor(analysis),
        spare=new_factor(analysis),
    )


@helper
def _observe(surrogate: Surrogate, rate: float) -> None:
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
def _adopt(surrogate: Surrogate, current: bool) -> None:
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
def refresh(surrogate: Surrogate, clock: Clock, current: bool) -> None:
    """Catch up with the other steps. `current` expands at the current state even if not live."""
    component, sweep = surrogate.component, clock.sweep
    if current or sweep < clock.warmup:
        follow_tails(component.prior, coefficients_of(component), 1.0 if current else 0.1)
        surrogate.changed = True
    due = False
    if sweep < clock.warmup and not (current or (surrogate.cheap and component.quadratic)):
        due = sweep < 8 or sweep % (8 if sweep < 40 else 40) == 0
        if due or sweep % 4 == 0:
            _observe(surrogate, max(4 / (sweep + 4), 0.03))
        if due and sweep > 8 and component.quadratic:
            surrogate.live = surrogate.drift * component.size > TOLERABLE_DRIFT
    if current or surrogate.live or due:
        _adopt(surrogate, current or surrogate.live)
    if current or surrogate.live or due or surrogate.moves:
        _write_unpenalised(surrogate)
        surrogate.changed = True


@helper
def _write_unpenalised(surrogate: Surrogate) -> None:
    write_cross_products(surrogate.component.cross_products, surrogate.unpenalised)
    vectors.add(surrogate.unpenalised, 1.0, surrogate.component.anchor_precision)


@kernel
def expand_here(surrogate: Surrogate) -> None:
    """For a live surrogate whose weights have changed."""
    _adopt(surrogate, True)
    _write_unpenalised(surrogate)


@kernel
def factorise_into(surrogate: Surrogate, factor: Factor) -> bool:
    """Factorise the precision with the penalties as they are now."""
    vectors.copy(surrogate.precision, surrogate.unpenalised)
    add_penalties(surrogate.component.prior, surrogate.precision)
    return factorise(factor, surrogate.precision)
