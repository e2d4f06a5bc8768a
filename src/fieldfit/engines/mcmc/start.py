"""Starting points far enough apart that slow mixing shows as disagreement between chains.

The chains' smoothing and group sds span a factor of about 100, so that some begin with nearly
straight curves and others with wiggly ones. Each chain climbs to the coefficients' mode under
its own sds and its own draw of any true values, and then steps well away from it.
"""

import math

import numpy as np

from fieldfit.compiled import kernel, vectors
from fieldfit.engines.mcmc.block import Block, accept, log_posterior
from fieldfit.engines.mcmc.chain import Chain
from fieldfit.engines.mcmc.surrogate import factorise_into, refresh
from fieldfit.engines.mcmc.truth_step import condition_on_readings
from fieldfit.errors import InputError
from fieldfit.linalg import backward
from fieldfit.model.built import settle
from fieldfit.model.coefficient_prior import refill
from fieldfit.model.component import coefficients_of, predict
from fieldfit.model.likelihood import begin_trial
from fieldfit.model.structure import Structure

SD_FACTOR = 10.0
FIELD_FACTOR = 2.0  # from a pilot's mode. Much further, and the mesh would not suit the range.
AWAY = 3.0  # in conditional posterior sds
MAX_NEWTON_STEPS = 60
MAX_HALVINGS = 40


def start(chain: Chain, structure: Structure, position: float) -> None:
    """`position` in [−1, 1] places this chain between the smoothest start and the roughest."""
    built = chain.sweep.built
    for term, _, places in structure.placed():
        for index, parameter in enumerate(term.hyperparameters, places.start):
            if parameter.upper == math.inf:
                factor = SD_FACTOR if term.positions() is None else FIELD_FACTOR
                built.values[index] = parameter.allowed(parameter.typical * factor**position)
    settle(built)
    for latent in built.latents:
        mean, sd = np.empty((2, len(latent.truth)))
        condition_on_readings(latent, mean, sd)
        latent.truth[:] = mean + sd * chain.rng.standard_normal(len(sd))
        settle(built)
    climb(chain)
    for block in chain.blocks:
        block.momentum[:] = chain.rng.standard_normal(len(block.momentum))
        _step(block, AWAY)


def climb(chain: Chain) -> None:
    """Take each predictor in turn to its conditional mode.

    Not to the joint mode: there a flexible mean fits some rows exactly, and their scale is 0.
    """
    for block in chain.blocks:
        for _ in range(MAX_NEWTON_STEPS):
            if (gain := _step(block, 0.0)) < 0.5:
                break
            if math.isnan(gain):
                raise InputError(
                    "The data and priors do not determine all coefficients. Give the ones with "
                    "flat priors a proper prior, or remove terms that repeat each other."
                )


@kernel
def _step(block: Block, away: float) -> float:
    """Take a Newton step and return its gain, or NaN if there is none to take.

    With `away`, step that far along `momentum` instead, or as far as the posterior falls no
    faster than a Gaussian would. Either step is halved until it succeeds.
    """
    component, surrogate = block.component, block.surrogate
    likelihood, coefficients = component.likelihood, coefficients_of(component)
    for term in component.prior.terms:
        refill(term, component.values)
    refresh(surrogate, block.clock, True)
    if not factorise_into(surrogate, surrogate.factor):
        return math.nan
    height = log_posterior(block, coefficients, likelihood.current)
    backward(surrogate.factor, block.momentum if away else block.whitened, block.velocity)
    # Many coefficients far out at once would only inflate the sds, and slow warm-up.
    length = min(away, 1 + 10 / math.sqrt(component.size)) if away else 1.0
    floor = height - away * away * component.size
    begin_trial(likelihood, component.line)
    for _ in range(MAX_HALVINGS):
        vectors.copy(block.proposal, coefficients)
        vectors.add(block.proposal, length, block.velocity)
        predict(component, block.proposal, likelihood.trial)
        reached = log_posterior(block, block.proposal, likelihood.trial)
        if reached >= floor:
            accept(block)
            return reached - height
        length /= 2
    return 0.0
