"""Information criteria, from each held-out item's log density under each draw.

An item is a row, or all rows of a latent covariate's unit. True values are integrated over what
their readings alone say; conditioning on them would let each response explain itself.
"""

import itertools
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse, special

from fieldfit.arrays import Array
from fieldfit.engines.weights import MAX_PARETO_K, smoothed_weights
from fieldfit.errors import FitWarning, InputError
from fieldfit.families.base import DENSITY
from fieldfit.model.readings import units_of
from fieldfit.posterior import serial
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.marginal_rows import row_criteria
from fieldfit.posterior.predictive import Batch, Predictive
from fieldfit.posterior.result import Result
from fieldfit.posterior.row_mixture import RowMixture

MOST_DRAWS = 4_000
MOST_DRAWS_WITH_LATENTS = 1_000
MOST_LATENTS = 5
# The grid over the true values, in sds given their readings.
NODE_REACH = 6.0
COARSEST_SPACING = 1.5
REFINEMENT = 1.5
MOST_NODES = 5_000
NODE_TOLERANCE = 0.003  # root mean square change of an item's log density on a finer grid
EVEN_WEIGHTS = 3.0  # the largest importance weight over their mean


def criteria(result: Result) -> pd.Series:
    found, doubt = criteria_and_doubt(result)
    if doubt:
        warnings.warn(doubt, FitWarning, stacklevel=3)
    return pd.Series(found)


def criteria_and_doubt(result: Result) -> tuple[dict[str, float], str]:
    spacing = fine_enough(result)
    if result.gaussians:
        items = row_criteria(result)
    else:
        most = MOST_DRAWS_WITH_LATENTS if result.structure.latents else MOST_DRAWS
        draws = Draws.of(result, serial.affordable_draws(result, most))
        items = pd.concat(map(_item_criteria, log_densities(draws, spacing, on_later_rows=True)))
    plugged_in = _plugged_in(result, spacing)
    total = items.sum()
    if result.structure.serial:  # the deviance is that of whole series
        total["mean"] = sum(part.mean(axis=0).sum() for part in log_densities(draws, spacing))
    p_dic = 2 * (plugged_in - total["mean"])
    high = np.mean(items["pareto_k"] > MAX_PARETO_K)
    doubt = (
        f"{high:.0%} of the observations influence the fit too much for lpml, elpd_loo and "
        "waic to be reliable. Compare such models on held-out data."
    )
    found = {
        "dic": 2 * (p_dic - plugged_in),
        "p_dic": p_dic,
        "waic": 2 * (total["variance"] - total["fitted"]),
        "p_waic": total["variance"],
        "lpml": total["cpo"],
        "elpd_loo": total["loo"],
    }
    return found | _evidence(result), doubt if high > 0.1 else ""


def _plugged_in(result: Result, spacing: float) -> float:
    """The log likelihood at the posterior mean of the family's predictors.

    A curve at its parameters' means can lie far from all of its draws.
    """
    structure, at_mean = result.structure, Draws.at(result, result.mean_values[None])
    if not structure.curve or structure.latents:
        return float(sum(part.sum() for part in log_densities(at_mean, spacing)))
    draws, total = Draws.of(result, serial.affordable_draws(result, MOST_DRAWS)), 0.0
    for batch, _ in _batches(draws):
        eta = batch.predictors().mean(axis=1, keepdims=True)
        total += _log_density(replace(batch, draws=at_mean), eta, False).sum()
        total += structure.response.log_slope(structure.response.read(batch.table)).sum()
    return total


def _evidence(result: Result) -> dict[str, float]:
    if math.isnan(evidence := result.sample.log_evidence):
        return {}
    z = result.structure.response.read(result.table)
    return {"log_evidence": evidence + result.structure.response.log_slope(z[~np.isnan(z)]).sum()}


def _item_criteria(log_density: Array) -> pd.DataFrame:
    by_item = np.ascontiguousarray(log_density.T)
    highest, lowest = by_item.max(axis=1), by_item.min(axis=1)
    mean_weight = np.exp(lowest[:, None] - by_item).mean(axis=1)  # as a share of the largest
    cpo = lowest - np.log(mean_weight)
    loo, pareto_k = cpo.copy(), np.zeros(len(cpo))
    # Smoothing costs far more than all the rest, and changes nothing where no weight stands out.
    uneven = (mean_weight < 1 / EVEN_WEIGHTS) & (len(log_density) >= 25)
    if uneven.any():
        log_weights, pareto_k[uneven] = smoothed_weights(by_item[uneven])
        loo[uneven] = special.logsumexp(by_item[uneven] + log_weights, axis=1)
    return pd.DataFrame(
        {
            "mean": by_item.mean(axis=1),
            "variance": by_item.var(axis=1, ddof=1),
            "fitted": highest + np.log(np.exp(by_item - highest[:, None]).mean(axis=1)),
            "cpo": cpo,
            "loo": loo,
            "pareto_k": pareto_k,
        }
    )


def log_densities(
    draws: Draws, spacing: float, on_later_rows: bool = False, rows: Array | None = None
) -> Iterator[Array]:
    """(draw, item) for one batch of items after another, in the response's own units.

    Under `ar` they are given the earlier rows of the series, and perhaps the later ones.
    """
    for batch, starts in _batches(draws, rows):
        yield _integrated(batch, starts, spacing, on_later_rows)


def left_out_mixtures(draws: Draws, rows: Array) -> Iterator[RowMixture]:
    """The draws for some rows, weighted so as to forget the responses of each row's item."""
    spacing = fine_enough(draws.result, rows)
    for batch, starts in _batches(draws, rows):
        by_item = np.ascontiguousarray(_integrated(batch, starts, spacing, True).T)
        # Truncation (Ionides 2008) steadies the weights at a fraction of the cost of smoothing.
        weights = np.minimum(special.softmax(-by_item, axis=1), len(draws.values) ** -0.5)
        weights /= weights.sum(axis=1, keepdims=True)
        weights = weights.repeat(np.diff(np.r_[starts, len(batch.rows)]), axis=0).T
        eta = serial.conditioned(batch, batch.predictors(), on_later_rows=True)
        yield RowMixture.of_draws(batch.rows, eta, weights)


def items_of(result: Result) -> Array:
    """Each row's item, as a number."""
    units = {latent.readings.unit for latent in result.structure.latents}
    if len(units) > 1:
        raise InputError("Criteria need all latent covariates to have the same unit=.")
    return units_of(units.pop() if units else None, result.table).of_row


def with_companions(result: Result, rows: Array | None, together: Array | None) -> Array:
    """These rows or all, and the others with their number in `together`, if they have responses."""
    present = result.structure.response.present(result.table)
    if rows is None:
        return np.flatnonzero(present)
    return rows if together is None else np.flatnonzero(present & np.isin(together, together[rows]))


def _batches(draws: Draws, rows: Array | None = None) -> Iterator[tuple[Batch, Array]]:
    """The fitted rows, and where each item starts among them."""
    result, item = draws.result, items_of(draws.result)
    predictive = Predictive(draws, result.table, range(len(result.structure.family.links)))
    series = serial.series_numbers(result, result.table)
    together = item if series is None else series
    for batch in predictive.batches(with_companions(result, rows, together), together):
        yield batch, np.flatnonzero(np.diff(item[batch.rows], prepend=-1))


def _log_density(batch: Batch, eta: Array, on_later_rows: bool) -> Array:
    """(row, draw), on the model's scale."""
    structure, count = batch.draws.result.structure, len(batch.draws.values)
    y, trials = structure.response.read(batch.table), structure.response.read_trials(batch.table)
    rows = structure.family.rows(y, trials, repeats=count)
    eta = serial.conditioned(batch, eta, on_later_rows)
    rows.eta[:] = eta.swapaxes(1, 2).reshape(rows.eta.shape)
    structure.family.evaluate(rows, DENSITY)
    return np.asarray(rows.log_density.reshape(-1, count))


def _integrated(batch: Batch, starts: Array, spacing: float, on_later_rows: bool) -> Array:
    structure = batch.draws.result.structure
    y = structure.response.read(batch.table)
    members = sparse.csr_array((np.ones(len(y)), np.arange(len(y)), np.r_[starts, len(y)]))

    def by_item(true_values: dict[str, Array]) -> Array:
        eta = batch.predictors_at(true_values)
        return np.asarray(members @ _log_density(batch, eta, on_later_rows)).T

    jacobian = members @ structure.response.log_slope(y)
    if not batch.conditionals:
        return np.asarray(by_item({}) + jacobian)
    (conditional,) = batch.conditionals
    highest, total = np.array(-1e300), 0.0
    for node, log_weight in zip(*_nodes(spacing, len(conditional.latents)), strict=True):
        term = by_item(conditional.at(node)) + log_weight
        before, highest = highest, np.maximum(highest, term)
        total = total * np.exp(before - highest) + np.exp(term - highest)
    return np.asarray(highest + np.log(total) + jacobian)


def _nodes(spacing: float, dimensions: int) -> tuple[Array, Array]:
    """An even grid in a ball, and its log weights for an expectation over standard normals."""
    axis = spacing * np.arange(-(NODE_REACH // spacing), NODE_REACH // spacing + 1)
    points = np.array(list(itertools.product(axis, repeat=dimensions)))
    squares = np.sum(points**2, axis=1)
    inside = squares <= NODE_REACH**2
    return points[inside], special.log_softmax(-0.5 * squares[inside])


def fine_enough(result: Result, rows: Array | None = None) -> float:
    """Refine the grid until a few draws' densities stop changing, or it would be too large."""
    spacing, dimensions = COARSEST_SPACING, len(result.structure.latents)
    if dimensions > MOST_LATENTS:
        raise InputError(f"Criteria can integrate over at most {MOST_LATENTS} latent covariates.")
    before = None
    while dimensions and len(_nodes(spacing, dimensions)[0]) < MOST_NODES:
        after = np.hstack(list(log_densities(Draws.of(result, 4), spacing, rows=rows)))
        if before is not None and np.sqrt(np.mean((after - before) ** 2)) < NODE_TOLERANCE:
            break
        spacing, before = spacing / REFINEMENT, after
    return min(spacing * REFINEMENT, COARSEST_SPACING)
