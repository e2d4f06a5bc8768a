"""Information criteria, from each held-out item's log density under each draw.

An item is a row, or all rows of a latent covariate's unit. True values are integrated over what
their readings alone say; conditioning on them would let each response explain itself.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from fieldfit.arrays import Array
from fieldfit.errors import FitWarning, InputError
from fieldfit.families.base import DENSITY
from fieldfit.model.readings import units_of
from fieldfit.posterior.effects import Draws
from fieldfit.posterior.predictive import Batch, Predictive
from fieldfit.posterior.result import Result

MOST_DRAWS = 4_000
MOST_DRAWS_WITH_LATENTS = 1_000
NODE_COUNTS = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
# Nodes are quantiles of a normal this many times wider, to reach responses that pull far.
NODE_WIDTH = 2.0
NODE_TOLERANCE = 0.003  # root mean square change of an item's log density when the nodes double
MAX_PARETO_K = 0.7


def criteria(result: Result) -> pd.Series:
    draws = Draws.of(result, MOST_DRAWS_WITH_LATENTS if result.structure.latents else MOST_DRAWS)
    nodes = _enough_nodes(result)
    items = pd.concat(map(_item_criteria, log_densities(draws, nodes)))
    at_mean = replace(draws, chosen=slice(1), values=result.values.mean(axis=0, keepdims=True))
    plugged_in = sum(part.sum() for part in log_densities(at_mean, nodes))
    total = items.sum()
    p_dic = 2 * (plugged_in - total["mean"])
    if (high := np.mean(items["pareto_k"] > MAX_PARETO_K)) > 0.1:
        message = (
            f"{high:.0%} of the observations influence the fit too much for lpml, elpd_loo and "
            "waic to be reliable. Compare such models on held-out data."
        )
        warnings.warn(message, FitWarning, stacklevel=3)
    return pd.Series(
        {
            "dic": 2 * (p_dic - plugged_in),
            "p_dic": p_dic,
            "waic": 2 * (total["variance"] - total["fitted"]),
            "p_waic": total["variance"],
            "lpml": total["cpo"],
            "elpd_loo": total["loo"],
        }
    )


def _item_criteria(log_density: Array) -> pd.DataFrame:
    by_item, log_count = np.ascontiguousarray(log_density.T), math.log(len(log_density))
    log_weights, pareto_k = smoothed_weights(by_item)
    return pd.DataFrame(
        {
            "mean": by_item.mean(axis=1),
            "variance": by_item.var(axis=1, ddof=1),
            "fitted": special.logsumexp(by_item, axis=1) - log_count,
            "cpo": log_count - special.logsumexp(-by_item, axis=1),
            "loo": special.logsumexp(by_item + log_weights, axis=1),
            "pareto_k": pareto_k,
        }
    )


def smoothed_weights(log_density: Array) -> tuple[Array, Array]:
    """Normalised Pareto-smoothed log weights ∝ 1/density for (item, draw), and each item's k."""
    from arviz_stats.base import array_stats  # slow to import

    log_weights = np.full(log_density.shape, -math.log(log_density.shape[1]))
    pareto_k = np.zeros(len(log_density))
    varies = (np.ptp(log_density, axis=1) > 1e-9) & (log_density.shape[1] >= 25)
    if varies.any():
        with warnings.catch_warnings(action="ignore"):  # the caller judges k
            log_weights[varies], pareto_k[varies] = array_stats.psislw(log_density[varies], axis=-1)
    return log_weights, pareto_k


def log_densities(draws: Draws, nodes: int) -> Iterator[Array]:
    """(draw, item) for one batch of items after another, in the response's own units."""
    structure = draws.result.structure
    units = {latent.readings.unit for latent in structure.latents}
    if len(units) > 1:
        raise InputError("Criteria need all latent covariates to have the same unit=.")
    predictive = Predictive(draws, draws.result.table, range(len(structure.predictors)))
    item = units_of(units.pop() if units else None, predictive.table).of_row
    rows = np.flatnonzero(~np.isnan(structure.response.read(predictive.table)))
    rows = rows[np.argsort(item[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(item[rows], prepend=-1))
    cuts = starts[np.flatnonzero(np.diff(starts // predictive.rows_per_batch())) + 1]
    for batch in predictive.batches(np.split(rows, cuts)):
        yield _integrated(batch, np.flatnonzero(np.diff(item[batch.rows], prepend=-1)), nodes)


def _integrated(batch: Batch, starts: Array, nodes: int) -> Array:
    structure, count = batch.draws.result.structure, len(batch.draws.values)
    y, trials = structure.response.read(batch.table), structure.response.read_trials(batch.table)
    rows = structure.family.rows(np.tile(y, count), np.tile(trials, count))

    def by_item(true_values: dict[str, Array]) -> Array:
        rows.eta[:] = batch.predictors_at(true_values).reshape(rows.eta.shape)
        structure.family.evaluate(rows, DENSITY)
        return np.add.reduceat(rows.log_density.reshape(count, -1), starts, axis=1)

    jacobian = np.add.reduceat(structure.response.log_slope(y), starts)
    if not batch.conditionals:
        return np.asarray(by_item({}) + jacobian)
    (conditional,) = batch.conditionals
    names = [latent.name for latent in conditional.latents]
    highest, total = np.full((count, len(starts)), -1e300), 0.0
    for node, log_weight in zip(*_nodes(nodes, len(names)), strict=True):
        term = by_item(conditional.at(dict(zip(names, node, strict=True)).__getitem__)) + log_weight
        before, highest = highest, np.maximum(highest, term)
        total = total * np.exp(before - highest) + np.exp(term - highest)
    return np.asarray(highest + np.log(total) + jacobian)


def _nodes(count: int, dimensions: int) -> tuple[Array, Array]:
    """Points and log weights for an expectation over standard normals."""
    from scipy.stats import qmc  # slow to import

    points = NODE_WIDTH * special.ndtri(
        qmc.Sobol(dimensions, scramble=False).random(count) + 0.5 / count
    )
    return points, special.log_softmax(-0.5 * (1 - NODE_WIDTH**-2) * np.sum(points**2, axis=1))


def _enough_nodes(result: Result) -> int:
    """Double the nodes until a few draws' densities stop changing."""
    if not result.structure.latents:
        return 1
    draws = Draws.of(result, 4)
    before = np.hstack(list(log_densities(draws, NODE_COUNTS[0])))
    for count in NODE_COUNTS[:-1]:
        after = np.hstack(list(log_densities(draws, 2 * count)))
        if np.sqrt(np.mean((after - before) ** 2)) < NODE_TOLERANCE:
            return count
        before = after
    return NODE_COUNTS[-1]
