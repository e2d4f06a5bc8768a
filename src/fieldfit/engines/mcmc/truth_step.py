"""The step that updates a latent covariate's true value in every unit at once.

Given its readings and its own line, a true value is Gaussian. Proposals leave that Gaussian
unchanged, so only the response decides on them. Half are independent draws from it; the others
stay near the current value, by an amount tuned for each unit, for responses that pin it down.
"""

import math

import numpy as np

from fieldfit.arrays import Matrix, Vector, zeros
from fieldfit.compiled import Record, helper, kernel, vectors, widest_vectors
from fieldfit.compiled.noise import fill_normal, fill_uniform
from fieldfit.compiled.special import clamp, exp
from fieldfit.engines.mcmc.step import Clock, Step, tuning_rate
from fieldfit.families.base import DENSITY, STALE
from fieldfit.model.built import Dependent, TrueValues
from fieldfit.model.component import coefficients_of
from fieldfit.model.design import add_effect, follow
from fieldfit.model.likelihood import require

TARGET_ACCEPTANCE = 0.4
ROUNDS = 4  # a proposal costs far less than the rest of a sweep, and about half are refused


class Affected(Record):
    dependent: Dependent
    one_each: bool  # row i is unit i
    rest: Matrix  # its predictors without the terms in this covariate


class TruthStep(Step):
    latent: TrueValues
    affected: tuple[Affected, ...]
    rounds: int
    mean: Vector
    sd: Vector
    stride: Vector  # of the near proposals, in sds
    memory: Vector  # √(1 − stride²)
    previous: Vector
    chance: Vector
    uniform: Vector


def truth_step(latent: TrueValues, clock: Clock) -> TruthStep:
    units = len(latent.truth)
    affected = tuple(
        Affected(
            dependent=dependent,
            one_each=np.array_equal(dependent.unit, np.arange(units)),
            rest=np.zeros_like(dependent.likelihood.current.eta),
        )
        for dependent in latent.dependents
    )
    # With several rows to a unit, a round costs more.
    return TruthStep(
        update=update,
        clock=clock,
        latent=latent,
        affected=affected,
        rounds=ROUNDS if affected[0].one_each else ROUNDS // 2,
        stride=np.ones(units),
        **zeros(units, "memory mean sd previous chance uniform"),
    )


@kernel
def condition_on_readings(latent: TrueValues, mean: Vector, sd: Vector) -> None:
    gauge, line = latent.gauge, latent.line.current.eta
    information, pull, centre, line_mean = gauge.information, gauge.pull, gauge.centre, line[0]
    line_precision = math.exp(-2 * line[1, 0])
    for u in range(len(mean)):
        variance = 1 / (information[u] + line_precision)
        mean[u] = centre + variance * (pull[u] + line_precision * (line_mean[u] - centre))
        sd[u] = math.sqrt(variance)


@helper
def _shift_predictors(dependent: Dependent, source: Matrix, sign: float, out: Matrix) -> None:
    for k in range(len(out)):
        vectors.copy(out[k], source[k])
    for use in dependent.uses:
        add_effect(use.design, coefficients_of(use.component), sign, out[use.design.line])


@helper
def _follow_all(latent: TrueValues) -> None:
    for dependent in latent.dependents:
        for use in dependent.uses:
            follow(use.design)


@helper
def _propose(step: TruthStep, near: bool, rng: np.random.Generator) -> None:
    truth, mean, sd, noise = step.latent.truth, step.mean, step.sd, step.chance
    vectors.copy(step.previous, truth)
    fill_normal(noise, rng)
    widest_vectors()
    stride, memory = step.stride, step.memory
    for u in range(len(truth)):
        fresh = sd[u] * noise[u]
        truth[u] = mean[u] + (
            memory[u] * (truth[u] - mean[u]) + stride[u] * fresh if near else fresh
        )


@kernel
def begin_moves(step: TruthStep) -> None:
    """Work out all that stays the same while the true values move."""
    condition_on_readings(step.latent, step.mean, step.sd)
    for each in step.affected:
        likelihood = each.dependent.likelihood
        require(likelihood, likelihood.current, DENSITY)
        _shift_predictors(each.dependent, likelihood.current.eta, -1.0, each.rest)


@kernel
def log_ratios(step: TruthStep, ratio: Vector) -> None:
    """Evaluate the trial rows, and give each unit's log likelihood less its current one."""
    vectors.fill(ratio, 0.0)
    _follow_all(step.latent)
    for each in step.affected:
        likelihood, unit = each.dependent.likelihood, each.dependent.unit
        _shift_predictors(each.dependent, each.rest, 1.0, likelihood.trial.eta)
        likelihood.family(likelihood.trial, DENSITY)
        old, new = likelihood.current.log_density, likelihood.trial.log_density
        if each.one_each:
            for i in range(len(ratio)):
                ratio[i] += new[i] - old[i]
        else:
            for i in range(len(unit)):
                ratio[unit[i]] += new[i] - old[i]


@helper
def _choose(kept: Vector, tried: Vector, margin: Vector) -> None:
    widest_vectors()
    for i in range(len(kept)):
        new, old = tried[i], kept[i]
        kept[i] = new if margin[i] > 0 else old


@helper
def _decide(step: TruthStep, rng: np.random.Generator) -> None:
    """Keep or undo each proposal. Afterwards `chance` is positive where it was kept."""
    widest_vectors()
    truth, previous, margin = step.latent.truth, step.previous, step.chance
    fill_uniform(step.uniform, rng)
    uniform = step.uniform
    for u in range(len(margin)):
        margin[u] = exp(margin[u]) - uniform[u]
    _choose(previous, truth, margin)
    vectors.copy(truth, previous)
    for each in step.affected:
        likelihood, unit = each.dependent.likelihood, each.dependent.unit
        current, trial = likelihood.current, likelihood.trial
        for k in range(-1, len(current.eta)):
            kept = current.log_density if k < 0 else current.eta[k]
            tried = trial.log_density if k < 0 else trial.eta[k]
            if each.one_each:
                _choose(kept, tried, margin)
            else:
                for i in range(len(unit)):
                    new, old = tried[i], kept[i]
                    kept[i] = new if margin[unit[i]] > 0 else old
        current.order, current.total = DENSITY, vectors.total(current.log_density)


@kernel
def update(step: TruthStep, rng: np.random.Generator) -> None:
    latent, rate = step.latent, tuning_rate(step.clock)
    begin_moves(step)
    for number in range(step.rounds):
        near = (step.clock.sweep * step.rounds + number) % 2 == 0
        _propose(step, near, rng)
        log_ratios(step, step.chance)
        _decide(step, rng)
        if near and rate > 0:
            for u in range(len(step.stride)):
                change = 1 + rate * ((step.chance[u] > 0) - TARGET_ACCEPTANCE)
                step.stride[u] = clamp(step.stride[u] * change, 1e-4, 1.0)
                step.memory[u] = math.sqrt(1 - step.stride[u] ** 2)
    _follow_all(latent)
    latent.line.current.order = STALE
