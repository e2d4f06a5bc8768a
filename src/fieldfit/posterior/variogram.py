"""The semivariogram of a fit's residuals, and what it would be without spatial correlation.

A field pulls the predictions at neighbouring places together, so ordinary residuals, and those
that leave a row out, are negatively correlated at short range even if the model is right. Residuals
from a single joint draw of the posterior are not: the data and that draw have the same distribution
as the data and the truth, so the residuals are independent standard normals.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import spatial, special

from fieldfit.arrays import Array
from fieldfit.engines.base import Mixture, Sample
from fieldfit.errors import InputError
from fieldfit.posterior.gaussians import Gaussians
from fieldfit.posterior.residuals import residuals
from fieldfit.posterior.result import Result

BINS = 15
REACH = 1 / 3  # of the diagonal. Pairs further apart come from the rim alone.
FEWEST_PAIRS = 10
TRUE_VALUE_DRAWS = 100


def independent_residuals(result: Result, rows: Array) -> Array:
    """Quantile residuals at one draw. A latent covariate is integrated over its readings."""
    repeats = TRUE_VALUE_DRAWS if result.structure.latents else 1
    values = np.tile(_one_draw(result), (1, repeats, 1))
    alone = replace(result, sample=Sample(values, result.sample.truths, "", {}, ()))
    return np.asarray(residuals(alone, rows=rows).to_numpy()[rows])


def _one_draw(result: Result) -> Array:
    mixture = result.sample
    if not isinstance(mixture, Mixture):
        return np.asarray(result.values[-1])
    # All the draws of a large mesh take seconds, so this makes one pair, at the heaviest point.
    point = [mixture.weights.argmax()]
    values = mixture.values[point]
    pair = replace(
        mixture,
        values=values,
        modes=mixture.modes[point],
        sample=values[[0, 0]][:, mixture.free],
        member=np.zeros(2, int),
    )
    gaussians = Gaussians(result.structure, result.table, pair)
    return gaussians.draws(result.generator("variogram", 0))[:, 0]


def variogram(points: Array, values: Array, level: float) -> pd.DataFrame:
    """For each class of distances: its mean distance, pairs and semivariance, and a band.

    The band holds `level` of the semivariances that shuffling the values among the points would
    give. Pairs at one place are left out.
    """
    reach = REACH * np.linalg.norm(np.ptp(points, axis=0))
    first, second = spatial.KDTree(points).query_pairs(reach, output_type="ndarray").T
    distance = np.sqrt(sum((axis[first] - axis[second]) ** 2 for axis in points.T))
    first, second, distance = (each[distance > 0] for each in (first, second, distance))
    bins = np.minimum((BINS * distance / reach).astype(np.intp), BINS - 1)
    pairs = np.bincount(bins, minlength=BINS)
    if not (kept := pairs >= FEWEST_PAIRS).any():
        raise InputError("The data have too few pairs of nearby places for a variogram.")
    halves, count = 0.5 * (values[first] - values[second]) ** 2, len(values)
    degrees = sum(np.bincount(bins * count + end, None, BINS * count) for end in (first, second))
    lower, upper = _chance_band(values, np.reshape(degrees, (BINS, count))[kept], level)
    return pd.DataFrame(
        {
            "distance": np.bincount(bins, distance, BINS)[kept] / pairs[kept],
            "pairs": pairs[kept],
            "semivariance": np.bincount(bins, halves, BINS)[kept] / pairs[kept],
            "lower": lower,
            "upper": upper,
        }
    )


def _chance_band(values: Array, degrees: Array, level: float) -> list[Array]:
    """Quantiles of a gamma with the exact mean and variance under permutation.

    `degrees` is (class, point): how many of the class's pairs each point is in. With
    d_ij = (v_i − v_j)²/2, two pairs' E(d d′) depends only on whether they share two points, one or
    none.
    """
    n, centred = len(values), values - values.mean()
    squares, fourths = np.sum(centred**2), np.sum(centred**4)
    # Over ordered pairs: Σ d_ij, Σ d_ij², and Σ_i (Σ_j d_ij)².
    total, same = n * squares, (n * fourths + 3 * squares**2) / 2
    by_point = np.sum((n * centred**2 + squares) ** 2) / 4
    ways = np.cumprod(float(n) - np.arange(4))[1:]  # to pick two, three and four points
    products = np.array([same, by_point - same, total**2 - 4 * by_point + 2 * same]) / ways
    pairs, touching = degrees.sum(axis=1) / 2, np.sum(degrees * (degrees - 1), axis=1)
    mean = total / ways[0]
    variance = products @ [pairs, touching, pairs * (pairs - 1) - touching] / pairs**2 - mean**2
    scale = np.maximum(variance / mean, 1e-12 * mean)
    return [scale * special.gammaincinv(mean / scale, (1 + side * level) / 2) for side in (-1, 1)]
