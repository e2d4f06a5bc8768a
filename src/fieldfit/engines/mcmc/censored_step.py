"""Censored Gaussian responses as unknowns, for a mean with a field.

A limit is a wall that no Gaussian surrogate knows, and a field runs into it at many places at once.
Given values beyond the limits, the likelihood is quadratic again, so the field is drawn exactly and
its hyperparameters integrate it out. Where the noise is small, the values and the field hold each
other back, so they swing past each other's means in several cheap turns.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fieldfit.compiled import helper, kernel
from fieldfit.compiled.incomplete import ndtri
from fieldfit.engines.mcmc.block import Block
from fieldfit.engines.mcmc.predictor_step import OVERRELAXED, draw_again
from fieldfit.engines.mcmc.row_surrogate import RowSurrogate
from fieldfit.engines.mcmc.step import Step
from fieldfit.families.base import STALE
from fieldfit.families.tails import CensoredRows
from fieldfit.model.built import Built
from fieldfit.model.component import group_by_scale
from fieldfit.model.structure import Structure

TURNS = 4
SMALLEST_TAIL = 1e-280


class CensoredStep(Step):
    block: Block
    surrogate: RowSurrogate
    rows: CensoredRows  # for the limits, and the responses that the current and trial rows share


def prepare(structure: Structure, built: Built) -> Callable[[Block], list[Step]] | None:
    """If the likelihood is of this kind, make it ready, and return what wraps the mean's block."""
    rows = built.response.current
    if not (isinstance(rows, CensoredRows) and structure.family.quadratic):
        return None
    built.response.family = rows.family  # censored rows count as measured, first at their limits
    group_by_scale(*built.components[:2])

    def around(block: Block) -> list[Step]:
        assert isinstance(block.surrogate, RowSurrogate)
        own: dict[str, Any] = {"clock": block.clock, "costly": block.costly, "block": block}
        return [block, CensoredStep(update=update, surrogate=block.surrogate, rows=rows, **own)]

    return around


@helper
def _impute(step: CensoredStep, rng: np.random.Generator) -> None:
    """Rotate each value's normal score under its truncated normal towards fresh noise."""
    rows, tails, places = step.block.component.likelihood.current, step.rows.tails, step.rows.places
    keep, renew = math.cos(OVERRELAXED), math.sin(OVERRELAXED)
    for k in range(len(places)):
        i, side = places[k], tails.side[k]
        mean, sd = rows.eta[0, i], math.exp(rows.eta[1, i])
        whole = _upper_tail(side * (tails.y[k] - mean) / sd)
        if whole > SMALLEST_TAIL:
            share = _upper_tail(side * (rows.y[i] - mean) / sd) / whole
            score = keep * ndtri(share) if 0 < share < 1 else 0.0  # as when it starts at its limit
            share = _upper_tail(-score - renew * rng.standard_normal())
            rows.y[i] = mean - side * sd * ndtri(whole * share)
        else:
            rows.y[i] = tails.y[k]
        step.surrogate.target[i] = step.block.component.cross_products.weight[i] * rows.y[i]
    rows.order = STALE


@helper
def _upper_tail(z: float) -> float:
    return 0.5 * math.erfc(z / math.sqrt(2))


@kernel
def update(step: CensoredStep, rng: np.random.Generator) -> None:
    _impute(step, rng)
    is_exact = step.surrogate.live and len(step.block.component.prior.corrected) == 0
    for _ in range(TURNS if is_exact and not step.surrogate.changed else 0):
        draw_again(step.block, rng)
        _impute(step, rng)
