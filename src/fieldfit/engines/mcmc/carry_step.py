"""A step that moves parameters and carries a latent covariate's true values along.

When the response pins the true values down, they in turn pin the parameters, and the other steps
crawl. This one walks in the directions that have proved slow. Each true value keeps its distance,
in sds, from the centre of a Gaussian fitted to its conditional posterior. That fit depends on the
parameters alone, so the move is exact whatever its quality; with a linear effect on a Gaussian
response it integrates the true values out.
"""

import math

import numpy as np

from fieldfit.arrays import Array, Matrix, Vector, floats, zeros
from fieldfit.compiled import helper, kernel, vectors
from fieldfit.compiled.noise import fill_normal
from fieldfit.compiled.special import clamp, log
from fieldfit.engines.mcmc.step import Step, acceptance, tuning_rate
from fieldfit.engines.mcmc.truth_step import TruthStep, begin_moves, log_ratios
from fieldfit.model.built import Built, log_joint, settle
from fieldfit.model.structure import Structure

PERIOD = 4
PROPOSALS = 4
MAX_PARABOLAS = 4
TARGET_ACCEPTANCE = 0.25
MAX_DIRECTIONS = 6
LARGEST_TERM = 200  # bigger ones have too many coefficients to learn directions for


class CarryStep(Step):
    built: Built
    truths: TruthStep
    directions: Matrix  # (direction, value), each one posterior sd long
    stride: float
    progress: float = 0.0  # mean squared jump per direction and proposal, during warm-up
    noise: Vector
    kept_values: Vector
    kept_truth: Vector
    centre: Vector
    spread: Vector
    distance: Vector
    heights: Matrix  # (3, unit)
    gradient: Vector  # scratch


def carry_step(built: Built, truths: TruthStep, directions: Array) -> CarryStep:
    units = len(truths.latent.truth)
    return CarryStep(
        update=update,
        clock=truths.clock,
        period=PERIOD,
        built=built,
        truths=truths,
        directions=floats(directions),
        stride=1 / math.sqrt(len(directions)),
        noise=np.zeros(len(directions)),
        heights=np.zeros((3, units)),
        **zeros(len(built.values), "kept_values gradient"),
        **zeros(units, "kept_truth centre spread distance"),
    )


def slow_directions(structure: Structure, values: Array) -> tuple[Array, float]:
    """The directions in which draws (chain, draw, value) change least from one to the next.

    Also returns the mean squared jump between draws along the slowest, in its own sds.
    """
    free = np.ones(structure.size, bool)
    for term, coefficients, hyperparameters in structure.placed():
        free[coefficients], free[hyperparameters] = term.size <= LARGEST_TERM, False
    for _, index, parameter, _ in structure.named():
        free[index] &= not (parameter and parameter.prior.is_fixed)
    centred = values[..., free] - values[..., free].mean(axis=(0, 1))
    flat = centred.reshape(-1, centred.shape[-1])
    sds = flat.std(axis=0) + 1e-300
    variances, axes = np.linalg.eigh((flat / sds).T @ (flat / sds) / len(flat))
    real = variances > 1e-6  # the rest are constraints
    white = centred / sds @ (axes[:, real] / np.sqrt(variances[real]))
    # Two draws apart, since over-relaxed steps swing to and fro.
    jumps = (white[:, 2:] - white[:, :-2]).reshape(-1, white.shape[-1])
    speeds, slowest = np.linalg.eigh(jumps.T @ jumps / len(jumps) / 2)
    count = min(max(int(np.sum(speeds < min(30 * speeds[0], 0.3))), 1), MAX_DIRECTIONS)
    directions = np.zeros((count, structure.size))
    directions[:, free] = (white.reshape(len(flat), -1) @ slowest[:, :count]).T @ flat / len(flat)
    return directions, float(speeds[0])


@kernel
def _fit_gaussians(step: CarryStep) -> float:
    """Set `centre` and `spread` from parabolas through three points. Returns Σ log spread."""
    truths, centre, spread, heights = step.truths, step.centre, step.spread, step.heights
    truth, mean, sd = truths.latent.truth, truths.mean, truths.sd
    begin_moves(truths)
    vectors.copy(centre, mean)
    vectors.copy(spread, sd)
    for _ in range(MAX_PARABOLAS):
        for point in range(3):
            vectors.copy(truth, centre)
            vectors.add(truth, point - 1.0, spread)
            log_ratios(truths, heights[point])
        moved = 0.0
        for u in range(len(truth)):
            slope = (heights[2, u] - heights[0, u]) / (2 * spread[u])
            bend = (2 * heights[1, u] - heights[0, u] - heights[2, u]) / spread[u] ** 2
            precision = max(bend, 0.0) + sd[u] ** -2
            change = (slope - (centre[u] - mean[u]) / sd[u] ** 2) / precision
            centre[u] += clamp(change, -2 * sd[u], 2 * sd[u])
            spread[u] = 1 / math.sqrt(precision)
            moved += change * change * precision
        if moved < 0.01 * len(truth):
            break
    total = 0.0
    for u in range(len(spread)):
        total += log(spread[u])
    return total


@helper
def _place_truths(step: CarryStep) -> None:
    truth = step.truths.latent.truth
    for u in range(len(truth)):
        truth[u] = step.centre[u] + step.spread[u] * step.distance[u]


@kernel
def update(step: CarryStep, rng: np.random.Generator) -> None:
    built, values, truth = step.built, step.built.values, step.truths.latent.truth
    vectors.copy(step.kept_values, values)
    vectors.copy(step.kept_truth, truth)
    height = log_joint(built, step.gradient) + _fit_gaussians(step)
    for u in range(len(truth)):
        step.distance[u] = (step.kept_truth[u] - step.centre[u]) / step.spread[u]
    for _ in range(PROPOSALS):
        fill_normal(step.noise, rng)
        vectors.copy(values, step.kept_values)
        for k in range(len(step.noise)):
            vectors.add(values, step.stride * step.noise[k], step.directions[k])
        vectors.copy(truth, step.kept_truth)
        settle(built)
        proposed = _fit_gaussians(step)
        _place_truths(step)
        settle(built)
        proposed += log_joint(built, step.gradient)
        chance, rate = acceptance(proposed - height), tuning_rate(step.clock)
        if rng.random() < chance:
            vectors.copy(step.kept_values, values)
            vectors.copy(step.kept_truth, truth)
            height = proposed
        jump = step.stride**2 * vectors.dot(step.noise, step.noise) / len(step.noise)
        step.progress += rate * (chance * jump - step.progress)
        step.stride *= math.exp(rate * (chance - TARGET_ACCEPTANCE))
    vectors.copy(values, step.kept_values)
    vectors.copy(truth, step.kept_truth)
    settle(built)
