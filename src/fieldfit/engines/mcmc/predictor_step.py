"""The step that updates a predictor: its hyperparameters, then all its coefficients at once."""

import math

import numpy as np

from fieldfit.arrays import zeros
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.compiled.noise import fill_normal
from fieldfit.engines.mcmc.block import Block, Hyperparameter
from fieldfit.engines.mcmc.hamiltonian import hamiltonian_update
from fieldfit.engines.mcmc.hyperparameters import (
    confirm_walk,
    find_mean,
    given_coefficients,
    log_density_of_coefficients,
    walk,
)
from fieldfit.engines.mcmc.joint import Joint
from fieldfit.engines.mcmc.step import Clock
from fieldfit.engines.mcmc.surrogate import Surrogate, factorise_into, refresh
from fieldfit.linalg import backward
from fieldfit.model.component import coefficients_of, predict

# A little past the quarter turn that gives independent draws, means and quantiles settle faster.
PLAIN = 1.9
# Swinging past the mean undoes part of the drag that latent values put on the coefficients.
OVERRELAXED = 2.8
MAX_WALKS = 4


def predictor_step(
    surrogate: Surrogate, joint: Joint, clock: Clock, reach: float, period: int
) -> Block:
    component = surrogate.component
    together = [unknown.index for unknown in joint.unknowns]
    hyperparameters = [
        Hyperparameter(
            log_likelihood=log_density_of_coefficients,
            values=component.values,
            unknown=unknown,
            term=term,
            products=np.zeros(len(term.positions)),
        )
        for term in component.prior.terms
        for unknown in term.unknowns
    ]
    singles = len(hyperparameters) - len(together)
    return Block(
        update=update,
        clock=clock,
        period=period,
        component=component,
        surrogate=surrogate,
        hyperparameters=tuple(sorted(hyperparameters, key=lambda h: h.unknown.index in together)),
        singles=singles,
        joint=joint,
        walks=min((singles + 2) // 3, MAX_WALKS),
        reach=reach,
        angle=1.0,
        **zeros(component.size, "proposal gradient whitened momentum velocity pull"),
    )


@helper
def _draw_exactly(block: Block, reach: float, rng: np.random.Generator) -> None:
    """After `walk`: rotate the whitened distance from the mean towards fresh noise."""
    component, step, old = block.component, block.whitened, block.momentum
    keep, renew = math.cos(reach), math.sin(reach)
    fill_normal(block.velocity, rng)
    vectors.add(step, renew, block.velocity)
    vectors.add(step, -keep, old)
    backward(block.surrogate.factor, step, block.velocity)
    vectors.add(coefficients_of(component), 1.0, block.velocity)
    predict(component, coefficients_of(component), component.likelihood.current)


@kernel
def draw_again(block: Block, rng: np.random.Generator) -> None:
    """For an exact surrogate whose targets have changed, but not its precision."""
    find_mean(block)
    _draw_exactly(block, OVERRELAXED, rng)


@kernel
def update(block: Block, rng: np.random.Generator) -> None:
    surrogate = block.surrogate
    refresh(surrogate, block.clock, False)
    given_coefficients(block, rng)
    if surrogate.changed and not factorise_into(surrogate, surrogate.factor):
        block.failures += 1
        return
    surrogate.changed = False
    if surrogate.live and len(block.component.prior.corrected) == 0:
        walk(block, rng)
        _draw_exactly(block, block.reach, rng)
        surrogate.changed = False
        return
    if len(block.hyperparameters) and walk(block, rng):
        confirm_walk(block, rng)
    hamiltonian_update(block, rng)
