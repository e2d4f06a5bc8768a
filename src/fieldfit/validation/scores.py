"""Proper scores of held-out rows under their predictive distributions (Gneiting and Raftery 2007).

With f the predictive density or probability, ‖f‖² its square's integral or sum, and X, X′ draws:

    log = log f(y),  spherical = f(y)/‖f‖,  quadratic = 2 f(y) − ‖f‖²,
    crps = E|X − y| − ½ E|X − X′|.
"""

import numpy as np

from fieldfit.arrays import Array
from fieldfit.families.base import Family
from fieldfit.families.observed import Observed
from fieldfit.families.tails import beyond
from fieldfit.model.structure import Structure
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.validation import continuous, discrete
from fieldfit.validation.features import Features

MOST_COMPONENTS = 400
BANDWIDTH = 0.2  # of the kernel that smooths draws, in their sds
ROWS_AT_ONCE = 10_000
SIDES = np.array(["left", "none", "right"])

Scored = dict[str, Array]  # columns, the first being the rows' numbers


def scored(mixture: RowMixture, structure: Structure, observed: Observed, level: float) -> Scored:
    parts = (slice(at, at + ROWS_AT_ONCE) for at in range(0, len(mixture.rows), ROWS_AT_ONCE))
    return joined([_scored(mixture.take(p), structure, observed.take(p), level) for p in parts])


def joined(parts: list[Scored]) -> Scored:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _scored(mixture: RowMixture, structure: Structure, observed: Observed, level: float) -> Scored:
    family, response, (z, trials, side, *_) = structure.family, structure.response, observed
    exact = mixture.absorbed() if family.quadratic else mixture.at_nodes()
    with np.errstate(over="ignore"):
        mean = exact.average(response.mean(family, family.parameters(exact.eta), trials))
    if not mixture.sd.any():
        mixture = _smoothed(mixture, family, trials)
    # Which limit a row is scored with must not depend on its outcome.
    coarse = observed.coarsened(*response.common_limits) if response.censoring else observed
    found = _features(mixture, structure, coarse, level)
    density = np.exp(found.log_density)
    if (finer := (coarse.z != z) | (coarse.side != side)).any():
        own = _features(mixture.take(finer), structure, observed.take(finer), level)
        found.log_density[finer], found.below[finer] = own.log_density, own.below
    return {
        "row": mixture.rows,
        "observed": response.in_own_units(z),
        **({"censored": SIDES[side + 1]} if response.censoring else {}),
        "mean": mean,
        "sd": found.sd,
        "lower": found.lower,
        "upper": found.upper,
        "pit": found.below,
        "log": found.log_density,
        "spherical": density / np.sqrt(found.squared_norm),
        "quadratic": 2 * density - found.squared_norm,
        "crps": found.crps,
    }


def _features(
    mixture: RowMixture, structure: Structure, observed: Observed, level: float
) -> Features:
    family, few, side = structure.family, _thinned(mixture), observed.side
    if family.quadratic:
        mixture, few = mixture.absorbed(), few.absorbed()
    if family.discrete:
        found = discrete.features(mixture, few, family, observed, level)
    else:
        found = continuous.features(mixture, few, family, structure.response, observed, level)
    if (censored := side != 0).any():
        chance = _chance_beyond(mixture.take(censored), structure, observed.take(censored))
        found.log_density[censored] = np.log(np.maximum(chance, 1e-300))
        found.below[censored] = np.where(side[censored] < 0, chance, 1.0)
    found.log_density[found.log_density == np.inf] = np.nan
    return found


def _chance_beyond(mixture: RowMixture, structure: Structure, observed: Observed) -> Array:
    family, out = structure.family, np.empty(len(mixture.rows))
    for own, part in mixture.resolved(family, observed.trials):
        z, trials, side, *_ = observed.take(own)
        out[own] = part.average(beyond(family, z, trials, side, part.eta))
        if structure.response.folded:
            out[own] += side * part.average(beyond(family, -z, trials, -1, part.eta))
    return out


def _smoothed(draws: RowMixture, family: Family, trials: Array) -> RowMixture:
    """Where the noise is far smaller than the draws' spread, each would be a spike of its own.

    A kernel fills the gaps, and shrinking keeps the mean and variance (Liu and West 2001).
    """
    mean, sd = draws.predictor()
    noise = 1 / np.maximum(draws.information(family, trials), 1e-300)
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
