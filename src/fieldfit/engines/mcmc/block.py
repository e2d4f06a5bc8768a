"""The state of the step that updates one predictor, and the posterior that it aims at."""

from fieldfit.arrays import Vector
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.engines.mcmc.joint import Joint
from fieldfit.engines.mcmc.slices import Slice
from fieldfit.engines.mcmc.step import Step
from fieldfit.engines.mcmc.surrogate import Surrogate
from fieldfit.families.base import Rows
from fieldfit.linalg import forward
from fieldfit.model import component as components
from fieldfit.model.coefficient_prior import Penalised
from fieldfit.model.component import Component, coefficients_of
from fieldfit.model.likelihood import accept_trial


class Hyperparameter(Slice):
    term: Penalised
    products: Vector  # of the coefficients, for each entry of the penalty
    stride: float = 0.5  # of the random walk that takes the coefficients along
    previous: float = 0.0


class Block(Step):
    """With the surrogate's precision L L′, whitened coordinates are L′ × coefficients."""

    component: Component
    surrogate: Surrogate
    hyperparameters: tuple[Hyperparameter, ...]
    singles: int  # the first so many are updated one by one, and the rest by `joint`
    joint: Joint
    walks: int  # joint moves of a hyperparameter and the coefficients, per update
    walk_success: float = 1.0  # how often the true posterior confirms them
    # In whitened coordinates a Gaussian's dynamics is a rotation. π/2 gives independent draws.
    reach: float
    angle: float  # of one leapfrog step
    failures: int = 0  # updates skipped because the precision was not positive definite
    proposal: Vector
    gradient: Vector
    whitened: Vector  # L⁻¹ gradient
    momentum: Vector
    velocity: Vector
    pull: Vector  # the surrogate likelihood's gradient


@kernel
def log_posterior(block: Block, coefficients: Vector, rows: Rows) -> float:
    """Up to a constant, given rows at these coefficients. Sets `gradient` and `whitened`."""
    total = components.log_posterior(block.component, coefficients, rows, block.gradient)
    forward(block.surrogate.factor, block.gradient, block.whitened)
    return total


@helper
def accept(block: Block) -> None:
    vectors.copy(coefficients_of(block.component), block.proposal)
    accept_trial(block.component.likelihood)
