"""Proper scores of held-out rows under their predictive distributions (Gneiting and Raftery 2007).

With f the predictive density or probability, ‖f‖² its square's integral or sum, and X, X′ draws:

    log = log f(y),  spherical = f(y)/‖f‖,  quadratic = 2 f(y) − ‖f‖²,
    crps = E|X − y| − ½ E|X − X′|.
"""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.model.structure import Structure
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation import continuous, discrete

MOST_COMPONENTS = 400
BANDWIDTH = 0.2  # of the kernel that smooths draws, in their sds
ROWS_AT_ONCE = 10_000

Scored = dict[str, Array]  # columns, the first being the rows' numbers


def scored(
    mixture: RowMixture, structure: Structure, z: Array, trials: Array, level: float
) -> Scored:
    """`z` is the response on the model's scale."""
    parts = (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(z), ROWS_AT_ONCE))
    return joined([_scored(mixture.take(p), structure, z[p], trials[p], level) for p in parts])


def joined(parts: list[Scored]) -> Scored:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _scored(
    mixture: RowMixture, structure: Structure, z: Array, trials: Array, level: float
) -> Scored:
    family, response = structure.family, structure.response
    exact = mixture.absorbed() if family.quadratic else mixture.at_nodes()
    with np.errstate(over="ignore"):
        mean = exact.average(response.mean(family.parameters(exact.eta), trials))
    if not mixture.sd.any():
        mixture = _smoothed(mixture, family, z, trials)
    few = _thinned(mixture)
    if family.quadratic:
        mixture, few = mixture.absorbed(), few.absorbed()
    if family.discrete:
        found = discrete.features(mixture, few, family, z, trials, level)
    else:
        found = continuous.features(mixture, few, family, response, z, level)
    log_density = np.where(found.log_density < np.inf, found.log_density, np.nan)
    density = np.exp(log_density)
    return {
        "row": mixture.rows,
        "observed": response.in_own_units(z),
        "mean": mean,
        "sd": found.sd,
        "lower": found.lower,
        "upper": found.upper,
        "pit": found.below,
        "log": log_density,
        "spherical": density / np.sqrt(found.squared_norm),
        "quadratic": 2 * density - found.squared_norm,
        "crps": np.maximum(found.error - found.spread, 0),
    }


def _smoothed(draws: RowMixture, family: Family, z: Array, trials: Array) -> RowMixture:
    """Where the noise is far smaller than the draws' spread, each would be a spike of its own.

    A kernel fills the gaps, and shrinking keeps the mean and variance (Liu and West 2001).
    """
    mean, sd = draws.predictor()
    noise = 1 / np.maximum(draws.information(family, z, trials), 1e-300)
    kernel = np.sqrt(np.maximum((BANDWIDTH * sd) ** 2 - noise, 0))
    if not kernel.any():
        return draws
    shrunk = mean + (draws.eta[0] - mean) * np.sqrt(1 - (kernel / np.maximum(sd, 1e-300)) ** 2)
    eta = np.concatenate([shrunk[None], draws.eta[1:]])
    return draws._replace(eta=eta, sd=np.broadcast_to(kernel, shrunk.shape))


def _thinned(mixture: RowMixture) -> RowMixture:
    """Components at even steps through the quantiles of the first predictor."""
    if len(mixture.weights) <= MOST_COMPONENTS:
        return mixture
    order, columns = np.argsort(mixture.eta[0], axis=0), np.arange(len(mixture.rows))
    reached = np.cumsum(mixture.weights[order, columns], axis=0) + columns
    wanted = (np.arange(MOST_COMPONENTS)[:, None] + 0.5) / MOST_COMPONENTS + columns
    picks = order.T.ravel()[np.searchsorted(reached.T.ravel(), wanted)]
    few = RowMixture.of_draws(mixture.rows, mixture.eta[:, picks, columns])
    for line, whole in zip(few.eta, mixture.eta, strict=True):  # the first two moments stay exact
        line -= line[0].copy()  # so that a constant leaves no rounding error to magnify
        line -= line.mean(axis=0)
        mean = mixture.average(whole)
        line *= np.sqrt(mixture.average((whole - mean) ** 2) / np.maximum(line.var(axis=0), 1e-300))
        line += mean
    return few._replace(sd=mixture.sd[picks, columns])
