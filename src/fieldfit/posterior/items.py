"""The log density of each item that can be held out, under each draw.

An item is a row, or all rows of a latent covariate's unit. True values are integrated over what
their readings alone say; conditioning on them would let each response explain itself.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from fieldfit.arrays import Array, Vector
from fieldfit.compiled import kernel
from fieldfit.compiled.special import exp
from fieldfit.errors import InputError
from fieldfit.families.tails import evaluated_in, rows_of
from fieldfit.model.readings import units_of
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Batch, Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture

MOST_LATENTS = 5
# The grid over the true values, in sds given their readings.
NODE_REACH = 6.0
COARSEST_SPACING = 1.5
REFINEMENT = 1.5
MOST_NODES = 5_000
NODE_TOLERANCE = 0.003  # root mean square change of an item's log density on a finer grid

Densities = Iterator[tuple[Array, Array]]  # some items' numbers, and (draw, item)


def has_one_unit(result: Result) -> bool:
    return len({latent.readings.unit for latent in result.structure.latents}) <= 1


class Items:
    """Those with a response among some `rows`, or all. Numbered `groups` of units can be items."""

    def __init__(self, result: Result, rows: Array | None = None, groups: Array | None = None):
        latents = result.structure.latents
        if not has_one_unit(result):
            raise InputError("Criteria need all latent covariates to have the same unit=.")
        if len(latents) > MOST_LATENTS:
            raise InputError(
                f"Criteria can integrate over at most {MOST_LATENTS} latent covariates."
            )
        self.result = result
        self._unit = units_of(latents[0].readings.unit if latents else None, result.table).of_row
        self.of_row = self._unit if groups is None else groups
        series = serial.series_numbers(result, result.table)
        self._together = self.of_row if series is None else series
        wanted = result.structure.response.present(result.table)
        if rows is not None:
            wanted &= np.isin(self._together, self._together[rows])
        self._rows = np.flatnonzero(wanted)[np.argsort(self._unit[wanted], kind="stable")]

    def batches(self, draws: Draws) -> Iterator[Batch]:
        lines = range(len(self.result.structure.family.links))
        return Predictive(draws, self.result.table, lines).batches(self._rows, self._together)

    def log_densities(self, draws: Draws, on_later_rows: bool = False) -> Densities:
        """In the response's own units.

        Under `ar` they are given the earlier rows of the series, and perhaps the later ones.
        """
        for batch in self.batches(draws):
            yield self._of_batch(batch, self._spacing, on_later_rows)

    def at_mean_predictors(self, draws: Draws) -> Densities:
        """With the family's predictors at their means over the draws. No true value is unknown."""
        at_mean = Draws.at(self.result, self.result.mean_values[None])
        for batch in self.batches(draws):
            eta = batch.predictors().mean(axis=1, keepdims=True)
            by_row = _log_density(replace(batch, draws=at_mean), False)(eta)
            numbers, members = _members(self.of_row[batch.rows])
            yield numbers, (members @ (by_row + _jacobian(batch))).T

    def left_out(self, draws: Draws) -> Iterator[RowMixture]:
        """The draws for each row, weighted so as to forget the responses of its item."""
        for batch in self.batches(draws):
            weights = special.softmax(-self._of_batch(batch, self._spacing, True)[1], axis=0)
            # Truncation (Ionides 2008) steadies the weights at a fraction of the cost of smoothing.
            weights = np.minimum(weights, len(weights) ** -0.5)
            weights = (weights / weights.sum(axis=0)) @ _members(self.of_row[batch.rows])[1]
            eta = serial.conditioned(batch, batch.predictors(), on_later_rows=True)
            yield RowMixture.of_draws(batch.rows, eta, weights)

    def _of_batch(self, batch: Batch, spacing: float, on_later_rows: bool) -> tuple[Array, Array]:
        members = _members(self._unit[batch.rows])[1]
        by_unit = _integrated(batch, members, spacing, on_later_rows) + members @ _jacobian(batch)
        numbers, units = _members(self.of_row[batch.rows[members.indptr[:-1]]])
        return numbers, (by_unit if len(numbers) == len(by_unit) else units @ by_unit).T

    @functools.cached_property
    def _spacing(self) -> float:
        """Refine the grid until a few draws' densities stop changing, or it would be too large."""
        spacing, dimensions, before = COARSEST_SPACING, len(self.result.structure.latents), None
        while dimensions and len(_nodes(spacing, dimensions)[0]) < MOST_NODES:
            batches = self.batches(Draws.of(self.result, 4))
            after = np.hstack([self._of_batch(batch, spacing, False)[1] for batch in batches])
            if before is not None and np.sqrt(np.mean((after - before) ** 2)) < NODE_TOLERANCE:
                break
            spacing, before = spacing / REFINEMENT, after
        return min(spacing * REFINEMENT, COARSEST_SPACING)


def _members(numbers: Array) -> tuple[Array, sparse.csr_array]:
    """Each run of equal numbers, and the matrix that sums over the runs."""
    starts, count = np.flatnonzero(np.diff(numbers, prepend=-1)), len(numbers)
    return numbers[starts], sparse.csr_array(
        (np.ones(count), np.arange(count), np.r_[starts, count])
    )


def _jacobian(batch: Batch) -> Array:
    response, family = batch.draws.result.structure.response, batch.draws.result.structure.family
    return response.log_jacobian(family, response.observed(batch.table))[:, None]


def _log_density(batch: Batch, on_later_rows: bool) -> Callable[[Array], Array]:
    """From the predictors to (row, draw), on the model's scale. Each call overwrites the last."""
    structure, count = batch.draws.result.structure, len(batch.draws.values)
    rows = rows_of(structure.family, structure.response.observed(batch.table), count)

    def at(eta: Array) -> Array:
        eta = serial.conditioned(batch, eta, on_later_rows)
        eta = np.broadcast_to(eta, (len(eta), count, len(batch.rows)))
        return np.asarray(evaluated_in(*rows, eta).log_density.reshape(-1, count))

    return at


def _integrated(
    batch: Batch, members: sparse.csr_array, spacing: float, on_later_rows: bool
) -> Array:
    """(unit, draw)."""
    log_density = _log_density(batch, on_later_rows)

    def by_unit(true_values: dict[str, Array]) -> Array:
        return np.asarray(members @ log_density(batch.predictors_at(true_values)))

    if not batch.conditionals:
        return by_unit({})
    (conditional,) = batch.conditionals
    shape = members.shape[0], len(batch.draws.values)
    highest, total = np.full(shape, -1e300), np.zeros(shape)
    for node, log_weight in zip(*_nodes(spacing, len(conditional.latents)), strict=True):
        _accumulate(
            by_unit(conditional.at(node)).ravel(), log_weight, highest.ravel(), total.ravel()
        )
    return np.asarray(highest + np.log(total))


@kernel
def _accumulate(terms: Vector, log_weight: float, highest: Vector, total: Vector) -> None:
    """Add exp(term + log_weight) to a sum that is kept as total × exp(highest)."""
    for i in range(len(terms)):
        gap = terms[i] + log_weight - highest[i]
        share = exp(-abs(gap))
        total[i] = total[i] * share + 1 if gap > 0 else total[i] + share
        highest[i] = terms[i] + log_weight if gap > 0 else highest[i]


def _nodes(spacing: float, dimensions: int) -> tuple[Array, Array]:
    """An even grid in a ball, and its log weights for an expectation over standard normals."""
    axis = spacing * np.arange(-(NODE_REACH // spacing), NODE_REACH // spacing + 1)
    points = np.array(list(itertools.product(axis, repeat=dimensions)))
    squares = np.sum(points**2, axis=1)
    inside = squares <= NODE_REACH**2
    return points[inside], special.log_softmax(-0.5 * squares[inside])
