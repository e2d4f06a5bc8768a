"""The correction of the hyperparameters' weights, and the engine's check of itself."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldfit.arrays import Array
from fieldfit.engines.laplace.corrections import Recentred, distortions, evidence_gain, recentre
from fieldfit.engines.laplace.exploration import Exploration
from fieldfit.engines.laplace.marginal import Marginal
from fieldfit.errors import listing
from fieldfit.model import quadrature
from fieldfit.model.component import transposed
from fieldfit.model.structure import Named
from fieldfit.problem import Problem

# `studies/laplace_accuracy.py` shows what these limits let through.
MAX_SHIFT = 0.6  # of a hyperparameter by the correction, in its sds
MAX_SKEWNESS = 0.45  # of a coefficient
MAX_ROW_SKEWNESS = 0.7
MAX_SD_ERROR = 0.15
PROBED_COEFFICIENTS = 20
PROBED_ROWS = 6
REACH = 1.5  # of the points at which the evidence is corrected, in sds
REMEDY = "Use engine='mcmc', which is exact."


class Corrected(NamedTuple):
    log_weights: Array
    problems: list[Problem]


def exploration_problems(exploration: Exploration) -> Iterator[Problem]:
    if exploration.rival:
        yield Problem("The hyperparameters' posterior has more than one mode.", REMEDY)
    elif exploration.surprise.too_great:
        yield Problem("The hyperparameters' posterior is too irregular to integrate.", REMEDY)


def correct(
    marginal: Marginal, exploration: Exploration, named: list[Named], pairs: int, seed: int
) -> Corrected:
    """Add what a likelihood that is not Gaussian changes, as a sum of one function per axis."""
    weights, sample = special.softmax(exploration.log_weights), exploration.sample
    centre = weights @ sample
    sds = np.sqrt(weights @ (sample - centre) ** 2)

    def gain_at(position: Array) -> tuple[float, Recentred | None]:
        if marginal(position) == -np.inf:
            return np.nan, None
        recentred = recentre(marginal, marginal.spread())
        return evidence_gain(marginal, recentred, pairs, seed), recentred

    middle, recentred = gain_at(centre)
    problems = list(_shape_problems(marginal, recentred, named)) if recentred else []
    gains = np.full(len(sample), middle)
    axes = np.linalg.cholesky((weights * (sample - centre).T) @ (sample - centre))
    for axis, z in zip(axes.T, np.linalg.solve(axes, (sample - centre).T), strict=True):
        low, high = (gain_at(centre + side * REACH * axis)[0] - middle for side in (-1, 1))
        gains += np.interp(z / REACH, [-2, 0, 2], [2 * low, 0, 2 * high])
    if not np.isfinite(gains).all():
        failed = Problem("The Laplace approximation could not be corrected.", REMEDY)
        return Corrected(exploration.log_weights, [failed])
    shifts = np.abs(special.softmax(exploration.log_weights + gains) @ sample - centre) / sds
    if moved := [
        n.name for n, shift in zip(marginal.free, shifts, strict=True) if shift > MAX_SHIFT
    ]:
        problems.append(
            Problem(
                f"The data say too little about each effect for the Laplace approximation of "
                f"{listing(moved)}, which needed a correction of {shifts.max():.1f} sd.",
                REMEDY,
            )
        )
    return Corrected(exploration.log_weights + gains, problems)


def _shape_problems(
    marginal: Marginal, recentred: Recentred, named: list[Named]
) -> Iterator[Problem]:
    """Probe the coefficients and rows that touch the least Gaussian likelihoods."""
    component, size = marginal.component, marginal.component.size
    twist = np.abs(quadrature.expected_derivative(recentred.at_nodes, 3))
    weight = component.cross_products.weight
    # Rows that share a predictor are as skewed as one row with all their weight.
    exposure = twist / np.maximum(weight * recentred.sd**2, 1e-300)
    touched = np.abs(transposed(component, weight * exposure**4))
    touched /= np.abs(transposed(component, weight)) + 1e-300
    named = sorted(named, key=lambda each: -touched[each.position])
    named = named[:PROBED_COEFFICIENTS]
    rows = [np.argsort(-score)[: PROBED_ROWS // 2] for score in (twist, exposure)]
    probes = [np.eye(1, size, each.position)[0] for each in named]
    probes += [
        transposed(component, np.eye(1, len(twist), row)[0]) for row in np.ravel(rows).tolist()
    ]
    skewness, sd_error = np.abs(distortions(marginal, recentred, np.array(probes)))
    limits = np.where(np.arange(len(probes)) < len(named), MAX_SKEWNESS, MAX_ROW_SKEWNESS)
    bad = (skewness > limits) | (sd_error > MAX_SD_ERROR * limits / MAX_SKEWNESS)
    if bad.any():
        names = [each.name for each, is_bad in zip(named, bad, strict=False) if is_bad]
        yield Problem(
            f"The posterior of {listing(names) or 'some predictions'} is too far from Gaussian for "
            f"the Laplace approximation (skewness up to {skewness.max():.1f}).",
            REMEDY,
        )
