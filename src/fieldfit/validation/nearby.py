"""A fold of a Laplace fit, by climbing from the full fit's mode to the fold's own.

The hidden rows are masked, so the designs and the symbolic factorisation stay as they are. The
hyperparameters are integrated over a few points along each wide direction.
"""

import itertools
import math

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.corrections import evidence_gain, recentre
from fieldfit.engines.laplace.effort import LARGE
from fieldfit.engines.laplace.marginal import Marginal
from fieldfit.engines.laplace.peak import climb, sharpen
from fieldfit.model.quadrature import normal_rule
from fieldfit.posterior.row_mixture import RowMixture
from fieldfit.priors.links import LOG
from fieldfit.validation.folds import Fold
from fieldfit.validation.surroundings import Surroundings

# These are sds of the hyperparameters' logarithms.
NARROW = 0.15  # up to this, the mode alone serves,
NEGLIGIBLE = 0.07  # unless a log link or a scale's covariate magnifies it
SKEWED = 0.2  # beyond this, a direction gets five points
WIDE = 0.5  # beyond this, a small model gets the whole engine
MOST_POINTS = 27
PAIRS = 32


def refit_nearby(around: Surroundings, fold: Fold) -> RowMixture | None:
    """None if the fold needs the whole engine."""
    widest = WIDE if around.integrated and around.cost < LARGE else math.inf
    if _widest(around.covariance) > widest:
        return None
    marginal, tests = around.marginal(fold.hidden), around.places(fold.tests)
    peak = climb(marginal, around.centre, np.linalg.inv(around.covariance))
    if peak.height == -math.inf or not (around.cost >= LARGE or around.is_near(peak.position)):
        return None
    # With fewer rows, the posterior is wider.
    covariance = around.covariance / (1 - len(fold.hidden) / len(around.seen))
    if is_wide := around.integrated and _widest(covariance) > NARROW:
        peak = sharpen(marginal, peak)
        if _widest(covariance := np.linalg.inv(peak.curvature)) > widest:
            return None
    variances, directions = np.linalg.eigh(covariance)
    structure = around.structure
    has_slopes = any(term.margins for each in structure.predictors[1:] for term in each.terms)
    negligible = NEGLIGIBLE if has_slopes or structure.family.link is LOG else NARROW
    steps = (directions * np.sqrt(variances)).T[(variances > negligible**2) & around.integrated]
    offsets, log_weights = (_grid if is_wide and around.cost < LARGE else _star)(steps)
    found = [_at(marginal, peak.position + offset, tests, is_wide) for offset in offsets]
    heights, eta, sd = map(np.array, zip(*found, strict=True))
    if not np.isfinite(heights).all():
        return None
    weights = np.broadcast_to(special.softmax(log_weights + heights)[:, None], sd.shape)
    return RowMixture(fold.tests, weights, eta.swapaxes(0, 1), sd)


def _widest(covariance: Array) -> float:
    return math.sqrt(np.linalg.eigvalsh(covariance).max(initial=0))


def _star(steps: Array) -> tuple[Array, Array]:
    """Offsets from the mode, and their log weights over the density of a Gaussian there."""
    count = len(steps)
    reach = math.sqrt(max(3, count + 0.5))
    offsets = reach * np.vstack([np.zeros((1, steps.shape[1])), steps, -steps])
    outer = 0.5 * reach**2 - math.log(2 * reach**2)
    return offsets, np.r_[math.log(1 - count / reach**2), np.full(2 * count, outer)]


def _grid(steps: Array) -> tuple[Array, Array]:
    """The same by Gauss-Hermite rules, unless that takes too many points."""
    rules = [normal_rule(5 if np.linalg.norm(step) > SKEWED else 3) for step in steps]
    if not 1 < math.prod(len(nodes) for nodes, _ in rules) <= MOST_POINTS:
        return _star(steps)
    z, weights = (np.array(list(itertools.product(*each))) for each in zip(*rules, strict=True))
    return z @ steps, np.sum(np.log(weights) + 0.5 * z**2, axis=1)


def _at(
    marginal: Marginal, position: Array, tests: Array, weighed: bool
) -> tuple[float, Array, Array]:
    """The log posterior, and the tests' predictors with the sd of the first."""
    height = marginal(position)
    if height == -math.inf:
        return height, marginal.component.likelihood.current.eta[:, tests], np.zeros(len(tests))
    spread = marginal.spread()
    if not marginal.component.quadratic:
        recentred = recentre(marginal, spread)
        height += evidence_gain(marginal, recentred, PAIRS, seed=0) if weighed else 0.0
    eta = marginal.component.likelihood.current.eta[:, tests]
    return height, eta, np.sqrt(np.maximum(spread.rows[tests], 1e-300))
