"""Draws of terms' effects on rows, as arrays (draw, row)."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array, floats
from fieldfit.formula.table import Table
from fieldfit.model.design import Truth, add_effect, follow, term_design
from fieldfit.model.structure import Placed
from fieldfit.posterior.result import Result
from fieldfit.terms.base import Term


@dataclass(frozen=True)
class Draws:
    """Some of a fit's draws, with the noise that belongs to them."""

    result: Result
    chosen: slice
    values: Array  # (draw, value)

    @staticmethod
    def of(result: Result, most: int | None = None) -> "Draws":
        chosen = result.some_draws(most or result.draw_count)
        return Draws(result, chosen, floats(result.values[chosen]))

    @functools.cached_property
    def by_value(self) -> Array:
        """(value, draw), the layout in which a sparse product is fast."""
        return np.ascontiguousarray(self.values.T)

    def noise(self, purpose: str, key: int | str) -> Array:
        return self.result.noise(purpose, key)[self.chosen]

    def term_on(self, placed: Placed, table: Table) -> tuple[Term, Array]:
        """A term that covers the table's rows, and its coefficients as (coefficient, draw)."""
        term, coefficients, hyperparameters = placed
        noise = functools.partial(self.noise, term.label)
        return term.extended(
            table, self.by_value[coefficients], self.by_value[hyperparameters], noise
        )


def known_effects(terms: Sequence[Placed], table: Table, draws: Draws) -> Array:
    """The sum of terms whose covariates are all in the table."""
    total = np.zeros((len(table), len(draws.values)))
    for placed in terms:
        term, coefficients = draws.term_on(placed, table)
        total += term.basis(table).matrix(term.size) @ coefficients
    return total.T


class LatentEffect:
    """A term in latent covariates, whose true values differ from draw to draw."""

    def __init__(self, placed: Placed, table: Table, draws: Draws, units: Mapping[str, Array]):
        term, coefficients = draws.term_on(placed, table)
        self.coefficients = floats(coefficients.T)
        self.truths = {name: Truth(np.zeros(rows.max() + 1), rows) for name, rows in units.items()}
        self.design = term_design(term, table, self.truths, 0)

    def add_to(self, eta: Array, true_values: Mapping[str, Array]) -> None:
        pairs = [(truth.values, true_values[name]) for name, truth in self.truths.items()]
        for draw, (coefficients, out) in enumerate(zip(self.coefficients, eta, strict=True)):
            for current, values in pairs:
                current[:] = values[draw]
            follow(self.design)
            add_effect(self.design, coefficients, 1.0, out)
