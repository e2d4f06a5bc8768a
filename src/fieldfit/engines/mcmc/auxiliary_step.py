"""A family's auxiliary variables, under a mean with a field.

Given them the likelihood is quadratic. So the field is drawn exactly, and its hyperparameters
integrate it out. They are drawn afresh for that one update and then forgotten, since they would
hold the family's other parameters back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fieldfit.arrays import Vector
from fieldfit.compiled import kernel
from fieldfit.engines.mcmc.block import Block
from fieldfit.engines.mcmc.step import Step
from fieldfit.families.base import STALE, AuxiliaryRows, Rows
from fieldfit.model.built import Built
from fieldfit.model.structure import Structure


class Switch(Step):
    """Gives the mean's likelihood another kernel."""

    block: Block
    evaluate: Callable[[Rows, int], None]


class Draw(Switch):
    draw: Callable[[Rows, Vector, np.random.Generator], None]
    values: Vector


def prepare(structure: Structure, built: Built) -> Callable[[Block], list[Step]] | None:
    """If the likelihood is of this kind, make it ready, and return what wraps the mean's block."""
    likelihood = built.response
    kernels = structure.family.auxiliary(likelihood.current)
    if kernels is None or structure.response.censoring:
        return None
    values, whole = np.zeros(len(likelihood.current.y)), likelihood.family
    likelihood.current = AuxiliaryRows(auxiliary=values, **likelihood.current.arrays())
    likelihood.trial = AuxiliaryRows(auxiliary=values, **likelihood.trial.arrays())

    def around(block: Block) -> list[Step]:
        own: dict[str, Any] = {"clock": block.clock, "costly": block.costly, "block": block}
        draw = Draw(
            update=_draw, evaluate=kernels.evaluate, draw=kernels.draw, values=values, **own
        )
        return [draw, block, Switch(update=_switch, evaluate=whole, **own)]

    return around


@kernel
def _switch(step: Switch, rng: np.random.Generator) -> None:
    likelihood = step.block.component.likelihood
    likelihood.family, likelihood.current.order = step.evaluate, STALE


@kernel
def _draw(step: Draw, rng: np.random.Generator) -> None:
    step.draw(step.block.component.likelihood.current, step.values, rng)
    _switch(step, rng)
