"""One chain: its own copy of the model, its steps and its random numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array, Matrix
from fieldfit.compiled import Record, kernel, vectors
from fieldfit.engines.base import Guess
from fieldfit.engines.mcmc import auxiliary_step, censored_step
from fieldfit.engines.mcmc.block import Block
from fieldfit.engines.mcmc.carry_step import CarryStep, carry_step
from fieldfit.engines.mcmc.gauge_step import gauge_step
from fieldfit.engines.mcmc.joined_surrogate import joined_surrogate
from fieldfit.engines.mcmc.joint import Joint, new_joint
from fieldfit.engines.mcmc.predictor_step import OVERRELAXED, PLAIN, predictor_step
from fieldfit.engines.mcmc.row_surrogate import row_surrogate
from fieldfit.engines.mcmc.serial_step import serial_step
from fieldfit.engines.mcmc.step import Clock, Step
from fieldfit.engines.mcmc.truth_step import TruthStep, truth_step
from fieldfit.linalg import Analysis
from fieldfit.model.built import Built
from fieldfit.model.component import Component
from fieldfit.model.gauge import error_share
from fieldfit.model.joined import Joined
from fieldfit.model.ordering import analysis_of
from fieldfit.model.structure import Structure

MAX_FACTOR_ENTRIES = 50_000_000
PRECISE = 0.05  # the share of error in the variance of the units' readings
# A latent covariate's own parameters mix far faster than the response's, so they can wait.
SIDE_PERIOD = 4
# True values and a scale crawl together, but cost little beside a field. So they take many turns.
ROW_COST, MOST_ROUNDS = 400, 60
SHORT_SERIES = 250  # fewer rows leave a curve long tails, and take several turns to cross them
EAGER_SWEEPS = 100  # at first every step runs in every sweep, to tune itself


class Sweep(Record):
    steps: tuple[Step, ...]
    clock: Clock
    built: Built
    rounds: int = 1  # of the steps that are not costly, in each sweep


class Stretch(NamedTuple):
    values: Array  # (draw, value)
    truths: Array  # (fewer draws, the units of all latent covariates)


@dataclass(frozen=True)
class Chain:
    sweep: Sweep
    rng: np.random.Generator

    @property
    def blocks(self) -> list[Block]:
        return [step for step in self.sweep.steps if isinstance(step, Block)]

    def copy(self) -> "Chain":
        """The same state and tuning, with random numbers of its own."""
        return Chain(
            self.sweep.clone(),
            np.random.Generator(np.random.SFC64(self.rng.integers(2**63, size=2))),
        )

    def draw(self, count: int, thin: int, truth_thin: int) -> Stretch:
        """Keep every `thin`-th sweep, and the true values of every `truth_thin`-th of those."""
        built = self.sweep.built
        units = sum(len(latent.truth) for latent in built.latents)
        values = np.empty((count, len(built.values)))
        truths = np.empty((-(-count // truth_thin), units), np.float32)
        _run(self.sweep, self.rng, thin, truth_thin, values, truths)
        return Stretch(values, truths)

    def carry(self, directions: Array | None) -> None:
        """Use steps that carry true values along these directions, in place of any earlier ones."""
        sweep = self.sweep
        steps = [step for step in sweep.steps if not isinstance(step, CarryStep)]
        truths = [step for step in steps if isinstance(step, TruthStep) and directions is not None]
        added = [carry_step(sweep.built, each, np.asarray(directions)) for each in truths]
        sweep.steps = (*steps, *added)


def analyses(structure: Structure, built: Built) -> list[Analysis | None]:
    """Each predictor's symbolic factorisation, which all chains share."""
    return [
        analysis_of(predictor, each.rows, each.columns, MAX_FACTOR_ENTRIES) if each.size else None
        for predictor, each in zip(structure.blocks(), built.components, strict=True)
    ]


def new_chain(
    structure: Structure,
    model: Built,
    shared: list[Analysis | None],
    guess: Guess,
    rng: np.random.Generator,
) -> Chain:
    built, clock = model.clone(), Clock()
    around_mean = _make_quadratic(structure, built)
    steps: list[Step] = []
    for latent in built.latents:
        steps.append(truth_step(latent, clock))
        if len(latent.shifts) > 1 or latent.others:
            steps.append(
                gauge_step(latent, built.values, clock, 1 if latent.others else SIDE_PERIOD)
            )
    parts = list(zip(structure.blocks(), built.components, strict=True))
    blocks = []
    for (predictor, component), analysis in zip(parts, shared, strict=True):
        others = [
            (p, c) for p, c in parts if c.likelihood is component.likelihood and c is not component
        ]
        if analysis:
            joint = new_joint(predictor, component, others[0] if others else None, guess)
            blocks.append(_block(component, analysis, joint, built, clock))
    if structure.serial:
        steps.append(serial_step(structure.serial, built, clock))
    rounds, rows = 1, len(built.response.current.y)
    if built.latents and (cost := _mark_costly(blocks, shared)):
        rounds = int(np.clip(cost / ROW_COST / rows, 1, MOST_ROUNDS))
    elif structure.curve:
        rounds = max(SHORT_SERIES // (rows + structure.size), 1)
    steps += [*around_mean(blocks[0]), *blocks[1:]] if around_mean else blocks
    return Chain(Sweep(steps=tuple(steps), clock=clock, built=built, rounds=rounds), rng)


def _make_quadratic(structure: Structure, built: Built) -> Callable[[Block], list[Step]] | None:
    """Add any unknowns that let a field be drawn exactly. Returns what wraps its block in steps."""
    terms = () if structure.composed else structure.predictors[0].terms
    if all(term.positions() is None for term in terms):
        return None
    if around := censored_step.prepare(structure, built) or auxiliary_step.prepare(
        structure, built
    ):
        built.components[0].quadratic = True
    return around


def _mark_costly(blocks: list[Block], shared: list[Analysis | None]) -> float:
    """Mark the blocks with a field, and return the cost of factorising them."""
    for block in blocks:
        block.costly = block.joint.tries > 0
    pairs = zip(blocks, filter(None, shared), strict=True)
    return sum(analysis.cost for block, analysis in pairs if block.costly)


def _has_drag(built: Built) -> bool:
    """Precise readings leave little to undo, and swinging would only slow the tails."""
    shares = [error_share(latent.gauge, built.values) for latent in built.latents]
    return max(shares, default=0.0) > PRECISE


def _block(
    component: Component,
    analysis: Analysis,
    joint: Joint,
    built: Built,
    clock: Clock,
) -> Block:
    # Beside a field's factorisation, new cross-products cost little.
    surrogate = (
        joined_surrogate(component, analysis)
        if isinstance(component, Joined)
        else row_surrogate(component, analysis, component.keeps_products or joint.tries > 0)
    )
    of_response = component.likelihood is built.response
    # A field's draws are too costly to thin, which slow swings past the mean would need.
    reach = OVERRELAXED if _has_drag(built) and not joint.tries else PLAIN
    return predictor_step(surrogate, joint, clock, reach, 1 if of_response else SIDE_PERIOD)


@kernel
def _run(
    sweep: Sweep,
    rng: np.random.Generator,
    thin: int,
    truth_thin: int,
    values: Matrix,
    truths: Array,
) -> None:
    clock = sweep.clock
    for draw in range(len(values)):
        for _ in range(thin):
            if clock.stop:
                return
            for turn in range(sweep.rounds):
                count = clock.sweep * sweep.rounds + turn
                for step in sweep.steps:
                    due = clock.sweep < EAGER_SWEEPS or count % step.period == 0
                    if turn == 0 if step.costly else due:
                        step.update(step, rng)
            clock.sweep += 1
        vectors.copy(values[draw], sweep.built.values)
        if draw % truth_thin == 0:
            out = truths[draw // truth_thin]
            for latent in sweep.built.latents:
                for u in range(len(latent.truth)):
                    out[u] = latent.truth[u] - latent.gauge.centre
                out = out[len(latent.truth) :]
