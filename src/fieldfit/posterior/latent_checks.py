"""A curve in a latent covariate that stands in for something else."""

from collections.abc import Iterator

import numpy as np

from fieldfit.formula.syntax import as_written
from fieldfit.model.readings import units_of
from fieldfit.posterior.result import Result
from fieldfit.problem import Problem

POINTS = 200
SUSPICIOUS_SWINGS = 5
LEAST_SWING = 0.05  # of the curve's height


def zigzags(result: Result) -> Iterator[Problem]:
    """On a steep zigzag, a small shift in a true value can give its unit any effect."""
    placed = list(result.structure.predictors[0].placed())
    for latent in result.structure.latents:
        unit = latent.readings.unit
        if unit is None or len(units_of(unit, result.table).first_row) == len(result.table):
            continue
        if any(margin.expression == unit for each in placed for margin in each.term.margins):
            continue
        for term, coefficients, _ in placed:
            is_own = [margin.expression.names() for margin in term.margins] == [[latent.name]]
            if not (is_own and (grid := term.curve(POINTS))):
                continue
            curve = grid.basis.matrix(term.size) @ result.mean_values[coefficients]
            turns = curve[np.flatnonzero(np.diff(np.diff(curve) > 0)) + 1]
            swings = np.sum(np.abs(np.diff(turns)) > LEAST_SWING * np.ptp(curve))
            if swings >= SUSPICIOUS_SWINGS:
                name = as_written(unit)
                yield Problem(
                    f"{term.label} zigzags, as it does when the rows of a {name} share an effect "
                    "that the model lacks. Its shape is then not that of the real curve.",
                    f"Add that effect: (1 | {name}), or a surface such as te(x, y).",
                )
