"""Draws of terms' effects on rows, as arrays (draw, row)."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fieldfit.arrays import Array, IndexMatrix, Matrix, floats, indices
from fieldfit.compiled import kernel, vectors
from fieldfit.engines.base import Mixture
from fieldfit.formula.table import Table
from fieldfit.model.design import Design, Truth, add_effect, follow, latent_of, term_design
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
        values = result.values[chosen]
        return Draws(result, chosen, floats(values) if result.structure.latents else values)

    @staticmethod
    def at(result: Result, values: Array) -> "Draws":
        """Some states (state, value) of the model, in place of draws."""
        return Draws(result, slice(len(values)), values)

    def at_their_points(self) -> "Draws":
        """A mixture's coefficients are drawn given a point that is only near the draw's sigma.

        Where they nearly interpolate the rows, a smaller sigma would give wild importance weights.
        """
        if not isinstance(mixture := self.result.sample, Mixture):
            return self
        values = self.values.copy()
        values[:, mixture.free] = mixture.values[:, mixture.free][mixture.member[self.chosen]]
        return Draws.at(self.result, values)

    @functools.cached_property
    def by_value(self) -> Array:
        """(value, draw), the layout in which products with a design are fast."""
        is_all = self.chosen.step == 1
        return self.result.by_value if is_all else floats(self.values.T)

    def noise(self, purpose: str, key: int | str) -> Array:
        return self.result.noise(purpose, key)[self.chosen]

    def term_on(self, placed: Placed, table: Table) -> tuple[Term, Array]:
        """A term that covers the table's rows, and its coefficients as (coefficient, draw)."""
        term, coefficients, hyperparameters = placed
        noise = functools.partial(self.noise, term.label)
        return term.extended(
            table, self.by_value[coefficients], self.by_value[hyperparameters], noise
        )


def by_draw_and_row(values: Array, draws: Draws) -> Array:
    """Repeat (..., row) for each draw. Each row's draws lie together, as the summaries want."""
    return np.repeat(values[..., None], len(draws.values), axis=-1).swapaxes(-1, -2)


def add_known_effects(terms: Sequence[Placed], table: Table, draws: Draws, out: Array) -> None:
    """Add terms whose covariates are all in the table to an array from `by_draw_and_row`."""
    for placed in terms:
        term, coefficients = draws.term_on(placed, table)
        cell, columns, values = term.basis(table)
        _add_products(indices(columns[cell]), floats(values), floats(coefficients), out.T)


@kernel
def _add_products(columns: IndexMatrix, values: Matrix, coefficients: Matrix, out: Matrix) -> None:
    for row in range(len(values)):
        for j in range(values.shape[1]):
            vectors.add(out[row], values[row, j], coefficients[columns[row, j]])


class LatentEffect:
    """A term in latent covariates, whose true values differ from draw to draw."""

    def __init__(self, placed: Placed, table: Table, draws: Draws, units: Mapping[str, Array]):
        term, coefficients = draws.term_on(placed, table)
        self.coefficients = floats(coefficients.T)
        truths = {name: Truth(np.zeros(rows.max() + 1), rows) for name, rows in units.items()}
        self.design = term_design(term, table, truths, 0)
        self.names = [name for margin in term.margins if (name := latent_of(margin, truths))]

    def at(self, true_values: Mapping[str, Array]) -> Array:
        """The effect, given (draw, unit) of each latent covariate."""
        side_by_side = floats(np.hstack([true_values[name] for name in self.names]))
        out = np.zeros((len(side_by_side), len(self.design.row)))
        _follow_draws(self.design, side_by_side, self.coefficients, out)
        return out


@kernel
def _follow_draws(design: Design, true_values: Matrix, coefficients: Matrix, out: Matrix) -> None:
    for draw in range(len(out)):
        remaining = true_values[draw]
        for follower in design.followers:
            vectors.copy(follower.truth, remaining)
            remaining = remaining[len(follower.truth) :]
        follow(design)
        add_effect(design, coefficients[draw], 1.0, out[draw])
