"""Hamiltonian Monte Carlo for a predictor's coefficients, whitened by the surrogate.

A rotation by h is three shears: tan(h/2), sin(h) and tan(h/2). With those as the leapfrog's
step sizes it is exact for the surrogate. One step of π/2 is then Gamerman's weighted
least-squares proposal, and shorter steps cope with posteriors further from Gaussian.
"""

import math

import numpy as np

from fieldfit.compiled import helper, kernel, vectors
from fieldfit.compiled.noise import fill_normal
from fieldfit.compiled.special import clamp
from fieldfit.engines.mcmc.block import Block, accept, log_posterior
from fieldfit.engines.mcmc.step import acceptance, tuning_rate
from fieldfit.linalg import backward, forward
from fieldfit.model.component import coefficients_of, predict
from fieldfit.model.likelihood import begin_trial

MIN_ANGLE = 1e-8
MAX_ANGLE = 2.0
MAX_STEPS = 12
MAX_BOUNCES = 50
TARGET_ACCEPTANCE = 0.85


@helper
def _drift(block: Block, time: float) -> bool:
    """Move the proposal along the momentum, bouncing off the limits of bounded priors."""
    factor, position, velocity = block.surrogate.factor, block.proposal, block.velocity
    for _ in range(MAX_BOUNCES):
        backward(factor, block.momentum, velocity)
        until, wall = time, -1
        for each in block.component.prior.corrected:
            speed = velocity[each.index]
            reached = ((each.upper if speed > 0 else each.lower) - position[each.index]) / speed
            if 0 <= reached < until:
                until, wall = reached, each.index
        vectors.add(position, until, velocity)
        if wall < 0:
            return True
        time -= until
        normal = block.whitened  # free until the next gradient
        vectors.fill(velocity, 0.0)
        velocity[wall] = 1.0
        forward(factor, velocity, normal)
        along = vectors.dot(normal, block.momentum) / vectors.dot(normal, normal)
        vectors.add(block.momentum, -2 * along, normal)
    return False


@kernel
def hamiltonian_update(block: Block, rng: np.random.Generator) -> None:
    component, momentum = block.component, block.momentum
    likelihood, coefficients = component.likelihood, coefficients_of(component)
    # Rounding at random lets the tuning settle between two numbers of steps.
    steps = max(int(block.reach / block.angle + rng.random()), int(block.reach / MAX_ANGLE) + 1)
    angle = block.reach / steps * (0.92 + 0.16 * rng.random())
    steps = min(steps, MAX_STEPS)
    # A rare short step frees a chain from places far stiffer than the surrogate knows.
    short = rng.random() < 0.02
    if short:
        angle, steps = angle * math.exp(-4 * rng.random()), 1
    kick, drift = math.tan(angle / 2), math.sin(angle)
    fill_normal(momentum, rng)
    height = log_posterior(block, coefficients, likelihood.current)
    before = height - 0.5 * vectors.dot(momentum, momentum)
    vectors.copy(block.proposal, coefficients)
    begin_trial(likelihood, component.line)
    for _ in range(steps):
        vectors.add(momentum, kick, block.whitened)
        if not _drift(block, drift):
            height = -math.inf
            break
        predict(component, block.proposal, likelihood.trial)
        height = log_posterior(block, block.proposal, likelihood.trial)
        vectors.add(momentum, kick, block.whitened)
    chance = acceptance(height - 0.5 * vectors.dot(momentum, momentum) - before)
    if rng.random() < chance:
        accept(block)
    if not short:
        change = math.exp(tuning_rate(block.clock) * (chance - TARGET_ACCEPTANCE))
        block.angle = clamp(block.angle * change, MIN_ANGLE, MAX_ANGLE)
