"""A scale mixture of Gaussians, such as Student's t, under a mean with a field.

Given each row's *trust*, the factor on its precision, the likelihood is quadratic. So the field is
drawn exactly, and its hyperparameters integrate it out. The trusts are drawn afresh for that one
update and then forgotten, since they would hold the other parameters back.
"""

from collections.abc import Callable

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import Record, kernel, vectors
from fieldfit.engines.mcmc.block import Block
from fieldfit.engines.mcmc.step import Step
from fieldfit.families import gaussian
from fieldfit.families.base import STALE, Rows
from fieldfit.model.built import Built
from fieldfit.model.structure import Structure


class Trusts(Record):
    draw: Callable[[Rows, np.random.Generator, Vector], None]
    family: Callable[[Rows, int], None]
    logs: Vector
    log_sd: Vector  # room to keep the scale's predictor
    given: bool = False


class TrustedRows(Rows):
    trusts: Trusts


class TrustStep(Step):
    block: Block
    trusts: Trusts


def prepare(structure: Structure, built: Built) -> bool:
    """Let the likelihood switch to given trusts, if it is of this kind."""
    likelihood, draw = built.response, structure.family.draw_log_trusts
    if draw is None or structure.response.censoring:
        return False
    logs, log_sd = np.zeros((2, len(likelihood.current.y)))
    trusts = Trusts(draw=draw, family=likelihood.family, logs=logs, log_sd=log_sd)
    likelihood.current = TrustedRows(trusts=trusts, **likelihood.current.arrays())
    likelihood.trial = TrustedRows(trusts=trusts, **likelihood.trial.arrays())
    likelihood.family = _evaluate  # type: ignore[assignment]
    return True


def around(block: Block) -> list[Step]:
    rows = block.component.likelihood.current
    assert isinstance(rows, TrustedRows)
    before, after = (
        TrustStep(
            update=each, clock=block.clock, costly=block.costly, block=block, trusts=rows.trusts
        )
        for each in (draw_trusts, _forget_trusts)
    )
    return [before, block, after]


@kernel
def _evaluate(rows: TrustedRows, order: int) -> None:
    trusts = rows.trusts
    if not trusts.given:
        trusts.family(rows, order)
        return
    vectors.copy(trusts.log_sd, rows.eta[1])
    vectors.add(rows.eta[1], -0.5, trusts.logs)
    gaussian.evaluate(rows, order)
    vectors.copy(rows.eta[1], trusts.log_sd)


@kernel
def draw_trusts(step: TrustStep, rng: np.random.Generator) -> None:
    rows = step.block.component.likelihood.current
    step.trusts.draw(rows, rng, step.trusts.logs)
    step.trusts.given, rows.order = True, STALE


@kernel
def _forget_trusts(step: TrustStep, rng: np.random.Generator) -> None:
    step.trusts.given, step.block.component.likelihood.current.order = False, STALE
