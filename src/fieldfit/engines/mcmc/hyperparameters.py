"""Two updates of a term's hyperparameters, each quick where the other is slow.

`given_coefficients` holds the coefficients fixed, which suits terms that the data determine
well. `walk` integrates them out under the surrogate, and then takes them along so that their
whitened distance from the surrogate's mean stays as it was.
"""

import math

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.engines.mcmc.block import Block, Hyperparameter, accept
from fieldfit.engines.mcmc.joint import move_to, propose, read_position
from fieldfit.engines.mcmc.slices import slice_update
from fieldfit.engines.mcmc.step import acceptance, tuning_rate
from fieldfit.engines.mcmc.surrogate import factorise_into
from fieldfit.families.base import SCORE
from fieldfit.linalg import Factor, backward, forward
from fieldfit.model.coefficient_prior import correction, gaussian_log_density, refill
from fieldfit.model.component import coefficients_of, predict
from fieldfit.model.likelihood import begin_trial, require
from fieldfit.priors.density import place, unconstrain

TARGET_ACCEPTANCE = 0.3


@kernel
def log_density_of_coefficients(each: Hyperparameter) -> float:
    term = each.term
    refill(term, each.values)
    return 0.5 * term.log_determinant - vectors.dot(term.penalty.values, each.products)


@kernel
def given_coefficients(block: Block, rng: np.random.Generator) -> None:
    for each in block.hyperparameters[: block.singles]:
        own = coefficients_of(block.component)[each.term.start :]
        rows, columns, products = each.term.penalty.rows, each.term.penalty.columns, each.products
        for k in range(len(products)):
            products[k] = own[rows[k]] * own[columns[k]] * (0.5 if rows[k] == columns[k] else 1.0)
        slice_update(each, block.clock, rng)
        block.surrogate.changed = True


@helper
def _log_evidence(block: Block, factor: Factor, whitened: Vector) -> float:
    """The surrogate's integral over the coefficients. Also whitens its gradient."""
    component = block.component
    vectors.copy(block.gradient, block.pull)
    height = gaussian_log_density(component.prior, coefficients_of(component), block.gradient)
    forward(factor, block.gradient, whitened)
    return height + 0.5 * (vectors.dot(whitened, whitened) - factor.log_determinant)


@helper
def _try_factor(block: Block) -> float:
    """The evidence under the values as they are now, into the spare factor and `velocity`."""
    surrogate = block.surrogate
    if not factorise_into(surrogate, surrogate.spare):
        return -math.inf
    return _log_evidence(block, surrogate.spare, block.velocity)


@helper
def _keep_factor(block: Block) -> None:
    surrogate = block.surrogate
    surrogate.factor, surrogate.spare = surrogate.spare, surrogate.factor
    vectors.copy(block.whitened, block.velocity)


@kernel
def _place_joint(block: Block, position: Vector) -> float:
    """Returns the log prior, plus the likelihood if the scale moves too."""
    component, total = block.component, move_to(block.joint, position)
    for term in component.prior.terms:
        refill(term, component.values)
    if len(block.joint.scale):
        surrogate = block.surrogate
        surrogate.follow(surrogate, block.clock, True)
        surrogate.pull(surrogate, block.pull)
        total += component.likelihood.current.total
    return total


@kernel
def _walk_jointly(block: Block, evidence: float, rng: np.random.Generator) -> bool:
    joint, moved, rate = block.joint, False, tuning_rate(block.clock)
    read_position(joint)
    height = evidence + _place_joint(block, joint.position)
    for attempt in range(joint.tries):
        leap = joint.leaps and attempt == 0
        log_ratio = propose(joint, leap, rng)
        reached = _place_joint(block, joint.proposal)
        reached += _try_factor(block)
        chance = acceptance(log_ratio + reached - height)
        if rng.random() < chance:
            _keep_factor(block)
            vectors.copy(joint.position, joint.proposal)
            height, moved = reached, True
        if not leap:
            joint.stride *= math.exp(rate * (chance * block.walk_success - TARGET_ACCEPTANCE))
    _place_joint(block, joint.position)
    for j in range(len(joint.centre)):
        joint.centre[j] += 0.2 * rate * (joint.position[j] - joint.centre[j])
    return moved


@kernel
def find_mean(block: Block) -> float:
    """Point `whitened` and `momentum` at the surrogate's mean, and return its log evidence."""
    block.surrogate.pull(block.surrogate, block.pull)
    evidence = _log_evidence(block, block.surrogate.factor, block.whitened)
    vectors.copy(block.momentum, block.whitened)
    return evidence


@kernel
def walk(block: Block, rng: np.random.Generator) -> bool:
    """Walk under the surrogate, leaving the coefficients. Returns whether anything moved.

    Afterwards `momentum` is minus the whitened distance from the old mean, and `whitened` leads
    from the coefficients to the new mean.
    """
    surrogate, values = block.surrogate, block.component.values
    evidence = find_mean(block)
    for each in block.hyperparameters:
        each.previous = values[each.unknown.index]
    # `confirm_walk` needs a reversible walk, which two moves in a fixed order are not.
    moved, jointly = False, block.joint.tries > 0
    if jointly and block.walks and not block.joint.leaps and rng.random() < 0.5:
        moved, jointly = _walk_jointly(block, evidence, rng), False
        evidence = _log_evidence(block, surrogate.factor, block.whitened)
    for _ in range(block.walks):
        each = block.hyperparameters[int(rng.random() * block.singles)]
        unknown, old = each.unknown, values[each.unknown.index]
        position = unconstrain(unknown.density, old, rng.random())
        # Steps of nearly one length explore faster than Gaussian ones (Yang and Rodríguez 2013).
        step = each.stride * (0.6 + 0.8 * rng.random()) * (1 if rng.random() < 0.5 else -1)
        log_ratio = -place(unknown, values, position) + place(unknown, values, position + step)
        refill(each.term, values)
        proposed = _try_factor(block)
        chance = acceptance(log_ratio + proposed - evidence)
        if rng.random() < chance:
            _keep_factor(block)
            evidence, moved = proposed, True
        else:
            values[unknown.index] = old
            refill(each.term, values)
        success = chance * block.walk_success
        each.stride *= math.exp(tuning_rate(block.clock) * (success - TARGET_ACCEPTANCE))
    return (jointly and _walk_jointly(block, evidence, rng)) or moved


@kernel
def confirm_walk(block: Block, rng: np.random.Generator) -> None:
    """Take the coefficients along, or undo the walk: delayed acceptance by the true posterior."""
    component, surrogate = block.component, block.surrogate
    likelihood, coefficients = component.likelihood, coefficients_of(component)
    vectors.add(block.whitened, -1.0, block.momentum)
    backward(surrogate.factor, block.whitened, block.proposal)
    vectors.add(block.proposal, 1.0, coefficients)
    begin_trial(likelihood, component.line)
    predict(component, block.proposal, likelihood.trial)
    log_ratio = require(likelihood, likelihood.trial, SCORE)
    log_ratio -= require(likelihood, likelihood.current, 0)
    log_ratio += correction(component.prior, block.proposal, block.gradient)
    log_ratio -= correction(component.prior, coefficients, block.gradient)
    log_ratio -= surrogate.rise(surrogate, block.pull, block.proposal)
    chance = acceptance(log_ratio)
    block.walk_success += tuning_rate(block.clock) * (chance - block.walk_success)
    if rng.random() < chance:
        accept(block)
        return
    for each in block.hyperparameters:
        component.values[each.unknown.index] = each.previous
    for term in component.prior.terms:
        refill(term, component.values)
    factorise_into(surrogate, surrogate.factor)
