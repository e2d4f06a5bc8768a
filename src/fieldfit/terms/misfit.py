"""Patterns that a fitted Matérn field misses: broader than its range, or finer than its mesh."""

import math

import numpy as np
from scipy import spatial, special

from fieldfit.arrays import Array
from fieldfit.geo.mesh import Mesh
from fieldfit.terms.spde import Spde, write_operator

EXCESS = 1.8
CHANCE = 2e-4
FEWEST_BLOCKS = 4
LEFTOVER_CORRELATION = 0.25
MOST_PAIRS = 3_000


def leftover_scale(
    penalty: Spde, mesh: Mesh, occupied: Array, fields: Array, hyperparameters: Array
) -> tuple[float, float] | None:
    """The side of the blocks in which the excess is clearest, and the ratio of the variances.

    Under the prior, K x has independent entries with the variances 4π sd² κ² C, and so have its
    sums over blocks. The posterior mean can only vary less than that.
    """
    reach, sd, *stretch = hyperparameters.tolist()
    kappa_squared = 8 * penalty.mean_mass / reach**2
    write_operator(penalty, kappa_squared, *(stretch or (0.0, 0.0)))
    noise = [_product(penalty, field) for field in fields]
    variance = 4 * math.pi * sd**2 * kappa_squared * penalty.mass
    low, high = mesh.vertices[occupied].min(axis=0), mesh.vertices[occupied].max(axis=0)
    shares = (mesh.vertices - low) / (high - low)
    inside = (np.abs(shares - 0.5) < 0.501).all(axis=1)  # beyond the data, the mean fades
    side, found = math.dist(low, high) / 3, []
    while side > reach / 2:
        counts = np.maximum(np.round((high - low) / side), 1)
        x, y = np.clip(shares * counts + 0.001, 0, counts - 1).astype(np.int64).T
        block = np.unique(np.where(inside, x * 2**32 + y, -1), return_inverse=True)[1]
        seen = np.bincount(block, occupied) > 0
        squares = [np.bincount(block, each) ** 2 / np.bincount(block, variance) for each in noise]
        count, ratio = len(noise) * seen.sum(), float(np.mean(squares, axis=0)[seen].mean())
        if (
            count >= FEWEST_BLOCKS
            and ratio > EXCESS
            and special.chdtrc(count, count * ratio) < CHANCE
        ):
            found.append((ratio, side))
        side /= 1.5
    return max(found)[::-1] if found else None


def leftover_correlation(points: Array, residuals: Array, edge: float) -> float | None:
    """Between the residuals of neighbouring places within an edge of each other, if it is clear."""
    places, place = np.unique(np.ascontiguousarray(points).view(complex), return_inverse=True)
    means = np.bincount(place.ravel(), residuals) / np.sqrt(np.bincount(place.ravel()))
    points, means = places.view(float).reshape(-1, 2), means - means.mean()
    asked = np.arange(0, len(points), math.ceil(len(points) / MOST_PAIRS))
    tree = spatial.KDTree(points, balanced_tree=False, compact_nodes=False)
    distance, nearest = tree.query(points[asked], [2])
    close = distance[:, 0] < edge
    own, other = means[asked[close]], means[nearest[close, 0]]
    correlation = own @ other / max(math.sqrt((own @ own) * (other @ other)), 1e-300)
    # Two places are often each other's nearest, so pairs count half.
    clear = correlation > LEFTOVER_CORRELATION and correlation**2 * len(own) / 2 > 4**2
    return float(correlation) if clear else None


def _product(penalty: Spde, field: Array) -> Array:
    """K x."""
    size, rows, columns = len(field), penalty.operator_rows, penalty.operator_columns
    lower = np.bincount(rows, penalty.operator * field[columns], size)
    upper = np.bincount(columns[size:], penalty.operator[size:] * field[rows[size:]], size)
    return np.asarray(lower + upper)
